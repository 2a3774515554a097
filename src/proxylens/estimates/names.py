"""The Census Bureau's tables of names, and finding a name in one however it is written."""

import re
import unicodedata
from collections.abc import Iterator
from functools import partial

import numpy as np

from proxylens.errors import InputError
from proxylens.estimates import RACES, SEXES, Reference, checked_counts, shares_of
from proxylens.tables import Column, fold_name, load_table, numbers
from proxylens.tables.load import read_header
from proxylens.tables.spellings import as_texts

_NAME_TITLES = {
    "surname": ("name", "surname", "last_name"),
    "first name": ("name", "firstname", "first_name"),
}
TYPICAL = {
    "surname": ["SMITH", "JOHNSON", "WILLIAMS", "BROWN", "JONES", "GARCIA", "RODRIGUEZ", "NGUYEN"],
    "first name": ["MICHAEL", "JOHN", "DAVID", "ROBERT", "WILLIAM", "MARY", "MARIA", "JOSE"],
}
"""Names that are common as the one kind and rare as the other. Each table starts with the first."""
_TITLES = {
    "p_white": ".*white.*",
    "p_black": ".*black.*",
    "p_hispanic": "(pct|percent_)?hispanic.*",
    "p_asian": "pctapi|.*asian.*",
    "p_native": "pctaian|.*indian.*",
    "p_multiple": "pct2prace|.*two_or_more.*",
    "p_female": "(pct)?female",
    "p_male": "(pct)?male",
    "people": "count|obs|frequency.*",
}
"""The Bureau titles a column `pctwhite` in CSV, and "NON-HISPANIC OR LATINO WHITE ALONE" in xlsx."""

_LETTERS = str.maketrans(
    {"Æ": "AE", "Œ": "OE", "Þ": "TH", "Ø": "O", "Đ": "D", "Ð": "D", "Ł": "L"}
    | dict.fromkeys("\u2010\u2012\u2013\u2014", "-")
    | dict.fromkeys("'`?")
)
_NO_LETTER = re.compile("[^A-Z-]")
_PARTICLE = "(?:AL|D|DA|DE|DEL|DEN|DER|DI|DOS|DU|EL|LA|LAS|LE|LOS|MAC|MC|O|SAINT|SAN|ST|VAN|VON)"
_BROKEN_AT_PARTICLE = re.compile(rf"\b(?!LE-)({_PARTICLE})-")  # Le is a common surname too.
_INITIAL = re.compile(r"\b(?![OD] +[A-Z]{2})[A-Z]\b")
_TITLE = re.compile(r"\b(MR|MRS|MS|MISS|DR|PROF|REV|JR|SR|II|III|IV|DDS|MD|PH *D|ESQ)\b")
_WORD = re.compile(rf"((?:{_PARTICLE} +)*)([A-Z]+)")


def _spellings(name: str) -> Iterator[str]:
    """What a name could be listed as, best first.

    The CFPB tries each side of a hyphen, without its spaces. Single words come after those. A
    particle is never tried alone, since the "La" of "de la Cruz" is an Asian surname.
    """
    letters = unicodedata.normalize("NFKD", name).upper().translate(_LETTERS)
    text = _NO_LETTER.sub(" ", letters.encode("ascii", "ignore").decode())
    text = _BROKEN_AT_PARTICLE.sub(lambda found: f"{found[1]} ", text)
    text = _INITIAL.sub(" ", _TITLE.sub(" ", text)).strip() or _INITIAL.sub(" ", text)
    yield from text.replace(" ", "").split("-")
    for particles, word in _WORD.findall(text):
        yield particles.replace(" ", "") + word
        yield word


def _find(rows: dict[str, int], names: list[str]) -> np.ndarray:
    found = np.array([rows.get(name.upper(), -1) for name in names], np.int64)
    for i in np.flatnonzero(found < 0):
        if not (names[i].isascii() and names[i].isalpha()):
            found[i] = next((rows[word] for word in _spellings(names[i]) if word in rows), -1)
    return found


def read_names(source: object, kind: str) -> Reference:
    """A table of one `kind` of name, with the percentages or the counts of each group."""
    header = read_header(source, _NAME_TITLES[kind], "utf-8")
    titles = {
        role: title
        for role, pattern in (_TITLES | {"name": "|".join(_NAME_TITLES[kind])}).items()
        for title in reversed(header)
        if re.fullmatch(pattern, fold_name(title))
    }
    attributes = (RACES,) if kind == "surname" else (RACES, SEXES)
    given = [groups for groups in attributes if titles.keys() >= set(groups)]
    if not (given and "name" in titles and (kind == "surname" or "people" in titles)):
        raise InputError(
            f"It needs the columns of the Census Bureau's {kind}s, such as name, count, pctwhite, "
            "pctblack, pctapi, pctaian, pct2prace and pcthispanic."
        )
    columns = [
        Column(title, "any" if role == "name" else "count" if role == "people" else "number")
        for role, title in titles.items()
    ]
    table = load_table(source, columns, missing="(S)", tidy=False)
    names = as_texts(table.frame[titles["name"]]).str.upper().tolist()
    if (other := next((of for of in TYPICAL if TYPICAL[of][0] == names[0]), kind)) != kind:
        raise InputError(f"It is a table of {other}s.")
    people = numbers(table.frame[titles["people"]]) if "people" in titles else np.ones(len(names))
    shares = {}
    for groups in given:
        cells = np.column_stack([numbers(table.frame[titles[group]]) for group in groups])
        # The Bureau suppresses small percentages. They share what is left of 100 equally.
        suppressed = np.isnan(cells)
        left = (100 - np.nansum(cells, axis=1)).clip(0) / suppressed.sum(axis=1).clip(1)
        shares[groups] = shares_of(np.where(suppressed, left[:, None], cells))
    # The row of "ALL OTHER NAMES" counts toward the totals, but is nobody's name.
    rows = {name: row for row, name in enumerate(names) if name.isalpha()}
    return Reference(
        kind, table.record.sha256, shares, checked_counts(people), partial(_find, rows)
    )
