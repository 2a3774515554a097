"""The transformers before a final estimator: what each output is made from, and each input must hold."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import preprocessing as pre
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline

from proxylens.formats.model_file import Estimator
from proxylens.tables import Column
from proxylens.tables.doubts import Size
from proxylens.text import Label

Matrix: TypeAlias = Any
"""Rows as a library takes them, called X: a frame, an array or a sparse matrix."""
Sample = Callable[[], Matrix]
"""Makes some rows of X. It is called only for a step that has to be probed."""
Need = str | list[Label]
"""What a column must hold: "number", "category", "any", "unused" or a list of categories."""
Reads = list[tuple[int, ...]]
"""For each output, the positions of the inputs that it depends on."""


class Tested(list[Label]):
    """As an expectation: the values that a model looks for, where it has a place for all others too."""


class Sized(str):
    """As an expectation: "number", from a model that has kept how large the number was in training."""

    size: Size

    @classmethod
    def of(cls, size: float, greatest: bool = False) -> "Sized":
        """`size` is the root mean square, or else the `greatest` magnitude."""
        needed = cls("number")
        needed.size = Size(float(size), greatest)
        return needed

    @classmethod
    def like(cls, values: Any) -> "Sized":
        """From numbers that it was fitted on."""
        return cls.of(np.sqrt(np.nanmean(np.square(np.asarray(values, float)))))


_SCALERS = (
    pre.StandardScaler,
    pre.MinMaxScaler,
    pre.MaxAbsScaler,
    pre.RobustScaler,
    pre.PowerTransformer,
    pre.QuantileTransformer,
    pre.Binarizer,
)
_ENCODERS = (pre.OneHotEncoder, pre.OrdinalEncoder, pre.TargetEncoder)
_NUMERIC = (*_SCALERS, pre.KBinsDiscretizer, pre.PolynomialFeatures, pre.SplineTransformer)


def transformers(steps: list[tuple[str, Estimator]]) -> list[Estimator]:
    """The steps that act when predicting. A resampler acts only in training."""
    return [step for _, step in steps if hasattr(step, "transform")]


def transform(steps: Sequence[Estimator], x: Matrix) -> Matrix:
    for step in steps:
        x = step.transform(x)
    return x.to_pandas() if hasattr(x, "to_pandas") else x


def compose(outer: Reads, inner: Reads) -> Reads:
    return [tuple(sorted({i for middle in reads for i in inner[middle]})) for reads in outer]


def trace(steps: Sequence[Estimator], width: int, given: Sample) -> Reads:
    """For each of the steps' outputs, which of their `width` inputs it is made from."""
    reads: Reads = [(i,) for i in range(width)]
    for done, step in enumerate(steps):
        before = cache(lambda done=done: transform(steps[:done], given()))
        reads = compose(_trace_step(step, len(reads), before), reads)
    return reads


def _blocks(step: ColumnTransformer) -> Iterator[tuple[Estimator, object, list[int], int]]:
    """Each part that acts: with what selects its columns, their positions, and its first output's."""
    for name, part, selector in step.transformers_:
        positions = step._transformer_to_input_indices[name]
        if hasattr(part, "transform") and len(positions):
            yield part, selector, positions, step.output_indices_[name].start


def _is_identity(step: Estimator) -> bool:
    return isinstance(step, pre.FunctionTransformer) and step.func is None


def _trace_step(step: Estimator, width: int, given: Sample) -> Reads:
    if isinstance(step, Pipeline):
        return trace(transformers(step.steps), width, given)
    if isinstance(step, FeatureUnion):
        parts = (part for _, part in step.transformer_list if part != "drop")
        return [r for part in parts for r in trace(transformers([("", part)]), width, given)]
    if isinstance(step, ColumnTransformer):
        reads: Reads = []
        for part, selector, positions, _ in _blocks(step):
            picked = positions[0] if np.isscalar(selector) else positions
            inner = _trace_step(part, len(positions), lambda picked=picked: _take(given(), picked))  # type: ignore[misc]
            reads += compose(inner, [(position,) for position in positions])
        return reads
    if isinstance(step, pre.PolynomialFeatures):
        return [tuple(np.flatnonzero(powers).tolist()) for powers in step.powers_]
    origins = _one_input_each(step, width)
    return _probe(step, given()) if origins is None else [(int(i),) for i in origins]


def _one_input_each(step: Estimator, width: int) -> np.ndarray | None:
    """The input behind each output, for the steps that are known to treat columns separately."""
    inputs = np.arange(width)
    if type(step) in (*_SCALERS, pre.OrdinalEncoder) or _is_identity(step):
        return inputs
    if type(step) is pre.TargetEncoder:
        return np.repeat(inputs, len(step.encodings_) // width)
    if type(step) is pre.OneHotEncoder:
        return np.repeat(inputs, step._n_features_outs)
    if type(step) is pre.KBinsDiscretizer:
        return inputs if step.encode == "ordinal" else np.repeat(inputs, step.n_bins_)
    if type(step) is SimpleImputer:
        kept = inputs[~pd.isna(step.statistics_) | step.keep_empty_features]
        return np.append(kept, step.indicator_.features_) if step.add_indicator else kept
    return step.get_support(indices=True) if isinstance(step, SelectorMixin) else None


def _take(x: Matrix, positions: int | list[int]) -> Matrix:
    return x.iloc[:, positions] if isinstance(x, pd.DataFrame) else x[:, positions]


def _probe(step: Estimator, x: Matrix) -> Reads:
    """Shuffle each input in turn and see which outputs move."""
    x = x.toarray() if sparse.issparse(x) else x
    original = transform([step], x.copy())
    if x.ndim == 1 or x.shape[1] == 1:
        return [(0,)] * (original.shape[1] if original.ndim > 1 else 1)
    moved = np.zeros((x.shape[1], original.shape[1] if original.ndim > 1 else 1), bool)
    random = np.random.default_rng(0)
    for position in [*range(x.shape[1])] * 2:
        shuffled, order = x.copy(), random.permutation(len(x))
        if isinstance(x, pd.DataFrame):
            shuffled.isetitem(position, x.iloc[order, position].set_axis(x.index))
        else:
            shuffled[:, position] = x[order, position]
        moved[position] |= _differs(original, transform([step], shuffled))
    # An output that never moved could come from anywhere.
    return [tuple(np.flatnonzero(inputs | ~inputs.any()).tolist()) for inputs in moved.T]


def _differs(a: Matrix, b: Matrix) -> np.ndarray:
    if sparse.issparse(a):
        return np.ravel((a != b).sum(axis=0)) > 0
    a, b = (pd.DataFrame(np.asarray(x)) for x in (a, b))
    return ((a != b) & ~(a.isna() & b.isna())).any().to_numpy()


def expectation(steps: Sequence[Estimator], position: int, last: Callable[[int], Need]) -> Need:
    """What the steps need in one input: "number", "any", "unused" or a list of categories.

    `last` answers for a position in the steps' output.
    """
    if not steps:
        return last(position)
    step, rest = steps[0], steps[1:]
    if isinstance(step, Pipeline):
        return expectation([*transformers(step.steps), *rest], position, last)
    if isinstance(step, ColumnTransformer):
        return _through_blocks(step, position, lambda output: expectation(rest, output, last))
    if isinstance(step, FeatureUnion):
        parts = transformers(step.transformer_list)
        needs = [expectation([part], position, lambda _: "any") for part in parts]
        return _strictest(needs or ["any"])
    if isinstance(step, _ENCODERS):
        return step.categories_[position].tolist()
    if isinstance(step, _NUMERIC) or getattr(step, "strategy", None) in ("mean", "median"):
        return _number_for(step, position, partial(expectation, rest, last=last))
    origins = _one_input_each(step, getattr(step, "n_features_in_", position + 1))
    if origins is None or position not in origins:
        return "any"
    needed = expectation(rest, int(np.argmax(origins == position)), last)
    # An imputer fills NaN and lets None through, so an encoder that knows None never saw NaN.
    if isinstance(step, SimpleImputer) and isinstance(needed, list) and None not in needed:
        return [*needed, step.missing_values]
    return needed


def _number_for(step: Estimator, position: int, onward: Callable[[int], Need]) -> str:
    """What a step that takes numbers expects. `onward` answers for a position in its output."""
    if isinstance(step, pre.StandardScaler) and step.var_ is not None:
        return Sized.of(np.sqrt(step.mean_[position] ** 2 + step.var_[position]))
    if isinstance(step, pre.MinMaxScaler):
        return Sized.of(max(-step.data_min_[position], step.data_max_[position]), greatest=True)
    if isinstance(step, pre.MaxAbsScaler):
        return Sized.of(step.max_abs_[position], greatest=True)
    if isinstance(step, pre.QuantileTransformer):
        return Sized.like(step.quantiles_[:, position])
    if type(step) is SimpleImputer and not pd.isna(step.statistics_[: position + 1]).any():
        return needed if isinstance(needed := onward(position), Sized) else "number"
    return "number"


def column_for(name: str, needed: Need) -> Column:
    """The column that meets an `expectation`."""
    if isinstance(needed, list):
        return Column(name, "category", tuple(needed), closed=not isinstance(needed, Tested))
    if needed == "number":
        return Column(name, "number")
    return Column(name, "category" if needed == "category" else "any")


def _through_blocks(step: ColumnTransformer, position: int, last: Callable[[int], Need]) -> Need:
    def onward(start: int, output: int) -> Need:
        return last(start + output)

    found = []
    for part, _, positions, start in _blocks(step):
        if position in positions:
            found.append(expectation([part], positions.index(position), partial(onward, start)))
    return _strictest(found)


def _strictest(found: list[Need]) -> Need:
    if "number" in found:
        return found[found.index("number")]
    return next((need for need in found if isinstance(need, list)), "any" if found else "unused")


def sklearn_inputs(estimator: Estimator) -> tuple[list[str] | None, int | None]:
    """The names and the number of an estimator's inputs, where scikit-learn would keep them."""
    names = getattr(estimator, "feature_names_in_", None)
    return None if names is None else list(names), getattr(estimator, "n_features_in_", None)
