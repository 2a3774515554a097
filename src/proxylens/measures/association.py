"""How closely a piece tracks the groups, and whether that could be chance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from scipy.special import gammaln, xlogy

from proxylens.groups.attribute import Attribute
from proxylens.groups.population import Population
from proxylens.streams.counts import cut_points

FEW_VALUES = 32
"""A number with at most this many values is also taken as it is, and not only cut in two."""
QUANTILES = 256
_CHUNK_COUNTS = 200_000
_CONCENTRATIONS = (1.0, 4.0, 16.0, 64.0, 256.0, 1024.0)


@dataclass(frozen=True)
class Tally:
    """Rows by value and group, for one piece."""

    counts: np.ndarray
    """Shape (entries, groups). An entry is one value, or a run of them."""
    whole: bool
    """Whether the values may be taken as they are."""
    ordered: bool
    """Whether they may be cut in two."""
    tops: np.ndarray | None = None
    """For a number, the largest value in each entry of `counts`."""
    nmi: float | None = None
    """Given when entries of `counts` hold several values."""


@dataclass(frozen=True, slots=True)
class Association:
    nmi: float
    strength: float
    p_value: float
    """Corrected for the cuts and groups tried on this piece, but not yet for other pieces."""
    group: int | None
    cut: int | None
    """The last entry of the tally that lies below the best cut."""
    shares: np.ndarray | None
    """The share of each group that lies above that cut."""
    singled_out: int
    """How many rows with a group have another value than the piece's most common one."""
    regressed: "Association | None" = None
    """For estimated groups, the other bound on `nmi` and `strength`, which then come from weighting."""


def merged(counts: np.ndarray, entry: np.ndarray) -> np.ndarray:
    """The entries of `counts` added up into the entries that `entry` gives them."""
    result = np.zeros((entry.max() + 1, counts.shape[1]), counts.dtype)
    np.add.at(result, entry, counts)
    return result


def tally(values: np.ndarray, population: Population, number: bool = True) -> Tally:
    """Count a condition (booleans), a category (`number` false) or a number, of shape (rows,)."""
    if values.dtype == np.bool_:
        return Tally(population.crosstab(values, 2)[:, :-1], whole=False, ordered=True)
    grouped = population.grouped
    distinct, codes, sizes = np.unique(values[grouped], return_inverse=True, return_counts=True)
    if (weights := population.weights(grouped)) is not None:
        sizes = np.bincount(codes, weights)
    nmi, few = None, len(distinct) <= FEW_VALUES
    if number and len(distinct) > 2 * QUANTILES:
        cells = population.sparse_crosstab(codes, grouped)
        nmi = float(_ratio(_xlogx(sizes).sum(), _xlogx(cells).sum(), population.sizes[:-1]))
        last = cut_points(sizes, np.isnan(distinct[-1]), QUANTILES)
        codes = np.repeat(np.arange(len(last)), np.diff(last, prepend=-1))[codes]
        distinct = distinct[last]
    counts = population.crosstab(codes, len(distinct), grouped)[:, :-1]
    return Tally(counts, few or not number, number, distinct, nmi)


def tally_of(tops: np.ndarray, counts: np.ndarray, number: bool) -> Tally:
    """As `tally`, from rows that are counted by value and group already."""
    tops, counts = tops[counts.any(axis=1)], counts[counts.any(axis=1)]
    sizes, nmi, few = counts.sum(axis=1), None, len(tops) <= FEW_VALUES
    if number and len(tops) > 2 * QUANTILES:
        nmi = float(_ratio(_xlogx(sizes).sum(), _xlogx(counts).sum(), counts.sum(axis=0)))
        last = cut_points(sizes, np.isnan(tops[-1]), QUANTILES)
        tops, counts = tops[last], np.add.reduceat(counts, np.append(0, last[:-1] + 1))
    return Tally(counts, few or not number, number, tops, nmi)


def _xlogx(counts: np.ndarray) -> np.ndarray:
    return xlogy(counts, counts)


def _ratio(piece: np.ndarray, joint: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """I(X;Z) / H(X,Z), from the sums of c log c over the piece's and the joint counts."""
    whole = _xlogx(sizes.sum())
    return np.clip((whole - piece - _xlogx(sizes).sum() + joint) / (whole - joint), 0.0, 1.0)


def associate(
    tallies: Sequence[Tally], attribute: Attribute, squares: np.ndarray, epsilon: float
) -> list[Association]:
    """Measure many pieces at once. In the tests, `squares` take the place of `Attribute.squares`."""
    ends = np.cumsum([piece.counts.size for piece in tallies]) // _CHUNK_COUNTS
    starts = np.flatnonzero(np.diff(ends, prepend=-1, append=-1)).tolist()
    found = []
    for chunk in (tallies[first:last] for first, last in pairwise(starts)):
        measured = _associate(chunk, attribute, squares, epsilon)
        if not attribute.certain:
            bounds = zip(measured, _associate(chunk, attribute, squares, np.inf, True), strict=True)
            measured = [replace(weighted, regressed=other) for weighted, other in bounds]
        found += measured
    return found


def _associate(
    tallies: Sequence[Tally],
    attribute: Attribute,
    squares: np.ndarray,
    epsilon: float,
    regressed: bool = False,
) -> list[Association]:
    """Try each tally at its best cut and as it is, against all groups and against each alone."""
    counts = np.concatenate([piece.counts for piece in tallies]).astype(np.float64)
    entries = np.array([len(piece.counts) for piece in tallies])
    starts = np.cumsum(entries) - entries
    sizes = attribute.sizes[:-1].astype(np.float64)
    squares = squares[:-1].astype(np.float64)
    below = np.cumsum(counts, axis=0) - np.repeat(np.arange(len(entries)), entries)[:, None] * sizes
    if regressed:
        # A regression can give a group less than nobody, or more than all its people.
        below, counts = attribute.regressed(below), attribute.regressed(counts).clip(1e-12)
        counts *= np.repeat(sizes / np.add.reduceat(counts, starts), entries, axis=0)
    below = below.clip(0, sizes)
    ordered = np.array([piece.ordered for piece in tallies])
    # With two values, the one cut says all that the values do.
    whole = np.array([piece.whole for piece in tallies]) & ~(ordered & (entries <= 2))
    singled_out = [None, *(attribute.large.tolist() if len(sizes) > 2 else [])]
    views = [
        _View(starts, *(_against_rest(part, group) for part in (counts, below, sizes, squares)))
        for group in singled_out
    ]
    # Choices along the first axis: for each view, the best cut and then the values as they are.
    strength = np.concatenate([[view.cut_strength, view.whole_strength] for view in views])
    strength[~np.tile([ordered, whole], (len(views), 1))] = -1
    best = np.round(strength, 12).argmax(axis=0)
    counted = (strength >= epsilon) | (np.arange(len(strength))[:, None] == best)
    log_p = np.concatenate([view.log_p(counted[2 * i + 1]) for i, view in enumerate(views)])
    tests = len(views) * np.maximum(ordered * (entries - 1) + whole, 1)
    p_value = np.exp(np.where(counted, log_p, 0).min(axis=0) + np.log(tests)).clip(max=1)
    cut = np.array([view.cut for view in views])[best // 2, np.arange(len(entries))]
    above = sizes - below[starts + cut]
    shares = above / sizes
    marked = np.where(
        2 * above.sum(axis=1) <= sizes.sum(), shares.argmax(axis=1), shares.argmin(axis=1)
    )
    most_common = np.maximum.reduceat(counts.sum(axis=1), starts)
    return [
        Association(
            nmi if piece.nmi is None else piece.nmi,
            most,
            p,
            group if len(sizes) == 2 and piece.ordered and most > 0 else singled_out[choice // 2],
            at if piece.ordered else None,
            share if piece.ordered else None,
            apart,
        )
        for piece, nmi, most, p, choice, at, share, group, apart in zip(
            tallies,
            views[0].whole_strength.tolist(),
            strength.max(axis=0).tolist(),
            p_value.tolist(),
            best.tolist(),
            cut.tolist(),
            shares,
            marked.tolist(),
            attribute.fewest_people((sizes.sum() - most_common).astype(int)).tolist(),
            strict=True,
        )
    ]


def _against_rest(counts: np.ndarray, group: int | None) -> np.ndarray:
    if group is None:
        return counts
    return np.stack([counts[..., group], counts.sum(axis=-1) - counts[..., group]], axis=-1)


class _View:
    """The tallies against one way of taking the attribute."""

    def __init__(
        self,
        starts: np.ndarray,
        counts: np.ndarray,
        below: np.ndarray,
        sizes: np.ndarray,
        squares: np.ndarray,
    ) -> None:
        """`counts` and their running sums, `below`, have all tallies' entries, each from its start."""
        self._effective = sizes / squares
        """Shape (groups,): what brings each group's counts down to its effective size."""
        self._counts, self._sizes, self._starts = counts, sizes, starts
        self._owner = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(counts)))
        piece, joint = _xlogx(counts.sum(axis=1)), _xlogx(counts).sum(axis=1)
        self.whole_strength = _ratio(
            np.add.reduceat(piece, starts), np.add.reduceat(joint, starts), sizes
        )
        halves = np.stack([below, (sizes - below).clip(0)])
        cuts = _ratio(
            _xlogx(halves.sum(axis=2)).sum(axis=0), _xlogx(halves).sum(axis=(0, 2)), sizes
        )
        self.cut_strength = np.maximum.reduceat(cuts, starts)
        best = np.where(cuts == self.cut_strength[self._owner], np.arange(len(cuts)), len(cuts))
        self.cut = np.minimum.reduceat(best, starts) - starts
        self._halves = halves[:, starts + self.cut]

    def log_p(self, whole: np.ndarray) -> np.ndarray:
        """For each tally at its best cut, and as it is for those marked in `whole`."""
        pieces = len(self._starts)
        halves, sizes = self._halves * self._effective, self._sizes * self._effective
        if len(sizes) == 2:
            cut = log_fisher(*halves[0].T, *halves[1].T)
        else:
            owners = np.tile(np.arange(pieces), 2)
            cut = log_permutation_bound(np.concatenate(halves), owners, pieces, sizes)
        entries = whole[self._owner]
        as_is = log_permutation_bound(
            self._counts[entries] * self._effective, self._owner[entries], pieces, sizes
        )
        return np.array([cut, as_is])


def stronger(partition: Association, cut: Association, epsilon: float) -> Association:
    """One association for a column that was taken both as its cells and as a cut of them."""
    best = max(cut, partition, key=lambda way: way.strength)
    p_value = min(way.p_value for way in (partition, cut) if way is best or way.strength >= epsilon)
    two_groups = cut.shares is not None and len(cut.shares) == 2
    group = cut.group if best.group is None and two_groups else best.group
    return replace(
        cut,
        nmi=partition.nmi,
        strength=best.strength,
        p_value=min(2 * p_value, 1),
        group=group,
        singled_out=best.singled_out,
        regressed=cut.regressed
        and partition.regressed
        and stronger(partition.regressed, cut.regressed, epsilon),
    )


def flipped(association: Association, opposite: bool) -> Association:
    """The same association, with its shares counted on the other side if `opposite`."""
    if not opposite or association.shares is None:
        return association
    # A forest has so many guards that `replace` would be slow.
    measures = association.nmi, association.strength, association.p_value, association.group
    rest = association.singled_out, association.regressed
    return Association(*measures, association.cut, 1 - association.shares, *rest)


def log_fisher(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """Twice the smaller tail of Fisher's exact test, or slightly more.

    Each term of a hypergeometric tail is at most the one before times the first ratio, so a
    geometric series bounds the tail.
    """
    margins = sum(gammaln(total + 1) for total in (a + b, c + d, a + c, b + d))
    log_term = margins - gammaln(a + b + c + d + 1) - sum(gammaln(n + 1) for n in (a, b, c, d))
    ratio = np.minimum(b * c / ((a + 1) * (d + 1)), a * d / ((b + 1) * (c + 1)))
    return np.minimum(np.log(2) + log_term - np.log1p(-ratio), 0)


def log_permutation_bound(
    counts: np.ndarray, owner: np.ndarray, pieces: int, sizes: np.ndarray
) -> np.ndarray:
    """A p-value for tables of any shape that is valid however small their counts are.

    Under independence every assignment of the groups to the rows is equally likely. For any other
    distribution Q over assignments, Q / P has mean at most 1, so P / Q is a p-value by Markov's
    inequality. Here Q gives each value its own group shares, drawn from a Dirichlet distribution.
    """
    if not len(counts):
        return np.zeros(pieces)
    log_q = []
    for concentration in _CONCENTRATIONS:
        prior = concentration * sizes / sizes.sum()
        entries = (gammaln(counts + prior) - gammaln(prior)).sum(axis=1)
        entries -= gammaln(counts.sum(axis=1) + concentration) - gammaln(concentration)
        log_q.append(np.bincount(owner, entries, minlength=pieces))
    log_p = gammaln(sizes + 1).sum() - gammaln(sizes.sum() + 1)
    return np.minimum(log_p - np.logaddexp.reduce(log_q) + np.log(len(_CONCENTRATIONS)), 0)
