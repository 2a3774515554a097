"""An estimate of groups: how many rows were matched, and from what."""

from collections.abc import Iterator

from proxylens.report.parts import (
    CAUTION,
    Banner,
    Code,
    Grid,
    Paragraph,
    Part,
    Record,
    Report,
    Section,
)
from proxylens.report.sections.answers import NEXT
from proxylens.report.sections.record import notes_section
from proxylens.results.data import EstimateSummary
from proxylens.words import is_known, percent, plural

_METHOD = (
    "A row's chance of each race is that race's share among people with its surname, times the share of "
    "the race who live in its area, and who have its first name (BISG, or BIFSG). What is not matched "
    "is left out. This takes names and places to be independent within a race, and these people to be "
    "like the nation's. It suits comparisons of groups, and says little of any one person."
)
_STEPS = "Give the new table to proxylens audit or impact, with its columns of probabilities."


def estimate_view(estimate: EstimateSummary) -> Report:
    """Counts of rows, and no name or place."""
    rows, unknown = estimate.data.rows, estimate.sources.get("nothing", 0)
    known = sum(estimate.sources.values()) - unknown
    said = [f"{known:,} of {plural(rows, 'row')} have an estimate."]
    said += [f"They were written to {estimate.written.file}."] if estimate.written else []
    matched: list[Record] = [
        {
            "Column": row.column,
            "Matched": percent(row.matched / rows),
            "Table": f"{row.file or 'in memory'} ({row.kind}s)",
            "Rows not matched": f"{row.unmatched:,}",
            "Blank": f"{row.blank:,}",
        }
        for row in estimate.coverage
    ]
    sources = Grid(["Estimated from", "Rows"], [[s, f"{n:,}"] for s, n in estimate.sources.items()])
    shares = [
        [group, percent(share)] for group, share in estimate.shares.items() if is_known(share)
    ]
    sizes = Grid(["Group", "Share"], shares)
    # Race has six columns, and sex the last two.
    option = Code(f"--probabilities {','.join(list(estimate.shares)[:6])}", copy=True)
    cautions = (Paragraph(words, CAUTION) for words in _cautions(estimate))
    coverage: list[Part] = [*cautions, Grid.of(matched), sources]
    sections = [
        Section("coverage", "How much was matched?", coverage, in_memo=True),
        Section("groups", "How large is each group, by the estimate?", [sizes]),
        Section.under(NEXT, [Paragraph(_STEPS), option]),
        notes_section(estimate.notes),
        Section("method", "How was this estimated?", [Paragraph(_METHOD)]),
    ]
    return Report("Estimated groups", Banner("plain", "ESTIMATED", said), [], sections)


def _cautions(estimate: EstimateSummary) -> Iterator[str]:
    for row in estimate.coverage:
        if 2 * row.matched < estimate.data.rows:
            yield f"Under half of the rows were matched in {row.column}."
        # Far fewer people than one in a thousand really have such a name.
        if row.like_a_blank >= max(10, row.matched / 1000):
            yield (
                f"{row.like_a_blank:,} rows of {row.column} hold a name that is also a word for a "
                "missing value. If that is what it means here, name it with --missing."
            )
