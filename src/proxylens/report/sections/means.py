"""Who is affected by a model that gives an amount, such as a price: each group's mean output."""

from collections.abc import Iterator, Sequence

from proxylens.report.parts import Bar, Cell, Grid, Part, Record, Scale, Status
from proxylens.report.sections.ratios import Ratios, judged, ratio_range
from proxylens.report.wording import (
    by_attribute,
    count_text,
    is_under,
    missing_status,
    or_zero,
    ratio_name,
    reference_name,
    row_name,
    same_group,
    title_of,
    two_digits,
)
from proxylens.results.audit import AuditSummary, GroupMean
from proxylens.results.impact import Ratio, ScoreGap
from proxylens.results.record import scope_text
from proxylens.words import amount, grouped, is_known, tau_text

MEASURES = {
    "rate": "the rate of the outcome",
    "rate within segments": "the rate within segments",
    "mean": "the mean output",
    "share past the median": "the share past the median output",
}
TURNED = "Ratios are turned so that under 1 is worse."
_SHARED = ("protected", "group", "scope", "reference", "effective_n", "excused")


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
    if not (under := list(map(ratios.decisive, ratios.under))):
        return ratios.reasons()[:1]
    row = min(under, key=lambda row: (row.status, or_zero(row.ratio)))
    doubt = "" if row.status == "found" else ", which is in doubt"
    others = f" Ratios under the limit: {len(under)} in all." if under[1:] else ""
    fails = f"the {ratio_name(row)} is under {tau_text(ratios.tau)}"
    return [f"By {measure}, {fails}: {ratios.text(row)}{doubt}.{others}"]


def output_table(ratios: Ratios, measure: str) -> Grid:
    rows = (row for row in ratios.rows if row.group != row.reference or row.status != "none_found")
    records = [{**ratios.record(row), "95% range": ratio_range(row)} for row in rows]
    note = " ".join([TURNED, *ratios.reasons()])
    return Grid.of(records, 3, f"Ratios by {measure}", note)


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
    scale = Scale(min(known), max(known) * 1.05)

    def record(row: GroupMean) -> Record:
        was, status = earlier.get(same_group(row)), _status(row, audit)
        bar = Bar(
            amount(row.mean), row.mean, scale, status.tone, other=was if is_known(was) else None
        )
        mean: Cell = bar if is_known(row.mean) else "-"
        means = {"Before": amount(was), "After": mean} if before else {"Mean": mean}
        return {**means, "Result": status}

    tau = audit.settings.tau
    rule = f"A group fails if its ratio by {measure_of(audit)} is under {tau:g}."
    if audit.older_rules:
        rule = f"Two are far apart if the smaller is under {tau:g} of the larger."
    legend = " A ring is the mean before." if before else ""
    note = f"The model gives an amount, so groups are compared by their means. {rule}{legend}"
    title = f"Each group's mean output{_per_unit(audit)}"
    return Grid.of(by_attribute(audit.means, record), 4, title, note)


def mean_parts(audit: AuditSummary) -> Iterator[Part]:
    """The ratios that are judged, and then the means behind them."""

    def record(row: GroupMean) -> Record:
        return {
            "Mean": amount(row.mean),
            "Result": _status(row, audit),
            "Gap": amount(row.gap),
            "Multiple": two_digits(row.mean_ratio),
            "People": count_text(row.n),
            "Exposure": amount(row.exposure),
            "Mean by regression": amount(row.mean_regressed),
            "Actual over expected": two_digits(row.actual_to_expected),
        }

    note = ""
    if any(is_known(row.actual_to_expected) for row in audit.means):
        note = (
            f"Actual is the group's total of {audit.settings.label}, and expected is the model's. "
            "Where the first over the second is lower than for others, the model overstates the group."
        )
    yield output_table(output_ratios(audit.means, audit.settings.tau), measure_of(audit))
    yield Grid.of(by_attribute(audit.means, record), 3, f"Mean output{_per_unit(audit)}", note)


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
