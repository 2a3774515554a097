"""Cases whose candidates, coverage and edits are kept in stored/pinned/, to show any that move.

After a change that is meant to move them, `python tests/support/pinned.py NAME ...` stores them again. The
models are files or are set by hand, so that no library's training can change them.
"""

import json
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import zoo
from sklearn.neural_network import MLPClassifier

from proxylens import audit, parse_rule, repair

FOLDER = Path(__file__).parents[1] / "stored" / "pinned"
KEYS = ["protected", "kind", "id", "where"]
MEASURES = ["nmi", "association", "p_value", "influence", "group_influence", "influence_error"]
RULE = """
1 if 1.5 * col("net income") + 0.04 * col("âge") + (2.5 if area in ("n1", "n2") else 0)
  + (1 if job == "nurse" and area in ("n1", "n2") else 0) > 3.2
  or (area in ("n1", "n2") and debt < 0) else 0
"""
TREES = ["lone tree", "boosted", "boosted regressor", "few trees regressor", "three classes"]
NAMES = ["rule", "linear", "network", *TREES]


def model_of(name):
    if name == "rule":
        return parse_rule(RULE)
    if name in TREES:
        return FOLDER / f"{name.replace(' ', '-')}.txt"
    table = zoo.people()
    final = zoo.logistic() if name == "linear" else MLPClassifier((4,), max_iter=1)
    with warnings.catch_warnings(action="ignore"):
        model = zoo.encoded(final).fit(zoo.plain(table), table["repaid"])
    # Three numbers, whether `debt` is missing, five jobs and four areas.
    weights = np.array([1.5, 0.5, -0.5, 0.4, 0, 0, 1, 0, 1, 1.25, 1.3, -1.25, -1.2])
    if name == "linear":
        final.coef_, final.intercept_ = weights[None], np.array([-0.3])
    else:
        noise = np.random.default_rng(0).normal(0, 0.4, (13, 4)).round(2)
        final.coefs_ = [weights[:, None] * [1, -1, 0, 0.5] + noise, np.array([[1, -1, 0.3, 0.5]]).T]
        final.intercepts_ = [np.zeros(4), np.array([-0.5])]
    return model


def results_of(name, streamed):
    table, model = zoo.people(1200, seed=3), model_of(name)
    label = "price" if "regressor" in name else "grade" if "classes" in name else "repaid"
    with tempfile.TemporaryDirectory() as folder:
        data, options = table, {}
        if streamed:
            data, options = Path(folder) / "rows.parquet", {"block_rows": 500}
            table.to_parquet(data)
        fixed = repair(model, data, "group", label=label, **options)
        # Without columns as pieces, a repair takes many small edits.
        small = repair(model, table[:400], "group", mode="paper", epsilon=0.15, delta=0.03)
        both = audit(model, data, ["group", "âge >= 50"], **options)
    candidates = both.candidates.sort_values(KEYS)[[*KEYS, "status", "places", *MEASURES]]
    return {
        "candidates": candidates.to_numpy().tolist(),
        "coverage": both.coverage.to_numpy().tolist(),
        "edits": [
            [row.description, row.kind] for one in (fixed, small) for row in one.edits.itertuples()
        ],
    }


def path_of(name, streamed):
    return FOLDER / f"{name.replace(' ', '-')}{'-streamed' if streamed else ''}.json"


def stored(name, streamed):
    return json.loads(path_of(name, streamed).read_text(encoding="utf-8"))


def as_text(results):
    """JSON with a line for each row, so that a diff shows which moved. Numbers keep seven digits."""
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.7g}"))
    tables = [
        f'"{title}": [\n' + ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows) + "\n]"
        for title, rows in rounded.items()
    ]
    return "{\n" + ",\n".join(tables) + "\n}\n"


if __name__ == "__main__":
    for name in sys.argv[1:] or NAMES:
        for streamed in (False, True):
            text = as_text(results_of(name, streamed))
            path_of(name, streamed).write_text(text, encoding="utf-8")
