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
    Code,
    Grid,
    OnPage,
    Paragraph,
    Part,
    Plot,
    Point,
    Record,
    Report,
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
from proxylens.report.sections.moves import Moves
from proxylens.report.sections.people import WHO, favorable_meaning
from proxylens.report.sections.ratios import Ratios
from proxylens.report.sections.record import notes_section, written_sentence
from proxylens.report.wording import grouped, is_under, ratio_text, some_of
from proxylens.results.repair import AlternativesSummary, TriedModel
from proxylens.text import joined
from proxylens.words import figure, is_known, percent, plural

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
    tau, by_model = before.settings.tau, grouped(search.ratios, lambda row: row.name)
    tables = (by_model.get(model.name, ()) for model in (search.table[0], chosen))
    moves = Moves(*(Ratios(rows, tau, before.older_rules) for rows in tables))
    sentences = [*_headline(search, chosen), *moves.after.headline()]
    if not before.older_rules:
        sentences += map(moves.after.compared, moves.after.under[:1])
    banner = Banner("caution", "NOT REACHED", sentences)
    if search.verdict == "reached":
        banner = Banner("passes", "REACHED", sentences)
    affected = spaced(["Under the chosen model:", moves.after.affected()])
    original = calmed([OnPage([*gap_parts(before, findings), *cards(findings)])])
    choice = spaced([_described(chosen), written_sentence(search)])
    reasons = [Paragraph(choice), *_faults(search, chosen), *_volume_cautions(chosen, tau)]
    models: list[Part] = [_table(search), OnPage(list(_commands(search)))]
    tried = (
        f"The search tried {plural(len(search.table) - 1, 'model')}. Any of them can be written."
    )
    sections = [
        Section.under(WHO, [*moves.parts(), *moves.after.tables()], affected),
        Section(
            "causes", "What causes the original's gap?", original, causes_answer(before, findings)
        ),
        Section("chosen", "Which model was chosen?", reasons, choice),
        Section("models", "What else could be done?", models, tried),
        notes_section(before.notes),
        replace(calmed(columns_section(before, findings)), title="Every column of the original"),
        calmed(method_section(before, findings, [Paragraph(_method(search))])),
    ]
    glance: list[Part] = [moves.glance(favorable_meaning(before.impact)), _plot(search)]
    return Report("Alternative models", banner, glance, sections)


def _headline(search: AlternativesSummary, chosen: TriedModel) -> Iterator[Words]:
    settings, original = search.settings, search.table[0]
    if not any(row.qualifies for row in search.table):
        yield (
            f"No model reaches a ratio of {settings.ratio:g} for a loss of at most "
            f"{settings.max_auc_loss:g} in AUC, unless by adding a proxy in reverse or "
            "taking another group under the limit."
        )
    then, now = (
        ratio_text(row.ratio, settings.ratio, "a withheld figure") for row in (original, chosen)
    )
    yield (
        f'With the model "{chosen.name}", the lowest ratio goes from {then} to {now}. The cost: AUC, '
        f"the quality of its ranking, goes from {figure(original.auc)} to {figure(chosen.auc)}."
    )
    yield from (fault.words for fault in _faults(search, chosen))


def _faults(search: AlternativesSummary, chosen: TriedModel) -> Iterator[Paragraph]:
    """What a reader could hold against the chosen model."""
    settings = search.settings
    if chosen.compensates:
        yield Paragraph("It compensates: it gains a proxy that favors a worse-off group.", FAILS)
    if chosen.harms:
        yield Paragraph("It harms a group, taking it from passing to failing.", FAILS)
    if not (chosen.allowed or chosen.compensates or chosen.harms):
        yield Paragraph(f"It loses more AUC than the {settings.max_auc_loss:g} allowed.", CAUTION)
    if unmeasured := settings.groups_not_measured:
        words = f"The lowest ratio leaves out {joined(unmeasured)}, with too few of these rows."
        yield Paragraph(words, CAUTION)
    if chosen.findings:
        yield Paragraph(f"Its audit still has {plural(chosen.findings, 'finding')}.", FAILS)
    if chosen.qualifies and chosen.ratio < settings.ratio:
        words = f"It met {settings.ratio:g} on the rows that chose it, and falls short on these."
        yield Paragraph(words, CAUTION)


def _volume_cautions(chosen: TriedModel, tau: float) -> Iterator[Part]:
    for volume, ratio in _at_other_volumes(chosen).items():
        if is_under(ratio, tau):
            lowest = ratio_text(ratio, tau)
            words = f"If {volume} people were approved, its lowest ratio would be {lowest}."
            yield Paragraph(words, CAUTION)


def _described(row: TriedModel, most: int = 6) -> str:
    lacks = f" It does not use {some_of(row.columns_removed, most)}." if row.columns_removed else ""
    how = _METHODS.get(row.name.rstrip("-0123456789"), "Another model")
    return f'"{row.name}": {how.lower()}.{lacks}'


def _standing(row: TriedModel, search: AlternativesSummary) -> str:
    marks = {
        "chosen": row.name == search.chosen,
        "compensates": row.compensates,
        "harms": row.harms,
        "costs too much": not (row.allowed or row.compensates or row.harms),
    }
    return ", ".join(word for word, holds in marks.items() if holds)


def _at_other_volumes(row: TriedModel) -> dict[str, float]:
    """Its lowest ratio, by how many people are approved."""
    return {"30% fewer": row.ratio_at_lower_volume, "30% more": row.ratio_at_higher_volume}


def _plot(search: AlternativesSummary) -> Plot:
    """Each model's quality against its lowest ratio."""
    points = []
    for number, row in enumerate(search.table, 1):
        if is_known(row.ratio) and is_known(row.auc):
            figures = f"AUC {figure(row.auc)}, lowest ratio {row.ratio:.2f}"
            said = f"Model {number}, {row.name}: {figures}. {_standing(row, search)}"
            point = Point(row.ratio, row.auc, str(number), said, f"model-{number}")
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
    settings = search.settings
    records: list[Record] = [
        {
            "Model": f"{number}. {row.name}",
            "Lowest ratio": ratio_text(row.ratio, settings.ratio),
            "AUC": figure(row.auc),
            "Result": Status(_standing(row, search)),
            "Findings": str(row.findings),
            "Approved": percent(row.approval_rate),
            "Bad rate": percent(row.bad_rate),
            **{
                f"Ratio, {volume} approved": ratio_text(ratio, settings.ratio)
                for volume, ratio in _at_other_volumes(row).items()
            },
        }
        for number, row in enumerate(search.table, 1)
    ]
    rows = plural(settings.rows_reported, "test row" if settings.test else "held-out row")
    dash = _DASH * any(not is_known(row.ratio + row.approval_rate) for row in search.table)
    note = (
        "AUC runs from 0.5, which is chance, to 1. The bad rate is the share of those approved whose true "
        "outcome was unfavorable. A model compensates if it gains a proxy that favors a worse-off group, "
        "and harms if it takes a group from passing to failing. The search chooses neither."
    )
    table = Grid.of(records, 4, f"Every model tried, on {rows}", note + dash)
    return replace(table, anchors=[f"model-{number}" for number in range(1, len(records) + 1)])


def _commands(search: AlternativesSummary) -> Iterator[Part]:
    """A result that was made in Python has no `command`, and an older one does not say."""
    command, older = search.command, not search.command_known
    file = search.before.model.file
    suffix = PurePath(file).suffix if file else ".skops"
    how = "add its options to the command" if older else "call this in Python"
    how = "run its command where this search was run" if command else how
    yield Paragraph(f"To write one of these models, {how}.")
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
