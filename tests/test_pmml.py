"""PMML files decide as the models that were exported, or as their own text says."""

import re
import warnings
from pathlib import Path

import numpy as np
import nyoka
import pypmml
import pytest
from deployed import AREAS, INPUTS, applicants, assert_audited
from sklearn import ensemble, linear_model
from sklearn.pipeline import Pipeline

from proxylens import InputError, audit

FINALS = {
    "logistic": linear_model.LogisticRegression,
    "forest": lambda: ensemble.RandomForestClassifier(8, max_depth=5, random_state=0),
}


def numbered(table):
    return table.assign(area=table["area"].map(AREAS.index))


def own_scores(path, table):
    pypmml.PMMLContext.getOrCreate(gateway="jpype")
    return pypmml.Model.fromFile(str(path)).predict(table[INPUTS])


@pytest.mark.slow
@pytest.mark.parametrize("planted", [True, False])
@pytest.mark.parametrize("name", ["logistic", "forest"])
def test_a_pmml_file_is_audited_at_its_scorers_rates(name, planted, tmp_path):
    table, path = numbered(applicants(planted, 800)), tmp_path / "model.xml"
    model = Pipeline([("final", FINALS[name]())]).fit(table[INPUTS], table["repaid"])
    with warnings.catch_warnings(action="ignore"):
        nyoka.skl_to_pmml(model, INPUTS, "repaid", str(path))
    scored = own_scores(path, table)
    assert_audited(path, table, scored["predicted_repaid"], planted)
    if planted:
        assert_audited(path, table, scored["probability_1"] >= 0.7, True, threshold=0.7)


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
