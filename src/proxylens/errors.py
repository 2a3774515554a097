"""The one error that users are meant to see, and help with wording it."""

import difflib
import json
import re
from collections.abc import Iterable
from typing import cast

CHANGED = (
    "These rows gave other values in an earlier pass. The data may have changed, or the model may "
    "have a step that depends on the other rows."
)


class InputError(ValueError):
    """The model, the data or an option cannot be used as given."""


class UnreadableError(InputError):
    """The model predicts, but cannot be taken apart. An audit then searches its columns."""

    @property
    def reason(self) -> str:
        """As it was given, since a `Text` goes on into a note."""
        return cast(str, self.args[0])

    def __str__(self) -> str:
        return f"{self.reason} An audit can still search its columns, from predictions alone."


class MixedRowsError(InputError):
    """The model fails on rows that an audit puts together from several people's values."""

    @classmethod
    def caused_by(cls, error: InputError) -> "MixedRowsError":
        return cls(
            "The model scores every row of the data, but not rows whose columns come from different "
            f"people, which an audit needs. {error}"
        )


def quote(value: object) -> str:
    """Show text in double quotes and anything else as it prints."""
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else str(value)


def readable(text: str) -> str:
    """Text that can be written as UTF-8.

    Python keeps the bytes of an argument or a file's name that the locale cannot decode as
    surrogates. They are nearly always UTF-8.
    """
    if text.isascii():
        return text
    escaped = re.sub("[\ud800-\udc7f\udd00-\udfff]", "\ufffd", text)
    return escaped.encode(errors="surrogateescape").decode(errors="replace")


def visible(text: str) -> str:
    """Text with its control characters spelt out.

    Line breaks, escape sequences and changes of writing direction could forge what a report says.
    """
    controls = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]"
    return re.sub(controls, lambda found: ascii(found[0])[1:-1], readable(text))


def listing(values: Iterable[object], most: int = 12) -> str:
    """Join quoted values as prose: `"a", "b" and "c"`."""
    shown = [quote(value) for value in values]
    if len(shown) > most:
        shown = [*shown[:most], f"{len(shown) - most:,} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known name; else nothing."""
    folded = {option.casefold(): option for option in known}
    nearest = difflib.get_close_matches(name.casefold(), folded, n=1)
    return f" Did you mean {quote(folded[nearest[0]])}?" if nearest else ""


def check_share(name: str, value: float) -> float:
    if isinstance(value, bool) or not hasattr(value, "real") or not 0 <= value <= 1:
        raise InputError(f"{name}={quote(value)} must be a number from 0 to 1.")
    return float(value)


def check_count(name: str, value: int) -> None:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
        raise InputError(f"{name}={quote(value)} must be a whole number, at least 1.")


def check_seed(seed: int) -> None:
    if not hasattr(seed, "__index__") or not 0 <= seed < 2**32:
        raise InputError(f"The seed {quote(seed)} must be a whole number from 0 to {2**32 - 1:,}.")
