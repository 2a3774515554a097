"""Files that another version of scikit-learn wrote.

The installed version runs its own code on the other's fitted attributes, and can decide otherwise
without failing. So only what has been compared with such a version's own predictions is read.
"""

import re
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module

import sklearn
from sklearn.exceptions import InconsistentVersionWarning

from proxylens.errors import InputError
from proxylens.formats.model_file import Estimator, ModelFile, versions_note
from proxylens.formats.pipeline.wrappers import estimators_in

# tests/releases holds a file with each of these classes from each version that it is read from.
_NEWEST_CHECKED = (1, 9)
_NEWEST_READER = (1, 10)
"""The newest version under which those files have been compared with their own predictions."""
_CHECKED_SINCE = {
    (1, 5): """
        CalibratedClassifierCV DecisionTreeClassifier DecisionTreeRegressor
        ExtraTreeClassifier ExtraTreesClassifier FunctionTransformer GaussianNB GridSearchCV
        IsotonicRegression LabelBinarizer LinearRegression LinearSVC LogisticRegression
        MLPClassifier MinMaxScaler OneHotEncoder OrdinalEncoder Pipeline RandomForestClassifier
        RandomForestRegressor Ridge RobustScaler StandardScaler TargetEncoder _SigmoidCalibration
    """,
    (1, 6): """
        AdaBoostClassifier DummyClassifier DummyRegressor GradientBoostingClassifier
        GradientBoostingRegressor HistGradientBoostingClassifier HistGradientBoostingRegressor
        PoissonRegressor _BinMapper
    """,
    (1, 7): "ColumnTransformer LabelEncoder",
    (1, 8): "SimpleImputer",
}
_OLDEST_CHECKED = {name: since for since, names in _CHECKED_SINCE.items() for name in names.split()}
_CHANGED_IN = {"CalibratedClassifierCV": (1, 10)}
"""The version from which a class makes something else of the same fitted attributes."""


def checked_load(load: Callable[[], ModelFile], stored: Callable[[], bytes]) -> ModelFile:
    """Load a pickle or a skops archive, and note or refuse another version's estimators.

    `stored` gives the bytes that hold the estimators' attributes, for a file that does not load.
    """
    # Up to 1.8, a boosted model's pickle looks for its loss under this name.
    sys.modules.setdefault("_loss", import_module("sklearn._loss._loss"))
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            file = load()
        except InputError:
            raise
        except Exception as error:
            # A tree of another version fails to load before any estimator has told its version.
            found = re.search(rb"(?s)_sklearn_version.*?(\d\.\d+\.(dev)?\d)", stored())
            if found and _minor(found[1].decode()) != _minor(sklearn.__version__):
                raise _refusal(found[1].decode(), "It cannot load the file.") from error
            raise
    warned = [record.message for record in caught]
    foreign = [message for message in warned if isinstance(message, InconsistentVersionWarning)]
    for warning in foreign:
        name, written = warning.estimator_name, warning.original_sklearn_version
        if not _decides_alike(name, _minor(written), _minor(sklearn.__version__)):
            raise _refusal(written, f"Its {name} could decide otherwise under this one.")
    versions = sorted({warning.original_sklearn_version for warning in foreign})
    notes = [versions_note("scikit-learn", version, sklearn.__version__) for version in versions]
    return replace(file, notes=[*file.notes, *notes])


def _decides_alike(name: str, written: tuple[int, ...], installed: tuple[int, ...]) -> bool:
    """Whether a class that one version wrote is known to decide the same under another."""
    oldest = _OLDEST_CHECKED.get(name)
    return written == installed or (
        oldest is not None
        and oldest <= written <= _NEWEST_CHECKED
        and written < installed <= _NEWEST_READER
        and not written < _CHANGED_IN.get(name, written) <= installed
    )


def calibrates_logits() -> bool:
    """Whether the installed calibration prefers probabilities to margins, and takes their logits."""
    return _minor(sklearn.__version__) >= _CHANGED_IN["CalibratedClassifierCV"]


def _require_same_calibration(member: Estimator) -> None:
    """LightGBM's classifier has margins from 4.7 on, which changes what its calibrators are given."""
    for part in estimators_in(member):
        if "LGBMClassifier" not in (kind.__name__ for kind in type(part).__mro__):
            continue
        # A model does not record its version, but this attribute came in with the margins.
        had_margins = hasattr(part, "_fitted_with_feature_names")
        has_margins = hasattr(part, "decision_function")
        reaches_calibrators = has_margins == hasattr(member, "decision_function")
        if had_margins != has_margins and reaches_calibrators and not calibrates_logits():
            version = "4.7 or later" if had_margins else "4.6 or earlier"
            raise InputError(
                f"This calibrated model was fitted with LightGBM {version}, and version "
                f"{sys.modules['lightgbm'].__version__} is installed, under which it would decide "
                f"otherwise. Install LightGBM {version}, or fit the model again."
            )


def require_same_algorithm(estimator: Estimator, notes: Sequence[str]) -> None:
    """Refuse an estimator that the installed libraries would score as another, without failing."""
    for pair in getattr(estimator, "calibrated_classifiers_", ()):
        _require_same_calibration(pair.estimator)
    # This AdaBoost was the default up to 1.5.
    is_adaboost = type(estimator).__name__.startswith("AdaBoost")
    if is_adaboost and getattr(estimator, "algorithm", None) == "SAMME.R":
        problem = (
            f"This AdaBoost model uses SAMME.R, which scikit-learn {sklearn.__version__} lacks, "
            "so it would decide otherwise."
        )
        advice = "Fit it again, or audit its recorded decisions with `proxylens impact`."
        raise InputError(" ".join([*notes, problem, advice]))


def _minor(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".")[:2] if part.isdigit())


def _refusal(written: str, reason: str) -> InputError:
    both = versions_note("scikit-learn", written, sklearn.__version__)
    return InputError(
        f"{both} {reason} Install the version that "
        "wrote it, if that is 1.6 or later, or fit the model again."
    )
