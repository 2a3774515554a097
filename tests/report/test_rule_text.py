"""Rule text keeps its parts, and reports withhold and word it by those alone."""

import pickle

import pandas as pd
import pinned
import pytest
import zoo

from proxylens import audit, parse_rule
from proxylens.edits.editors.base import columns_removed, made_constant
from proxylens.privacy import Census
from proxylens.program.rules.text import rule_text
from proxylens.report.disclosure.names import Names, is_withheld
from proxylens.report.rule_text import expression_of
from proxylens.report.sections.conditions import (
    Shortening,
    condition_words,
    high_term_words,
    outline,
)
from proxylens.searches.pieces import Candidate
from proxylens.text import Expression, column_name, column_value, inner_first, say, start_of

CENSUS = Census(
    {"x": pd.Index(["big"]), "n": pd.Index([0, 1]), "a b": pd.Index(["x"])},
    frozenset({"Ann"}),
    {"at_Ann": "<rare column 3>", "at Ann": "<rare column 4>"},
)


def written(rule):
    return rule_text(parse_rule(rule).root)


@pytest.mark.parametrize(
    ("rule", "shown"),
    [
        ("m + n == 2", None),
        ("n == 2 * m", None),
        ("n <= 2", None),
        ("n == True", None),
        ('col("a b") in ("x",)', None),
        ("3 * (2 != n)", "3 * (<rare value> != n)"),
        ('x not in ("Ann", "big", "Bo")', 'x not in ("big", <2 rare values>)'),
        ('(x if n > 7 else y) == "Ann"', "(x if n > 7 else y) == <rare value>"),
        ('m - 2 * at_Ann - col("at Ann")', "m - 2 * <rare column 3> - <rare column 4>"),
    ],
)
def test_only_what_is_rare_is_withheld_and_only_once(rule, shown):
    names, whole = Names(CENSUS), written(rule)
    once = names.text(whole)
    assert (once, once.form) == (shown or rule, whole.form)
    assert names.text(once) == once
    assert len(names.notes()) == bool(shown)


def test_a_sentence_gives_away_no_string_of_unknown_origin():
    names = Names(CENSUS)
    blanks = column_name("at_Ann"), column_value("x", "big"), column_value(None, "Ann"), "Bo"
    assert (
        names.text(say("{} {} {} {}", *blanks)) == '<rare column 3> "big" <rare value> <withheld>'
    )
    assert names.text("Bo") == "<withheld>"
    removed = names.text(columns_removed(["n", "at_Ann"], 2, "term"))
    assert removed == "Removed all use of n and <rare column 3> (2 terms)."
    assert [is_withheld(names.column(name)) for name in ("n", "at_Ann")] == [False, True]


def test_no_cut_leaves_a_part_of_a_rare_name():
    whole = written('x in ("big", "Ann") and n in (1, 777) and at_Ann + col("at Ann") > 0')
    for length in range(len(whole)):
        start = start_of(whole, length, " ...")
        assert start == f"{whole[:length]} ..."
        assert not set("A7_") & set(Names(CENSUS).text(start))
    assert Names(CENSUS).text(start_of(whole, 20, " ...")).startswith('x in ("big", <rare value>)')


def test_a_rule_may_nest_a_thousand_deep():
    deep = written("".join(f"{i} if n == {i} else " for i in range(990)) + "0")
    copy = pickle.loads(pickle.dumps(deep))
    assert [(part, type(part)) for part in inner_first(copy)] == [
        (part, type(part)) for part in inner_first(deep)
    ]
    assert Names(CENSUS).text(copy).count("<rare value>") == 988
    assert made_constant(deep) == f"Replaced `{deep[:116]} ...` by a constant."
    assert condition_words(written("not " * 990 + "n > 1")).count("it is not so") == 990


@pytest.mark.parametrize("name", ["rule", "linear", "network", "lone tree", "three classes"])
def test_stored_text_reads_as_the_piece_does(name, monkeypatch):
    pieces = []
    monkeypatch.setattr(Candidate, "__init__", noting(Candidate.__init__, pieces))
    table = zoo.people(300)
    audit(pinned.model_of(name), table, "group")
    texts = [text for piece in pieces for text in (piece.expression, piece.marker) if text]
    assert texts
    assert all(isinstance(text, Expression) for text in texts)
    names = Names(Census({"area": pd.Index(["n1"])}, rare_columns={"debt": "<rare column 1>"}))
    for live in [*texts, *map(names.text, texts)]:
        stored = expression_of(str(live))
        assert stored == live
        assert condition_words(stored, Shortening(1)) == condition_words(live, Shortening(1))
        assert high_term_words(stored) == high_term_words(live)
        assert outline(stored, texts[::3]) == outline(live, texts[::3])


def noting(construct, pieces):
    def noted(candidate, piece, *arguments, **options):
        pieces.append(piece)
        construct(candidate, piece, *arguments, **options)

    return noted


@pytest.mark.parametrize("text", ["", 'a in ("x', "a ==\n1", "\ud800", "(" * 500])
def test_unreadable_text_keeps_its_characters(text):
    assert (expression_of(text), expression_of(text).form) == (text, "other")
