"""`alternatives`."""

from dataclasses import replace

import numpy as np

from proxylens.arguments import takes
from proxylens.edits.costs import CostRows
from proxylens.edits.goal import Goal
from proxylens.edits.promises import require_movable_level
from proxylens.edits.start import FileWriter, Start
from proxylens.errors import InputError, check_share
from proxylens.groups.attribute import SMALL_GROUP
from proxylens.options import AlternativesCall
from proxylens.program import Program
from proxylens.progress import track
from proxylens.proxies.auditor import Examination, open_auditor
from proxylens.proxies.conclusion import concluded
from proxylens.proxies.findings import clusters
from proxylens.results.repair import (
    AlternativesSettings,
    AlternativesSummary,
    ModelRatio,
    TriedModel,
)
from proxylens.tradeoffs.judging import Figures, Judged, compensates
from proxylens.tradeoffs.result import Alternatives, KeptModel, outcome_with
from proxylens.tradeoffs.search import ModelSearch, Tried
from proxylens.words import group_name

_SAME_VOLUME = 0.1
_SHORTFALL = 0.05
"""How far under the ratio a model may be on the reported rows, and still have reached it."""


@takes(AlternativesCall)
def alternatives(given: AlternativesCall) -> Alternatives:
    """Search for a model of the same type, nearly as good, under which every group reaches `ratio`.

    It needs `label` and `favorable`. Without `test`, the figures are of a quarter of the rows.
    """
    if given.label is None or given.favorable is None or len(given.thresholds) > 1:
        raise InputError(
            "A search for alternatives needs the true outcomes (label), the outcome that people want "
            "(favorable), and at most one threshold."
        )
    ratio = given.tau if given.ratio is None else check_share("ratio", given.ratio)
    test, max_auc_loss = given.test, given.max_auc_loss
    check_share("max_auc_loss", max_auc_loss)
    holdout = 1 / 2 if test is None else 1 / 3
    with open_auditor(given, test) as auditor:
        start = Start.of(auditor, given, keep_volume=True)
        if start.at_hand.task.regression or start.at_hand.context.sole_decision:
            raise InputError(
                "A search for alternatives needs a model that approves some rows and not others."
            )
        require_movable_level(start.at_hand.program)
        goal = Goal.of(start.at_hand.context, start.auditor.labels, holdout)
        tested = None if test is None else CostRows.of(start, goal, test)
        choosing, reporting = _other_rows(start, goal, tested)
        tester = _Tester(start, choosing, reporting, ratio, max_auc_loss)
        search = ModelSearch(start, goal, choosing, ratio)
        for tried in track(search.candidates(tester.any_qualifies), "Trying models"):
            tester.add(tried)
        before, chosen = concluded(start.auditor, start.on_all), tester.chosen()
        summary = AlternativesSummary(
            verdict=outcome_with(chosen),
            chosen=chosen.name,
            inputs=tested.inputs if tested else (),
            table=tuple(tester.rows),
            ratios=tuple(tester.ratios),
            before=replace(before, notes=(*before.notes, *(tested.notes if tested else ()))),
            settings=AlternativesSettings(
                ratio=ratio,
                max_auc_loss=max_auc_loss,
                test=test is not None,
                groups_not_measured=tuple(tester.unmeasured),
                rows_audited=len(goal.original.frame),
                rows_fitted=len(goal.fit),
                rows_choosing=len(choosing.rows),
                rows_reported=len(reporting.rows),
            ),
        )
        return Alternatives(summary, tester.models, list(auditor.paths.values()))


def _volume(examined: Examination) -> float:
    decided = examined.context.totals.decided
    return decided[:, examined.task.target].sum() / decided.sum()


def _other_rows(start: Start, goal: Goal, other: CostRows | None) -> tuple[Judged, Judged]:
    """Those that choose, and those that the figures are reported on."""
    contexts = CostRows.of(start, goal, None).contexts
    if other is not None:
        return Judged(contexts, goal, goal.rated), Judged(
            other.contexts, other.goal, other.goal.rated
        )
    mixed = np.random.default_rng(start.auditor.settings.seed).permutation(goal.rated)
    return Judged(contexts, goal, np.sort(mixed[::2])), Judged(contexts, goal, np.sort(mixed[1::2]))


class _Tester:
    """Keeps each model's figures, and not its audit, which is large."""

    def __init__(
        self, start: Start, choosing: Judged, reporting: Judged, ratio: float, max_auc_loss: float
    ) -> None:
        """Raises if either set of rows is too small to judge a model on."""
        self._start, self._choosing, self._reporting = start, choosing, reporting
        self._ratio, self._most = ratio, max_auc_loss
        self._original = choosing.figures(start.at_hand.program)
        if np.isnan([self._original.ratio, self._original.auc]).any():
            raise InputError(
                f"The {len(choosing.rows):,} rows that choose a model need both labels, and two groups "
                f"with {SMALL_GROUP} rows each. Give more rows."
            )
        shown = reporting.figures(start.at_hand.program)
        if np.isnan(shown.ratio) or not shown.auc > 0.5:
            raise InputError(
                f"The {len(reporting.rows):,} rows that the figures are reported on need two groups with "
                f"{SMALL_GROUP} rows each, and labels that the model predicts better than chance."
            )
        measured = self._original.by_group.keys() & shown.by_group.keys()
        self.unmeasured = [
            group_name(attribute.name, attribute.labels[i])
            for attribute in start.hand_auditor.data.compared.attributes
            for i in attribute.large
            if (attribute.name, None, attribute.labels[i]) not in measured
        ]
        """The groups that are large in the whole table, but small among either set of rows."""
        self.rows: list[TriedModel] = []
        self.ratios: list[ModelRatio] = []
        self.models: dict[str, KeptModel] = {}

    def add(self, tried: Tried) -> None:
        """Measure a model, unless it could not take the original's place."""
        examined, original = tried.examination, self._start.at_hand
        model = examined.model.copy() if examined is original else examined.model.model
        if isinstance(model, Program) and not isinstance(original.model.model, Program):
            # Its library cannot hold it, so nobody could deploy it.
            return
        if abs(_volume(examined) - _volume(original)) > _SAME_VOLUME * _volume(original):
            # So many rows tie at its cut-off, as in a small tree, that it is no like-for-like model.
            return
        choice, shown = (
            rows.figures(examined.program) for rows in (self._choosing, self._reporting)
        )
        reversed_proxy, harms = compensates(examined, original), self._harms(choice)
        allowed = not (reversed_proxy or harms) and self._original.auc - choice.auc <= self._most
        writer = FileWriter(self._start.hand_auditor, examined.model, examined.run)
        self.models[tried.name] = KeptModel(model, writer)
        self.ratios += [ModelRatio(name=tried.name, **vars(row)) for row in shown.ratios]
        self.rows.append(
            TriedModel(
                name=tried.name,
                columns_removed=tried.removed,
                auc=shown.auc,
                approval_rate=shown.approval_rate,
                bad_rate=shown.bad_rate,
                ratio=shown.ratio,
                ratio_at_lower_volume=shown.at_other_volumes[0],
                ratio_at_higher_volume=shown.at_other_volumes[1],
                findings=sum(
                    len(clusters(found.candidates, "witness")) for found in examined.detections
                ),
                compensates=reversed_proxy,
                harms=harms,
                choice_auc=choice.auc,
                choice_ratio=choice.ratio,
                allowed=allowed,
                qualifies=allowed and choice.ratio >= self._ratio,
                confirmed=shown.ratio >= self._ratio - _SHORTFALL,
            )
        )

    def _harms(self, figures: Figures) -> bool:
        """Whether it takes a group from passing to failing."""
        before, tau = self._original.by_group, self._start.at_hand.context.criteria.tau
        return any(before[key] >= tau > after for key, after in figures.by_group.items())

    def any_qualifies(self) -> bool:
        return any(row.qualifies for row in self.rows)

    def chosen(self) -> TriedModel:
        """The cheapest that qualifies, or else the nearest that is allowed, as the original always is."""
        if qualifying := [row for row in self.rows if row.qualifies]:
            return max(qualifying, key=lambda row: row.choice_auc)
        allowed = (row for row in self.rows if row.allowed)
        return max(allowed, key=lambda row: np.nan_to_num(row.choice_ratio))
