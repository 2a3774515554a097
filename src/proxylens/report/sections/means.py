"""Who is affected by a model that gives an amount, such as a price: each group's mean output."""

from collections.abc import Callable, Iterator, Sequence

from proxylens.report.parts import Bar, Cell, Grid, Part, Row, Scale, Status, rows_of
from proxylens.report.sections.ratios import RATIO_COLUMNS, Ratios, judged
from proxylens.report.wording import (
    count_text,
    group_label,
    grouped,
    is_under,
    missing_status,
    or_zero,
    range_text,
    reference_name,
    row_name,
    same_group,
    title_of,
    two_digits,
)
from proxylens.results.audit import AuditSummary, GroupMean
from proxylens.results.impact import Ratio, ScoreGap
from proxylens.results.record import scope_text
from proxylens.words import amount, is_known, tau_text

MEASURES = {
    "rate": "the rate of the outcome",
    "rate within segments": "the rate within segments",
    "mean": "the mean output",
    "share past the median": "the share past the median output",
}
TURNED = "Ratios are turned so that under 1 is worse."
_SHARED = ("protected", "group", "scope", "reference", "effective_n", "excused")
_FIGURES: dict[str, tuple[Callable[[GroupMean], float | None], Callable[[float], str]]] = {
    "Gap": (lambda row: row.gap, amount),
    "Ratio": (lambda row: row.mean_ratio, two_digits),
    "People": (lambda row: row.n, count_text),
    "Exposure": (lambda row: row.exposure, amount),
    "Mean by regression": (lambda row: row.mean_regressed, amount),
    "Actual over expected": (lambda row: row.actual_to_expected, two_digits),
}
"""By the title of a table's column: its figure, and how that is written."""


def output_ratios(rows: Sequence[GroupMean | ScoreGap], tau: float) -> Ratios:
    """The rows that are judged, as a table in which each mean stands for a rate."""
    ratios = [
        Ratio(
            **{name: getattr(row, name) for name in _SHARED},
            **dict.fromkeys(("selected", "rate", "rate_low", "rate_high"), row.mean),  # type: ignore[arg-type]
            **vars(row.compared),
            n=row.effective_n,
            below_four_fifths=is_under(row.compared.ratio, tau),
        )
        for row in rows
        if row.compared
    ]
    return Ratios(ratios, tau)


def output_sentences(ratios: Ratios, measure: str) -> list[str]:
    """The worst of the `output_ratios` that fail or may, or else why one is in doubt."""
    under = sorted(map(ratios.decisive, ratios.under), key=lambda r: (r.status, or_zero(r.ratio)))
    others = f" Ratios under the limit: {len(under)} in all." if under[1:] else ""
    return [
        f"By {measure}, {row_name(row)} has a ratio under {tau_text(ratios.tau)} against "
        f"{reference_name(row)}{scope_text(row.scope)}: {ratios.text(row)}"
        f"{'' if row.status == 'found' else ', which is in doubt'}.{others}"
        for row in under[:1]
    ] or ratios.reasons()[:1]


def output_table(ratios: Ratios, measure: str) -> Grid:
    return Grid(
        ["Group", *RATIO_COLUMNS, "95% range"],
        rows_of(
            [*ratios.cells(row), range_text(row.ratio_low, row.ratio_high, two_digits)]
            for row in ratios.rows
            if row.group != row.reference or row.status != "none_found"
        ),
        title=f"Ratios by {measure}",
        note=" ".join([TURNED, *ratios.reasons()]),
    )


def measure_of(audit: AuditSummary) -> str:
    return MEASURES[audit.means[0].measure or "mean"]


def widest_gaps(audit: AuditSummary) -> str:
    """For each attribute, the group whose mean is farthest from the reference's."""
    rows = [row for row in audit.means if or_zero(row.gap) and row.scope.segment is None]
    widest = (
        max(table, key=lambda row: abs(row.gap)) for table in grouped(rows, title_of).values()
    )
    sentences = [
        f"The mean output for {row_name(row)} is {amount(row.mean)}, which is "
        f"{amount(abs(row.gap))} {'above' if row.gap > 0 else 'below'} that for "
        f"{reference_name(row)}{scope_text(row.scope)}."
        for row in widest
    ]
    if sentences and (favorable := audit.settings.favorable):
        sentences.append(f"A {favorable} output is the favorable one.")
    if any(row.reference is not None and not is_known(row.gap) for row in audit.means):
        sentences.append("Some means are withheld, since they would give away a few people's.")
    return " ".join(sentences) or "No group's mean output differs from its reference group's."


def means_glance(audit: AuditSummary, before: AuditSummary | None = None) -> Grid:
    """With an audit from `before` a repair, both means."""
    earlier = {same_group(row): row.mean for row in before.means} if before else {}
    known = [0.0, *filter(is_known, [*(row.mean for row in audit.means), *earlier.values()])]
    scale, rows = Scale(min(known), max(known) * 1.05), list[Row]()
    for title, table in grouped(audit.means, title_of).items():
        rows.append(Row([title]))
        for row in table:
            was, status = earlier.get(same_group(row)), _status(row, audit)
            bar: Cell = "-"
            if is_known(row.mean):
                ring = was if is_known(was) else None
                bar = Bar(amount(row.mean), row.mean, scale, status.tone, other=ring)
            rows.append(Row([group_label(row), *([amount(was)] if before else []), bar, status]))
    header = ["Group", *(["Before", "After"] if before else ["Mean"]), "Result"]
    tau = audit.settings.tau
    rule = f"A group fails if its ratio by {measure_of(audit)} is under {tau:g}."
    if audit.older_rules:
        rule = f"Two are far apart if the smaller is under {tau:g} of the larger."
    legend = " A ring is the mean before." if before else ""
    note = f"The model gives an amount, so groups are compared by their means. {rule}{legend}"
    return Grid(header, rows, len(header), f"Each group's mean output{_per_unit(audit)}", note)


def mean_parts(audit: AuditSummary) -> Iterator[Part]:
    """A table for each attribute, with those figures that some group has."""
    titles = [
        title
        for title, (figure_of, _) in _FIGURES.items()
        if any(is_known(figure_of(row)) for row in audit.means)
    ]
    labelled = any(is_known(row.actual_to_expected) for row in audit.means)
    note = (
        f"Actual is the group's total of {audit.settings.label}, and expected is the model's. "
        "Where the first over the second is lower than for others, the model overstates the group."
    )
    names = [
        title.replace("Ratio", "Ratio" if audit.older_rules else "Multiple") for title in titles
    ]
    yield output_table(output_ratios(audit.means, audit.settings.tau), measure_of(audit))
    for attribute, rows in grouped(audit.means, title_of).items():
        yield Grid(
            ["Group", "Mean", "Result", *names],
            rows_of(
                [group_label(row), amount(row.mean), _status(row, audit), *_cells(row, titles)]
                for row in rows
            ),
            title=f"Mean output{_per_unit(audit)}, by {attribute}",
            note=note if labelled and rows[-1] is audit.means[-1] else "",
        )


def _cells(row: GroupMean, titles: Sequence[str]) -> Iterator[str]:
    for title in titles:
        figure_of, text = _FIGURES[title]
        value = figure_of(row)
        yield text(value) if is_known(value) else "-"


def _per_unit(audit: AuditSummary) -> str:
    exposed = any(is_known(row.exposure) for row in audit.means)
    return " for each unit of exposure" if exposed else ""


def _status(row: GroupMean, audit: AuditSummary) -> Status:
    if row.compared and row.compared.status:
        return judged(output_ratios([row], audit.settings.tau).rows[0], audit.settings.tau)
    if not is_known(row.mean):
        return missing_status(row.effective_n)
    if row.group == row.reference:
        return Status("Reference")
    ratio = or_zero(row.mean_ratio)
    if ratio and is_under(min(ratio, 1 / ratio), audit.settings.tau):
        return Status("Far apart", "caution")
    if not or_zero(row.gap):
        return Status("-")
    return Status("Higher" if row.gap > 0 else "Lower")
