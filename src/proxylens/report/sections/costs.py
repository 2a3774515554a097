"""What a new model costs, whose decisions it changes, and what other repairs would cost."""

from collections.abc import Iterator, Sequence
from math import nan

from proxylens.errors import quote
from proxylens.options import MAX_LOSS
from proxylens.report.parts import CAUTION, Axis, Cell, Curves, Grid, Paragraph, Part, Point, Record
from proxylens.report.sections.conditions import condition_words
from proxylens.report.wording import count_text, pair_name, ratio_text, row_name
from proxylens.results.repair import (
    AlternativesSummary,
    FrontierPoint,
    Performance,
    QualityChange,
    RateChange,
    RepairSummary,
    SwapSet,
)
from proxylens.words import amount, figure, is_known, percent, plural

_MEASURES = {
    "accuracy": "Accuracy",
    "agreement": "Agreement with the original",
    "auc": "AUC (ranking: 0.5 is chance, 1 is perfect)",
    "r2": "Share of the variation explained",
}


def change_text(model: QualityChange) -> str:
    """Its change of AUC or loss with the margin of a 95% range, or nothing if that is not known."""
    if is_known(model.auc_change) and is_known(model.auc_change_high):
        return f"{model.auc_change:+z.3f} ± {model.auc_change_high - model.auc_change:.3f}"
    if is_known(model.loss_change) and is_known(model.loss_change_high):
        return f"{model.loss_change:+.2g} ± {model.loss_change_high - model.loss_change:.2g}"
    return ""


def quality_move(model: QualityChange, measure: str, before: str, after: str) -> str:
    """As "AUC goes from 0.781 to 0.766", with how sure that is."""
    said = f"{measure} goes from {before} to {after}"
    ranges = (
        (model.auc_change_low, model.auc_change_high),
        (model.loss_change_low, model.loss_change_high),
    )
    within = any(is_known(low) and is_known(high) and low <= 0 <= high for low, high in ranges)
    change = change_text(model) + ", which could be chance" * within
    return f"{said} ({change})" if change else said


def cost_sentence(repair: RepairSummary) -> str:
    """For a banner. It leads with the measure whose error is known."""
    first, ranking, volume = repair.performance
    row = ranking if is_known(repair.auc_change) else first
    before, after = (_figure(repair, row, value) for value in (row.before, row.after))
    quality = quality_move(repair, "AUC" if row is ranking else row.measure, before, after)
    if first.measure == "agreement":
        quality = f"{percent(1 - first.after)} of decisions change"
    move = f"goes from {_level(repair, volume.before)} to {_level(repair, volume.after)}"
    move = move if is_known(volume.before) else "is withheld"
    said = f"The cost: {quality}, and the {_rate_name(repair)} {move}, on {measured_on(repair)}."
    if not is_known(repair.lift_lost):
        return said
    return f"{said} That keeps {max(1 - repair.lift_lost, 0):.0%} of the model's predictive power."


def measured_on(result: RepairSummary | AlternativesSummary) -> str:
    """The rows that the cost is measured on."""
    held_out = isinstance(result, AlternativesSummary) or result.settings.holdout
    kind = "test row" if result.settings.test else "held-out row" if held_out else "row"
    return plural(result.settings.rows_reported, kind)


def swap_table(swaps: Sequence[SwapSet], rows: str) -> Grid:
    """For one model, on the `rows` that it is measured on."""
    labelled = any(is_known(row.gained_bad_rate) or is_known(row.lost_bad_rate) for row in swaps)
    records: list[Record] = [
        {
            "Group": row_name(row),
            "Gain": count_text(row.gained),
            "Lose": count_text(row.lost),
            "Of": f"{row.n:,}",
            "Bad rate of those who gain": percent(row.gained_bad_rate),
            "Bad rate of those who lose": percent(row.lost_bad_rate),
        }
        for row in swaps
    ]
    note = "These are the swap sets." + labelled * (
        " A bad rate is the share whose true outcome was unfavorable. A dash stands for a figure of "
        "nobody, or one that would give away a few people's outcomes."
    )
    return Grid.of(records, 4, f"Who gains and who loses the favorable outcome, on {rows}", note)


def cost_parts(repair: RepairSummary) -> Iterator[Part]:
    """The model's quality and each group's rate, before and after."""
    settings, (*measures, volume) = repair.settings, repair.performance
    if repair.lift_lost > MAX_LOSS:
        yield Paragraph("The repair loses over a third of the model's predictive power.", CAUTION)

    def line(name: str, row: Performance | RateChange) -> list[Cell]:
        moments = row.before, row.after, row.after_at_equal_volume
        return [name, *(_figure(repair, row, value) for value in moments)]

    rate = _rate_name(repair)
    lines = [line(_measure_name(row), row) for row in measures]
    lines += [[rate[0].upper() + rate[1:]], line("Everyone", volume)]
    lines += [line(f"{row_name(row)} ({row.n:,} people)", row) for row in repair.rates]
    title = f"Before and after, on {measured_on(repair)}"
    yield Grid(["", "Before", "After", "After, at equal volume"], lines, 4, title, _note(repair))
    yield swap_table(repair.swaps, measured_on(repair))
    if settings.keep_volume and settings.outcome is not None:
        yield Paragraph(
            "The new model's scores were shifted so that its own cut-off keeps the volume. Its "
            "probabilities are no longer calibrated."
        )


def _note(repair: RepairSummary) -> str:
    settings = repair.settings
    sentences = [
        f"At equal volume, the cut-off or the level is moved to keep the original {_rate_name(repair)}; "
        "the saved model keeps its own, and only that was audited. If the original model was trained on "
        "these rows, its figures flatter it."
    ]
    rates: list[RateChange | Performance] = [*repair.rates, repair.performance[2]]
    if not all(is_known(row.before) for row in rates):
        sentences.append("A dash stands for a figure that would give away a few people's outcomes.")
    if settings.holdout and not settings.test:
        sentences.append("Held-out rows are those that the repair did not learn from.")
    if is_known(repair.lift_lost):
        sentences.append("Predictive power is how much better than chance a model predicts.")
    if (blank := (settings.rows_rated or 0) - settings.rows_reported) > 0:
        sentences.append(f"The rates also count {plural(blank, 'row')} with no label.")
    return " ".join(sentences)


def price_table(repair: RepairSummary) -> Grid:
    """What each finding would cost to remove, if the repair worked that out."""
    tau = repair.before.settings.tau
    records: list[Record] = [
        {
            "Columns removed": ", ".join(row.columns),
            "Predictive power lost": percent(row.lift_lost),
            "Ratio after": ratio_text(row.ratio, tau),
            "Ratio before": ratio_text(row.ratio_before, tau),
            "Whose": "-" if row.group is None else pair_name(row),
        }
        for row in repair.prices
    ]
    return Grid.of(records, title="What removing each finding alone would cost and gain")


def frontier_parts(repair: RepairSummary) -> Iterator[Part]:
    """Only the figures of the models that would be saved, each at its own cut-off."""
    if not repair.frontier:
        return
    first = repair.performance[0]
    usable = [point for point in repair.frontier if not (point.constant or point.too_costly)]

    def line(point: FrontierPoint) -> list[Cell]:
        name, edits = _point_name(point), str(point.edits)
        if point not in usable:
            why = "decides alike for all" if point.constant else "costs too much"
            return [name, why, edits, "", ""]
        words = "-"
        if proxy := point.strongest_proxy:
            in_short = proxy if len(proxy) < 60 else "a larger part of the model"
            words = condition_words(proxy) or in_short
        quality = _figure(repair, first, _quality(point))
        return [name, quality, edits, words, figure(point.strongest_association)]

    proxy_columns = "Strongest proxy left", "Its association"
    yield Grid(
        ["Least association", _measure_name(first), "Edits", *proxy_columns],
        [line(point) for point in repair.frontier],
        title="Frontier: milder and stricter repairs",
        note="A lower limit on association counts weaker proxies too. To save one of these models, repair "
        "with its limit as --epsilon, and an --output.",
    )
    # Early releases kept each group's rate only at equal volume, which no saved model has.
    if all(point.rates for point in usable):
        yield from _frontier_rates(repair, usable)


def _frontier_rates(repair: RepairSummary, usable: list[FrontierPoint]) -> Iterator[Part]:
    """Each group's rate under each of the repairs that could be saved."""
    first, rate = repair.performance[0], _rate_name(repair)

    def level(point: FrontierPoint, row: RateChange) -> float:
        by_group = {str(group): value for group, value in point.rates[row.protected].items()}
        return by_group[str(row.group)]

    lines = [
        (row_name(row), [Point(_quality(point), level(point, row)) for point in usable])
        for row in repair.rates
    ]
    rows = [[name, *(_level(repair, point.y) for point in points)] for name, points in lines]
    header = ["Group", *map(_point_name, usable)]
    yield Grid(header, rows, title=f"Each group's {rate}, at each limit")
    decides = repair.settings.outcome is not None
    drawn = [(name, points) for name, points in lines if all(is_known(point.y) for point in points)]
    x, y = Axis(_measure_name(first), percent=decides), Axis(rate, percent=decides)
    yield Curves(drawn, x, y, f"Each group's {rate} under each of these repairs.")


def _point_name(point: FrontierPoint) -> str:
    return "original" if point.epsilon is None else f"{point.epsilon:g}"


def _measure_name(row: Performance) -> str:
    return _MEASURES.get(row.measure, row.measure.capitalize())


def _rate_name(repair: RepairSummary) -> str:
    if repair.settings.outcome is None:
        return "mean output"
    known = repair.before.settings.favorable is not None
    return "approval rate" if known else f"share with the outcome {quote(repair.settings.outcome)}"


def _level(repair: RepairSummary, value: float | None) -> str:
    return amount(value) if repair.settings.outcome is None else percent(value)


def _figure(repair: RepairSummary, row: Performance | RateChange, value: float) -> str:
    """A value of the measure that a row has."""
    is_score = isinstance(row, Performance) and row.measure in ("auc", "r2")
    return figure(value) if is_score else _level(repair, value)


def _quality(point: FrontierPoint) -> float:
    """A classifier's accuracy, or a regression's loss."""
    if point.classifier:
        return point.classifier.accuracy
    return point.regression.loss if point.regression else nan
