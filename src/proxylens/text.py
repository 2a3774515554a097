"""Sentences and rule text that know which of their words come from people's rows.

A `Text` is a string, and prints whole. It also keeps its parts, so that a report can withhold a rare
value or column without reading the sentence. Any string operation on it gives a plain string, which
no report shows in a text's place.
"""

import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Literal, Self, overload

from proxylens.errors import quote

Label = str | int | float | bool
"""A group, a segment or an outcome, as the data spells it."""


class Text(str):
    """Parts that run on. A part that is a plain string is the program's own words.

    Write sentences with `say`, which takes no plain string for a blank.
    """

    parts: tuple[str, ...]

    def __new__(cls, *parts: str) -> Self:
        text = super().__new__(cls, "".join(parts))
        text.parts = parts
        return text


class ColumnName(Text):
    """A column of the data. The name of a yes-or-no column can be a person's, as `name_Aaberg` is."""

    name: str


class ColumnValue(Text):
    """A value that a column has, or that a model knows of it."""

    column: str | None
    """None if it is not known whose value it is."""
    value: object


class Figure(Text):
    """A figure in a sentence, which a report withholds where its tables do."""

    about: tuple[str, Label, Label | None] | None
    """The attribute, the group and the segment. None for a figure of all rows together."""


class Unmarked(Text):
    """A string of unknown origin, which reports withhold."""


class Placeholder(Text):
    """What a report shows for something that it withholds, such as `<rare value>`."""


Form = Literal[
    "==", "!=", "<", "<=", ">", ">=", "range", "in", "not in", "missing",
    "and", "or", "not", "+", "negative", "*", "/", "if", "()",
    "column", "constant", "list", "...", "stump", "other",
]  # fmt: skip
"""A "range" is `low < x <= high`. A "list" holds the values after `in`. "..." stands for what is left
out, and a "stump" is a name or a value that was cut in two."""


class Expression(Text):
    """Rule text. Its operands are those of its parts that are texts themselves.

    Rules nest 1,000 deep, so walk one with `inner_first`, and never by recursion.
    """

    __slots__ = ("form", "parts")  # A forest has a great many.
    form: Form

    def __new__(cls, *parts: str, form: Form = "other") -> Self:
        text = str.__new__(cls, "".join(parts))
        text.parts, text.form = parts, form
        return text

    @property
    def operands(self) -> list[Text]:
        return [part for part in self.parts if isinstance(part, Text)]

    def __reduce__(self) -> tuple[object, ...]:
        # Pickle meets the innermost texts first, and so never has to go deep.
        return _unpickled, (list(inner_first(self))[:-1], self.parts, self.form)


def _unpickled(_inner: list[Text], parts: tuple[str, ...], form: Form) -> Expression:
    return Expression(*parts, form=form)


LEFT_OUT = Expression("...", form="...")


def constant(written: str) -> Expression:
    """A number of the model's own, or an outcome."""
    return Expression(written, form="constant")


def bracketed(inner: Text) -> Expression:
    return Expression("(", inner, ")", form="()")


def _separated(items: Sequence[Text], between: str) -> list[str]:
    parts = [between] * (2 * len(items) - 1)
    parts[::2] = items
    return parts


def infix(form: Form, *operands: Text) -> Expression:
    """As `a and b and c`, or `a <= b`. A lone operand stands as it is."""
    if len(operands) == 1 and isinstance(operands[0], Expression):
        return operands[0]
    return Expression(*_separated(operands, f" {form} "), form=form)


def listed(items: Sequence[Text]) -> Expression:
    return Expression(*_separated(items, ", "), form="list")


def call(function: str, *arguments: Text) -> Expression:
    form: Form = "missing" if function == "missing" else "other"
    return Expression(f"{function}(", *_separated(arguments, ", "), ")", form=form)


def choice(then: Text, test: Text, otherwise: Text) -> Expression:
    return Expression(then, " if ", test, " else ", otherwise, form="if")


def inner_first(text: Text, enter: Callable[[Text], bool] = lambda _: True) -> Iterator[Text]:
    """A text and all texts in it, each after its own parts. It looks only into those that pass `enter`."""
    stack = [(text, False)]
    while stack:
        current, entered = stack.pop()
        if entered or not enter(current):
            yield current
        else:
            stack.append((current, True))
            stack += [(part, False) for part in reversed(current.parts) if isinstance(part, Text)]


def start_of(expression: Expression, length: int, ending: str = "") -> Expression:
    """The first `length` characters of a longer expression, and then `ending`."""
    above: list[tuple[list[str], Form]] = []
    cut: str = expression
    while isinstance(cut, Expression) and length:
        whole: list[str] = []
        above.append((whole, cut.form))
        parts = iter(cut.parts)
        while len(cut := next(parts)) <= length:
            whole.append(cut)
            length -= len(cut)
    rest = [cut[:length], Expression(ending, form="...")]
    if length and isinstance(cut, ColumnName):
        rest = [Expression(column_name(cut.name, cut[:length]), ending, form="stump")]
    elif length and isinstance(cut, ColumnValue):
        rest = [Expression(column_value(cut.column, cut.value, cut[:length]), ending, form="stump")]
    for whole, form in reversed(above):
        rest = [Expression(*whole, *rest, form=form)]
    return Expression(*rest)


def say(template: str, *blanks: Text | float, **named: Text | float) -> Text:
    """Fill in a template as `str.format` does. The template must be written out in the source."""
    parts: list[str] = []
    unnamed = iter(blanks)
    for words, name, spec, _ in string.Formatter().parse(template):
        parts.append(words)
        if name is not None:
            blank = named[name] if name else next(unnamed)
            is_number = hasattr(blank, "real")
            parts.append(format(blank, spec or "") if is_number else _marked(blank))
    return Text(*parts)


def _marked(blank: object) -> Text:
    return blank if isinstance(blank, Text) else Unmarked(str(blank))


def public(words: object) -> Text:
    """Words that are no row's own: an option, an attribute, a group, an outcome, a file or a library."""
    return Text(str(words))


def column_name(name: str, written: str | None = None) -> ColumnName:
    """A column's name, in quotes unless it is `written` otherwise."""
    text = ColumnName(quote(name) if written is None else written)
    text.name = name
    return text


def column_value(column: str | None, value: object, written: str | None = None) -> ColumnValue:
    """A column's value, in quotes if it is text, unless it is `written` otherwise."""
    text = ColumnValue(quote(value) if written is None else written)
    text.column, text.value = column, value
    return text


def group_figure(protected: str, group: Label, words: str, segment: Label | None = None) -> Figure:
    """A group's rate or mean, in words. For a ratio, put the group's inside the reference's."""
    text = Figure(words)
    text.about = protected, group, segment
    return text


def total_figure(words: str) -> Figure:
    """The rate or mean of all rows together, in words."""
    text = Figure(words)
    text.about = None
    return text


def run_on(texts: Iterable[Text], between: str = " ") -> Text:
    """Sentences or items, one after another."""
    return Text(*[part for text in texts for part in (between, _marked(text))][1:])


@overload
def joined(words: Sequence[Text]) -> Text: ...
@overload
def joined(words: Sequence[str]) -> str: ...
def joined(words: Sequence[str]) -> str:
    """As "a, b and c"."""
    items = [_marked(word) for word in words]
    return run_on([run_on(items[:-1], ", "), items[-1]] if items[1:] else items, " and ")


def at_most(items: Sequence[Text], most: int = 12) -> Text:
    """As `joined`, but the items after the first `most` are only counted."""
    rest = [say("{:,} more", len(items) - most)] if len(items) > most else []
    return joined([*items[:most], *rest])


def column_names(names: Iterable[str], most: int = 12) -> Text:
    """Columns in quotes, as prose."""
    return at_most([column_name(name) for name in names], most)
