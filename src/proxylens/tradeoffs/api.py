"""`alternatives`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from proxylens.disparity.rates import TABLE_COLUMNS
from proxylens.edits.goal import Goal
from proxylens.edits.pricing import CostRows
from proxylens.edits.promises import require_movable_level
from proxylens.edits.settings import RepairSettings
from proxylens.edits.start import Start
from proxylens.edits.writing import FileWriter
from proxylens.errors import InputError, check_share
from proxylens.groups import SMALL_GROUP
from proxylens.options import takes
from proxylens.program import Program
from proxylens.progress import track
from proxylens.proxies.auditor import Examination, open_auditor
from proxylens.proxies.conclusion import concluded
from proxylens.proxies.findings import clusters
from proxylens.proxies.settings import Settings, requested
from proxylens.report.result import table_of
from proxylens.report.words import group_name
from proxylens.streams import SAMPLE_ROWS
from proxylens.tradeoffs.judging import Figures, Judged, by_group, compensates
from proxylens.tradeoffs.result import Alternatives
from proxylens.tradeoffs.search import Search, Tried

_SAME_VOLUME = 0.1
_SHORTFALL = 0.05
"""How far under the ratio a model may be on the reported rows, and still have reached it."""


@takes(Settings)
def alternatives(
    model: Any,
    data: Any,
    protected: str | Sequence[str] | None = None,
    *,
    ratio: float | None = None,
    max_auc_loss: float = 0.02,
    test: Any = None,
    refit: bool = True,
    sample: int = SAMPLE_ROWS,
    **options: Any,
) -> Alternatives:
    """Search for a model of the same type, nearly as good, under which every group reaches `ratio`.

    It needs `label` and `favorable`.

    Args:
        model, data, protected: As for `audit`.
        ratio: The ratio that every group is to reach. The default is `tau`.
        max_auc_loss: The most AUC that the chosen model may lose.
        test: A separate table on which the figures are reported. Without it, a quarter of the rows.
        refit, sample: As for `repair`.
    """
    names, settings = requested(protected, options)
    if settings.label is None or settings.favorable is None or len(settings.thresholds) > 1:
        raise InputError(
            "A search for alternatives needs the true outcomes (label), the outcome that people want "
            "(favorable), and at most one threshold."
        )
    ratio = settings.tau if ratio is None else check_share("ratio", ratio)
    check_share("max_auc_loss", max_auc_loss)
    holdout = 1 / 2 if test is None else 1 / 3
    own = RepairSettings(refit=refit, holdout=holdout, sample=sample, max_loss=1, keep_volume=True)
    with open_auditor(model, data, names, settings, test) as auditor:
        start = Start.of(auditor, own.sample)
        if start.at_hand.task.regression or start.at_hand.context.sole_decision:
            raise InputError(
                "A search for alternatives needs a model that approves some rows and not others."
            )
        require_movable_level(start.at_hand.program)
        goal = Goal.of(start.at_hand.context, start.auditor.labels, holdout)
        tested = None if test is None else CostRows.of(start, goal, test)
        choosing, reporting = _other_rows(start, goal, tested)
        tester = _Tester(start, choosing, reporting, ratio, max_auc_loss)
        search = Search(start, goal, choosing, own, ratio)
        for tried in track(search.candidates(tester.any_qualifies), "Trying models"):
            tester.add(tried)
        before = concluded(start.auditor, start.on_all)
        before.notes += tested.notes if tested else ()
        return Alternatives(
            chosen=tester.chosen(),
            table=table_of(tester.rows, list(tester.rows[0])),
            ratios=table_of(tester.ratios, ("name", *TABLE_COLUMNS)),
            before=before,
            _models=tester.models,
            _settings={
                "ratio": ratio,
                "max_auc_loss": max_auc_loss,
                "test": test is not None,
                "groups_not_measured": tester.unmeasured,
                "rows_audited": len(goal.original.frame),
                "rows_fitted": len(goal.fit),
                "rows_choosing": len(choosing.rows),
                "rows_reported": len(reporting.rows),
            },
            _inputs=tuple(auditor.paths.values()),
        )


def _volume(examined: Examination) -> float:
    decided = examined.context.totals.decided
    return decided[:, examined.task.target].sum() / decided.sum()


def _other_rows(start: Start, goal: Goal, other: CostRows | None) -> tuple[Judged, Judged]:
    """Those that choose, and those that the figures are reported on."""
    own = CostRows.of(start, goal, None).contexts
    if other is not None:
        return Judged(own, goal, goal.rated), Judged(other.contexts, other.goal, other.goal.rated)
    mixed = np.random.default_rng(start.auditor.settings.seed).permutation(goal.rated)
    return Judged(own, goal, np.sort(mixed[::2])), Judged(own, goal, np.sort(mixed[1::2]))


class _Tester:
    """Keeps each model's figures, and not its audit, which is large."""

    def __init__(
        self, start: Start, choosing: Judged, reporting: Judged, ratio: float, max_auc_loss: float
    ) -> None:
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
        measured = by_group(self._original.ratios).keys() & by_group(shown.ratios).keys()
        self.unmeasured = [
            group_name(one.name, one.labels[i])
            for one in start.hand_auditor.data.compared.attributes
            for i in one.large
            if (one.name, None, one.labels[i]) not in measured
        ]
        """The groups that are large in the whole table, but small among either set of rows."""
        self.rows: list[dict[str, Any]] = []
        self.ratios: list[dict[str, Any]] = []
        self.models: dict[str, tuple[Any, FileWriter]] = {}

    def add(self, tried: Tried) -> None:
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
        flaws = {"compensates": compensates(examined, original), "harms": self._harms(choice)}
        allowed = not any(flaws.values()) and self._original.auc - choice.auc <= self._most
        self.models[tried.name] = (
            model,
            FileWriter(self._start.hand_auditor, examined.model, examined.run),
        )
        self.ratios += [{"name": tried.name} | row for row in shown.ratios]
        self.rows.append(
            {
                "name": tried.name,
                "columns_removed": tried.removed,
                "auc": shown.auc,
                "approval_rate": shown.approval_rate,
                "bad_rate": shown.bad_rate,
                "ratio": shown.ratio,
                "ratio_at_lower_volume": shown.at_other_volumes[0],
                "ratio_at_higher_volume": shown.at_other_volumes[1],
                "findings": sum(
                    len(clusters(one.candidates, "witness")) for one in examined.detections
                ),
                **flaws,
                "choice_auc": choice.auc,
                "choice_ratio": choice.ratio,
                "allowed": allowed,
                "qualifies": allowed and choice.ratio >= self._ratio,
                "confirmed": shown.ratio >= self._ratio - _SHORTFALL,
            }
        )

    def _harms(self, figures: Figures) -> bool:
        """Whether it takes a group from passing to failing."""
        before, tau = by_group(self._original.ratios), self._start.at_hand.context.criteria.tau
        return any(before[key] >= tau > own for key, own in by_group(figures.ratios).items())

    def any_qualifies(self) -> bool:
        return any(row["qualifies"] for row in self.rows)

    def chosen(self) -> str:
        """The cheapest that qualifies, or else the nearest that is allowed, as the original always is."""
        if qualifying := [row for row in self.rows if row["qualifies"]]:
            return str(max(qualifying, key=lambda row: row["choice_auc"])["name"])
        allowed = (row for row in self.rows if row["allowed"])
        return str(max(allowed, key=lambda row: np.nan_to_num(row["choice_ratio"]))["name"])
