"""What a search measured, what it ruled out, and what it tried only in part."""

from collections import Counter

from proxylens.results.audit import Extent


class Coverage:
    def __init__(self) -> None:
        self.counts: Counter[tuple[str, Extent, str]] = Counter()
        """By what was searched, how far, and in what way."""
        self.pieces: Counter[str] = Counter()
        """For the kinds of which not every piece becomes a candidate, how many the model has."""

    def record(
        self, what: str, extent: Extent, how: str, count: int = 1, *, kind: str | None = None
    ) -> None:
        """With `kind`, these are pieces of that kind, which all share its part of the error rate."""
        if count:
            self.counts[what, extent, how] += int(count)
        if kind is not None:
            self.pieces[kind] += int(count)
