"""The rows on which a repair's cost is measured, and what removing each finding alone would cost."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import nan
from typing import Any

from proxylens.edits.costs import Costs
from proxylens.edits.goal import Goal
from proxylens.edits.loop import Reviser
from proxylens.edits.start import Start
from proxylens.errors import InputError, listing
from proxylens.groups import Population
from proxylens.measures.context import SearchContext
from proxylens.program import Program, Run
from proxylens.proxies.blind_spots import column_remarks
from proxylens.proxies.data.held import Data
from proxylens.proxies.detect import Detection
from proxylens.results.audit import Finding
from proxylens.results.repair import Price
from proxylens.text import Text, say

_MOST_PRICED = 10


@dataclass(frozen=True)
class CostRows:
    """The held-out rows of the table, or a separate test table."""

    goal: Goal
    contexts: Sequence[SearchContext]
    """The original model's, for each attribute and then for each in each segment."""
    notes: Sequence[Text] = ()
    """On a test table."""

    @classmethod
    def of(cls, start: Start, goal: Goal, test: Any) -> "CostRows":
        auditor = start.hand_auditor
        if test is None:
            own = (one.context for one in start.at_hand.tiers[0])
            return cls(goal, [one for one in own if not one.attribute.parts])
        try:
            auditor = replace(auditor, data=auditor.other_table(test))
            contexts = auditor.read(auditor.original)[0]
            notes = _checked_notes(start, auditor.data, contexts[0])
            auditor.check_label(contexts[0])
            goal = Goal.of(contexts[0], auditor.labels, holdout=0)
            _require_groups(
                start.hand_auditor.data.compared.attributes, auditor.data.compared.attributes
            )
        except InputError as error:
            raise InputError(f"In the test table: {error}") from error
        return cls(goal, [one for one in contexts if not one.attribute.parts], notes)

    def costs(self, program: Program, run: Run | None = None) -> Costs:
        """Give a `run` of the program if there is one. It serves if it is of these rows."""
        if run is None or run.frame is not self.goal.original.frame:
            run = program.run(self.goal.original.frame)
        attributes = [one.examples.population for one in self.contexts if not one.is_part]
        return Costs(self.goal, self.contexts[0], program, run, attributes)

    def prices(
        self, findings: Sequence[Finding], reviser: Reviser, original: Detection
    ) -> list[Price]:
        """For the first findings: the original with all use of their columns removed, and refitted."""
        rows: dict[tuple[str, ...], Price] = {}
        for finding in findings:
            if finding.columns in rows or len(rows) == _MOST_PRICED:
                continue
            if (program := reviser.without(original, finding.columns)) is not None:
                rows[finding.columns] = _price(finding, self.costs(program))
        return list(rows.values())


def _price(finding: Finding, costs: Costs) -> Price:
    rates = [row for row in costs.rates if row.protected == finding.protected]
    group = next((row for row in rates if row.group == finding.group), None)
    reference = next((row for row in rates if row.group == finding.reference), None)
    return Price(
        protected=finding.protected,
        columns=finding.columns,
        lift_lost=costs.lost,
        group=finding.group,
        reference=finding.reference,
        ratio_before=group.before / (reference.before or nan) if group and reference else nan,
        ratio=group.after / (reference.after or nan) if group and reference else nan,
    )


def _checked_notes(start: Start, test: Data, context: SearchContext) -> list[Text]:
    """The notes on a test table. A doubt that the main table does not share is an error.

    The original would be scored without that column, and so removing it would seem to cost nothing.
    """
    model = start.auditor.original
    remarks = column_remarks(model, test, context)
    if doubts := [remark for remark in remarks if remark.is_doubt]:
        main = column_remarks(model, start.auditor.data, start.on_all.context)
        shared = {remark.column for remark in main if remark.is_doubt}
        if new := [doubt.text for doubt in doubts if doubt.column not in shared]:
            raise InputError(f"{new[0]} No cost can be measured on it. Mend it, or leave out test.")
    said = [*(remark.text for remark in remarks), *test.notes]
    return [
        say("In the test table: {}", note) for note in said if note not in start.auditor.data.notes
    ]


def _require_groups(known: Sequence[Population], tested: Sequence[Population]) -> None:
    for whole, own in zip(known, tested, strict=True):
        if absent := [whole.labels[i] for i in whole.large if whole.labels[i] not in own.labels]:
            raise InputError(f"No row is of the group {listing(absent)} of {whole.name}.")
