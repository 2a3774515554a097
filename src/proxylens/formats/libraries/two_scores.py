"""A many-class objective on two classes gives each a score. Only their difference decides."""

from dataclasses import replace

import numpy as np

from proxylens.program import Ensemble

_SIGNS = np.array([-1.0, 1.0])


def difference_of_two(scores: np.ndarray) -> np.ndarray:
    """From shape (rows, 2) to (rows,). Any other shape is kept."""
    return scores @ _SIGNS if scores.shape[1:] == (2,) else scores


def with_one_score(trees: Ensemble) -> Ensemble:
    """If the trees have two scores, trees that give the second less the first."""
    if trees.score_count != 2:
        return trees
    base = float(np.broadcast_to(trees.base, 2) @ _SIGNS)
    feeds = trees.feeds[:, :1] | trees.feeds[:, 1:]
    return replace(trees, value=trees.value @ _SIGNS, base=base, feeds=feeds)


def with_scores(trees: Ensemble, count: int) -> Ensemble:
    """Undoes `with_one_score` for a library in which each tree takes just one of the `count` scores."""
    return replace(trees, value=np.outer(trees.value, _SIGNS)) if count == 2 else trees
