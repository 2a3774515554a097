"""The result of an audit."""

from dataclasses import replace
from functools import cached_property

import pandas as pd

from proxylens.disparity.impact.result import Impact
from proxylens.results.audit import AuditSummary
from proxylens.results.record import Verdict
from proxylens.results.result import Frame, Result, Sentences, SummaryField


class Audit(Result[AuditSummary]):
    """What an audit found.

    verdict: "found", "none_found" or "inconclusive", with the `reason`.
    candidates: every piece that was measured, strongest first.
    witnesses: the candidates whose status is "witness".
    findings: the witnesses grouped for a person to read; likewise `accepted` and `unconfirmed`.
    slight: likewise, what tracks a group but matters too little to be a finding.
    gap: each column's part in each group's gap, whatever the verdict.
    unjudged: the failing ratios that no accepted column accounts for, with their drivers.
    acceptances: the policy's entries in force, and whether each excused anything.
    floors: each ratio for which the policy has a floor, and whether that holds.
    coverage: what was searched in full, ruled out by a bound, or searched in part.
    changes: with a baseline, each finding of either audit and how it has changed.
    ratio_changes: with a baseline, each group's ratio then and now.
    impact: the rates of the favorable outcome by group, if it was named.
    means: for a regression, each group's mean output, and with a label actual against expected.
    validity: with a label, each group's AUC, and its actual against expected outcomes.
    notes: what a reader should know about the data, the model and the policy.

    These tables are whole. The summary, and so every report, withholds what could point to a person.
    """

    verdict = SummaryField[Verdict]()
    reason = SummaryField[str]()
    notes = Sentences()
    candidates = Frame[pd.DataFrame]()
    findings = Frame[pd.DataFrame]()
    accepted = Frame[pd.DataFrame]()
    unconfirmed = Frame[pd.DataFrame]()
    slight = Frame[pd.DataFrame]()
    gap = Frame[pd.DataFrame]()
    unjudged = Frame[pd.DataFrame]()
    acceptances = Frame[pd.DataFrame]()
    floors = Frame[pd.DataFrame]()
    coverage = Frame[pd.DataFrame]()
    means = Frame[pd.DataFrame]()
    validity = Frame[pd.DataFrame]()
    changes = Frame[pd.DataFrame | None]()
    ratio_changes = Frame[pd.DataFrame | None]()

    @cached_property
    def witnesses(self) -> pd.DataFrame:
        return self.candidates[self.candidates["status"] == "witness"].reset_index(drop=True)

    @cached_property
    def impact(self) -> Impact | None:
        rates, inputs = self._whole.impact, self._whole.inputs
        return Impact(replace(rates, inputs=inputs), self._inputs) if rates else None
