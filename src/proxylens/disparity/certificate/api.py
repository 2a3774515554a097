"""`certify`: whether any rule on these columns could have disparate impact (Feldman et al.)."""

from collections.abc import Sequence
from math import nan
from typing import Any

import numpy as np
import pandas as pd

from proxylens.comparisons.proportions import Rate
from proxylens.comparisons.ratios import rates_of
from proxylens.comparisons.references import highest, named_references
from proxylens.disparity.accounting import account, left_out_notes, total_notes
from proxylens.disparity.certificate.bounds import (
    certify_group,
)
from proxylens.disparity.certificate.result import KEYS, Certificate
from proxylens.disparity.guessing import MAX_ROWS, is_unlearnable
from proxylens.disparity.options import DecisionOptions
from proxylens.disparity.orders import ordered_columns
from proxylens.disparity.outcomes import Outcome, outcome_in
from proxylens.errors import InputError, check_seed, listing, quote
from proxylens.files import paths_among
from proxylens.groups import (
    Membership,
    Population,
    attribute_columns,
    attribute_names,
    read_population,
)
from proxylens.options import takes
from proxylens.privacy import Census
from proxylens.progress import track
from proxylens.tables import Column, Table, load_table
from proxylens.tables.spellings import listed_text


@takes(DecisionOptions)
def certify(
    data: Any,
    decision: str,
    favorable: Any,
    protected: str | Sequence[str],
    *,
    features: Sequence[str] | None = None,
    tau: float = 0.8,
    seed: int = 0,
    **options: Any,
) -> Certificate:
    """Test whether the data hides each group well enough to rule out disparate impact.

    Args:
        data: A pandas, polars or Arrow table, or the path of a CSV, Parquet or xlsx file.
        decision: The column of decisions.
        favorable: The decision that people want.
        protected: A column, a rule such as "age <= 25", or a list of these.
        features: The columns that a rule may use. The default is all the others.
        tau: The least acceptable ratio of selection rates.
        seed: For the folds and the predictors.
    """
    given = DecisionOptions(**options)
    if not (hasattr(tau, "real") and 0 < tau <= 1):
        raise InputError(f"tau={quote(tau)} must be a number above 0 and at most 1.")
    check_seed(seed)
    names = attribute_names(protected)
    chosen = [features] if isinstance(features, str) else list(features or ())
    grouping = attribute_columns(names, data, given.encoding)
    columns = [Column(decision), *grouping, *map(Column, chosen)]
    table = load_table(
        data, columns, encoding=given.encoding, missing=given.missing, everything=not chosen
    )
    outcome = outcome_in(table.frame[decision], favorable, given.unfavorable)
    selected, known = outcome.rows(table.frame)
    populations = [read_population(name, table, unknown=given.unknown) for name in names]
    inputs = {one.name: chosen or _other_columns(table, one, decision) for one in populations}
    used = dict.fromkeys(name for own in inputs.values() for name in own)
    ordered, notes = ordered_columns(table, list(used), listed_text(given.missing))
    doubts = [
        *table.doubts_about(column.name for column in grouping),
        *_undecided(populations, known),
    ]
    pairs = _pairs(populations, given.reference, selected, known)
    rows, predictors, leaks = [], [], []
    for population, pair, rates in track(pairs, "Training predictors of the group"):
        masks = [known & population.members(group) for group in pair]
        own = ordered[inputs[population.name]]
        row, scores, alone = certify_group(own, masks, rates, tau, seed, len(pairs))
        if row["status"] == "none_found" and (why := doubts or _unlearnt(own[masks[0] | masks[1]])):
            row |= {"status": "inconclusive", "reason": why[0], "ratio_bound": nan}
            notes += why
        keys = dict(
            zip(KEYS, (population.name, *(population.labels[i] for i in pair)), strict=True)
        )
        rows.append(keys | row | {"reference_n": rates[1].n})
        predictors += [keys | one for one in scores]
        leaks += [keys | one for one in alone]
    grouped = np.any([one.grouped for one in populations], axis=0)
    left_out = outcome.left_out("decision")
    accounted = account(len(known), left_out | {"no group": (known & ~grouped).sum()})
    notes += [*table.notes, *doubts, *table.doubts, *left_out_notes(left_out)]
    notes += [*_notes(outcome, populations, known), *total_notes(accounted)]
    settings = {
        "decision": decision,
        "favorable": favorable,
        "tau": tau,
        "features": chosen or None,
        "seed": seed,
        **given.settings(),
    }
    census = Census.of(table, populations)
    facts = {"data": table.summary(), "rows": accounted, "settings": settings, "census": census}
    facts["notes"] = list(dict.fromkeys(notes))
    return Certificate(rows, predictors, leaks, facts, paths_among(data))


def _other_columns(table: Table, population: Population, decision: str) -> list[str]:
    hidden = population.columns | table.aliases([decision])
    if not (others := [name for name in table.frame if name not in hidden]):
        raise InputError("The data has no columns but the decision and the protected attribute.")
    return others


def _undecided(populations: list[Population], known: np.ndarray) -> list[str]:
    """A doubt for each attribute with a group in which nobody has a decision."""
    doubts = []
    for one in populations:
        decided = one.among(known).held
        if lost := [label for label, rows in zip(one.labels, decided, strict=False) if not rows]:
            doubts.append(f"Nobody has a decision among {listing(lost)}, so nothing covers them.")
    return doubts


def _unlearnt(inputs: pd.DataFrame) -> list[str]:
    """Why the predictors' failure proves nothing, if a column is beyond them."""
    if not (names := [name for name in inputs if is_unlearnable(inputs[name])]):
        return []
    return [
        f"The text in {listing(names)} differs in most rows, as names do. It could give the group "
        "away, and the predictors cannot learn from it. Name the columns that a rule may use with "
        "--features."
    ]


def _notes(outcome: Outcome, populations: list[Population], known: np.ndarray) -> list[str]:
    notes = outcome.notes()
    for one in populations:
        notes += one.notes
        decided = one.among(known).held
        if decided[-1]:
            notes.append(f"Rows with no value for {one.name}, left out: {decided[-1]:,}.")
        if decided[:-1].max() > MAX_ROWS:
            notes.append(f"The predictors saw a sample of {MAX_ROWS:,} rows of each larger group.")
    return notes


def _pairs(
    populations: list[Population], reference: Any, selected: np.ndarray, known: np.ndarray
) -> list[tuple[Population, tuple[int, int], list[Rate]]]:
    """Each group with its reference, and the rates of the two. The masks have shape (rows,)."""
    pairs = []
    for population, named in zip(
        populations, named_references(reference, populations), strict=True
    ):
        rates = rates_of(Membership(population).sums(selected, known))
        top = highest(rates) if named is None else named
        others = [group for group, rate in enumerate(rates) if rate.n and group != top]
        if not (others and rates[top].n):
            raise InputError(
                f"Fewer than two groups of {quote(population.name)} have decisions to compare."
            )
        pairs += [(population, (group, top), [rates[group], rates[top]]) for group in others]
    return pairs
