"""Signs that XGBoost was fitted with a number, such as -1, standing for a missing value.

Its files do not keep that setting, and read as a number the value takes other branches. The same
holds for 0 in a model that was fitted on a sparse matrix.
"""

import numpy as np

from proxylens.program import Ensemble

_MANY_SPLITS = 20
_NINES = [10**digits - 1 for digits in range(1, 10)]
# By their values in float32, which is how the trees see them.
_LOW = {float(np.float32(-size)): -size for size in (1, 1000, 10000, *_NINES)}
_HIGH = {float(np.float32(size)): size for size in _NINES[1:]}


def likely_stand_in(body: Ensemble, feature: int, values: np.ndarray) -> int | None:
    """A value of a feature that the model may have known as missing: an end, or a spike."""
    splits = (body.feature == feature) & (body.category_set < 0)
    thresholds, missing_left = body.threshold[splits], body.missing_left[splits].astype(bool)
    distinct, rows = np.unique(values[~np.isnan(values)], return_counts=True)
    has_gaps = np.isnan(values).any()
    if len(distinct) < 2:
        return None
    (low, above), (below, high) = distinct[:2], distinct[-2:]

    def is_open(value: float, isolating: np.ndarray) -> bool:
        """Whether it would score otherwise if missing, and no split shows it to be real.

        A split that is `isolating` parts it from every other value. If that sends gaps with the
        others, it would have parted nothing in training, had the value been missing.
        """
        differs = (value <= thresholds) != missing_left
        return bool(differs.any() and not (differs & isolating).any())

    if low == 0 and not has_gaps and _zero_was_missing(thresholds, above, high):
        return 0
    # The exact method sends all gaps left if it met none. Gaps that it meets soon go both ways.
    if len(thresholds) >= _MANY_SPLITS and body.missing_left[body.feature >= 0].all():
        return None
    if low in _LOW and (above >= 0 or (low < -1 and above > low / 2)):
        # With few other values, -1 is as likely to be one end of a scale such as -1, 0, 1. But
        # only a model that met gaps in training sends them different ways.
        unexplained_gaps = len(set(missing_left)) > 1 and not has_gaps
        suspect = low < -1 or len(distinct) > 3 or unexplained_gaps
        # Training may have had values that this table lacks, so a split must be clear of those too.
        if suspect and is_open(low, (low <= thresholds) & (thresholds < min(above, 0))):
            return _LOW[low]
    if high in _HIGH and below < 0.9 * high:
        isolating = (max(below, high / 2) <= thresholds) & (thresholds < high)
        if is_open(high, isolating):
            return _HIGH[high]
    for at in np.flatnonzero(np.isin(distinct[1:-1], [*_LOW, *_HIGH])) + 1:
        # Among real values, a stand-in shows by having far more rows than its neighbours.
        spike = rows[at] >= max(len(values) / 100, 10 * rows[[at - 1, at + 1]].max())
        if spike and is_open(distinct[at], np.zeros(len(thresholds), bool)):
            return (_LOW | _HIGH)[distinct[at]]
    return None


def _zero_was_missing(thresholds: np.ndarray, above: float, high: float) -> bool:
    """Whether no split parts 0 from the next value, `above`, yet one parts gaps from all values."""
    if ((thresholds >= 0) & (thresholds < above)).any():
        return False
    # XGBoost puts such a split at twice the highest value and a little more, or just under 0.
    beyond = np.nextafter(np.float32(high + (high + 1e-5)), np.float32(0))
    return bool(((thresholds == beyond) | ((thresholds > -2e-5) & (thresholds < -1e-7))).any())
