"""The rule for a proxy, and the rule for a verdict. Nothing else gives a status or a verdict.

Everything here is a function of what was measured. `Criteria` holds the thresholds.
"""

from collections.abc import Callable, Iterable
from enum import Enum
from typing import NamedTuple

from proxylens.measures.criteria import Criteria
from proxylens.results.audit import Status
from proxylens.results.record import Verdict
from proxylens.searches.pieces import AnyCandidate
from proxylens.text import Text


class Ruling(NamedTuple):
    status: Status
    reason: str | None = None


_CLEAR, _WITNESS = Ruling("clear"), Ruling("witness")
_CHANCE = Ruling("unconfirmed", "Its association could be chance.")
_SUBSET = Ruling(
    "unconfirmed", "Some subset of its places may be influential; a search found none."
)
_TOO_NEAR = Ruling("unconfirmed", "Its estimated influence is too near delta to call.")
_ONE_BOUND = Ruling("unconfirmed", "The probabilities can neither confirm it nor rule it out.")
_SLIGHT = Ruling("slight")
_IDLE = Ruling("clear", "Its association comes only from columns that change no decision.")


def status(
    candidate: AnyCandidate, criteria: Criteria, excuse: Callable[[AnyCandidate], str | None]
) -> Ruling:
    """Whether a piece is a proxy. `excuse` gives the policy's reason for accepting it, if any.

    There are two ways to be a witness: the piece tracks a group and changes decisions, or its
    columns track a group and carry enough of its gap. A piece is only slight if its columns have been
    shown to matter less than that, which direct use never is.
    """
    ruling = _as_a_piece(candidate, criteria)
    if candidate.carries and ruling != _WITNESS:
        ruling = _WITNESS if candidate.carries == "surely" else _ONE_BOUND
    if ruling == _CLEAR:
        return ruling
    if reason := excuse(candidate):
        return Ruling("accepted", reason)
    if candidate.idle:
        return _IDLE
    is_slight = candidate.part_of_bar < 1 and not (candidate.direct or candidate.carries)
    return _SLIGHT if is_slight else ruling


def _as_a_piece(candidate: AnyCandidate, criteria: Criteria) -> Ruling:
    """The first way. What can be neither confirmed nor ruled out is never clear."""
    influence = candidate.influence
    if candidate.direct:
        return _WITNESS
    if not criteria.associated(candidate.piece.association):
        return _CLEAR
    if criteria.influential(influence):
        if not criteria.associated(candidate.piece.association, surely=True):
            return _ONE_BOUND
        return _WITNESS if criteria.significant(candidate.p_value) else _CHANCE
    if candidate.open:
        return _SUBSET
    if criteria.estimator != "weighted" and criteria.reaches(0.0, influence.regressed_ceiling):
        return _ONE_BOUND
    return _TOO_NEAR if influence.error and criteria.reaches(influence.ceiling) else _CLEAR


class Cause(Enum):
    """What can stand in the way of `none_found`. The first that applies gives the verdict."""

    FLOOR = "A ratio is under the floor that the policy sets, by more than chance."
    CONSTANT = "Every row gets the same decision, so nothing can show."
    WITNESS = "A piece is a proxy, and nobody has accepted it."
    UNJUDGED = "A ratio fails, and nobody has accepted the columns behind it."
    UNCONFIRMED = "A piece could be neither confirmed nor ruled out."
    DOUBT = "The data is not as the model knew it, or cannot show a proxy."


class Objection(NamedTuple):
    """A check that did not pass."""

    cause: Cause
    reason: Text


def verdict(objections: Iterable[Objection]) -> tuple[Verdict, Objection | None]:
    """The verdict, and the objection that it rests on."""
    first = min(objections, key=lambda objection: list(Cause).index(objection.cause), default=None)
    if first is None:
        return "none_found", None
    return "found" if first.cause in (Cause.FLOOR, Cause.WITNESS) else "inconclusive", first
