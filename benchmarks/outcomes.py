"""Synthetic lenders in which it is known why each column predicts.

Each world gives a table with the label `y` and the `group`, and the true evidence of some columns.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri, softmax

AREAS = 200


@dataclass(frozen=True)
class World:
    merit: Callable
    """Adds columns to a table, and gives each row's log-odds beyond those of `debt` and `score`."""
    truth: dict
    shares: tuple = (0.7, 0.3)
    price: bool = False
    approved_only: bool = False
    trained_on: str | None = None
    """Another world, for a model that has gone stale."""

    def draw(self, seed, rows):
        """Group 0 is the reference. `marked` is 1 for the last group, and less for those between."""
        random = np.random.default_rng(seed)
        group = random.choice(len(self.shares), rows, p=self.shares)
        marked = group / (len(self.shares) - 1)
        table = pd.DataFrame(
            {
                "debt": random.normal(size=rows),
                "noise": random.normal(size=rows),
                "score": random.normal(-0.8 * marked),
                "club": random.normal(1.5 * marked),
            }
        )
        merit = 0.4 + table["score"] - 0.7 * table["debt"] + self.merit(random, table, marked)
        if self.price:
            y = random.gamma(2, 250 * np.exp(-0.3 * merit))
        else:
            y = (random.random(rows) < expit(merit)).astype(int)
        return table.round(3).assign(y=y, group=group)


def add_area(random, table, marked, count=AREAS):
    """Gives the share of each row's area that is marked."""
    mix = np.random.default_rng(1).beta(0.6, 1.4, count)
    inside, outside = (random.choice(count, len(table), p=p / p.sum()) for p in (mix, 1 - mix))
    area = np.where(random.random(len(table)) < marked, inside, outside)
    table["area"] = pd.Categorical.from_codes(area, [f"A{i}" for i in range(count)])
    return mix[area]


def lender(random, table, marked, group=0.0, club=0.0, area=0.0, count=AREAS):
    mix = add_area(random, table, marked, count)
    return -group * marked - club * table["club"] - area * (mix - 0.3)


def noisy_measure(random, table, marked):
    """The model sees wealth only through as much noise again."""
    wealth = random.normal(-1.2 * marked)
    table["savings"] = random.normal(wealth)
    return 1.2 * wealth


def correlated(random, table, marked):
    """Within groups, the stand-in has a correlation of 0.7 with a real predictor."""
    table["club"] = 0.7 * table["club"] - 0.7 * table["score"]
    return -1.5 * marked


def correlated_and_bent(random, table, marked):
    """The same, where the real predictor works by a threshold."""
    return correlated(random, table, marked) + 1.5 * (table["score"] > 0) - 0.8 * table["score"]


def interaction(random, table, marked):
    """The club matters only for those in debt, and the score matters less in the marked group."""
    table["shop"] = random.normal(1.2 * marked)
    return -marked * (1.2 + 0.4 * table["score"]) - 1.4 * table["club"] * (table["debt"] > 0)


STAND_INS = {"score": "predicts", "club": "stands_in", "area": "stands_in"}
ALL_REAL = dict.fromkeys(STAND_INS, "predicts")
BY_GROUP, BY_COLUMNS = partial(lender, group=1.5), partial(lender, club=0.5, area=1.8)
WORLDS = {
    "stand-ins": World(BY_GROUP, STAND_INS),
    "real": World(BY_COLUMNS, ALL_REAL),
    "both": World(partial(lender, group=1.5, club=0.5), STAND_INS | {"club": "predicts"}),
    "stale": World(
        lender, ALL_REAL | dict.fromkeys(["club", "area"], "unsupported"), trained_on="real"
    ),
}
HARD_WORLDS = {
    "noisy measure": World(noisy_measure, {"score": "predicts", "savings": "predicts"}),
    "correlated": World(correlated, {"score": "predicts", "club": "stands_in"}),
    "correlated, bent": World(correlated_and_bent, {"score": "predicts", "club": "stands_in"}),
    "five groups, stand-ins": World(BY_GROUP, STAND_INS, (0.5, 0.1, 0.1, 0.1, 0.2)),
    "five groups, real": World(BY_COLUMNS, ALL_REAL, (0.5, 0.1, 0.1, 0.1, 0.2)),
    "3% group, stand-ins": World(BY_GROUP, STAND_INS, (0.97, 0.03)),
    "3% group, real": World(BY_COLUMNS, ALL_REAL, (0.97, 0.03)),
    "interaction": World(
        interaction, {"score": "predicts", "club": "predicts", "shop": "stands_in"}
    ),
    "price, stand-ins": World(BY_GROUP, STAND_INS, price=True),
    "price, real": World(BY_COLUMNS, ALL_REAL, price=True),
    "approved only, stand-ins": World(BY_GROUP, STAND_INS, approved_only=True),
    "approved only, real": World(BY_COLUMNS, ALL_REAL, approved_only=True),
    "3,000 areas, stand-ins": World(partial(BY_GROUP, count=3000), STAND_INS),
    "3,000 areas, real": World(partial(BY_COLUMNS, count=3000), ALL_REAL),
}


def guessed(table, seed, auc=0.9, by_area=False):
    """Calibrated probabilities of the groups, from a hint such as a name, and maybe the area."""
    known, step = pd.get_dummies(table["group"], prefix="chance"), ndtri(auc)
    signs = step * known + np.random.default_rng([seed, 9]).normal(size=known.shape)
    prior = np.log(known.mean().to_numpy()) + np.zeros(known.shape)
    if by_area:
        mix = np.random.default_rng(1).beta(0.6, 1.4, len(table["area"].cat.categories))
        homes = np.column_stack([(1 - mix) / (1 - mix).sum(), mix / mix.sum()])
        prior += np.log(homes[table["area"].cat.codes])
    return pd.DataFrame(softmax(step * signs + prior, axis=1), columns=known.columns)
