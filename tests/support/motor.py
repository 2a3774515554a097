"""A motor book in which `occupation` stands in for sex, and the true price of each policy."""

import numpy as np
import pandas as pd

INPUTS = ["age", "mileage", "occupation", "area"]
PRICED = {"favorable": "low", "exposure": "years"}


def book(rows=4000, seed=0):
    random = np.random.default_rng(seed)
    man = random.random(rows) < 0.5
    typical = np.where(man, "builder", "nurse")
    table = pd.DataFrame(
        {
            "age": random.integers(18, 80, rows),
            "mileage": random.lognormal(9, 0.4, rows).round(-2),
            "occupation": np.where(random.random(rows) < 0.7, typical, "clerk"),
            "area": random.choice(["city", "town", "village"], rows),
            "sex": np.where(man, "M", "F"),
            "years": random.uniform(0.2, 1, rows).round(2),
        }
    )
    young, city = table["age"] < 30, table["area"] == "city"
    frequency = table["mileage"] / 20_000 * np.where(man, 1.6, 1) * np.where(young, 2, 1)
    severity = 1000 * np.where(man, 1.3, 1) * np.where(city, 1.5, 1)
    claims = random.poisson(frequency * table["years"])
    return table.assign(claims=claims, amount=random.gamma(3 * claims, severity / 3).round(2))


def means_by_sex(table, prices):
    """For a year of cover."""
    totals = table.assign(paid=prices * table["years"]).groupby("sex")[["paid", "years"]].sum()
    return (totals["paid"] / totals["years"]).to_dict()


def means_in(result):
    return result.means.set_index("group")["mean"].to_dict()
