"""Tables whose true ratio of selection rates is known."""

import numpy as np
import pandas as pd
from scipy.stats import norm

PATTERNS = ["xor", "parity", "threshold", "no difference"]


def decisions(pattern, seed, rows=8000):
    """Two equal groups. Group 1 is selected at 0.3, and group 0 at 0.4 unless there is no difference."""
    random = np.random.default_rng(seed)
    group = np.arange(rows) % 2
    rate = np.where(group | (pattern == "no difference"), 0.3, 0.4)
    if pattern in ("xor", "parity"):
        selected = random.random(rows) < rate
        x = random.integers(0, 2, (rows, 2 if pattern == "xor" else 6))
        x[:, 0] ^= (x.sum(axis=1) + selected) % 2
    else:
        x = random.normal(size=(rows, 3))
        x[:, 0] += norm.ppf(rate)
        selected = x[:, 0] > 0
    return pd.DataFrame(x).add_prefix("x").assign(g=group, d=selected.astype(int))
