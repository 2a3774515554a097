"""Measures that wait for a count share their passes over the rows."""

import pytest

from proxylens.streams.passes import Passes


def squaring():
    """Passes that square numbers, and the questions of each pass."""
    asked = []

    def answer(questions):
        asked.append(sorted(questions))
        return [question**2 for question in questions]

    return Passes(answer), asked


def test_nested_work_shares_passes_and_keeps_its_order():
    passes, asked = squaring()

    def twice(number):
        return passes.ask(passes.ask(number))

    assert passes.each(lambda some: passes.each(twice, some), [[2, 3], [], [4]]) == [
        [16, 81],
        [],
        [256],
    ]
    assert asked == [[2, 3, 4], [4, 9, 16]]


def test_large_questions_are_spread_over_several_passes():
    passes, asked = squaring()
    assert passes.each(lambda number: passes.ask(number, 5_000_000), range(4)) == [0, 1, 4, 9]
    assert [len(questions) for questions in asked] == [2, 2]


def test_an_error_reaches_the_caller_and_leaves_the_passes_usable():
    passes, _ = squaring()
    with pytest.raises(ZeroDivisionError):
        passes.each(lambda number: 1 / passes.ask(number), [1, 0, 2])
    assert passes.each(passes.ask, [5]) == [25]
    assert passes.ask(3) == 9
