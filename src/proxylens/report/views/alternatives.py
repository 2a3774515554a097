"""A search for alternatives: which model came nearest, what it costs, and how to get any other."""

import json
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

from proxylens.report.parts import (
    CAUTION,
    FAILS,
    Axis,
    Banner,
    Cell,
    Code,
    Grid,
    Link,
    OnPage,
    Paragraph,
    Part,
    Plot,
    Point,
    Report,
    Row,
    Section,
    Status,
    Words,
    calmed,
    spaced,
)
from proxylens.report.sections.answers import causes_answer
from proxylens.report.sections.columns import columns_section, gap_parts
from proxylens.report.sections.findings import cards, numbered
from proxylens.report.sections.method import method_section
from proxylens.report.sections.people import WHO, favorable_meaning
from proxylens.report.sections.ratios import Moves, Ratios
from proxylens.report.sections.record import notes_section, subject_line, written_sentence
from proxylens.report.wording import is_under, ratio_text, some_of
from proxylens.results.repair import AlternativesSummary, TriedModel
from proxylens.text import joined
from proxylens.words import figure, is_known, percent, plural

_CAUSES = Link("What causes the original's gap?", "causes")
_CHOSEN = Link("Which model was chosen?", "chosen")
_OTHERS = Link("What else could be done?", "models")
_VOLUMES = ("30% fewer", "30% more")
_DASH = " A dash stands for a figure that is unknown, or would give away a few people's outcomes."
_METHODS = {
    "original": "The model as it is",
    "finding": "One finding's columns removed",
    "controlled": "Fitted again with the groups held constant",
    "refit": "Its numbers adjusted toward the ratio",
    "refit-half": "Its numbers adjusted half as far",
    "repair": "Every proxy removed",
    "repair-refit": "Every proxy removed, then adjusted toward the ratio",
    "repair-refit-half": "Every proxy removed, then adjusted half as far",
    "drivers": "Every proxy removed, and the columns that carry most of the gap that is left",
}


def alternatives_view(search: AlternativesSummary) -> Report:
    """The chosen model against the original, and then every model that was tried."""
    before = search.before
    assert before.impact, "A search needs a favorable outcome, so its audit has ratios."
    chosen = next(row for row in search.table if row.name == search.chosen)
    findings = numbered(before)
    moves = Moves(*(_ratios(search, row) for row in (search.table[0], chosen)))
    sentences = [*_headline(search, chosen), *moves.after.headline()]
    if not before.older_rules:
        sentences += map(moves.after.compared, moves.after.under[:1])
    banner = Banner("caution", "NOT REACHED", sentences)
    if search.verdict == "reached":
        banner = Banner("passes", "REACHED", sentences)
    answers = [
        (WHO, spaced(["Under the chosen model:", moves.after.affected()])),
        (_CAUSES, causes_answer(before, findings)),
        (_CHOSEN, spaced([_described(chosen), written_sentence(search)])),
        (
            _OTHERS,
            f"The search tried {plural(len(search.table) - 1, 'model')}. Any of them can be written.",
        ),
    ]
    sections = [
        Section.under(WHO, [*moves.parts(), *moves.after.tables()]),
        Section.under(_CAUSES, calmed([OnPage([*gap_parts(before, findings), *cards(findings)])])),
        Section.under(_CHOSEN, _chosen_parts(search, chosen)),
        Section.under(_OTHERS, [_table(search), OnPage(list(_commands(search)))]),
        notes_section(before.notes),
        replace(calmed(columns_section(before, findings)), title="Every column of the original"),
        calmed(method_section(before, findings, [Paragraph(_method(search))])),
    ]
    glance: list[Part] = [moves.glance(favorable_meaning(before.impact)), _plot(search)]
    return Report("Alternative models", subject_line(search), banner, answers, glance, sections)


def _ratios(search: AlternativesSummary, model: TriedModel) -> Ratios:
    rows = [row for row in search.ratios if row.name == model.name]
    return Ratios(rows, search.before.settings.tau, search.before.older_rules)


def _headline(search: AlternativesSummary, chosen: TriedModel) -> Iterator[str]:
    settings, original = search.settings, search.table[0]
    if not any(row.qualifies for row in search.table):
        yield (
            f"No model reaches a ratio of {settings.ratio:g} for a loss of at most "
            f"{settings.max_auc_loss:g} in AUC, unless by adding a proxy in reverse or "
            "taking another group under the limit."
        )
    then, now = (
        ratio_text(row.ratio, settings.ratio) if is_known(row.ratio) else "a withheld figure"
        for row in (original, chosen)
    )
    yield (
        f'With the model "{chosen.name}", the lowest ratio goes from {then} to {now}. The cost: AUC, '
        f"the quality of its ranking, goes from {figure(original.auc)} to {figure(chosen.auc)}."
    )
    yield from (words for _, words in _faults(search, chosen))


def _faults(search: AlternativesSummary, chosen: TriedModel) -> Iterator[tuple[Status, str]]:
    """What a reader could hold against the chosen model."""
    settings = search.settings
    if chosen.compensates:
        yield (FAILS, "It compensates: it gains a proxy that favors a worse-off group.")
    if chosen.harms:
        yield FAILS, "It harms a group, taking it from passing to failing."
    if not (chosen.allowed or chosen.compensates or chosen.harms):
        yield CAUTION, f"It loses more AUC than the {settings.max_auc_loss:g} allowed."
    if unmeasured := settings.groups_not_measured:
        yield (
            CAUTION,
            f"The lowest ratio leaves out {joined(unmeasured)}, with too few of these rows.",
        )
    if chosen.findings:
        yield (FAILS, f"Its audit still has {plural(chosen.findings, 'finding')}.")
    if chosen.qualifies and chosen.ratio < settings.ratio:
        yield (
            CAUTION,
            f"It met {settings.ratio:g} on the rows that chose it, and falls short on these.",
        )


def _chosen_parts(search: AlternativesSummary, chosen: TriedModel) -> Iterator[Part]:
    yield Paragraph(spaced([_described(chosen), written_sentence(search)]))
    yield from (Paragraph(words, status) for status, words in _faults(search, chosen))
    tau = search.before.settings.tau
    for volume, ratio in zip(_VOLUMES, _at_other_volumes(chosen), strict=True):
        if is_under(ratio, tau):
            words = (
                f"If {volume} people were approved, its lowest ratio would be "
                f"{ratio_text(ratio, tau)}."
            )
            yield Paragraph(words, CAUTION)


def _how(row: TriedModel) -> str:
    return _METHODS.get(row.name.rstrip("-0123456789"), "Another model")


def _described(row: TriedModel, most: int = 6) -> str:
    lacks = f" It does not use {some_of(row.columns_removed, most)}." if row.columns_removed else ""
    return f'"{row.name}": {_how(row).lower()}.{lacks}'


def _standing(row: TriedModel, search: AlternativesSummary) -> str:
    words = ["chosen"] if row.name == search.chosen else []
    if row.compensates:
        words.append("compensates")
    if row.harms:
        words.append("harms")
    if not (row.allowed or row.compensates or row.harms):
        words.append("costs too much")
    return ", ".join(words)


def _at_other_volumes(row: TriedModel) -> tuple[float, float]:
    """Its lowest ratio at each of `_VOLUMES`."""
    return row.ratio_at_lower_volume, row.ratio_at_higher_volume


def _plot(search: AlternativesSummary) -> Plot:
    """Each model's quality against its lowest ratio."""
    points = []
    for number, row in enumerate(search.table, 1):
        if is_known(row.ratio) and is_known(row.auc):
            said = (
                f"Model {number}, {row.name}: AUC {figure(row.auc)}, lowest ratio {row.ratio:.2f}."
            )
            point = Point(
                row.ratio,
                row.auc,
                str(number),
                f"{said} {_standing(row, search)}",
                f"model-{number}",
            )
            if row.name == search.chosen:
                point = replace(point, label=f"{number} chosen", style="chosen")
            elif number == 1:
                point = replace(point, label="1 original")
            elif row.compensates or row.harms:
                point = replace(point, style="excluded")
            points.append(point)
    settings = search.settings
    least = search.table[0].auc - settings.max_auc_loss
    return Plot(
        points,
        Axis("Lowest ratio of any group: further right is more even", limit=settings.ratio),
        Axis("AUC: higher ranks people better", limit=least),
        "Each model's quality against its lowest ratio",
        "Each number leads to a row of the table of models. The aim is the corner above and to "
        "the right of the dashed lines. A cross is a model that is set aside: it compensates, with a "
        "proxy in reverse, or harms another group.",
    )


def _table(search: AlternativesSummary) -> Grid:
    """A row for each model, which the plot links to."""
    settings, rows = search.settings, []
    for number, row in enumerate(search.table, 1):
        cells: list[Cell] = [
            f"{number}. {row.name}",
            ratio_text(row.ratio, settings.ratio),
            figure(row.auc),
            Status(_standing(row, search)),
            str(row.findings),
            percent(row.approval_rate),
            percent(row.bad_rate),
            *(ratio_text(ratio, settings.ratio) for ratio in _at_other_volumes(row)),
        ]
        rows.append(Row(cells, f"model-{number}"))
    header = ["Model", "Lowest ratio", "AUC", "Result", "Findings", "Approved", "Bad rate"]
    kind = "test row" if settings.test else "held-out row"
    return Grid(
        [*header, *(f"Ratio, {volume} approved" for volume in _VOLUMES)],
        rows,
        4,
        f"Every model tried, on {plural(settings.rows_reported, kind)}",
        "AUC runs from 0.5, which is chance, to 1. The bad rate is the share of those approved whose true "
        "outcome was unfavorable. A model compensates if it gains a proxy that favors a worse-off group, "
        "and harms if it takes a group from passing to failing. The search chooses neither."
        + _DASH
        * any(not is_known(row.ratio + row.approval_rate) for row in search.table),
    )


def _commands(search: AlternativesSummary) -> Iterator[Part]:
    """A result that was made in Python has no `command`, and an older one does not say."""
    command, older = search.command, not search.command_known
    file = search.before.model.file
    suffix = PurePath(file).suffix if file else ".skops"
    lead: Words = "To write one of these models, run its command where this search was run."
    if not command:
        lead = "To write one of these models, " + (
            "add its options to the command." if older else "call this in Python."
        )
    yield Paragraph(lead)
    for number, row in enumerate(search.table[1:], 2):
        name, output = row.name, row.name + suffix
        text = shlex.join([*(command or ()), "--choose", name, "--output", output])
        if not (command or older):
            text = f"result.at({json.dumps(name)}).save({json.dumps(output)})"
        yield Paragraph(f"{number}. {_described(row, len(row.columns_removed))}")
        yield Code(text, copy=True)


def _method(search: AlternativesSummary) -> str:
    settings = search.settings
    return (
        f"Each model approves the same share of people as the original. It was fitted on "
        f"{plural(settings.rows_fitted, 'row')}, chosen on {settings.rows_choosing:,} others, and "
        f"audited on {settings.rows_audited:,}. If the original was trained on these rows, its figures "
        "flatter it. The rest of this section describes the original's audit."
    )
