"""Gaps that are adjusted for legitimate factors, by regression."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, ndtr

from proxylens.comparisons.proportions import NORMAL
from proxylens.disparity.impact.controls import (
    Control,
    UnusableControlError,
    check_width,
    design_of,
    entry_note,
    widest,
)
from proxylens.disparity.impact.counts import Plan, Request
from proxylens.errors import InputError, listing
from proxylens.groups.membership import Groups
from proxylens.privacy import FEWEST_PEOPLE
from proxylens.results.entries import Entries
from proxylens.results.impact import AdjustedGap
from proxylens.results.record import Scope
from proxylens.streams.counts import Total
from proxylens.tables import Table
from proxylens.text import Text, column_name, column_names, public, say
from proxylens.words import group_name

MAX_ROWS = 5_000_000
"""A regression holds its rows in memory."""
_GAPS = {"selected": say("the adjusted gaps"), "score": say("the adjusted gaps in the score")}
_MOST_STEPS = 25
_MOST_VARIANCE = 1e3
"""A log-odds with more has run away."""


class Gathered(NamedTuple):
    """The rows of all blocks. Each frame has a line for each row."""

    controls: pd.DataFrame
    facts: pd.DataFrame
    shares: list[pd.DataFrame]
    """For each attribute, `Membership.shares`."""

    @classmethod
    def of(cls, table: Table, plan: Plan) -> "Gathered":
        request = plan.request
        selected, known = plan.decided(table)
        facts = {"selected": selected, "known": known, "score": plan.scores(table)}
        return cls(
            table.frame[request.every_control],
            pd.DataFrame(facts | {"weights": 1.0, "counts": 1} | request.amounts(table)),
            [pd.DataFrame(membership.shares()) for membership in plan.memberships(table)],
        )


def adjusted_rows(
    plan: Plan, total: Total, references: Sequence[int], scope: Scope
) -> tuple[list[AdjustedGap], list[Text]]:
    """A row for each group but its reference, and notes. `references` has one for each attribute."""
    gathered, request = total(Gathered.of, plan), plan.request
    controls = {
        name: Control.of(name, gathered.controls[name], request.numeric.get(name), request.missing)
        for name in request.every_control
    }
    facts = gathered.facts.reset_index(drop=True)
    usable = (facts["known"] & (facts["weights"] > 0) & (facts["counts"] > 0)).to_numpy()
    # A score that nothing cuts has no decisions. Its median is only a convention.
    of_odds = request.controls if plan.decision or plan.threshold is not None else ()
    rows, notes = list[AdjustedGap](), list[Text]()
    for groups, shares, reference in zip(plan.groups, gathered.shares, references, strict=True):
        study = _Study(groups, shares.to_numpy(), reference, facts, request)
        odds = study.adjusted("selected", [controls[name] for name in of_odds], usable)
        scored = usable & facts["score"].notna().to_numpy()
        gaps = study.adjusted("score", [controls[name] for name in request.score_controls], scored)
        rows += [
            AdjustedGap(
                protected=groups.name,
                group=groups.labels[group],
                reference=groups.labels[reference],
                scope=scope,
                # The group's size is that in the regression of the decisions, if there is one.
                **gaps.get(group, {}) | odds.get(group, {}),
            )
            for group in sorted({*odds, *gaps})
        ]
        notes += study.notes
    used = {name for row in rows for name in (*(row.controls or ()), *(row.gap_controls or ()))}
    entered = [control for control in controls.values() if control.name in used]
    return rows, [entry_note(entered), *notes] if entered else notes


@dataclass
class _Study:
    """The regressions of one attribute, as fields of `AdjustedGap`. `shares` has shape (rows, groups)."""

    groups: Groups
    shares: np.ndarray
    reference: int
    facts: pd.DataFrame
    request: Request
    notes: list[Text] = field(default_factory=list)

    def adjusted(
        self, outcome: str, controls: list[Control], rows: np.ndarray
    ) -> dict[int, Entries]:
        """By group. `outcome` is "selected", for a logistic regression, or "score", for least squares."""
        if not controls:
            return {}
        said = len(self.notes)
        try:
            complete = self._complete(outcome, controls, rows) & self.shares.any(axis=1)
            if outcome == "score":
                return self._compared(complete, outcome, controls)
            return self._odds(complete, controls)
        except UnusableControlError as error:
            if not self.request.skip_unusable:
                raise
            self.notes[said:] = [say("Left out of {}: {}", _GAPS[outcome], error.why)]
            return self.adjusted(outcome, [c for c in controls if c.name != error.name], rows)

    def _complete(self, outcome: str, controls: list[Control], rows: np.ndarray) -> np.ndarray:
        """Those rows that have every control. Some must, with each decision. A note counts the others."""
        blank = {control.name: rows & np.isnan(control.values) for control in controls}
        incomplete = np.any(list(blank.values()), axis=0)
        selected = self.facts["selected"].to_numpy()
        for side in [rows & selected, rows & ~selected] if outcome == "selected" else [rows]:
            if side.any() and incomplete[side].all():
                name = max(blank, key=lambda name: blank[name][side].sum())
                why = say("No row has every control, or none with one of the outcomes.")
                why = say("{} Most blanks are in {}.", why, column_name(name))
                raise UnusableControlError(name, why)
        if count := incomplete.sum():
            lacking = column_names(name for name in blank if blank[name].any())
            self.notes.append(
                say(
                    "Rows with a blank in {}, left out of {}: {:,}.", lacking, _GAPS[outcome], count
                )
            )
        return rows & ~incomplete

    def _odds(self, rows: np.ndarray, controls: list[Control]) -> dict[int, Entries]:
        """A group or a category whose rows all have one outcome has no odds."""
        selected = self.facts["selected"].to_numpy()
        check_width([control.among(rows) for control in controls], max(rows.sum(), 1))
        kept, before = rows, None
        # Leaving out some rows can leave another group or category with one outcome.
        while kept.sum() != before:
            yes, no = ((kept & side) @ self.shares for side in (selected, ~selected))
            before = kept.sum()
            kept = kept & ~self.shares[:, (yes > 0) != (no > 0)].any(axis=1)
            for control in controls:
                kept = self._unsettled(kept, control)
        # A control of which only one category is left adjusts for nothing more.
        varying = [c for c in controls if not kept.any() or c.varies(kept) or not c.varies(rows)]
        odds = self._compared(kept, "selected", varying)
        people, chosen = rows @ self.shares, (rows & selected) @ self.shares
        for i in np.flatnonzero(people >= FEWEST_PEOPLE).tolist():
            name = group_name(self.groups.name, self.groups.labels[i])
            if not 0 < chosen[i] < people[i]:
                self.notes.append(
                    say("Everyone among {} has the same outcome, so there is no odds ratio.", name)
                )
            elif odds and i not in (*odds, self.reference):
                self.notes.append(say("Too few rows of {} are left for an odds ratio.", name))
        names = tuple(control.name for control in controls)
        return {group: figures | {"controls": names} for group, figures in odds.items()}

    def _unsettled(self, rows: np.ndarray, control: Control) -> np.ndarray:
        """Those rows whose outcome no category of the control settles. A note names the others."""
        selected, counts = (self.facts[name].to_numpy() for name in ("selected", "counts"))
        settled, name = control.settled(selected, rows), column_name(control.name)
        if not settled.any():
            return rows
        if settled[rows].all():
            why = say(
                "The control {} separates the outcomes: in each of its categories, every row has the "
                "same one.",
                name,
            )
            raise UnusableControlError(control.name, why)
        self.notes.append(
            say(
                "Rows with {} in {}, where everyone has the same outcome, left out of the "
                "adjusted odds of {}: {:,}.",
                control.spelt(settled, counts),
                name,
                public(self.groups.name),
                counts[settled].sum(),
            )
        )
        return rows & ~settled

    def _compared(
        self, rows: np.ndarray, outcome: str, controls: list[Control]
    ) -> dict[int, Entries]:
        """By group, for each that has an estimate beside the reference."""
        shares, facts = self.shares[rows], self.facts[rows]
        others = [i for i in np.flatnonzero(shares.any(axis=0)).tolist() if i != self.reference]
        if not others or not shares[:, self.reference].any():
            self.notes.append(
                say(
                    "The gaps of {} could not be adjusted: that takes rows with every "
                    "control, and with both outcomes, in the reference group and in another.",
                    public(self.groups.name),
                )
            )
            return {}
        controls = [control.among(rows) for control in controls]
        fixed = np.column_stack([np.ones(len(shares)), shares[:, others]])
        if np.linalg.matrix_rank(fixed.T @ fixed) < fixed.shape[1]:
            raise InputError(f"The probabilities {listing(self.groups.labels)} are collinear.")
        design = design_of(fixed, controls, self.groups.name)
        for control in controls if outcome == "selected" else ():
            control.check_overlap(facts[outcome].to_numpy())
        # Sampling weights say nothing of a row's variance, and probabilities make it a mixture.
        robust = not self.groups.certain or "weights" in self.request.weighting
        fit = _Fit(design, facts, outcome, len(others), robust)
        raw = _Fit(sparse.csr_array(fixed), facts, outcome, len(others), robust)
        if controls and not any(map(fit.has_estimate, range(1, len(others) + 1))):
            why = say(
                "The controls {} separate the outcomes together with {}, as when a rule on them makes "
                "the decision. Most terms come from {}.",
                column_names(control.name for control in controls),
                public(self.groups.name),
                column_name(widest(controls)),
            )
            raise UnusableControlError(widest(controls), why, "Leave some of them out.")
        people, weights = facts["counts"].to_numpy() * shares.T, facts["weights"].to_numpy()
        n, squares = people @ weights, (people * shares.T) @ weights**2
        effective, compared = n**2 / squares.clip(1e-300), {}
        for term, group in enumerate(others, 1):
            figures = {"n": n[group], "effective_n": effective[group]} | fit.figures(term)
            figures |= {f"raw_{name}": figure for name, figure in raw.figures(term).items()}
            if outcome == "score":
                figures["gap_controls"] = tuple(control.name for control in controls)
                figures["gap_people"] = effective[[group, self.reference]].min()
            if fit.has_estimate(term):
                compared[group] = figures
        return compared


class _Fit:
    """A logistic or least-squares regression, by Newton's method.

    The design is sparse: with a control such as a county, statsmodels' dense one takes gigabytes.
    Its first term is the intercept, and the next `groups` stand for the groups.
    """

    def __init__(
        self, design: sparse.csr_array, facts: pd.DataFrame, outcome: str, groups: int, robust: bool
    ) -> None:
        """With `robust`, the covariance is the sandwich estimate HC3, which heavy rows do not shrink."""
        self._design, self._groups, self._logistic = design, groups, outcome == "selected"
        values, weights, counts = facts[[outcome, "weights", "counts"]].to_numpy(float).T
        weights = weights / weights.mean()
        self._masses, self._slopes = weights * counts, np.zeros(design.shape[1])
        for _ in range(_MOST_STEPS if self._logistic else 2):
            means = expit(design @ self._slopes) if self._logistic else design @ self._slopes
            variances = (means * (1 - means)).clip(1e-9) if self._logistic else 1
            inverse = np.linalg.inv(self._products(self._masses * variances))
            self._step = inverse @ (design.T @ (self._masses * (values - means)))
            self._slopes += self._step
            if np.abs(self._step).max() < 1e-9:
                break
        self._covariance, self._spread, squares = inverse, np.diag(inverse), (values - means) ** 2
        if robust:
            leverage = np.ravel(design.multiply(design @ inverse).sum(axis=1)) * weights * variances
            pulls = counts * weights**2 * squares / (1 - leverage).clip(1e-6) ** 2
            self._covariance = inverse @ self._products(pulls) @ inverse
        elif not self._logistic:
            self._covariance = inverse * (counts @ squares) / max(counts.sum() - len(inverse), 1)

    def _products(self, weights: np.ndarray) -> np.ndarray:
        return (self._design.T @ self._design.multiply(weights[:, None])).toarray()

    def has_estimate(self, term: int) -> bool:
        """Where the terms separate some outcomes, those involved never settle. The others still do."""
        is_settled = abs(self._step[term]) < 1e-6 and 0 < self._spread[term] < _MOST_VARIANCE
        return is_settled or not self._logistic

    def figures(self, term: int) -> Entries:
        """Those of one group, as fields of `AdjustedGap`."""
        slope, error = self._slopes[term], np.sqrt(abs(self._covariance[term, term]))
        limits = slope + NORMAL * error * np.array([0, -1, 1])
        p_value = float(2 * ndtr(-abs(slope) / error)) if error else nan
        if not self._logistic:
            return _with_limits("gap", limits) | {"gap_p_value": p_value}
        odds = _with_limits("odds_ratio", np.exp(limits.clip(max=700))) | {"p_value": p_value}
        return odds | _with_limits("marginal_effect", self._marginal_effect(term, limits))

    def _marginal_effect(self, term: int, limits: np.ndarray) -> np.ndarray:
        """The mean change of the chance of selection, if everyone were in a group and not in the reference.

        Shape (3,), like the term's `limits`: it, and its 95% limits by the delta method. For a small
        group those can contradict the test. They are then the effects at the limits of the odds.
        """
        shares, of_groups = self._masses / self._masses.sum(), slice(1, self._groups + 1)
        slopes = self._slopes.copy()
        slopes[of_groups] = 0
        scores = self._design @ slopes
        before, after = expit(scores), expit(scores + limits[0])
        effects = np.array([shares @ (expit(scores + limit) - before) for limit in limits])
        gradient = self._design.T @ (shares * (after * (1 - after) - before * (1 - before)))
        gradient[of_groups] = 0
        gradient[term] = shares @ (after * (1 - after))
        margin = NORMAL * np.sqrt(abs(gradient @ self._covariance @ gradient))
        agree = (margin < abs(effects[0])) == (limits[1] * limits[2] > 0)
        return effects[0] + np.array([0, -margin, margin]) if agree else effects


def _with_limits(name: str, figures: np.ndarray) -> Entries:
    """`figures` has shape (3,): an estimate, and its lower and upper limit."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), figures.tolist(), strict=True))
