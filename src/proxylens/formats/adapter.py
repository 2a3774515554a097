"""What each library's module provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, NoReturn

import numpy as np
import pandas as pd
from scipy import sparse

from proxylens.errors import InputError, UnreadableError, listing
from proxylens.formats.libraries.points.bins import Variable
from proxylens.formats.model_file import Estimator, ModelFile
from proxylens.formats.pipeline.lineage import Matrix, Need, Reads, Sample, Sized, sklearn_inputs
from proxylens.formats.pipeline.wrappers import follows_sklearn
from proxylens.options import ModelOptions
from proxylens.program import (
    Choice,
    Cutoff,
    Ensemble,
    Features,
    Freedom,
    Head,
    Linear,
    Network,
    Tree,
)
from proxylens.program.heads import TotalPoints
from proxylens.tables.doubts import Known
from proxylens.text import Expression, Label, Text, public, say


@dataclass(frozen=True)
class Points:
    """A scorecard's points are `base` plus `scale` times the log-odds of its second class."""

    base: float
    scale: float
    rounded: bool
    """Whether each bin's points were rounded, so that this holds only roughly."""


@dataclass(frozen=True, kw_only=True)
class Fitting:
    """How a model was fitted, as far as its library shows."""

    fitted_with: tuple[str, ...] = ()
    """Of "offset" and "exposure", those that it is known to have been fitted with."""
    takes_offset: bool = False
    """Whether the library can fit a model on top of a given score."""
    replaced_base: float = 0.0
    """The part of the score that the library drops when it is given an offset."""
    class_weighted: bool = False
    """Whether class weights put its probabilities off by design."""
    log_link: bool = False
    """Whether it is a regression whose output is the exponential of its score."""
    points: Points | None = None
    """For a scorecard whose score is in log-odds, its scale of points."""
    total: TotalPoints | None = None
    """For a table of points, its own head, which any threshold cuts."""
    binnings: Mapping[str, Variable] = field(default_factory=dict)
    """For a table of points or a rating table, by column."""
    slack: float = 0.0
    """How far writing an edit back can move a score, since a table's numbers are rounded."""


@dataclass(frozen=True)
class Training:
    """What a model is trained on, beside its inputs. The arrays have shape (rows,)."""

    targets: np.ndarray
    """Each row's class, as an index, or its amount."""
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    """The log-odds that the model is to add to."""
    signs: Mapping[int, int] = field(default_factory=dict)
    """As `Adapter.monotone`, for a library whose files do not keep them."""
    are_labels: bool = True
    """False if the targets come from a model's own outputs."""


STORED_ROWS = ("support_vectors_", "_fit_X", "X_train_", "X_fit_")
"""Where scikit-learn's kernel and nearest-neighbour models keep the rows that they compare with."""


class UnsettledError(InputError):
    """The model does not say how it took a column, and neither do the table and the options."""


class UnwritableError(Exception):
    """The library's model has no way to hold an edited program."""


class Native(list[Label]):
    """Categories that an estimator takes as a pandas categorical."""


class Intake:
    """What a fitted final estimator takes. `X` is what it is given: a frame, an array or a sparse matrix.

    As it stands, this class serves an estimator or a function of which nothing else is known.
    """

    names: list[str] | None
    """The names of the columns of X, if the estimator kept them."""
    width: int | None
    kind: str | None = None
    """What reports call it, if not by its class."""
    regression = False
    """Whether it is known to give amounts, although its class does not say so."""
    gives_labels = False
    """Whether it is known to give labels, which no threshold may cut, even if they are numbers."""
    gives_chances = False
    """Whether its `predict` is known to give probabilities, and not decisions."""
    omits_unused = False
    """Whether `names` may lack inputs that it was fitted on, and has no use for."""
    slow = False
    """Whether it takes so long over each row that fewer rows should be tried."""
    class_names: Sequence[Label] | None = None
    """The labels of the outcomes 0, 1, if it knows them and gives only a probability."""
    fitting = Fitting()

    def __init__(self, estimator: Estimator) -> None:
        self.estimator = estimator
        self.notes: list[Text] = []
        self.categories: dict[int, Sequence[Label]] = {}
        """The known values of each column of X that the estimator itself encodes."""

    def take_inputs(self) -> None:
        """Set `names` and `width`, from where scikit-learn's estimators keep them."""
        self.names, self.width = sklearn_inputs(self.estimator)

    def expected(self, position: int) -> Need:
        """What a column of X must hold. A `Sized` number also says how large it was in training."""
        for name in STORED_ROWS:
            rows = getattr(self.estimator, "__dict__", {}).get(name)
            if isinstance(rows, np.ndarray) and rows.size and rows.dtype.kind in "fiu":
                return Sized.like(rows[:, position])
        return "any"

    def hashed_need(self, position: int) -> Need:
        """What `expected` counts as in the id of a model that is audited by its columns.

        Policy files store ids. So `expected` may learn to say more, and this must never change.
        """
        return "any"

    def hashed_record(self) -> object | None:
        """For a file that proxylens scores itself, what stands for it in the ids of its pieces."""
        return None

    def known(self, position: int, values: pd.Series) -> Known | None:
        """The levels of a column of X, for an estimator that can recognise them but not list them."""
        return None

    def take_options(self, options: ModelOptions, file: ModelFile) -> None:
        """Learn what the user and the file say beyond the estimator. Called before X is seen."""

    def check_table(self, x: Matrix) -> None:
        """Ask, by an UnsettledError, about values that the model may have known as something else."""

    def expect_blocks(self) -> None:
        """Learn that a table is streamed, so that `check_table` sees only a specimen of it."""

    def adapt(self, x: Matrix) -> None:
        """Settle whatever the model leaves to the data. Called before any other use of X."""

    def accepted(self, x: Matrix) -> Matrix:
        """X in the form that the library's own methods take."""
        return x

    def predictor(self, model: Estimator) -> Estimator:
        """What is asked for the predictions of `model`, which is or holds the estimator."""
        return model

    def could_be_dummy(self, position: int) -> bool:
        """Whether nothing shows that a column of X held more than 0 and 1 in training."""
        return True


class Adapter(Intake, ABC):
    """A fitted final estimator that proxylens can look inside."""

    unread: ClassVar[type[Intake]] = Intake
    """What serves an estimator of this library that the adapter refuses."""

    body: Linear | Ensemble | Network
    head: Head
    freedom: Freedom = "free"
    width: int
    rounding = 1e-9
    """How far the library's own arithmetic can move a score, relative to its size."""

    @classmethod
    def reader_of(cls, estimator: Estimator) -> type["Adapter"]:
        """The adapter for one estimator, where its class does not settle that."""
        return cls

    def expected(self, position: int) -> Need:
        return Native(self.categories[position]) if position in self.categories else "number"

    def could_be_dummy(self, position: int) -> bool:
        if not isinstance(trees := self.body, Ensemble):
            return True
        sets = trees.category_set[trees.feature == position]
        cuts = trees.threshold[trees.feature == position][sets < 0]
        two_codes = all(trees.sets[index].max(initial=0) <= 1 for index in sets[sets >= 0])
        return two_codes and bool(((cuts >= 0) & (cuts < 1)).all())

    def conditions(self, names: Sequence[str]) -> dict[int, Expression]:
        """Rule text for features that are conditions, given the names of the columns of X."""
        return {}

    def monotone(self) -> dict[int, int] | None:
        """The features that may only raise the score (1) or lower it (-1), as it was fitted.

        None if the library has such constraints but does not store them.
        """
        return {}

    def write_head(self, copy: Estimator, head: Head) -> None:
        """Give `copy` the numbers of `head`, for the few heads that a repair fits again."""
        return

    def reads(self, given: Sample | None) -> Reads:
        """For each feature, the columns of X that it is made from. `given` makes a sample of X."""
        return [(position,) for position in range(self.width)]

    def features(self, x: Matrix) -> Features:
        """What the body reads. Unless the estimator makes more of them, these are the columns of X."""
        return Features(numeric_columns(x))

    def outputs(self, x: Matrix) -> np.ndarray:
        """The estimator's own figures for what the head's `shown` computes."""
        if not self.head.classes:
            return self.estimator.predict(x)
        if getattr(self.head, "link", None) == "margin":
            return self.estimator.decision_function(x)
        return second_of_two(self.estimator.predict_proba(x))

    def decisions(self, model: Estimator, x: Matrix) -> np.ndarray:
        return model.predict(x)

    def from_outputs(self, given: np.ndarray) -> np.ndarray:
        """The decisions of a model that gives only probabilities, or a regression's output."""
        return most_probable(given) if self.head.classes else given

    @abstractmethod
    def write(self, copy: Estimator, body: Any) -> None:
        """Make `copy`, a deep copy of the estimator, compute `body`."""

    def train(self, copy: Estimator, x: Matrix, training: Training) -> None:
        """Train `copy`, a deep copy of the estimator, from the start and with its own parameters."""
        if not follows_sklearn(copy) or training.offset is not None:
            raise InputError(
                f"proxylens cannot train this {type(copy).__name__} again. Give a function that "
                "does (train=...)."
            )
        for name, unwanted, value in (("warm_start", True, False), ("random_state", None, 0)):
            if getattr(copy, name, value) is unwanted:
                setattr(copy, name, value)
        weighted = {} if training.weights is None else {"sample_weight": training.weights}
        copy.fit(x, self.labels_of(training), **weighted)

    def labels_of(self, training: Training) -> np.ndarray:
        """The targets, with the estimator's own names for the classes."""
        classes = self.head.classes
        return np.array(classes)[training.targets] if classes else training.targets

    def refuse(self, what: str) -> NoReturn:
        """`what` reaches reports. Give it as a `Text` if it holds more than a library's own terms."""
        name = public(type(self.estimator).__name__)
        what = what if isinstance(what, Text) else public(what)
        raise UnreadableError(
            say("This {} uses {}, which proxylens cannot read exactly.", name, what)
        )

    def classifier(
        self,
        classes: Sequence[Label],
        link: Literal["logit", "probability", "margin"],
        scores: int | None = None,
    ) -> Cutoff | Choice:
        """The usual head for these classes. `scores`, if given, is how many the estimator has."""
        labels = tuple(np.asarray(classes, dtype=object).tolist())
        if len(labels) == 1:
            raise InputError(f"The model was fitted on one class only, {listing(labels)}.")
        if any(map(np.ndim, labels)) or scores not in (
            None,
            1 if len(labels) == 2 else len(labels),
        ):
            self.refuse("several targets, or a score for each of two classes")
        if len(labels) == 2:
            return Cutoff(labels, link, 0.5 if link == "probability" else 0.0)
        return Choice(labels, "softmax" if link == "logit" else link)


def are_probabilities(given: np.ndarray) -> bool:
    """Whether each row of an array of shape (rows, classes) is one of probabilities."""
    if given.ndim != 2 or given.dtype.kind != "f":
        return False
    return bool((given >= 0).all() and np.allclose(given.sum(axis=1), 1, atol=1e-3))


def most_probable(chances: np.ndarray) -> np.ndarray:
    """Each row's class, from the probabilities of all classes or of the second of two."""
    return chances.argmax(axis=1) if chances.ndim > 1 else (chances > 0.5).astype(int)


def second_of_two(chances: Matrix) -> np.ndarray:
    """Probabilities as a head shows them: of two classes, only the second's."""
    given = np.asarray(chances)
    return given[:, 1] if given.shape[1:] == (2,) else given


def numeric_columns(x: Matrix) -> Matrix:
    """X as `Features` takes it, without copying a frame into one block."""
    if isinstance(x, pd.DataFrame):
        return [
            values.to_numpy() if values.dtype.kind in "fiub" and isinstance(values.dtype, np.dtype)
            else values.to_numpy(dtype=np.float64, na_value=np.nan)
            for _, values in x.items()
        ]  # fmt: skip
    return x if sparse.issparse(x) else np.asarray(x, None if x.dtype != object else np.float64)


def with_categories(
    x: Matrix, categories: Mapping[int, Sequence[Label]], codes: bool = False
) -> Matrix:
    """A frame whose given columns are pandas categoricals, or their codes. Unknowns are missing."""
    if not categories or not isinstance(x, pd.DataFrame):
        return x
    x = x.copy(deep=False)
    for position, known in categories.items():
        index = pd.Index(known)
        stored, distinct = pd.factorize(x.iloc[:, position])
        found = np.append(index.get_indexer(np.asarray(distinct, object)), -1)[stored]
        coded = np.where(found < 0, np.nan, found)
        x.isetitem(position, coded if codes else pd.Categorical.from_codes(found, index))
    return x


def constrained(
    signs: Iterable[int | str] | None, names: Sequence[str] | None = None
) -> dict[int, int]:
    """`Adapter.monotone`, from a library's sign for each input: in order, or by their `names`."""
    if isinstance(signs, dict):
        signs = [signs.get(name, 0) for name in names or ()]
    return {i: int(sign) for i, sign in enumerate(() if signs is None else signs) if int(sign)}


def unless_numbered(names: Sequence[str], pattern: str) -> list[str] | None:
    """None for the names that a library makes up, by `pattern`, for inputs that came without."""
    return None if list(names) == list(map(pattern.format, range(len(names)))) else list(names)


def set_members(words: np.ndarray) -> np.ndarray:
    """The positions of the set bits in an array of 32-bit words."""
    return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))


class Pruned:
    """One tree of an edited ensemble, numbered from 0 in preorder, ready to be written back."""

    def __init__(self, body: Ensemble, index: int) -> None:
        span = slice(*body.roots[index : index + 2])
        self.origin, self.value = body.origin[span], body.value[span]
        self.leaf = body.feature[span] < 0
        self.end = body.end[span] - span.start
        count = len(self.leaf)
        self.left = np.where(self.leaf, -1, np.arange(count) + 1)
        self.right = np.where(self.leaf, -1, body.right[span] - span.start)
        self.depth = np.arange(count) - np.cumsum(np.bincount(self.end, minlength=count + 1))[:-1]

    def totals(self, at_leaves: np.ndarray) -> np.ndarray:
        """For each node, the sum of a quantity over the leaves under it."""
        running = np.append(0, np.cumsum(np.where(self.leaf, at_leaves, 0)))
        return np.where(self.leaf, at_leaves, running[self.end] - running[:-1])

    def means(self, weight: np.ndarray, score: int = 0) -> np.ndarray:
        """Each node's value: its own at a leaf, else the weighted mean of the leaves under it."""
        weight, value = np.maximum(weight, 1e-9), self.value.reshape(len(self.leaf), -1)[:, score]
        return np.where(self.leaf, value, self.totals(value * weight) / self.totals(weight))


def in_score(tree: Tree, score: int, scores: int) -> Tree:
    """The tree, adding to just one of several scores."""
    return tree if scores == 1 else replace(tree, value=np.outer(tree.value, np.eye(scores)[score]))
