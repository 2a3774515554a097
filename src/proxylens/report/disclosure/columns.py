"""What may be shown of the results that have a row for each column."""

from proxylens.privacy import Census
from proxylens.report.disclosure.texts import Redactor, Summary


def opened(summary: Summary) -> tuple[Summary, Redactor]:
    """A copy of a summary without its census, and a redactor for that census."""
    rest = dict(summary)
    return rest, Redactor(rest.pop("census", Census()))


def shown_data_repair(whole: Summary) -> Summary:
    summary, redactor = opened(whole)
    summary["movement"] = _renamed(summary["movement"], "column", redactor)
    return summary | {"notes": redactor.notes(summary["notes"])}


def shown_influence(whole: Summary) -> Summary:
    summary, redactor = opened(whole)
    summary["model"] = summary["model"] | {"columns": redactor.columns(summary["model"]["columns"])}
    for table in ("table", "curves"):
        summary[table] = _renamed(summary[table], "feature", redactor)
    return summary | {"notes": redactor.notes(summary["notes"])}


def _renamed(rows: list[Summary], key: str, redactor: Redactor) -> list[Summary]:
    return [row | {key: redactor.column(row[key])} for row in rows]
