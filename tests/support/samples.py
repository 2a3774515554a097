"""Sample tables that several test files draw. `zoo.people` and `deployed.applicants` are two more."""

import numpy as np
import pandas as pd


def shifted_normals(shifts, weights, rows, seed, intercept=0, decimals=None):
    """Normal columns whose means in group b are `shifts`, by name. `weights` make `merit` of them."""
    random = np.random.default_rng(seed)
    in_b = random.random(rows) < 0.4
    values = random.normal(list(shifts.values()) * in_b[:, None])
    table = pd.DataFrame(
        values if decimals is None else values.round(decimals), columns=list(shifts)
    )
    merit = (
        sum(weight * table[name] for name, weight in zip(shifts, weights, strict=True)) + intercept
    )
    repaid = (merit + random.logistic(size=rows) > 0).astype(int)
    return table.assign(group=np.where(in_b, "b", "a"), repaid=repaid, merit=merit)
