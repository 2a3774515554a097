"""A PMML document, rewritten so that PyPMML scores it as the standard says."""

import re
from xml.etree.ElementTree import Element, SubElement, fromstring

import numpy as np

from proxylens.errors import InputError, quote
from proxylens.tables.numerals import TRUTHS

NUMBERS = ("integer", "float", "double")
_ORDERS = ("lessThan", "lessOrEqual", "greaterThan", "greaterOrEqual")
_COMPARISONS = ("equal", "notEqual", "isIn", "isNotIn", *_ORDERS)
_FIELD_ATTRIBUTES = ("field", "name", "predictorName", "fieldName")
_VALUE_ATTRIBUTES = {"value", "leftMargin", "rightMargin", "missingValueReplacement"}
_NOT_SCORED = ("Extension", "MiningBuildTask", "ModelStats", "ModelExplanation")
_SPREAD = f'<Apply function="*"><FieldRef field="x"/><Constant>{2**29 + 1}</Constant></Apply>'
_AS_FLOAT = f"""<DefineFunction name="as float" optype="continuous" dataType="double">
<ParameterField name="x"/><Apply function="-">{_SPREAD}
<Apply function="-">{_SPREAD}<FieldRef field="x"/></Apply></Apply></DefineFunction>"""
"""Veltkamp's splitting, which rounds a double to the 24 bits of a float."""


def parsed(content: bytes) -> Element:
    """The document without namespaces, which the columns of inline tables also have."""
    if re.search(rb"<!(DOCTYPE|ENTITY)", content.replace(b"\0", b"")):
        raise InputError(
            "This PMML file has a DOCTYPE, with which it could read other files. Remove that line."
        )
    root = fromstring(content)
    for node in root.iter():
        node.tag = node.tag.rpartition("}")[2]
        node[:] = [child for child in node if not child.tag.endswith(_NOT_SCORED)]
        for key in node.attrib.keys() & {"column", "outputColumn"}:
            node.set(key, node.attrib[key].rpartition(":")[2])
    return root


def typed(text: str, data_type: str | None) -> str:
    """A value in one spelling. PyPMML holds a float as a double, and takes 1 for false."""
    if data_type not in (*NUMBERS, "boolean"):
        return text
    number = float(TRUTHS.get(text.strip().lower(), text))
    if (data_type == "boolean" and number not in (0, 1)) or (data_type == "integer" and number % 1):
        raise ValueError(text)
    if data_type == "boolean":
        return str(number == 1).lower()
    number = float(np.float32(number)) if data_type == "float" else number
    return str(number).removesuffix(".0").replace("inf", "Infinity")


def valid_values(field: Element) -> list[str]:
    values = field.iterfind("Value")
    return [value.attrib["value"] for value in values if value.get("property", "valid") == "valid"]


def mend(root: Element) -> None:
    """Rewrite whatever PyPMML would misread, or refuse it."""
    if root.find(".//*[@booleanOperator='xor']") is not None:
        raise _refusal('the operator "xor"')
    _mend_tested_fields(root)
    _mend_values(root, {}, None)
    for tree in root.iter("TreeModel"):
        if tree.get("missingValueStrategy") in ("nullPrediction", "lastPrediction", "defaultChild"):
            _stop_at_missing_values(tree)
    if (functions := root.find("TransformationDictionary")) is None:
        functions = Element("TransformationDictionary")
        root.insert([child.tag for child in root].index("DataDictionary") + 1, functions)
    functions.insert(0, fromstring(_AS_FLOAT))


def _refusal(what: str) -> InputError:
    return InputError(
        f"This PMML model uses {what}, which PyPMML scores wrongly. Audit the model that was "
        "exported, or a function that calls your own scorer."
    )


def _mend_tested_fields(root: Element) -> None:
    """PyPMML tests a category by its place in a list, and takes one that is unlisted for missing."""
    tests = [node for node in root.iter() if node.tag in ("SimplePredicate", "SimpleSetPredicate")]
    tested = {test.get("field") for test in tests}
    ordered = {test.get("field") for test in tests if test.get("operator") in _ORDERS}
    as_is = {field.get("name") for field in root.iterfind("*/*/*[@invalidValueTreatment='asIs']")}
    # Nyoka declares doubles for XGBoost, which cuts floats.
    floats = root.find("*[@modelName='XGBoostModel']") is not None
    used = {field.get("name") for field in root.iterfind("*/*/MiningField")}
    fields = [field for field in root.iter("DataField") if field.get("name") in used]
    for field in (*fields, *root.iter("DerivedField")):
        name, data_type = field.get("name"), field.get("dataType")
        if data_type in ("date", "time", "dateTime"):
            raise _refusal(f"{quote(name)} as a {data_type}")
        if name in ordered and data_type == "string" and not valid_values(field):
            raise _refusal(f"the order of the texts in {quote(name)}")
        if name in tested and data_type in NUMBERS:
            field.attrib.update(optype="continuous", dataType="float" if floats else data_type)
        if name in tested & as_is and field.get("optype") != "ordinal":
            field[:] = [node for node in field if node.get("property", "valid") != "valid"]


def _mend_values(node: Element, types: dict[str, str | None], around: str | None) -> None:
    """Give each written value the type of its field. `around` is the type of the parent's field."""
    types = dict(types) if node.tag == "DefineFunction" else types
    if node.tag in ("DataField", "DerivedField", "OutputField", "ParameterField"):
        types[node.get("name", "")] = node.get("dataType")
    names = [node.attrib[key] for key in _FIELD_ATTRIBUTES if key in node.attrib]
    data_type = types.get(names[0]) if names and node.tag != "OutputField" else around
    for key in node.attrib.keys() & _VALUE_ATTRIBUTES:
        node.set(key, _literal(node.attrib[key], data_type))
    if node.tag in ("Array", "Constant") and node.text:
        node.text = _literal(node.text, node.get("dataType") if node.tag == "Constant" else around)
    for pair in node.iterfind("FieldColumnPair"):
        for cell in node.iter(pair.get("column")):
            cell.text = _literal(cell.text or "", types.get(pair.attrib["field"]))
    if node.tag in ("Discretize", "MapValues") and around:
        node.attrib.setdefault("dataType", around)
    for child in node:
        _mend_values(child, types, None if node.tag in ("Apply", "PairCounts") else data_type)
    if node.get("function") in _COMPARISONS:
        _compare_alike(node, types)
    if node.tag == "DerivedField" and names and data_type == "float":
        _wrap(next(child for child in node if child.tag != "Value"), "as float")


def _literal(text: str, data_type: str | None) -> str:
    """One or several values. A text of another type, such as "N/A" for a missing number, stays."""
    try:
        mended = (typed(word.strip('"'), data_type) for word in text.split())
        return " ".join(mended) if data_type in ("float", "boolean") else text
    except ValueError:
        return text


def _compare_alike(comparison: Element, types: dict[str, str | None]) -> None:
    """PyPMML finds no integer equal to a double, so all numbers are compared as doubles."""
    fields = [types.get(part.attrib["field"]) for part in comparison.iterfind("FieldRef")]
    data_type = next(filter(None, [*fields, *(part.get("dataType") for part in comparison)]), None)
    if data_type is None and comparison[0].get("function") in ("+", "-", "*", "/", "modulo"):
        data_type = "double"
    for part in comparison:
        if part.tag == "Constant" and part.text and data_type:
            part.text = _literal(part.text, data_type)
            part.set("dataType", "double" if data_type in NUMBERS else data_type)
        elif data_type in NUMBERS:
            _wrap(part, "sum")


def _wrap(expression: Element, function: str) -> None:
    """Make the expression, in place, the argument of a function."""
    inner = Element(expression.tag, expression.attrib)
    inner.text, inner[:] = expression.text, list(expression)
    expression.tag, expression.attrib, expression.text = "Apply", {"function": function}, None
    expression[:] = [inner]


def _stop_at_missing_values(tree: Element) -> None:
    """PyPMML goes on to later branches after a test of a missing value, and then to the last node."""
    gives_nothing = tree.get("missingValueStrategy") == "nullPrediction"
    if gives_nothing and tree.attrib.pop("noTrueChildStrategy", None) == "returnLastPrediction":
        for node in tree.findall(".//Node[Node]"):
            rest = SubElement(node, "Node", node.attrib)
            rest.extend([Element("True"), *node.iterfind("ScoreDistribution")])
    for node in tree.iter("Node"):
        tested: set[str] = set()
        for branch in node.iterfind("Node"):
            test = branch[0]
            if others := sorted(tested - {test.get("field")}):
                branch[0] = both = Element("CompoundPredicate", booleanOperator="and")
                both.append(test)
                for name in others:
                    SubElement(both, "SimplePredicate", field=name, operator="isNotMissing")
            if "field" in test.attrib and not test.get("operator", "").endswith("Missing"):
                tested.add(test.attrib["field"])
