"""PMML models, scored by PyPMML in a Java machine inside this process."""

import json
import re
from functools import cached_property, lru_cache
from importlib import import_module
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing
from proxylens.formats.adapter import Intake
from proxylens.formats.model_file import Files, ModelFile
from proxylens.formats.options import typed_values
from proxylens.tables.spellings import as_text

_NUMBERS = ("integer", "float", "double")
_ROWS_AT_ONCE = 50_000
_DERIVED = ("decision", "transformedValue")


class PmmlModel(Intake):
    """It has `predict_proba` if it gives a probability for each of its classes."""

    kind = "PMML model"
    slow = True

    def __init__(self, content: bytes) -> None:
        super().__init__(self)
        if re.search(rb"<!(DOCTYPE|ENTITY)", content.replace(b"\0", b"")):
            raise InputError(
                "This PMML file has a DOCTYPE, with which it could read other files. Remove that line."
            )
        self._content, root = content, ElementTree.fromstring(content)
        scorer = self._scorer
        self.names = list(scorer.inputNames)
        self.width, self.regression = len(self.names), str(scorer.functionName) == "regression"
        fields = {one.get("name"): one for one in root.iterfind("{*}DataDictionary/{*}DataField")}
        self._needs = [_needed(fields[name]) for name in self.names]
        self._texts = [fields[name].get("dataType") == "string" for name in self.names]
        outputs = [(one.name, str(one.feature), one.value) for one in scorer.outputFields]
        predicted = [name for name, feature, _ in outputs if feature == "predictedValue"]
        if not predicted or len(scorer.targetNames) > 1:
            raise InputError("This PMML model must predict one class or one number, and does not.")
        self._predicted = predicted[0]
        chances = {
            str(of): name
            for name, feature, of in outputs
            if feature == "probability" and of is not None
        }
        by_class = sorted(zip(typed_values(list(chances)), chances.values(), strict=True))
        self.classes_ = [label for label, _ in by_class] if len(by_class) > 1 else None
        self._chances = [name for _, name in by_class]
        if derived := [name for name, feature, _ in outputs if feature in _DERIVED]:
            self.notes.append(
                f"The PMML model's prediction was audited, and not {listing(derived, 5)}, which it "
                "derives from that. If a cut-off decides, give it as the threshold."
            )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_scorer"}

    @cached_property
    def _scorer(self) -> Any:
        pypmml = import_module("pypmml")
        try:
            # Its other gateway listens on a port, which any user of the machine could call.
            pypmml.PMMLContext.getOrCreate(gateway="jpype")
        except (OSError, ValueError) as error:
            raise InputError(f"Scoring PMML needs Java 11 or later: {error}") from error
        try:
            return pypmml.Model.fromBytes(self._content).setSupplementOutput(True)
        except pypmml.PMMLError as error:
            raise InputError(f"PyPMML cannot score this PMML model: {error}") from error

    def expected(self, position: int) -> Any:
        return self._needs[position]

    def predict(self, x: pd.DataFrame) -> np.ndarray:
        return self._outputs(x)[self._predicted].to_numpy()

    def predict_proba(self, x: pd.DataFrame) -> np.ndarray:
        return self._outputs(x)[self._chances].to_numpy(float)

    def _outputs(self, x: pd.DataFrame) -> pd.DataFrame:
        # PyPMML's own way with a DataFrame rounds its numbers to ten digits.
        cells = x.astype(object).where(x.notna(), None).to_numpy(copy=True)
        for position in np.flatnonzero(self._texts):
            cells[:, position] = [
                None if one is None else as_text(one) for one in cells[:, position]
            ]
        rows = cells.tolist()
        parts = (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(x), _ROWS_AT_ONCE))
        requests = tuple(json.dumps({"columns": self.names, "data": part}) for part in parts)
        return _scored(self._scorer, requests)


@lru_cache(maxsize=1)
def _scored(scorer: Any, requests: tuple[str, ...]) -> pd.DataFrame:
    """The last answer is kept, since the decisions and the probabilities are asked for in turn."""
    return pd.concat(pd.DataFrame(**json.loads(scorer.predict(one))) for one in requests)


def _needed(field: ElementTree.Element) -> Any:
    """As `Intake.expected`, from a `DataField`."""
    if field.get("dataType") in (*_NUMBERS, "boolean"):
        return "number" if field.get("dataType") in _NUMBERS else "any"
    values = [one for one in field.iterfind("{*}Value") if one.get("property") != "invalid"]
    listed = any(one.get("property", "valid") == "valid" for one in values)
    return [one.get("value") for one in values] if listed else "category"


FILES = Files(
    name="PMML",
    suffixes=(".pmml",),
    is_kind_of=lambda content: re.match(
        rb"\W{0,4}\s*(<[?!].*)?<(\w+:)?PMML\b", content[:10_000].replace(b"\0", b""), re.DOTALL
    ),
    load=lambda content, options: ModelFile(PmmlModel(content)),
    extra="pmml",
)
