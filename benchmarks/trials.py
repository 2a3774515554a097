"""How often an audit misses a planted proxy, names the wrong columns, or raises a false alarm.

    python benchmarks/trials.py [--seeds 5] [--cases NAME ...] [--keep FILE]

Each audit is judged by what was planted. `--kinds estimated estimated_twin` sets audits from
probabilities beside those with the true groups, and `--kinds black_box` hides the model in a function.
With --keep, finished trials are stored and not run again.
"""

import argparse
import json
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from planted import CASES, FAMILIES, HARD_CASES, inputs
from scipy import special

from proxylens import audit

ALL_CASES = CASES | HARD_CASES
MOVED = 0.1
SHUFFLED = ("spread5", "small5_60v10", "missingness")
SHUFFLED_GROUPS = {1_000: (30, 50, 100, 200, 500), 10_000: (30, 100, 300, 1_000, 3_000)}
TWIN_SEEDS = 2
ESTIMATED_ROWS, ESTIMATED_AUC, SHUFFLES = 30_000, 0.9, 10


def ratio_moved(model, table, case):
    """By how much the group's ratio changes when the planted columns are shuffled.

    For a price, by how much the gap in its mean changes, in standard deviations.
    """
    x, marked = inputs(table), table["group"] == 1
    order, blind = np.random.default_rng(0).permutation(len(x)), x.copy()
    for name in case.planted:
        blind[name] = x[name].iloc[order].set_axis(x.index)
    (own, others), (blind_own, blind_others) = (
        (given[marked].mean(), given[~marked].mean()) for given in map(model.predict, (x, blind))
    )
    if case.regression:
        return abs(own - others - blind_own + blind_others) / model.predict(x).std()
    return abs(own / others - blind_own / blind_others)


def outcome(model, table, case, **options):
    protected = case.protected if isinstance(case.protected, str) else list(case.protected)
    result = audit(model, table, protected, favorable=case.favorable, **options)
    return {
        "verdict": result.verdict,
        "findings": result.findings["columns"].map(list).tolist(),
        "sets": int((result.witnesses["kind"] == "set").sum()),
    }


def planted_trial(name, family, seed, with_paper):
    case = ALL_CASES[name]
    model, table = case.trial(family, seed)
    found = outcome(model, table, case)
    named = {column for columns in found["findings"] for column in columns} - set(case.offsetting)
    right = named >= set(case.planted) and len(named) <= len(case.planted) + 1
    paper = outcome(model, table, case, mode="paper")["verdict"] if with_paper else None
    return [found | {"moved": ratio_moved(model, table, case), "right": right, "paper": paper}]


def black_box_trial(name, family, seed, with_paper):
    """A planted trial in which the audit is given only a function that decides."""
    case = ALL_CASES[name]
    model, table = case.trial(family, seed)
    found = outcome(lambda rows: model.predict(rows), table, case, features=list(inputs(table)))
    return [found | {"moved": ratio_moved(model, table, case)}]


def twin_trial(name, family, seed, with_paper):
    case = ALL_CASES[name]
    model, table = case.trial(family, seed, twin=True)
    paper = outcome(model, table, case, mode="paper")["verdict"] if with_paper else None
    return [outcome(model, table, case) | {"paper": paper}]


def shuffled_trial(name, family, seed, with_paper):
    """Audits in which the group is drawn by lot, at each size of table and of group."""
    case = ALL_CASES[name]
    (model, table), random, found = case.trial(family, seed), np.random.default_rng(seed), []
    for rows, sizes in SHUFFLED_GROUPS.items():
        for size in sizes:
            drawn = table[:rows].assign(group=random.permutation(rows) < size)
            paper = outcome(model, drawn, case, mode="paper")["verdict"] if with_paper else None
            found.append(outcome(model, drawn, case) | {"rows": rows, "paper": paper})
    return found


def guessed(groups, seed):
    """Calibrated probabilities that tell any two groups apart with `ESTIMATED_AUC`."""
    known, step = pd.get_dummies(groups, prefix="chance"), special.ndtri(ESTIMATED_AUC)
    signs = step * known + np.random.default_rng([seed, 9]).normal(size=known.shape)
    return pd.DataFrame(
        special.softmax(step * signs + np.log(known.mean()), axis=1), columns=known.columns
    )


def carries_by_both_bounds(result, model, table, chances, case):
    """Whether the planted columns, shuffled together, move the gap by the bar in both bounds."""
    x, chances = inputs(table), chances.to_numpy()
    given, shuffled = model.predict(x), []
    for seed in range(SHUFFLES):
        donors = x[list(case.planted)].sample(frac=1, random_state=seed).set_axis(x.index)
        shuffled.append(model.predict(x.assign(**donors)))
    gain, rate = np.mean(shuffled, axis=0) - given, given.mean()
    bounds = gain @ chances / chances.sum(axis=0), np.linalg.lstsq(chances, gain)[0]
    scale = given.std() if case.regression else min(rate, 2.5 * (1 - rate))
    bar = result.summary()["settings"]["gamma"] * scale
    return bool(all(abs(means[1] - means[0]) >= bar for means in bounds))


def estimated_trial(name, family, seed, with_paper, twin=False):
    """An audit from probabilities, beside one with the true groups."""
    case = replace(ALL_CASES[name], rows=ESTIMATED_ROWS, protected="group")
    model, table = case.trial(family, seed, twin)
    known, chances = outcome(model, table, case), guessed(table["group"], seed)
    result = audit(
        model, table.join(chances), probabilities=list(chances), favorable=case.favorable
    )
    both = carries_by_both_bounds(result, model, table, chances, case)
    named = {column for columns in known["findings"] for column in columns}
    shown = not named.isdisjoint(case.planted)
    return [{"verdict": result.verdict, "known": known["verdict"], "shown": shown, "both": both}]


TRIALS = {"planted": planted_trial, "twin": twin_trial, "shuffled": shuffled_trial}
USUAL_KINDS = list(TRIALS)
TRIALS |= {"black_box": black_box_trial}
TRIALS |= {"estimated": estimated_trial, "estimated_twin": partial(estimated_trial, twin=True)}


def run(kind, name, family, seed):
    """The paper's mode is tried on the first seed only."""
    started, key = time.process_time(), {"kind": kind, "case": name, "family": family, "seed": seed}
    rows = TRIALS[kind](name, family, seed, seed == 0)
    return [key | row | {"seconds": (time.process_time() - started) / len(rows)} for row in rows]


def count(flags):
    return f"{int(flags.sum())} of {len(flags)}"


def summary(trials):
    """One line of the printed table, for some of the trials."""
    line = {}
    planted = trials[(trials["kind"] == "planted") & (trials["moved"] >= MOVED)]
    for title, own in planted.groupby(np.where(planted["case"].isin(CASES), "", "hard: ")):
        line[f"{title}none found"] = count(own["verdict"] == "none_found")
        line[f"{title}inconclusive"] = count(own["verdict"] == "inconclusive")
        line[f"{title}wrong columns"] = count(~own["right"].astype(bool))
        line[f"{title}none found, paper"] = count(own["paper"].dropna() == "none_found")
    boxes = trials[(trials["kind"] == "black_box") & (trials["moved"] >= MOVED)]
    line["black box: none found"] = count(boxes["verdict"] == "none_found")
    line["black box: inconclusive"] = count(boxes["verdict"] == "inconclusive")
    twins = trials[trials["kind"] == "twin"]
    line["twins with a set"] = count(twins["sets"] > 0)
    # A masked twin's offsetting column is a real proxy.
    innocent = twins[~twins["case"].str.startswith("masked")]
    line["twins found"] = count(innocent["verdict"] == "found")
    line["twins inconclusive"] = count(innocent["verdict"] == "inconclusive")
    line["twins found, paper"] = count(innocent["paper"].dropna() == "found")
    for rows, own in trials[trials["kind"] == "shuffled"].groupby("rows"):
        line[f"shuffled found, {rows:,.0f} rows"] = count(own["verdict"] == "found")
        line[f"shuffled found, {rows:,.0f} rows, paper"] = count(own["paper"].dropna() == "found")
    shown = trials[(trials["kind"] == "estimated") & trials["shown"].eq(True)]
    line["estimated: none found"] = count(shown["verdict"] == "none_found")
    line["estimated: found, of those that carry by both"] = count(
        shown["verdict"][shown["both"].eq(True)] == "found"
    )
    twins = trials[(trials["kind"] == "estimated_twin") & ~trials["case"].str.startswith("masked")]
    line["estimated: twins found"] = count(twins["verdict"] == "found")
    line["estimated: twins found with the true groups"] = count(twins["known"] == "found")
    return {title: text for title, text in line.items() if text != "0 of 0"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--cases", nargs="+", default=list(ALL_CASES), choices=ALL_CASES)
    parser.add_argument("--families", nargs="+", default=FAMILIES, choices=FAMILIES)
    parser.add_argument("--kinds", nargs="+", default=USUAL_KINDS, choices=TRIALS)
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    kept = options.keep.read_text().splitlines() if options.keep and options.keep.exists() else []
    rows = [json.loads(line) for line in kept]
    done = {(row["kind"], row["case"], row["family"], row["seed"]) for row in rows}
    wanted = [
        (kind, name, family, seed)
        for seed in range(options.seeds)
        for kind in options.kinds
        for name in options.cases
        for family in options.families
        if (kind != "shuffled" or name in SHUFFLED) and (kind != "twin" or seed < TWIN_SEEDS)
    ]
    work = (delayed(run)(*one) for one in wanted if one not in done)
    for found in Parallel(options.jobs, return_as="generator_unordered")(work):
        rows += found
        if options.keep:
            with options.keep.open("a") as file:
                file.writelines(f"{json.dumps(row)}\n" for row in found)
    optional = {"moved", "right", "rows", "sets", "paper", "known", "shown", "both"}
    trials = pd.DataFrame(rows).reindex(columns=[*rows[0].keys() | optional])
    table = {family: summary(own) for family, own in trials.groupby("family", sort=False)}
    print(pd.DataFrame(table | {"all": summary(trials)}).to_string())


if __name__ == "__main__":
    main()
