"""What causes it: each finding as a card, and the findings together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from proxylens.errors import quote
from proxylens.groups.attribute import SMALL_GROUP
from proxylens.policy import Acceptance, entry_text
from proxylens.report.parts import (
    Card,
    Code,
    Facts,
    Grid,
    Lines,
    Link,
    OnPage,
    Paragraph,
    Part,
    Record,
    Status,
    Words,
    spaced,
)
from proxylens.report.sections.conditions import Shortening, condition_words, high_term_words
from proxylens.report.sections.evidence import (
    CLAIMS,
    caveat,
    evidence_sentence,
    gap_splits,
    outcome_table,
)
from proxylens.report.sections.gap_words import gap_size, gap_subject
from proxylens.report.sections.profiles import points_sentence, profile_table, shown_groups
from proxylens.report.sections.ratios import Ratios
from proxylens.report.wording import (
    or_zero,
    p_text,
    reference_name,
    row_name,
    same_group,
    some_links,
    some_of,
    title_of,
)
from proxylens.results.audit import (
    AuditSummary,
    CandidateRow,
    Finding,
    GroupSize,
    Profile,
)
from proxylens.results.record import scope_text
from proxylens.text import joined
from proxylens.words import figure, group_name, grouped, is_known, members_name, percent, plural

STATUSES = {
    "witness": Status("Proxy", "fails"),
    "unconfirmed": Status("Not confirmed", "caution"),
    "accepted": Status("Accepted"),
    "slight": Status("Slight"),
}
_BY_EVIDENCE = {
    "stands_in": Status("Stand-in", "fails"),
    "unsupported": Status("Unsupported", "fails"),
    "open": Status("Tracks the group", "fails"),
    "predicts": Status("Predictor, to be judged", "caution"),
}
_IN_TERMINAL = 10
_LISTED_VALUES, _NAMED_COLUMNS, _NAMED_GROUPS = 5, 4, 5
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
class NumberedFinding:
    """A row of an audit's `findings`, `unconfirmed` or `accepted`, with its number in a report."""

    number: int
    row: Finding
    audit: AuditSummary

    @property
    def anchor(self) -> str:
        return f"finding-{self.number}"

    @property
    def link(self) -> Link:
        return Link(f"finding {self.number}", self.anchor)

    @property
    def status(self) -> Status:
        if not self.row.direct and self.row.status == "witness" and self.row.evidence:
            return _BY_EVIDENCE[self.row.evidence]
        if not self.row.direct:
            return STATUSES[self.row.status]
        if self.row.status == "accepted":
            return Status("Direct use, accepted", "caution")
        return Status("Direct use", "fails")

    @property
    def columns(self) -> list[str]:
        """Those that carry most of its group's gap come first."""
        gaps = (row for row in self.audit.gap if same_group(row) == same_group(self.row))
        carried = {row.column: abs(or_zero(row.carried)) for row in gaps}
        return sorted(self.row.columns, key=lambda name: -carried.get(name, 0))

    @property
    def short_name(self) -> str:
        columns = self.columns
        if len(columns) > 2:
            return f"{columns[0]} with {len(columns) - 1} more columns"
        return joined(columns) or "the model"

    @property
    def claim(self) -> str:
        row, columns = self.row, self.columns
        attribute, several = row.protected, len(columns) > 1
        subject = some_of(columns, _NAMED_COLUMNS) + (" together" if several else "")
        if row.direct:
            through = "" if columns == [attribute] else f", through {joined(columns)}"
            return f"The model reads {attribute} directly{through}{scope_text(row.scope)}"
        claim = CLAIMS["unconfirmed" if row.status == "unconfirmed" else row.evidence]
        ending, where = "" if several else "s", attribute + scope_text(row.scope)
        return f"{subject or 'The model'} {claim.format(s=ending, attribute=where)}"

    @property
    def carried(self) -> str | None:
        """Continues a sentence whose subject is its columns. None if it has no gap to speak of."""
        row = self.row
        if not is_known(row.carried) or row.low <= 0 <= row.high:
            return None
        size = gap_size(abs(row.carried), self.audit)
        if is_known(other := row.carried_regressed):
            regressed = gap_size(other if row.carried > 0 else -other, self.audit)
            size += f" (by regression, {regressed})"
        group, reference = row_name(row), reference_name(row)
        if self.audit.settings.favorable is None:
            side = "lower" if row.carried > 0 else "higher"
            return f"a gap of {size} in {gap_subject(self.audit)}: {side} for {group} than for {reference}"
        side = "against" if row.carried > 0 else "in favor of"
        return f"a gap of {size} {side} {group}, compared with {reference}"

    @property
    def _profiles(self) -> list[Profile]:
        return [
            profile
            for profile in self.audit.profiles
            if title_of(profile) == title_of(self.row) and profile.column in self.row.columns
        ]

    @property
    def _shortening(self) -> Shortening:
        bins = (row for profile in self._profiles for row in profile.bins)
        return Shortening(_LISTED_VALUES, {row.label: max(row.shares) for row in bins})

    @property
    def outcome_tables(self) -> list[Grid]:
        """With a label, the picture of its evidence."""
        row = self.row
        return [
            outcome_table(profile, shown_groups(profile, row), self.audit)
            for profile in self._profiles
            if profile.bins[0].outcomes and not row.direct
        ]

    def card(self) -> Card:
        row, profiles = self.row, self._profiles
        tabled = (points_sentence(profile, self.audit) for profile in profiles)
        sentences = [*tabled, self._spread(), *self._effects()]
        parts: list[Part] = [Paragraph(spaced([*sentences, evidence_sentence(row)]))]
        if row.reason:
            accepted = row.status == "accepted"
            parts.append(Paragraph(f"Accepted: {row.reason}" if accepted else row.reason))
        if row.direct and row.status == "witness" and self.audit.settings.policy:
            parts.append(Paragraph("Only an entry with direct = true can accept direct use."))
        pictures = [profile_table(profile, row, self.audit) for profile in profiles]
        parts.append(OnPage([*pictures, *self.outcome_tables]))
        parts.append(OnPage(list(self._details()), fold="Details and measures"))
        return Card(self.number, self.anchor, self.claim, self.status, parts)

    def _groups(self) -> Sequence[GroupSize]:
        audit, key = self.audit, (self.row.protected, self.row.scope.segment)
        searched = (*audit.attributes, *audit.intersections, *audit.segments)
        return next(record for record in searched if (record.name, record.segment) == key).groups

    def _spread(self) -> str | None:
        """How it tells the groups apart; with many groups, the most and the least."""
        row = self.row
        if not row.shares:
            words = condition_words(row.expression, self._shortening)
            return words and f"The model asks whether {words}."
        share_of = {str(group): share for group, share in row.shares.items()}
        given = [size for size in self._groups() if is_known(share_of[str(size.group)])]
        large = [size for size in given if size.rows >= SMALL_GROUP]
        groups = [size.group for size in (large if len(large) > 1 else given)]
        groups.sort(key=lambda group: -share_of[str(group)])
        shown = groups if len(groups) <= _NAMED_GROUPS else [*groups[:3], *groups[-2:]]
        shares = [
            f"{percent(share_of[str(group)])} of {members_name(row.protected, group)}"
            for group in shown
        ]
        second = ""
        if regressed := row.shares_regressed:
            second = f" (by regression, {joined([percent(regressed[str(g)]) for g in shown])})"
        return f"{self._marked()} {joined(shares)}{second}." if shares else None

    def _marked(self) -> str:
        """Words for the people whom `shares` counts, to go before those shares."""
        if self.row.marker == "unfavorable":
            named = self.audit.settings.favorable is not None
            return "Their effect is at its " + ("least favorable for" if named else "lowest for")
        if self._marks_outcome:
            return f"It gives the outcome {self.row.marker} to"
        words = self._marker_words(self._shortening)
        return f"{words} for" if words else "It splits people in two, and one side holds"

    @property
    def _marks_outcome(self) -> bool:
        return self.row.marker in [quote(count.outcome) for count in self.audit.outcomes]

    def _marker_words(self, cut: Shortening | None) -> str | None:
        """The condition that the people whom `shares` counts meet."""
        marker, expression = self.row.marker, self.row.expression
        if marker is None or marker == "unfavorable" or self._marks_outcome:
            return None
        if marker == "high":
            # With many classes, a term has a weight for each, and its sign says nothing.
            return high_term_words(expression) if len(self.audit.outcomes) <= 2 else None
        if marker == "true" and self.row.columns == (expression,):
            return f"{expression} is true"
        return condition_words(expression if marker == "true" else marker, cut)

    def _effects(self) -> Iterator[str]:
        """Sentences on how many decisions it sways, whom it helps, and the gap that it carries."""
        row, several = self.row, len(self.row.columns) > 1
        # One condition may be a small part of all that the model makes of its column.
        is_part = row.kind not in ("column", "set", "model") and not row.column_influence > 0
        whole_use = f"The model's use of {'them' if several else 'it'}"
        subject = "This part of the model" if is_part else whole_use
        influence = row.column_influence if row.column_influence > 0 else row.influence
        effect = f"{subject} decides {percent(influence)} of outcomes"
        if not self.audit.outcomes:
            usual = "the usual difference between two people"
            effect = f"{subject} moves the output by {percent(influence)} of {usual}"
        if row.group_influence > 1.5 * influence:
            effect += f" ({percent(row.group_influence)} within one group)"
        if row.helps is not None and not self.carried:
            effect += f", and helps {group_name(row.protected, row.helps)} most"
        yield f"{effect}."
        if self.carried:
            yield f"{'The columns carry' if several else 'The column carries'} {self.carried}."
        elif is_known(row.carried):
            yield "It carries no measurable gap between the groups as a whole."
        elif row.group is not None:
            yield "The gap that it carries is withheld, since it could give away a few people's outcomes."
        if row.closest and (words := condition_words(row.closest.expression, self._shortening)):
            yield f"The model also asks whether {words}, which tells even more about {row.protected}."

    def _details(self) -> Iterator[Part]:
        """Its rule text, its figures and its id."""
        row = self.row
        if row.kind != "column":
            yield Code(row.expression)
        facts: list[tuple[Words, Words]] = [("Part of the model", self._part())]
        if len(row.columns) > 1:
            facts.append(("Columns", ", ".join(row.columns)))
        full = self._marker_words(None)
        if row.shares and full and full != self._marker_words(self._shortening):
            facts.append(("The whole list", full))
        facts += self._measures()
        if closest := row.closest:
            words = condition_words(closest.expression) or closest.expression
            association, influence = figure(closest.association), percent(closest.influence)
            figures = f"association {association}, influence {influence}"
            facts.append((f"Tracks {row.protected} more closely", f"{words} ({figures})"))
        yield Facts([*facts, ("Id", row.id)])
        if row.status != "accepted":
            yield Paragraph("To accept all use of its columns, add this to the policy file:")
            yield Code(entry_text(self._settling_entry()), copy=True, whole_file=True)

    def _settling_entry(self) -> Acceptance:
        """By columns, since other parts that read them would lead the finding in this one's place."""
        row = self.row
        return Acceptance(
            protected=row.protected,
            columns=row.columns,
            direct=row.direct,
            reason="Say here why it is justified.",
        )

    def _part(self) -> str:
        row = self.row
        places = "" if row.kind == "set" else f", at {plural(row.places, 'place')}"
        related = f", with {plural(row.witnesses - 1, 'related part')}" if row.witnesses > 1 else ""
        return _KINDS[row.kind] + places + related

    def _measures(self) -> Iterator[tuple[str, str]]:
        """Its association, its influence and its p-value, each under its name."""
        row, settings = self.row, self.audit.settings
        association: str = figure(association_of(row, self.audit))
        if len(self._groups()) > 2 and row.proxy_for is not None:
            association += f", with {group_name(row.protected, row.proxy_for)}"
        if is_known(row.balanced_association) and row.balanced_association != row.association:
            association += f"; {figure(row.balanced_association)} with the groups weighted equally"
        yield "Association", association
        influence: str = percent(row.influence)
        if or_zero(row.influence_error):
            influence += f", give or take {percent(row.influence_error)}"
        if row.kind != "column" and row.column_influence > 1.1 * row.influence:
            influence += f"; {percent(row.column_influence)} for all use of {row.columns[0]}"
        yield "Influence", influence
        if is_known(row.size):
            yield "Size", gap_size(row.size, self.audit)
        if settings.mode == "robust":
            by_gap = row.gap_p_value if is_known(row.gap_p_value) else 1
            yield "p (under 0.05 is not chance)", p_text(min(row.p_value, by_gap))


def association_of(row: CandidateRow, audit: AuditSummary) -> float:
    """The measure that the audit's mode goes by."""
    return row.association if audit.settings.mode == "robust" else row.nmi


def numbered(audit: AuditSummary, after: int = 0) -> list[NumberedFinding]:
    """A number means one finding throughout a report."""
    rows = all_findings(audit)
    return [NumberedFinding(number, row, audit) for number, row in enumerate(rows, after + 1)]


def all_findings(audit: AuditSummary) -> list[Finding]:
    """With those that are not confirmed, and then those that are accepted."""
    return [*audit.findings, *audit.unconfirmed, *audit.accepted]


def with_status(findings: Sequence[NumberedFinding], status: str) -> list[NumberedFinding]:
    return [finding for finding in findings if finding.row.status == status]


def cards(findings: Sequence[NumberedFinding]) -> Iterator[Part]:
    """A page has them all, and a terminal says how many it leaves out."""
    if any(not finding.row.direct and finding.row.status == "witness" for finding in findings):
        yield Paragraph(caveat(findings[0].audit), in_memo=True)
    yield from (finding.card() for finding in findings[:_IN_TERMINAL])
    if rest := findings[_IN_TERMINAL:]:
        instead = f"The page (--html) and the JSON result have the other {len(rest):,}."
        yield OnPage([finding.card() for finding in rest], instead=instead)


def _behind_the_worst_ratio(findings: Sequence[NumberedFinding]) -> NumberedFinding:
    """The first that works against a group that fails. Direct use leads the list, and may work for it."""
    impact = findings[0].audit.impact
    failing = {(row.protected, row.group) for row in Ratios.of(impact).under} if impact else ()
    for finding in findings:
        row = finding.row
        harmed = row.group if row.carried > 0 else row.reference
        if finding.carried and (row.protected, harmed) in failing:
            return finding
    return findings[0]


def leading_causes(findings: Sequence[NumberedFinding]) -> Words:
    """For each attribute and kind of evidence, the first findings by name."""

    def claim_of(finding: NumberedFinding) -> tuple[str | None, str]:
        row = finding.row
        return "direct" if row.direct else row.evidence, row.protected

    sentences: list[Words] = []
    for (kind, attribute), proxies in grouped(findings, claim_of).items():
        by_name = grouped(proxies, lambda finding: finding.short_name)
        links = [Link(name, first.anchor) for name, (first, *_) in by_name.items()]
        names = some_links(links, _NAMED_COLUMNS - 1)
        ending = "" if len({name for proxy in proxies for name in proxy.row.columns}) > 1 else "s"
        if kind == "direct":
            sentences.append(["Read directly by the model: ", names, "."])
        else:
            sentences.append([names, f" {CLAIMS[kind].format(s=ending, attribute=attribute)}."])
    first = _behind_the_worst_ratio(findings)
    if first.carried:
        carries = "carry" if len(first.row.columns) > 1 else "carries"
        columns = some_of(first.columns, _NAMED_COLUMNS)
        sentences.append(f"{columns} {carries} {first.carried}{scope_text(first.row.scope)}.")
    return Lines([*sentences, *gap_splits(first.audit)])


def slight_table(audit: AuditSummary) -> Grid:
    records: list[Record] = [
        {
            "Columns": some_of(row.columns, _NAMED_COLUMNS),
            "Tracks": row.protected + scope_text(row.scope),
            "Size": gap_size(row.size, audit) if is_known(row.size) else "-",
            "Association": figure(row.association),
            "Influence": percent(row.influence),
        }
        for row in audit.slight
    ]
    note = (
        "These track a group, but too little depends on that for a finding, alone or together. Size is "
        "the gap that the columns carry or, if larger, how much depends on which group they come from."
    )
    return Grid.of(records, title="Slight uses", note=note)
