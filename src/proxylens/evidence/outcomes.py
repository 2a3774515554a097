"""What the label says in one search. It is weighed when it is first asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from proxylens.evidence.support import NO_LABEL, Support, Weighing
from proxylens.evidence.weighing import weigh
from proxylens.measures.context import SearchContext
from proxylens.measures.labels import Labels
from proxylens.measures.reader import Reader
from proxylens.results.audit import Evidence

_DECIDED: tuple[Evidence, ...] = ("stands_in", "unsupported", "predicts")


@dataclass(frozen=True)
class Outcomes:
    context: SearchContext
    labels: Labels

    @cached_property
    def weighing(self) -> Weighing | None:
        """None without a label."""
        context = self.context
        if self.labels.column is None:
            return None
        arguments = self.labels, context.attribute, context.reference
        return context.on_sample(weigh, Reader(context), *arguments)

    def support(self, columns: Sequence[str], group: int | None) -> Support:
        """That of these columns together, in one group's gap."""
        if self.weighing is None:
            return NO_LABEL
        together = self.weighing.support(columns, group)
        members = {self.weighing.evidence([name], group) for name in columns}
        mixed = {"predicts", "stands_in"} <= {together.evidence, *members}
        return Support() if mixed else together

    def of_column(self, column: str) -> Evidence | None:
        """The gravest for any group that a column matters to. None if there is no such group."""
        weighing = self.weighing or Weighing()
        found = {weighing.evidence([column], group) for group in weighing.notable(column)}
        if weighing.tests and not found:
            return None
        # A small group's is often open, which says nothing against another's.
        return next((kind for kind in _DECIDED if kind in found), "open")
