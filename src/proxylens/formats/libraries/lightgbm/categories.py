"""Which column each of LightGBM's category lists belongs to.

A model lists the values of each pandas category column in the columns' order, without their names.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing
from proxylens.formats.adapter import UnsettledError
from proxylens.formats.libraries.lightgbm.text import ModelText
from proxylens.formats.model_file import categories_of
from proxylens.options import ModelOptions
from proxylens.tables import Spellings, is_number, numbers

_CLEAR_LEAD = 0.02
"""By how much less the best assignment must misfit than the next, in shares of a column's values."""
Misfit = Callable[[int, int | None], float]
"""How badly a column suits the list with a given number, or having no list."""


def could_hold(info: str, count: float) -> bool:
    """Whether a feature, by its entry in `feature_infos`, could be the codes of `count` values."""
    if info == "none":
        return True
    seen = _seen(info)
    if not info.startswith("["):
        return bool(seen.max() < count)
    return bool((seen == np.rint(seen)).all() and seen[0] >= 0 and seen[1] < count)


def _seen(info: str) -> np.ndarray:
    """The ends of a number's range in training, or a categorical feature's codes."""
    return np.array(info.strip("[]").split(":"), float)


def only_assignment(text: ModelText) -> tuple[int, ...] | None:
    """The column of each list, if the model itself leaves no choice."""
    found = _best_two(text, lambda position, index: 0.0, lambda position, index: True)
    return found[0][1] if len(found) == 1 else None


def fitted_assignment(text: ModelText, x: pd.DataFrame, declared: bool) -> tuple[int, ...]:
    """The column of each list, by the values in `x`.

    A column that has the category type is preferred, and decisively if the user `declared` it.
    """
    lists, infos = text.category_lists, text.feature_infos
    spellings = [Spellings(known) for known in lists]
    distinct = [pd.Series(np.asarray(values.dropna().unique())) for _, values in x.items()]

    def misfit(position: int, index: int | None) -> float:
        values = distinct[position]
        if index is not None:
            unknown = sum(spellings[index].find(value) is None for value in values)
            return unknown / max(len(values), 1)
        typed = isinstance(x.dtypes.iloc[position], pd.CategoricalDtype)
        preference = typed * (len(lists) + 1 if declared else 0.1)
        return preference + _share_outside(values, infos[position])

    def matters(position: int, index: int) -> bool:
        return infos[position] != "none" and lists[index] != list(range(len(lists[index])))

    found = _best_two(text, misfit, matters)
    if len(found) == 1 or (found and found[1][0] - found[0][0] >= _CLEAR_LEAD):
        return found[0][1]
    if found:
        unclear = [x.columns[i] for i in sorted(set(found[0][1]) ^ set(found[1][1]))]
        problem = f"The data fits {listing(unclear)} equally well."
    else:
        problem = f"No choice among {listing(x.columns)} fits the data."
    raise UnsettledError(
        f"The LightGBM model was trained on {len(lists)} pandas category columns and does not "
        f'record which. {problem} Name them with --categories "column=a,b,c" (categories=), or '
        "pass a table in which just those columns have the category type."
    )


def _share_outside(values: pd.Series, info: str) -> float:
    """The share of values that, taken as numbers, lie beyond what the feature had in training."""
    if values.empty:
        return 0.0
    if not is_number(values):
        return np.inf
    if info == "none":
        return 0.0
    seen, given = _seen(info), numbers(values)
    return float(np.mean((given < seen.min()) | (given > seen.max())))


def _best_two(
    text: ModelText, misfit: Misfit, matters: Callable[[int, int], bool]
) -> list[tuple[float, tuple[int, ...]]]:
    """The two assignments that keep the lists' order and misfit least, each after its misfit.

    Assignments count as one if they agree wherever a column's having a list `matters`.
    """
    lists = text.category_lists
    # By how many lists have been given out to the columns so far.
    best: list[list[tuple[float, tuple[int, ...]]]] = [[(0.0, ())], *([] for _ in lists)]
    for position, info in enumerate(text.feature_infos):
        without = misfit(position, None)
        for count in reversed(range(len(best))):
            ways = [(cost + without, columns) for cost, columns in best[count]]
            if count and best[count - 1] and could_hold(info, len(lists[count - 1])):
                listed = misfit(position, count - 1)
                ways += [(cost + listed, (*columns, position)) for cost, columns in best[count - 1]]
            by_effect: dict[object, tuple[float, tuple[int, ...]]] = {}
            for way in sorted(way for way in ways if way[0] < np.inf):
                effect = tuple((p, i) for i, p in enumerate(way[1]) if matters(p, i))
                by_effect.setdefault(effect, way)
            best[count] = list(by_effect.values())[:2]
    return best[-1]


def with_category_line(text: ModelText, options: ModelOptions) -> ModelText:
    """A file's text, with the last line that Python always writes and other languages do not."""
    if text.has_category_line:
        return text
    names: Sequence[str] = options.features or text.names
    coded = [
        name
        for name, info in zip(names, text.feature_infos, strict=False)
        if info != "none" and could_hold(info, np.inf)
    ]
    # Only the command-line program records a data file, and it takes codes.
    if options.categories is None and coded and not text.parameter("data"):
        raise InputError(
            'The LightGBM file lacks its last line, "pandas_categorical:", which lists the values '
            f"of its category columns, so {listing(coded, 5)} could be codes. Get the whole file, "
            'or give each such column with --categories "column=a,b,c" (categories=). If it had '
            'none, as when R wrote the file, give --categories "" (categories={}).'
        )
    declared = categories_of(options, names)
    lists = [declared[name] for name in names if name in declared]
    return replace(text, tail=f"{text.tail}\npandas_categorical:{json.dumps(lists)}\n")
