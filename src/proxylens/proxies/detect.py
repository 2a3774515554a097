"""Algorithm 1: search one run for one attribute, add the columns that carry its gaps, and judge each."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from proxylens.comparisons.proportions import ALPHA
from proxylens.evidence.outcomes import Outcomes
from proxylens.gaps.panel import WHOLE_TABLE
from proxylens.gaps.screen import screens_of
from proxylens.gaps.size import Sizes
from proxylens.gaps.study import Gaps, Proxy, StudyRequest, study_gaps
from proxylens.measures.association import Association
from proxylens.measures.context import SearchContext
from proxylens.measures.labels import Labels
from proxylens.measures.reader import Reader
from proxylens.policy import Policy
from proxylens.program import Ensemble, Linear, Network, Opaque, Rule
from proxylens.program.rules.text import name_text
from proxylens.proxies.findings import Cluster, clusters
from proxylens.proxies.judge import Judge, Oracle
from proxylens.searches.base import OpaqueSearch, PieceSearch
from proxylens.searches.linear import LinearSearch
from proxylens.searches.network import NetworkSearch
from proxylens.searches.pieces import (
    EVERYWHERE,
    UNFAVORABLE,
    AnyCandidate,
    Candidate,
    Piece,
    columns_of,
    identify,
)
from proxylens.searches.rules import RuleSearch
from proxylens.searches.trees.search import TreeSearch
from proxylens.searches.wording import cut_short
from proxylens.text import Expression, call

SEARCHES: dict[type, Callable[[SearchContext], PieceSearch[Any]]] = {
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
    search: PieceSearch[Any]
    """For a pair of attributes, whose pieces are not searched, that of the first attribute."""
    judge: Judge
    candidates: list[AnyCandidate]
    sizes: Sizes
    gaps: Gaps | None = None

    @property
    def witnesses(self) -> list[AnyCandidate]:
        return [candidate for candidate in self.candidates if candidate.status == "witness"]


def detect(context: SearchContext, policy: Policy | Oracle, labels: Labels = Labels()) -> Detection:
    search = SEARCHES[context.program.kind](context)
    candidates = search.candidates()
    _correct(context, candidates)
    judge = Judge(policy, search.reader, candidates, Outcomes(context, labels))
    for candidate in candidates:
        candidate.direct = _is_direct(context, candidate)
    context.each(judge.rule, candidates)
    sizes = Sizes(context, judge.accepted_columns)
    if context.criteria.beyond_syntax:
        _clear_idle_sums(context, judge, candidates)
        for joint in _joints(search, judge, candidates):
            judge.rule(joint)
            candidates.append(joint)
        _weigh(sizes, judge, candidates)
    how = "sampled or summarised" if context.rows.streamed else "sampled"
    estimated = sum(candidate.influence.error > 0 for candidate in candidates)
    context.coverage.record("influences", "partial", f"{how}; see influence_error", estimated)
    return Detection(context, search, judge, candidates, sizes)


def _correct(context: SearchContext, candidates: list[AnyCandidate]) -> None:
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


def _is_direct(context: SearchContext, candidate: AnyCandidate) -> bool:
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


def _clear_idle_sums(context: SearchContext, judge: Judge, candidates: list[AnyCandidate]) -> None:
    """A sum is no witness if its association comes only from columns that change no decision."""
    criteria = context.criteria
    moved = {c.piece.columns[0]: c.influence.most for c in candidates if c.piece.kind == "column"}
    weak = {name for name, figure in moved.items() if figure <= criteria.least_influence / 10}

    def check(candidate: AnyCandidate) -> None:
        piece = candidate.piece
        idle = tuple(name for name in piece.columns if name in weak)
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
    search: PieceSearch[Any], judge: Judge, candidates: list[AnyCandidate]
) -> list[AnyCandidate]:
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
    sure = partial(context.criteria.associated, surely=True)
    confirmed = [m for m in members if m.p_value < ALPHA and sure(m.piece.association)]
    groups = [confirmed, members] if len(confirmed) < len(members) else [members]
    joints = context.each(partial(_joint, search), [group for group in groups if len(group) > 1])
    context.coverage.record("joints of associated pieces", "full", "measured", len(joints))
    return joints


def _joint(search: PieceSearch[Any], members: list[AnyCandidate]) -> AnyCandidate:
    """The candidate that swaps all its members at once. It has the weakest one's association."""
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


def _weigh(sizes: Sizes, judge: Judge, candidates: list[AnyCandidate]) -> None:
    """Measure the size of each would-be finding. Where one is slight, the wider pieces have their turn.

    So do pieces that are not confirmed, if they read a slight column: at worst they are witnesses.
    """
    context = sizes.panel.context

    def weigh(cluster: Cluster) -> bool:
        if any(candidate.direct for candidate in cluster.leaders):
            return False
        size = sizes.of(cluster.columns, _tracked(context, cluster.leaders))
        for candidate in cluster.leaders:
            candidate.part_of_bar = size.part_of_bar
            judge.rule(candidate)
        return any(candidate.status == "slight" for candidate in cluster.leaders)

    while any(context.each(weigh, clusters(candidates, "witness"))):
        pass
    slight = {name for c in candidates if c.status == "slight" for name in c.piece.columns}
    related = [c for c in candidates if not slight.isdisjoint(c.piece.columns)]
    while any(context.each(weigh, clusters(related, "unconfirmed"))):
        pass
    sizes.rest()


def _tracked(context: SearchContext, candidates: Sequence[AnyCandidate]) -> frozenset[int]:
    """The groups that these track. Whatever tracks the reference tracks the largest other group too."""
    largest_first = np.argsort(-context.attribute.sizes[:-1], kind="stable").tolist()
    other = next((group for group in largest_first if group != context.reference), 0)
    groups = (candidate.piece.association.group for candidate in candidates)
    return frozenset(other if group in (None, context.reference) else group for group in groups)


def _slight_together(gaps: Gaps, judge: Judge, candidates: list[AnyCandidate]) -> None:
    """Many slight uses can make one finding. Their set is a candidate unless it is slight as well."""
    slight = clusters(candidates, "slight")
    if len(slight) < 2:
        return
    columns = columns_of(cluster.columns for cluster in slight)
    leaders = [candidate for cluster in slight for candidate in cluster.leaders]
    if not gaps.sizes.of(columns, _tracked(gaps.context, leaders)).part_of_bar < 1:
        strongest = max(leaders, key=lambda candidate: candidate.piece.association.strength)
        piece = _set_piece(columns, strongest.piece.association, None)
        influence = gaps.effect(columns).influence
        candidates.append(Candidate(piece, influence, p_value=strongest.p_value, carries="surely"))
        judge.rule(candidates[-1])
    gaps.sizes.rest()


_SHOWN_COLUMNS = 8


def with_gaps(detection: Detection) -> Detection:
    """An attribute's detection, with its gaps. In the paper's mode they make no witness."""
    context, judge, candidates = detection.context, detection.judge, detection.candidates
    ignored = () if context.criteria.beyond_syntax else (c.name for c in context.program.columns)
    gaps = _search_gaps(detection.sizes, judge, candidates, frozenset(ignored))
    _slight_together(gaps, judge, candidates)
    return replace(detection, gaps=gaps)


def detect_in_pair(
    attributes: Sequence[Detection], policy: Policy | Oracle, labels: Labels, context: SearchContext
) -> Detection:
    """A pair adds only columns that neither of its attributes has as a finding or accepts."""
    names = [part.name for part in context.attribute.parts]
    parents = [
        parent
        for parent in attributes
        if parent.context.attribute.name in names and not parent.context.is_part
    ]
    ignored = frozenset(context.attribute.columns).union(
        *(parent.judge.accepted_columns for parent in parents),
        *(
            cluster.columns
            for parent in parents
            for status in ("witness", "accepted")
            for cluster in clusters(parent.candidates, status)
        ),
    )
    candidates: list[AnyCandidate] = []
    judge = Judge(policy, Reader(context), candidates, Outcomes(context, labels))
    # Most pairs are reported on no further. One on whose ratio the verdict may rest needs its drivers.
    decides = not any(parent.witnesses for parent in parents) and any(
        screen.failures() for screen in screens_of(context, labels)
    )
    sizes = Sizes(context, judge.accepted_columns)
    gaps = _search_gaps(sizes, judge, candidates, ignored, in_full=decides)
    return Detection(context, parents[0].search, judge, candidates, sizes, gaps)


def _search_gaps(
    sizes: Sizes,
    judge: Judge,
    candidates: list[AnyCandidate],
    ignored: frozenset[str],
    in_full: bool = True,
) -> Gaps:
    """Changes the status of columns among `candidates`, and adds sets. `ignored` columns become neither."""
    panel, context = sizes.panel, sizes.panel.context
    attribute, reference = context.attribute, context.reference
    columns = {
        candidate.piece.columns[0]: candidate
        for candidate in candidates
        if candidate.piece.kind == "column"
    }
    flagged = (
        c
        for c in candidates
        if c.status == "witness" or (c.status == "accepted" and c.piece.kind == "column")
    )
    alone = [
        candidate.piece.columns[0] for candidate in flagged if len(candidate.piece.columns) == 1
    ]
    request = StudyRequest(
        names=context.program.used_columns(context.examples.run),
        whole=attribute,
        groups=[group for group in attribute.large.tolist() if group != reference],
        reference=reference,
        exact={
            name: candidate.influence
            for name, candidate in columns.items()
            if not candidate.influence.error
        },
        settled=ignored | judge.accepted_columns | frozenset(alone),
        known=None if in_full else ignored,
        evidence=weighing.evidence if (weighing := judge.outcomes.weighing) else None,
    )
    study = context.on_sample(study_gaps, panel, request)
    for proxy in study.proxies:
        if not ignored.isdisjoint(proxy.columns):
            continue
        candidate = columns.get(proxy.columns[0]) if len(proxy.columns) == 1 else None
        if candidate is None:
            candidates.append(candidate := _candidate(proxy))
        candidate.carries = "surely" if proxy.sure else "by one bound"
        judge.rule(candidate)
    if study.effects or study.gaps:
        _record_coverage(context, len(request.names), len(request.groups))
    return Gaps(context, panel, study, sizes)


def _candidate(proxy: Proxy) -> AnyCandidate:
    """A set; or a column, for an intersection, whose pieces are not searched."""
    columns, level = proxy.columns, proxy.association
    association = Association(
        level, level, proxy.p_value, proxy.group, None, proxy.shares, proxy.singled_out
    )
    if (bound := proxy.regressed) is not None:
        association = replace(
            association, regressed=replace(association, nmi=bound, strength=bound)
        )
    if len(columns) == 1:
        name, text = identify(True, columns[0]), name_text(columns[0])
        piece = Piece(name, "column", text, columns, 1, association, None, UNFAVORABLE)
    else:
        piece = _set_piece(columns, association, UNFAVORABLE)
    return Candidate(piece, proxy.effect.influence, p_value=proxy.p_value)


def _set_piece(
    columns: tuple[str, ...], association: Association, marker: Expression | None
) -> Piece:
    text = call("together", *cut_short(list(map(name_text, columns)), _SHOWN_COLUMNS))
    name = identify("set", columns)
    return Piece(name, "set", text, columns, len(columns), association, None, marker)


def _record_coverage(context: SearchContext, columns: int, groups: int) -> None:
    record, what = context.coverage.record, "columns' parts in a group's gap"
    if context.attribute.total > WHOLE_TABLE or context.program.slow:
        record(what, "partial", "on a sample of each group", columns * groups)
    else:
        record(what, "full", "measured", columns * groups)
    if columns > 1:
        record("sets of columns", "partial", "those that push a group the same way", 2 * groups)
