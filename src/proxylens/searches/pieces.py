"""What a search produces: pieces, and candidates with their measures."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from math import inf
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from proxylens.measures.association import Association, Tally
from proxylens.measures.context import SearchContext
from proxylens.measures.influence import Influence
from proxylens.measures.piece_values import Counter, Values
from proxylens.results.audit import Kind, Status
from proxylens.text import Expression

Site = TypeVar("Site")
"""Where a piece is cut out, in the terms of the search that found it."""
T = TypeVar("T")
EVERYWHERE = "all places"
TRUE, HIGH, UNFAVORABLE = map(Expression, ["true", "high", "unfavorable"])
"""The markers that are neither a condition nor an outcome."""


@dataclass(frozen=True, slots=True)
class Piece:
    id: str
    kind: Kind
    expression: Expression
    columns: tuple[str, ...]
    size: int
    association: Association
    measure: Callable[[tuple[str, ...]], Association] | None
    """Its association once the given columns are shuffled across rows."""
    marker: Expression | None = None
    """In words, the rows that `association.shares` counts."""
    parts: tuple[str, ...] = ()
    """The ids of the pieces that it is directly made of."""
    rivals: float | None = None
    """How many pieces share its kind's part of the error rate, if not all those of the kind."""


@dataclass(slots=True)
class Candidate(Generic[Site]):
    """A piece at some of its places."""

    piece: Piece
    influence: Influence
    site: Site | None = None
    """None for a column, a set, a joint and the whole model."""
    places: int = 1
    where: str = EVERYWHERE
    open: bool = False
    """Whether some subset of its places may be influential although none was found."""
    members: tuple["Candidate[Site]", ...] = ()
    """Those of a joint."""
    p_value: float = 1.0
    direct: bool = False
    """Whether it reads the protected attribute itself."""
    carries: Literal["surely", "by one bound"] | None = None
    """For a column or a set: whether it tracks a group and carries enough of its gap."""
    part_of_bar: float = inf
    """The most that the size of its columns could be, over the bar that `gamma` sets, if measured."""
    idle: bool = False
    """For a sum: whether its association comes only from columns that change no decision."""
    sheltered: bool = False
    """Whether it is excused only since accepted columns among its own give it its association."""
    status: Status = "clear"
    """As `decide.status` rules on the fields above."""
    reason: str | None = None

    @property
    def located(self) -> Site:
        """The site of a candidate that is known to have one."""
        assert self.site is not None
        return self.site


AnyCandidate = Candidate[Any]
"""A candidate of any search, for code that does not look at its site."""


def identify(*meaning: object) -> str:
    """A piece's id. Policy files store these, so neither this nor what callers pass may change."""
    return blake2b(repr(meaning).encode(), digest_size=8).hexdigest()


def columns_of(parts: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(sorted({name for part in parts for name in part}))


class Counted(NamedTuple):
    """The fields of a `Piece` that follow from counting its values, in their order there."""

    association: Association
    measure: Callable[[tuple[str, ...]], Association]
    marker: Expression | None

    @classmethod
    def of(
        cls, context: SearchContext, tallies: Sequence[tuple[Tally, Counter]]
    ) -> list["Counted"]:
        """Many at once take little longer than one."""
        associations, found = context.associate(*(tally for tally, _ in tallies)), []
        for association, (tally, counter) in zip(associations, tallies, strict=True):
            marker = None if association.cut is None else TRUE if tally.tops is None else HIGH
            found.append(cls(association, measurer(context, counter), marker))
        return found


def measured_together(
    context: SearchContext,
    items: Sequence[T],
    values_of: Callable[[T], Values],
    influence_of: Callable[[Values], Influence],
    task: str,
) -> list[tuple[Counted, Influence]]:
    """Both measures of the piece that each item stands for."""

    def measure(item: T) -> tuple[tuple[Tally, Counter], Influence]:
        values = values_of(item)
        return (values.tally(), values.counter), influence_of(values)

    found = context.each(measure, items, task)
    counted = Counted.of(context, [tallied for tallied, _ in found])
    return list(zip(counted, [influence for _, influence in found], strict=True))


def piece_of(
    values: Values,
    kind: Kind,
    expression: Expression,
    columns: tuple[str, ...],
    size: int,
    meaning: object,
) -> Piece:
    """The piece that has these values. Its id comes from `meaning`."""
    (counted,) = Counted.of(values.context, [(values.tally(), values.counter)])
    return Piece(identify(kind == "column", meaning), kind, expression, columns, size, *counted)


def measurer(context: SearchContext, counter: Counter) -> Callable[[tuple[str, ...]], Association]:
    """As `Piece.measure`."""
    return lambda shuffled: context.associate(counter(shuffled))[0]
