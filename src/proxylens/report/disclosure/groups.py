"""What may be shown of outcomes by group, in an impact and in a certificate."""

from collections import Counter
from collections.abc import Iterable

from proxylens.privacy import FEWEST_PEOPLE, FEWEST_ROWS
from proxylens.report.disclosure.columns import opened
from proxylens.report.disclosure.texts import Summary

_SIZE = ("name", "protected", "group", "segment", "cutoff", "threshold", "n", "effective_n")
_COMPARED = (
    "reference",
    "ratio",
    "ratio_low",
    "ratio_high",
    "p_value",
    "shortfall",
    "denial_odds_ratio",
    "above_median_ratio",
    "standardised_difference",
    "ratio_regressed",
    "ratio_regressed_low",
    "ratio_regressed_high",
    "gap",
    "gap_low",
    "gap_high",
    "gap_regressed",
    "mean_ratio",
)
_TOO_FEW = f"A group of under {FEWEST_PEOPLE} people shows only its size."
_REFERENCE_TOO_FEW = f"The reference group has under {FEWEST_PEOPLE} people, so no ratio is shown."
Group = tuple[object, ...]


def shown_impact(whole: Summary) -> Summary:
    """New York City's tables stay whole: 6 RCNY 5-301 asks for every category's rate."""
    summary, redactor = opened(whole)
    small = _small(whole["table"])
    summary["stratified"] = [_row(row, small) for row in whole["stratified"]]
    # Blank scores or labels can leave fewer of a group in one table than in another.
    for table in ("table", "scores", "sweep", "errors"):
        summary[table] = shown_rows(whole[table])
    if "pairs" in whole:
        summary["pairs"] = shown_rows(whole["pairs"])
    summary["adjusted"] = [
        row
        for row in whole["adjusted"]
        if not is_small(row) and (row["protected"], row["reference"]) not in small
    ]
    summary["sweep"] = _with_overall_rates(summary["sweep"])
    summary["segments"], rare = _segments(whole["segments"])
    summary["rests_on_withheld"] = _gives_verdict(whole) and not _gives_verdict(summary)
    notes = list(summary["notes"])
    if rare:
        notes.append(
            f"Segments of under {FEWEST_ROWS} people, which count toward the verdict and the "
            f"common ratio but are not named: {rare:,}."
        )
    return summary | {"notes": redactor.notes(notes)}


def shown_rows(rows: list[Summary]) -> list[Summary]:
    """For any table with one row for each group."""
    small = _small(rows)
    return [_row(row, small) for row in rows]


def shown_certificate(whole: Summary) -> Summary:
    summary, redactor = opened(whole)
    hidden = {
        _group(row) for row in whole["table"] if min(row["n"], row["reference_n"]) < FEWEST_PEOPLE
    }
    summary["table"] = [
        _size_only(row) | {key: row[key] for key in ("reference", "status")}
        if _group(row) in hidden
        else row
        for row in whole["table"]
    ]
    summary["predictors"] = [row for row in whole["predictors"] if _group(row) not in hidden]
    # How well a rare column guesses the group would tell the group of its few rows.
    rare = redactor.census.rare_columns
    summary["leaks"] = [row for row in whole["leaks"] if row["column"] not in rare]
    worst = next(row for row in whole["table"] if _is_worst(row, whole))
    if _group(worst) in hidden:
        summary |= dict.fromkeys(("ber", "beta", "ber_threshold", "ratio_bound"))
    return summary | {"notes": redactor.notes(summary["notes"])}


def _gives_verdict(impact: Summary) -> bool:
    """Whether some row has the status that the whole has."""
    rows = [*impact["table"], *impact["stratified"], *impact["segments"]]
    return any(row["status"] == impact["verdict"] for row in rows)


def _is_worst(row: Summary, certificate: Summary) -> bool:
    return (row["ber"], row["beta"]) == (certificate["ber"], certificate["beta"])


def _people(row: Summary) -> float:
    """A sum of weights is no count of people, so a table that can have weights gives another."""
    # The slack keeps rounding from deciding.
    return row["effective_n" if "effective_n" in row else "n"] + 1e-9


def is_small(row: Summary) -> bool:
    """Whether a row of rates is about too few people to be shown."""
    return _people(row) < FEWEST_PEOPLE


def _group(row: Summary) -> Group:
    return row["protected"], row["group"]


def _small(rows: Iterable[Summary]) -> set[Group]:
    return {_group(row) for row in rows if is_small(row)}


def _size_only(row: Summary) -> Summary:
    shown = {key: value if key in _SIZE else None for key, value in row.items()}
    return shown | {"reason": _TOO_FEW} if "reason" in row else shown


def _row(row: Summary, small: set[Group]) -> Summary:
    """A ratio to a small group would give that group's rate away."""
    if _group(row) in small:
        return _size_only(row)
    if (row["protected"], row.get("reference")) not in small:
        return row
    shown = row | {key: None for key in _COMPARED if key in row}
    return shown | {"reason": _REFERENCE_TOO_FEW} if "reason" in row else shown


def _with_overall_rates(sweep: list[Summary]) -> list[Summary]:
    """Overall rates without the small groups, whose scores would otherwise follow by subtraction."""
    affected = {name for name, _ in _small(sweep)}
    people: Counter[Group] = Counter()
    selected: Counter[Group] = Counter()
    for row in sweep:
        if row["rate"] is not None:
            people[row["protected"], row["cutoff"]] += row["n"]
            selected[row["protected"], row["cutoff"]] += row["n"] * row["rate"]
    shown = []
    for row in sweep:
        key = row["protected"], row["cutoff"]
        if row["protected"] in affected and row["rate"] is not None:
            shown.append(row | {"overall_rate": selected[key] / people[key]})
        else:
            shown.append(row)
    return shown


def _segments(rows: list[Summary]) -> tuple[list[Summary], int]:
    """The rows that may be shown, and how many segments are rare.

    The groups in a rare segment, such as a postcode with one resident, are not even listed.
    """
    tables: dict[Group, list[Summary]] = {}
    for row in rows:
        tables.setdefault((row["protected"], row["segment"], row.get("threshold")), []).append(row)
    shown, rare = [], set()
    for (_, segment, _), table in tables.items():
        if sum(map(_people, table)) < FEWEST_ROWS:
            rare.add(segment)
        else:
            small = _small(table)
            shown += [_row(row, small) for row in table]
    return shown, len(rare)
