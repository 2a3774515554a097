"""What an audit may show of its pieces, findings and profiles."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from math import isnan, nan
from typing import TypeVar

from proxylens.privacy import FEWEST_PEOPLE, FEWEST_ROWS, too_few
from proxylens.report.disclosure.cells import Cell, Hidden, Key, hidden_among
from proxylens.report.disclosure.impacts import (
    SUBTRACTION,
    cell_of,
    disclose_impact,
    every_ratio,
    ratio_cells,
    rows_without_group,
    without_hidden_highest,
)
from proxylens.report.disclosure.walk import Walk, key_of
from proxylens.results.audit import AuditSummary, CandidateRow, Finding, GapRow, Profile, Unlisted
from proxylens.results.impact import Ratio
from proxylens.text import Label

Piece = TypeVar("Piece", bound=CandidateRow)
Carrier = TypeVar("Carrier", Finding, GapRow)
_FEWEST_PROFILED = 30
"""A smaller group has no shares in a profile."""
_WIDE_GAP = 50
"""In people. A few hidden ones move a gap of this size by under a tenth."""


def _sizes(audit: AuditSummary) -> dict[Key, float]:
    return {
        (attribute.name, str(group.group), attribute.segment): group.rows
        for attribute in (*audit.attributes, *audit.intersections, *audit.segments)
        for group in attribute.groups
    }


def hidden_in(*audits: AuditSummary) -> Hidden:
    """For audits of the same rows. A marker can be the decision, so all tables hide the same groups."""
    cells = [cell for audit in audits if audit.impact for cell in ratio_cells(audit.impact)]
    if not cells:
        cells = [Cell(key, rows, rows) for key, rows in _sizes(audits[0]).items()]
        cells += [cell_of(row) for audit in audits for row in audit.means]
    return hidden_among(cells, rows_without_group(audits[0]))


def _with_pooled_gap(row: Carrier, whole: Sequence[Ratio], shown: Sequence[Ratio]) -> Carrier:
    """What a column carries can be the whole gap between two rates, and so give a second cell's away.

    It is therefore given as the same fraction of the gap between the rates that are shown.
    """
    keys = key_of(row), key_of(row, "reference")

    def gap_in(ratios: Sequence[Ratio]) -> float:
        rates = {key_of(r): r.rate for r in ratios if r.scope.threshold == row.scope.threshold}
        return rates.get(keys[1], nan) - rates.get(keys[0], nan)

    people = min((cell_of(ratio).people for ratio in whole if key_of(ratio) in keys), default=0)
    is_wide = abs(gap_in(shown)) * people >= _WIDE_GAP and gap_in(whole)
    scale = gap_in(shown) / gap_in(whole) if is_wide else nan
    carried, low, high = (round(scale * value, 3) for value in (row.carried, row.low, row.high))
    regressed = None if row.carried_regressed is None else nan
    return replace(row, carried=carried, low=low, high=high, carried_regressed=regressed)


def disclose_audit(whole: AuditSummary, walk: Walk, hidden: Hidden) -> AuditSummary:
    """A rare piece is only counted, unless the verdict rests on it or it is the model itself."""
    rare = [row for row in whole.candidates if walk.is_rare(row)]
    needed = {_piece(row) for row in rare if row.status != "clear" or row.kind == "model"}
    unlisted, sizes = {_piece(row) for row in rare} - needed, _sizes(whole)

    def pieces(rows: Iterable[Piece]) -> tuple[Piece, ...]:
        # An id is a hash of the piece's text, so a name could be guessed from it.
        return tuple(
            replace(row, parts=tuple(p for p in row.parts if _piece(row, p) not in unlisted))
            if unlisted and row.parts
            else row
            for row in rows
            if _piece(row) not in unlisted
        )

    impact = whole.impact and disclose_impact(whole.impact, Walk(walk.census), hidden)
    ratios, shown_ratios = (every_ratio(table) if table else () for table in (whole.impact, impact))

    def sized(row: Carrier) -> Carrier:
        is_hidden = key_of(row) in hidden or key_of(row, "reference") in hidden
        return _with_pooled_gap(row, ratios, shown_ratios) if is_hidden else row

    def findings(rows: Iterable[Finding]) -> tuple[Finding, ...]:
        shown = (_with_shares(sized(row), sizes, hidden) for row in pieces(rows))
        # A size can be what is carried of any group's gap, also of one whose figures are withheld.
        seconds = {(protected, segment) for protected, _, segment in hidden.second}
        return tuple(
            replace(row, size=nan) if (row.protected, row.scope.segment) in seconds else row
            for row in shown
        )

    counts: Counter[str] = Counter()
    for columns in {row.id: row.columns for row in rare if _piece(row) in unlisted}.values():
        counts.update(sorted({"rare columns" if c in walk.rare_columns else c for c in columns}))
    withheld = {key_of(r) for r in (impact.stratified if impact else ()) if r.segments is None}
    listed = replace(
        whole,
        impact=None,
        unjudged=tuple(
            replace(row, ratio=nan)
            if row.measure == "rate within segments" and key_of(row) in withheld
            else row
            for row in whole.unjudged
        ),
        findings=findings(whole.findings),
        accepted=findings(whole.accepted),
        unconfirmed=findings(whole.unconfirmed),
        slight=findings(whole.slight),
        gap=tuple(map(sized, whole.gap)),
        validity=tuple(
            replace(row, calibration=()) if key_of(row) in hidden else row for row in whole.validity
        ),
        witnesses=pieces(whole.witnesses),
        candidates=pieces(whole.candidates),
        unlisted=tuple(Unlisted(column=name, pieces=n) for name, n in counts.most_common()),
        profiles=tuple(p for p in map(_profile, whole.profiles) if p.groups and p.bins),
    )
    shown = walk.row(listed, hidden)
    subtracted = [SUBTRACTION] * bool(hidden.second or (hidden.total and whole.outcomes))
    notes = (*shown.notes, *subtracted, *walk.names.notes())
    return replace(shown, impact=impact, means=without_hidden_highest(shown.means), notes=notes)


def _piece(row: CandidateRow, part: str | None = None) -> tuple[object, ...]:
    """A piece in one search, or a part of it."""
    return row.protected, row.scope.segment, row.scope.threshold, part or row.id


def _with_shares(row: Finding, sizes: Mapping[Key, float], hidden: Hidden) -> Finding:
    """A marker that holds for only a few rows, or for all but a few, has no shares."""
    if not row.shares:
        return row
    shares = {(row.protected, str(group), row.scope.segment): s for group, s in row.shares.items()}
    marked = round(sum(share * sizes[key] for key, share in shares.items() if not isnan(share)))
    if min(marked, sum(sizes[key] for key in shares) - marked) < FEWEST_ROWS:
        return replace(row, shares=None, shares_regressed=None)
    withheld = {key for key in shares if key in hidden or too_few(sizes[key])}
    shown: dict[Label, float] = {key[1]: nan if key in withheld else shares[key] for key in shares}
    # Each regressed share is a mix of all the weighted ones, so they would give away one that is withheld.
    regressed_shares = {} if withheld else row.shares_regressed or {}
    bounds: dict[Label, float] = {str(group): share for group, share in regressed_shares.items()}
    return replace(row, shares=shown, shares_regressed=bounds or None)


def _profile(profile: Profile) -> Profile:
    """Shares are rounded to several people, so that one person cannot be told from none."""
    steps = {
        position: FEWEST_PEOPLE / people
        for position, people in enumerate(profile.people)
        if people + 1e-9 >= _FEWEST_PROFILED
    }
    bins = tuple(
        replace(
            bar,
            shares=tuple(
                round(min(round(bar.shares[i] / s) * s, 1.0), 3) for i, s in steps.items()
            ),
            effect=float(f"{round(bar.effect, 9):.3g}"),
            outcomes=bar.outcomes and (bar.outcomes[0], *(bar.outcomes[i + 1] for i in steps)),
        )
        for bar in profile.bins
    )
    return replace(profile, groups=tuple(profile.groups[i] for i in steps), bins=bins)
