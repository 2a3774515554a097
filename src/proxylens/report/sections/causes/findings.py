"""What causes it: each finding as a card, with a picture of its columns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from proxylens.errors import quote
from proxylens.report.parts import (
    Card,
    Code,
    Facts,
    Lines,
    Link,
    OnPage,
    Paragraph,
    Part,
    Status,
    Words,
    spaced,
)
from proxylens.report.sections.causes.conditions import condition_words, high_term_words
from proxylens.report.sections.causes.profiles import points_sentences, profile_tables
from proxylens.report.sections.causes.units import gap_size, gap_subject
from proxylens.report.sections.people.ratios import Ratios
from proxylens.text import joined
from proxylens.words import (
    Summary,
    figure,
    group_name,
    p_text,
    percent,
    place_text,
    plural,
    row_name,
    some_of,
)

STATUSES = {
    "witness": Status("Proxy", "fails"),
    "unconfirmed": Status("Not confirmed", "caution"),
    "accepted": Status("Accepted"),
}
_IN_TERMINAL = 10
_LISTED_VALUES, _NAMED_COLUMNS, _NAMED_GROUPS = 5, 4, 5
_LARGE_GROUP = 30
_KINDS = {
    "guard": "a condition",
    "branch": "a branch",
    "term": "a term",
    "sum": "a sum of terms or trees",
    "model": "the whole model",
    "column": "all use of one column",
    "joint": "several weaker parts together",
    "set": "several columns together",
}


@dataclass(frozen=True)
class Finding:
    """A row of an audit's `findings`, `unconfirmed` or `accepted`, with its number in a report."""

    number: int
    row: Summary
    audit: Summary

    @property
    def anchor(self) -> str:
        return f"finding-{self.number}"

    @property
    def link(self) -> Link:
        return Link(f"finding {self.number}", self.anchor)

    @property
    def status(self) -> Status:
        if not self.row["direct"]:
            return STATUSES[self.row["status"]]
        if self.row["status"] == "accepted":
            return Status("Direct use, accepted", "caution")
        return Status("Direct use", "fails")

    @property
    def short_name(self) -> str:
        columns = self.row["columns"]
        return (
            f"{len(columns)} columns together"
            if len(columns) > 2
            else joined(columns) or "the model"
        )

    @property
    def claim(self) -> str:
        row, columns = self.row, self.row["columns"]
        attribute, several = row["protected"], len(columns) > 1
        subject = some_of(columns, _NAMED_COLUMNS) + (" together" if several else "")
        if row["direct"]:
            through = "" if columns == [attribute] else f", through {joined(columns)}"
            return f"The model reads {attribute} directly{through}{place_text(row)}"
        stands = "may stand" if row["status"] == "unconfirmed" else "stand" if several else "stands"
        return f"{subject or 'The model'} {stands} in for {attribute}{place_text(row)}"

    @property
    def carried(self) -> str | None:
        """Continues a sentence whose subject is its columns. None if it has no gap to speak of."""
        row = self.row
        if row["carried"] is None or row["low"] <= 0 <= row["high"]:
            return None
        size = gap_size(abs(row["carried"]), self.audit)
        if (other := row.get("carried_regressed")) is not None:
            size += (
                f" (by regression, {gap_size(other if row['carried'] > 0 else -other, self.audit)})"
            )
        group, reference = row_name(row), row_name(row, "reference")
        if self.audit["settings"]["favorable"] is None:
            side = "lower" if row["carried"] > 0 else "higher"
            return f"a gap of {size} in {gap_subject(self.audit)}: {side} for {group} than for {reference}"
        side = "against" if row["carried"] > 0 else "in favor of"
        return f"a gap of {size} {side} {group}, compared with {reference}"

    def card(self) -> Card:
        row = self.row
        sentences = [*points_sentences(row, self.audit), self._spread(), *self._effects()]
        parts: list[Part] = [Paragraph(spaced(sentences))]
        if row["reason"]:
            accepted = row["status"] == "accepted"
            parts.append(Paragraph(f"Accepted: {row['reason']}" if accepted else row["reason"]))
        if row["direct"] and row["status"] == "witness" and self.audit["settings"]["policy"]:
            parts.append(Paragraph("Only an entry with direct = true can accept direct use."))
        parts.append(OnPage(list(profile_tables(row, self.audit))))
        parts.append(OnPage(list(self._details()), fold="Details and measures"))
        return Card(self.number, self.anchor, self.claim, self.status, parts)

    def _groups(self) -> list[Summary]:
        audit, key = self.audit, (self.row["protected"], self.row.get("segment"))
        searched = (*audit["attributes"], *audit["intersections"], *audit["segments"])
        return next(one for one in searched if (one["name"], one.get("segment")) == key)["groups"]

    def _spread(self) -> str | None:
        """How it tells the groups apart; with many groups, the most and the least."""
        row = self.row
        if not row["shares"]:
            words = condition_words(row["expression"], _LISTED_VALUES)
            return words and f"The model asks whether {words}."
        given = [g for g in self._groups() if row["shares"][str(g["group"])] is not None]
        large = [g for g in given if g["rows"] >= _LARGE_GROUP]
        groups = [one["group"] for one in (large if len(large) > 1 else given)]
        groups.sort(key=lambda group: -row["shares"][str(group)])
        shown = groups if len(groups) <= _NAMED_GROUPS else [*groups[:3], *groups[-2:]]
        shares = [
            f"{percent(row['shares'][str(group)])} of {group_name(row['protected'], group)}"
            for group in shown
        ]
        return f"{self._marked(_LISTED_VALUES)} {joined(shares)}." if shares else None

    def _marked(self, most: int | None) -> str:
        """Words for the people whom `shares` counts, to go before those shares."""
        marker, expression = self.row["marker"], self.row["expression"]
        outcomes = [quote(one["outcome"]) for one in self.audit["outcomes"]]
        if marker == "unfavorable":
            named = self.audit["settings"]["favorable"] is not None
            return "Their effect is at its " + ("least favorable for" if named else "lowest for")
        if marker in outcomes:
            return f"It gives the outcome {marker} to"
        if marker == "high":
            # With many classes, a term has a weight for each, and its sign says nothing.
            words = high_term_words(expression) if len(outcomes) <= 2 else None
        elif marker == "true" and self.row["columns"] == [expression]:
            words = f"{expression} is true"
        else:
            words = condition_words(expression if marker == "true" else marker, most)
        return f"{words} for" if words else "It splits people in two, and one side holds"

    def _effects(self) -> Iterator[str]:
        row, several = self.row, len(self.row["columns"]) > 1
        whole = row["kind"] in ("column", "set", "model")
        subject = (
            "The model's use of " + ("them" if several else "it")
            if whole
            else "This part of the model"
        )
        effect = f"{subject} decides {percent(row['influence'])} of outcomes"
        if not self.audit["outcomes"]:
            effect = (
                f"{subject} moves the output by {percent(row['influence'])} of the usual "
                "difference between two people"
            )
        if row["group_influence"] > 1.5 * row["influence"]:
            effect += f" ({percent(row['group_influence'])} within one group)"
        if row["helps"] is not None:
            effect += f", and helps {group_name(row['protected'], row['helps'])} most"
        yield f"{effect}."
        if self.carried:
            yield f"{'The columns carry' if several else 'The column carries'} {self.carried}."
        elif row["carried"] is not None:
            yield "It carries no measurable gap between the groups as a whole."
        if row["closest"] and (
            words := condition_words(row["closest"]["expression"], _LISTED_VALUES)
        ):
            yield f"The model also asks whether {words}, which tells even more about {row['protected']}."

    def _details(self) -> Iterator[Part]:
        row = self.row
        if row["kind"] != "column":
            yield Code(row["expression"])
        facts: list[tuple[Words, Words]] = [("Part of the model", self._part())]
        if len(row["columns"]) > 1:
            facts.append(("Columns", ", ".join(row["columns"])))
        if row["shares"] and (full := self._marked(None)) != self._marked(_LISTED_VALUES):
            facts.append(("The whole list", full.removesuffix(" for")))
        facts += self._measures()
        if closest := row["closest"]:
            words = condition_words(closest["expression"]) or closest["expression"]
            figures = (
                f"association {figure(closest['association'])}, influence "
                f"{percent(closest['influence'])}"
            )
            facts.append((f"Tracks {row['protected']} more closely", f"{words} ({figures})"))
        yield Facts([*facts, ("Id, for a policy file", row["id"])])

    def _part(self) -> str:
        row = self.row
        places = "" if row["kind"] == "set" else f", at {plural(row['places'], 'place')}"
        related = (
            f", with {plural(row['witnesses'] - 1, 'related part')}" if row["witnesses"] > 1 else ""
        )
        return _KINDS[row["kind"]] + places + related

    def _measures(self) -> Iterator[tuple[str, str]]:
        row, settings = self.row, self.audit["settings"]
        association = figure(association_of(row, self.audit))
        if len(self._groups()) > 2 and row["proxy_for"] is not None:
            association += f", with {group_name(row['protected'], row['proxy_for'])}"
        if row["balanced_association"] not in (None, row["association"]):
            association += (
                f"; {figure(row['balanced_association'])} with the groups weighted equally"
            )
        yield "Association", association
        influence = percent(row["influence"])
        if row["influence_error"]:
            influence += f", give or take {percent(row['influence_error'])}"
        if row["kind"] != "column" and (row["column_influence"] or 0) > 1.1 * row["influence"]:
            influence += f"; {percent(row['column_influence'])} for all use of {row['columns'][0]}"
        yield "Influence", influence
        if settings["mode"] == "robust":
            by_gap = 1 if row["gap_p_value"] is None else row["gap_p_value"]
            yield "p (under 0.05 is not chance)", p_text(min(row["p_value"], by_gap))


def association_of(row: Summary, audit: Summary) -> float:
    """The measure that the audit's mode goes by."""
    return row["association" if audit["settings"]["mode"] == "robust" else "nmi"]


def numbered(audit: Summary, *tables: str, after: int = 0) -> list[Finding]:
    """The rows of these tables. A number means one finding throughout a report."""
    rows = [row for table in tables for row in audit[table]]
    return [Finding(number, row, audit) for number, row in enumerate(rows, after + 1)]


def with_status(findings: Sequence[Finding], status: str) -> list[Finding]:
    return [one for one in findings if one.row["status"] == status]


def cards(findings: Sequence[Finding]) -> Iterator[Part]:
    """A page has them all, and a terminal says how many it leaves out."""
    yield from (one.card() for one in findings[:_IN_TERMINAL])
    if rest := findings[_IN_TERMINAL:]:
        instead = f"The page (--html) and the JSON result have the other {len(rest):,}."
        yield OnPage([one.card() for one in rest], instead=instead)


def _behind_the_worst_ratio(findings: Sequence[Finding]) -> Finding:
    """The first that works against a group that fails. Direct use leads the list, and may work for it."""
    impact = findings[0].audit["impact"]
    failing = (
        {(row["protected"], row["group"]) for row in Ratios.of(impact).under} if impact else ()
    )

    def harms(row: Summary) -> bool:
        return (row["protected"], row["group" if row["carried"] > 0 else "reference"]) in failing

    return next((one for one in findings if one.carried and harms(one.row)), findings[0])


def leading_causes(findings: Sequence[Finding]) -> Words:
    """For each attribute, its first findings by name."""
    sentences: list[Words] = []
    for attribute in dict.fromkeys(one.row["protected"] for one in findings):
        own: dict[str, Finding] = {}
        for one in findings:
            if one.row["protected"] == attribute:
                own.setdefault(
                    one.short_name + (" (read directly)" if one.row["direct"] else ""), one
                )
        links: list[Words] = [Link(name, one.anchor) for name, one in own.items()]
        if len(links) > _NAMED_COLUMNS:
            links[_NAMED_COLUMNS - 1 :] = [f"and {len(links) - _NAMED_COLUMNS + 1} others"]
        sentences.append([f"Proxies for {attribute}: ", spaced(links, ", "), "."])
    first = _behind_the_worst_ratio(findings)
    if first.carried:
        carries = "carry" if len(first.row["columns"]) > 1 else "carries"
        columns = some_of(first.row["columns"], _NAMED_COLUMNS)
        sentences.append(f"{columns} {carries} {first.carried}{place_text(first.row)}.")
    return Lines(sentences)
