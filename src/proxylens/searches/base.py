"""What all searches have in common, which is all there is to that of a model that only predicts."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from typing import Generic

import numpy as np

from proxylens.errors import InputError
from proxylens.measures.association import Tally, tally_of
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import Influence
from proxylens.measures.piece_values import Values, decision_influence
from proxylens.measures.reader import Reader, ScoreReader
from proxylens.program import Cutoff
from proxylens.searches.columns import SCREENED, raw_column
from proxylens.searches.pieces import (
    Candidate,
    Counted,
    Piece,
    Site,
    columns_of,
    identify,
    piece_of,
)
from proxylens.searches.wording import SCORE, number_text, outcome_text
from proxylens.text import Expression, choice, infix

_SLOW = SCREENED._replace(pairs=30_000, effect_share=0.1)


class PieceSearch(ABC, Generic[Site]):
    """Lists and measures the candidates of one program for one attribute."""

    reader: Reader

    def __init__(self, context: SearchContext) -> None:
        self.context, self.criteria, self.coverage = context, context.criteria, context.coverage

    @abstractmethod
    def candidates(self) -> list[Candidate[Site]]:
        """Every candidate but the joint, whose members depend on what is accepted."""

    def joint(self, members: Sequence[Candidate[Site]]) -> Influence:
        """The influence of guards and terms taken together from one other row."""
        raise AssertionError("A joint is made of guards and terms, and this search lists none.")

    def decision(
        self, expression: Expression, columns: tuple[str, ...], meaning: object = None
    ) -> Candidate[Site]:
        """The whole model, as a candidate."""
        context, count, outcomes = self.context, self._decision_tally, self.context.task.outcomes
        piece_id, size = identify(False, meaning or expression), context.program.size + 1
        (counted,) = Counted.of(context, [(count(()), count)])
        piece = Piece(piece_id, "model", expression, columns, size, *counted)
        if len(outcomes) == 2:
            piece = replace(piece, marker=outcome_text(outcomes[1]))
        elif outcomes:
            piece = replace(piece, marker=None, rivals=1.0 + len(outcomes))
        return Candidate(piece, decision_influence(context))

    def _decision_tally(self, shuffled: tuple[str, ...]) -> Tally:
        context, outcomes = self.context, self.context.task.outcomes
        if not outcomes:
            return Values.of(self.reader.decisions).counter(shuffled)
        counts = context.totals.decided[:-1].T
        if shuffled:
            counts = Values.of(self.reader.decisions, number=False).counter(shuffled).counts
        sizes = counts.sum(axis=0)
        alone = [Tally(np.array([sizes - given, given]), False, True) for given in counts]
        if len(outcomes) == 2 == len(counts):
            return alone[1]
        number = not any(isinstance(outcome, str) for outcome in outcomes)
        tallies = [tally_of(np.arange(len(counts)), counts, number), *alone]
        best = tallies[context.strongest(tallies)[0]]
        return replace(best, nmi=context.associate(tallies[0])[0].nmi)


class ScoreSearch(PieceSearch[Site]):
    """The search of a fitted model."""

    reader: ScoreReader

    @abstractmethod
    def _inside(self) -> list[Candidate[Site]]:
        """The candidates of the model itself, apart from an offset."""

    def candidates(self) -> list[Candidate[Site]]:
        found, offset = self._inside(), self.reader.program.inputs.offset
        if offset is None or not self.criteria.beyond_syntax:
            return found
        column = raw_column(self.reader, offset.column, 1)
        others = [other for other in found if other.piece.id != column.piece.id]
        self.coverage.record("columns", "full", "measured", len(others) + 1 - len(found))
        return [*others, column]

    def score_decision(self, columns: tuple[str, ...], numbers: np.ndarray) -> Candidate[Site]:
        """`numbers` are the model's own, which keep its id apart from another model's."""
        meaning = columns, blake2b(numbers.tobytes()).hexdigest()
        if (offset := self.reader.program.inputs.offset) is not None:
            columns = columns_of([columns, [offset.column]])
        return self.decision(self._head_text(), columns, meaning)

    def whole_score(self, decision: Candidate[Site], size: int) -> Piece:
        """The scores that a head takes. Their influence is that of the `decision`."""
        values, piece = Values.of(self.reader.raw_scores), decision.piece
        return piece_of(values, "sum", SCORE, piece.columns, size, piece.id)

    def _head_text(self) -> Expression:
        head = self.reader.program.head
        if not isinstance(head, Cutoff):
            return Expression("decision" if head.classes else "output")
        low, high = map(outcome_text, head.classes)
        cut = infix(">=" if head.inclusive else ">", SCORE, number_text(head.score))
        return choice(high, cut, low)


class OpaqueSearch(PieceSearch[None]):
    """The columns and the decision of a model that only predicts."""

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
        effort = _SLOW if program.slow else SCREENED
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
