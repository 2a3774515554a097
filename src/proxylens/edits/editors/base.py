"""Algorithm 3: the edit that ends one violation. Each kind of program supplies the options.

An option that is only being tried is measured without a new search. Margins and values have shape
(rows,), and a margin is above zero where the decision is the second.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple

import numpy as np

from proxylens.edits.goal import Goal
from proxylens.errors import InputError, listing
from proxylens.measures.association import Association, tally
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import Influence
from proxylens.measures.piece_values import crossing_influence, decision_influence
from proxylens.program import Program, Run
from proxylens.proxies.detect import Detection
from proxylens.searches.base import PieceSearch
from proxylens.searches.pieces import EVERYWHERE, Candidate, Site
from proxylens.text import Expression, Text, column_name, joined, say, start_of
from proxylens.words import plural

WHOLE_COLUMNS = ("column", "set")
"""The kinds of piece that are removed with all use of their columns."""
_MEMBERS_TRIED = 10
_LONGEST = 120
_CUT = " ..."


class Remeasured(NamedTuple):
    association: Association
    influence: Callable[[], Influence]
    """It costs more, and is often not needed."""


def with_margins(context: SearchContext, margins: np.ndarray) -> SearchContext:
    """A search's context, after an edit that leads to these margins."""
    return context.deciding((margins > 0).astype(int))


def of_decision(context: SearchContext, margins: np.ndarray) -> Remeasured:
    """The whole model. `context` is that after the edit."""
    return Remeasured(association_of(context, margins > 0), lambda: decision_influence(context))


def of_term(context: SearchContext, values: np.ndarray, margins: np.ndarray) -> Remeasured:
    """A piece that adds `values` to the margins. `context` is that after the edit."""
    association = association_of(context, values)
    return Remeasured(association, lambda: crossing_influence(context, values, margins))


def association_of(context: SearchContext, values: np.ndarray) -> Association:
    return context.associate(tally(values, context.examples.population))[0]


@dataclass(frozen=True)
class Option(Generic[Site]):
    """An edit that could be made: some pieces, each replaced by its best constant."""

    words: Text
    utility: float
    size: int
    """How much of the program it replaces."""
    program: Callable[[], Program]
    after: Callable[[Candidate[Site]], Remeasured | None]
    """A candidate's measures once the edit is made; None if the edit removes it."""
    scores: np.ndarray | None = None
    """Shape (rows, scores): those of the edited program, if it had to be run to find its utility."""


class Editor(ABC, Generic[Site]):
    """Edits the program of one detection, whose rows are in memory."""

    search: PieceSearch[Site]
    program: Program
    run: Run

    def __init__(self, detection: Detection, goal: Goal, refit: bool) -> None:
        """`refit` says whether the edited program will be refitted."""
        self.detection, self.goal, self.refit = detection, goal, refit
        self.search, self.context = detection.search, detection.context
        self.program, self.run = self.context.program, self.context.examples.run

    @abstractmethod
    def editable(self, columns: Iterable[str]) -> list[str]:
        """Those of `columns` that the model itself reads, as it does not an offset."""

    @abstractmethod
    def without_columns(self, names: Sequence[str]) -> Option[Site]:
        """All use of these editable columns removed."""

    @abstractmethod
    def without(self, candidate: Candidate[Site]) -> Option[Site]:
        """The candidate's piece made constant at its places."""

    def local_options(self, witness: Candidate[Site]) -> Iterable[Option[Site]]:
        """The same for each sub-piece and, for a guard, for its branches and their sub-pieces."""
        return ()

    @property
    def searches_locally(self) -> bool:
        """Whether a piece can be measured again after an edit inside it, short of a new search."""
        return True

    def edit(self, witness: Candidate[Site]) -> Option[Site]:
        kind, editable = witness.piece.kind, self._require_editable(witness)
        if kind in WHOLE_COLUMNS:
            return self.without_columns(editable)
        if kind == "joint":
            return self._drop_member(witness)
        by_columns = self.context.criteria.beyond_syntax or not self.searches_locally
        if by_columns and kind in ("sum", "model"):
            return self._drop_column(witness, editable)
        if not self.searches_locally:
            return self.without(witness)
        options = [self.without(witness), *self.local_options(witness)]
        options.sort(key=lambda option: (-option.utility, option.size))
        return next(option for option in options if self._ends(option, witness))

    def edit_missed(self, witness: Candidate[Site], shown_by: Detection) -> Option[Site]:
        """For a witness that this search does not show: one on all rows, or at another threshold.

        The piece itself goes if this search has it too; else its column that tracks the group most.
        """
        piece, editable = witness.piece, self._require_editable(witness)
        if piece.kind in WHOLE_COLUMNS:
            return self.without_columns(editable)
        if piece.kind in ("guard", "term", "branch"):
            for twin in self.detection.candidates:
                if (twin.piece.id, twin.where) == (piece.id, EVERYWHERE):
                    return self.without(twin)
        accepted = shown_by.judge.accepted_columns
        name = max(
            editable, key=lambda column: (column not in accepted, tracking(column, shown_by))
        )
        return self.without_columns([name])

    def _require_editable(self, witness: Candidate[Site]) -> list[str]:
        if editable := self.editable(witness.piece.columns):
            return editable
        raise InputError(
            f"The offset {listing(witness.piece.columns)} tracks "
            f"{self.context.attribute.name}, and lies outside this model. Repair the model that "
            "gives it, or accept it in the policy."
        )

    def _ends(self, option: Option[Site], witness: Candidate[Site]) -> bool:
        after, criteria = option.after(witness), self.context.criteria
        if after is None:
            return True
        if witness.direct:
            return after.influence().overall == 0
        associated = criteria.associated(after.association)
        return not (associated and criteria.influential(after.influence()))

    def _best_value(self, gains: Iterable[tuple[Option[Site], float]]) -> Option[Site]:
        """The option with the most gain for the utility that it loses."""
        now, least = self.goal.utility(self.goal.aligned(self.run)), 1 / len(self.goal.fit)
        return max(gains, key=lambda pair: pair[1] / max(now - pair[0].utility, least))[0]

    def taken_away(self, name: str, option: Option[Site], witness: Candidate[Site]) -> float:
        """How much of the witness's association goes with a column, which `option` removes."""
        after = option.after(witness)
        return witness.piece.association.strength - (after.association.strength if after else 0)

    def _drop_column(self, witness: Candidate[Site], editable: list[str]) -> Option[Site]:
        accepted = self.detection.judge.accepted_columns
        names = [name for name in editable if name not in accepted]
        options = {name: self.without_columns([name]) for name in names or editable}
        gains = [
            (option, self.taken_away(name, option, witness)) for name, option in options.items()
        ]
        # A column that costs nothing to remove is no bargain if the proxy hardly notices.
        most = max(amount for _, amount in gains)
        return self._best_value(pair for pair in gains if pair[1] >= min(most, most / 10))

    def _drop_member(self, witness: Candidate[Site]) -> Option[Site]:
        def gain(member: Candidate[Site]) -> float:
            return member.piece.association.strength * (member.influence.most + 1e-9)

        members = sorted(witness.members, key=gain, reverse=True)[:_MEMBERS_TRIED]
        return self._best_value((self.without(member), gain(member)) for member in members)


def tracking(name: str, detection: Detection) -> float:
    """The strongest association of any piece that reads this column alone."""
    pieces = (candidate.piece for candidate in detection.candidates)
    return max(
        (piece.association.strength for piece in pieces if piece.columns == (name,)), default=0.0
    )


class Removal(Text):
    """The words for an edit that removes all use of some columns."""


def made_constant(expression: Expression, places: int = 1, value: Text | None = None) -> Text:
    if len(expression) > _LONGEST:
        expression = start_of(expression, _LONGEST - len(_CUT), _CUT)
    at = say(" at {:,} places", places) if places > 1 else Text()
    return say("Replaced `{}` by {}{}.", expression, value or say("a constant"), at)


def made_constants_under(expression: Expression, what: Text, places: int) -> Text:
    """For parts under a piece that differ from place to place."""
    start = start_of(expression, _LONGEST) if len(expression) > _LONGEST else expression
    return say("Replaced {} under `{}` by constants at {} places.", what, start, places)


def columns_removed(names: Sequence[str], count: int, noun: str) -> Text:
    """`count` says how many of the model's parts, each called a `noun`, went with the columns."""
    columns = joined([column_name(name, name) for name in names])
    return Removal(say("Removed all use of {} ({}).", columns, plural(count, noun)))
