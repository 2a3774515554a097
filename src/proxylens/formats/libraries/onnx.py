"""ONNX models, scored by onnxruntime. Their graph is read only for names, classes and categories."""

import json
import os
import re
from collections import namedtuple
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from proxylens.errors import InputError, quote
from proxylens.formats.adapter import Intake, are_probabilities
from proxylens.formats.model_file import Estimator, Files, ModelFile
from proxylens.formats.opened.fingerprint import record
from proxylens.formats.pipeline.lineage import Matrix, Need
from proxylens.tables import Spellings, numbers
from proxylens.tables.spellings import as_text
from proxylens.text import Label

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto
    from onnxruntime import InferenceSession

_PROBED_ROWS, _PROBED_VALUES = 200, 20
_CLASS_LISTS = ("classlabels_strings", "classlabels_ints", "classlabels_int64s")
_CATEGORY_LISTS = ("cats_strings", "keys_strings")
_RESHAPES = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "ZipMap")
_LOOKUPS = ("ArrayFeatureExtractor", "Gather")
_RECODINGS = (*_LOOKUPS, "LabelEncoder", "CategoryMapper", "Where", "Not", "Add", "Sub", "Mul")
_CHOICES = re.compile(r"\w+Classifier|ArgM(ax|in)|(Greater|Less)(OrEqual)?|Equal|Binarizer|And|Or")


class _Input(NamedTuple):
    name: str
    dtype: np.dtype
    width: int
    flat: bool
    """Whether its shape is (rows,), and not (rows, width)."""
    rows: int
    """How many it must be given at a time, or 0 for any number."""


class OnnxModel(Intake):
    """It has `predict_proba` or `decision_function` if its second output turns out to be one."""

    kind = "ONNX model"
    _probed: Matrix | None = None
    """The first rows of the last table."""
    _is_freed = False
    """Whether it is given any number of rows at a time, although its graph states one."""

    def __init__(self, content: bytes) -> None:
        """Find the inputs, the output that decides and its classes, and start the runtime."""
        super().__init__(self)
        self._content, model = content, import_module("onnx").load_from_string(content)
        graph = model.graph
        if any(tensor.external_data for tensor in graph.initializer):
            raise InputError(
                "This ONNX model keeps its weights in another file. Load it with onnx.load, and save "
                "it again as one file."
            )
        constants = {tensor.name for tensor in graph.initializer}
        self._inputs = [_input(value) for value in graph.input if value.name not in constants]
        self._dtypes = [feed.dtype for feed in self._inputs for _ in range(feed.width)]
        self.width, self.names = len(self._dtypes), _names(model, self._inputs)
        self._category_lists = list(_lists(graph.node, _CATEGORY_LISTS))
        classes = {output.name: _label_classes(graph, output.name) for output in graph.output}
        first, *others = sorted(classes, key=lambda name: not classes[name])
        # A ridge classifier's "probabilities" are its label again, as 0 and 1.
        self._outputs = [first, *(name for name in others if classes[name] is None)]
        self.classes_, self.gives_labels = classes[first] or None, classes[first] is not None
        mappings = [node for node in graph.node if node.op_type == "ZipMap"]
        self._keys = next(_lists(mappings, _CLASS_LISTS), None)
        if not self.gives_labels:
            makers = [node for node in graph.node if first in node.output]
            self.class_names = next(_lists(makers, _CLASS_LISTS), None)
        self._has_regressor = any(node.op_type.endswith("Regressor") for node in graph.node)
        # skl2onnx calls the output of any regression "variable".
        self.regression = first == "variable" or (self._has_regressor and not others)
        self._rounding = 1e-5 if any(map(_is_forest, graph.node)) else 2e-7
        self._scores: str | None = None
        """The method that gives the second output."""
        self._session  # noqa: B018 (a model that cannot be run is refused now)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_session"}

    @cached_property
    def _session(self) -> "InferenceSession":
        # onnxruntime reports to Microsoft unless this is set when it is imported. If the user has
        # imported it already, only its own switch is left.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        runtime = import_module("onnxruntime")
        runtime.disable_telemetry_events()
        options = runtime.SessionOptions()
        # With more threads, the order of a sum could decide a row that lies on the cut-off.
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        content = _for_any_rows(self._content) if self._is_freed else self._content
        try:
            return runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # Its errors share no class.
            raise InputError(
                f"onnxruntime {runtime.__version__} cannot run this ONNX model: {str(error)[:300]} "
                "Use a later onnxruntime, or export the model for an earlier opset."
            ) from error

    def expected(self, position: int) -> Need:
        if self._dtypes[position].kind != "O":
            return "number"
        return list(self.categories.get(position, ())) or "category"

    hashed_need = expected

    def hashed_record(self) -> object:
        """A fixed, naive reading: the last list of classes, and the second output as their scores."""
        graph = import_module("onnx").load_from_string(self._content).graph
        classes, method = next(_lists(graph.node, _CLASS_LISTS), None), None
        regression = len(graph.output) == 1 and classes is None and self._has_regressor
        if len(graph.output) > 1 and self._probed is not None:
            _, scores = self._run(self._probed, [output.name for output in graph.output[:2]])
            if classes is None and self.classes_ and scores.shape[1:] == (len(self.classes_),):
                classes = sorted(self.classes_)
            if scores.shape[1:] == (len(classes or ()),):
                method = "predict_proba" if are_probabilities(scores) else "decision_function"
        hashed_input = namedtuple("_Input", "name dtype width flat rows")  # type: ignore[name-match]
        return record(
            "OnnxModel",
            categories=self.categories,
            _content=self._content,
            _inputs=[hashed_input(i.name, i.dtype, i.width, i.flat, i.rows) for i in self._inputs],
            _dtypes=self._dtypes,
            width=self.width,
            names=self.names,
            classes_=classes,
            _category_lists=self._category_lists,
            regression=regression,
            _scores=method,
        )

    def adapt(self, x: Matrix) -> None:
        table = pd.DataFrame(x)
        for position, dtype in enumerate(self._dtypes):
            if dtype.kind == "O" and position not in self.categories:
                self.categories[position] = self._categories_of(table, position)

    def check_table(self, x: Matrix) -> None:
        """Settle what the second output is. That needs rows whose categories are spelt as it knows them."""
        self._probed = x[:_PROBED_ROWS].copy()
        if any(feed.rows for feed in self._inputs):
            self._free_rows(self._probed)
        labels, *scores = self._run(self._probed)
        if not scores or scores[0].shape[1:] < (2,):
            return
        highest, count = scores[0].argmax(axis=1), scores[0].shape[1]
        if self.classes_ is None and np.array_equal(labels.ravel(), highest):
            self.classes_, self.gives_labels = list(range(count)), True
        if self.classes_ and count == len(self.classes_):
            chances = are_probabilities(self._as_probabilities(scores[0]))
            self._scores = "predict_proba" if chances else "decision_function"
            # A support vector machine gives its two margins in the other order.
            self._margin = int(np.mean(np.take(self.classes_, highest) == labels.ravel()) >= 0.5)

    def _free_rows(self, probed: Matrix) -> None:
        """Many tutorials export a graph for one row. It is freed of that if it then gives the same."""

        def outputs(is_freed: bool) -> list[np.ndarray]:
            self._is_freed = is_freed
            vars(self).pop("_session", None)
            return self._run(probed)

        stated = outputs(False)
        with suppress(Exception):  # A graph may reshape to one row. Its errors share no class.
            if all(map(_agree, stated, outputs(True))):
                return
        outputs(False)

    def _as_probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Without float32's error, by which 7 votes of 10 miss a threshold of 0.7, or 0 is under 0."""
        rounded = scores.astype(float).round(3)
        near = (np.abs(scores - rounded) <= self._rounding) & ((scores < 0) | (rounded > 0))
        return np.where(near, rounded, scores)

    def _categories_of(self, table: pd.DataFrame, position: int) -> list[Label]:
        """The list in the graph that most of a column's rows are in, if there is one.

        Of lists such as Yes, No and yes, no, the column's own is the one that the model responds to.
        """
        counts = table.iloc[:, position].value_counts()

        def covered(known: list[Label]) -> int:
            spellings = Spellings(known)
            return counts[[spellings.find(value) is not None for value in counts.index]].sum()

        def fit(known: list[Label]) -> tuple[int, int, int]:
            exact = counts[counts.index.isin(known)].sum()
            return self._responses(table[:_PROBED_ROWS], position, known), exact, -len(known)

        rows = list(map(covered, self._category_lists))
        best = [
            known
            for known, count in zip(self._category_lists, rows, strict=True)
            if 0 < count == max(rows)
        ]
        return max(best, key=fit) if len(best) > 1 else next(iter(best), [])

    def _responses(self, sample: pd.DataFrame, position: int, known: list[Label]) -> int:
        """How many different outputs some rows get, as a column takes each of these values."""
        outputs, sample = set(), sample.copy()
        # An encoder may refuse a value, here or in another column that is yet to be respelt.
        with suppress(Exception):
            for value in known[:_PROBED_VALUES]:
                sample.isetitem(position, np.full(len(sample), value, object))
                outputs.add(tuple(self._run(sample)[-1].ravel().tolist()))
        return len(outputs)

    def predict(self, x: Matrix) -> np.ndarray:
        given = self._run(x)[0]
        return self._as_probabilities(given) if self.class_names else given

    def __getattr__(self, name: str) -> Any:
        if name != vars(self).get("_scores"):
            raise AttributeError(name)
        if name == "predict_proba":
            return lambda x: self._as_probabilities(self._run(x)[1])
        return lambda x: self._run(x)[1][:, self._margin]

    def _run(self, x: Matrix, outputs: Sequence[str] = ()) -> list[np.ndarray]:
        """The model's outputs, each with a row for each of X's."""
        table, feeds = pd.DataFrame(x), {}
        ends = np.cumsum([feed.width for feed in self._inputs])
        for feed, end in zip(self._inputs, ends, strict=True):
            columns = [
                _typed(table.iloc[:, i], feed.dtype, self.categories.get(i, ()))
                for i in range(end - feed.width, end)
            ]
            feeds[feed.name] = columns[0] if feed.flat else np.column_stack(columns)
        run, names = self._session.run, outputs or self._outputs
        if self._is_freed or not (size := max(feed.rows for feed in self._inputs)):
            return self._as_arrays(run(names, feeds))
        filled = np.arange(-(-len(table) // size) * size).clip(max=len(table) - 1).reshape(-1, size)
        batches = zip(*(values[filled] for values in feeds.values()), strict=True)
        given = zip(
            *(run(names, dict(zip(feeds, batch, strict=True))) for batch in batches), strict=True
        )
        joined = [
            list(chain(*parts))
            if isinstance(parts[0], list)
            else np.concatenate([*map(np.atleast_1d, parts)])
            for parts in given
        ]
        return [output[: len(table)] for output in self._as_arrays(joined)]

    def _as_arrays(self, outputs: list[np.ndarray | list[dict[Label, float]]]) -> list[np.ndarray]:
        """The first output and the scores, which may come as mappings or as an output for each class."""
        first, *scores = (
            pd.DataFrame(output, columns=self._keys).to_numpy(float)
            if isinstance(output, list) and isinstance(output[0], dict)
            else np.atleast_1d(output)
            for output in outputs
        )
        if self.classes_ and [part.size for part in scores] == [len(first)] * len(self.classes_):
            return [first, np.column_stack(scores)]
        return [first, *scores[:1]]


def _agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two outputs are the same, but for float32's rounding."""
    if first.shape != second.shape or first.dtype.kind != "f":
        return np.array_equal(first, second)
    return np.allclose(first, second, rtol=1e-5, atol=1e-6 * np.abs(first).mean())


def _for_any_rows(content: bytes) -> bytes:
    """The same model, with no number of rows stated for any value."""
    model = import_module("onnx").load_from_string(content)
    constants = {tensor.name for tensor in model.graph.initializer}
    for value in (*model.graph.input, *model.graph.output):
        if value.name not in constants and value.type.tensor_type.shape.dim:
            value.type.tensor_type.shape.dim[0].Clear()
    del model.graph.value_info[:]
    return model.SerializeToString()


def _input(declared: "ValueInfoProto") -> _Input:
    tensor = declared.type.tensor_type
    rows, *rest = [axis.dim_value for axis in tensor.shape.dim] or [0, 0]
    if len(rest) > 1 or rest == [0]:
        raise InputError(
            f"This ONNX model's input {quote(declared.name)} is not a table with a fixed number of "
            "columns. Audit a Python function that makes it from the data."
        )
    dtype = import_module("onnx").helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    return _Input(declared.name, dtype, rest[0] if rest else 1, not rest, max(rows, 0))


def _names(model: "ModelProto", inputs: list[_Input]) -> list[str] | None:
    """The inputs' own, if each is one column; or else those in the metadata under "feature_names"."""
    if all(feed.width == 1 for feed in inputs):
        return [feed.name for feed in inputs]
    text = next((entry.value for entry in model.metadata_props if entry.key == "feature_names"), "")
    names = json.loads(text) if text.startswith('["') else re.split(r"\s*,\s*", text)
    return names if len(names) == sum(feed.width for feed in inputs) else None


def _source(graph: "GraphProto", name: str) -> tuple["NodeProto | None", str]:
    """The last node that did more to a value than reshape it, if any, and its name there."""
    node = next((node for node in graph.node if name in node.output), None)
    return _source(graph, node.input[0]) if node and node.op_type in _RESHAPES else (node, name)


def _label_classes(graph: "GraphProto", name: str) -> list[Label] | None:
    """A label's classes, in the order of their scores. Empty if unstated, and None for no label.

    A list of classes holds for its own node only, so the value is followed back to what chose it.
    """
    node, name = _source(graph, name)
    if node and _CHOICES.fullmatch(node.op_type) and name == node.output[0]:
        return next(_lists([node], _CLASS_LISTS), [])
    if node is None or node.op_type not in _RECODINGS:
        return None
    constants = {tensor.name: tensor for tensor in graph.initializer} | {
        made.output[0]: made.attribute[0].t for made in graph.node if made.op_type == "Constant"
    }
    stored = [constants.get(_source(graph, given)[1]) for given in node.input]
    varying = [given for given, tensor in zip(node.input, stored, strict=True) if tensor is None]
    positions = _label_classes(graph, varying[0]) if len(varying) == 1 else None
    if positions is None or node.op_type not in _LOOKUPS or stored[0] is None:
        return None if positions is None else []
    classes = import_module("onnx").numpy_helper.to_array(stored[0]).ravel()
    return classes[positions or slice(None)].tolist()


def _is_forest(node: "NodeProto") -> bool:
    """Whether it adds up a small share for each tree, and so gathers more of float32's error."""
    plain = any(field.name == "post_transform" and field.s == b"NONE" for field in node.attribute)
    return plain and node.op_type == "TreeEnsembleClassifier"


def _lists(nodes: Sequence["NodeProto"], attributes: tuple[str, ...]) -> Iterator[list[Label]]:
    """The values of these attributes, from the last node to the first."""
    for node in reversed(nodes):
        for field in node.attribute:
            if field.name in attributes:
                yield [text.decode() for text in field.strings] or list(field.ints)


def _typed(values: pd.Series, dtype: np.dtype, known: Sequence[Label]) -> np.ndarray:
    """ONNX has no missing text. An encoder may know one as "nan", and imputers take the empty one."""
    if dtype.kind == "O":
        codes, distinct = pd.factorize(values)
        gap = next((word for word in ("nan", "None") if word in known), "")
        return np.array([*map(as_text, distinct), gap], object)[codes]
    given = numbers(values)
    if dtype.kind != "f" and len(odd := given[given != np.rint(given)]):
        raise InputError(
            f"This ONNX model takes {quote(values.name)} as whole numbers, and the data has "
            f"{'gaps' if np.isnan(odd).any() else 'fractions'}. Prepare it as the deployment does."
        )
    return given.astype(dtype)


def adopted(model: Estimator) -> Estimator:
    """A `ModelProto` as a model that predicts."""
    return OnnxModel(model.SerializeToString()) if hasattr(model, "graph") else model


FILES = Files(
    name="ONNX",
    suffixes=(".onnx",),
    # The version of its format, a small number, and then another field of a model.
    is_kind_of=re.compile(rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a]").match,
    load=lambda content, options: ModelFile(OnnxModel(content)),
    extra="onnx",
)
