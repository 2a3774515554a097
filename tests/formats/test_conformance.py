"""Every format's program decides as its library does, on the rows most likely to differ."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import zoo

import proxylens
from proxylens.formats import open_model
from proxylens.formats.storage import to_bytes, ways_to_write
from proxylens.options import ModelOptions
from proxylens.program import Ensemble, Linear, Network

pytestmark = pytest.mark.conformance


def edge_values(program, name):
    """Source values on each threshold of a column, and one float32 and one float64 either side."""
    if not isinstance(program.body, Ensemble) or not len(program.body.used):
        return np.array([])
    probe = zoo.people(2).assign(**{name: [1.0, 2.0]})
    found = []
    for feature, sources in enumerate(program.inputs.sources):
        one, two = program.inputs.encode(probe).column(feature)
        if sources == (name,) and one != two:
            cuts = np.unique(program.body.threshold[program.body.feature == feature])
            found.extend(1 + (cuts - one) / (two - one) if (one, two) != (1, 2) else cuts)
    exact = np.array([cut for cut in found if abs(cut) < 1e30])
    single = exact.astype(np.float32)
    beside = [
        np.nextafter(v, v.dtype.type(way)) for v in (exact, single) for way in (-np.inf, np.inf)
    ]
    return np.concatenate([exact, single, *beside])


def hard_rows(program):
    parts = [zoo.people(400, seed=2)]
    for name in zoo.NUMBERS:
        values = np.tile(np.append(edge_values(program, name), [np.nan, 0, 1e-36, -1e-36]), 4)
        parts.append(zoo.people(len(values), seed=3).assign(**{name: values}))
    for name in zoo.CATEGORIES:
        parts.append(zoo.people(60, seed=4).assign(**{name: ["unseen", np.nan] * 30}))
    frame = pd.concat(parts, ignore_index=True)
    return frame[frame.columns[::-1]]


@pytest.mark.parametrize("name", zoo.CASES)
def test_decisions_equal_the_librarys(name):
    model = zoo.fitted(name)
    rows = zoo.scorable(
        name,
        hard_rows(
            proxylens.to_program(model, zoo.scorable(name, zoo.people()), **zoo.reading(name))
        ),
    )
    program = proxylens.to_program(model, rows, **zoo.reading(name))
    expected = zoo.library_decisions(name, model, rows)
    assert expected.std() > 0.2
    zoo.assert_same(program.predict(rows), expected)
    assert {column.name for column in program.columns} == set(zoo.INPUTS)


def test_the_early_stopped_model_keeps_rounds_after_its_best():
    model = zoo.fitted("xgboost, early stopping")
    rows = zoo.people(seed=5)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()
    options = zoo.reading("xgboost")
    wrapper, booster = (
        proxylens.to_program(m, rows, **options) for m in (model, model.get_booster())
    )
    assert (wrapper.predict(rows) != booster.predict(rows)).any()


@pytest.mark.parametrize("name", zoo.CASES)
def test_every_kind_of_file_decides_as_the_model(name, tmp_path):
    model, rows = zoo.fitted(name), zoo.scorable(name, zoo.people(seed=6))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    safe = set(ways_to_write(model)) & {".skops", ".txt", ".json", ".ubj", ".cbm"}
    for suffix in safe if safe and "list" not in name else [".pkl"]:
        path = tmp_path / f"model{suffix}"
        if suffix in (".skops", ".pkl") or ("catboost" in name and suffix == ".json"):
            path.write_bytes(to_bytes(model, suffix))
        else:
            getattr(model, "booster_", model).save_model(path)
        program = proxylens.to_program(
            path,
            tmp_path / "rows.csv",
            trust_pickle=not safe or "list" in name,
            **zoo.reading(name),
        )
        zoo.assert_same(program.predict(rows), zoo.library_decisions(name, model, rows))


def cut_down(program):
    body = program.body
    if isinstance(body, Network):
        return replace(
            body,
            layers=tuple(Linear(one.weights * 0.7, one.intercept + 0.3) for one in body.layers),
        )
    if isinstance(body, Linear):
        kept = np.array([sources != ("net income",) for sources in program.inputs.sources])
        return Linear(
            (body.weights.T * kept).T,
            body.intercept
            + 0.2 * (np.arange(np.size(body.intercept)) == 0).reshape(np.shape(body.intercept)),
        )
    splits = np.random.default_rng(0).permutation(np.flatnonzero(body.feature >= 0)[1:])
    cut = splits[: max(len(splits) // 4, 4)]
    leaves = {v: body.value[body.end[v] - 1] for v in [*cut[1::2], *body.roots[1:-1:3]]}
    return body.edited({v: body.right[v] for v in cut[::2]}, leaves)


@pytest.mark.parametrize("name", zoo.CASES)
def test_an_edited_program_is_written_back_exactly(name):
    model, rows = zoo.fitted(name), zoo.scorable(name, zoo.people(seed=7))
    before = zoo.library_decisions(name, model, rows)
    source = open_model(model, ModelOptions(**zoo.reading(name)))
    program = source.program(source.lineage(source.load(rows).frame))
    edited = replace(program, body=cut_down(program))
    exported = source.export(edited)
    assert type(exported) is type(model)
    after = zoo.library_decisions(name, exported, rows)
    assert (after != before).any()
    zoo.assert_same(after, edited.predict(rows))
    singly = [zoo.library_decisions(name, exported, rows[i : i + 1])[0] for i in range(10)]
    zoo.assert_same(singly, after[:10])
    zoo.assert_same(zoo.library_decisions(name, model, rows), before)
