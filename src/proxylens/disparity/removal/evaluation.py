"""What repairing a data file did: how far columns moved, what is hidden, and at what cost."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedShuffleSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder
from sklearn.svm import LinearSVC

from proxylens.comparisons import references
from proxylens.disparity.guessing import Guesser, bounded
from proxylens.disparity.outcomes import outcome_in
from proxylens.disparity.remover import DisparateImpactRemover
from proxylens.disparity.table_repair import is_plain_number
from proxylens.errors import InputError
from proxylens.groups.combinations import enough
from proxylens.groups.population import Population, combined_codes
from proxylens.progress import track
from proxylens.results.data import ColumnMovement, Guessing, RepairCurvePoint
from proxylens.tables import numbers

LEVELS = tuple(step / 10 for step in range(11))
_GUESSED_GROUPS, _FEWEST_GUESSED = 5, 10
_CURVE_ROWS = 50_000


def movement(before: pd.DataFrame, after: pd.DataFrame) -> list[ColumnMovement]:
    """For each column, the share of rows that changed, and how far numbers moved."""
    rows = []
    for name in before:
        old, new = before[name], after[name]
        shift = spread = np.nan
        if is_plain_number(old) and old.notna().any():
            shift, spread = np.nanmean(np.abs(numbers(new) - numbers(old))), np.nanstd(numbers(old))
        changed = float((old.notna() & (old.astype(object) != new.astype(object))).mean())
        rows.append(
            ColumnMovement(
                column=name,
                changed=changed,
                mean_shift=float(shift),
                mean_shift_in_deviations=float(shift / spread) if spread else np.nan,
            )
        )
    return rows


def guessing(
    before: pd.DataFrame, after: pd.DataFrame, population: Population, seed: int
) -> list[Guessing]:
    """For the larger groups, each against the largest, by the predictors and bounds of a certificate."""
    sizes = population.sizes[:-1]
    largest = references.largest(sizes.tolist())
    by_size = np.argsort(-sizes, kind="stable").tolist()
    others = [group for group in by_size if group != largest][:_GUESSED_GROUPS]
    groups = [group for group in others if sizes[group] >= _FEWEST_GUESSED]
    rows = []
    for group in track(groups, "Guessing the group"):
        masks = population.members(group), population.members(largest)
        then, now = (Guesser(frame, *masks, seed).by_predictor() for frame in (before, after))
        bounds = [bounded(errors, len(now) * len(groups)) for errors in now.values()]
        rows.append(
            Guessing(
                group=population.labels[group],
                reference=population.labels[largest],
                ber_before=min(bounded(errors, 1)["ber"] for errors in then.values()),
                ber_after=min(bound["ber"] for bound in bounds),
                ber_after_low=min(bound["ber_low"] for bound in bounds),
                ber_after_high=min(bound["ber_high"] for bound in bounds),
            )
        )
    return rows


def curves(
    remover: DisparateImpactRemover,
    frame: pd.DataFrame,
    population: Population,
    label: str,
    favorable: object,
    levels: Sequence[float] = LEVELS,
    unfavorable: object = None,
) -> list[RepairCurvePoint]:
    """The paper's experiment: repair, train, and measure the ratio and 1 - BER on other rows.

    The ratio is that of the group that fares worst without repair to the one that fares best, so
    it can pass 1. A small table is split many times, since one split of it is noise.
    """
    y, known = outcome_in(frame[label], favorable, unfavorable).rows(frame)
    rows = np.random.default_rng(remover.random_state).permutation(np.flatnonzero(known))[
        :_CURVE_ROWS
    ]
    if min(y[rows].sum(), (~y[rows]).sum()) < 6:
        raise InputError("The sweep needs at least 6 rows with each outcome.")
    # A stratum for each pair of a group and an outcome.
    strata = pd.factorize(2 * combined_codes([population.among(rows)]) + y[rows])[0]
    strata = np.where(np.bincount(strata)[strata] < 3, np.bincount(strata).argmax(), strata)
    splits = StratifiedShuffleSplit(
        min(max(20_000 // len(rows), 1), 20), test_size=1 / 3, random_state=remover.random_state
    )
    large = enough(population.sizes[:-1])
    groups = np.flatnonzero(large)
    # A group too small to be in every training split is not repaired, as if it were unknown.
    usable = population.for_each_row(np.append(large, False))
    measured: dict[tuple[str, float], list[np.ndarray]] = {}
    work = [
        (rows[a][usable[rows[a]]], rows[b][usable[rows[b]]], level)
        for a, b in splits.split(rows, strata)
        for level in levels
    ]
    for train, test, level in track(work, "Training at each level"):
        with warnings.catch_warnings(action="ignore"):
            fitted = clone(remover).set_params(level=level).fit(frame.iloc[train])
            names = [column.name for column in fitted.columns_]
            x_train, x_test = _encoded(
                *(fitted.transform(frame.iloc[part])[names] for part in (train, test))
            )
            for name, model in _classifiers().items():
                chosen = model.fit(x_train, y[train]).predict(x_test)
                utility = (chosen[y[test]].mean() + 1 - chosen[~y[test]].mean()) / 2
                rates = [chosen[population.among(test).members(group)].mean() for group in groups]
                measured.setdefault((name, level), []).append(np.array([utility, *rates]))
    means = {key: np.nanmean(values, axis=0) for key, values in measured.items()}
    found = []
    for (name, level), mean in sorted(means.items()):
        start = means[name, levels[0]][1:]
        low, high = mean[1:][np.nanargmin(start)], mean[1:][np.nanargmax(start)]
        ratio = float(low / high) if high else np.nan
        found.append(
            RepairCurvePoint(classifier=name, level=level, ratio=ratio, utility=float(mean[0]))
        )
    return found


def _classifiers() -> dict[str, BaseEstimator]:
    return {
        "logistic regression": LogisticRegression(class_weight="balanced", max_iter=300),
        "SVM": LinearSVC(class_weight="balanced", dual=False),
        "naive Bayes": GaussianNB(priors=[0.5, 0.5], var_smoothing=1e-2),
    }


def _encoded(train: pd.DataFrame, test: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Both tables as numbers, of shape (rows, features), by an encoding that is fitted on `train`."""
    numeric = [name for name in train if is_plain_number(train[name])]
    text = [name for name in train if name not in numeric]
    encoder = OneHotEncoder(handle_unknown="ignore", max_categories=50, sparse_output=False)
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), MinMaxScaler()), numeric), (encoder, text)
    )
    train, test = (
        part.astype(dict.fromkeys(text, str) | dict.fromkeys(numeric, float))
        for part in (train, test)
    )
    return columns.fit_transform(train), columns.transform(test)
