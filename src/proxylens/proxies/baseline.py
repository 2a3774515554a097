"""What has changed since an earlier audit. Findings are matched by their attribute and columns."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from proxylens.errors import InputError
from proxylens.files import PathLike
from proxylens.privacy import Census
from proxylens.proxies.result import Audit
from proxylens.report.result import records, table_of
from proxylens.report.stored import read_stored
from proxylens.tables.spellings import listed

CHANGE_COLUMNS = (
    "change",
    "protected",
    "columns",
    "expression",
    "association_before",
    "association",
    "influence_before",
    "influence",
    "helps_before",
    "helps",
)
RATIO_COLUMNS = ("protected", "group", "reference_before", "reference", "ratio_before", "ratio")
_ORDER = ("new", "helps another", "stronger", "not audited", "gone", "weaker", "same")
_MEASURES = ("association", "influence")
_NOTABLE = 1.1
_COMPARED = ("epsilon", "delta", "mode", "threshold", "by", "weights")
Row = dict[str, Any]


def read_baseline(path: PathLike) -> Row:
    """An earlier audit, or the last audit of an earlier repair."""
    stored = read_stored(path, "baseline")
    try:
        audit = stored["after"] if stored["result"] == "repair" else stored
        return {
            "path": Path(path),
            "levels": _levels(audit["findings"], audit["witnesses"]),
            "settings": {key: audit["settings"].get(key) for key in _COMPARED},
            "attributes": _searched(audit),
            "ratios": _ratios((audit["impact"] or {}).get("table", ())),
        }
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"The baseline {path} is not a whole result of audit --json.") from error


def _searched(audit: Row) -> list[str]:
    """The names of a summary's attributes and of their pairs."""
    return [one["name"] for one in (*audit["attributes"], *audit.get("intersections", ()))]


def compared(result: Audit, baseline: Row) -> Audit:
    """The result, with its `changes` since the baseline."""
    rows, notes = _changes(
        _with_real_names(baseline, result._census),
        records(result.findings),
        records(result.witnesses),
        result._facts["settings"],
        _searched(result._facts),
    )
    return replace(
        result,
        changes=table_of(rows, CHANGE_COLUMNS),
        ratio_changes=table_of(_ratio_changes(baseline["ratios"], result), RATIO_COLUMNS),
        notes=result.notes + notes,
        _inputs=(*result._inputs, baseline["path"]),
    )


def _ratios(rows: Sequence[Row]) -> dict[tuple[Any, ...], Row]:
    """From an impact's table."""
    return {
        (row["protected"], row["group"], row.get("threshold")): {
            "reference_before": row["reference"],
            "ratio_before": math.nan if row["ratio"] is None else float(row["ratio"]),
        }
        for row in rows
    }


def _ratio_changes(before: dict[tuple[Any, ...], Row], result: Audit) -> list[Row]:
    """For the groups that both audits have a rate for."""
    rows = records(result.impact.table) if result.impact else []
    return [
        {name: row[name] for name in row if name in (*RATIO_COLUMNS, "threshold")} | before[key]
        for row in rows
        if (key := (row["protected"], row["group"], row.get("threshold"))) in before
    ]


def _with_real_names(baseline: Row, census: Census) -> Row:
    """A stored audit gives a rare column by its position, which is looked up in this audit's data."""
    names = {shown: name for name, shown in census.rare_columns.items()}
    levels = {
        (protected, *(names.get(column, column) for column in columns)): level
        for (protected, *columns), level in baseline["levels"].items()
    }
    return baseline | {"levels": levels}


def _levels(findings: Sequence[Row], witnesses: Sequence[Row]) -> dict[tuple[Any, ...], Row]:
    """Each finding at its strongest, since retraining changes which piece leads it."""
    levels = {
        (row["protected"], *row["columns"]): {
            "expression": row["expression"],
            "association": 0.0,
            "influence": 0.0,
            "helps": row["helps"],
            "segment": row.get("segment"),
            "threshold": row.get("threshold"),
        }
        for row in reversed(findings)
    }
    for row in witnesses:
        if level := levels.get((row["protected"], *row["columns"])):
            level.update({key: max(level[key], row[key]) for key in _MEASURES})
    return dict(reversed(levels.items()))


def _changes(
    baseline: Row,
    findings: Sequence[Row],
    witnesses: Sequence[Row],
    settings: Row,
    attributes: Sequence[str],
) -> tuple[list[Row], list[str]]:
    """A row for each finding of either audit, and notes on what makes the two hard to compare."""
    old, new, rows = baseline["levels"], _levels(findings, witnesses), []
    absent = dict.fromkeys(_MEASURES, math.nan)
    for key in new | old:
        before, now = old.get(key, absent), new.get(key, absent)
        change = _change(old.get(key), new.get(key))
        if key[0] not in attributes or (
            change == "gone" and _looked_away(before, baseline, settings)
        ):
            change = "not audited"
        figures = (one[name] for name in absent for one in (before, now))
        rows.append(
            dict(
                zip(
                    CHANGE_COLUMNS,
                    (
                        change,
                        key[0],
                        key[1:],
                        (before | now)["expression"],
                        *figures,
                        before.get("helps"),
                        now.get("helps"),
                    ),
                    strict=True,
                )
            )
        )
    notes = [
        f"The baseline had {key} {baseline['settings'][key]}, so a change may be due to that."
        for key in _COMPARED
        if baseline["settings"][key] != settings[key]
    ]
    notes += [
        f"The baseline did not audit {name}."
        for name in attributes
        if name not in baseline["attributes"]
    ]
    notes += [
        f"The baseline also audited {name}, which this audit does not."
        for name in baseline["attributes"]
        if name not in attributes
    ]
    return sorted(rows, key=lambda row: _ORDER.index(row["change"])), notes


def _looked_away(before: Row, baseline: Row, settings: Row) -> bool:
    """Whether an earlier finding was in a segment, or at one of several thresholds, that is now left out."""
    if before["segment"] is not None and baseline["settings"]["by"] != settings["by"]:
        return True
    return before["threshold"] not in (None, *listed(settings["threshold"]))


def _change(before: Row | None, now: Row | None) -> str:
    if before is None:
        return "new"
    if now is None:
        return "gone"
    if None not in (before["helps"], now["helps"]) and before["helps"] != now["helps"]:
        return "helps another"
    if any(now[name] > _NOTABLE * before[name] for name in _MEASURES):
        return "stronger"
    if any(_NOTABLE * now[name] < before[name] for name in _MEASURES):
        return "weaker"
    return "same"
