"""PMML files decide as the models that were exported, or as their own text says.

`releases/make_pmml.py` wrote the exported files, and recorded what the fitted models predict.
"""

import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import nyoka
import pandas as pd
import pytest
from deployed import AREAS, INPUTS, applicants, assert_audited, rates_of
from sklearn import ensemble, linear_model
from sklearn.pipeline import Pipeline
from xgboost import XGBClassifier

from proxylens import InputError, audit
from proxylens.formats.libraries.pmml import PmmlModel

EXPORTS = Path(__file__).parents[1] / "releases" / "sklearn2pmml-0.133.1"
ROWS = pd.read_csv(EXPORTS / "rows.csv")
RECORDED = pd.read_csv(EXPORTS / "predictions.csv")
REFUSED = {"tree_dates": '"joined" as a date', "xgboost_float32": "2 of the 5 rows in its ModelV"}
FINALS = {
    "logistic": linear_model.LogisticRegression,
    "forest": lambda: ensemble.RandomForestClassifier(8, max_depth=5, random_state=0),
}


def exported(name):
    return PmmlModel((EXPORTS / f"{name}.pmml").read_bytes())


@pytest.mark.parametrize("name", [n for n in RECORDED if " " not in n and n not in REFUSED])
def test_an_exported_model_predicts_as_it_did_when_fitted(name):
    model = exported(name)
    own = list(RECORDED[name])
    assert list(model.predict(ROWS)) == (pytest.approx(own, rel=1e-5) if "price" in name else own)
    if (chances := RECORDED.get(f"{name} probability")) is not None:
        assert model.predict_proba(ROWS)[:, -1] == pytest.approx(chances, abs=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "favorable"),
    [("xgboost_code", 1), ("lightgbm_native", True), ("logistic_encoded", 1), ("svm", "yes")],
)
def test_an_audit_from_files_has_the_fitted_models_rates(name, favorable):
    result = audit(EXPORTS / f"{name}.pmml", EXPORTS / "rows.csv", "group", favorable=favorable)
    approved = (RECORDED[name] == favorable).groupby(ROWS["group"]).mean()
    assert rates_of(result) == pytest.approx(approved.to_dict())


@pytest.mark.parametrize("name", REFUSED)
def test_an_export_that_would_be_scored_otherwise_is_refused(name):
    with pytest.raises(InputError, match=REFUSED[name]):
        audit(EXPORTS / f"{name}.pmml", ROWS, "group")


@pytest.mark.parametrize("name", ["svm", "linear_price", "tree_truths"])
def test_each_kind_of_recorded_result_is_verified(name):
    text = (EXPORTS / f"{name}.pmml").read_text(encoding="utf-8")
    wrong = re.sub(r"(<data:(repaid|price|probability_true)>)[^<]*", r"\g<1>7", text, count=1)
    with pytest.raises(InputError, match="1 of the 5 rows"):
        PmmlModel(wrong.encode())


@pytest.mark.parametrize("name", ["tree_truths", "boosting_words", "forest_floats", "linear_price"])
def test_a_blank_that_the_file_does_not_score_has_no_prediction(name):
    rows = ROWS.assign(income=np.nan, evidence=np.nan, ratio=np.nan, owner=None)
    assert pd.isna(exported(name).predict(rows)).all()


def test_a_new_code_is_named_although_the_encoder_ignores_it():
    result = audit(EXPORTS / "logistic_unseen.pmml", ROWS, "group", favorable=1)
    assert any('"branch"' in note for note in result.notes)


def numbered(table):
    return table.assign(area=table["area"].map(AREAS.index))


@pytest.mark.slow
@pytest.mark.parametrize("planted", [True, False])
@pytest.mark.parametrize("name", FINALS)
def test_a_file_from_nyoka_is_audited_at_the_fitted_models_rates(name, planted, tmp_path):
    table, path = numbered(applicants(planted, 800)), tmp_path / "model.xml"
    model = Pipeline([("final", FINALS[name]())]).fit(table[INPUTS], table["repaid"])
    with warnings.catch_warnings(action="ignore"):
        nyoka.skl_to_pmml(model, INPUTS, "repaid", str(path))
    assert_audited(path, table, model.predict(table[INPUTS]), planted)
    if planted:
        approved = model.predict_proba(table[INPUTS])[:, 1] >= 0.7
        assert_audited(path, table, approved, True, threshold=0.7)


def test_xgboost_cuts_floats_although_nyoka_declares_doubles(tmp_path):
    x, path = ROWS[["income", "evidence", "ratio"]], tmp_path / "model.pmml"
    final = XGBClassifier(n_estimators=3, max_depth=3, base_score=0.5)
    model = Pipeline([("final", final)]).fit(x, ROWS["repaid"])
    with warnings.catch_warnings(action="ignore"):
        nyoka.xgboost_to_pmml(model, list(x), "repaid", str(path))
    chances = PmmlModel(path.read_bytes()).predict_proba(x)
    assert chances == pytest.approx(model.predict_proba(x), abs=1e-5)


def document(model, data_type="double", target="integer"):
    """A classifier of `y`, whose classes are not listed, from `x`."""
    optype = "continuous" if data_type in ("double", "float") else "categorical"
    schema = '<MiningSchema><MiningField name="y" usageType="target"/><MiningField name="x"/>'
    return f"""<PMML xmlns="http://www.dmg.org/PMML-4_4" version="4.4"><Header/><DataDictionary>
    <DataField name="x" optype="{optype}" dataType="{data_type}"/>
    <DataField name="y" optype="categorical" dataType="{target}"/></DataDictionary>
    {model.replace("SCHEMA", f"{schema}</MiningSchema>")}</PMML>""".encode()


def stump(test, derived=""):
    """It gives 1 if the test holds, and else 0."""
    return f"""<TreeModel functionName="classification" noTrueChildStrategy="returnLastPrediction">
    SCHEMA<LocalTransformations>{derived}</LocalTransformations>
    <Node score="0"><True/><Node score="1">{test}</Node></Node></TreeModel>"""


def is_(operator, value, field="x"):
    return f'<SimplePredicate field="{field}" operator="{operator}" value="{value}"/>'


def deriving(expression, data_type, test):
    field = f'<DerivedField name="d" optype="categorical" dataType="{data_type}">'
    return stump(test, f"{field}{expression}</DerivedField>")


def comparing(function, *constants, left='<FieldRef field="x"/>'):
    call = f'<Apply function="{function}">{left}{"".join(constants)}</Apply>'
    return deriving(call, "boolean", is_("equal", "true", "d"))


IN_SET = """<SimpleSetPredicate field="x" booleanOperator="isIn">
<Array type="real">0.1 0.7</Array></SimpleSetPredicate>"""
BINS = """<Discretize field="x" defaultValue="out" mapMissingTo="out"><DiscretizeBin binValue="in">
<Interval closure="closedOpen" leftMargin="0.7" rightMargin="2"/></DiscretizeBin></Discretize>"""
HALF = '<Apply function="/"><FieldRef field="x"/><Constant>2</Constant></Apply>'
WRITTEN = {
    "truths": ("boolean", stump(is_("equal", "true")), [1, 0, "TRUE", False], [1, 0, 1, 0]),
    "a truth as 1": ("boolean", stump(is_("equal", "1")), [True, False], [1, 0]),
    "a blank truth": ("boolean", stump(is_("equal", "false")), [False, None], [1, 0]),
    "a blank integer": ("integer", stump(is_("lessThan", 5)), [9, 2, None], [0, 1, 0]),
    "a set of floats": ("float", stump(IN_SET), [0.1, 0.7 + 1e-9, 0.2], [1, 1, 0]),
    "a code": ("double", comparing("equal", "<Constant>-9</Constant>"), [-9, 9], [1, 0]),
    "a float code": ("float", comparing("isIn", "<Constant>0.1</Constant>"), [0.1, 1], [1, 0]),
    "a text code": ("string", comparing("equal", "<Constant>7</Constant>"), [7, 8], [1, 0]),
    "a result": ("integer", comparing("equal", "<Constant>2</Constant>", left=HALF), [4, 5], [1, 0]),
    "bins": ("float", deriving(BINS, "string", is_("equal", "out", "d")), [0, 0.7, None], [1, 0, 1]),
}  # fmt: skip


@pytest.mark.parametrize("case", WRITTEN)
def test_a_value_is_compared_as_its_type(case):
    data_type, model, values, decisions = WRITTEN[case]
    rows = pd.DataFrame({"x": pd.Series(values, dtype=object)})
    assert list(PmmlModel(document(model, data_type)).predict(rows)) == decisions


def test_a_derived_float_is_rounded_as_numpy_rounds_it():
    model = """<RegressionModel functionName="regression">SCHEMA<LocalTransformations>
    <DerivedField name="d" optype="continuous" dataType="float"><FieldRef field="x"/></DerivedField>
    </LocalTransformations><RegressionTable intercept="0">
    <NumericPredictor name="d" coefficient="1"/></RegressionTable></RegressionModel>"""
    random = np.random.default_rng(0)
    halfway = 2.0**24 + np.arange(1, 40, 2)
    x = np.r_[0, halfway, -halfway, random.normal(size=200) * 10.0 ** random.integers(-9, 9, 200)]
    given = PmmlModel(document(model, target="double")).predict(pd.DataFrame({"x": x}))
    assert list(given) == x.astype("float32").tolist()


def ensemble_of(method):
    trees = (stump(is_("greaterThan", cut)) for cut in (0, 0, 5))
    segments = "".join(f"<Segment><True/>{tree}</Segment>" for tree in trees)
    return f"""<MiningModel functionName="classification">SCHEMA
    <Segmentation multipleModelMethod="{method}">{segments}</Segmentation></MiningModel>"""


CLASSIFIERS = {
    "logistic": """<RegressionModel functionName="classification" normalizationMethod="logit">SCHEMA
    <RegressionTable intercept="0" targetCategory="1"><NumericPredictor name="x" coefficient="1"/>
    </RegressionTable><RegressionTable intercept="0" targetCategory="0"/></RegressionModel>""",
    "svm": """<SupportVectorMachineModel functionName="classification">SCHEMA<LinearKernelType/>
    <VectorDictionary><VectorFields><FieldRef field="x"/></VectorFields><VectorInstance id="v">
    <Array type="real">1</Array></VectorInstance></VectorDictionary>
    <SupportVectorMachine targetCategory="0" alternateTargetCategory="1"><SupportVectors>
    <SupportVector vectorId="v"/></SupportVectors><Coefficients absoluteValue="0">
    <Coefficient value="1"/></Coefficients></SupportVectorMachine></SupportVectorMachineModel>""",
    "pure leaves": """<TreeModel functionName="classification">SCHEMA<Node><True/>
    <Node score="0"><SimplePredicate field="x" operator="lessThan" value="0"/>
    <ScoreDistribution value="0" recordCount="9"/></Node>
    <Node score="1"><True/><ScoreDistribution value="1" recordCount="9"/></Node></Node></TreeModel>""",
    "vote": ensemble_of("majorityVote"),
    "first": ensemble_of("selectFirst"),
    "chain": f"""<MiningModel functionName="classification">SCHEMA
    <Segmentation multipleModelMethod="modelChain"><Segment><True/>{ensemble_of("selectFirst")}
    </Segment></Segmentation></MiningModel>""",
}


@pytest.mark.parametrize("target", ["string", "integer", "double"])
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classes_need_not_be_listed(name, target, tmp_path):
    (tmp_path / "model.pmml").write_bytes(document(CLASSIFIERS[name], target=target))
    rows = ROWS.assign(x=ROWS["evidence"])[:60]
    result = audit(tmp_path / "model.pmml", rows, "group", favorable=1)
    assert rates_of(result) == pytest.approx(
        (rows["x"] > 0).groupby(rows["group"]).mean().to_dict()
    )


def test_scores_that_overflow_decide_nothing():
    tables = "".join(
        f"""<RegressionTable intercept="0" targetCategory="{k}">
        <NumericPredictor name="x" coefficient="{k}"/></RegressionTable>"""
        for k in range(3)
    )
    model = f"""<RegressionModel functionName="classification" normalizationMethod="softmax">SCHEMA
    {tables}</RegressionModel>"""
    usual, extreme = PmmlModel(document(model)).predict(pd.DataFrame({"x": [1, 400]}))
    assert usual == 2
    assert pd.isna(extreme) or extreme == 2


XOR = f'<CompoundPredicate booleanOperator="xor">{is_("equal", 1)}<True/></CompoundPredicate>'


@pytest.mark.parametrize(
    ("data_type", "test", "value", "message"),
    [
        ("double", XOR, 1, '"xor"'),
        ("string", is_("lessThan", "m"), "a", 'order of the texts in "x"'),
        ("dateTime", is_("lessThan", "2020-01-01T00:00:00"), "2019", '"x" as a dateTime'),
        ("boolean", is_("equal", "true"), "owner", '"x" as the type boolean'),
        ("integer", is_("lessThan", 3), 2.5, '"x" as the type integer'),
    ],
)
def test_what_would_be_misread_is_refused_by_name(data_type, test, value, message):
    with pytest.raises(InputError, match=message):
        PmmlModel(document(stump(test), data_type)).predict(pd.DataFrame({"x": [value]}))


BRANCHING = """<PMML version="4.2"><Header/><DataDictionary>
<DataField name="area" optype="categorical" dataType="string"/>
<DataField name="debt" optype="continuous" dataType="double"/>
<DataField name="y" optype="categorical" dataType="integer"/></DataDictionary>
<TreeModel functionName="classification"><MiningSchema><MiningField name="y" usageType="target"/>
<MiningField name="area"/><MiningField name="debt"/></MiningSchema><Node score="1"><True/>
<Node score="1"><SimplePredicate field="area" operator="notEqual" value="Dock"/></Node>
<Node score="0"><True/><Node score="0"><SimplePredicate field="debt" operator="lessThan" value="30"/>
</Node></Node></Node></TreeModel></PMML>"""


def test_only_mixed_rows_that_reach_no_branch_get_their_last_nodes_score(tmp_path):
    (path := tmp_path / "model.pmml").write_text(BRANCHING)
    table = applicants(rows=300)
    scored = table[(table["area"] != "Dock") | (table["debt"] < 30)].reset_index(drop=True)
    result = assert_audited(path, scored, scored["area"] != "Dock", True)
    assert sum("reach no branch" in note for note in result.notes) == 1
    with pytest.raises(InputError, match=f"{len(table) - len(scored)} of"):
        audit(path, table, "race", favorable=1)


def test_a_real_row_in_a_block_never_gets_its_last_nodes_score(tmp_path):
    (path := tmp_path / "model.pmml").write_text(BRANCHING)
    table = applicants(rows=300).assign(area="Hill", debt=1.0)
    table.loc[0, ["area", "debt"]] = "Dock", 35.0
    table.to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match="1 of"):
        audit(path, tmp_path / "rows.csv", "race", favorable=1, block_rows=100)


SCORECARD = Path(__file__).with_name("scorecard.pmml")


def test_a_pmml_scorecard_is_cut_at_its_points():
    table = applicants(rows=300)
    points = 500 + np.where(table["income"] < 45, 0, 40) + np.where(table["area"] == "Dock", 0, 30)
    upper = table.assign(area=table["area"].str.upper())
    assert_audited(SCORECARD, upper, points >= 570, True, threshold=570)


def test_codes_that_a_pmml_file_takes_as_text_may_be_numbers_in_the_table(tmp_path):
    text = re.sub("<Value .*", "", SCORECARD.read_text()).replace('"Dock"', '"0"')
    (tmp_path / "model.pmml").write_text(text)
    table = numbered(applicants(rows=300)).astype({"area": float})
    approved = (table["income"] >= 45) & (table["area"] > 0)
    assert_audited(tmp_path / "model.pmml", table, approved, True, threshold=570)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<PMML", '<!DOCTYPE PMML [<!ENTITY x SYSTEM "rows.csv">]><PMML', "DOCTYPE"),
        ("</PMML>", "", "truncated or damaged"),
        ("Scorecard", "TimeSeriesModel", "PyPMML cannot score"),
        ('<Attribute partialScore="30"><True/></Attribute>', "", "gives (nan|None) for"),
    ],
)
def test_a_pmml_file_that_cannot_score_every_row_is_refused(old, new, message, tmp_path):
    (tmp_path / "model.pmml").write_text(SCORECARD.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        audit(tmp_path / "model.pmml", applicants(rows=100), "race")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_an_input_that_nothing_reads_need_not_be_in_the_table(encoding, tmp_path):
    text = SCORECARD.read_text().replace(' usageType="target"', "").replace("Dock", "Môle")
    text = text.replace(
        "UTF-8", {"utf-8-sig": "UTF-8", "latin-1": "ISO-8859-1"}.get(encoding, encoding)
    )
    (tmp_path / "model.pmml").write_text(text, encoding=encoding)
    table = applicants(rows=300).replace("Dock", "Môle")
    approved = (table["income"] >= 45) & (table["area"] != "Môle")
    assert_audited(tmp_path / "model.pmml", table, approved, True, threshold=570)


@pytest.mark.slow
def test_java_that_cannot_start_is_an_error_and_not_a_finding(tmp_path):
    applicants(rows=100).to_csv(data := tmp_path / "rows.csv", index=False)
    command = [sys.executable, "-m", "proxylens", "audit", SCORECARD, data, "--protected", "race"]
    settings = os.environ | {"JAVA_OPTS": "-Xmx1k"}
    run = subprocess.run(command, env=settings, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (2, "")
    assert "JAVA_OPTS" in run.stderr
