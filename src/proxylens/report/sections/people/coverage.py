"""Who the overall ratios do not speak for: groups within pairs of attributes, and rows with no group."""

from collections.abc import Iterator

from proxylens.report.parts import CAUTION, OnPage, Paragraph, Part, Table, rows_of
from proxylens.report.sections.people.ratios import Ratios, size_title
from proxylens.words import Summary, count_text, percent, place_text, plural, row_name, tau_text

_MANY_LEFT_OUT = 0.2


def _pairs(impact: Summary) -> Ratios:
    return Ratios(impact.get("pairs") or [], impact["settings"]["tau"])


def pair_sentences(impact: Summary) -> list[str]:
    """For a headline: the ratios that fail where two attributes are taken together."""
    pairs = _pairs(impact)
    if not pairs.under:
        return []
    worst, count = pairs.under[0], len(pairs.under)
    doubt = "" if worst["status"] == "found" else ", which could be chance"
    return [
        f"With two attributes together, {plural(count, 'ratio')} {'is' if count == 1 else 'are'} under "
        f"{tau_text(pairs.tau)}, such as {pairs.text(worst)} for {row_name(worst)} against "
        f"{row_name(worst, 'reference')}{place_text(worst)}{doubt}."
    ]


def pair_parts(impact: Summary) -> Iterator[Part]:
    """The groups under the limit are shown, and the others are folded away."""
    pairs = _pairs(impact)

    def table(rows: list[Summary], title: str) -> Table:
        header = ["Group", "Ratio", "Result", "Against", "Rate", size_title(rows)]
        lines = rows_of(
            [
                row_name(row) + place_text(row),
                pairs.text(row),
                pairs.status(row),
                row_name(row, "reference"),
                percent(row["rate"]),
                count_text(row["n"]),
            ]
            for row in rows
        )
        return Table(header, lines, title=title)

    if pairs.under:
        yield table(pairs.under, "Two attributes together: the groups under the limit")
    if rest := [row for row in pairs.rows if row not in pairs.under]:
        words = f"{plural(len(rest), 'group')} of two attributes together, not under the limit"
        yield OnPage([table(rest, "")], words, f"The page has {words}.")


def left_out_parts(impact: Summary) -> Iterator[Part]:
    """A ratio says little if many people are in none of its groups."""
    for one in impact["attributes"]:
        if rows := one["rows_without_group"]:
            # With a table of counts, these are people and the table's size is in rows.
            counted = impact["settings"].get("counts")
            own = (row for row in impact["table"] if row["protected"] == one["name"])
            sizes = {row["group"]: row["n"] for row in own}
            total = rows + sum(sizes.values()) if counted else impact["data"]["rows"]
            people = f"{rows:,} people ({percent(rows / total)})"
            words = f"{people} have no {one['name']}, and are in none of its rates."
            yield Paragraph(words, CAUTION if rows >= _MANY_LEFT_OUT * total else None)
