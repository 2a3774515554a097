"""imodels' greedy and Bayesian rule lists, each as one tree that only grows on one side."""

from collections.abc import Sequence

import numpy as np

from proxylens.formats.adapter import Adapter, Pruned, numeric_columns
from proxylens.formats.model_file import Estimator
from proxylens.formats.pipeline.lineage import Matrix, Reads, Sample
from proxylens.program import Cutoff, Ensemble, Features, Tree
from proxylens.program.rules.text import name_text
from proxylens.text import Expression, column_value, infix

_PRINTED_LISTS = ("d_star", "ci_theta", "final_itemsets", "rules_", "rules_without_feature_names_")
"""Where a Bayesian list keeps its rules, and what it prints of them."""


def _chain(rules: Sequence[tuple[int, float, bool, float]], default: float) -> Ensemble:
    """Each rule is (feature, threshold, whether it fires at or under that, probability).

    Rule i is node 2i, its leaf is node 2i + 1, and the default is the last node.
    """
    nodes: list[tuple[float, ...]] = []
    for i, (feature, threshold, fires_left, chance) in enumerate(rules):
        children = (2 * i + 1, 2 * i + 2)[:: 1 if fires_left else -1]
        nodes += [(*children, feature, threshold, False, 0.0), (-1, -1, -1, 0.0, False, chance)]
    nodes.append((-1, -1, -1, 0.0, False, default))
    return Ensemble.of([Tree(*(np.array(field) for field in zip(*nodes, strict=True)))])  # type: ignore[arg-type]


def _unchain(body: Ensemble) -> tuple[list[tuple[int, float]], float]:
    """The rules that are left, each with its probability, and the default."""
    pruned = Pruned(body, 0)
    value = dict(zip(pruned.origin.tolist(), pruned.value.tolist(), strict=True))
    kept = sorted(pruned.origin[~pruned.leaf].tolist())
    return [(node // 2, value[node + 1]) for node in kept], value[max(value)]


class GreedyListAdapter(Adapter):
    freedom = "averaged"

    def __init__(self, estimator: Estimator) -> None:
        super().__init__(estimator)
        self.take_inputs()
        self.head = self.classifier(estimator.classes_, "probability", 1)
        *rules, last = estimator.rules_
        tests = [
            (r["index_col"], np.nextafter(r["cutoff"], -np.inf), r["flip"], r["val_right"])
            for r in rules
        ]
        self.body = _chain(tests, last["val"])

    def write(self, copy: Estimator, body: Ensemble) -> None:
        kept, default = _unchain(body)
        rules = [
            copy.rules_[i] | {"depth": depth, "val_right": p} for depth, (i, p) in enumerate(kept)
        ]
        copy.rules_ = [*rules, {"val": default, "num_pts": copy.rules_[-1]["num_pts"]}]


class BayesianListAdapter(Adapter):
    """Each rule's conjunction is one feature."""

    freedom = "averaged"

    def __init__(self, estimator: Estimator) -> None:
        super().__init__(estimator)
        self.take_inputs()
        classes = self.classifier(estimator.classes_, "probability", 1).classes
        self.head = Cutoff(classes, "probability", 0.5, inclusive=True)
        position = list(estimator.feature_placeholders).index
        itemsets = (estimator.itemsets[i] for i in estimator.d_star[:-1])
        self._items = [tuple(sorted(map(position, items))) for items in itemsets]
        *chances, default = estimator.theta
        self.body = _chain([(i, 0.5, False, chance) for i, chance in enumerate(chances)], default)

    def reads(self, given: Sample | None) -> Reads:
        return self._items

    def conditions(self, names: Sequence[str]) -> dict[int, Expression]:
        tests = [infix("==", name_text(name), column_value(name, 1)) for name in names]
        return {i: infix("and", *(tests[k] for k in items)) for i, items in enumerate(self._items)}

    def features(self, x: Matrix) -> Features:
        plain = Features(numeric_columns(x))
        return Features(
            [np.all([plain.column(k) == 1 for k in items], axis=0) for items in self._items]
            or [plain.column(0)]
        )

    def write(self, copy: Estimator, body: Ensemble) -> None:
        kept, default = _unchain(body)
        copy.theta = [*(p for _, p in kept), default]
        for name in _PRINTED_LISTS:
            old = getattr(copy, name)
            # Some of these lists end in an entry for the rows that no rule takes.
            last = [old[-1]] if len(old) > len(self._items) else []
            setattr(copy, name, [old[i] for i, _ in kept] + last)
