"""Each row's chance of being in each group, by Bayes's rule: BISG, and with first names BIFSG."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import pandas as pd

from proxylens.arguments import takes
from proxylens.errors import InputError, check_share, listing, quote
from proxylens.estimates import RACES, SEXES, Reference
from proxylens.estimates.names import TYPICAL, read_names
from proxylens.estimates.places import AREAS, read_places
from proxylens.estimates.result import Estimate
from proxylens.files import paths_among
from proxylens.options import EstimateCall, column_names
from proxylens.privacy import FEWEST_ROWS
from proxylens.results.data import Coverage, EstimateSummary
from proxylens.results.record import InputFile, input_record
from proxylens.tables import Table, fold_name, fold_text
from proxylens.tables.load import read_raw, stored_frame
from proxylens.tables.numerals import BLANKS, CELL_ERRORS
from proxylens.tables.spellings import as_texts, listed_text
from proxylens.text import Text, public, say

_MOST_UNMATCHED = {
    "surname": 0.5,
    "block group": 0.1,
    "tract": 0.1,
    "ZIP code": 0.25,
    "first name": 0.5,
}
"""In the order in which they are used. A tenth of people have an unlisted surname, and the ZIP codes
of post office boxes have no area. Every tract of the right census is listed."""
_ADULTS_IN_THE_NATION = 200_000_000
_SOURCE = "estimated_from"


class Lookup(NamedTuple):
    column: str
    reference: Reference
    record: InputFile


class Match(NamedTuple):
    """A column of the data, looked up in one table."""

    reference: Reference
    rows: np.ndarray
    """For each row of the data, its row in the table, or -1."""
    coverage: Coverage


@takes(EstimateCall)
def estimate_groups(call: EstimateCall) -> Estimate:
    """Estimate race from surnames and places, as the CFPB does, and sex from first names.

    The result's `table` has the same rows in the same order, with a column of probabilities for each
    group. Give those to `audit` or `impact` as `probabilities`.
    """
    if call.max_unmatched is not None:
        check_share("max_unmatched", call.max_unmatched)
    lookups = [
        *_lookups("surname", call.surname, call.surname_table),
        *_lookups("place", call.place, call.place_table),
        *_lookups("first name", call.first_name, call.first_name_table),
    ]
    if not lookups:
        raise InputError("Name the columns to estimate from, with surname, place or first_name.")
    lookups.sort(key=lambda lookup: list(_MOST_UNMATCHED).index(lookup.reference.kind))
    try:
        raw = read_raw(
            call.data, [lookup.column for lookup in lookups], call.encoding, keep_empty=True
        )
    except InputError as error:
        # In a file with no titles, the first row is a person.
        raise InputError(str(error).partition(" Its columns are ")[0]) from None
    frame = stored_frame(call.data, raw)
    if not len(frame):
        raise InputError("The data has no rows.")
    read = pd.DataFrame({name: frame.iloc[:, i].array for name, i in raw.positions.items()})
    matches = [_match(lookup, read[lookup.column], call) for lookup in lookups]
    added = _probabilities(matches)
    if taken := [title for title in raw.header if fold_name(title) in added]:
        raise InputError(f"The data already has {listing(taken)}. Rename or remove those columns.")
    if raw.typed_by_hand:
        # A row of empty cells stays so, since every other command passes over it.
        unknown = frame[added[_SOURCE] == "nothing"]
        added.loc[unknown.index[(unknown == "").all(axis=1)], _SOURCE] = None
    chances = added.drop(columns=_SOURCE)
    sources = added[_SOURCE].value_counts()
    paths = paths_among(call.data)
    summary = EstimateSummary(
        data=Table(read, (), {}, path=next(iter(paths), None)).record,
        inputs=tuple(lookup.record for lookup in lookups),
        settings={"max_unmatched": call.max_unmatched, "missing": list(listed_text(call.missing))},
        coverage=tuple(match.coverage for match in matches),
        sources={str(source): int(rows) for source, rows in sources.items() if rows},
        # The mean of a few rows would tell their own estimates.
        shares=chances.mean().where(chances.count() >= FEWEST_ROWS).to_dict(),
        notes=(*raw.notes, *_notes(matches)),
    )
    names = {raw.positions[name] for name, reference, _ in lookups if reference.kind not in AREAS}
    return Estimate(summary, paths, frame, added, raw, names)


@contextmanager
def _about(subject: str) -> Iterator[None]:
    """Say which table or column an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{subject} cannot be used. {error}") from error


def _lookups(factor: str, columns: object, tables: object) -> Iterator[Lookup]:
    """Each table with its column. A column of names can be looked up in several tables."""
    names = column_names(fold_name(factor), columns)
    sources = tables if isinstance(tables, list | tuple) else [] if tables is None else [tables]
    if factor != "place" and sources:
        names *= len(sources)
    if len(names) != len(sources):
        raise InputError(
            f"Name a {factor} table for each {factor} column, and a column for each table."
        )
    for name, source in zip(names, sources, strict=True):
        with _about(" ".join([f"The {factor} table", *(p.name for p in paths_among(source))])):
            reference = read_places(source) if factor == "place" else read_names(source, factor)
        yield Lookup(
            name, reference, *input_record(f"Table of {reference.kind}s", source, reference.sha256)
        )


def _match(lookup: Lookup, values: pd.Series, call: EstimateCall) -> Match:
    """Look a column up. It is refused if so much is not found that the table must be the wrong one."""
    name, reference, record = lookup
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    texts = as_texts(pd.Series(distinct)).str.strip()
    folded, kind = texts.str.casefold(), reference.kind
    gaps = ["", *map(fold_text, (*CELL_ERRORS, *listed_text(call.missing)))]
    blank = folded.isin([*gaps, *BLANKS] if kind in AREAS else gaps).to_numpy()
    with _about(f"Column {quote(name)}"):
        found = reference.find(texts.mask(blank, "").tolist())
    rows, unmatched = np.bincount(codes), (found < 0) & ~blank
    limit = _MOST_UNMATCHED[kind] if call.max_unmatched is None else call.max_unmatched
    # Many rows with one placeholder, or many stray values in a few rows, say nothing of the table.
    lost, given = rows[unmatched].sum(), rows[~blank].sum()
    if lost > limit * given and unmatched.sum() >= max(limit * (~blank).sum(), 10):
        cause = "the same census, since codes change" if kind in AREAS else "the same kind of name"
        raise InputError(
            f"{lost / given:.0%} of the rows' values in column {quote(name)} are not among the "
            f"{kind}s of {record.file or 'its table'}; at most {limit:.0%} were expected. "
            f"Check that both are {kind}s, of {cause}. If so, raise --max-unmatched."
        )
    usable = (found >= 0) & (reference.people[found] > 0)
    if kind in TYPICAL and limit < 1:
        # Most first names are listed as surnames too, so the share that is matched does not tell.
        held = {of: rows @ (usable & np.isin(found, reference.find(TYPICAL[of]))) for of in TYPICAL}
        if held[other := max(held, key=held.__getitem__)] >= 2 * held[kind] + 3:
            raise InputError(
                f"Column {quote(name)} seems to hold {other}s, or full names that start with them. "
                f"Give a column of {kind}s alone. If it is one, give --max-unmatched 1."
            )
    coverage = Coverage(
        column=name,
        kind=kind,
        file=record.file,
        matched=int(rows[usable].sum()),
        unmatched=int(rows[~usable & ~blank].sum()),
        blank=int(rows[blank].sum()),
        like_a_blank=int(rows[usable & folded.isin(BLANKS).to_numpy()].sum()),
    )
    return Match(reference, np.where(usable, found, -1)[codes], coverage)


def _probabilities(matches: Sequence[Match]) -> pd.DataFrame:
    """The columns to add. `estimated_from` is about race, unless only sex is estimated."""
    columns: dict[str, object] = {}
    sources = []
    for groups in (RACES, SEXES):
        if telling := [match for match in matches if groups in match.reference.shares]:
            chances, source = _combined(telling, groups)
            columns |= dict(zip(groups, chances.round(10, out=chances), strict=True))
            sources.append(source)
    return pd.DataFrame(columns | {_SOURCE: sources[0]}, copy=False)


def _combined(
    matches: Sequence[Match], groups: tuple[str, ...]
) -> tuple[np.ndarray, pd.Categorical]:
    """Shape (groups, rows), with NaN where nothing is known; and what each row's came from.

    A row's first factor gives P(group | it), and each further one multiplies that by P(it | group).
    Of several tables for one factor, a row takes the first that leaves some group a chance.
    """
    count = len(matches[0].rows)
    chances = np.ones((len(groups), count))
    kinds = list(dict.fromkeys(match.reference.kind for match in matches))
    used = np.zeros(count, np.int8)  # A bit for each of the kinds.
    for reference, rows, _ in matches:
        rivals = AREAS if reference.kind in AREAS else [reference.kind]
        settled = sum(1 << bit for bit, kind in enumerate(kinds) if kind in rivals)
        shares = reference.shares[groups].T
        totals = (shares @ reference.people).clip(1)
        product = shares.take(rows, axis=1)
        product *= chances
        np.divide(product, totals[:, None], out=product, where=used > 0)
        taken = (rows >= 0) & (used & settled == 0) & product.any(axis=0)
        np.copyto(chances, product, where=taken)
        used[taken] |= 1 << kinds.index(reference.kind)
    chances /= np.where(used > 0, chances.sum(axis=0), np.nan)
    labels = [
        " + ".join(kind for bit, kind in enumerate(kinds) if bits >> bit & 1) or "nothing"
        for bits in range(1 << len(kinds))
    ]
    return chances, pd.Categorical.from_codes(used, labels)


def _notes(matches: Sequence[Match]) -> Iterator[Text]:
    for reference, _, _ in matches:
        if reference.kind in AREAS and reference.people.sum() < _ADULTS_IN_THE_NATION:
            yield say(
                "The table of {}s holds {:,.0f} adults. Shares by name are national, so the method "
                "needs the whole nation's areas, even for people who all live in one state.",
                public(reference.kind),
                reference.people.sum(),
            )
