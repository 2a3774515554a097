"""Setting each column's part in each group's gap against the outcomes.

The label is regressed on a few terms for each column, once with the groups and once without. The
model's own score is never a term: on its training rows it knows each label.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from scipy.linalg import block_diag
from scipy.special import stdtrit

from proxylens.comparisons.proportions import ALPHA, NORMAL
from proxylens.evidence.regression import Fit, Link, fit, posterior
from proxylens.evidence.support import Weighing
from proxylens.evidence.terms import Binned, basis_of
from proxylens.gaps.studied import Pool, Studied
from proxylens.groups.attribute import Attribute
from proxylens.groups.membership import Membership
from proxylens.measures.labels import Labels, quantity_of
from proxylens.measures.reader import Reader

Columns = tuple[str, ...]
_MOST_ROWS, _FEWEST_ROWS, _MOST_VALUES = 40_000, 10_000, 2_000_000
"""A table with more rows is sampled, and sooner for a pair of attributes or a model of many columns."""
_FEWEST_OF_A_GROUP = 2_000
_PROBED, _PROBED_IF_SLOW = 3_000, 600
"""On so many rows, the model is asked what each column contributes."""
_MOST_TESTS, _MOST_JOINED = 200, 3
_FEWEST_LABELS, _LABELS_FOR_A_TERM = 10, 2
"""Of a group; and of the rarer outcome."""
_LEFT_OUT = (0, 1, 3)
"""How many columns each guess of the group does without."""
_SEPARATED = 0.02
"""With less of an outcome's variance left, the columns all but settle it."""
_COPIED, _NEARLY_ALWAYS = 0.3, 0.98
"""The same for a label that nearly always equals the decision, which may be its copy. A deep forest's
training labels do that too, but stay noisy."""


@dataclass(frozen=True)
class _Term:
    """All the terms of one column, or of several that are taken as one."""

    basis: np.ndarray
    """Shape (rows, terms)."""
    model: np.ndarray
    """Shape (terms,): the model's contribution, as nearly as the terms give it."""
    leads: dict[int, np.ndarray]
    """For each group that can be tested, shape (terms,): the reference's lead in each term."""
    missed: bool
    """Whether much of some group's gap lies outside these terms, as an interaction's does."""


def weigh(reader: Reader, labels: Labels, whole: Attribute, reference: int) -> Weighing:
    """`whole` is the whole table's."""
    return _Scales(reader, labels, whole, reference).weighing()


def unsupported_parts(reader: Reader, labels: Labels, known: np.ndarray) -> dict[str, np.ndarray]:
    """For each column, the least that must leave each row's score to close what is not borne out.

    It is for a table in memory, in the units of `toward_target`, by the labels of the rows `known`.
    Open evidence counts as borne out. So does all, unless some gap falls short beyond chance.
    """
    context = reader.context
    scales = _Scales(reader, labels, context.attribute, context.reference, known)
    weighing, parts = scales.weighing(), dict[str, np.ndarray]()
    supports = {
        names: [weighing.support(names, group) for group in term.leads]
        for names, term in scales.terms.items()
    }
    if not any(s.supported_high < 1 for column in supports.values() for s in column):
        return parts
    for names, term in scales.terms.items():
        shares = [0 if s.evidence == "open" else 1 - s.supported for s in supports[names]]
        if any(shares):
            leads = np.array(list(term.leads.values()))
            moves = np.linalg.lstsq(leads, shares * (leads @ term.model), rcond=0.05)[0]
            part = np.bincount(scales.rows, term.basis @ moves, len(reader.run.frame))
            parts |= dict.fromkeys(names, part / len(names))
    return parts


class _Scales:
    """The rows on which evidence is weighed: all that have a group, or a sample with enough of each."""

    def __init__(
        self,
        reader: Reader,
        labels: Labels,
        whole: Attribute,
        reference: int,
        known: np.ndarray | None = None,
    ) -> None:
        """With `known`, every row is taken, and only the labels of those are read."""
        self._reader, self._reference = reader, reference
        self._names = reader.program.used_columns(reader.run)
        population, frame = reader.population, reader.run.frame
        truth, exposures = labels.truth(reader.program, reader.run), labels.exposures(frame)
        labelled = ~np.isnan(truth) & (exposures > 0)
        labelled &= known is None or np.isin(np.arange(len(frame)), known)
        probed = reader.rows.mixed_even_rows[: _PROBED_IF_SLOW if reader.program.slow else _PROBED]
        self._probed = np.sort(probed[population.grouped[probed]])
        # A stream's sample has more than its share of each small group.
        given = population.weights()
        weights = population.for_each_row(whole.sizes / population.sizes.clip(1e-9))
        weights = weights if given is None else weights * given
        most = np.clip(_MOST_VALUES // max(len(self._names), 1), _FEWEST_ROWS, _MOST_ROWS)
        most = _FEWEST_ROWS if whole.parts else most
        self.rows, self._weights = self._sample(
            weights, labelled, most if known is None else len(frame)
        )
        self._chances = Membership.of(population.among(self.rows)).shares()
        self._labelled = labelled[self.rows]
        self._truth, self._exposures = (x[self.rows][self._labelled] for x in (truth, exposures))
        agreed = self._truth == reader.run.decisions[self.rows][self._labelled]
        self._copies_decisions = agreed.sum() >= _NEARLY_ALWAYS * len(agreed)
        informed = self._chances[self._labelled].sum(axis=0) >= _FEWEST_LABELS
        self._groups = [g for g in whole.large.tolist() if informed[g] and informed[reference]]

    def _sample(
        self, weights: np.ndarray, labelled: np.ndarray, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rows, by what they hold and never by the seed, and the weights with which they stand for all."""
        strata, kept = self._reader.population.strata()[:-1], np.zeros(len(weights))
        each = max(most // len(strata), _FEWEST_OF_A_GROUP)
        for rows in (rows[labelled[rows] == has] for rows in strata for has in (True, False)):
            taken = rows
            if len(weights) > most and len(rows) > each:
                taken = rows[self._reader.rows.mixing(rows, 4)[:each]]
                taken = np.union1d(taken, np.intersect1d(rows, self._probed))
            kept[taken] = weights[taken] * len(rows) / max(len(taken), 1)
        return np.flatnonzero(kept), kept[kept > 0]

    def _contribution(self, names: Columns) -> np.ndarray:
        """Shape (probed rows,): that of these columns together. All attributes share it."""
        shared, key = self._reader.rows.shared, self._probed.tobytes()
        pool = shared.once(("probed", key), lambda: Pool(self._reader, self._probed, self._probed))
        studied = Studied(pool, self._probed)
        if len(names) == 1:
            return studied.contributions(*names) * pool.score_scale
        donors = np.roll(studied.own, len(studied.own) // 2)
        return studied.scores - pool.bounded(
            pool.swaps.of(names).toward_target(studied.own, donors)
        )

    @cached_property
    def terms(self) -> dict[Columns, _Term]:
        """Each column's. If there are too many tests, the columns that the model uses most have theirs."""
        terms, room = dict[Columns, _Term](), _MOST_TESTS
        for name in sorted(self._names, key=lambda name: -self._contribution((name,)).std()):
            terms[name,] = self._term((name,), room)
            room -= len(terms[name,].leads)
        # Columns may track a group only together, as latitude and longitude do.
        joined = tuple(names[0] for names, term in terms.items() if term.missed)[:_MOST_JOINED]
        if len(joined) > 1 and not (together := self._term(joined, _MOST_TESTS)).missed:
            return {joined: together} | {
                names: terms[names] for names in terms if names[0] not in joined
            }
        return terms

    def _term(self, names: Columns, room: int) -> _Term:
        """That of these columns as one, with a term for each group that they track, up to `room` of them."""
        frame, probed = self._reader.run.frame, np.searchsorted(self.rows, self._probed)
        contrasts, among_probed = self._contrasts
        columns = [Binned.of(frame[name].iloc[self.rows], self._weights) for name in names]
        tracked = reduce(Binned.crossed, columns).tracking(contrasts)
        groups = [group for group in self._groups if group in tracked][:room]
        shapes = [tracked[group] for group in groups]
        for name, column in zip(names, columns, strict=True):
            shapes += column.shapes(probed, self._contribution((name,)))
        basis = basis_of(shapes, self._weights)
        model, left = _projected(self._contribution(names), basis[probed])
        leads = contrasts.T @ basis
        beyond_chance = np.abs(left @ among_probed) - 3 * left.std() * np.linalg.norm(
            among_probed, axis=0
        )
        # What a model makes of small bins is partly their noise, which no term is meant to hold.
        missed = (beyond_chance > np.abs(leads @ model) / 2) & (
            len(names) > 1 or not columns[0].is_fine
        )
        seen = {group: leads[group] for group in groups if not missed[group]}
        return _Term(basis, model, seen, bool(missed[self._groups].any()))

    @cached_property
    def _contrasts(self) -> list[np.ndarray]:
        """Shape (rows, groups): each row's part in the reference's lead. Then the same, of the probed."""
        probed = self._chances[np.searchsorted(self.rows, self._probed)]
        both = _parts(self._chances, self._weights), _parts(probed, np.ones(len(probed)))
        return [parts[:, [self._reference]] - parts for parts in both]

    def weighing(self) -> Weighing:
        """It is empty, so that all evidence is open, where the labels cannot tell."""
        if not self._groups or not len(self._probed):
            return Weighing()
        is_direct = self._reader.context.is_direct
        terms = {names: term for names, term in self.terms.items() if not is_direct(names)}
        tests = [(names, group) for names, term in terms.items() for group in term.leads]
        if not tests:
            return Weighing()
        bases = [term.basis for term in terms.values()]
        # The columns that the attribute is read from would tell the group.
        known = [term.basis for names, term in self.terms.items() if is_direct(names)]
        overall = self._fit([np.ones((len(self.rows), 1)), *bases], None)
        within = overall and self._fit([self._controls(terms.values()), *known, *bases], overall)
        if not (overall and within):
            return Weighing()
        blocks = ([np.empty((0, len(term.model))), *term.leads.values()] for term in terms.values())
        leads = block_diag(*map(np.vstack, blocks))
        model = np.concatenate([term.model for term in terms.values()]) * self._direction
        places = {(name, group): i for i, (names, group) in enumerate(tests) for name in names}
        return Weighing(
            places, *_gaps(leads * np.sign(leads @ model)[:, None], model, within, overall)
        )

    def _controls(self, terms: Iterable[_Term]) -> np.ndarray:
        """Shape (rows, controls): the groups, or what is known of them.

        Probabilities alone leave the columns much to tell of a row's group, so that a stand-in would
        still predict. But they may rest on a column already, such as the place, which must not count
        twice. So the fit also gets what is known without the columns that follow them most closely.
        """
        chances, weights = self._chances, self._weights
        if self._reader.population.certain:
            return chances
        parts, shares = _parts(chances, weights), weights @ chances
        tracking = [term.basis for term in terms if term.leads]
        tracking.sort(key=lambda basis: -(shares @ (parts.T @ basis) ** 2).sum())
        rests = (np.hstack(tracking[count:]) for count in _LEFT_OUT if count < len(tracking))
        return np.hstack([chances, *(posterior(chances, parts.T @ x, x, weights) for x in rests)])

    @property
    def _direction(self) -> int:
        """1 if the label, as it is fitted, rises with the model's score, and else -1."""
        reader = self._reader
        return (
            -1 if quantity_of(reader.program, reader.run) and not reader.context.task.target else 1
        )

    def _fit(self, terms: list[np.ndarray], overall: Fit | None) -> Fit | None:
        """None if there are too few labels, or the terms all but settle an outcome.

        With the `overall` fit to start from, the first terms are the groups and the last are that fit's.
        """
        reader = self._reader
        design = (
            np.concatenate([x.T for x in terms], dtype=np.float32).compress(self._labelled, 1).T
        )
        quantity = quantity_of(reader.program, reader.run)
        link: Link = quantity.link if quantity else "logit"
        labels = (
            self._truth / self._exposures
            if quantity
            else 1.0 * (self._truth == reader.context.task.target)
        )
        unusual = min(np.count_nonzero(labels != end) for end in (labels.min(), labels.max()))
        if unusual < _FEWEST_LABELS + _LABELS_FOR_A_TERM * design.shape[1]:
            return None
        weights = self._weights[self._labelled] * self._exposures
        weights, mean = weights / weights.mean(), np.average(labels, weights=weights)
        spread = np.sqrt(np.average((labels - mean) ** 2, weights=weights))
        if link == "log" and mean <= 0:
            return None
        scaled = {
            "logit": labels,
            "log": labels / (mean or 1),
            "identity": (labels - mean) / spread,
        }
        start = np.zeros(design.shape[1])
        if overall:
            start[: self._chances.shape[1]] = overall.coefficients[0]
            start[1 - len(overall.coefficients) :] = overall.coefficients[1:]
        found = fit(design, scaled[link], weights, link, start)
        left = _COPIED if self._copies_decisions else _SEPARATED
        separated = found and link == "logit" and found.information.mean() < left * spread**2
        return None if separated else found


def _parts(chances: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Shape (rows, groups): each row's part in each group's mean, which is regressed if estimated."""
    weighted = chances * weights[:, None]
    return weighted @ np.linalg.pinv(chances.T @ weighted, 1e-10, hermitian=True)


def _projected(values: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients that come nearest to giving `values`, and what they leave."""
    centred, values = basis - basis.mean(axis=0), values - values.mean()
    coefficients = np.linalg.solve(centred.T @ centred + np.eye(basis.shape[1]), values @ centred)
    return coefficients, values - centred @ coefficients


def _gaps(
    leads: np.ndarray, model: np.ndarray, within: Fit, overall: Fit
) -> tuple[np.ndarray, np.ndarray]:
    """Those of a `Weighing`, and their covariance. `leads` has shape (tests, terms), and `model` (terms,).

    A score can be in points, or too sure of itself. So the model's gaps are scaled by the slope of
    the fitted outcome on the sum of its columns' contributions.
    """
    both = overall.design[:, 1:] @ np.column_stack([model, overall.coefficients[1:]]).astype(
        np.float32
    )
    (spread, shared), _ = np.cov(both.T, aweights=overall.information)
    modelled = leads @ model * max(shared / spread if spread else 0.0, 0.0)
    gaps = [leads @ found.coefficients[-len(model) :] for found in (within, overall)]
    by_row, (first, second) = zip(within.errors(leads), overall.errors(leads), strict=True)
    # The two fits share their rows, and the last of their terms.
    by_term = first, np.pad(second, ((len(first) - len(second), 0), (0, 0)))
    products = sum(errors.T @ errors for errors in map(np.hstack, (by_row, by_term)))
    # An error that rests on a few rows, such as one huge claim, is itself unsure, as in Student's test.
    squares = np.square(by_row[0], dtype=float)
    freedom = squares.sum(axis=0) ** 2 / np.square(squares).sum(axis=0).clip(1e-300)
    widening = np.tile(stdtrit(freedom.clip(1), 1 - ALPHA / 2) / NORMAL, 2)
    products = products * np.outer(widening, widening)
    covariance = np.pad(products, (0, len(leads))).reshape(3, len(leads), 3, len(leads))
    return np.array([*gaps, modelled]), covariance
