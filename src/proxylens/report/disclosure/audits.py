"""What may be shown of a model's pieces, in an audit and in a repair."""

from collections import Counter

from proxylens.privacy import FEWEST_PEOPLE, FEWEST_ROWS
from proxylens.report.disclosure.columns import opened
from proxylens.report.disclosure.groups import is_small, shown_impact, shown_rows
from proxylens.report.disclosure.profiles import shown_profiles
from proxylens.report.disclosure.texts import Redactor, Summary

_FINDINGS = ("findings", "accepted", "unconfirmed")
_BY_GROUP = ("proxy_for", "shares", "helps", "group", "carried", "low", "high", "carried_regressed")


def shown_audit(whole: Summary) -> Summary:
    """A rare piece is only counted, unless the verdict rests on it or it is the model itself."""
    summary, redactor = opened(whole)
    rare = {key for key, rows in summary.pop("singled_out").items() if rows < FEWEST_ROWS}
    needed = {
        piece_key(row)
        for row in summary["candidates"]
        if row["status"] != "clear" or row["kind"] == "model"
    }
    unlisted = rare - needed
    sizes = {
        (one["name"], one.get("segment")): {
            group["group"]: group["rows"] for group in one["groups"]
        }
        for one in (*summary["attributes"], *summary["intersections"], *summary["segments"])
    }

    def piece(row: Summary) -> Summary:
        shown = _with_texts(row, redactor)
        # An id is a hash of the piece's text, so a name could be guessed from it.
        shown["parts"] = [
            one for one in row["parts"] if piece_key(row | {"id": one}) not in unlisted
        ]
        if piece_key(row) in rare:
            return shown | {key: None for key in _BY_GROUP if key in row}
        if row.get("shares"):
            shown["shares"] = _shares(row["shares"], sizes[row["protected"], row.get("segment")])
        return shown

    candidates = summary["candidates"]
    summary["unlisted"] = _counted(
        [row for row in candidates if piece_key(row) in unlisted], redactor
    )
    for table in (*_FINDINGS, "witnesses", "candidates"):
        summary[table] = [piece(row) for row in summary[table] if piece_key(row) not in unlisted]
    # Whose gap a rare column carries would tell the group of the few who have it.
    summary["gap"] = [r for r in summary["gap"] if r["column"] not in redactor.census.rare_columns]
    summary["profiles"] = shown_profiles(summary["profiles"], redactor.census)
    summary["unjudged"] = [
        row | {"drivers": redactor.columns(row["drivers"])}
        for row in summary["unjudged"]
        if min(
            sizes[row["protected"], row.get("segment")][row[side]]
            for side in ("group", "reference")
        )
        >= FEWEST_PEOPLE
    ]
    segments = dict.fromkeys(row.get("segment") for row in whole["means"])
    summary["means"] = [
        shown
        for one in segments
        for shown in shown_rows([r for r in whole["means"] if r.get("segment") == one])
    ]
    if summary["changes"]:
        hidden = {
            (r["protected"], *r["columns"]) for r in whole["findings"] if piece_key(r) in rare
        }
        summary["changes"] = [
            _with_texts(row, redactor)
            | ({"helps": None} if (row["protected"], *row["columns"]) in hidden else {})
            for row in summary["changes"]
        ]
    if summary["ratio_changes"]:
        small = {
            (row["protected"], row["group"]) for row in whole["impact"]["table"] if is_small(row)
        }
        summary["ratio_changes"] = [
            row
            for row in summary["ratio_changes"]
            if small.isdisjoint((row["protected"], row[side]) for side in ("group", "reference"))
        ]
    summary["model"] = summary["model"] | {"columns": redactor.columns(summary["model"]["columns"])}
    summary["reason"] = redactor.prose(summary["reason"])
    summary["impact"] = summary["impact"] and shown_impact(summary["impact"])
    return summary | {"notes": redactor.notes(summary["notes"])}


def shown_repair(whole: Summary) -> Summary:
    """The rates of a group with too few held-out rows are left out."""
    summary, redactor = dict(whole), Redactor(whole["before"]["census"])
    summary["edits"] = [
        _with_texts(row, redactor) | {"description": redactor.edit(row["description"])}
        for row in whole["edits"]
    ]
    summary["rates"] = [row for row in whole["rates"] if not is_small(row)]
    known = {(row["protected"], row["group"]) for row in summary["rates"]}
    summary["prices"] = []
    for row in whole["prices"]:
        enough = known >= {(row["protected"], row[side]) for side in ("group", "reference")}
        common = redactor.census.rare_columns.keys().isdisjoint(row["columns"])
        withheld = () if enough and common else ("group", "reference", "ratio_before", "ratio")
        summary["prices"].append(_with_texts(row, redactor) | dict.fromkeys(withheld))
    if whole["frontier"]:
        summary["frontier"] = [_point(row, summary["rates"], redactor) for row in whole["frontier"]]
    return summary | {key: shown_audit(whole[key]) for key in ("before", "after")}


def shown_alternatives(whole: Summary) -> Summary:
    redactor = Redactor(whole["before"]["census"])
    tables: dict[tuple[object, ...], list[Summary]] = {}
    for row in whole["ratios"]:
        tables.setdefault((row["name"], row.get("segment")), []).append(row)
    return whole | {
        "table": [
            row | {"columns_removed": redactor.columns(row["columns_removed"])}
            for row in whole["table"]
        ],
        "ratios": [row for table in tables.values() for row in shown_rows(table)],
        "before": shown_audit(whole["before"]),
    }


def piece_key(row: Summary) -> tuple[object, ...]:
    """A piece in one search."""
    return row["protected"], row.get("segment"), row.get("threshold"), row["id"]


def _with_texts(row: Summary, redactor: Redactor) -> Summary:
    shown = row | {"columns": redactor.columns(row["columns"])}
    for key in ("expression", "marker"):
        if isinstance(row.get(key), str):
            shown[key] = redactor.rule(row[key])
    if isinstance(closest := row.get("closest"), dict):
        shown["closest"] = closest | {"expression": redactor.rule(closest["expression"])}
    return shown


def _shares(shares: Summary, sizes: Summary) -> Summary | None:
    """A marker's share of each group, unless it holds for only a few rows, or for all but a few."""
    marked = round(sum(share * sizes[group] for group, share in shares.items()))
    if min(marked, sum(sizes.values()) - marked) < FEWEST_ROWS:
        return None
    return {
        group: share if sizes[group] >= FEWEST_PEOPLE else None for group, share in shares.items()
    }


def _counted(rows: list[Summary], redactor: Redactor) -> list[Summary]:
    """How many pieces read each column. Rare columns are counted together."""
    pieces: Counter[str] = Counter()
    for columns in {row["id"]: row["columns"] for row in rows}.values():
        rare = redactor.census.rare_columns
        pieces.update(sorted({"rare columns" if name in rare else name for name in columns}))
    return [{"column": name, "pieces": count} for name, count in pieces.most_common()]


def _point(point: Summary, rates: list[Summary], redactor: Redactor) -> Summary:
    levels: dict[str, Summary] = {"rates": {}, "rates_at_equal_volume": {}}
    for row in rates:
        for key, shown in levels.items():
            level = point[key][row["protected"]][row["group"]]
            shown.setdefault(row["protected"], {})[row["group"]] = level
    proxy = point["strongest_proxy"]
    return point | {
        **levels,
        "strongest_proxy": redactor.rule(proxy) if isinstance(proxy, str) else None,
    }
