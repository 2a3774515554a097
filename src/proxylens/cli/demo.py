"""A first audit, on made-up data."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import proxylens
from proxylens.cli.output import Reports, say, working

if TYPE_CHECKING:
    import pandas as pd
    from sklearn.pipeline import Pipeline

_INPUTS = ["income", "debt_ratio", "years_employed", "purpose", "neighbourhood"]


_POLICY = """[[accept]]
columns = ["years_employed"]
protected = "race"
while = "predicts"
reason = "Steady employment bears on the ability to repay."
"""


def lending_table(rows: int = 6000, seed: int = 0) -> "pd.DataFrame":
    """Synthetic applicants. Past lending marked down group B, who mostly live in two neighbourhoods."""
    import numpy as np
    import pandas as pd

    random = np.random.default_rng(seed)
    minority = random.random(rows) < 0.35
    marked = random.random(rows) < np.where(minority, 0.75, 0.12)
    areas = ["Dockside", "Old Mill"], ["Hillcrest", "Lakeview", "Parkland"]
    table = pd.DataFrame(
        {
            "income": random.lognormal(10.7, 0.4, rows).round(-2),
            "debt_ratio": random.beta(2, 5, rows).round(2),
            "years_employed": random.poisson(np.where(minority, 5, 7)),
            "purpose": random.choice(["car", "home", "study"], rows),
            "neighbourhood": np.where(marked, *(random.choice(names, rows) for names in areas)),
            "race": np.where(minority, "B", "A"),
        }
    )
    merit = 3 * np.log(table["income"] / 45_000) - 7 * (table["debt_ratio"] - 0.3)
    merit += 0.3 * (table["years_employed"] - 6) + random.logistic(0, 0.6, rows)
    return table.assign(decision=np.where(merit - 2 * minority > -0.8, "approved", "denied"))


def lending_model(table: "pd.DataFrame") -> "Pipeline":
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    columns = make_column_transformer(
        (StandardScaler(), _INPUTS[:3]), (OneHotEncoder(), _INPUTS[3:])
    )
    return make_pipeline(columns, LogisticRegression()).fit(table[_INPUTS], table["decision"])


def demo(*, reports: Reports = Reports()) -> int:
    """Audit, judge and repair a lending model trained on synthetic data, and write the page.

    The page goes to a new temporary folder unless --html names a file.
    """
    reports.check([])
    say(
        "This demo is synthetic: no row is a real person. A model learns from 6,000 made-up lending "
        "decisions.",
        "Those decisions marked down group B. The model is never shown race, so it learns to mark down "
        "the neighbourhoods where B mostly lives.",
        "Years of employment differ by race too, but they matter for everyone.",
    )
    say("", "STEP 1: AUDIT", "")
    with working():
        table = lending_table()
        model = lending_model(table)
        audited = proxylens.audit(model, table, "race", label="decision", favorable="approved")
    audited._synthetic = True
    Reports().deliver(audited)
    say("", "STEP 2: JUDGEMENT", "")
    say("A policy accepts the real predictor, and not the stand-in:", "", *_POLICY.splitlines(), "")
    with tempfile.TemporaryDirectory() as folder, working():
        policy = Path(folder) / "policy.toml"
        policy.write_text(_POLICY, encoding="utf-8")
        fixed = proxylens.repair(
            model, table, "race", label="decision", favorable="approved", policy=policy
        )
    fixed._synthetic = True
    say("STEP 3: REPAIR", "")
    page = reports.html or Path(tempfile.mkdtemp(prefix="proxylens-")) / "demo.html"
    replace(reports, html=page).deliver(fixed)
    say("", f"The page is at {page}")
    return 0
