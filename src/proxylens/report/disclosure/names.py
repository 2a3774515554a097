"""Taking rare values and columns out of texts, by their structure alone."""

import operator
import re
from numbers import Real

from proxylens.privacy import FEWEST_ROWS, Census
from proxylens.text import (
    LEFT_OUT,
    ColumnName,
    ColumnValue,
    Expression,
    Placeholder,
    Text,
    Unmarked,
    inner_first,
    listed,
    say,
)
from proxylens.words import plural

_WITHHELD = Placeholder("<withheld>")
_NOTES = {
    "value": say("A value that under {} rows hold is rare, and is not named.", FEWEST_ROWS),
    "column": say(
        "A yes-or-no column that under {} rows have is rare. Its name could be a person's, so it "
        "goes by its position in the data.",
        FEWEST_ROWS,
    ),
}


def is_withheld(name: str) -> bool:
    """Whether `Names.column` gave a placeholder for this name."""
    return isinstance(name, Placeholder)


class Names:
    """Rewrites the texts of one result, and remembers whether it withheld anything."""

    def __init__(self, census: Census) -> None:
        self.census = census
        self._used: set[str] = set()
        self._common: dict[str, set[object]] = {}
        self._shown: dict[int, tuple[Text, Text]] = {}
        """By `id`, since equal strings can differ in their parts: each text, and how it is shown."""

    def text(self, text: str) -> Text:
        """The text with placeholders for what is rare. A plain string is withheld whole."""
        if not isinstance(text, Text):
            return _WITHHELD
        for inner in inner_first(text, self._needs_its_parts):
            if id(inner) not in self._shown:
                self._shown[id(inner)] = inner, self._rewritten(inner)
        return self._shown[id(text)][1]

    def column(self, name: str) -> str:
        if name not in self.census.rare_columns:
            return name
        self._used.add("column")
        return Placeholder(self.census.rare_columns[name])

    def quoted(self, text: str) -> str:
        """A file that a user wrote, with a placeholder for each rare column that it names."""
        for name in self.census.rare_columns:
            pieces = re.split(rf"(?<!\w){re.escape(name)}(?!\w)", text, flags=re.IGNORECASE)
            text = self.column(name).join(pieces) if pieces[1:] else text
        return text

    def notes(self) -> list[Text]:
        """One that explains each kind of placeholder that was used. Call this last."""
        return [note for kind, note in _NOTES.items() if kind in self._used]

    def _needs_its_parts(self, text: Text) -> bool:
        is_stump = isinstance(text, Expression) and text.form == "stump"
        return not is_stump and id(text) not in self._shown

    def _rewritten(self, text: Text) -> Text:
        """One text, whose parts are rewritten already."""
        match text:
            case Unmarked():
                return _WITHHELD
            case ColumnName() if self._is_rare(text):
                return Placeholder(self.column(text.name))
            case ColumnValue() if self._is_rare(text):
                return self._rare_values(1)
            case Expression(form="stump", operands=[start]):
                # Half of a quoted text is left out too, so that no quote stays open.
                return LEFT_OUT if self._is_rare(start) or start.startswith('"') else text
        parts = [
            self._shown[id(part)][1] if isinstance(part, Text) else part for part in text.parts
        ]
        if all(map(operator.is_, parts, text.parts)):
            return text
        if not isinstance(text, Expression):
            return Text(*parts)
        placeholders = list(filter(is_withheld, parts))
        if placeholders and text.form == "list":
            # The rare values are counted, since their places in a sorted list would hint at them.
            common = [part for part in parts if isinstance(part, ColumnValue)]
            left_out = [LEFT_OUT for part in parts if part and isinstance(part, Expression)]
            return listed([*common, self._rare_values(len(placeholders)), *left_out])
        # A placeholder needs no `col(...)` around it.
        bare = placeholders and text.form == "column"
        return Expression(*(placeholders if bare else parts), form=text.form)

    def _is_rare(self, text: Text) -> bool:
        if isinstance(text, ColumnName):
            return text.name in self.census.rare_columns
        assert isinstance(text, ColumnValue)
        if text.column is None:
            return text.value in self.census.rare_texts
        if text.column not in self._common:
            known = self.census.common.get(text.column)
            values = () if known is None else known.tolist()
            self._common[text.column] = set(map(_comparable, values))
        return _comparable(text.value) not in self._common[text.column]

    def _rare_values(self, count: int) -> Placeholder:
        self._used.add("value")
        return Placeholder("<rare value>" if count == 1 else f"<{plural(count, 'rare value')}>")


def _comparable(value: object) -> object:
    """A number as it is, and anything else, such as a date, as the text that a rule has for it."""
    return value if isinstance(value, Real) else str(value)
