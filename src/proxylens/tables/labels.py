"""Groups, segments or decisions as labels: those that mean "no group", and those too rare to name."""

import re
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import CHANGED, InputError, listing, quote
from proxylens.privacy import FEWEST_ROWS
from proxylens.tables.numerals import BLANKS
from proxylens.tables.spellings import Spellings, as_text, fold_text, listed_text
from proxylens.text import Label, Text, column_name, joined, public, say
from proxylens.words import plural

_WITHHELD = (
    "unknown, unk, not known, missing, blank, no data, no answer, no response, not available, "
    "unavailable, not applicable, not provided, not reported, unreported, not recorded, not stated, "
    "not specified, unspecified, not disclosed, undisclosed, not given, not answered, not collected, "
    "information not provided, race not available, ethnicity not available, sex not available, "
    "free form text only, unknown/invalid, unknown/not reported, unknown or not reported, refused, "
    "declined, decline, declined to answer, decline to answer, declined to state, decline to state, "
    "declined to identify, decline to identify, decline to self-identify, decline to self identify, "
    "declined to self-identify, prefer not to say, prefer not to answer, prefer not to disclose, "
    "i prefer not to say, i prefer not to answer, rather not say, choose not to disclose, "
    "i do not wish to answer, i don't wish to answer, i do not wish to self-identify, "
    "do not wish to disclose, don't know, n.a., n/k, (blank), (missing), \\n, --"
)
# "None" is left out, since it is a true answer for a religion or a disability.
USUAL_UNKNOWN = (
    *_WITHHELD.split(", "),
    "information not provided by applicant in mail, internet, or telephone application",
    *sorted(BLANKS - {"", "none"}),
)
_NOT_RACES = frozenset(["m", "f", "x", "u", "y", "n", "no", "yes", "men", "man", "male", "true"])
CODES = (
    *(-99999, -9999, -999, -99, -9, -8, -7, -1),
    *(99, 777, 888, 997, 998, 999, 1111, 7777, 8888, 9997, 9998, 9999, 88888, 99999, 999999),
)
"""The whole numbers that registers and surveys write for "not known" or "not applicable"."""
NO_GROUP = say("no group")
_FAR = 10
_QUOTES = "\"'\u2018\u2019\u201c\u201d"
_JOINER = re.compile(r"(?<=[^\W\d_]{2})[-_\u2010-\u2014](?=[^\W\d_]{2})")
OPPOSITES = (
    (0, 1),
    ("no", "yes"),
    ("n", "y"),
    ("denied", "approved"),
    ("rejected", "accepted"),
    ("fail", "pass"),
    ("bad", "good"),
)
"""The usual pairs of outcomes."""
_COMMONPLACE = re.compile("|".join([r"\d|true|false", *(f"{a}|{b}" for a, b in OPPOSITES)]))


def may_name(value: object, rows: float) -> bool:
    """A single digit, or a word such as "yes", is nobody's own, however few rows hold it."""
    return rows >= FEWEST_ROWS or _COMMONPLACE.fullmatch(fold_text(as_text(value))) is not None


def common_listing(values: Sequence[object], counts: Iterable[float], most: int = 12) -> Text:
    """As `listing`, but values that few rows hold are only counted: `"a", "b" and 3 rare values`."""
    named = [value for value, rows in zip(values, counts, strict=False) if may_name(value, rows)]
    shown = [public(quote(value)) for value in named[:most]]
    if others := len(values) - len(shown):
        shown.append(
            say("{:,} more", others) if len(named) > most else plural(others, "rare value")
        )
    return joined(shown)


def unknown_among(
    values: Sequence[object], unknown: object, beside: Sequence[object] | None = None
) -> list[Any]:
    """Those `values` that mean "no group". `unknown` is the option.

    None is the usual spellings, and codes such as 8888 that stand apart from the true values
    `beside` them. Those are by default the other `values`.
    """
    words = USUAL_UNKNOWN if unknown is None else listed_text(unknown)
    spellings = Spellings(list({_key(_spaced(word)) for word in words}))
    spelt = [spellings.find(_key(_spaced(value))) is not None for value in values]
    absent = list(compress(values, spelt))
    if unknown is not None:
        return absent
    codes = [value for value in values if _key(_plain(value)) in CODES]
    if codes and beside is None:
        beside = [value for value in values if value not in codes + absent]
    return absent + [code for code in codes if beside and _stands_apart(code, beside)]


def _stands_apart(code: object, beside: Sequence[object]) -> bool:
    """Whether it is far above all the numbers `beside` it, or the only negative one."""
    number, keys = _key(_plain(code)), {_key(_plain(value)) for value in beside}
    others = [key for key in keys if not isinstance(key, str)]
    if number > 0:
        return all(number >= _FAR * abs(other) for other in others)
    # Beside nothing but 0 or 1, a -1 is the second of two groups.
    return all(other >= 0 for other in others) and (number <= -99 or keys not in ({0}, {1}))


def _spaced(value: object) -> object:
    if not isinstance(value, str):
        return value
    return fold_text(value.replace("_", " ").replace("\u2019", "'"))


def unknown_notes(
    name: str,
    values: Sequence[object],
    unknown: object,
    beside: Sequence[object] | None = None,
    fate: Text = NO_GROUP,
) -> list[Text]:
    """What was made of a column's `values` that could mean "no group". Asks where it cannot tell."""
    absent, usual = unknown_among(values, unknown, beside), unknown_among(values, None, beside)
    if unknown is None and "na" in map(_key, absent):
        others = [value for value in values if isinstance(value, str) and value not in absent]
        if any(map(_is_short_code, others)):
            raise InputError(
                f'In {quote(name)}, "NA" is beside other short codes, so it could be a group, such '
                "as Native American. If it means no group, give "
                f"{' '.join(f'--unknown {quote(value)}' for value in absent)} (unknown={absent}). "
                'If it is a group, leave it out of that list, or give --unknown "" (unknown=[]).'
            )
    # These labels spell a usual word or code, or one that the option gives, so they are nobody's own.
    notes = []
    if absent:
        counted = say("In {}, {} counted as {}.", column_name(name), public(listing(absent)), fate)
        notes.append(say("{} The option unknown says which labels do.", counted))
    if listed_text(unknown) and (kept := [value for value in usual if value not in absent]):
        column, labels = column_name(name), public(listing(kept))
        notes.append(say("In {}, {} counted as a group: unknown omits it.", column, labels))
    return notes


def _is_short_code(text: str) -> bool:
    short = len(text) <= 2 or (len(text) <= 4 and text.isupper())
    return short and text.isalpha() and text.lower() not in _NOT_RACES


def undecided_among(values: Sequence[object], outcomes: Sequence[object] = ()) -> list[Any]:
    """Those `values` of a decision or a label that spell a blank, and are none of `outcomes`."""
    named = Spellings(outcomes)
    blanks = [value for value in values if _key(value) in BLANKS and named.find(value) is None]
    if len({_key(value) for value in values if value not in blanks}) > 1:
        return blanks
    # Beside a single other value, as in "+" and "-", these are the second outcome.
    return [value for value in blanks if _key(value) not in ("-", "none")]


def without_undecided(values: pd.Series, outcomes: Sequence[object] = ()) -> pd.Series:
    """A column of labels, with NA, NULL, ? and the like made missing."""
    if values.dtype.kind != "O":
        return values
    undecided = undecided_among(list(values.dropna().unique()), outcomes)
    return values.mask(values.isin(undecided)) if undecided else values


def distinct_labels(values: pd.Series) -> list[Label]:
    """The values that occur, in plain types and in an order that the rows' order does not decide."""
    return sorted({_plain(value) for value in values.dropna().unique()}, key=str)


def categories_of(
    values: pd.Series, name: str, weights: np.ndarray | None = None, absent: Sequence[object] = ()
) -> tuple[np.ndarray, tuple[Label, ...], tuple[Text, ...]]:
    """Codes, sorted labels and notes. Spellings that share a `_key` are one label.

    A blank, or one of the values `absent`, has the code `len(labels)`.
    """
    codes, distinct = pd.factorize(values)
    stored = [_plain(value) for value in distinct]
    counts = np.bincount(codes + 1, weights, len(stored) + 1)[1:]
    keys, blanks = list(map(_key, stored)), {"", *map(_key, absent)}
    # Between equally common spellings, the order of the rows must not decide.
    order = np.lexsort((np.array(list(map(str, stored)), str), -counts))[::-1]
    usual = {keys[i]: stored[i] for i in order if keys[i] not in blanks}
    labels = sorted(usual.values(), key=lambda value: (isinstance(value, str), value))
    position = {label: i for i, label in enumerate(labels)}
    lookup = np.array([*(position.get(usual.get(key), len(labels)) for key in keys), len(labels)])
    merged = [i for i in order[::-1] if usual.get(keys[i], stored[i]) != stored[i]]
    if not merged:
        return lookup[codes], tuple(labels), ()
    spelt = common_listing([stored[i] for i in merged], counts[merged], 5)
    note = say(
        "In {}, {} counted as the usual spelling of the same value.", column_name(name), spelt
    )
    return lookup[codes], tuple(labels), (note,)


def label_codes(
    values: pd.Series, labels: Sequence[object], absent: Sequence[object] = ()
) -> np.ndarray:
    """The codes of `categories_of`, for labels that it found in a larger table."""
    codes, distinct = pd.factorize(values)
    if None in (found := label_positions(distinct, labels, absent)):
        raise InputError(CHANGED)
    return np.array([*found, len(labels)])[codes]


def label_positions(
    distinct: Iterable[object], labels: Sequence[object], absent: Sequence[object]
) -> list[int | None]:
    """For each value, its index among `labels`; `len(labels)` for no group; or None if it is new."""
    position = dict.fromkeys(["", *map(_key, absent)], len(labels))
    position |= {_key(label): i for i, label in enumerate(labels)}
    return [position.get(_key(_plain(value))) for value in distinct]


def _key(value: object) -> Any:
    """What the spellings of one label share. "1" and "1.0" are 1, but "01" is a code of its own.

    Case, spacing, quotes, a closing full stop and a hyphen between words make no other label.
    """
    if not isinstance(value, str):
        return value
    text = fold_text(value)
    text = _JOINER.sub(" ", text.rstrip(".,;: " + _QUOTES).lstrip(_QUOTES)) or text
    whole = re.fullmatch(r"(0|-?[1-9]\d{0,17})(\.0)?", text)
    return int(whole[1]) if whole else text


def _plain(value: object) -> Label:
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    return value if isinstance(value, int) else str(value).strip()
