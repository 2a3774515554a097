"""The second way to be a witness: a column or a set that tracks a group and carries its gap."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from proxylens.gaps.measured import Gaps
from proxylens.gaps.panel import WHOLE_TABLE, Panel
from proxylens.gaps.study import Proxy, Request, study_gaps
from proxylens.measures.association import Association
from proxylens.measures.context import SearchContext
from proxylens.measures.reader import Reader
from proxylens.policy import Policy
from proxylens.program.rules.text import name_text
from proxylens.proxies.detect import Detection
from proxylens.proxies.findings import clusters
from proxylens.proxies.judge import Judge, Oracle
from proxylens.searches.pieces import UNFAVORABLE, Candidate, Piece, identify
from proxylens.searches.wording import cut_short
from proxylens.text import call

_SHOWN_COLUMNS = 8


def with_gaps(detection: Detection) -> Detection:
    """An attribute's detection, with its gaps. In the paper's mode they make no witness."""
    context, judge, candidates = detection.context, detection.judge, detection.candidates
    ignored = () if context.criteria.beyond_syntax else (c.name for c in context.program.columns)
    return replace(detection, gaps=_search_gaps(context, judge, candidates, frozenset(ignored)))


def detect_in_pair(
    attributes: Sequence[Detection], policy: Policy | Oracle, context: SearchContext
) -> Detection:
    """A pair adds only columns that neither of its attributes has as a finding or accepts."""
    names = [part.name for part in context.attribute.parts]
    parents = [
        one for one in attributes if one.context.attribute.name in names and not one.context.is_part
    ]
    ignored = frozenset(context.attribute.columns).union(
        *(one.judge.accepted_columns for one in parents),
        *(
            cluster.columns
            for one in parents
            for status in ("witness", "accepted")
            for cluster in clusters(one.candidates, status)
        ),
    )
    candidates: list[Candidate[Any]] = []
    judge = Judge(policy, Reader(context), candidates)
    gaps = _search_gaps(context, judge, candidates, ignored)
    return Detection(context, parents[0].search, judge, candidates, gaps)


def _search_gaps(
    context: SearchContext, judge: Judge, candidates: list[Candidate[Any]], ignored: frozenset[str]
) -> Gaps:
    """Changes the status of columns among `candidates`, and adds sets. `ignored` columns become neither."""
    attribute, reference = context.attribute, context.reference
    columns = {one.piece.columns[0]: one for one in candidates if one.piece.kind == "column"}
    flagged = (
        c
        for c in candidates
        if c.status == "witness" or (c.status == "accepted" and c.piece.kind == "column")
    )
    alone = [one.piece.columns[0] for one in flagged if len(one.piece.columns) == 1]
    request = Request(
        names=context.program.used_columns(context.examples.run),
        whole=attribute,
        groups=[group for group in attribute.large.tolist() if group != reference],
        reference=reference,
        exact={name: one.influence for name, one in columns.items() if not one.influence.error},
        settled=ignored | judge.accepted_columns | frozenset(alone),
        # A pair of attributes is reported only if it has a finding.
        known=ignored if attribute.parts else None,
    )
    panel = Panel(context)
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
    return Gaps(context, panel, study)


def _candidate(proxy: Proxy) -> Candidate[Any]:
    """A set; or a column, for an intersection, whose pieces are not searched."""
    columns, level = proxy.columns, proxy.association
    association = Association(
        level, level, proxy.p_value, proxy.group, None, proxy.shares, proxy.singled_out
    )
    marker, texts = UNFAVORABLE, list(map(name_text, columns))
    if len(columns) == 1:
        piece = Piece(
            identify(True, columns[0]), "column", texts[0], columns, 1, association, None, marker
        )
    else:
        text = call("together", *cut_short(texts, _SHOWN_COLUMNS))
        piece = Piece(
            identify("set", columns), "set", text, columns, len(columns), association, None, marker
        )
    return Candidate(piece, proxy.effect.influence, p_value=proxy.p_value)


def _record_coverage(context: SearchContext, columns: int, groups: int) -> None:
    record, what = context.coverage.record, "columns' parts in a group's gap"
    if context.attribute.total > WHOLE_TABLE or context.program.slow:
        record(what, "partial", "on a sample of each group", columns * groups)
    else:
        record(what, "full", "measured", columns * groups)
    if columns > 1:
        record("sets of columns", "partial", "those that push a group the same way", 2 * groups)
