"""One variable of a table of points, and the bin of each of its values."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.formats.libraries.points.bins import Bin, is_marker
from proxylens.formats.options import typed_values
from proxylens.formats.pipeline.lineage import Tested
from proxylens.tables import Spellings, fold_text, is_number, numbers
from proxylens.tables.labels import common_listing
from proxylens.tables.numerals import BLANKS, is_numeral, read_number
from proxylens.tables.spellings import as_text
from proxylens.text import Text, column_name, say

_IN_TWO_BINS = -2


@dataclass(frozen=True)
class Variable:
    name: str
    bins: list[Bin]
    rows: np.ndarray
    """Shape (bins,): where each bin stands in the table."""
    points: np.ndarray
    """Shape (bins,)."""

    @property
    def is_number(self) -> bool:
        """Whether its ranges are in brackets. Others, such as "10+", may be the data's own labels."""
        return any(one.ranges and part[0] in "[(" for one in self.bins for part in one.values)

    @property
    def ranges(self) -> list[str | None]:
        """As `Binning.ranges`."""
        return [
            one.text if one.ranges or (one.missing and not one.is_list) else None
            for one in self.bins
        ]

    @property
    def needed(self) -> Any:
        """As `Intake.expected`."""
        if self._has_ranges:
            return "number" if self.is_number else "any"
        listed = {v for one in self.bins if one.is_list and not one.missing for v in one.values}
        named = [value for value in self._named if value in listed or not is_marker(value)]
        if any(one.rest for one in self.bins):
            return Tested(value for value in named if not re.search("[,;|]", value))
        return typed_values(named) if all(map(is_numeral, named)) else list(self._named)

    @property
    def notes(self) -> list[Text]:
        """What was taken for granted in reading its bins."""
        gaps = self.bins[self.missing_bin]
        if self.is_number or not gaps.missing or "NA" not in re.split(r"\W+", gaps.text):
            return []
        return [
            say('A missing value of {} gets the points of the bin "NA".', column_name(self.name))
        ]

    def _items(self, one: Bin) -> list[str]:
        """The values that a text such as "a, b" names. toad leaves out the space."""
        if self._has_ranges:
            return re.split(r" ?[,;|] +", one.text)
        return [*re.split(r" ?[,;|] *", one.text), *re.split(r",(?! )", one.text)]

    @cached_property
    def _named(self) -> dict[str, int]:
        """The bin of each value that is named. "a, b" stands for itself, and for "a" and "b"."""
        named: dict[str, int] = {}
        items: dict[str, int] = {}
        in_lists = {value for one in self.bins if one.is_list for value in one.values}
        for index, one in enumerate(self.bins):
            # optbinning's own row "Missing" is not the category of that name in one of its lists.
            if not one.is_list and is_marker(one.text) and one.text in in_lists:
                continue
            for value in one.values:
                if named.setdefault(value, index) != index:
                    raise InputError(f"Two bins of {quote(self.name)} hold {quote(value)}.")
            for item in () if one.is_list or one.ranges else filter(None, self._items(one)):
                items[item] = index if items.get(item, index) == index else _IN_TWO_BINS
        return items | named

    @cached_property
    def _spellings(self) -> Spellings:
        return Spellings(list(self._named))

    @cached_property
    def missing_bin(self) -> int:
        """The bin that says most plainly that it is for them: "NA" can also be North America."""
        able = [index for index, one in enumerate(self.bins) if one.missing]
        texts = [fold_text(one.text) for one in self.bins]
        return max(able, key=lambda i: ("missing" in texts[i], -len(texts[i])), default=-1)

    @cached_property
    def _has_ranges(self) -> bool:
        return any(one.ranges for one in self.bins)

    def places(self, values: pd.Series) -> np.ndarray:
        """Shape (rows,): the bin of each value. One that has none is an error."""
        if is_number(values) and self._has_ranges:
            found = self._of_numbers(numbers(values))
        else:
            codes, distinct = pd.factorize(values)
            found = np.array([*map(self._of_value, distinct), self.missing_bin])[codes]
        if len(twice := values[found == _IN_TWO_BINS]):
            raise InputError(f"Two bins of {quote(self.name)} hold {quote(twice.iloc[0])}.")
        if (found < 0).any():
            self._require_readable(values[found < 0].dropna())
        found[found < 0] = next((i for i, one in enumerate(self.bins) if one.rest), -1)
        if (found < 0).any():
            raise self._no_bin(values[found < 0])
        return found

    def _require_readable(self, strays: pd.Series) -> None:
        """Numbers that are in no bin may belong in one whose words were not read as a range."""
        if not (len(strays) and all(is_numeral(as_text(one)) for one in strays.unique()[:100])):
            return
        for one in self.bins:
            codes = (is_numeral(item) or is_marker(item) for item in self._items(one))
            unread = not (one.ranges or all(codes))
            if unread and re.search(r"\d", one.text) and not one.is_list:
                raise InputError(
                    f"The bin {quote(one.text)} of {quote(self.name)} cannot be read as a range. "
                    "Write it as in [25, 35), 25-34 or >= 35."
                )

    def _of_value(self, value: Any) -> int:
        if (known := self._spellings.find(value)) is not None:
            return self._named[known]
        if fold_text(as_text(value)) in BLANKS:
            return self.missing_bin
        number = read_number(as_text(value), ".")
        return -1 if number is None else int(self._of_numbers(np.array([number]))[0])

    def _of_numbers(self, given: np.ndarray) -> np.ndarray:
        found = np.where(np.isnan(given), self.missing_bin, -1)
        for index, own in enumerate(self.bins):
            for one in own.ranges:
                above = given >= one.left if one.closed_left else given > one.left
                inside = above & (given <= one.right if one.closed_right else given < one.right)
                if len(rivals := found[inside & (found >= 0)]):
                    raise InputError(
                        f"The bins {listing([self.bins[rivals[0]].text, own.text])} of "
                        f"{quote(self.name)} overlap. Write them as in [25, 35) and [35, 45)."
                    )
                found[inside] = index
        # A special code, such as -999, goes before the range that it lies in.
        for value, index in self._named.items():
            if is_numeral(value):
                found[given == read_number(value, ".")] = index
        return found

    def _no_bin(self, values: pd.Series) -> InputError:
        start = f"The table of points has no bin of {quote(self.name)} for"
        if values.isna().any():
            return InputError(
                f'{start} a missing value, which {values.isna().sum():,} rows have. Add the bin "Missing".'
            )
        counts = values.value_counts()[lambda rows: rows > 0]
        return InputError(
            f"{start} {len(values):,} of the rows: {common_listing(counts.index.tolist(), counts, 5)}. "
            f"Its bins are {listing([one.text[:40] for one in self.bins], 8)}. Add "
            'those values, or a bin "else" with the points that any other value gets.'
        )
