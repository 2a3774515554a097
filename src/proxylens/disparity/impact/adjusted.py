"""Gaps that are adjusted for legitimate factors, by regression."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import nan
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

from proxylens.disparity.impact.controls import Control, checked_widths, design_of, entry_note
from proxylens.disparity.impact.counts import Plan
from proxylens.errors import InputError, listing, quote
from proxylens.groups.membership import Groups
from proxylens.privacy import FEWEST_PEOPLE
from proxylens.results.entries import Entries
from proxylens.results.impact import AdjustedGap
from proxylens.results.record import Scope
from proxylens.streams.counts import Total
from proxylens.tables import Table
from proxylens.text import Text, column_name, column_names, public, say
from proxylens.words import group_name

if TYPE_CHECKING:
    from statsmodels.genmod.generalized_linear_model import GLMResults

MAX_ROWS = 5_000_000
"""A regression holds its rows in memory."""
_NORMAL = 1.959963984540054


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
        facts = {"selected": selected, "known": known, "weights": 1.0, "counts": 1}
        facts["score"] = request.scores(table) if request.score else nan
        return cls(
            table.frame[list(request.controls)],
            pd.DataFrame(facts | request.amounts(table)),
            [pd.DataFrame(membership.shares()) for membership in plan.memberships(table)],
        )


def adjusted_rows(
    plan: Plan, total: Total, references: Sequence[int], scope: Scope
) -> tuple[list[AdjustedGap], list[Text]]:
    """A row for each group but its reference, and notes. `references` has one for each attribute."""
    gathered, request = total(Gathered.of, plan), plan.request
    controls = [
        Control.of(name, gathered.controls[name], request.numeric.get(name))
        for name in request.controls
    ]
    facts = gathered.facts.reset_index(drop=True)
    usable = (facts["known"] & (facts["weights"] > 0) & (facts["counts"] > 0)).to_numpy()
    blank = {control.name: usable & np.isnan(control.values) for control in controls}
    incomplete = np.any(list(blank.values()), axis=0)
    lacking = column_names(name for name, rows in blank.items() if rows.any())
    if not (usable := usable & ~incomplete).any():
        raise InputError(f"No row has every control. There are blanks in {lacking}.")
    rows, notes = [], [entry_note(controls)]
    if incomplete.any():
        notes.append(
            say(
                "Rows with a blank in {}, left out of the adjusted gaps: {:,}.",
                lacking,
                incomplete.sum(),
            )
        )
    for groups, shares, reference in zip(plan.groups, gathered.shares, references, strict=True):
        study = _Study(
            groups, shares.to_numpy(), reference, controls, facts, "weights" in request.weighting
        )
        # A score that nothing cuts has no decisions. Its median is only a convention.
        odds = study.of_decisions(usable) if plan.decision or plan.threshold is not None else {}
        gaps = study.of_scores(usable & facts["score"].notna().to_numpy()) if request.score else {}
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
    return rows, notes


@dataclass
class _Study:
    """The regressions of one attribute, as fields of `AdjustedGap`. `shares` has shape (rows, groups)."""

    groups: Groups
    shares: np.ndarray
    reference: int
    controls: list[Control]
    facts: pd.DataFrame
    weighted: bool
    notes: list[Text] = field(default_factory=list)

    def of_decisions(self, rows: np.ndarray) -> dict[int, Entries]:
        """By logistic regression. A group or a category whose rows all have one outcome has no odds."""
        selected, rows = self.facts["selected"].to_numpy(), rows & self.shares.any(axis=1)
        checked_widths([control.among(rows) for control in self.controls], max(rows.sum(), 1))
        kept, before = rows, None
        # Leaving out some rows can leave another group or category with one outcome.
        while kept.sum() != before:
            yes, no = ((kept & side) @ self.shares for side in (selected, ~selected))
            before = kept.sum()
            kept = self._unsettled(kept & ~self.shares[:, (yes > 0) != (no > 0)].any(axis=1))
        people, chosen = rows @ self.shares, (rows & selected) @ self.shares
        for i in np.flatnonzero((people >= FEWEST_PEOPLE) & (kept @ self.shares == 0)):
            name = group_name(self.groups.name, self.groups.labels[i])
            self.notes.append(
                say("Too few rows of {} are left for an odds ratio.", name)
                if 0 < chosen[i] < people[i]
                else say("Everyone among {} has the same outcome, so there is no odds ratio.", name)
            )
        # A control of which only one category is left adjusts for nothing more.
        controls = [
            control
            for control in self.controls
            if not kept.any() or control.varies(kept) or not control.varies(rows)
        ]
        return self._compared(kept, "selected", controls)

    def _unsettled(self, rows: np.ndarray) -> np.ndarray:
        """Those rows whose outcome no category of a control settles. Notes name the others."""
        selected, counts = (self.facts[name].to_numpy() for name in ("selected", "counts"))
        for control in self.controls:
            if not (settled := control.settled(selected, rows)).any():
                continue
            if not (rows := rows & ~settled).any():
                raise InputError(
                    f"The control {quote(control.name)} separates the outcomes: in each of its "
                    "categories, every row has the same one. Leave out the column."
                )
            self.notes.append(
                say(
                    "Rows with {} in {}, where everyone has the same outcome, left out of the "
                    "adjusted odds of {}: {:,}.",
                    control.spelt(settled, counts),
                    column_name(control.name),
                    public(self.groups.name),
                    counts[settled].sum(),
                )
            )
        return rows

    def of_scores(self, rows: np.ndarray) -> dict[int, Entries]:
        """By least squares."""
        return self._compared(rows, "score", self.controls)

    def _compared(
        self, rows: np.ndarray, outcome: str, controls: list[Control]
    ) -> dict[int, Entries]:
        """By group, for each that has rows beside the reference. `outcome` is a column of the facts."""
        rows = np.flatnonzero(rows & self.shares.any(axis=1))
        shares, facts = self.shares[rows], self.facts.iloc[rows]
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
        fixed = np.column_stack([np.ones(len(rows)), shares[:, others]])
        if np.linalg.matrix_rank(fixed.T @ fixed) < fixed.shape[1]:
            raise InputError(f"The probabilities {listing(self.groups.labels)} are collinear.")
        design = design_of(fixed, controls, self.groups.name)
        for control in controls if outcome == "selected" else ():
            control.check_overlap(facts[outcome].to_numpy())
        adjusted, raw = (self._figures(x, facts, outcome, len(others)) for x in (design, fixed))
        people = facts["counts"].to_numpy() * shares.T
        weights = facts["weights"].to_numpy()
        n, squares = people @ weights, (people * shares.T) @ weights**2
        return {
            group: {
                "n": n[group],
                "effective_n": n[group] ** 2 / squares[group],
                **adjusted[i],
                **{f"raw_{name}": figure for name, figure in raw[i].items()},
            }
            for i, group in enumerate(others)
        }

    def _figures(
        self, design: np.ndarray, facts: pd.DataFrame, outcome: str, groups: int
    ) -> list[Entries]:
        """For each of the terms after the intercept that stand for a group."""
        fit, rows = self._fitted(design, facts, outcome), []
        weights = (facts["weights"] * facts["counts"]).to_numpy()
        # Sampling weights say nothing of a row's variance, and probabilities make it a mixture.
        plain = self.groups.certain and not self.weighted
        covariance = fit.cov_params() if plain else _sandwich(fit)
        for term in range(1, groups + 1):
            error = np.sqrt(covariance[term, term])
            estimate = fit.params[term] + _NORMAL * error * np.array([0, -1, 1])
            p_value = float(2 * ndtr(-abs(fit.params[term]) / error)) if error else nan
            if outcome == "score":
                rows.append(_with_limits("gap", estimate) | {"gap_p_value": p_value})
                continue
            effect = _marginal_effect(fit, covariance, weights / weights.sum(), term, groups)
            odds = _with_limits("odds_ratio", np.exp(estimate))
            rows.append(odds | _with_limits("marginal_effect", effect) | {"p_value": p_value})
        return rows

    def _fitted(self, design: np.ndarray, facts: pd.DataFrame, outcome: str) -> "GLMResults":
        """Raises if the decisions are separated, so that the fit runs away."""
        from statsmodels.genmod import families
        from statsmodels.genmod.generalized_linear_model import GLM

        family = families.Binomial() if outcome == "selected" else families.Gaussian()
        weights, counts = facts["weights"].to_numpy(float), facts["counts"].to_numpy(float)
        with warnings.catch_warnings(action="ignore"):
            model = GLM(
                facts[outcome].to_numpy(float),
                design,
                family,
                freq_weights=counts,
                var_weights=weights / weights.mean(),
            )
            fit = model.fit()
        if outcome == "selected" and not (fit.converged and fit.fit_history["iteration"] < 18):
            raise InputError(
                f"The controls {listing(control.name for control in self.controls)} separate the outcomes "
                f"together with {quote(self.groups.name)}, as when a rule on them makes the decision. "
                "No odds ratio exists then. Leave some of them out."
            )
        return fit


def _with_limits(name: str, figures: np.ndarray) -> Entries:
    """`figures` has shape (3,): an estimate, and its lower and upper limit."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), figures.tolist(), strict=True))


def _sandwich(fit: "GLMResults") -> np.ndarray:
    """The HC3 covariance. For a GLM statsmodels has only HC0, which a few heavy rows make too small."""
    model = fit.model
    pulls = model.exog @ fit.normalized_cov_params
    leverage = (
        np.einsum("ij,ij->i", pulls, model.exog) * model.var_weights * model.family.variance(fit.mu)
    )
    residuals = model.var_weights * fit.resid_response / (1 - leverage).clip(1e-6)
    pulls *= (residuals * np.sqrt(model.freq_weights))[:, None]
    return pulls.T @ pulls


def _marginal_effect(
    fit: "GLMResults", covariance: np.ndarray, weights: np.ndarray, term: int, groups: int
) -> np.ndarray:
    """The mean change of the chance of selection, if everyone were in a group and not in the reference.

    Shape (3,): it, and its 95% limits by the delta method.
    """
    rows, effect, gradient = fit.model.exog.copy(), 0.0, np.zeros(len(covariance))
    rows[:, 1 : groups + 1] = 0
    for member, sign in ((0, -1), (1, 1)):
        rows[:, term] = member
        chance = expit(rows @ fit.params)
        effect += sign * weights @ chance
        gradient += sign * (weights * chance * (1 - chance)) @ rows
    margin = _NORMAL * np.sqrt(gradient @ covariance @ gradient)
    return np.array([effect, effect - margin, effect + margin])
