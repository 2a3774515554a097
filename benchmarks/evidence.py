"""How often the evidence on a column is right, open or wrong, and what a label adds to an audit's time.

    python benchmarks/evidence.py [--seeds 5] [--rows 10000] [--worlds NAME ...] [--groups known]

Each model is audited on fresh rows and on its training rows, and judged by what was planted.
"""

import argparse
import time
from itertools import product

import common
import pandas as pd
from lightgbm import LGBMClassifier
from outcomes import HARD_WORLDS, WORLDS, guessed
from planted import FAMILIES, fitted, inputs

from proxylens import audit

ALL_WORLDS = WORLDS | HARD_WORLDS
GROUPS = ("known", "estimated", "estimated by area")


def evidence(model, table, world, groups, seed):
    """That of each column, in the gap of the most marked group."""
    last = len(world.shares) - 1
    who = {"protected": "group", "reference": 0}
    if groups != "known":
        chances = guessed(table, seed, by_area=groups == "estimated by area")
        table, last = table.join(chances), f"chance_{last}"
        who = {"probabilities": list(chances), "reference": "chance_0"}
    if world.approved_only:
        table = table.assign(y=table["y"].where(model.predict(table[model.feature_names_in_]) == 1))
    gap = audit(model, table, label="y", favorable="low" if world.price else 1, **who).gap
    return gap[gap["group"] == last].set_index("column")["evidence"]


def trial(name, family, seed, rows, groups):
    world = ALL_WORLDS[name]
    train = ALL_WORLDS[world.trained_on or name].draw(2 * seed, rows)
    model = fitted(family, inputs(train), train["y"], seed, world.price)
    tables = {"fresh": world.draw(2 * seed + 1, rows), "training": train}
    # A stale model has no training rows in its world, and no lender approves by a model's training labels.
    for kind in ["fresh"] if world.trained_on or world.approved_only else tables:
        found = evidence(model, tables[kind], world, groups, seed)
        for column, truth in world.truth.items():
            said = found.get(column, "open")
            reversed_ = "predicts" in (said, truth)
            result = "right" if said == truth else "open" if said == "open" else "other"
            yield name, kind, "reversed" if result == "other" and reversed_ else result


def timed_cases():
    world, synthetic = WORLDS["both"], common.synthetic(10_000)
    train = world.draw(0, 10_000)
    for family in FAMILIES:
        yield (
            family,
            fitted(family, inputs(train), train["y"], 0, False),
            world.draw(1, 10_000),
            "group",
            "y",
        )
    model = LGBMClassifier(verbose=-1).fit(synthetic.filter(like="x"), synthetic["label"])
    yield "20 columns", model, synthetic, "group", "label"
    yield "20 columns, 300,000 rows", model, common.synthetic(300_000), "group", "label"
    frame, columns, train = common.adult()
    model = LGBMClassifier(verbose=-1).fit(train[columns], train["label"])
    yield "Adult by sex", model, frame, "sex", "label"
    yield "Adult by sex and race", model, frame, ["sex", "race"], "label"


def print_times():
    """Processor time, at the best of five runs that take turns."""
    for name, model, table, protected, column in timed_cases():
        times = {None: [], column: []}
        for label in [*times] * 5:
            began = time.process_time()
            audit(model, table, protected, favorable=1, label=label)
            times[label].append(time.process_time() - began)
        without, with_label = map(min, times.values())
        print(f"{name}: {without:.2f} s, and {with_label / without:.2f} times that with a label")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rows", type=int, default=10_000)
    parser.add_argument("--worlds", nargs="+", default=list(ALL_WORLDS), choices=ALL_WORLDS)
    parser.add_argument("--families", nargs="+", default=FAMILIES, choices=FAMILIES)
    parser.add_argument("--groups", default="known", choices=GROUPS)
    parser.add_argument("--time", action="store_true", help="time audits instead")
    options = parser.parse_args()
    if options.time:
        return print_times()
    runs = product(options.worlds, options.families, range(options.seeds))
    rows = [row for run in runs for row in trial(*run, options.rows, options.groups)]
    world, kind, result = pd.DataFrame(rows).T.to_numpy()
    return print(pd.crosstab([world, kind], result, margins=True).to_string())


if __name__ == "__main__":
    main()
