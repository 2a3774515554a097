"""Candidates as rows of a table, and grouped into findings for a person to read."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import isnan, nan
from typing import NamedTuple, get_args

from proxylens.evidence.outcomes import Outcomes
from proxylens.gaps.panel import Estimate
from proxylens.gaps.study import Gaps
from proxylens.measures.context import SearchContext
from proxylens.results.audit import CandidateRow, Closest, Evidence, Finding
from proxylens.searches.pieces import AnyCandidate, Piece
from proxylens.searches.wording import in_full
from proxylens.text import Expression, Label

_READABLE_COLUMNS = 3
"""A guard or term over more columns, such as a hidden unit, says little about any of them."""


def candidate_row(candidate: AnyCandidate, context: SearchContext) -> CandidateRow:
    """The candidate as a result lists it."""
    piece, influence = candidate.piece, candidate.influence
    group, regressed = piece.association.group, piece.association.regressed
    return CandidateRow(
        id=piece.id,
        kind=piece.kind,
        expression=piece.expression,
        columns=piece.columns,
        places=candidate.places,
        protected=context.attribute.name,
        proxy_for=None if group is None else context.attribute.labels[group],
        nmi=piece.association.nmi,
        association=piece.association.strength,
        association_regressed=regressed.strength if regressed else None,
        p_value=candidate.p_value,
        influence=influence.overall,
        group_influence=influence.in_group,
        influence_error=influence.error,
        status=candidate.status,
        where=candidate.where,
        nodes=piece.size,
        direct=candidate.direct,
        reason=candidate.reason,
        parts=piece.parts,
        scope=context.scope,
        singled_out=piece.association.singled_out,
    )


def rank(candidate: AnyCandidate, context: SearchContext) -> tuple[bool, float, int]:
    """The order of candidates: direct use first, then by association times influence."""
    level = context.criteria.level(candidate.piece.association)
    # Rounding keeps the order of a sum from deciding between equals.
    return candidate.direct, round(level * candidate.influence.overall, 12), -candidate.piece.size


class Cluster(NamedTuple):
    """The candidates behind one finding."""

    columns: frozenset[str]
    leaders: list[AnyCandidate]
    """Those that can lead it."""
    related: int
    """How many candidates it speaks for, these included."""


def clusters(candidates: Sequence[AnyCandidate], status: str) -> list[Cluster]:
    """Each minimal set of columns among the candidates with this status.

    A `set` speaks for every wider piece that reads one of its columns. Sums and branches that are left
    and overlap become one.
    """
    by_columns: dict[frozenset[str], list[AnyCandidate]] = {}
    for candidate in candidates:
        # Nobody has accepted the other columns of a sheltered piece.
        if candidate.status == status and not (status == "accepted" and candidate.sheltered):
            by_columns.setdefault(frozenset(candidate.piece.columns), []).append(candidate)
    sets = [columns for columns, members in by_columns.items() if _has(members, "set")]
    sets = [columns for columns in sets if not any(columns < other for other in sets)]
    minimal: list[frozenset[str]] = []
    for columns in sorted(by_columns, key=len):
        covered = any(other < columns for other in (*minimal, *sets))
        in_a_set = not _is_readable(by_columns[columns]) and any(
            columns & wider_set for wider_set in sets
        )
        if not (covered or in_a_set or _has(by_columns[columns], "set")):
            minimal.append(columns)
    found = []
    for parts in _overlapping(minimal, by_columns):
        related = sum(
            len(members) for wider, members in by_columns.items() if any(p <= wider for p in parts)
        )
        alike = [candidate for part in parts for candidate in by_columns[part]]
        found.append(Cluster(frozenset().union(*parts), alike, related))
    for columns in sets:
        related = sum(len(members) for other, members in by_columns.items() if columns & other)
        found.append(Cluster(columns, by_columns[columns], related))
    return _outside_findings(found, candidates) if status == "slight" else found


def _outside_findings(slight: list[Cluster], candidates: Sequence[AnyCandidate]) -> list[Cluster]:
    """Those that have not joined a finding, or a set that is accepted."""
    found = {name for cluster in clusters(candidates, "witness") for name in cluster.columns}
    sets = (c.piece for c in candidates if c.status == "accepted" and c.piece.kind == "set")
    joined = found.union(*(piece.columns for piece in sets))
    return [cluster for cluster in slight if joined.isdisjoint(cluster.columns)]


def _has(candidates: Sequence[AnyCandidate], *kinds: str) -> bool:
    return any(candidate.piece.kind in kinds for candidate in candidates)


def _is_readable(candidates: Sequence[AnyCandidate]) -> bool:
    """For candidates that all read the same columns."""
    few = len(candidates[0].piece.columns) <= _READABLE_COLUMNS
    return few and _has(candidates, "guard", "term", "column")


def _readability(candidate: AnyCandidate) -> int:
    """A condition or term leads a finding if there is one, and else a column or a set."""
    if candidate.piece.kind in ("column", "set"):
        return 1
    return 2 if _is_readable([candidate]) else 0


def _overlapping(
    minimal: list[frozenset[str]], by_columns: dict[frozenset[str], list[AnyCandidate]]
) -> list[list[frozenset[str]]]:
    """The sets of columns, gathered where they overlap. One that has a readable piece stays alone."""
    alone, gathered = [], list[list[frozenset[str]]]()
    for columns in minimal:
        if _is_readable(by_columns[columns]):
            alone.append([columns])
            continue
        touching = [parts for parts in gathered if any(columns & part for part in parts)]
        gathered = [parts for parts in gathered if parts not in touching]
        gathered.append([columns, *(part for parts in touching for part in parts)])
    return alone + gathered


class Ranked(NamedTuple):
    """A finding, with its order: direct use, then by evidence, one attribute before a pair, and size."""

    order: tuple[bool, int, bool, float, tuple[bool, float, int]]
    finding: Finding


def findings(
    candidates: Sequence[AnyCandidate], gaps: Gaps, outcomes: Outcomes, status: str
) -> list[Ranked]:
    """One for each cluster of the candidates that have this status."""
    whole_columns = {c.piece.columns: c for c in candidates if c.piece.kind == "column"}
    describe = partial(_finding, candidates, whole_columns, gaps, outcomes)
    described = gaps.context.each(describe, clusters(candidates, status))
    gaps.sizes.rest()
    return described


def _finding(
    candidates: Sequence[AnyCandidate],
    whole_columns: dict[tuple[str, ...], AnyCandidate],
    gaps: Gaps,
    outcomes: Outcomes,
    cluster: Cluster,
) -> Ranked:
    """The cluster's most readable candidate, with what its columns carry of the gap."""
    context, columns = gaps.context, tuple(sorted(cluster.columns))
    lead = max(
        cluster.leaders,
        key=lambda c: (c.direct, _readability(c), -c.piece.size, rank(c, context)),
    )
    # With many classes, one term can move people only between the other outcomes.
    strongest = max(cluster.leaders, key=lambda c: rank(c, context))
    speaker = strongest if len(context.task.outcomes) > 2 else lead
    marked, whole_column = _marking(lead, whole_columns), whole_columns.get(lead.piece.columns)
    shares = marked.association.shares if marked.marker else None
    labels, proxy = context.attribute.labels, gaps.proxy(columns)
    group, carried = gaps.most_carried(columns) or (None, Estimate(nan, nan, nan))
    regressed = shares_regressed = None
    if shares is not None and not context.attribute.certain:
        sizes = context.attribute.sizes[:-1]
        bound = (context.attribute.regressed(shares * sizes) / sizes).clip(0, 1)
        shares_regressed = dict(zip(labels, bound.tolist(), strict=True))
    if group is not None and not context.attribute.certain:
        regressed = gaps.effect(columns).carried_regressed(group, context.reference)
    size, turned = _size(gaps, columns, carried.value)
    row = replace(
        candidate_row(lead, context), columns=columns, expression=in_full(lead.piece.expression)
    )
    finding = Finding(
        **vars(row),
        witnesses=cluster.related,
        marker=marked.marker and in_full(marked.marker),
        shares=None if shares is None else dict(zip(labels, shares.tolist(), strict=True)),
        helps=_helped(speaker, context) if context.task.named else None,
        column_influence=whole_column.influence.overall if whole_column else nan,
        closest=_closest(lead, candidates),
        group=None if group is None else labels[group],
        reference=labels[context.reference],
        carried=carried.value,
        low=carried.low,
        high=carried.high,
        balanced_association=context.criteria.bounds(proxy.association, proxy.regressed)[-1]
        if proxy
        else nan,
        gap_p_value=proxy.p_value if proxy else nan,
        size=size,
        turned=turned,
        **outcomes.support(columns, group)._asdict(),
        carried_regressed=regressed,
        shares_regressed=shares_regressed,
    )
    gravity = -get_args(Evidence).index(finding.evidence or "open")
    single, rounded = not context.attribute.parts, 0.0 if isnan(size) else round(size, 12)
    return Ranked((lead.direct, gravity, single, rounded, rank(strongest, context)), finding)


def _size(gaps: Gaps, columns: tuple[str, ...], carried: float) -> tuple[float, float]:
    """A finding's size, and the most that it turns. `carried` may be known more closely than it."""
    if isnan(carried):
        return nan, nan
    size = gaps.sizes.of(columns)
    # What accepted columns carry is no part of the size of a finding that has others too.
    is_mixed = 0 < len(gaps.sizes.accepted & set(columns)) < len(columns)
    largest = max(size.by_group.max(), 0 if is_mixed else abs(carried))
    return float(largest), float(size.turned.max())


def _marking(lead: AnyCandidate, columns: dict[tuple[str, ...], AnyCandidate]) -> Piece:
    """The piece whose marker says whom a finding sets apart.

    Of a term that steps from bin to bin, "high" says nothing. If it is all that the model makes of
    its column, the column's own marker names the values.
    """
    piece, column = lead.piece, columns.get(lead.piece.columns)
    steps = piece.kind == "term" and piece.marker == "high" and not _is_multiple(piece.expression)
    return column.piece if steps and column and column.places == 1 else piece


def _is_multiple(term: Expression) -> bool:
    """Whether it starts as `2 * x` or `x * 2` does."""
    while term.form in ("*", "/"):
        first = term.operands[0]
        assert isinstance(first, Expression)
        if first.form not in ("*", "/"):
            return term.form == "*" and first.form != "()"
        term = first
    return False


def says_more(finding: Finding, others: Sequence[Finding]) -> bool:
    """False for a finding in a segment whose columns the whole table's have already, the same way round."""
    if finding.scope.segment is None:
        return True
    everyone = replace(finding.scope, segment=None)
    known = (
        overall.columns
        for overall in others
        if (overall.protected, overall.scope) == (finding.protected, everyone)
        and _points_the_same_way(overall, finding)
    )
    return not (finding.columns and set().union(*known).issuperset(finding.columns))


def _points_the_same_way(overall: Finding, in_segment: Finding) -> bool:
    expected = _direction(overall)
    if (overall.group, overall.reference) == (in_segment.reference, in_segment.group):
        expected = -expected
    return in_segment.direct or _direction(in_segment) in (0, expected)


def _direction(finding: Finding) -> int:
    """1 if it works against its group, -1 if for it, and 0 if that could be chance."""
    return int(finding.low > 0) - int(finding.high < 0)


def _closest(lead: AnyCandidate, candidates: Sequence[AnyCandidate]) -> Closest | None:
    """A guard or term on the same columns that tracks the group far more closely, if there is one."""
    alike = (
        c
        for c in candidates
        if c.piece.columns == lead.piece.columns and c.piece.kind in ("guard", "term")
    )
    best = max(alike, key=lambda c: (c.piece.association.strength, c.places), default=lead)
    level = best.piece.association.strength
    if level <= 1.5 * lead.piece.association.strength:
        return None
    return Closest(
        expression=best.piece.expression, association=level, influence=best.influence.overall
    )


def _helped(candidate: AnyCandidate, context: SearchContext) -> Label | None:
    """The group that would lose most, against the others, if the piece told nothing about anyone."""
    attribute = context.attribute
    groups = attribute.large if len(attribute.large) > 1 else range(len(attribute.labels))
    gain = candidate.influence.gain[groups]
    if gain.max() - gain.min() <= max(
        2 * candidate.influence.error, min(candidate.influence.overall / 20, 0.002)
    ):
        return None
    return attribute.labels[groups[int(gain.argmin())]]
