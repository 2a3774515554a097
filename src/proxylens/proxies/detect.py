"""Algorithm 1: search one run for one attribute, and give every candidate its status."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from proxylens.comparisons.proportions import ALPHA
from proxylens.gaps.measured import Gaps
from proxylens.measures.context import SearchContext
from proxylens.policy import Policy
from proxylens.program import Ensemble, Linear, Network, Opaque, Rule
from proxylens.proxies.judge import Judge, Oracle
from proxylens.searches.base import Search
from proxylens.searches.linear import LinearSearch
from proxylens.searches.network import NetworkSearch
from proxylens.searches.opaque import OpaqueSearch
from proxylens.searches.pieces import EVERYWHERE, Candidate, Piece, columns_of, identify
from proxylens.searches.rules import RuleSearch
from proxylens.searches.trees.search import TreeSearch
from proxylens.searches.wording import cut_short
from proxylens.text import call

SEARCHES: dict[type, Callable[[SearchContext], Search[Any]]] = {
    Rule: RuleSearch,
    Linear: LinearSearch,
    Network: NetworkSearch,
    Ensemble: TreeSearch,
    Opaque: OpaqueSearch,
}
"""By `Program.kind`."""
_SHOWN_MEMBERS = 8


@dataclass(frozen=True)
class Detection:
    context: SearchContext
    search: Search[Any]
    """For a pair of attributes, whose pieces are not searched, that of the first attribute."""
    judge: Judge
    candidates: list[Candidate[Any]]
    gaps: Gaps | None = None

    @property
    def witnesses(self) -> list[Candidate[Any]]:
        return [candidate for candidate in self.candidates if candidate.status == "witness"]


def detect(context: SearchContext, policy: Policy | Oracle) -> Detection:
    search = SEARCHES[context.program.kind](context)
    candidates = search.candidates()
    _correct(context, candidates)
    judge = Judge(policy, search.reader, candidates)
    for candidate in candidates:
        candidate.direct = _is_direct(context, candidate)
    context.each(judge.rule, candidates)
    if context.criteria.beyond_syntax:
        _clear_idle_sums(context, judge, candidates)
        for joint in _joints(search, judge, candidates):
            judge.rule(joint)
            candidates.append(joint)
    how = "sampled or summarised" if context.rows.streamed else "sampled"
    estimated = sum(one.influence.error > 0 for one in candidates)
    context.coverage.record("influences", "partial", f"{how}; see influence_error", estimated)
    return Detection(context, search, judge, candidates)


def _correct(context: SearchContext, candidates: list[Candidate[Any]]) -> None:
    """Bonferroni's correction, with an equal part of the error rate for each kind of piece.

    A model's few columns thus do not pay for its many branches.
    """
    listed = Counter(str(kind) for kind, _ in {(c.piece.kind, id(c.piece)) for c in candidates})
    counts = {**listed, **context.coverage.pieces}
    for candidate in candidates:
        piece = candidate.piece
        among_kind = piece.association.p_value * (piece.rivals or counts[piece.kind])
        views = context.program.views.shape[1]
        candidate.p_value = min(among_kind * len(counts) * context.brief.attributes * views, 1.0)


def _is_direct(context: SearchContext, candidate: Candidate[Any]) -> bool:
    piece = candidate.piece
    if candidate.influence.overall <= 0 or not context.is_direct(piece.columns):
        return False
    if piece.kind == "column":
        return True
    # Without columns as candidates, nothing else speaks for a guard that reads others too.
    alone = (
        context.attribute.columns.issuperset(piece.columns) or not context.criteria.beyond_syntax
    )
    return alone and piece.kind in ("guard", "term") and candidate.where == EVERYWHERE


def _clear_idle_sums(
    context: SearchContext, judge: Judge, candidates: list[Candidate[Any]]
) -> None:
    """A sum is no witness if its association comes only from columns that change no decision."""
    criteria = context.criteria
    moved = {c.piece.columns[0]: c.influence.most for c in candidates if c.piece.kind == "column"}
    slight = {name for name, figure in moved.items() if figure <= criteria.least_influence / 10}

    def check(candidate: Candidate[Any]) -> None:
        piece = candidate.piece
        idle = tuple(name for name in piece.columns if name in slight)
        if not (piece.measure and 0 < len(idle) < len(piece.columns)):
            return
        # Many columns that each change little can change much together.
        if criteria.reaches(sum(moved[name] for name in idle)):
            return
        candidate.idle = not criteria.associated(piece.measure(idle))
        judge.rule(candidate)

    sums = [
        c for c in candidates if c.piece.kind == "sum" and c.status in ("witness", "unconfirmed")
    ]
    context.each(check, sums)


def _joints(
    search: Search[Any], judge: Judge, candidates: list[Candidate[Any]]
) -> list[Candidate[Any]]:
    context = search.context
    members = [
        candidate
        for candidate in candidates
        if candidate.piece.kind in ("guard", "term")
        and candidate.where == EVERYWHERE
        and context.criteria.associated(candidate.piece.association)
        and not judge.excuse(candidate)
    ]
    # One member that could be chance must not cast doubt on those that could not.
    confirmed = [member for member in members if member.p_value < ALPHA]
    groups = [confirmed, members] if len(confirmed) < len(members) else [members]
    joints = context.each(partial(_joint, search), [group for group in groups if len(group) > 1])
    context.coverage.record("joints of associated pieces", "full", "measured", len(joints))
    return joints


def _joint(search: Search[Any], members: list[Candidate[Any]]) -> Candidate[Any]:
    members = sorted(members, key=lambda member: -member.piece.association.strength)
    pieces = [member.piece for member in members]
    shown = cut_short([piece.expression for piece in pieces], _SHOWN_MEMBERS)
    groups = {piece.association.group for piece in pieces}
    association = replace(
        pieces[-1].association,
        group=groups.pop() if len(groups) == 1 else None,
        singled_out=max(piece.association.singled_out for piece in pieces),
    )
    piece = Piece(
        identify("joint", sorted(piece.id for piece in pieces)),
        "joint",
        call("together", *shown),
        columns_of(piece.columns for piece in pieces),
        1 + sum(piece.size for piece in pieces),
        association,
        None,
        parts=tuple(piece.id for piece in pieces[:_SHOWN_MEMBERS]),
    )
    return Candidate(
        piece,
        search.joint(members),
        places=sum(member.places for member in members),
        members=tuple(members),
        p_value=max(member.p_value for member in members),
    )
