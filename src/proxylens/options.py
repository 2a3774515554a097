"""Every option, declared once: its name, type, default and description.

A class whose name ends in `Call` holds all the arguments of one public function. That function's
signature and help follow from it (`arguments.py`), and so do its command's flags (`cli/flags.py`).
A field with no description has that of the first field of its name. `--help` reads this file, so
it imports no library.
"""

import ast
import inspect
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import cache
from math import isfinite
from numbers import Real
from typing import Annotated, Literal, TypeVar, get_args

from proxylens.errors import InputError, check_count, check_seed, check_share, listing, quote
from proxylens.files import PathLike, paths_among

T = TypeVar("T")
Reviewed = Annotated[T, "reviewed"]
"""A policy's [review] table may set it. Someone else's file must never set `trust_pickle`."""
Commas = Annotated[T, "commas"]
"""The command line takes several in one word, separated by commas."""
InPython = Annotated[T, "python"]
"""It has no flag of its own."""

Mode = Literal["robust", "paper"]
Estimator = Literal["both", "weighted", "regressed"]
Preset = Literal["hmda"]
Bins = Literal["deciles", "paper"]
Metric = Callable[..., float]
Names = str | Sequence[str]
Values = Hashable | Iterable[Hashable]
"""One value of a column, or several."""
TableOrPath = PathLike | object
Tables = TableOrPath | Sequence[TableOrPath]
GroupRules = Mapping[str, Mapping[str, str]]
"""For each attribute that is defined by rules, the name and the rule of each of its groups."""

EPSILON, DELTA, GAMMA, TAU = 0.02, 0.01, 0.1, 0.8
BLOCK_ROWS, SAMPLE_ROWS = 250_000, 200_000
MAX_THRESHOLDS = 20
MAX_LOSS = 1 / 3


@dataclass(frozen=True, kw_only=True)
class Options:
    """The docstring of a class whose name ends in `Options` is its heading in `--help`."""

    def only(self, kind: type[T]) -> T:
        """Those of a base class. The rest, such as a cluster's client, may not be sent to workers."""
        return kind(**{name: getattr(self, name) for name in inspect.signature(kind).parameters})


@dataclass(frozen=True, kw_only=True)
class TableOptions(Options):
    """Reading the data."""

    missing: Reviewed[Values] = None
    """Further spellings of a missing number, such as -999 or n.d."""
    encoding: str = "utf-8"
    """The encoding of a text data file, and of a table of points or a rating table."""


@dataclass(frozen=True, kw_only=True)
class ModelOptions(TableOptions):
    """Reading the model."""

    features: Commas[Sequence[str] | None] = None
    """The model's inputs, in order, if it does not record them."""
    classes: Commas[Sequence[Hashable] | None] = None
    """Names for the classes 0, 1, ... of a model that stores none."""
    categories: Mapping[str, Sequence[Hashable]] | None = None
    """For a model file that does not store them, each column's categories in order. On the command
    line, "area=1,2,3", or "" if no column was a category."""
    trust_pickle: bool = False
    """Load a pickled model, which runs any code in it."""


@dataclass(frozen=True, kw_only=True)
class StreamOptions(Options):
    """Large tables."""

    scheduler: str | object = None
    """The address of a Dask scheduler, whose workers are to read the data. In Python, or a Client."""
    block_rows: int = BLOCK_ROWS
    """How many rows a thread holds at a time. Parquet data with no more is read whole."""


@dataclass(frozen=True, kw_only=True)
class GroupOptions(Options):
    """Who is compared."""

    groups: Reviewed[GroupRules | None] = None
    """Attributes whose groups are named and defined by rules, as in "age: older: age >= 62". A row
    is in the first group whose rule it meets, and else in none. `protected` chooses among them, and
    its default is all. In Python, {"age": {"older": "age >= 62", "younger": "age < 62"}}."""
    unknown: Reviewed[Values] = None
    """The labels that mean no group. The default is the usual ones, such as Unknown and Declined.
    Give "" to keep every label as a group."""
    reference: Reviewed[Values | Mapping[str, Hashable]] = None
    """The group to compare with, or one for each attribute, as in "race=White". The default is the
    largest, unless another with 2% of the people does significantly better."""


@dataclass(frozen=True, kw_only=True)
class PopulationOptions(Options):
    """What the rows stand for."""

    probabilities: Reviewed[Commas[Sequence[str] | None]] = None
    """For groups that are only estimated, a column of probabilities for each."""
    estimator: Reviewed[Estimator] = "both"
    """With probabilities, the bound to judge by: weighted by them, regressed on them, or both."""
    by: Reviewed[Names | None] = None
    """A column of segments, such as products, or several. Each segment is judged too."""
    weights: Reviewed[str | None] = None
    """A column of sampling weights."""
    tau: Reviewed[float] = TAU
    """The least acceptable ratio of two groups' rates."""

    def __post_init__(self) -> None:
        if not check_share("tau", self.tau):
            raise InputError("tau must be above 0, since no ratio is under that.")
        if not (self.weights is None or isinstance(self.weights, str)):
            raise InputError("weights must be the name of a column of the data.")
        if self.estimator not in (known := get_args(Estimator)):
            raise InputError(f"estimator={quote(self.estimator)} is not one of {listing(known)}.")
        if not self.probability_columns and self.estimator != "both":
            raise InputError(
                f"estimator={quote(self.estimator)} needs probabilities. Name their columns."
            )
        column_names("by", self.by)

    @property
    def probability_columns(self) -> list[str]:
        return column_names("probabilities", self.probabilities)

    @property
    def segment_columns(self) -> list[str]:
        return column_names("by", self.by)


@dataclass(frozen=True, kw_only=True)
class Settings(StreamOptions, PopulationOptions, GroupOptions, ModelOptions):
    """What `audit`, `repair` and `alternatives` share."""

    favorable: Reviewed[Hashable] = None
    """The outcome that people want. With it, findings say whom they help."""
    label: Reviewed[str | None] = None
    """The column of true outcomes. With it, each finding says whether it stands in or predicts."""
    label_favorable: Reviewed[Hashable] = None
    """The label's value that deserves the favorable outcome, if the label is spelt or coded
    otherwise than the outcomes. For an amount, "high" or "low"."""
    epsilon: float | None = None
    """The least association that counts. The default is the policy's, or else 0.02."""
    delta: float | None = None
    """The least influence that counts. The default is the policy's, or else 0.01."""
    gamma: Reviewed[float] = GAMMA
    """The least part of the favorable rate by which columns must move a group's gap to count."""
    mode: Mode = "robust"
    """With "paper", the method as published, with no test of significance."""
    threshold: Reviewed[float | Sequence[float] | None] = None
    """Decide for the second class when its probability is at least this. For a scorecard, it can be
    in points. With several, as for price tiers, the decision at each is audited."""
    intersections: Reviewed[bool] = True
    """Also search each pair of the attributes."""
    policy: PathLike | Callable[..., bool] | None = None
    """A policy file: accepted proxies, and under [review] any options not given here. In Python, or
    a function from a witness to whether it is acceptable."""
    seed: int = 0
    """The seed for first samples. What is near a limit is measured again without it."""
    offset: Reviewed[str | Literal[0] | None] = None
    """A column that is added to the model's score in deployment, or 0 if nothing is."""
    exposure: Reviewed[str | None] = None
    """The column that a count or cost model's output is multiplied by."""

    def __post_init__(self) -> None:
        super().__post_init__()
        policy, offset = self.policy, self.offset
        if self.mode not in get_args(Mode):
            raise InputError(f"mode={quote(self.mode)} is not one of {listing(get_args(Mode))}.")
        thresholds_in(self.threshold)
        check_seed(self.seed)
        if not (policy is None or callable(policy) or paths_among(policy)):
            raise InputError(
                f"policy must be the path of a policy file or a function, not {policy!r}."
            )
        if not (offset is None or isinstance(offset, str) or offset == 0):
            raise InputError(f"offset={offset!r} must name a column, or be 0 if there is none.")

    @property
    def thresholds(self) -> list[float]:
        return thresholds_in(self.threshold)


@dataclass(frozen=True)
class ModelCall(Settings):
    model: object
    """A fitted estimator or pipeline, a Program, or the path of a model file."""
    data: TableOrPath
    """A pandas, polars, Arrow or Dask table; the path of a data file; or a folder of Parquet
    files, or a pattern such as "loans/*.parquet"."""
    protected: Reviewed[Commas[Names | None]] = None
    """A column, a rule such as "age <= 25", or several of these."""
    _: KW_ONLY
    times: PathLike | object = None
    """A second model that multiplies the first, as severity does frequency. `exposure` belongs to the
    first, and `label` is then the claims' amount."""


@dataclass(frozen=True, kw_only=True)
class AuditCall(ModelCall):
    baseline: PathLike | None = None
    """The JSON of an earlier audit. Shows which findings are new, gone or stronger."""


@dataclass(frozen=True, kw_only=True)
class EditingCall(ModelCall):
    refit: bool = True
    """After a column is removed, re-estimate what is left, so that the others take up its effect."""
    sample: int = SAMPLE_ROWS
    """For a table that is read in blocks, about how many rows the edits are chosen on. The audits
    before and after are of all rows."""
    test: TableOrPath = None
    """A separate table on which the figures are reported, in place of rows that are held out."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("sample", self.sample)


@dataclass(frozen=True, kw_only=True)
class RepairCall(EditingCall):
    holdout: float = 0.25
    """The share of rows that chooses nothing, and on which the cost is reported."""
    frontier: bool | Sequence[float] = False
    """Also repair at a usual range of `epsilon`, and tabulate what each costs. In Python, or at the
    values in a list."""
    max_loss: float = MAX_LOSS
    """With `label`, the share of the model's lift over chance that may be lost. Past it, no model is
    handed over, and the result says what each finding costs. 1 allows any loss."""
    keep_volume: bool = False
    """Move the intercept so that the model's own cut-off selects as many people as before. With
    several thresholds, the scores are also stretched."""


@dataclass(frozen=True, kw_only=True)
class AlternativesCall(EditingCall):
    ratio: float | None = None
    """The ratio that every group is to reach. The default is `tau`."""
    max_auc_loss: float = 0.02
    """The most AUC that the chosen model may lose."""
    max_loss: float | None = None
    """The share of its lift over chance that may be lost. The default is a third for a regression,
    which has no AUC, and else any."""
    train: InPython[Callable[..., object] | None] = None
    """Your own function from the inputs and the labels to a model, for the models that are trained
    again. The default is the original's library and parameters."""
    challengers: InPython[Mapping[str, object] | None] = None
    """Your own models, or their files, by name. Each is judged as the others are."""


@dataclass(frozen=True)
class ToProgramCall(ModelOptions):
    model: object
    data: TableOrPath
    """A pandas, polars or Arrow table, or the path of a data file."""
    _: KW_ONLY
    threshold: float | None = None
    """Decide for the second class when its probability is at least this."""


@dataclass(frozen=True)
class InfluenceCall(ModelOptions):
    model: object
    """Anything with a predict method, a function from a DataFrame to decisions, or a model file."""
    data: TableOrPath
    """A pandas, polars or Arrow table, or the path of a data file."""
    label: str | None = None
    """The column of true outcomes. Without one, the score is agreement with the model."""
    _: KW_ONLY
    favorable: Hashable = None
    """The outcome that people want. With `label_favorable`, it says how to read the label."""
    label_favorable: Hashable = None
    policy: PathLike | None = None
    """A policy file, whose [review] table gives the options that are not given here."""
    columns: Commas[Sequence[str] | None] = None
    """The columns to audit, read by the model or not. The default is all but the label."""
    metric: Literal["accuracy", "balanced_accuracy"] | Metric = "accuracy"
    """How predictions are scored. In Python, or a function of the truth and the predictions for
    which higher is better."""
    levels: int = 10
    """How many steps each curve takes from no obscuring to full."""
    bins: Bins = "deciles"
    """With "paper", numbers are binned by Freedman and Diaconis's rule and repaired toward the
    median distribution, which has a much higher noise floor."""
    seed: int = 0
    jobs: int | None = None
    """How many columns to audit at once. The default is one for each core. Give 1 if the model is
    not safe to call from several threads."""


@dataclass(frozen=True, kw_only=True)
class DecisionOptions(GroupOptions, TableOptions):
    """Reading the decisions."""

    unfavorable: Reviewed[Values] = None
    """The outcomes that are refusals, or "rest" for all that are not favorable. Rows with any other
    are left out. Needed if there are over two outcomes."""


@dataclass(frozen=True)
class CertifyCall(DecisionOptions):
    data: TableOrPath
    """A pandas, polars or Arrow table, or the path of a data file."""
    decision: str
    """The column of decisions."""
    favorable: Values
    """The decision that people want, or several."""
    protected: Commas[Names | None] = None
    _: KW_ONLY
    policy: PathLike | None = None
    """A policy file, whose [review] table gives the options that are not given here."""
    features: Commas[Sequence[str] | None] = None
    """The columns that a rule may use. The default is all the others."""
    tau: float = TAU
    seed: int = 0


@dataclass(frozen=True)
class ImpactCall(StreamOptions, PopulationOptions, DecisionOptions):
    data: TableOrPath
    decision: Reviewed[str | None] = None
    favorable: Values = None
    """The decision that people want, or several. With only a score, "high" or "low"."""
    protected: Commas[Names | None] = None
    _: KW_ONLY
    preset: Reviewed[Preset | None] = None
    """The options for a kind of file: "hmda" for a US mortgage register as published. Your own
    options and policy override them, and "proxylens preset hmda" prints them."""
    stages: Reviewed[Commas[Sequence[str] | None]] = None
    """In place of `decision`, a column of decisions for each stage of a funnel, in order. Groups are
    compared from start to end, and at each stage among those who reached it."""
    favorable_name: Reviewed[str | None] = None
    """What a report calls the favorable outcome, such as "an offer"."""
    intersections: bool = False
    """Also compare the combinations of the attributes."""
    counts: str | None = None
    """A column that says how many people each row stands for."""
    applicants: str | None = None
    """With `selected`, for a table of counts: the column of how many applied."""
    selected: str | None = None
    """The column of how many of them were selected. It takes the place of `decision`."""
    score: Reviewed[str | None] = None
    """A column of scores or prices."""
    threshold: float | Sequence[float] | None = None
    """With no decision, select scores from this one on; or several, for tiers. The default is past
    the median."""
    cutoff: float | Sequence[float] | None = None
    """Another name for `threshold`."""
    controls: Reviewed[Commas[Sequence[str] | None]] = None
    """Columns of legitimate factors to adjust the gaps for."""
    score_controls: Reviewed[Commas[Sequence[str] | None]] = None
    """Those for the gap in `score`, if a price has other factors than the decision."""
    numeric_controls: Reviewed[Commas[Sequence[str] | None]] = None
    """Those of them that enter as a straight line, however few their values."""
    categorical_controls: Reviewed[Commas[Sequence[str] | None]] = None
    """Those that enter as categories, although they are many numbers."""
    skip_unusable: Reviewed[bool] = False
    """Leave out, with a note, a control or a score that the data lacks, that is blank or that cannot
    be fitted; and allow data in which nobody is refused. The default is an error."""
    label: str | None = None
    """The column of true outcomes, for error rates."""
    label_favorable: Hashable = None
    """The label that deserves the favorable decision, if it is spelt otherwise."""
    nyc: bool = False
    """Add New York City's bias-audit tables. `protected` must be sex and race/ethnicity."""
    under_two_percent: Literal["include", "exclude"] | None = None
    """With `nyc`, the auditor's choice for categories under 2% of the data. Until it is made, they
    have a ratio but are not the highest rate."""
    policy: PathLike | None = None
    """A policy file, whose [review] table gives the options that are not given here."""


@dataclass(frozen=True)
class EstimateCall(TableOptions):
    data: TableOrPath
    """A pandas, polars or Arrow table, or the path of a data file."""
    _: KW_ONLY
    surname: str | None = None
    """The column of surnames."""
    surname_table: Tables = None
    """The Census Bureau's surnames, such as Names_2010Census.csv. Several are tried in order."""
    place: Commas[Names | None] = None
    """A column of ZIP codes, tracts or block groups. Of several, a row takes the finest that it has."""
    place_table: Tables = None
    """For each place column, the CFPB's adults by area, such as zip_over18_race_jan20.dta."""
    first_name: str | None = None
    """The column of first names."""
    first_name_table: Tables = None
    """The Census Bureau's first names, by race, by sex or by both."""
    max_unmatched: float | None = None
    """The share of a column that its table may lack. The default is 0.5 for names, 0.25 for ZIP
    codes, and 0.1 for tracts and block groups."""
    missing: Values = None
    """Words that stand for no name or place, such as NULL, which is otherwise a surname."""


def marked(mark: str, *calls: type[Options]) -> dict[str, object]:
    """The type of each option of these calls that has a mark, such as "reviewed", by its name."""
    return {
        field.name: get_args(field.type)[0]
        for call in calls
        for field in fields(call)
        if mark in getattr(field.type, "__metadata__", ())
    }


def declarer(call: type[Options], name: str) -> type:
    """The class that declares one of a call's options."""
    return next(kind for kind in call.__mro__ if name in inspect.get_annotations(kind))


def description(call: type[Options], name: str) -> str:
    """The text under an option's declaration, on one line."""
    by_class = _descriptions()[name]
    return by_class.get(declarer(call, name).__name__) or next(iter(by_class.values()))


@cache
def _descriptions() -> dict[str, dict[str, str]]:
    """By option and class. Python keeps no docstring of a field, so they are read from the source."""
    found: dict[str, dict[str, str]] = {}
    for node in ast.parse(inspect.getsource(sys.modules[__name__])).body:
        if isinstance(node, ast.ClassDef):
            for pair in zip(node.body, node.body[1:], strict=False):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found.setdefault(name, {})[node.name] = " ".join(text.split())
    return found


def column_names(option: str, given: object) -> list[str]:
    """From nothing, one name or a list of names."""
    names = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f"{option} must be the name of a column of the data, or a list of names.")
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{option} names {quote(twice[0])} twice.")
    return list(map(str, names))


def thresholds_in(option: object) -> list[float]:
    """From nothing, one number or a list of them."""
    given = [] if option is None else list(option) if isinstance(option, Iterable) else [option]
    numbers = [value for value in given if isinstance(value, Real) and not isinstance(value, bool)]
    if isinstance(option, str) or sum(map(isfinite, numbers)) < len(given):
        raise InputError(f"threshold={quote(option)} must be a number, or a list of numbers.")
    if len(given) > MAX_THRESHOLDS:
        raise InputError(f"There are {len(given):,} thresholds; the limit is {MAX_THRESHOLDS}.")
    return list(dict.fromkeys(map(float, numbers)))
