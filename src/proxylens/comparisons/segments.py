"""Ratios in each segment, and the common ratio among people of the same segment."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from proxylens.comparisons import proportions
from proxylens.comparisons.proportions import ALPHA, Rate
from proxylens.comparisons.ratios import Yardstick, compare, count_of_tests, status_of
from proxylens.comparisons.references import highest, reference_in_segment
from proxylens.comparisons.sums import Amounts, Selection
from proxylens.groups.membership import Groups
from proxylens.results.impact import Ratio, StratifiedRatio
from proxylens.results.record import Scope
from proxylens.text import Label, say
from proxylens.words import group_name


def compare_in_segments(
    groups: Groups, sums: Mapping[Label, Selection | Amounts], yardstick: Yardstick, sign: int = 1
) -> list[Ratio]:
    """The table of ratios in each segment. `yardstick` is the whole table's, `sign` as for `Mean`."""
    rows = []
    for label, selection in sums.items():
        scope = Scope(label, yardstick.scope.threshold, segmented=True)
        rows += compare_in_part(
            groups, selection, replace(yardstick.shared(len(sums)), scope=scope), sign
        )
    return rows


def compare_in_part(
    groups: Groups, sums: Selection | Amounts, yardstick: Yardstick, sign: int = 1
) -> list[Ratio]:
    """The ratios in a segment or at a stage, where the yardstick's reference may have too few rows."""
    rates = sums.rates if isinstance(sums, Selection) else sums.means(sign)
    reference = reference_in_segment(groups, rates, yardstick.reference)  # type: ignore[type-var]
    rows = compare(groups, rates, replace(yardstick, reference=reference), sums.regressed)  # type: ignore[type-var]
    overall = group_name(groups.name, yardstick.reference.group)
    reason = say("It is the reference here, since {} has too few rows.", overall)
    return [
        replace(row, reason=row.reason or reason)
        if row.group == reference.group != yardstick.reference.group
        else row
        for row in rows
    ]


def compare_across_segments(
    groups: Groups, segments: Sequence[Sequence[Rate]], yardstick: Yardstick
) -> list[StratifiedRatio]:
    """Each group against the reference, among people in the same segment.

    Another group can do best within segments. A group that fails against that one has a row for it too.
    With a named reference, only that group can, and its row is inconclusive.
    """
    if not segments:
        return []
    reference, best = groups.labels.index(yardstick.reference.group), highest(_pooled(segments))
    rows = _common_ratios(groups, segments, reference, yardstick)
    if best == reference:
        return rows
    settled = {row.group for row in rows if row.status == "found"}
    others = _common_ratios(groups, segments, best, yardstick)
    others = [row for row in others if row.status == "found" and row.group not in settled]
    group, named = yardstick.reference
    hidden = [replace(row, status="inconclusive") for row in others if row.group == group]
    return rows + (hidden if named else others)


def _common_ratios(
    groups: Groups, segments: Sequence[Sequence[Rate]], reference: int, yardstick: Yardstick
) -> list[StratifiedRatio]:
    """Mantel and Haenszel's ratio of each other group to this one."""
    tests = count_of_tests(len(groups.labels), yardstick.reference.named) * yardstick.tables
    rows = []
    for group, label in enumerate(groups.labels):
        if group == reference:
            continue
        pairs = [(rates[group], rates[reference]) for rates in segments]
        pairs = [(rate, other) for rate, other in pairs if rate.n and other.n]
        ratio, low, high, p_value = proportions.stratified(pairs, ALPHA / tests)
        p_value = min(p_value * tests, 1.0)
        rows.append(
            StratifiedRatio(
                protected=groups.name,
                group=label,
                reference=groups.labels[reference],
                scope=yardstick.scope,
                segments=len(pairs),
                ratio=ratio,
                ratio_low=low,
                ratio_high=high,
                p_value=p_value,
                status=status_of(ratio, ratio < yardstick.tau - 1e-12, p_value),
            )
        )
    return rows


def fails_within(segments: Sequence[Sequence[Rate]], yardstick: Yardstick, groups: int) -> bool:
    """Whether the first of two groups, out of so many, fails against the second within segments."""
    tests = count_of_tests(groups, yardstick.reference.named) * yardstick.tables
    ratio, _, _, p_value = proportions.stratified(
        [(first, second) for first, second in segments], ALPHA
    )
    return status_of(ratio, ratio < yardstick.tau - 1e-12, p_value * tests) == "found"


def _pooled(segments: Sequence[Sequence[Rate]]) -> list[Rate]:
    """For each group, those selected over the number that its segments' rates would give it."""
    pooled = [sum(r.selected for r in rates) / (sum(r.n for r in rates) or 1) for rates in segments]
    return [
        Rate(
            sum(rate.n * overall for rate, overall in zip(of_group, pooled, strict=True)),
            sum(rate.selected for rate in of_group),
            sum(rate.effective for rate in of_group),
        )
        for of_group in zip(*segments, strict=True)
    ]
