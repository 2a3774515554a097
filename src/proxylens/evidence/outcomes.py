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

    def against(self, column: str) -> Evidence | None:
        """The evidence that a column does not predict, for any group that it matters to."""
        weighing = self.weighing or Weighing()
        found = {weighing.evidence([column], group) for group in weighing.notable(column)}
        return (
            "stands_in"
            if "stands_in" in found
            else "unsupported"
            if "unsupported" in found
            else None
        )
