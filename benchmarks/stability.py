"""How often an audit of the same model and rows gives the same answer, whatever the seed and order.

    python benchmarks/stability.py [--runs N] [--probabilities] [adult] [compas] [motor] [mortgages]

The full design is 50 runs of each case: ten seeds with each of five orders of the rows. Fewer runs
still vary both. With `--probabilities`, race is replaced by each row's chance of each group.
"""

import argparse
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from common import THREADS, adult, data_file

import proxylens

SEEDS, ORDERS = 10, 5
TREES = {"n_estimators": 60, "num_leaves": 15, "verbose": -1, "n_jobs": THREADS}


class Case(NamedTuple):
    model: object
    table: pd.DataFrame
    protected: list[str]
    options: dict
    accepted: list[str]
    """The columns that the case's policy accepts, for every attribute."""


def census():
    table, inputs, train = adult()
    inputs = [name for name in inputs if name not in ("race", "fnlwgt", "education")]
    model = lightgbm.LGBMClassifier(**TREES).fit(train[inputs], train["label"])
    accepted = ["relationship", "marital_status", "education_num"]
    return Case(model, table, ["sex", "race"], {"favorable": 1}, accepted)


def compas():
    table = pd.read_csv(data_file("compas_two_year.csv"), dtype={"c_charge_degree": "category"})
    inputs = ["age", "c_charge_degree", *table.filter(like="_count")]
    model = lightgbm.LGBMClassifier(**TREES).fit(table[inputs], table["two_year_recid"])
    return Case(model, table, ["sex", "race"], {"favorable": 0}, ["priors_count"])


def motor():
    kinds = dict.fromkeys(["coverage", "fuel", "use"], "category")
    table = pd.read_csv(data_file("belgian_motor.csv.gz"), dtype=kinds)
    inputs = [*kinds, "bm", "power", "agec", "fleet", "long", "lat"]
    model = lightgbm.LGBMRegressor(objective="poisson", **TREES)
    model.fit(table[inputs], table["nclaims"] / table["expo"], sample_weight=table["expo"])
    return Case(model, table, ["sex", "ageph < 25"], {"favorable": "low"}, ["bm"])


def mortgages():
    """The applications that were decided, with a model of which were approved."""
    table = pd.read_csv(data_file("hmda_2024_one_lender.csv.gz")).query("action_taken <= 3")
    table = table.rename(columns={"derived_race": "race", "derived_sex": "sex"})
    table["debt"] = table["debt_to_income_ratio"].str.extract(r"(\d+)")[0].astype(float)
    accepted = ["debt", "income", "loan_to_value_ratio"]
    inputs = [*accepted, "loan_amount", "loan_purpose", "lien_status", "property_value"]
    inputs += ["tract_minority_population_percent", "tract_to_msa_income_percentage"]
    model = lightgbm.LGBMClassifier(**TREES).fit(table[inputs], 1 * (table["action_taken"] < 3))
    return Case(model, table[[*inputs, "sex", "race"]], ["sex", "race"], {"favorable": 1}, accepted)


CASES = {"adult": census, "compas": compas, "motor": motor, "mortgages": mortgages}


def with_probabilities(case):
    """Each row's chances of the three largest races and the rest, given a noisy sign of its own."""
    race = case.table["race"].astype(str)
    race = race.where(race.isin(race.value_counts().index[:3]), "Others")
    truth = pd.get_dummies(race, dtype=float)
    signs = 2 * truth + np.random.default_rng(0).normal(size=truth.shape)
    odds = truth.mean() * np.exp(2 * signs)
    chances = odds.div(odds.sum(axis=1), axis=0).add_prefix("p_")
    return case._replace(
        table=case.table.drop(columns="race").join(chances),
        protected=["sex"],
        options=case.options | {"probabilities": list(chances)},
    )


def policy_text(case):
    attributes = case.protected + ["estimated group"] * ("probabilities" in case.options)
    return "\n".join(
        f'[[accept]]\ncolumns = {case.accepted}\nprotected = "{name}"\nreason = "Reviewed."'
        for name in attributes
    )


def answers(case, policy, runs):
    """How many runs gave each verdict and set of findings."""
    counted = Counter()
    for run in range(runs):
        seed, order = run % SEEDS, (run + run // SEEDS) % ORDERS
        table = case.table.sample(frac=1, random_state=order, ignore_index=True)
        result = proxylens.audit(
            case.model, table, case.protected, policy=policy, seed=seed, **case.options
        )
        findings = zip(result.findings["protected"], result.findings["columns"], strict=True)
        counted[result.verdict, frozenset(findings)] += 1
    return counted


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--runs", type=int, default=SEEDS * ORDERS)
    parser.add_argument("--probabilities", action="store_true")
    arguments = parser.parse_args()
    print(
        "| Data | policy | verdict | findings | runs that agree | CPU a run |\n" + "|---" * 6 + "|"
    )
    for name in arguments.cases:
        case = CASES[name]()
        if arguments.probabilities:
            if "race" not in case.protected:
                continue
            case = with_probabilities(case)
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder) / "policy.toml").write_text(policy_text(case))
            for policy in (None, path):
                began = time.process_time()
                counted = answers(case, policy, arguments.runs)
                each = (time.process_time() - began) / arguments.runs
                ((verdict, findings), agreeing), *others = counted.most_common()
                print(
                    f"| {name} | {'yes' if policy else 'no'} | `{verdict}` | {len(findings)} "
                    f"| {agreeing} of {arguments.runs} | {each:.1f} s |",
                    flush=True,
                )
                for (other, found), count in others:
                    print(f"  {count} gave {other}, differing in {sorted(found ^ findings)}")


if __name__ == "__main__":
    main()
