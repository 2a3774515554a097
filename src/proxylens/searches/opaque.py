"""The candidates of a model that only predicts: its columns and its decision."""

from collections.abc import Sequence
from functools import partial

from proxylens.errors import InputError
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import Influence
from proxylens.measures.reader import Reader
from proxylens.searches.base import PieceSearch
from proxylens.searches.columns import Effort, raw_column
from proxylens.searches.pieces import Candidate
from proxylens.text import Expression

_USUAL = Effort(unassociated_pairs=10_000)
_SLOW = Effort(pairs=30_000, unassociated_pairs=4_000, effect_share=0.1)


class OpaqueSearch(PieceSearch[None]):
    def __init__(self, context: SearchContext) -> None:
        super().__init__(context)
        if not self.criteria.beyond_syntax:
            raise InputError(
                'mode="paper" searches the pieces of a model, and proxylens cannot look inside this '
                "one. Leave out mode to search its columns."
            )
        self.reader = Reader(context)

    def candidates(self) -> list[Candidate[None]]:
        context, program = self.context, self.context.program
        names = program.used_columns(self.reader.run)
        effort = _SLOW if program.slow else _USUAL

        column = partial(raw_column, self.reader, size=1, effort=effort)
        found: list[Candidate[None]] = context.each(column, names, "Measuring columns")
        self.coverage.record("columns", "full", "measured", len(names))
        how = "not searched; only its columns were"
        self.coverage.record("pieces inside the model", "partial", how)
        if program.slow:
            how = "from fewer rows, since the model is slow to run"
            self.coverage.record("effects of each column's values", "partial", how, len(names))
        text = Expression("output" if context.task.regression else "decision")
        return [*found, self.decision(text, names, (names, program.digest()))]

    def joint(self, members: Sequence[Candidate[None]]) -> Influence:
        raise AssertionError("A joint is made of guards and terms, and this search lists none.")
