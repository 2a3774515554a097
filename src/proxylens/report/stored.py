"""Reading a result that this or an earlier release wrote."""

import json
from typing import Any

from proxylens.errors import InputError
from proxylens.files import PathLike, read_text
from proxylens.report.disclosure.groups import is_small, shown_rows
from proxylens.report.result import FORMAT_VERSION
from proxylens.words import Summary, grouped

_TAU = 0.8
"""Before it was an option."""
_BEFORE_DISCLOSURE = (
    "proxylens {} wrote this result. It did not yet measure what carries each group's gap, nor withhold "
    "rare values, so a condition here may name a value that very few people have."
)
_FINDING = (
    "closest",
    "group",
    "reference",
    "carried",
    "low",
    "high",
    "balanced_association",
    "gap_p_value",
)
_SCORE = ("reference", "gap", "gap_low", "gap_high", "p_value", "mean_ratio")


def read_stored(path: PathLike, what: str = "result") -> Summary:
    """The file's entries. It is refused unless it has those by which a result is known."""
    text = read_text(path, what)
    try:
        stored = json.loads(text, parse_constant=_refuse)
        later = stored["format_version"] > FORMAT_VERSION
        known = {"result", "verdict", "proxylens_version"} <= stored.keys()
    except (ValueError, LookupError, TypeError, RecursionError):
        later = known = False
    if later:
        raise InputError(f"A later proxylens wrote {path}. Upgrade to read it.")
    if not known:
        raise InputError(f"The {what} {path} is not a whole result. Give a file that --json wrote.")
    return stored


def _refuse(constant: str) -> None:
    raise ValueError(f"No result holds {constant}.")


def upgraded(stored: Summary) -> Summary:
    """With every entry that a view reads. One that its release lacked is None or empty, never a guess."""
    kind, summary = stored["result"], _filled(stored, "created")
    if kind == "impact":
        return _impact(summary)
    if kind == "repair":
        summary = _repair(summary)
    if kind == "audit":
        return _audit(summary, stored["proxylens_version"])
    audits = [key for key in ("before", "after") if key in summary]
    return summary | {key: _audit(summary[key], stored["proxylens_version"]) for key in audits}


def _filled(entries: Summary, *empty: str, **defaults: Any) -> Summary:
    return dict.fromkeys(empty) | defaults | entries


def _audit(stored: Summary, version: str) -> Summary:
    tables = ("gap", "unjudged", "means", "intersections", "segments", "unlisted", "profiles")
    audit = _filled(stored, "ratio_changes", **{name: [] for name in tables})
    audit["settings"] = _filled(audit["settings"], "gamma", "by", "label", tau=_TAU)
    audit["model"] = _filled(audit["model"], "score_unit")
    audit["impact"] = audit["impact"] and _impact(audit["impact"])
    for name in ("findings", "accepted", "unconfirmed"):
        audit[name] = [_filled(row, *_FINDING) for row in audit[name]]
    audit["changes"] = audit["changes"] and [
        _filled(r, "helps", "helps_before") for r in audit["changes"]
    ]
    if "gap" not in stored:
        audit["notes"] = [_BEFORE_DISCLOSURE.format(version), *audit["notes"]]
    return audit


def _impact(stored: Summary) -> Summary:
    impact = _filled(stored, adjusted=[], segments_not_judged=[], rests_on_withheld=False)
    impact["settings"] = _filled(impact["settings"], "by", tau=_TAU)
    impact["scores"] = [_filled(row, *_SCORE) for row in impact["scores"]]
    if "rests_on_withheld" not in stored:
        impact |= _without_small_groups(impact)
    return impact


def _without_small_groups(impact: Summary) -> Summary:
    """Early releases gave the rates of a group of any size."""
    segments = grouped(impact["segments"], lambda row: row["segment"]).values()
    table = shown_rows(impact["table"])
    small = {(row["protected"], row["group"]) for row in table if row["status"] is None}
    return {
        "table": table,
        "segments": [row for rows in segments for row in shown_rows(rows)],
        "rests_on_withheld": all(row["status"] != impact["verdict"] for row in table)
        and bool(small),
    } | {
        name: [row for row in impact[name] if (row["protected"], row["group"]) not in small]
        for name in ("stratified", "scores", "sweep", "errors")
    }


def _repair(stored: Summary) -> Summary:
    repair = _filled(stored, "lift_lost", too_costly=False, prices=[])
    unknown = ("test", "keep_volume", "rows_rated", "threshold_at_equal_volume")
    repair["settings"] = _filled(repair["settings"], *unknown)
    repair["rates"] = [row for row in repair["rates"] if not is_small(row)]
    repair["frontier"] = repair["frontier"] and [
        _filled(one, too_costly=False) for one in repair["frontier"]
    ]
    return repair
