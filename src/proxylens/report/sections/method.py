"""How an audit was done, and what it covered."""

from collections import Counter
from collections.abc import Iterator, Sequence

from proxylens.errors import quote
from proxylens.privacy import FEWEST_ROWS
from proxylens.report.parts import (
    Axis,
    Bullets,
    Facts,
    Heading,
    OnPage,
    Paragraph,
    Part,
    Plot,
    Point,
    Section,
    Words,
)
from proxylens.report.sections.columns import whole_columns
from proxylens.report.sections.conditions import outline
from proxylens.report.sections.findings import NumberedFinding, association_of
from proxylens.report.wording import reference_rule
from proxylens.results.audit import AuditSummary
from proxylens.results.record import Scope, scope_text
from proxylens.text import joined
from proxylens.words import figure, group_name, percent, plural

LIMITS = (
    "This is evidence about one model on one table. It shows neither intent nor lawfulness, and "
    "a model built to hide a proxy can evade it."
)
_PLAINER = {"guard": "condition", "piece": "part", "influence_error": "each finding", "`": '"'}
"""A report's words for the terms that the JSON uses."""
_MOST_PLOTTED = 20
_EXTENTS = {"full": "In full", "bound": "Ruled out by a bound", "partial": "In part"}


def method_section(
    audit: AuditSummary, findings: Sequence[NumberedFinding], more: Sequence[Part] = ()
) -> Section:
    """`more` says how a repair or a search was done."""
    exceptions = ["the one that was named"] * bool(audit.settings.reference)
    exceptions += ["the baseline's"] * (audit.changes is not None)
    parts: list[Part] = [
        *more,
        Paragraph(_what_counts(audit)),
        OnPage([Heading("What was audited"), Facts(list(_audited(audit)))]),
        *([] if audit.older_rules else [Paragraph(reference_rule(exceptions))]),
        OnPage([*_plot(audit, findings), *_model(audit)]),
        Heading("What was searched"),
        Bullets(_coverage(audit)),
        Paragraph(LIMITS, quiet=True),
    ]
    return Section("method", "How was this checked?", parts)


def _what_counts(audit: AuditSummary) -> str:
    """The rule for a proxy, with this audit's limits."""
    settings = audit.settings
    robust, least = settings.mode == "robust", settings.delta_in_force
    change = "the share of decisions that change" if audit.outcomes else "how far the output moves"
    lowered = " (lowered because one decision is rare)" if least < settings.delta else ""
    words = (
        "Each part of the model is measured in two ways. Association says how much it tells about a "
        f"person's group, from 0 (nothing) to 1 (everything). Influence is {change} when the part "
        "takes its value from another, random person. A part is a proxy if its association reaches "
        f"{settings.epsilon:g} and its influence reaches {100 * least:.2g}%{lowered}"
    )
    if not robust:
        return f"{words}. As in the published method, chance is not tested."
    words += ", overall or within a group, and chance is ruled out."
    if settings.gamma is None:
        return words
    slight = " A use that is shown to matter less than that is slight, and no finding."
    return (
        f"{words} So is a column, or a set of columns, that reaches that association with the groups "
        f"weighted equally, and carries enough of a group's gap.{slight if audit.slight else ''}"
    )


def _audited(audit: AuditSummary) -> Iterator[tuple[str, Words]]:
    """Facts about the model, what it gives, and the groups and segments."""
    model, tiers = audit.model, audit.settings.threshold
    checked = model.rows_checked
    agrees = f" proxylens's reading of it gives the same predictions on {plural(checked, 'row')}."
    yield "Model", f"{model.type}, with {plural(model.nodes, 'node')}.{agrees if checked else ''}"
    first = scope_text(Scope(threshold=tiers[0])) if isinstance(tiers, tuple) else ""
    shares = [
        quote(count.outcome)
        + ("" if count.rows is None else f" for {percent(count.rows / audit.data.rows)}")
        for count in audit.outcomes
    ]
    withheld = " (how often is withheld)" * any(count.rows is None for count in audit.outcomes)
    yield "It gives", f"{joined(shares) or 'an amount'}{first}{withheld}"
    for attribute in audit.attributes:
        name = attribute.name
        groups = (f"{group_name(name, size.group)} ({size.rows:,})" for size in attribute.groups)
        yield f"Groups of {name}", ", ".join(groups)
    if segments := dict.fromkeys(str(record.segment) for record in audit.segments):
        yield f"Segments of {joined(audit.settings.by or ())}", ", ".join(segments)


def _coverage(audit: AuditSummary) -> list[str]:
    """A line for each extent of search, with how many parts of each kind it covered."""
    totals = {extent: Counter[str]() for extent in _EXTENTS}
    for row in audit.coverage:
        what = f"{row.what}, {row.how}" if row.extent == "partial" else row.what
        for term, plainer in _PLAINER.items():
            what = what.replace(term, plainer)
        totals[row.extent][what] += row.count
    lines = [
        f"{_EXTENTS[extent]}: {'; '.join(f'{what} ({count:,})' for what, count in counts.items())}."
        for extent, counts in totals.items()
        if counts
    ]
    if unlisted := [f"{row.column} ({row.pieces:,})" for row in audit.unlisted]:
        lines.append(
            f"Measured and clear, but not listed, since each part singles out under {FEWEST_ROWS} "
            f"rows: {'; '.join(unlisted)}."
        )
    return lines


def _plot(audit: AuditSummary, findings: Sequence[NumberedFinding]) -> Iterator[Part]:
    """One point for each finding, at the figures that its card gives."""
    if not findings:
        return
    settings, named = audit.settings, {name for finding in findings for name in finding.row.columns}
    points = [
        Point(association_of(row, audit), row.influence, style="faint")
        for row in whole_columns(audit)
        if row.columns[0] not in named
    ]
    for finding in findings[:_MOST_PLOTTED]:
        x, y = association_of(finding.row, audit), finding.row.influence
        said = f"Finding {finding.number}: {finding.claim}. Association {figure(x)}, influence {percent(y)}."
        points.append(Point(x, y, str(finding.number), said, finding.anchor, finding.status.tone))
    is_whole = len(findings) <= _MOST_PLOTTED
    which = "a finding" if is_whole else f"one of the first {_MOST_PLOTTED} findings"
    yield Plot(
        points,
        Axis("Association: how much it tells about the group", [0], settings.epsilon),
        Axis("Influence", [0], settings.delta_in_force, percent=True),
        "The findings against the two limits",
        f"Each number is {which}, and leads to it. Grey dots are the other columns. A finding can lie "
        "short of a dashed limit if it reaches it within one group, or if it carries a group's gap.",
    )


def _model(audit: AuditSummary) -> Iterator[Part]:
    whole = next((row for row in audit.candidates if row.kind == "model"), None)
    proxies = [row.expression for row in audit.witnesses if row.kind in ("guard", "term", "branch")]
    if whole and (steps := outline(whole.expression, proxies)):
        yield from (Heading("The whole model"), steps)
