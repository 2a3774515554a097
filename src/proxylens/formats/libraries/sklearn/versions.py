"""Files that another version of scikit-learn wrote.

The installed version runs its own code on the other's fitted attributes, and can decide otherwise
without failing. So only what has been compared with such a version's own predictions is read.
"""

import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import sklearn
from sklearn.exceptions import InconsistentVersionWarning

from proxylens.errors import InputError
from proxylens.formats.model_file import ModelFile

# tests/releases holds a file with each of these classes from each version that it is read from.
_NEWEST_CHECKED = (1, 8)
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


def checked_load(load: Callable[[], ModelFile]) -> ModelFile:
    """Load a pickle or a skops archive, and note or refuse another version's estimators."""
    # Up to 1.8, a boosted model's pickle looks for its loss under this name.
    sys.modules.setdefault("_loss", import_module("sklearn._loss._loss"))
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            file = load()
        except InputError:
            raise
        except Exception as error:
            if foreign := _foreign(caught):
                raise _refusal(foreign[0], "It cannot load the file.") from error
            raise
    foreign = _foreign(caught)
    for one in foreign:
        written, installed = _minor(one.original_sklearn_version), _minor(sklearn.__version__)
        oldest = _OLDEST_CHECKED.get(one.estimator_name)
        known = oldest is not None and oldest <= written <= _NEWEST_CHECKED
        if written != installed and not (known and written < installed):
            raise _refusal(one, f"Its {one.estimator_name} could decide otherwise under this one.")
    notes = sorted({_both_versions(one.original_sklearn_version) for one in foreign})
    return replace(file, notes=[*file.notes, *notes])


def require_same_algorithm(estimator: Any, notes: Sequence[str]) -> None:
    """Refuse the AdaBoost that was the default up to 1.5. Later versions score it as another."""
    if type(estimator).__name__.startswith("AdaBoost") and (
        getattr(estimator, "algorithm", None) == "SAMME.R"
    ):
        problem = (
            f"This AdaBoost model uses SAMME.R, which scikit-learn {sklearn.__version__} lacks, "
            "so it would decide otherwise."
        )
        advice = "Fit it again, or audit its recorded decisions with `proxylens impact`."
        raise InputError(" ".join([*notes, problem, advice]))


def _foreign(caught: list[warnings.WarningMessage]) -> list[Any]:
    return [one.message for one in caught if isinstance(one.message, InconsistentVersionWarning)]


def _minor(version: str) -> tuple[int, ...]:
    return tuple(int(part) for part in version.split(".")[:2] if part.isdigit())


def _both_versions(written: str) -> str:
    return (
        f"The model was saved by scikit-learn {written}, and version {sklearn.__version__} is "
        "installed."
    )


def _refusal(warning: Any, reason: str) -> InputError:
    return InputError(
        f"{_both_versions(warning.original_sklearn_version)} {reason} Install the version that "
        "wrote it, if that is 1.6 or later, or fit the model again."
    )
