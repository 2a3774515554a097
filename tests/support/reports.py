"""One small result of every kind, for the tests of reports and pages. Users' texts in them are hostile."""

import json
import re
import tempfile
from functools import cache
from html import unescape
from pathlib import Path

import census
import numpy as np
import zoo
from sklearn.linear_model import LogisticRegression

from proxylens import (
    alternatives,
    audit,
    certify,
    estimate_groups,
    impact,
    indirect_influence,
    parse_rule,
    repair,
)
from proxylens.cli import main
from proxylens.report.page.html import page
from proxylens.report.stored import summary_from

SCRIPT = "</script><script>window.attacked=1</script>"
IMAGE = "<img src=x onerror=window.attacked=1>"
FORMULA = "=1+1"
AREAS = [SCRIPT, "[red]x", "\x1b[2J", "s2"]


@cache
def table():
    """The column `SCRIPT` is a proxy for `group`, whose groups are `FORMULA` and `IMAGE`."""
    rows = zoo.people().assign(secret=lambda rows: 7_654_000 + rows.index)
    random, in_g = np.random.default_rng(1), rows["group"] == "g"
    chance = (0.7 * in_g + random.uniform(0, 0.3, len(rows))).round(2)
    rows = rows.assign(
        group=np.where(in_g, FORMULA, IMAGE),
        north=rows["area"].isin(["n1", "n2"]) * 1,
        area=rows["area"].map(dict(zip(["n1", "n2", "s1", "s2"], AREAS, strict=True))),
        coin=random.choice(["heads", "tails"], len(rows)),
        weight=random.integers(1, 4, len(rows)),
        g=chance,
        h=1 - chance,
    )
    return rows.rename(columns={"area": SCRIPT})


def rule():
    return parse_rule(
        f"(1 if âge > 25 else 0) if col({SCRIPT!r}) in {tuple(AREAS[:2])!r} "
        "else 1 if col('net income') > 0.5 else 0"
    )


@cache
def linear():
    return LogisticRegression().fit(table()[["net income", "âge", "north"]], table()["repaid"])


def _audited(model, protected="group", **options):
    return audit(model, table(), protected, **{"favorable": 1} | options)


def _repaired(model, **options):
    return repair(model, table(), "group", label="repaid", favorable=1, **options)


def _streamed(folder):
    table().to_parquet(folder / "rows.parquet")
    options = {"favorable": 1, "weights": "weight", "block_rows": 600}
    return audit(rule(), folder / "rows.parquet", "group", **options).summary()


def _command(folder, line):
    table()[["net income", SCRIPT, "group", "repaid"]].to_csv(folder / "rows.csv", index=False)
    main([*line.format(folder).split(), "--json", str(folder / "out.json")])
    return json.loads((folder / "out.json").read_text(encoding="utf-8"))


_RESULTS = {
    "audit": lambda: _audited(rule(), label="repaid"),
    "clean audit": lambda: _audited(rule(), "coin"),
    "inconclusive": lambda: _audited(rule(), epsilon=0.9),
    "no favorable": lambda: _audited(rule(), favorable=None),
    "direct": lambda: _audited(rule(), ["group", "âge >= 50"]),
    "regression": lambda: _audited(parse_rule("âge - 9.5 * north"), favorable="high"),
    "segments": lambda: _audited(linear(), by="coin", threshold=[0.5, 0.7]),
    "estimated": lambda: _audited(rule(), None, probabilities=["g", "h"]),
    "by columns": lambda: _audited(lambda rows: rows["north"], features=["north", "âge"]),
    "repair": lambda: _repaired(rule(), frontier=[0.5], max_loss=1),
    "unchanged": lambda: _repaired(parse_rule("1 if âge > 40 else 0")),
    "refused": lambda: _repaired(linear(), max_loss=0.01),
    "alternatives": lambda: alternatives(linear(), table(), "group", label="repaid", favorable=1),
    "impact": lambda: impact(
        table(), "repaid", 1, ["group", "coin"], score="worth", label="north", by=SCRIPT
    ),
    "clean impact": lambda: impact(table(), "repaid", 1, "coin"),
    "low reference": lambda: impact(table(), "repaid", 1, "group", reference=IMAGE),
    "certificate": lambda: certify(table(), "repaid", 1, "group", features=[SCRIPT, "âge"]),
    "estimate": lambda: estimate_groups(
        table().assign(**{SCRIPT: "Garcia"}),
        surname=SCRIPT,
        surname_table=census.table(census.SURNAMES),
    ),
    "influence": lambda: indirect_influence(
        rule(), table(), "repaid", columns=[SCRIPT, "group"], levels=2
    ),
}
_FROM_FILES = {
    "streamed": _streamed,
    "data repair": lambda folder: _command(folder, "repair-data {}/rows.csv --protected group"),
    "demo": lambda folder: _command(folder, "demo --html {}/demo.html"),
}
KINDS = [*_RESULTS, *_FROM_FILES]


@cache
def summary_of(kind):
    if kind in _RESULTS:
        return _RESULTS[kind]().summary()
    with tempfile.TemporaryDirectory() as folder:
        return _FROM_FILES[kind](Path(folder))


@cache
def page_of(kind):
    return page(summary_from(summary_of(kind)))


def words_in(html):
    """What a reader sees of a page, with its folds open."""
    body = re.sub(r"</?(a|span|b)\b[^>]*>", "", html.partition("<main>")[2].partition("</main>")[0])
    return " ".join(unescape(re.sub("<[^>]*>", " ", body)).split())


def banner_of(html):
    """The tone and the words of the first banner."""
    tone, words = re.search(r'<div class="banner (\w+)">(.*?)</div>', html, re.S).groups()
    return tone, words_in(f"<main>{words}")
