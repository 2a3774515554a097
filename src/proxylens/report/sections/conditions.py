"""Rule text in plain words."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from proxylens.report.parts import Bullets, Status, Words
from proxylens.text import ColumnName, ColumnValue, Expression, Form, Placeholder, Text, inner_first
from proxylens.words import RELATIONS

_MOST_LEAVES = 24


class Shortening(NamedTuple):
    """How a long list of values is cut."""

    most: int
    shares: Mapping[str, float] = {}
    """How common each is, as far as is known. The commonest are kept."""


def condition_words(whole: Expression, cut: Shortening | None = None) -> str | None:
    """As `age is over 25 and at most 40`.

    For a condition, or a term that is a multiple of one. None for any other text.
    """
    if _form(whole) == "*":
        weight, term = _operands(whole)
        if _form(weight) in ("constant", "negative", "not"):
            return _condition(term, cut)
    return _condition(whole, cut)


def high_term_words(whole: Expression) -> str | None:
    """What is true of a column when a multiple of it, such as `-0.46 * years`, is high."""
    if _form(whole) != "*":
        return None
    sides = _operands(whole)
    for weight, column in (sides, sides[::-1]):
        if _form(weight) == "constant" and (name := _name(column)):
            return f"{name} is {'low' if weight.startswith('-') else 'high'}"
    return None


def outline(whole: Expression, proxies: Sequence[str]) -> Bullets | None:
    """A small tree or rule as nested steps. Conditions that hold one of `proxies` are marked."""
    marked = set(proxies)
    inside = list(inner_first(whole))
    tests = [_operands(part)[1] for part in inside if _form(part) == "if"]
    cut_short = any(_form(part) == "..." for part in inside)
    # A cut-off on a fitted model's score says nothing of how the model works.
    of_score = any(next(inner_first(test)) == "score" for test in tests)
    if _form(whole) != "if" or len(tests) >= _MOST_LEAVES or cut_short or of_score:
        return None

    def steps(branch: Text) -> Bullets:
        if _form(branch) != "if":
            return Bullets([f"the model gives {_value(branch)}"])
        then, test, otherwise = _operands(branch)
        words = f"If {_condition(test, None) or test}"
        is_proxy = branch in marked or not marked.isdisjoint(inner_first(test))
        step: Words = [words, " ", Status("Proxy", "fails")] if is_proxy else words
        return Bullets([step, steps(then), "Otherwise", steps(otherwise)])

    return steps(whole)


def _form(text: Text) -> Form:
    if isinstance(text, Expression):
        return text.form
    return "constant" if isinstance(text, ColumnValue) else "other"


def _operands(text: Text) -> list[Text]:
    """Without the brackets around them."""
    operands = text.operands if isinstance(text, Expression) else []
    return [_operands(part)[0] if _form(part) == "()" else part for part in operands]


def _name(text: Text) -> str | None:
    """That of a column, or the placeholder of something withheld."""
    named = _operands(text)[0] if _form(text) == "column" else text
    if isinstance(named, ColumnName):
        return named.name
    return str(named) if isinstance(named, Placeholder) else None


def _value(text: Text) -> str:
    if _form(text) == "constant" and not text.startswith("-"):
        return text.removesuffix(".0")
    return "others" if _form(text) == "..." else _name(text) or str(text)


def _condition(whole: Text, cut: Shortening | None) -> str | None:
    """The words of a condition, built up from those of the tests that it connects."""
    said: dict[int, str | None] = {}

    def connected(part: Text) -> str | None:
        if name := _name(part):
            return f"{name} is true"
        words = said[id(part)]
        return f"({words})" if words and _form(part) in ("and", "or") else words

    for part in inner_first(whole, lambda part: _form(part) in ("and", "or", "not", "()")):
        form, operands = _form(part), _operands(part)
        if form in ("and", "or"):
            each = list(map(connected, operands))
            said[id(part)] = f" {form} ".join(filter(None, each)) if all(each) else None
        elif form == "not":
            words = said[id(operands[0])]
            said[id(part)] = words and f"it is not so that ({words})"
        else:
            said[id(part)] = _test(form, operands, cut)
    return said[id(whole)]


def _test(form: Form, operands: list[Text], cut: Shortening | None) -> str | None:
    match form, operands:
        case "missing", [column]:
            return f"{_value(column)} is missing"
        case "range", [low, column, high]:
            return f"{_value(column)} is over {_value(low)} and at most {_value(high)}"
        case "in" | "not in", [column, Expression(form="list") as among]:
            if len(among.parts) == 1 and isinstance(among.parts[0], Placeholder):
                return None  # All of the list is withheld.
            values = list(map(_value, among.operands))
            if cut and len(values) > cut.most + 1:
                values.sort(key=lambda value: -cut.shares.get(value.strip('"'), 0))
                values = [*values[: cut.most], f"one of {len(values) - cut.most:,} more"]
            listed = " or ".join(filter(None, [", ".join(values[:-1]), *values[-1:]])) or "nothing"
            return f"{_value(column)} {'is' if form == 'in' else 'is not'} {listed}"
        case _, [column, value] if form in RELATIONS and (name := _name(column)):
            return f"{name} {RELATIONS[form]} {_value(value)}"
    return None
