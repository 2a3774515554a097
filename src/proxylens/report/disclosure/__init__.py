"""What a result may show. Every report is made from the copy that `disclose` gives.

`walk` follows the marks of the fields, `cells` chooses the groups to hide, and `names` withholds rare
names. Here are the rules that are particular to one kind of result.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import isnan, nan
from typing import TypeVar

from proxylens.privacy import FEWEST_PEOPLE, FEWEST_ROWS, too_few
from proxylens.report.disclosure.cells import Cell, Hidden, Key, hidden_among
from proxylens.report.disclosure.walk import SECOND, Walk, key_of
from proxylens.results import AnySummary
from proxylens.results.audit import (
    AuditSummary,
    CandidateRow,
    Finding,
    GapRow,
    GroupMean,
    Profile,
    Unlisted,
)
from proxylens.results.data import CertificateSummary
from proxylens.results.impact import (
    ErrorRates,
    ImpactSummary,
    Ratio,
    ScoreGap,
    StratifiedRatio,
    SweepRatio,
)
from proxylens.results.repair import AlternativesSummary, ModelRatio, RepairSummary
from proxylens.text import Label, Text, say

S = TypeVar("S", bound=AnySummary)
R = TypeVar("R", bound=Ratio)
Piece = TypeVar("Piece", bound=CandidateRow)
Judged = TypeVar("Judged", bound=Ratio | StratifiedRatio)
Output = TypeVar("Output", GroupMean, ScoreGap)
Carrier = TypeVar("Carrier", Finding, GapRow)

FEWEST_PROFILED = 30
"""A smaller group has no shares in a profile."""
_WIDE_GAP = 50
"""In people. A few hidden ones move a gap of this size by under a tenth."""
_SUBTRACTION = Text(
    "Some totals or figures of larger groups are withheld, or count a few other people in, since those "
    f"of under {FEWEST_PEOPLE} people would follow from them by subtraction. No status depends on this."
)


def disclose(summary: S, *, stored: bool = False) -> S:
    """A copy of a whole summary, without what could point to a person.

    A summary that an early release `stored` has no census, so only its groups' figures are judged.
    """
    whole: AnySummary = summary
    audit = whole.before if isinstance(whole, RepairSummary | AlternativesSummary) else whole
    walk = Walk(None if stored else audit.census)
    shown: AnySummary
    if isinstance(whole, AuditSummary):
        shown = _audit(whole, walk, _hidden_in(whole))
    elif isinstance(whole, ImpactSummary):
        shown = _impact(whole, walk, hidden_among(_ratio_cells(whole), _ungrouped(whole)))
    elif isinstance(whole, RepairSummary):
        shown = _repair(whole, walk)
    elif isinstance(whole, AlternativesSummary):
        shown = _alternatives(whole, walk)
    elif isinstance(whole, CertificateSummary):
        shown = _certificate(whole, walk)
    else:
        shown = walk.row(whole, Hidden())
        shown = replace(shown, notes=(*shown.notes, *walk.names.notes()))
    return shown  # type: ignore[return-value]


def _cell(row: Ratio | SweepRatio | ErrorRates | ScoreGap | GroupMean, listed: bool = True) -> Cell:
    size = row.effective_n if isinstance(row, ScoreGap) else row.n
    compared = getattr(row, "compared", None) or row
    fails = getattr(compared, "status", "none_found") != "none_found"
    is_highest = getattr(compared, "ratio_to_highest", nan) == 1
    worth = 2 if key_of(row) == key_of(row, "reference") else max(fails, is_highest / 2)
    people = size if isnan(row.effective_n) else row.effective_n
    return Cell(key_of(row), size, people, worth, listed)


def _ungrouped(whole: AuditSummary | ImpactSummary) -> dict[str, int]:
    return {attribute.name: attribute.rows_without_group for attribute in whole.attributes}


def _rare_segments(impact: ImpactSummary) -> set[tuple[str, Label | None]]:
    """By attribute. The groups in a segment such as a postcode with one resident are not listed."""
    people: dict[tuple[str, Label | None, float | None], float] = defaultdict(float)
    for row in impact.segments:
        people[row.protected, row.scope.segment, row.scope.threshold] += _cell(row).people + 1e-9
    return {(name, segment) for (name, segment, _), count in people.items() if count < FEWEST_ROWS}


def _every_ratio(impact: ImpactSummary) -> tuple[Ratio, ...]:
    return *impact.table, *(impact.pairs or ()), *impact.segments


def _ratio_cells(impact: ImpactSummary) -> list[Cell]:
    rare = _rare_segments(impact)
    return [
        _cell(row, (row.protected, row.scope.segment) not in rare) for row in _every_ratio(impact)
    ]


def _sizes(audit: AuditSummary) -> dict[Key, float]:
    return {
        (attribute.name, str(group.group), attribute.segment): group.rows
        for attribute in (*audit.attributes, *audit.intersections, *audit.segments)
        for group in attribute.groups
    }


def _hidden_in(*audits: AuditSummary) -> Hidden:
    """For audits of the same rows. A marker can be the decision, so all tables hide the same groups."""
    cells = [cell for audit in audits if audit.impact for cell in _ratio_cells(audit.impact)]
    if not cells:
        cells = [Cell(key, rows, rows) for key, rows in _sizes(audits[0]).items()]
        cells += [_cell(row) for audit in audits for row in audit.means]
    return hidden_among(cells, _ungrouped(audits[0]))


def _impact(whole: ImpactSummary, walk: Walk, hidden: Hidden) -> ImpactSummary:
    """Blank scores or labels can leave fewer of a group in one table than in another."""
    rare, ungrouped = _rare_segments(whole), _ungrouped(whole)
    scored = hidden_among(
        [*map(_cell, whole.sweep), *map(_cell, whole.scores)], ungrouped, hidden.second
    )
    # Error rates give the number selected, and so the decisions of a few rows with no label.
    people = {key_of(row): _cell(row).people for row in whole.table}
    unlabelled = {
        key_of(row): people.get(key_of(row), 0) - _cell(row).people for row in whole.errors
    }
    few = {key for key, count in unlabelled.items() if count > 1e-6 and too_few(count)}
    labelled = hidden_among(map(_cell, whole.errors), ungrouped, few | set(hidden.second))
    listed = replace(
        whole,
        segments=tuple(r for r in whole.segments if (r.protected, r.scope.segment) not in rare),
        sweep=_with_overall_rates(whole.sweep, scored),
        adjusted=tuple(row for row in whole.adjusted if not too_few(row.effective_n)),
    )
    common = Hidden(hidden.small, _telling_common_ratios(whole, hidden, rare) - set(hidden.small))
    floored = scored if any(row.compared for row in whole.scores) else hidden
    shown = walk.row(
        listed,
        hidden,
        scores=scored,
        sweep=scored,
        errors=labelled,
        stratified=common,
        floors=floored,
    )
    subtracted = any(table.second for table in (hidden, scored, labelled, common))
    notes = [*shown.notes, *[_SUBTRACTION] * subtracted]
    if rare:
        notes.append(
            say(
                "Segments of under {} people, which count toward the verdict and the common ratio "
                "but are not named: {:,}.",
                FEWEST_ROWS,
                len({segment for _, segment in rare}),
            )
        )
    rows, tau = _every_ratio(whole), whole.settings.tau
    return replace(
        shown,
        table=_pooled(shown.table, rows, hidden, tau),
        pairs=shown.pairs and _pooled(shown.pairs, rows, hidden, tau),
        segments=_pooled(shown.segments, rows, hidden, tau),
        scores=_without_hidden_highest(shown.scores),
        stratified=tuple(map(partial(_with_doubt, tau=tau), shown.stratified, whole.stratified)),
        rests_on_withheld=_gives_verdict(whole) and not _gives_verdict(shown),
        notes=(*notes, *walk.names.notes()),
    )


def _telling_common_ratios(
    whole: ImpactSummary, hidden: Hidden, rare: set[tuple[str, Label | None]]
) -> set[Key]:
    """A common ratio is one more equation in the hidden cells, and could solve for a few of them."""
    unknown: dict[Key, dict[Label | None, bool]] = defaultdict(dict)
    for row in whole.segments:
        name, group, segment = key = key_of(row)
        unknown[name, group, None][segment] = key in hidden or (name, segment) in rare
    telling = set()
    for common in whole.stratified:
        group_cells, reference_cells = unknown[key_of(common)], unknown[key_of(common, "reference")]
        shared = group_cells.keys() & reference_cells.keys()
        if 0 < sum(group_cells[s] + reference_cells[s] for s in shared) < FEWEST_ROWS:
            telling.add(key_of(common))
    return telling


def _gives_verdict(impact: ImpactSummary) -> bool:
    scores = (row.compared for row in impact.scores if row.compared)
    tables = (_every_ratio(impact), impact.stratified, scores)
    statuses = {row.status for table in tables for row in table}
    floors = {"broken": "found", "open": "inconclusive"}
    return impact.verdict in statuses | {floors.get(row.status) for row in impact.floors}


def _without_hidden_highest(rows: Sequence[Output]) -> tuple[Output, ...]:
    """A group's figure over its `ratio_to_highest` is the highest group's, so that must be shown."""
    shown = {
        (r.protected, r.scope) for r in rows if r.compared and r.compared.ratio_to_highest == 1
    }
    return tuple(
        replace(row, compared=replace(row.compared, ratio_to_highest=nan))
        if row.compared and (row.protected, row.scope) not in shown
        else row
        for row in rows
    )


def _with_overall_rates(sweep: Sequence[SweepRatio], hidden: Hidden) -> tuple[SweepRatio, ...]:
    """Overall rates without the hidden groups, whose scores would otherwise follow by subtraction."""
    affected = {row.protected for row in sweep if key_of(row) in hidden}
    sums: dict[tuple[str, float], tuple[float, float]] = {}
    for row in sweep:
        if row.protected in affected and key_of(row) not in hidden:
            size, selected = sums.get((row.protected, row.cutoff), (0, 0))
            sums[row.protected, row.cutoff] = size + row.n, selected + row.n * row.rate
    rates = {table: selected / size for table, (size, selected) in sums.items()}
    return tuple(
        replace(row, overall_rate=rates.get((row.protected, row.cutoff), row.overall_rate))
        for row in sweep
    )


def _with_doubt(row: Judged, original: Ratio | StratifiedRatio, tau: float) -> Judged:
    """A withheld range that reaches under `tau` starts at 0, so a doubtful pass stays doubtful."""
    is_withheld = isnan(row.ratio) and row.reference is not None
    return replace(row, ratio_low=0.0) if is_withheld and original.ratio_low < tau else row


def _pooled(
    shown: Sequence[R], whole: Iterable[Ratio], hidden: Hidden, tau: float
) -> tuple[R, ...]:
    """Give a second cell the rate and ratio that it has together with the people whom it hides."""
    originals = {(key_of(row), row.scope.threshold): row for row in whole}
    highest_shown = {(row.protected, row.scope) for row in shown if row.ratio_to_highest == 1}

    def pooled(row: R) -> R:
        """The row as it is, unless a total less the other groups gives a rate for it."""

        def found(keys: Iterable[Key]) -> list[Ratio]:
            return [
                originals[at] for key in keys if (at := (key, row.scope.threshold)) in originals
            ]

        (original,) = found([key_of(row)])
        row = _with_doubt(row, original, tau)
        if (row.protected, row.scope) not in highest_shown:
            row = replace(row, ratio_to_highest=nan)
        sides = hidden.together.get(key_of(row), ([], []))
        total, others = map(found, sides)
        if not total or len(total + others) < sum(map(len, sides)):
            return row
        size = sum(part.n for part in total) - sum(part.n for part in others)
        rate = (sum(part.selected for part in total) - sum(part.selected for part in others)) / size
        against = found({key_of(original, "reference")} - hidden.small - hidden.second)
        ratio = rate / against[0].rate if against and against[0].rate else nan
        reason = say(
            "{} The rate and ratio shown are of this group together with others who are withheld, "
            "{:,.10g} in all.",
            SECOND,
            size,
        )
        return replace(row, rate=rate, ratio=ratio, reason=reason)

    return tuple(map(pooled, shown))


def _with_pooled_gap(row: Carrier, whole: Sequence[Ratio], shown: Sequence[Ratio]) -> Carrier:
    """What a column carries can be the whole gap between two rates, and so give a second cell's away.

    It is therefore given as the same fraction of the gap between the rates that are shown.
    """
    keys = key_of(row), key_of(row, "reference")

    def gap_in(ratios: Sequence[Ratio]) -> float:
        rates = {key_of(r): r.rate for r in ratios if r.scope.threshold == row.scope.threshold}
        return rates.get(keys[1], nan) - rates.get(keys[0], nan)

    people = min((_cell(ratio).people for ratio in whole if key_of(ratio) in keys), default=0)
    is_wide = abs(gap_in(shown)) * people >= _WIDE_GAP and gap_in(whole)
    scale = gap_in(shown) / gap_in(whole) if is_wide else nan
    carried, low, high = (round(scale * value, 3) for value in (row.carried, row.low, row.high))
    regressed = None if row.carried_regressed is None else nan
    return replace(row, carried=carried, low=low, high=high, carried_regressed=regressed)


def _audit(whole: AuditSummary, walk: Walk, hidden: Hidden) -> AuditSummary:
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

    impact = whole.impact and _impact(whole.impact, Walk(walk.census), hidden)
    ratios, shown_ratios = (
        _every_ratio(table) if table else () for table in (whole.impact, impact)
    )

    def sized(row: Carrier) -> Carrier:
        is_hidden = key_of(row) in hidden or key_of(row, "reference") in hidden
        return _with_pooled_gap(row, ratios, shown_ratios) if is_hidden else row

    def findings(rows: Iterable[Finding]) -> tuple[Finding, ...]:
        return tuple(_with_shares(sized(row), sizes, hidden) for row in pieces(rows))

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
        gap=tuple(map(sized, whole.gap)),
        witnesses=pieces(whole.witnesses),
        candidates=pieces(whole.candidates),
        unlisted=tuple(Unlisted(column=name, pieces=n) for name, n in counts.most_common()),
        profiles=tuple(p for p in map(_profile, whole.profiles) if p.groups and p.bins),
    )
    shown = walk.row(listed, hidden)
    subtracted = [_SUBTRACTION] * bool(hidden.second or (hidden.total and whole.outcomes))
    notes = (*shown.notes, *subtracted, *walk.names.notes())
    return replace(shown, impact=impact, means=_without_hidden_highest(shown.means), notes=notes)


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
        if people + 1e-9 >= FEWEST_PROFILED
    }
    bins = tuple(
        replace(
            bar,
            shares=tuple(
                round(min(round(bar.shares[i] / s) * s, 1.0), 3) for i, s in steps.items()
            ),
            effect=float(f"{round(bar.effect, 9):.3g}"),
        )
        for bar in profile.bins
    )
    return replace(profile, groups=tuple(profile.groups[i] for i in steps), bins=bins)


def _hidden_held_out(cells: list[Cell], rows: int, audit: AuditSummary, audited: Hidden) -> Hidden:
    """For the tables of `rows` held-out rows. If they are all the rows, the audit's choice holds."""
    grouped = {cell.key: cell.people for cell in cells if cell.key and cell.key[2] is None}
    ungrouped = {
        name: min(count, round(rows - sum(n for key, n in grouped.items() if key[0] == name)))
        for name, count in _ungrouped(audit).items()
    }
    hidden = hidden_among(cells, ungrouped)
    same = rows == audit.data.rows and hidden.small <= audited.small
    return audited if same and (audited.second or audited.total) else hidden


def _repair(whole: RepairSummary, walk: Walk) -> RepairSummary:
    """The rates of a group with too few held-out rows are left out."""
    audited = _hidden_in(whole.before, whole.after)
    ratios = whole.before.impact.table if whole.before.impact else ()
    worth = {key_of(row): _cell(row).worth for row in ratios}
    cells = [Cell(key_of(row), row.n, row.n, worth.get(key_of(row), 0)) for row in whole.rates]
    rows = whole.settings.rows_rated or whole.settings.rows_reported
    hidden = _hidden_held_out(cells, rows, whole.before, audited)
    rated = {key_of(row) for row in whole.rates} - set(hidden.small)
    # At equal volume the total is the one before, so one group's rate must stand in for it.
    levelled = Hidden(second=hidden.second | hidden.spared)

    def by_group(
        rates: Mapping[str, Mapping[Label, float]], hidden: Hidden
    ) -> dict[str, dict[Label, float]]:
        kept: dict[str, dict[Label, float]] = defaultdict(dict)
        for name in rates:
            for group, rate in rates[name].items():
                if (key := (name, str(group), None)) in rated:
                    kept[name][group] = nan if key in hidden else rate
        return kept

    listed = replace(
        whole,
        rates=tuple(
            replace(row, after_at_equal_volume=nan) if key_of(row) in levelled else row
            for row in whole.rates
        ),
        performance=tuple(
            replace(row, before=nan, after=nan, after_at_equal_volume=nan)
            if hidden.total and row.measure in ("approval_rate", "mean_output")
            else row
            for row in whole.performance
        ),
        prices=tuple(
            row
            if rated >= {key_of(row), key_of(row, "reference")}
            and not any(column in walk.rare_columns for column in row.columns)
            else replace(row, group=None, reference=None, ratio_before=nan, ratio=nan)
            for row in whole.prices
        ),
        frontier=whole.frontier
        and tuple(
            replace(
                point,
                rates=by_group(point.rates, hidden),
                rates_at_equal_volume=by_group(point.rates_at_equal_volume, levelled),
            )
            for point in whole.frontier
        ),
    )
    before, after = (_audit(a, Walk(walk.census), audited) for a in (whole.before, whole.after))
    shown = walk.row(replace(listed, before=None, after=None), hidden)  # type: ignore[arg-type]
    subtracted = [_SUBTRACTION] * bool(hidden.second or hidden.total)
    return replace(shown, before=before, after=after, warnings=(*shown.warnings, *subtracted))


def _alternatives(whole: AlternativesSummary, walk: Walk) -> AlternativesSummary:
    """A model's lowest ratio is some group's, so it is shown as that group's is."""
    audited, rows = _hidden_in(whole.before), whole.settings.rows_reported
    hidden = _hidden_held_out([*map(_cell, whole.ratios)], rows, whole.before, audited)
    shown = walk.row(replace(whole, before=None), hidden)  # type: ignore[arg-type]
    table, ratios = [], list[ModelRatio]()
    for model in shown.table:
        originals = [row for row in whole.ratios if row.name == model.name]
        listed = [row for row in shown.ratios if row.name == model.name]
        pooled = _pooled(listed, originals, hidden, whole.before.settings.tau)
        lowest = [
            row.ratio if was.ratio == model.ratio else row.ratio_to_highest
            for row, was in zip(pooled, originals, strict=True)
            if model.ratio in (was.ratio, was.ratio_to_highest)
        ]
        table.append(replace(model, ratio=lowest[0]) if lowest else model)
        ratios += pooled
    before = _audit(whole.before, Walk(walk.census), audited)
    return replace(shown, table=tuple(table), ratios=tuple(ratios), before=before)


def _certificate(whole: CertificateSummary, walk: Walk) -> CertificateSummary:
    """No reference's rate is given, so no total gives a group's away."""
    small = {key_of(row) for row in whole.table if too_few(min(row.n, row.reference_n or 0))}
    worst = [row for row in whole.table if (row.ber, row.beta) == (whole.ber, whole.beta)]
    if not worst or key_of(worst[0]) in small:
        whole = replace(whole, ber=nan, beta=nan, ber_threshold=nan, ratio_bound=nan)
    shown = walk.row(whole, Hidden(small))
    return replace(shown, notes=(*shown.notes, *walk.names.notes()))
