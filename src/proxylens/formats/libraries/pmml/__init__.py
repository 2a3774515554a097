"""PMML models: what a file takes and gives. PyPMML scores it, in a Java machine inside this process."""

import json
import re
import subprocess
import sys
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote
from proxylens.formats.adapter import Intake
from proxylens.formats.libraries.pmml.document import NUMBERS, mend, parsed, typed, valid_values
from proxylens.formats.model_file import Files, ModelFile, typed_values
from proxylens.formats.opened.fingerprint import record
from proxylens.formats.pipeline.lineage import Need
from proxylens.tables.spellings import as_text
from proxylens.text import Label, public, say

_ROWS_AT_ONCE = 50_000
_RESULT = "predicted value"
_DERIVED = ("decision", "transformedValue")
_CLASS_ATTRIBUTES = ("targetCategory", "alternateTargetCategory", "targetReferenceCategory")
_CLASS_ELEMENTS = ("ScoreDistribution", "TargetValue", "TargetValueCount")
_SIGNS_OF_PROBABILITIES = (
    *(f".//{tag}" for tag in ("ScoreDistribution", "RegressionTable", "PCell", "NeuralOutput")),
    ".//BayesOutput",
    "*[@multipleModelMethod='majorityVote']",
    "*[@multipleModelMethod='weightedMajorityVote']",
)
_HASHED_NOTE = (
    "The PMML model's prediction was audited, and not {}, which it "
    "derives from that. If a cut-off decides, give it as the threshold."
)
"""Part of piece ids, so it stays as it is even if the note that users see is reworded."""
_NO_BRANCH = say(
    "Some rows that were mixed from two people reach no branch of a PMML tree, and were given the "
    "score of the last node that they reach. Every real row has the file's own prediction."
)


class PmmlModel(Intake):
    """It has `predict_proba` if it gives a probability for each of its classes."""

    kind = "PMML model"
    omits_unused = True
    slow = True

    def __init__(self, content: bytes) -> None:
        """The scorer is given a mended copy of the document, which asks only for what is audited."""
        super().__init__(self)
        self._original, root = content, parsed(content)
        model = next(root.iterfind("*[@functionName]"), Element("none"))
        usage = {
            f.attrib["name"]: f.get("usageType", "active") for f in model.iterfind("*/MiningField")
        }
        fields = {field.get("name"): field for field in root.iter("DataField")}
        targets = [fields[name] for name in usage if usage[name] in ("target", "predicted")]
        if len(targets) > 1 or model.get("functionName") not in ("classification", "regression"):
            raise InputError("This PMML model must predict one class or one number, and does not.")
        self.names = [name for name in usage if usage[name] == "active"]
        self.width, self.regression = len(self.names), model.get("functionName") == "regression"
        self._target = targets[0] if targets else Element("DataField")
        self._inputs = {name: fields[name] for name in _keep_used(root, self.names)}
        self._needs = [_needed(fields[n]) if n in self._inputs else "unused" for n in self.names]
        self._declared = [fields[name] for name in self.names]
        self._declared_needs = list(map(_declared_need, self._declared))
        self._all_scored: list[bool] = []
        """For each table that was read, whether each of its rows is known to have a prediction."""
        outputs = self._replace_outputs(model)
        mend(root)
        self._content: bytes = tostring(root, "utf-8")
        scorer(self._content)
        self._verify(model, outputs)
        if derived := [field.get("name") for field in outputs if field.get("feature") in _DERIVED]:
            self.notes.append(
                say(
                    "The PMML model's prediction was audited, and not {}, which it "
                    "derives from that. If a cut-off decides, give it as the threshold.",
                    public(listing(derived, 5)),
                )
            )

    def _class(self, text: str) -> str:
        data_type = self._target.get("dataType")
        return typed(text, "double" if data_type in NUMBERS else data_type)

    def _replace_outputs(self, model: Element) -> list[Element]:
        """Settle the classes, and ask for the prediction and each probability. Returns the old."""
        chain = [model]
        while links := chain[-1].findall("*[@multipleModelMethod='modelChain']/*/*[@functionName]"):
            chain.append(links[-1])
        outputs = [field for link in chain for field in link.iterfind("Output/OutputField")]
        if not self.regression and not valid_values(self._target):
            for text in dict.fromkeys(map(self._class, _named_classes(chain[-1]))):
                SubElement(self._target, "Value", value=text)
        texts = [] if self.regression else list(map(self._class, valid_values(self._target)))
        truths = self._target.get("dataType") == "boolean"
        labels = [text == "true" for text in texts] if truths else typed_values(texts)
        self._labels = dict(sorted(zip(texts, labels, strict=True), key=lambda pair: pair[1]))
        chances = any(chain[-1].findall(path) for path in _SIGNS_OF_PROBABILITIES)
        self.classes_ = list(self._labels.values()) if chances and texts else None
        _ask(model, texts if chances else [])
        return outputs

    def expected(self, position: int) -> Need:
        return self._needs[position]

    def hashed_need(self, position: int) -> Need:
        return self._declared_needs[position]

    def hashed_record(self) -> object:
        """The document as it was given, with the outputs that PyPMML finds in it."""
        try:
            fields = scorer(self._original).setSupplementOutput(True).outputFields
        except InputError:  # PyPMML loads some documents only once they are mended.
            fields = []
        outputs = [(field.name, str(field.feature), field.value) for field in fields]
        chances = {
            str(label): name
            for name, feature, label in outputs
            if feature == "probability" and label is not None
        }
        by_class = sorted(zip(typed_values(list(chances)), chances.values(), strict=True))
        derived = [name for name, feature, _ in outputs if feature in _DERIVED]
        return record(
            "PmmlModel",
            notes=[_HASHED_NOTE.format(listing(derived, 5))] if derived else [],
            _content=self._original,
            names=self.names,
            width=self.width,
            regression=self.regression,
            _needs=self._declared_needs,
            _texts=[field.get("dataType") == "string" for field in self._declared],
            _predicted=next((name for name, kind, _ in outputs if kind == "predictedValue"), None),
            classes_=[label for label, _ in by_class] if len(by_class) > 1 else None,
            _chances=[name for _, name in by_class],
        )

    def expect_blocks(self) -> None:
        self._all_scored.append(False)

    def check_table(self, x: pd.DataFrame) -> None:
        self._all_scored.append(self._outputs(x, self._content)[_RESULT].notna().all())

    def predict(self, x: pd.DataFrame) -> np.ndarray:
        given = self._filled_outputs(x)[_RESULT]
        if self.regression:
            return given.to_numpy(float)
        texts = {value: self._class(value) for value in given.dropna().unique()}
        return given.map({key: self._labels.get(t, t) for key, t in texts.items()}).to_numpy()

    def predict_proba(self, x: pd.DataFrame) -> np.ndarray:
        return self._filled_outputs(x)[[f"P({text})" for text in self._labels]].to_numpy(float)

    def _filled_outputs(self, x: pd.DataFrame) -> pd.DataFrame:
        """Once every real row is known to have a prediction, a row without one is a mixed row."""
        outputs = self._outputs(x, self._content)
        lost = np.flatnonzero(outputs[_RESULT].isna())
        if not (len(lost) and self._all_scored and all(self._all_scored)):
            return outputs
        if _NO_BRANCH not in self.notes:
            self.notes.append(_NO_BRANCH)
        root = parsed(self._content)
        for tree in root.iter("TreeModel"):
            tree.set("noTrueChildStrategy", "returnLastPrediction")
        rest = self._outputs(x.iloc[lost], tostring(root, "utf-8")).set_axis(lost)
        return pd.concat([outputs.drop(lost), rest]).sort_index()

    def _outputs(self, x: pd.DataFrame, content: bytes) -> pd.DataFrame:
        """A missing value is left out, since PyPMML takes a null for false or for -2**63."""
        columns = [_cells(x[name], field) for name, field in self._inputs.items()]
        pairs = (zip(self._inputs, row, strict=True) for row in zip(*columns, strict=True))
        rows = [{name: cell for name, cell in row if cell is not None} for row in pairs]
        parts = (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(x), _ROWS_AT_ONCE))
        outputs = scored(content, tuple(map(json.dumps, parts)))
        # A leaf may omit a probability of 0. If more is lacking, a score was missing or overflowed.
        chances = outputs.drop(columns=_RESULT).astype(float)
        whole = chances.notna().all(axis=1) | (chances.sum(axis=1) > 0.99)
        predicted = whole & outputs[_RESULT].notna()
        return chances.fillna(0).join(outputs[_RESULT]).where(predicted, axis=0)

    def _verify(self, model: Element, outputs: list[Element]) -> None:
        """Refuse a file whose own examples are scored otherwise than it records."""
        fields = model.findall("ModelVerification/*/VerificationField")
        names = {f.get("column", f.attrib["field"]): f.attrib["field"] for f in fields}
        rows = [{c.tag: c.text for c in row} for row in model.iterfind("ModelVerification/*/row")]
        table = pd.DataFrame(rows, columns=list(names)).rename(columns=names)
        if table.empty or set(self._inputs) - set(table):
            return
        given = self._outputs(table, self._content)
        # Beside other outputs, the target's column has the true labels, and not the predictions.
        results = [f for f in outputs if f.get("name") in table and not f.get("segmentId")]
        for result in results or [self._target] * (self._target.get("name") in table):
            feature, recorded = result.get("feature", "predictedValue"), table[result.get("name")]
            if feature == "probability" and "value" in result.attrib and self.classes_:
                ours = given[f"P({self._class(result.attrib['value'])})"]
            elif feature == "predictedValue":
                ours = given[_RESULT]
            else:
                continue
            if feature == "predictedValue" and not self.regression:
                same = ours.map(self._class, "ignore") == recorded.map(self._class, "ignore")
            else:
                # The exporter may have added in floats, or have rounded what it wrote.
                numbers = pd.to_numeric(recorded, errors="coerce")
                stated = max(float(field.get("precision", 0)) for field in fields)
                allowed = max(stated, 1e-4) * numbers.abs().max()
                same = (ours.astype(float) - numbers).abs() <= allowed
            if wrong := (recorded.notna() & ~same).sum():
                raise InputError(
                    f"Scoring this PMML file does not give the {quote(result.get('name'))} that it "
                    f"records for {wrong} of the {len(table)} rows in its ModelVerification. Audit "
                    "the model that was exported, or a function that calls your own scorer."
                )


def _ask(model: Element, classes: list[str]) -> None:
    """Make the prediction and the probability of each of the classes the model's only outputs."""
    model[:] = [child for child in model if child.tag != "Output"]
    model.insert(1, asked := Element("Output"))
    # In other types, PyPMML gives no class as false or as -2**63.
    SubElement(asked, "OutputField", name=_RESULT, dataType="string")
    for text in classes:
        SubElement(asked, "OutputField", name=f"P({text})", feature="probability", value=text)
    for choice in model.iterfind("*[@multipleModelMethod='selectFirst']/*/*[@functionName]"):
        _ask(choice, classes)


def _named_classes(model: Element) -> list[str]:
    """The classes of a classifier whose target lists none, with repeats."""
    named = [node.get(key) for node in model.iter() for key in _CLASS_ATTRIBUTES]
    named += [node.get("value") for node in model.iter() if node.tag in _CLASS_ELEMENTS]
    named += [node.get("value") for node in model.iterfind("NeuralOutputs//NormDiscrete")]
    trees = [t for t in model.iter("TreeModel") if t.get("functionName") == "classification"]
    named += [node.get("score") for tree in trees for node in tree.iter("Node")]
    return [text for text in named if text is not None]


def _keep_used(root: Element, names: list[str]) -> list[str]:
    """Remove the inputs that are declared and named nowhere else. Returns the others."""
    declarations = ("DataField", "MiningField", "VerificationField")
    texts = {
        t for node in root.iter() if node.tag not in declarations for t in node.attrib.values()
    }
    used = [name for name in names if name in texts] or names
    unused = set(names) - set(used)
    for schema in root.iter("MiningSchema"):
        schema[:] = [field for field in schema if field.get("name") not in unused]
    return used


def _declared_need(field: Element) -> Need:
    """What the type of a `DataField` asks for. Piece ids hash this."""
    if field.get("dataType") in (*NUMBERS, "boolean"):
        return "number" if field.get("dataType") in NUMBERS else "any"
    return _listed_values(field) if valid_values(field) else "category"


def _needed(field: Element) -> Need:
    """What a column must hold for a `DataField`. Whole numbers that it lists are categories."""
    if field.get("dataType") not in NUMBERS or not valid_values(field):
        return _declared_need(field)
    texts = [str(text).removesuffix(".0") for text in _listed_values(field) if text != "NaN"]
    codes = typed_values(texts)
    return codes if isinstance(codes[0], int) else "number"


def _listed_values(field: Element) -> list[Label]:
    values = field.iterfind("Value")
    return [value.attrib["value"] for value in values if value.get("property") != "invalid"]


def _cells(column: pd.Series, field: Element) -> list[str | None]:
    """A column as the texts that the scorer must get."""
    data_type, (codes, values) = field.get("dataType"), pd.factorize(column)
    missing = {value.get("value") for value in field.iterfind("Value[@property='missing']")}
    missing |= set() if data_type == "string" else {"NA", "NaN"}
    try:
        texts = map(as_text, values)
        cells = [None if text in missing else typed(text, data_type) for text in texts]
    except ValueError as error:
        raise InputError(
            f"The PMML model takes {quote(field.get('name'))} as the type {data_type}, which a "
            f"value in the data is not ({error}). Convert that column."
        ) from error
    return np.array([*cells, None], object)[codes].tolist()


FILES = Files(
    name="PMML",
    suffixes=(".pmml",),
    is_kind_of=lambda content: re.match(
        rb"\W{0,4}\s*(<[?!].*)?<(\w+:)?PMML\b", content[:10_000].replace(b"\0", b""), re.DOTALL
    ),
    load=lambda content, options: ModelFile(PmmlModel(content)),
    extra="pmml",
)


_SMALL = ["-XX:+UseSerialGC", "-XX:CompressedClassSpaceSize=64m", "-XX:ReservedCodeCacheSize=64m"]


@lru_cache(maxsize=2)
def scored(content: bytes, requests: tuple[str, ...]) -> pd.DataFrame:
    """The last answers are kept, since the decisions and the probabilities are asked for in turn."""
    answers = (json.loads(scorer(content).predict(request)) for request in requests)
    return pd.DataFrame([row for answer in answers for row in answer])


@lru_cache(maxsize=2)
def scorer(content: bytes) -> Any:
    pypmml = import_module("pypmml")
    if not pypmml.PMMLContext.gateway():
        # Its other gateway listens on a port, which any user of the machine could call.
        pypmml.PMMLContext.getOrCreate("jpype", _tried_java_options())
    try:
        return pypmml.Model.fromBytes(content)
    except pypmml.PMMLError as error:
        raise InputError(f"PyPMML cannot score this PMML model: {error}") from error


def _tried_java_options() -> list[str]:
    """Java ends the process in which it fails to start, so another tries it, with as much room."""
    options, code = [], ""
    resource = import_module("resource") if sys.platform == "linux" else None
    if resource and (room := resource.getrlimit(resource.RLIMIT_AS)[0]) > 0:
        room -= int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        # With less, its threads' reserves make it start one time and fail the next.
        if room < 1.5 * 2**30:
            raise InputError(
                "Scoring PMML needs Java, which needs 1.5 GB of room. Raise ulimit -v."
            )
        options = [f"-Xmx{room // 6 // 2**20}m", *_SMALL]
        code = f"import resource; resource.setrlimit(resource.RLIMIT_AS, ({room}, {room}));"
    quiet = [*options, "-XX:+SuppressFatalErrorMessage", "-XX:-CreateCoredumpOnCrash"]
    code += f"import pypmml; pypmml.PMMLContext.getOrCreate('jpype', {quiet})"
    trial = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True)
    if trial.returncode:
        said = " ".join(trial.stdout.splitlines()[:2] or trial.stderr.splitlines()[-1:])
        raise InputError(
            f"Scoring PMML needs Java 11 or later, which did not start ({said}). Check JAVA_HOME, "
            "JAVA_OPTS and any limit on memory (ulimit -v)."
        )
    return options
