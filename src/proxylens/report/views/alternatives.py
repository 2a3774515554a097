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
    Bullets,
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
from proxylens.report.sections.answers import acceptance_table, causes_answer
from proxylens.report.sections.columns import cause_parts, columns_section
from proxylens.report.sections.costs import change_text, measured_on, quality_move, swap_table
from proxylens.report.sections.findings import numbered
from proxylens.report.sections.means import TURNED, measure_of, output_sentences, output_table
from proxylens.report.sections.method import method_section
from proxylens.report.sections.moves import Moves
from proxylens.report.sections.people import WHO, favorable_meaning
from proxylens.report.sections.ratios import Ratios
from proxylens.report.sections.record import notes_section, written_sentence
from proxylens.report.wording import count_text, is_under, ratio_text, scoped_name, some_of
from proxylens.results.repair import AlternativesSummary, TriedModel
from proxylens.text import joined
from proxylens.words import amount, figure, grouped, is_known, percent, plural

_METHODS = {
    "original": "The model as it is",
    "finding": "One finding's columns removed",
    "controlled": "Only the part of each column that stands in taken out",
    "refit": "Its numbers adjusted toward the ratio",
    "refit-half": "Its numbers adjusted half as far",
    "repair": "Every proxy removed",
    "repair-refit": "Every proxy removed, then adjusted toward the ratio",
    "repair-refit-half": "Every proxy removed, then adjusted half as far",
    "retrain": "Trained again without the findings' columns",
    "retrain-drivers": "Trained again without those, or the columns that carry most of the gap that is left",
    "drivers": "Every proxy removed, and the columns that carry most of the gap that is left",
}


def alternatives_view(search: AlternativesSummary) -> Report:
    """The chosen model against the original, and then every model that was tried."""
    before = search.before
    chosen = next(row for row in search.table if row.name == search.chosen)
    findings, permitted = numbered(before), search.settings.permitted or ()
    ratios = (replace(row, excused=row.protected in permitted) for row in search.ratios)
    tau, by_model = before.settings.tau, grouped(ratios, lambda row: row.name)
    then = Ratios(by_model.get(search.table[0].name, ()), tau)
    now = Ratios(by_model.get(chosen.name, ()), tau)
    rows = measured_on(search)
    moves = Moves(then, now, rows, not before.impact and before.means[0].measure == "mean")
    if before.impact:
        meaning, tables, lead = favorable_meaning(before.impact), list(now.tables()), now.affected()
        said = [*now.headline(), *map(now.compared, now.under[:1])]
    else:
        measure = measure_of(before)
        meaning = f"Groups are compared by {measure}. {TURNED}"
        tables = [output_table(now, measure)]
        said = [*output_sentences(now, measure)]
        lead = spaced(said) or f"By {measure}, no group fails."
    banner = Banner("caution", "NOT REACHED", [*_headline(search, chosen), *said])
    if search.verdict == "reached":
        banner = replace(banner, tone="passes", label="REACHED")
    affected = spaced(["Under the chosen model:", lead])
    swaps = swap_table([row for row in search.swaps if row.name == chosen.name], rows)
    people = [moves.table(), *_on_all_rows(search), swaps, *tables]
    original = calmed([OnPage(list(cause_parts(before, findings)))])
    causes = causes_answer(before, findings)
    choice = spaced([_described(chosen), written_sentence(search)])
    reasons = [Paragraph(choice), *_faults(search, chosen), *_volume_cautions(chosen, tau)]
    aside = [f'"{row.name}": {row.reason}' for row in search.table if row.reason]
    commands = OnPage([_at_other_volumes(search), *_commands(search)])
    models: list[Part] = [_table(search), Bullets(aside), commands]
    tried = f"The search tried {plural(len(search.table) - 1, 'model')}."
    tried += f" It set aside {len(aside):,}, and says why." if aside else ""
    sections = [
        Section.under(WHO, people, affected),
        Section("causes", "What causes the original's gap?", original, causes),
        Section("chosen", "Which model was chosen?", reasons, choice),
        Section("models", "What else could be done?", models, tried),
        Section("decided", "What was decided?", [acceptance_table(before)]),
        notes_section(before.notes),
        replace(calmed(columns_section(before, findings)), title="Every column of the original"),
        calmed(method_section(before, findings, [Paragraph(_method(search))])),
    ]
    glance: list[Part] = [moves.glance(meaning), _plot(search)]
    return Report("Alternative models", banner, glance, sections)


def _headline(search: AlternativesSummary, chosen: TriedModel) -> Iterator[Words]:
    settings, original = search.settings, search.table[0]
    if not any(row.qualifies for row in search.table):
        but = ", but for those that are set aside" * any(map(_is_set_aside, search.table))
        yield f"No model reaches a ratio of {settings.ratio:g} for a loss of at most {_limit(search)}{but}."
    then = ratio_text(original.ratio, settings.ratio, "a withheld figure")
    now = ratio_text(chosen.ratio, settings.ratio, "a withheld figure")
    measure = "AUC, the quality of its ranking," if search.before.outcomes else "its loss"
    cost = quality_move(chosen, measure, _quality_text(original), _quality_text(chosen))
    now += "" if search.before.settings.reference else ", against the group that does best"
    if chosen is original:
        yield f"The original stays. On {measured_on(search)}, its lowest ratio is {now}."
    else:
        yield (
            f'With the model "{chosen.name}", on {measured_on(search)}, the lowest ratio goes from '
            f"{then} to {now}. The cost: {cost}."
        )
    if settings.permitted:
        yield f"The policy permits the ratios by {joined(settings.permitted)}, so they were no goal."
    yield from (fault.words for fault in _faults(search, chosen))


def _limit(search: AlternativesSummary) -> str:
    """What a model may lose."""
    auc, lift = search.settings.max_auc_loss, search.settings.max_loss
    limits = [] if auc is None else [f"{auc:g} in AUC"]
    return joined(limits if lift is None else [*limits, f"{lift:.0%} of its predictive power"])


def _quality_text(row: TriedModel) -> str:
    return figure(row.auc) if row.loss is None else amount(row.loss)


def _is_set_aside(row: TriedModel) -> bool:
    return bool(row.reason or row.compensates or row.harms)


def _on_all_rows(search: AlternativesSummary) -> Iterator[Part]:
    few = [scoped_name(row) for row in search.ratios if row.all_rows and row.name == search.chosen]
    if few:
        yield Paragraph(
            f"Too few of those rows are of {some_of(few, 12)}. Their figures are of all "
            f"{plural(search.before.data.rows, 'row')}."
        )


def _faults(search: AlternativesSummary, chosen: TriedModel) -> Iterator[Paragraph]:
    """What a reader could hold against the chosen model."""
    settings = search.settings
    if _is_set_aside(chosen):
        # Before 0.5.0, a result gave no reason.
        yield Paragraph(chosen.reason or f"It is set aside: it {_objection(chosen)}.", FAILS)
    elif not chosen.allowed:
        yield Paragraph(f"It loses more than the {_limit(search)} allowed.", CAUTION)
    if unmeasured := settings.groups_not_measured:
        words = f"The lowest ratio leaves out {joined(unmeasured)}, with too few of these rows."
        yield Paragraph(words, CAUTION)
    if chosen.findings:
        clean = [
            f'"{row.name}"'
            for row in search.table
            if row.qualifies and row.confirmed and row.findings == 0
        ]
        others = f" The ratio is also reached with none, by {joined(clean)}." if clean else ""
        yield Paragraph(f"Its audit still has {plural(chosen.findings, 'finding')}.{others}", FAILS)
    if chosen.qualifies and chosen.ratio < settings.ratio:
        words = f"It met {settings.ratio:g} on the rows that chose it, and falls short on these."
        yield Paragraph(words, CAUTION)
    if chosen.ratio >= settings.ratio and chosen.allowed and not chosen.qualifies:
        words = f"It is under {settings.ratio:g} on the rows that choose a model, or on all rows."
        yield Paragraph(words, CAUTION)


def _volume_cautions(chosen: TriedModel, tau: float) -> Iterator[Part]:
    others = {"30% fewer": chosen.ratio_at_lower_volume, "30% more": chosen.ratio_at_higher_volume}
    for volume, ratio in others.items():
        if is_under(ratio, tau):
            lowest = ratio_text(ratio, tau)
            words = f"If {volume} people were approved, its lowest ratio would be {lowest}."
            yield Paragraph(words, CAUTION)


def _described(row: TriedModel, most: int = 6) -> str:
    lacks = f" It does not use {some_of(row.columns_removed, most)}." if row.columns_removed else ""
    how = _METHODS.get(row.name.rstrip("-0123456789"), "Another model")
    if row.challenger:
        how = "Your own model, with its level moved to the original's if that can be done"
    return f'"{row.name}": {how.lower()}.{lacks}'


def _objection(row: TriedModel) -> str:
    """In a word or two, why it may not be chosen."""
    if row.compensates or row.harms:
        return "compensates" if row.compensates else "harms a group"
    if row.reason:
        return "set aside" if _has_figures(row) else "failed"
    return "" if row.allowed else "costs too much"


def _has_figures(row: TriedModel) -> bool:
    return is_known(row.auc) or is_known(row.loss)


def _standing(row: TriedModel, search: AlternativesSummary) -> str:
    words = ["chosen" * (row.name == search.chosen), _objection(row)]
    reaches = row.qualifies and row.confirmed
    return ", ".join(filter(None, words)) or ("reaches" if reaches else "falls short")


def _plot(search: AlternativesSummary) -> Plot:
    """Each model's quality against its lowest ratio."""
    points, by_auc = [], bool(search.before.outcomes)
    for number, row in enumerate(search.table, 1):
        quality = row.auc if by_auc else 1 - row.lift_lost
        if is_known(row.ratio) and is_known(quality):
            figures = f"{'AUC' if by_auc else 'loss'} {_quality_text(row)}"
            figures += f", lowest ratio {row.ratio:.2f}"
            said = f"Model {number}, {row.name}: {figures}. {_standing(row, search)}"
            point = Point(row.ratio, quality, str(number), said, f"model-{number}")
            if row.name == search.chosen:
                point = replace(point, label=f"{number} chosen", style="chosen")
            elif number == 1:
                point = replace(point, label="1 original")
            elif _is_set_aside(row):
                point = replace(point, style="excluded")
            points.append(point)
    settings = search.settings
    if settings.max_auc_loss is None:
        y = Axis("Predictive power kept", limit=1 - (settings.max_loss or 0), percent=True)
    else:
        least = search.table[0].auc - settings.max_auc_loss
        y = Axis("AUC: higher ranks people better", limit=least)
    return Plot(
        points,
        Axis("Lowest ratio of any group: further right is more even", limit=settings.ratio),
        y,
        "Each model's quality against its lowest ratio",
        "Each number leads to a row of the table of models. The aim is the corner above and to "
        "the right of the dashed lines. A cross is a model that is set aside, such as one that "
        "compensates with a proxy in reverse.",
    )


def _table(search: AlternativesSummary) -> Grid:
    """A row for each model, which the plot links to."""
    records = [_record(search, number, row) for number, row in enumerate(search.table, 1)]
    measures = (
        "AUC runs from 0.5, which is chance, to 1. The bad rate is the share of those approved whose true "
        "outcome was unfavorable."
        if search.before.outcomes
        else "The loss is the one that the original was trained by, and lower is better."
    )
    note = (
        f"{measures} A change is from the original, ± its 95% margin. The result comes from other rows, "
        "which choose. A model compensates if it gains a proxy that favors a worse-off group, and harms if "
        "it takes a group from passing to failing. The search chooses neither. It audits a model only if "
        "that could change the choice. A dash stands for a figure that is unknown, or would give away a "
        "few people's outcomes."
    )
    table = Grid.of(records, 4, f"Every model tried, on {measured_on(search)}", note)
    anchors = [f"model-{number}" for number in range(1, len(records) + 1)]
    return replace(table, anchors=anchors, in_memo=True)


def _record(search: AlternativesSummary, number: int, row: TriedModel) -> Record:
    has_loss = not search.before.outcomes and is_known(row.lift_lost)
    return {
        "Model": f"{number}. {row.name}",
        "Lowest ratio": ratio_text(row.ratio, search.settings.ratio),
        "AUC" if search.before.outcomes else "Loss": _quality_text(row),
        "Result": Status(_standing(row, search)),
        "Change": change_text(row) if number > 1 else "",
        "Findings": count_text(row.findings),
        "Predictive power lost": f"{row.lift_lost:.0%}" if has_loss else "-",
        "Bad rate": percent(row.bad_rate),
    }


def _at_other_volumes(search: AlternativesSummary) -> Grid:
    aim = search.settings.ratio
    records: list[Record] = [
        {
            "Model": row.name,
            "Approved": percent(row.approval_rate),
            "Lowest ratio with 30% fewer": ratio_text(row.ratio_at_lower_volume, aim),
            "With 30% more": ratio_text(row.ratio_at_higher_volume, aim),
        }
        for row in search.table
        if is_known(row.auc)
    ]
    return Grid.of(records, title="Each model at other volumes")


def _commands(search: AlternativesSummary) -> Iterator[Part]:
    how = "run its command where this search was run" if search.command else "call this in Python"
    yield Paragraph(f"To write one of these models, {how}.")
    for number, row in enumerate(search.table[1:], 2):
        if _has_figures(row):
            yield Paragraph(f"{number}. {_described(row, len(row.columns_removed))}")
            yield Code(_command(search, row), copy=True)


def _command(search: AlternativesSummary, row: TriedModel) -> str:
    """What writes one model. A result that was made in Python has no `command`."""
    model, name = search.before.model, row.name
    suffix = PurePath(model.file).suffix if model.file else ".skops"
    second = model.times and f"{name}-times{PurePath(model.times.file or '').suffix or suffix}"
    if not search.command:
        is_pair = second and not (row.challenger or name.startswith("retrain"))
        times = f", times={json.dumps(second)}" if is_pair else ""
        return f"result.at({json.dumps(name)}).save({json.dumps(name + suffix)}{times})"
    outputs = ["--output", f"new-{name}" if row.challenger else name + suffix]
    outputs += ["--times-output", second] if second else []
    return shlex.join([*search.command, "--choose", name, *outputs])


def _method(search: AlternativesSummary) -> str:
    settings = search.settings
    same = "approves the same share of people" if search.before.outcomes else "gives the same total"
    return (
        f"Each model {same} as the original. It was fitted on "
        f"{plural(settings.rows_fitted, 'row')}, chosen on {settings.rows_choosing:,} others, and "
        f"any audit is of {settings.rows_audited:,}. If the original was trained on these rows, its figures "
        "flatter it. The rest of this section describes the original's audit."
    )
