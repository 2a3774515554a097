"""A model that was fitted on dummy columns, such as area_Dock, given a table that has only `area`."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.tables import Spellings, fold_name, fold_text
from proxylens.tables.doubts import Known
from proxylens.tables.numerals import BLANKS, is_numeral
from proxylens.tables.spellings import as_text

_JOINT = re.compile(r"[_=:. -]")
_MISSING_LEVELS = ("nan", "<NA>", "None")
"""What `get_dummies(dummy_na=True)` and `OneHotEncoder` call a gap."""


@dataclass(frozen=True)
class Dummies:
    """The inputs that are made from one column of the table."""

    source: str
    levels: Mapping[str, int]
    """For each value as the model spells it, the position of its input."""
    none_is_text: bool = False
    """Whether some row holds the text "None". That level is then no name for a gap."""

    @property
    def gap(self) -> str | None:
        """The level of a blank row. Without one, all its dummies are 0."""
        names = _MISSING_LEVELS[:-1] if self.none_is_text else _MISSING_LEVELS
        return next((level for level in names if level in self.levels), None)

    @property
    def known(self) -> Known:
        levels = [level for level in self.levels if level != self.gap]
        return Known(levels, closed=True, find=self._level, dummies=True)

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(list(self.levels))

    @cached_property
    def _by_words(self) -> dict[str, str]:
        """Each level by its words, where no other has the same."""
        counts = Counter(map(_words, self.levels))
        return {_words(level): level for level in self.levels if counts[_words(level)] == 1}

    def _level(self, value: Any) -> str | None:
        if not pd.isna(value):
            found = self._spellings.find(value) or self._by_words.get(_words(as_text(value)))
            if found or fold_text(as_text(value)) not in BLANKS:
                return found
        return self.gap

    def _is_clear(self, found: Mapping[Any, str | None]) -> bool:
        """Whether a column's values, each with its level, are plainly those of these dummies."""
        met = {(fold_text(as_text(value)), level) for value, level in found.items() if level}
        others = list(found.values()).count(None)
        # "<25" and ">25" have the same words, and only one of them can be the level.
        taken = Counter(level for text, level in met if text not in BLANKS)
        rivals = any(taken[level] > 1 and not self._spellings.find(text) for text, level in met)
        # Beside many other numbers, age_65 could as well mean "65 or over".
        numeric = all(is_numeral(as_text(value)) for value in found)
        return bool(met) and not rivals and not (numeric and others > 1)

    def inputs(self, values: pd.Series) -> dict[int, np.ndarray]:
        """By their position: 1 in the rows that have the input's value, and else 0."""
        codes, distinct = pd.factorize(values)
        levels = map(self._level, [*distinct, None])
        hot = np.array([-1 if level is None else self.levels[level] for level in levels])[codes]
        return {position: (hot == position).view(np.uint8) for position in self.levels.values()}

    def settled(self, values: pd.Series, names: Sequence[str]) -> "Dummies":
        """These dummies, once a column has been seen to fit them. `names` are the model's inputs."""
        found = {value: self._level(value) for value in values.dropna().unique()}
        if found and not self._is_clear(found):
            inputs = listing([names[position] for position in self.levels.values()], 3)
            raise InputError(
                f"The data has no column {inputs}. Such a name could be a dummy of {quote(self.source)}, "
                "but that column's values do not fit. Add the columns as they were made in training."
            )
        has_text = any(fold_text(as_text(value)) == "none" for value in found)
        return replace(self, none_is_text=self.none_is_text or has_text)


def _words(text: str) -> str:
    """A text without its signs. LightGBM makes underscores of spaces, and people of what boosters bar."""
    return re.sub(r"[\W_]+", "_", fold_text(text)).strip("_") if not is_numeral(text) else text


def reassigned(dummies: list[Dummies], names: Sequence[str], frame: pd.DataFrame) -> list[Dummies]:
    """With the columns job and job_title, job_title_a is the first's if only that has such a value."""
    levels = {group.source: dict(group.levels) for group in dummies}
    for longer, shorter in permutations(dummies, 2):
        if not fold_name(longer.source).startswith(f"{fold_name(shorter.source)}_"):
            continue
        met = set(map(longer._level, frame[longer.source].unique()))
        held = {_words(as_text(value)) for value in frame[shorter.source].unique()}
        for level, position in longer.levels.items():
            other = names[position][len(shorter.source) + 1 :]
            if level not in met and _words(other) in held and level in levels[longer.source]:
                levels[shorter.source][other] = levels[longer.source].pop(level)
    kept = [group for group in dummies if levels[group.source]]
    return [replace(group, levels=levels[group.source]) for group in kept]


def dummies_among(
    names: Sequence[str], header: Sequence[str], could_be_dummy: Callable[[int], bool]
) -> list[Dummies]:
    """Of a model's inputs, those that the header lacks but has the start of.

    `could_be_dummy` takes an input's position. It may read every split, so it is asked last.
    """
    titles = {fold_name(title): title for title in header}
    by_source: dict[str, dict[str, int]] = {}
    for position, name in enumerate(names):
        if fold_name(name) in titles or not could_be_dummy(position):
            continue
        # Where the table has both job and job_title, job_title_cook is made from the second.
        for joint in reversed(list(_JOINT.finditer(name))):
            start, level = name[: joint.start()], name[joint.end() :]
            if level and not start.endswith(joint[0]) and fold_name(start) in titles:
                source = titles[fold_name(start)]
                spelt = source if source.replace(" ", "_") == start else start
                by_source.setdefault(spelt, {})[level] = position
                break
    return [Dummies(source, levels) for source, levels in by_source.items()]
