"""The result of `impact`."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from proxylens.comparisons.proportions import ALPHA
from proxylens.comparisons.ratios import gravest
from proxylens.files import PathLike, write_whole
from proxylens.privacy import too_few
from proxylens.results.impact import ImpactSummary, Ratio, floor_sentences
from proxylens.results.record import Verdict, scope_text
from proxylens.results.result import Frame, Result, Sentences, SummaryField
from proxylens.text import Text, joined, say
from proxylens.words import group_name, grouped, tau_text

_MOST_NAMED = 12


class Impact(Result[ImpactSummary]):
    """Outcomes by group.

    verdict: "found", "none_found" or "inconclusive", over all tables of ratios and `floors`.
    table: each group's rate, and its ratio to the reference group's.
    stages: with `stages`, the same at each, among those who reached it. `table` is from start to end.
    segments, stratified: with `by`, the same in each segment, and over all segments.
    scores, sweep: with `score`, the gap in its own units, and the ratios at many cut-offs.
    adjusted: with `controls`, odds ratios, marginal effects and gaps in the score, beside the raw ones.
    errors: with `label`, the error rates. nyc: with `nyc`, New York City's tables.
    median: with `score`, its median. floors: with a policy, whether each of its floors holds.
    notes: rows left out, and gaps that the four-fifths rule passes over.
    """

    verdict = SummaryField[Verdict]()
    notes = Sentences()
    table = Frame[pd.DataFrame]()
    segments = Frame[pd.DataFrame](first=["segment"])
    stages = Frame[pd.DataFrame](first=["stage"])
    stratified = Frame[pd.DataFrame]()
    scores = Frame[pd.DataFrame]()
    sweep = Frame[pd.DataFrame](first=["cutoff", "overall_rate"])
    errors = Frame[pd.DataFrame]()
    nyc = Frame[pd.DataFrame]()
    adjusted = Frame[pd.DataFrame]()
    floors = Frame[pd.DataFrame]()
    median = SummaryField[float | None]()

    def to_csv(self, path: PathLike) -> None:
        """Write New York City's tables if they were asked for, and else `table`."""
        name = "nyc" if len(self.nyc) else "table"
        columns = getattr(self, name).columns
        cells = [[_inert(row[column]) for column in columns] for row in self.summary()[name]]
        table = pd.DataFrame(cells, columns=columns, dtype=object)
        write_whole(path, table.to_csv(index=False, lineterminator="\n").encode(), self._inputs)


def _inert(cell: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def judged(
    impact: ImpactSummary, doubts: Sequence[Text] = (), means: Sequence[Ratio] = ()
) -> ImpactSummary:
    """With the verdict over its tables. `doubts` are reasons why finding nothing would prove nothing.

    `means` compare a price in each segment. No table has them, so a note names those that do not pass.
    """
    means = [row for row in means if row.status != "none_found" and row.ratio > 0]
    tables = (
        impact.table,
        impact.pairs or (),
        _comparing([*impact.segments, *impact.stages]),
        impact.stratified,
    )
    statuses = [row.status for table in (*tables, means) for row in table]
    statuses += [row.compared.status for row in impact.scores if row.compared]
    broken = floor_sentences(impact.floors, "broken")
    doubts = [*doubts, *floor_sentences(impact.floors, "open")]
    statuses += ["found" if broken else None, "inconclusive" if doubts else None]
    priced = map(_mean_sentence, sorted(means, key=lambda row: row.status != "found"))
    notes = (*broken, *priced, *doubts, *floor_sentences(impact.floors, "caution"), *impact.notes)
    return replace(
        impact,
        verdict=gravest(statuses),
        notes=(*notes, *_passed_over([*impact.table, *impact.stages], impact.settings.tau)),
    )


def _mean_sentence(row: Ratio) -> Text:
    fate = say("fails") if row.status == "found" else say("may fail")
    whose = group_name(row.protected, row.group)
    return say("By the mean score, the ratio for {} {}{}.", whose, fate, scope_text(row.scope))


def _comparing(rows: Sequence[Ratio]) -> list[Ratio]:
    """Without the segments and stages that have one group, or nobody selected: they favour no group."""
    tables = grouped(rows, lambda row: (row.protected, row.scope)).values()
    return [
        row for rows in tables if rows[1:] and any(row.selected for row in rows) for row in rows
    ]


def _passed_over(rows: Sequence[Ratio], tau: float) -> list[Text]:
    """What a reader could mistake for the absence of a gap."""
    clear = [row for row in rows if row.status == "none_found" and not too_few(row.effective_n)]
    limit = tau_text(tau)
    cases = {
        say("At or above {}, but significantly under the reference", limit): [
            row for row in clear if row.p_value < ALPHA and row.ratio < 1
        ],
        say("At or above {}, but with too few rows to rule out a lower ratio", limit): [
            row for row in clear if row.ratio_low < tau
        ],
    }
    notes = []
    for case, chosen in cases.items():
        if names := [Text(group_name(r.protected, r.group), scope_text(r.scope)) for r in chosen]:
            more = say(" and others") if len(names) > _MOST_NAMED else say("")
            notes.append(say("{}: {}{}.", case, joined(names[:_MOST_NAMED]), more))
    return notes
