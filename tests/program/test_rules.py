"""Rule text: what it means, what is refused, and that printing parses back."""

import brute
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from strategies import random_rule, random_table, seeds

from proxylens import InputError, audit, parse_rule


@given(seeds)
def test_a_rule_decides_as_python_would_and_so_does_its_printed_form(seed):
    text, table = random_rule(seed), random_table(seed, 30, gaps=True)
    expected = [brute.evaluate(text, row) for row in table.to_dict("records")]
    rule = parse_rule(text)
    assert parse_rule(str(rule)) == rule
    assert [brute.evaluate(str(rule), row) for row in table.to_dict("records")] == expected
    np.testing.assert_array_equal(rule.predict(table), expected)


@pytest.mark.parametrize(
    "text",
    [
        "a - (b - c) - 2 * -d",
        "-(a + b) / (c * d) * -1.5",
        "a / b / c - a / (b / c)",
        'col("net income") > 1e-07 and not missing(col("if"))',
        'x in ("a\\"b",) or x not in ("é", "\\n")',
        "(a < b) == (not c)",
        "(1 if a else 2) if (b if c else d) else 3",
        'col("nº") + 1',
    ],
)
def test_printing_keeps_the_text(text):
    assert str(parse_rule(text)) == text


def test_text_and_missing_values():
    table = pd.DataFrame({"job": ["cook", None, "nurse"], "debt": [1.0, 2.0, np.nan]})
    cases = {
        "job == 'cook'": [True, False, False],
        "job != 'cook'": [False, True, True],
        "job > 'd'": [False, False, True],
        "missing(job) or missing(debt)": [False, True, True],
        "0 < debt <= 1": [True, False, False],
        "'yes' if debt > 1 else 'no'": ["no", "yes", "no"],
    }
    assert {text: parse_rule(text).predict(table).tolist() for text in cases} == cases


def test_a_rule_may_span_lines_and_hold_comments():
    assert parse_rule("# policy 7\n1 if a > 1  # high\n    else 0\n") == parse_rule(
        "1 if a > 1 else 0"
    )


def test_a_long_chain_needs_no_recursion():
    text = " else ".join(f"{i % 2} if x < {i}" for i in range(1, 700)) + " else 0"
    rule = parse_rule(text)
    assert str(rule) == text
    assert rule.predict(pd.DataFrame({"x": [0.5, 697.5, 698.5]})).tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').system('true')",
        "a.b > 1",
        "f(a)",
        "a[0]",
        "a ** 2",
        "lambda: 1",
        "a is None",
        "a in b",
        "1e999",
        "f'{a}'",
        "(a := 1)",
        "a, b",
    ],
)
def test_anything_else_is_refused(text):
    with pytest.raises(InputError, match="not allowed"):
        parse_rule(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("1 if a else", "cannot be read"),
        ("-" * 100_000 + "1", "too deeply|cannot be read"),
        ("a" * 1_000_001, "limit"),
    ],
    ids=["empty", "unfinished", "deep", "long"],
)
def test_unreadable_text_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        parse_rule(text)


@pytest.mark.parametrize(
    "text", ["job > 3", "job + 1 > 2", "1 if job else 0", "'a' if age > 1 else 0", "job == age"]
)
def test_text_is_never_silently_taken_for_a_number(text):
    table = pd.DataFrame({"job": ["cook", "nurse"], "age": [1, 2], "g": [0, 1]})
    with pytest.raises(InputError, match="number"):
        audit(parse_rule(text), table, "g")
