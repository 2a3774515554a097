"""The options that several commands take. Each is declared here once, with one help text."""

import csv
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from proxylens.errors import InputError, quote
from proxylens.streams import BLOCK_ROWS, SAMPLE_ROWS

DataFile = Annotated[Path, Parameter(help="A CSV, Parquet or xlsx file. It is left as it is.")]
DataFiles = Annotated[
    Path,
    Parameter(
        help="A CSV, xlsx or Parquet file, a folder of Parquet files, or a quoted pattern such as "
        '"loans/*.parquet".'
    ),
]
ModelFile = Annotated[
    Path,
    Parameter(
        help="A file of scikit-learn (.skops), LightGBM, XGBoost, CatBoost, ONNX or PMML, a table of "
        "points, or a rule. It is left as it is."
    ),
]
Protected = Annotated[
    list[str] | None,
    Parameter(help='A column, or a rule such as "age <= 25". Repeat the option for several.'),
]
_DECISION = Parameter(help="The column of decisions.")
Decision = Annotated[str, _DECISION]
OptionalDecision = Annotated[str | None, _DECISION]
Label = Annotated[str | None, Parameter(help="The column of true outcomes.")]
LabelFavorable = Annotated[
    str | None, Parameter(help="The label's value that deserves the favorable outcome.")
]
_FAVORABLE = Parameter(help="The outcome that people want.")
Favorable = Annotated[str | None, _FAVORABLE]
Favorables = Annotated[list[str], _FAVORABLE]
OptionalFavorables = Annotated[list[str] | None, _FAVORABLE]
Reference = Annotated[
    list[str] | None,
    Parameter(
        help="The group to compare with. The default is the one with the highest rate; in an audit's "
        "gap table, the largest."
    ),
]
Intersections = Annotated[bool, Parameter(help="Also compare the combinations of the attributes.")]
Tau = Annotated[
    float | None,
    Parameter(help="The least acceptable ratio of selection rates. The default is 0.8."),
]
Threshold = Annotated[
    list[float] | None,
    Parameter(
        help="The probability, score or points at which the decision changes. Repeat the option for "
        "price tiers.",
        allow_leading_hyphen=True,
    ),
]
PolicyFile = Annotated[
    Path | None,
    Parameter(
        help="A policy file: accepted proxies, and under [review] any options not given here."
    ),
]
Output = Annotated[
    Path | None, Parameter(help="Where to write the new model. Without it, there is only a report.")
]
Refit = Annotated[
    bool,
    Parameter(
        help="After each edit, re-estimate the leaf values or coefficients that are left.",
        negative="--no-refit",
    ),
]
Sample = Annotated[
    int,
    Parameter(
        help="For a table that is read in blocks, about how many rows the edits are chosen on."
    ),
]
Test = Annotated[Path | None, Parameter(help="A separate table on which the figures are reported.")]
Seed = Annotated[
    int | None, Parameter(help="The seed for whatever is sampled or shuffled. The default is 0.")
]
Encoding = Annotated[str, Parameter(help="The encoding of a text data file.")]


Missing = Annotated[
    list[str] | None,
    Parameter(
        help="A further spelling of a missing number, such as -999 or n.d. Repeat it for several.",
        allow_leading_hyphen=True,
    ),
]


Unknown = Annotated[
    list[str] | None,
    Parameter(
        help="A label that means no group; repeat it for several. The default is the usual ones, "
        'such as Unknown and Declined. Give "" to keep every label as a group.'
    ),
]


Unfavorable = Annotated[
    list[str] | None,
    Parameter(
        help="An outcome that is a refusal; repeat it for several, or give rest. Rows with any "
        "other are left out. Needed if there are over two outcomes."
    ),
]


@Parameter(name="*", group="Large tables")
@dataclass(frozen=True)
class Streaming:
    scheduler: str | None = None
    """The address of a Dask scheduler, whose workers are to read the Parquet files."""
    block_rows: int = BLOCK_ROWS
    """How many rows a thread holds at a time. Parquet data with no more is read whole."""


def names(typed: list[str] | None) -> list[str] | None:
    """Names from an option that was repeated, or given once with commas. A rule stays whole."""
    if typed is None:
        return None
    whole = lambda word: any(mark in word for mark in "(['\"")  # noqa: E731
    return [part.strip() for word in typed for part in ([word] if whole(word) else word.split(","))]


@Parameter(name="*", group="Reading the model and the data")
@dataclass(frozen=True)
class Reading:
    features: list[str] | None = None
    """The inputs, in order and separated by commas, of a model fitted on a bare array."""
    classes: list[str] | None = None
    """Names, separated by commas, for the classes 0, 1 of a model that stores none."""
    categories: list[str] | None = None
    """For a model file that does not store them, a column's categories in order, as in "area=1,2,3".
    Repeat the option for several columns, or give "" if no column was a category."""
    missing: Missing = None
    trust_pickle: bool = False
    """Load a pickled model, which runs any code in it."""
    encoding: Encoding = "utf-8"

    def options(self) -> dict[str, Any]:
        return asdict(self) | {
            "features": names(self.features),
            "classes": names(self.classes),
            "categories": None if self.categories is None else _category_lists(self.categories),
        }


def _category_lists(typed: list[str]) -> dict[str, list[str]]:
    lists = {}
    for one in filter(None, typed):
        name, equals, values = one.partition("=")
        if not equals:
            raise InputError(f'--categories {quote(one)} must look like "area=1,2,3".')
        lists[name.strip()] = [value.strip() for value in next(csv.reader([values]))]
    return lists


@Parameter(name="*", group="What the rows stand for")
@dataclass(frozen=True)
class Population:
    probabilities: list[str] | None = None
    """For groups that are only estimated, their columns of probabilities, separated by commas."""
    weights: str | None = None
    """A column of sampling weights."""
    by: list[str] | None = None
    """A column of segments, such as products, each of which is judged too. Repeat it for several."""
    tau: Tau = None

    def options(self) -> dict[str, Any]:
        return asdict(self) | {"probabilities": names(self.probabilities)}


@Parameter(name="*", group="Who is compared, and how the model is deployed")
@dataclass(frozen=True)
class Deployment:
    unknown: Unknown = None
    reference: Reference = None
    intersections: Annotated[Intersections, Parameter(negative="--no-intersections")] = True
    offset: str | None = None
    """A column that is added to the model's score in deployment, or 0 if nothing is."""
    exposure: str | None = None
    """The column that a count or cost model's output is multiplied by."""

    def options(self) -> dict[str, Any]:
        return given(
            unknown=self.unknown,
            reference=self.reference,
            intersections=None if self.intersections else False,
            offset=0 if self.offset == "0" else self.offset,
            exposure=self.exposure,
        )


@Parameter(name="*", group="What counts as a proxy")
@dataclass(frozen=True)
class Criteria:
    threshold: Threshold = None
    epsilon: float | None = None
    """The least association that counts. The default is the policy's, or else 0.02."""
    delta: float | None = None
    """The least influence that counts. The default is the policy's, or else 0.01."""
    gamma: float | None = None
    """The least part of the favorable rate by which columns must move a group's gap to count. The
    default is 0.1."""
    mode: Literal["robust", "paper"] = "robust"
    """paper is the method as published, with no test of significance."""
    policy: PolicyFile = None
    seed: Seed = None


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave. The others are left to their defaults in Python."""
    return {name: value for name, value in options.items() if value is not None}


@Parameter(name="*")
@dataclass(frozen=True)
class Auditing:
    """All that `audit`, `repair` and `alternatives` share."""

    protected: Protected = None
    favorable: Favorable = None
    label: Label = None
    label_favorable: LabelFavorable = None
    criteria: Criteria = field(default_factory=Criteria)
    reading: Reading = field(default_factory=Reading)
    deployment: Deployment = field(default_factory=Deployment)
    population: Population = field(default_factory=Population)
    streaming: Streaming = field(default_factory=Streaming)

    def options(self) -> dict[str, Any]:
        """As the Python functions take them."""
        return given(
            protected=names(self.protected),
            favorable=self.favorable,
            label=self.label,
            label_favorable=self.label_favorable,
            **asdict(self.criteria),
            **self.reading.options(),
            **self.deployment.options(),
            **self.population.options(),
            **asdict(self.streaming),
        )


@Parameter(name="*")
@dataclass(frozen=True)
class Editing:
    """What the commands that write a new model share."""

    output: Output = None
    refit: Refit = True
    sample: Sample = SAMPLE_ROWS
    test: Test = None

    def options(self) -> dict[str, Any]:
        return given(refit=self.refit, sample=self.sample, test=self.test)
