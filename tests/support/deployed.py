"""A table with a planted proxy, its innocent twin, and what every audit of them must show."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, linear_model
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from proxylens import audit

INPUTS = ["income", "debt", "area"]
AREAS = ["Dock", "Hill", "North End", "Old Town"]
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}


def applicants(planted=True, rows=1200, seed=0):
    """Dock is marked down, and tracks the group B only if `planted`."""
    random = np.random.default_rng(seed)
    in_b = random.random(rows) < 0.4
    marked = random.random(rows) < (np.where(in_b, 0.8, 0.12) if planted else 0.4)
    table = pd.DataFrame(
        {
            "income": random.normal(50, 10, rows).round(),
            "debt": random.integers(0, 40, rows).astype(float),
            "area": np.where(marked, "Dock", random.choice(AREAS[1:], rows)),
            "race": np.where(in_b, "B", "A"),
        }
    )
    worth = (table["income"] - 50) / 4 - (table["debt"] - 20) / 10 - 3 * marked
    return table.assign(repaid=(worth + random.logistic(0, 0.6, rows) > -1) * 1)


def encoded(final):
    steps = (OneHotEncoder(), ["area"]), (StandardScaler(), ["income", "debt"])
    return make_pipeline(make_column_transformer(*steps), final)


def members():
    forest = ensemble.RandomForestClassifier(5, max_depth=5, random_state=0)
    return [("linear", linear_model.LogisticRegression()), ("forest", forest)]


def rates_of(result):
    return dict(result.impact.table[["group", "rate"]].values)


def assert_audited(model, table, approved, planted, data=None, **options):
    """`approved` has the decisions of the model's own scorer. `data` is the table as a file."""
    result = audit(model, table if data is None else data, "race", **{"favorable": 1} | options)
    own = pd.Series(np.ravel(approved).astype(float)).groupby(table["race"]).mean()
    assert rates_of(result) == pytest.approx(own.to_dict())
    assert result.verdict == ("found" if planted else "none_found")
    assert list(result.findings["columns"]) == [("area",)] * planted
    return result
