"""A motor book in which `occupation` stands in for sex, and a rating table for it."""

import csv
import io

import numpy as np
import pandas as pd

INPUTS = ["age", "mileage", "occupation", "area"]
PRICED = {"favorable": "low", "exposure": "years"}
TARIFF = """variable,level,relativity
base,,812.50
age,<30,1.90
age,30-59,1.00
age,60+,0.95
mileage,0-5999,0.60
mileage,6000-9999,1.00
mileage,10000+,1.55
occupation,builder,1.35
occupation,clerk,1.00
occupation,nurse,0.70
area,city,1.50
area,town,1.00
area,village,1.00
"""


def by_hand(text, table):
    """Each row's price, for a table in the layout of `TARIFF`."""
    base, *levels = csv.DictReader(io.StringIO(text))
    prices = np.full(len(table), float(base["relativity"]))
    for row in levels:
        values, level = table[row["variable"]], row["level"]
        if level.startswith("<"):
            held = values < int(level[1:])
        elif level.endswith("+"):
            held = values >= int(level[:-1])
        else:
            held = values.between(*map(int, level.split("-"))) if "-" in level else values == level
        prices[held] *= float(row["relativity"])
    return prices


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
