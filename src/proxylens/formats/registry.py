"""Every library and kind of file that proxylens knows. A new one is one more `Format` here."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from proxylens.errors import InputError, UnreadableError
from proxylens.formats import archives
from proxylens.formats.adapter import Adapter
from proxylens.formats.libraries import catboost, imodels, interpret, onnx, optbinning, pmml
from proxylens.formats.libraries.lightgbm import adapter as lightgbm
from proxylens.formats.libraries.points import adapter as points
from proxylens.formats.libraries.sklearn import calibrated, linear, trees
from proxylens.formats.libraries.statsmodels import StatsmodelsAdapter
from proxylens.formats.libraries.xgboost import files as xgboost_files
from proxylens.formats.libraries.xgboost.adapter import XGBoostAdapter
from proxylens.formats.model_file import Estimator, Files, ModelFile
from proxylens.program import Program, Rule, parse_rule
from proxylens.text import public, say


@dataclass(frozen=True, kw_only=True)
class Format:
    """A library. Its classes are given by name, so that it is not imported just to be compared with."""

    package: str
    adapters: Mapping[type[Adapter], str] = field(default_factory=dict)
    """Each with the names, between spaces, of the classes that it reads. Subclasses count too."""
    files: tuple[Files, ...] = ()
    """Its own kinds of file, the most usual first."""
    adopt: Callable[[Estimator], Estimator] = lambda model: model
    """Gives a model that is in memory the form that a file of it loads as."""
    fits_skops: bool = True
    """Whether its models can be written as .skops archives."""


FORMATS = (
    Format(
        package="sklearn",
        adapters={
            trees.ForestAdapter: "DecisionTreeClassifier DecisionTreeRegressor "
            "RandomForestClassifier RandomForestRegressor ExtraTreesClassifier ExtraTreesRegressor",
            trees.BoostingAdapter: "GradientBoostingClassifier GradientBoostingRegressor",
            trees.AdaBoostAdapter: "AdaBoostClassifier",
            trees.HistogramAdapter: "HistGradientBoostingClassifier HistGradientBoostingRegressor",
            linear.LinearAdapter: "LinearClassifierMixin LinearModel SGDRegressor "
            "_GeneralizedLinearRegressor",
            linear.NetworkAdapter: "MLPClassifier MLPRegressor",
            linear.NaiveBayesAdapter: "GaussianNB BernoulliNB MultinomialNB ComplementNB "
            "CategoricalNB",
            calibrated.CalibratedAdapter: "CalibratedClassifierCV",
        },
    ),
    Format(
        package="lightgbm",
        adapters={lightgbm.LightGBMAdapter: "Booster LGBMClassifier LGBMRegressor"},
        files=(lightgbm.FILES,),
    ),
    Format(
        package="xgboost",
        adapters={XGBoostAdapter: "Booster XGBClassifier XGBRegressor"},
        files=(xgboost_files.JSON, xgboost_files.UBJSON),
    ),
    Format(
        package="catboost",
        adapters={catboost.CatBoostAdapter: "CatBoost"},
        files=(catboost.BINARY, catboost.JSON),
    ),
    Format(
        package="interpret",
        adapters={
            interpret.ExplainableAdapter: "ExplainableBoostingClassifier "
            "ExplainableBoostingRegressor"
        },
    ),
    Format(
        package="statsmodels", adapters={StatsmodelsAdapter: "ResultsWrapper"}, fits_skops=False
    ),
    Format(
        package="optbinning", adapters={optbinning.ScorecardAdapter: "Scorecard"}, fits_skops=False
    ),
    Format(
        package="imodels",
        adapters={
            imodels.GreedyListAdapter: "GreedyRuleListClassifier",
            imodels.BayesianListAdapter: "BayesianRuleListClassifier",
        },
        fits_skops=False,
    ),
    Format(package="onnx", files=(onnx.FILES,), adopt=onnx.adopted),
    Format(package="pypmml", files=(pmml.FILES,)),
    Format(
        package="pandas",
        adapters={points.TableAdapter: "DataFrame"},  # type: ignore[type-abstract]
        files=(points.TEXT, points.WORKBOOK),
        fits_skops=False,
    ),
    Format(package="builtins", adopt=points.joined),
)
_ADAPTERS = {
    (library.package, name): adapter
    for library in FORMATS
    for adapter, names in library.adapters.items()
    for name in names.split()
}


def package_of(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def format_of(model: Estimator) -> Format:
    """That of the library which the model's own class is from. An unknown one has the defaults."""
    package = package_of(type(model))
    known = (library for library in FORMATS if library.package == package)
    return next(known, Format(package=package))


def adapter_class(estimator: Estimator) -> type[Adapter]:
    for kind in type(estimator).__mro__:
        if found := _ADAPTERS.get((package_of(kind), kind.__name__)):
            return found.reader_of(estimator)
    raise UnreadableError(
        say("proxylens cannot look inside a {}.", public(type(estimator).__name__))
    )


SKOPS = Files(
    name=".skops",
    suffixes=(".skops",),
    is_kind_of=archives.is_skops,
    load=archives.load_skops,
    dump=archives.dump_skops,
    can_hold=lambda model, original: not isinstance(model, Program) and format_of(model).fits_skops,
    load_own=partial(archives.load_skops, is_ours=True),
)
PICKLES = Files(
    name="a pickle",
    suffixes=(".pkl", ".pickle", ".joblib"),
    is_kind_of=archives.is_pickle,
    load=archives.load_pickle,
    dump=archives.dump_pickle,
    can_hold=lambda model, original: not isinstance(model, Program),
)


def _is_rule(content: bytes) -> bool:
    """A bare word is a rule too, but a file that holds no more is seldom meant as one."""
    try:
        return _parsed_rule(content).size > 1
    except InputError:
        return False


def _parsed_rule(content: bytes) -> Rule:
    try:
        return parse_rule(content.decode("utf-8-sig"))
    except UnicodeError as error:
        raise InputError("The rule file is not UTF-8 text. Save it as UTF-8.") from error


RULES = Files(
    name="a .rule",
    suffixes=(".rule",),
    is_kind_of=_is_rule,
    load=lambda content, options: ModelFile(_parsed_rule(content)),
    dump=lambda rule, original: f"{rule}\n".encode(),
    can_hold=lambda model, original: isinstance(model, Rule),
)
ALL_FILES = (PICKLES, SKOPS, *(files for library in FORMATS for files in library.files), RULES)
"""In the order in which some content is tried."""
