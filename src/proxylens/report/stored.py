"""Reading a result that this or an earlier release wrote."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from proxylens.errors import InputError
from proxylens.files import PathLike, read_text
from proxylens.groups.attribute import SMALL_GROUP
from proxylens.report.disclosure import disclose
from proxylens.report.rule_text import expression_of
from proxylens.results import KINDS, AnySummary
from proxylens.results.audit import AuditSettings
from proxylens.results.entries import Entries, RowReader, fields_of
from proxylens.results.record import FORMAT_VERSION
from proxylens.words import grouped

_TAU = 0.8
"""Before it was an option."""
_BEFORE_DISCLOSURE = (
    "proxylens {} wrote this result. It did not yet measure what carries each group's gap, nor withhold "
    "rare values, so a condition here may name a value that very few people have."
)
_LOW_REFERENCE = (
    "It is the reference, but has only {:.2f} of the highest rate, which flatters every ratio."
)
_FINDING = ("closest", "group", "reference", "balanced_association")
_FINDING_GAP = ("carried", "low", "high", "gap_p_value")
_SCORE = ("reference", "gap", "gap_low", "gap_high", "p_value", "mean_ratio")
_BY_COLUMNS = "proxylens cannot look inside this model, so only its columns were searched."


def read_stored(path: PathLike, what: str = "result") -> AnySummary:
    """`what` is the file's role, for a message."""
    entries = _entries_in(path, what)
    with blaming(path, what):
        return summary_from(entries)


@contextmanager
def blaming(path: PathLike, what: str = "result") -> Iterator[None]:
    """Take a failure to read or to draw a stored result as a sign that its file was changed."""
    try:
        yield
    except (
        ArithmeticError,
        AssertionError,
        AttributeError,
        LookupError,
        StopIteration,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(
            f"The {what} {path} lacks some entries, or has some that proxylens did not write. Give the "
            "file as --json wrote it."
        ) from error


def _entries_in(path: PathLike, what: str) -> Entries:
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


def summary_from(entries: Entries) -> AnySummary:
    """The typed summary of the JSON that any release wrote."""
    summary = RowReader(expression_of).row(KINDS[entries["result"]], _upgraded(entries))
    # These releases gave the rates of a group of any size.
    early = entries["proxylens_version"].startswith(("0.1.", "0.2."))
    has_rates = summary.result in ("audit", "impact", "repair")
    return disclose(summary, stored=True) if early and has_rates else summary


def _upgraded(stored: Entries) -> Entries:
    """With every entry of today's results. One that its release lacked is None or empty, never a guess."""
    version = stored["proxylens_version"]
    summary = _filled(stored, "created")
    for name in ("before", "after"):
        if name in summary:
            summary[name] = _audit(summary[name], version)
    match stored["result"]:
        case "audit":
            return _audit(summary, version)
        case "impact":
            return _impact(summary)
        case "repair":
            return _repair(summary)
        case "certificate":
            return summary | {"table": [_filled(row, "reference_n") for row in summary["table"]]}
        case "data_repair":
            return _filled(summary, changed=any(row["changed"] for row in summary["movement"]))
    return summary


def _filled(entries: Entries, *empty: str, **defaults: object) -> Entries:
    return dict.fromkeys(empty) | defaults | entries


def _audit(stored: Entries, version: str) -> Entries:
    tables = ("gap", "unjudged", "means", "intersections", "segments", "profiles")
    empty: Entries = {name: [] for name in tables}
    audit = _filled(stored, older_rules="acceptances" not in stored, **empty)
    settings = _filled(audit["settings"], tau=_TAU)
    unrecorded = [field.name for field in fields_of(AuditSettings) if field.name not in settings]
    audit["settings"] = _filled(settings, "gamma", "by", "label", unrecorded=unrecorded)
    by_columns = _BY_COLUMNS in audit["reason"] or None
    audit["model"] = _filled(audit["model"], "score_unit", by_columns=by_columns)
    audit["impact"] = audit["impact"] and _impact(audit["impact"])
    for name in ("findings", "accepted", "unconfirmed"):
        audit[name] = [_filled(row, *_FINDING, *_FINDING_GAP) for row in audit[name]]
    for name in ("findings", "accepted", "unconfirmed", "witnesses", "candidates"):
        audit[name] = list(map(_with_nodes, audit[name]))
    if audit["changes"]:
        audit["changes"] = [_filled(row, "helps", "helps_before") for row in audit["changes"]]
    if "gap" not in stored:
        audit["notes"] = [_BEFORE_DISCLOSURE.format(version), *audit["notes"]]
    return audit


def _with_nodes(row: Entries) -> Entries:
    """Before 0.5.0, a piece's `size` was its number of nodes."""
    return row if "nodes" in row else row | {"nodes": row["size"], "size": None}


def _impact(stored: Entries) -> Entries:
    impact = _filled(stored, older_rules="floors" not in stored)
    impact["settings"] = _filled(impact["settings"], "by", tau=_TAU)
    for name in ("table", "segments", "errors"):
        impact[name] = [_filled(row, effective_n=row["n"]) for row in impact[name]]
    if impact["older_rules"]:
        rows = [*impact["table"], *impact["segments"]]
        for table in grouped(rows, _table_of).values():
            _doubt_low_reference(table, impact["settings"]["tau"])
    # These had no sizes of their own, and it must be known which of their groups are small.
    sizes = {(row["protected"], row["group"]): row["n"] for row in impact["table"]}
    for name, lacking in (("scores", _SCORE), ("sweep", ("reference",))):
        known = ((row, sizes.get((row["protected"], row["group"]))) for row in impact[name])
        impact[name] = [_filled(row, *lacking, n=size, effective_n=size) for row, size in known]
    return impact


def _table_of(row: Entries) -> tuple[object, ...]:
    return row["protected"], row.get("segment"), row.get("threshold")


def _doubt_low_reference(table: list[Entries], tau: float) -> None:
    """Before 0.5.0 a named reference passed however badly it fared, and so did every ratio to it."""
    large = (row for row in table if (row["effective_n"] or 0) >= SMALL_GROUP)
    best = max((row["rate"] or 0 for row in large), default=0)
    for row in table:
        if (
            row["group"] == row["reference"]
            and row["rate"] is not None
            and row["rate"] < tau * best
        ):
            row.update(status="inconclusive", reason=_LOW_REFERENCE.format(row["rate"] / best))


def _repair(stored: Entries) -> Entries:
    repair = _filled(stored, "lift_lost", too_costly=False, prices=[])
    unknown = ("test", "keep_volume", "rows_rated", "threshold_at_equal_volume")
    repair["settings"] = _filled(repair["settings"], *unknown)
    repair["edits"] = [_edit(row) for row in repair["edits"]]
    if points := repair["frontier"]:
        repair["frontier"] = [_filled(point, too_costly=False, rates={}) for point in points]
    return repair


def _edit(row: Entries) -> Entries:
    """Up to 0.4.0, only its description said what kind of edit it was."""
    removes_columns = row["description"].startswith("Removed all use")
    return _filled(row, removes_columns=removes_columns or None)
