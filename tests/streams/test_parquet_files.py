"""Parquet data in folders and patterns, with its faults; and `impact` on it."""

import hashlib
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zoo
from streaming import assert_same_audit, write_parts

from proxylens import InputError, audit, impact, parse_rule
from proxylens.streams import blocks, counts
from proxylens.streams.counts import at_ranks
from proxylens.streams.opening import opened
from proxylens.tables import Column, load_table

RULE = '1 if area in ("n1", "n2") and âge > 30 else 0'
both_ways = pytest.mark.parametrize("block_rows", [250, 10_000], ids=["in blocks", "whole"])


@pytest.fixture(scope="module")
def people():
    return zoo.people(600).sort_values("group", ignore_index=True)


def audited(data, block_rows=10_000, **options):
    return audit(parse_rule(RULE), data, "group", block_rows=block_rows, **options)


def rewrite(path, change):
    change(pd.read_parquet(path)).to_parquet(path)


@both_ways
def test_a_file_a_folder_a_pattern_and_partitions_are_the_same_table(people, tmp_path, block_rows):
    people.to_parquet(tmp_path / "one.parquet", row_group_size=70)
    people.to_parquet(tmp_path / "hive", partition_cols=["group", "area"])
    (write_parts(tmp_path / "parts", people) / "_SUCCESS").touch()
    expected = audited(people)
    for name in (
        "one.parquet",
        "parts",
        "parts/*.parquet",
        "hive",
        "hive/**/*.parquet",
        "hive/group=*",
    ):
        assert_same_audit(expected, audited(tmp_path / name, block_rows))


@both_ways
def test_files_may_differ_as_writers_make_them_differ(people, tmp_path, block_rows):
    table = people.assign(area=people["area"].mask(people.index < 75))
    folder = write_parts(tmp_path, table)
    rewrite(folder / "part-0.parquet", lambda rows: rows.assign(area=np.nan))
    rewrite(
        folder / "part-1.parquet", lambda rows: rows.astype({"âge": "int8", "area": "category"})
    )
    rewrite(folder / "part-2.parquet", lambda rows: rows.rename(columns=str.upper).iloc[:, ::-1])
    rewrite(folder / "part-3.parquet", lambda rows: rows.drop(columns="debt").assign(job=1))
    assert_same_audit(audited(table), audited(folder, block_rows))


def damage_a_page(path):
    pq.write_table(pq.read_table(path), path, write_page_checksum=True, compression=None)
    column = pq.read_metadata(path).row_group(0).column(1)
    content = bytearray(path.read_bytes())
    content[column.data_page_offset - 9] ^= 1
    path.write_bytes(content)


@both_ways
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-20]), "as Parquet"),
        (lambda path: path.write_bytes(b""), "as Parquet"),
        (lambda path: path.write_text("area,group\nn1,g\n"), "as Parquet"),
        (damage_a_page, "checksum"),
        (lambda path: rewrite(path, lambda rows: rows.drop(columns="area")), 'no column "area"'),
        (lambda path: rewrite(path, lambda rows: rows.assign(area=1)), "has the type"),
        (lambda path: rewrite(path, lambda rows: rows.astype({"âge": "float32"})), "has the type"),
        (lambda path: rewrite(path, lambda rows: rows.astype({"âge": str})), "has the type"),
    ],
)
@pytest.mark.parametrize("name", ["part-0.parquet", "part-2.parquet"])
def test_a_bad_file_is_an_error_that_names_it(people, tmp_path, block_rows, spoil, message, name):
    spoil(write_parts(tmp_path, people) / name)
    with pytest.raises(InputError, match=message) as raised:
        audited(tmp_path, block_rows)
    assert name in str(raised.value)


def test_a_bad_value_is_traced_to_its_file_in_a_block_of_several(people, tmp_path):
    table = people.astype({"âge": str})
    table.loc[80, "âge"] = "old"
    with pytest.raises(InputError, match=r'In part-1\.parquet: Column "âge" has "old" at row 6,'):
        audited(write_parts(tmp_path, table), 400)


def test_a_file_that_changes_between_passes_is_an_error(people, tmp_path, monkeypatch):
    folder, own = write_parts(tmp_path, people), blocks.Stream.total

    def meddling(*arguments):
        result = own(*arguments)
        rewrite(folder / "part-3.parquet", lambda rows: rows.assign(area="s1"))
        return result

    monkeypatch.setattr(blocks.Stream, "total", meddling)
    with pytest.raises(InputError, match=r"part-3\.parquet has changed"):
        audited(folder, 250)


@both_ways
def test_a_file_that_is_passed_over_is_named(people, tmp_path, block_rows):
    people.to_parquet(write_parts(tmp_path, people) / ".old.parquet")
    assert '".old.parquet"' in audited(tmp_path / "*.parquet", block_rows).notes[0]
    assert ".old.parquet" in impact(tmp_path, "repaid", 1, "group", block_rows=block_rows).notes[0]
    people.to_parquet(tmp_path / "_2023.parquet")
    with pytest.raises(InputError, match=r"Is _2023\.parquet data"):
        audited(tmp_path, block_rows)
    assert audited(tmp_path / "part*.parquet", block_rows).verdict == "found"


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/a", "metadata/v1.metadata.json"])
def test_a_table_that_keeps_deleted_rows_is_refused(people, tmp_path, log):
    write_parts(tmp_path / "data", people)
    (tmp_path / log).parent.mkdir()
    (tmp_path / log).touch()
    for name in ("", "data", "data/*.parquet"):
        with pytest.raises(InputError, match="rows that were deleted"):
            audited(tmp_path / name)


def test_the_names_of_folders_keep_their_types(tmp_path):
    columns = {
        "year": [2023, 2024],
        "urban": [True, False],
        "share": [0.5, 1.0],
        "zip": ["02134", "10001"],
    }
    pd.DataFrame(columns | {"x": [1, 2]}).to_parquet(tmp_path, partition_cols=list(columns))
    assert load_table(tmp_path, list(map(Column, columns))).frame.to_dict("list") == columns
    assert load_table(tmp_path / "year=2024", [Column("year")]).frame["year"].tolist() == [2024]


def test_no_files_no_rows_and_too_many(people, tmp_path, monkeypatch):
    for name, message in (
        ("", "No Parquet file is in"),
        ("*.pq", "matches"),
        ("a.pq", "no data file"),
    ):
        with pytest.raises(InputError, match=message):
            audited(tmp_path / name)
    people[:0].to_parquet(tmp_path / "none.parquet")
    with pytest.raises(InputError, match="no rows"):
        audited(tmp_path)
    with pytest.raises(InputError, match="block_rows=0"):
        audited(people, 0)
    write_parts(tmp_path, people)
    monkeypatch.setattr(counts, "MOST_CATEGORIES", 3)
    with pytest.raises(InputError, match='"area" has over 3 different values'):
        audited(tmp_path, 250)
    monkeypatch.setattr(blocks, "MAX_ROWS", 599)
    with pytest.raises(InputError, match="600 rows; the limit is 599"):
        audited(tmp_path, 250)


def test_the_command_line_hashes_every_file_and_writes_over_none(
    people, tmp_path, run, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    folder = write_parts(tmp_path / "rows", people)
    (tmp_path / "model.rule").write_text(RULE, encoding="utf-8")
    command = "audit model.rule {} --protected group --block-rows 250 --json {}"
    assert run(command.format("'rows/*.parquet'", "out.json")).status == 1
    lines = (
        f"{hashlib.sha256(p.read_bytes()).hexdigest()}  {p.name}\n"
        for p in sorted(folder.iterdir())
    )
    assert json.loads((tmp_path / "out.json").read_bytes())["data"]["file"] == "rows/*.parquet"
    digest = hashlib.sha256("".join(lines).encode()).hexdigest()
    assert json.loads((tmp_path / "out.json").read_bytes())["data"]["sha256"] == digest
    for data in ("rows", "'rows/*.parquet'"):
        assert "would overwrite" in run(command.format(data, "rows/part-0.parquet")).err
    assert "folder of the data" in run(command.format("rows", "rows/out.json")).err
    assert "folder of the data" in run(command.format("'rows/*'", "rows/out.json")).err
    assert "takes one file" in run("repair-data rows --protected group --output out.csv").err
    assert (
        "in quotes"
        in run(command.format("rows/part-0.parquet rows/part-1.parquet", "out.json")).err
    )


@pytest.mark.parametrize(
    "options",
    [
        {"decision": "repaid", "favorable": 1, "by": "job", "label": "grade", "label_favorable": 2},
        {"decision": "repaid", "favorable": 0, "score": "worth", "nyc": True, "counts": "n"},
        {"score": "worth", "favorable": "low", "weights": "price", "probabilities": ["p", "q"]},
    ],
)
def test_impact_in_blocks_is_impact_in_memory(options, tmp_path):
    table = zoo.people(15_000).sort_values(["group", "area"], ignore_index=True)
    table = table.assign(n=table.index % 3, p=table["âge"] / 70, q=1 - table["âge"] / 70)
    table.loc[:20, ["repaid", "worth"]] = np.nan
    table.loc[14_990:, ["job", "area", "group"]] = ["pilot", None, "H "]
    options |= {"protected": ["group", "area"]}
    expected, found = (
        impact(table, **options),
        impact(write_parts(tmp_path, table), block_rows=6000, **options),
    )
    for name in ("table", "segments", "stratified", "scores", "sweep", "errors", "nyc"):
        pd.testing.assert_frame_equal(getattr(found, name), getattr(expected, name), rtol=1e-7)
    assert (found.verdict, found.notes) == (expected.verdict, expected.notes)
    if "score" in options:
        cutoffs = np.quantile(
            table["worth"].dropna(), np.linspace(0.05, 0.95, 19), method="nearest"
        )
        assert found.sweep["cutoff"].unique().tolist() == cutoffs.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_quantiles_over_blocks_are_numpys(seed):
    random = np.random.default_rng(seed)
    values = np.sort(np.append(random.standard_cauchy(50_000), np.zeros(9000)))
    weights, shares = random.integers(0, 4, len(values)), random.random(7)
    parts = list(zip(np.array_split(values, 4), np.array_split(weights, 4), strict=True))

    def total(work, *arguments):
        return counts.added_up(work(part, *arguments) for part in parts)

    expected = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    assert at_ranks(total, lambda part: part, shares * weights.sum()).tolist() == expected.tolist()


def test_a_row_group_is_never_read_whole(tmp_path):
    rows = 1_500_000
    x = np.random.default_rng(0).random(rows)
    pq.write_table(pa.table({"x": x, "g": x > 0.5}), tmp_path / "one.parquet", row_group_size=rows)
    held, before = [], pa.total_allocated_bytes()
    with opened(tmp_path, None, 50_000) as stream:
        stream.total(lambda _: held.append(pa.total_allocated_bytes() - before) or 0, [Column("x")])
    assert len(held) == 30
    assert max(held) < x.nbytes * 0.7
