"""Intervals and tests for one group's rate or mean, and for one against another."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import exp, inf, isclose, log, nan, sqrt
from typing import Self, TypeVar

from scipy.special import betaincinv, ndtr, ndtri, stdtr, stdtrit
from scipy.stats import fisher_exact

ALPHA = 0.05
"""The chance of a false finding that a whole result may have."""
NORMAL = float(ndtri(1 - ALPHA / 2))
"""Standard errors to each side of a 95% interval."""
_LARGE_COUNT = 100
"""With at least this many expected in every cell, the large-sample test and interval are used."""


@dataclass(frozen=True)
class Rate:
    n: float
    selected: float
    effective: float
    """Kish's effective size, which says whether a group is small."""
    side_weights: tuple[float, float] = (1.0, 1.0)
    """How heavy the selected rows are, and the others, against the group's rows as a whole."""

    @property
    def value(self) -> float:
        return self.selected / self.n if self.n else nan

    @property
    def trials(self) -> float:
        """The number of unweighted rows whose rate would have this one's linearised variance.

        It is less than `effective` where the rarer outcome has the heavier rows.
        """
        selected, others = self.side_weights
        return max(self.effective / (selected + self.value * (others - selected)), 1.0)

    @property
    def hits(self) -> float:
        return self.selected * (self.trials / self.n)

    @property
    def variance(self) -> float:
        """That of `value`, kept above 0. It only says which tests are worth making."""
        return (self.value * (1 - self.value) + 1 / self.trials) / self.trials

    def over(self, other: Self) -> float:
        return self.selected * other.n / (other.selected * self.n)

    def lead(self, other: Self) -> float:
        return self.value - other.value

    def limits(self, other: Self, alpha: float) -> tuple[float, float]:
        return ratio_interval(self, other, alpha)

    def p_value(self, other: Self) -> float:
        return gap_p_value(self, other)

    def is_below(self, other: Self, tau: float) -> bool:
        top, bottom = Fraction(str(tau)).as_integer_ratio()
        left, right = bottom * self.selected * other.n, top * other.selected * self.n
        # Counts are compared as whole numbers, since 6/10 over 15/20 is 0.7999... in floats.
        return left < right and (isinstance(left, int) or not isclose(left, right, rel_tol=1e-12))

    def moved(self, gain: float) -> Self:
        """With the rate higher by `gain`."""
        selected = min(max(self.selected + gain * self.n, 0), self.n)
        return replace(self, selected=round(selected) if isinstance(self.n, int) else selected)


@dataclass(frozen=True)
class Mean:
    """A group's mean of something positive, such as a price. It is compared as a `Rate` is."""

    n: float
    effective: float
    mean: float
    error: float
    """The standard error of the mean."""
    sign: int
    """1 if more is better for a person, and -1 if less is."""

    @property
    def value(self) -> float:
        """Turned so that more is better."""
        return self.mean**self.sign if self.n else nan

    @property
    def variance(self) -> float:
        """That of `value`, kept above 0."""
        return (self.value * self.error / self.mean) ** 2 + 1e-300

    def over(self, other: Self) -> float:
        return self.value / other.value

    def lead(self, other: Self) -> float:
        return self.sign * (self.mean - other.mean)

    def _welch(self, other: Self) -> tuple[float, float]:
        """The standard error of the ratio's logarithm, and its degrees of freedom."""
        parts = [((mean.error / mean.mean) ** 2, mean.effective - 1) for mean in (self, other)]
        if min(freedom for _, freedom in parts) < 1:
            return inf, 1.0
        variance = sum(part for part, _ in parts) + 1e-24
        return sqrt(variance), 1 / sum(
            (part / variance) ** 2 / count + 1e-12 for part, count in parts
        )

    def limits(self, other: Self, alpha: float) -> tuple[float, float]:
        error, freedom = self._welch(other)
        width = exp(min(float(stdtrit(freedom, 1 - alpha / 2)) * error, 700))
        return self.over(other) / width, self.over(other) * width

    def p_value(self, other: Self) -> float:
        error, freedom = self._welch(other)
        return float(2 * stdtr(freedom, -abs(log(self.over(other))) / error))

    def is_below(self, other: Self, tau: float) -> bool:
        return self.over(other) < tau * (1 - 1e-12)

    def moved(self, gain: float) -> Self:
        """With the mean better by `gain`."""
        return replace(self, mean=max(self.mean + self.sign * gain, 1e-9 * self.mean))


Standing = TypeVar("Standing", Rate, Mean)
"""How a group fares."""


def exact_interval(rate: Rate, alpha: float = ALPHA) -> tuple[float, float]:
    """Clopper and Pearson's."""
    hits, misses = rate.hits, max(rate.trials - rate.hits, 0)
    return (
        float(betaincinv(hits, misses + 1, alpha / 2)) if hits else 0.0,
        float(betaincinv(hits + 1, misses, 1 - alpha / 2)) if misses > 1e-9 else 1.0,
    )


def _score_interval(rate: Rate, alpha: float) -> tuple[float, float]:
    """Wilson's."""
    z, n, p = float(ndtri(1 - alpha / 2)), rate.trials, rate.value
    half = z * sqrt(p * (1 - p) / n + z * z / (4 * n * n))
    return (p + z * z / (2 * n) - half) / (1 + z * z / n), (p + z * z / (2 * n) + half) / (
        1 + z * z / n
    )


def is_large(a: Rate, b: Rate) -> bool:
    pooled = (a.hits + b.hits) / (a.trials + b.trials)
    return min(a.trials, b.trials) * min(pooled, 1 - pooled) >= _LARGE_COUNT


def ratio_interval(a: Rate, b: Rate, alpha: float) -> tuple[float, float]:
    """For a's rate over b's, built from an interval for each (Donner and Zou's method)."""
    limits = _score_interval if is_large(a, b) else exact_interval
    (a_low, a_high), (b_low, b_high) = limits(a, alpha), limits(b, alpha)
    p, q = a.value, b.value

    def root(a_limit: float, b_limit: float) -> tuple[float, float, float]:
        top, bottom = a_limit * (2 * p - a_limit), b_limit * (2 * q - b_limit)
        return top, bottom, p * q + sqrt(max((p * q) ** 2 - top * bottom, 0))

    top, _, middle = root(a_low, b_high)
    low = top / middle if middle else 0.0
    _, bottom, middle = root(a_high, b_low)
    return low, middle / bottom


def gap_p_value(a: Rate, b: Rate) -> float:
    """Two-sided: Fisher's exact test, or the pooled z test where counts are large."""
    if not is_large(a, b):
        cells = [[round(rate.hits), round(rate.trials - rate.hits)] for rate in (a, b)]
        return float(fisher_exact(cells).pvalue)
    pooled = (a.hits + b.hits) / (a.trials + b.trials)
    spread = sqrt(pooled * (1 - pooled) * (1 / a.trials + 1 / b.trials))
    return float(2 * ndtr(-abs(a.value - b.value) / spread))


def denial_odds_ratio(a: Rate, b: Rate) -> float:
    below = a.selected * (b.n - b.selected)
    return (a.n - a.selected) * b.selected / below if below else nan


def stratified(
    pairs: Sequence[tuple[Rate, Rate]], alpha: float
) -> tuple[float, float, float, float]:
    """Mantel and Haenszel's common ratio, its limits (Greenland and Robins), and their test.

    With weights, a segment counts as its repeated rows would, and varies as its `trials` do.
    """
    top = bottom = spread = excess = variance = unscaled = 0.0
    for a, b in pairs:
        n, m, x, y = a.trials, b.trials, a.hits, b.hits
        scale = (1 / n + 1 / m) / (1 / a.n + 1 / b.n)
        top, bottom = top + scale * x * m / (n + m), bottom + scale * y * n / (n + m)
        spread += scale**2 * (n * m * (x + y) - x * y * (n + m)) / (n + m) ** 2
        excess += scale * (x - n * (x + y) / (n + m))
        by_chance = n * m * (x + y) * max(n + m - x - y, 0) / ((n + m) ** 2 * (n + m - 1))
        variance, unscaled = variance + scale**2 * by_chance, unscaled + by_chance
    p_value = 1.0
    if variance > 0:
        half_a_row = sqrt(variance / unscaled) / 2
        p_value = float(2 * ndtr(-max(abs(excess) - half_a_row, 0) / sqrt(variance)))
    if not (top and bottom):
        return top / bottom if bottom else nan, nan, nan, p_value
    width = exp(float(ndtri(1 - alpha / 2)) * sqrt(max(spread, 0) / (top * bottom)))
    return top / bottom, top / bottom / width, top / bottom * width, p_value
