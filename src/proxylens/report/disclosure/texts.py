"""Taking rare values and columns out of rule text and prose."""

import ast
import json
import re
from collections.abc import Iterable
from typing import Any

from proxylens.privacy import FEWEST_ROWS, Census
from proxylens.words import plural

Summary = dict[str, Any]
"""A result, or a part of one, in the plain values of its JSON."""
PLACEHOLDER = re.compile(r"<(?:rare column \d+|rare value|[\d,]+ rare values)>")

# Rule text is matched and not parsed, since a long piece is cut short with "...".
_STRING = r'"(?:[^"\\]|\\.)*"'
_LITERAL = rf"(?:{_STRING}|(?:-?\d+(?:\.\d*)?(?:e[+-]?\d+)?|True|False)(?![^\s),]))"
_NAME = rf'(?:col\({_STRING}\)|(?<![^\s(-])[^\s"(),<\d-][^\s"(),]*)'
_TESTS = (
    rf"(?P<tested>{_NAME}) (?P<equals>[=!]=) (?P<value>{_LITERAL})"
    rf'|(?P<listed>{_NAME}) (?P<among>in|not in) \((?P<members>(?:{_STRING}|[^"()])*)(?P<end>\)|$)'
    rf"|(?<![^\s(])(?P<first>{_LITERAL}) (?P<mirrored>[=!]=) (?P<second>{_NAME})(?![^\s),])"
)
# In `a + b == 2`, the number is not a value of `b`.
_WHOLE_TESTS = rf"(?<![-+*/] )(?<!-)(?:{_TESTS})(?! [-+*/] )"
_PARTS = re.compile(
    rf"(?P<kept>{PLACEHOLDER.pattern})|{_WHOLE_TESTS}|(?P<name>{_NAME})|(?P<text>{_STRING})"
)
_MEMBER = re.compile(rf"(?P<literal>{_LITERAL})|{PLACEHOLDER.pattern}|\.\.\.")
_NAMES_A_VALUE = re.compile(r'"|[=!]=| in ')
_CLOSED_STRINGS = re.compile(rf'(?:{_STRING}|[^"])*')


class Redactor:
    """Rewrites the texts of one result, and remembers whether it withheld anything."""

    def __init__(self, census: Census) -> None:
        self.census = census
        self._withheld: set[str] = set()
        self._rules: dict[str, str] = {}
        self._common: dict[str, set[Any]] = {}

    def notes(self, notes: Iterable[str]) -> list[str]:
        """A result's notes, and one that explains each kind of placeholder. Call this last."""
        shown = [self.prose(note) for note in notes]
        if "value" in self._withheld:
            shown.append(f"A value that under {FEWEST_ROWS} rows hold is rare, and is not named.")
        if "column" in self._withheld:
            shown.append(
                f"A yes-or-no column that under {FEWEST_ROWS} rows have is rare. Its name could be "
                "a person's, so it goes by its position in the data."
            )
        return shown

    def column(self, name: str) -> str:
        if name not in self.census.rare_columns:
            return name
        self._withheld.add("column")
        return self.census.rare_columns[name]

    def columns(self, names: Iterable[str]) -> list[str]:
        return [self.column(name) for name in names]

    def prose(self, text: str) -> str:
        """For sentences that put columns and values in quotes."""

        def shown(found: re.Match[str]) -> str:
            word = _unquoted(found[0])
            return self.column(word) if word in self.census.rare_columns else self._text(found[0])

        return re.sub(_STRING, shown, text)

    def rule(self, text: str) -> str:
        if not (self.census.rare_columns or _NAMES_A_VALUE.search(text)):
            return text
        if text not in self._rules:
            self._rules[text] = _PARTS.sub(self._part, text)
        return self._rules[text]

    def edit(self, description: str) -> str:
        """For a sentence that lists columns bare, or has the start of a rule between backticks."""
        if removed := re.fullmatch(r"(Removed all use of )(.*)( \([^(]*)", description, re.DOTALL):
            return removed[1] + self._listed_columns(removed[2]) + removed[3]
        parts = re.fullmatch(r"([^`]*`)(.*)(`[^`]*)", description, re.DOTALL)
        if not parts:
            return description
        return parts[1] + self.rule(self._without_stump(parts[2])) + self.prose(parts[3])

    def _listed_columns(self, names: str) -> str:
        """For "a, b and c"."""
        rare = sorted(
            (one for one in self.census.rare_columns if one in names), key=len, reverse=True
        )
        if not rare:
            return names
        listed = rf"(?:^|(?<=, )|(?<= and ))(?:{'|'.join(map(re.escape, rare))})(?=$|, | and )"
        return re.sub(listed, lambda found: self.column(found[0]), names)

    def _without_stump(self, start: str) -> str:
        """The start of a rule, without a text or a rare column's name that was cut in two."""
        whole = _CLOSED_STRINGS.match(start)[0]  # type: ignore[index]
        if whole != start:
            return f"{whole}..."
        before, word = re.fullmatch(  # type: ignore[union-attr]
            r"(.*?)([^\s(-]*)", start.removesuffix(" ..."), re.DOTALL
        ).groups()
        known = word in self.census.common
        if word and not known and any(name.startswith(word) for name in self.census.rare_columns):
            return f"{before}..."
        return start

    def _part(self, found: re.Match[str]) -> str:
        if name := found["tested"]:
            return f"{self._name(name)} {found['equals']} {self._value(name, found['value'])}"
        if name := found["second"]:
            return f"{self._value(name, found['first'])} {found['mirrored']} {self._name(name)}"
        if name := found["listed"]:
            members = self._members(name, found["members"])
            return f"{self._name(name)} {found['among']} ({members}{found['end']}"
        if found["name"]:
            return self._name(found["name"])
        return found["kept"] or self._text(found["text"])

    def _name(self, written: str) -> str:
        name = _column_in(written)
        return self.column(name) if name in self.census.rare_columns else written

    def _text(self, literal: str) -> str:
        return self._rare(1) if _unquoted(literal) in self.census.rare_texts else literal

    def _value(self, column: str, literal: str) -> str:
        return literal if self._is_common(column, literal) else self._rare(1)

    def _members(self, column: str, members: str) -> str:
        found = list(_MEMBER.finditer(members))
        values = [one[0] for one in found if one["literal"]]
        common = [value for value in values if self._is_common(column, value)]
        if len(common) == len(values):
            return members
        others = [one[0] for one in found if not one["literal"]]
        return ", ".join([*common, self._rare(len(values) - len(common)), *others])

    def _is_common(self, written: str, literal: str) -> bool:
        name = _column_in(written)
        if name not in self._common:
            values = self.census.common[name].tolist() if name in self.census.common else ()
            self._common[name] = {v if isinstance(v, int | float) else str(v) for v in values}
        value = _unquoted(literal) if literal.startswith('"') else ast.literal_eval(literal)
        return value in self._common[name]

    def _rare(self, count: int) -> str:
        self._withheld.add("value")
        return "<rare value>" if count == 1 else f"<{plural(count, 'rare value')}>"


def _unquoted(literal: str) -> str:
    """The text that `quote` made this of. In prose, two stray quotes can enclose anything."""
    try:
        return json.loads(literal)
    except ValueError:
        return literal


def _column_in(written: str) -> str:
    return _unquoted(written[4:-1]) if written.startswith('col("') else written
