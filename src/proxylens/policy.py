"""The policy file: the options of a review, and which proxies a person has accepted, and why."""

import datetime
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from proxylens.errors import InputError, check_share, listing, quote, suggestion
from proxylens.files import PathLike, paths_among, read_text, write_whole
from proxylens.options import AuditCall, ImpactCall, marked
from proxylens.text import Text, column_names, public, say

FORMAT_VERSION = 1
_KEYS = ("format_version", "epsilon", "delta", "review", "accept")
_ENTRY_KEYS = ("columns", "id", "protected", "reason", "reviewer", "expires", "direct")
_REVIEW_TYPES = marked("reviewed", AuditCall, ImpactCall)


@dataclass(frozen=True)
class Acceptance:
    protected: str
    reason: str
    columns: tuple[str, ...] = ()
    id: str | None = None
    reviewer: str | None = None
    expires: datetime.date | None = None
    """The last day on which the entry holds."""
    direct: bool = False
    """Whether it also accepts columns from which the attribute itself is read."""

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires < datetime.date.today()

    @property
    def subject(self) -> Text:
        return column_names(self.columns) if self.columns else say("piece {}", public(self.id))


@dataclass(frozen=True)
class Policy:
    entries: tuple[Acceptance, ...] = ()
    epsilon: float | None = None
    delta: float | None = None
    review: Mapping[str, object] = field(default_factory=dict)


def read_policy(path: PathLike) -> Policy:
    return _parse(read_text(path, "policy file"), f"the policy file {path}")


def reviewed(given: Mapping[str, object], taken: Iterable[str]) -> dict[str, object]:
    """The `given` options, over those in their policy file's [review] table that are `taken`.

    An option that is None was not given.
    """
    files, names = paths_among(given.get("policy")), set(taken)
    stored = read_policy(files[0]).review if files else {}
    applying = {name: value for name, value in stored.items() if name in names}
    if "label" in applying and given.get("label") not in (None, applying["label"]):
        # It tells the direction of another column.
        applying.pop("label_favorable", None)
    return applying | {name: value for name, value in given.items() if value is not None}


def unused_notes(policy: object, unused: Iterable[str]) -> list[Text]:
    """A note on those of the `unused` options that a policy file sets under [review]."""
    names = [
        key for file in paths_among(policy) for key in unused if key in read_policy(file).review
    ]
    return (
        [say("This result makes no use of the policy's {}.", public(listing(names)))]
        if names
        else []
    )


def _parse(text: str, where: str) -> Policy:
    """A policy file's text, checked. `where` names the file in errors."""
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"Cannot read {where}: {error}.") from error
    if document.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"A later proxylens wrote {where}. Upgrade to read it.")
    _check_keys(document, _KEYS, where)
    for key in ("epsilon", "delta"):
        if key in document:
            check_share(f"In {where}, {key}", document[key])
    entries = document.get("accept", [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise InputError(f"In {where}, each acceptance must start with the line [[accept]].")
    return Policy(
        tuple(_entry(entry, f"entry {i} of {where}") for i, entry in enumerate(entries, 1)),
        document.get("epsilon"),
        document.get("delta"),
        _review(document.get("review", {}), where),
    )


def _review(table: object, where: str) -> dict[str, object]:
    if not isinstance(table, dict):
        raise InputError(f"In {where}, the review's options must follow the line [review].")
    _check_keys(table, _REVIEW_TYPES, f"the [review] table of {where}")
    for key, value in table.items():
        if _REVIEW_TYPES[key] == str | None and not isinstance(value, str):
            raise InputError(f"In {where}, {key} must be the name of one column, in quotes.")
        if _REVIEW_TYPES[key] is bool and not isinstance(value, bool):
            raise InputError(f"In {where}, {key} must be true or false, without quotes.")
    return table


def _check_keys(table: Mapping[str, object], known: Collection[str], where: str) -> None:
    for key in table.keys() - set(known):
        hint = suggestion(key, known)
        if key in _KEYS:
            hint = " It belongs above [review] and above the first [[accept]]."
        elif key in _REVIEW_TYPES:
            hint = " It belongs under [review]."
        raise InputError(
            f"Unknown key {quote(key)} in {where}.{hint or f' The keys are {listing(known)}.'}"
        )


def _entry(entry: dict[str, Any], where: str) -> Acceptance:
    """One [[accept]] table, checked."""
    _check_keys(entry, _ENTRY_KEYS, where)
    if ("columns" in entry) == ("id" in entry):
        raise InputError(f"In {where}, give either columns or id.")
    columns = entry.get("columns", [])
    columns = [columns] if isinstance(columns, str) else columns
    names = isinstance(columns, list) and all(isinstance(name, str) for name in columns)
    if not names or not (columns or "id" in entry):
        raise InputError(f'In {where}, columns must be a list of names, such as ["hours"].')
    for key in ("protected", "reason", *(entry.keys() & {"id", "reviewer"})):
        if not isinstance(entry.get(key), str) or not entry[key].strip():
            raise InputError(f"In {where}, {key} must be given, as text in quotes.")
    direct = entry.get("direct", False)
    if not isinstance(direct, bool) or (direct and not columns):
        raise InputError(f"In {where}, direct must be true or false, and goes with columns.")
    return Acceptance(
        entry["protected"],
        entry["reason"],
        tuple(columns),
        entry.get("id"),
        entry.get("reviewer"),
        read_date(entry["expires"], f"In {where}, expires") if "expires" in entry else None,
        direct,
    )


def read_date(value: str | datetime.date, name: str) -> datetime.date:
    try:
        return datetime.datetime.fromisoformat(
            value if isinstance(value, str) else value.isoformat()
        ).date()
    except (ValueError, AttributeError):
        raise InputError(
            f"{name} is {quote(value)}. Write it as year-month-day: 2027-12-31."
        ) from None


def _toml_text(text: str) -> str:
    return quote(text).replace("\x7f", "\\u007f")


def append_entry(path: PathLike, entry: Acceptance, inputs: Iterable[PathLike] = ()) -> None:
    """Add an entry, and leave what the file holds, comments included, as it is."""
    exists = Path(path).exists()
    old = read_text(path, "policy file") if exists else f"format_version = {FORMAT_VERSION}\n"
    lines = ["", "[[accept]]"]
    lines += [f"columns = [{', '.join(map(_toml_text, entry.columns))}]"] if entry.columns else []
    texts = {
        "id": entry.id,
        "protected": entry.protected,
        "reason": entry.reason,
        "reviewer": entry.reviewer,
    }
    lines += [f"{key} = {_toml_text(text)}" for key, text in texts.items() if text]
    lines += [f"expires = {entry.expires}"] if entry.expires else []
    addition = ("" if old.endswith("\n") else "\n") + "\n".join(lines) + "\n"
    _parse(old + addition, f"the policy file {path} with the new entry")
    stored = Path(path).read_bytes() if exists else old.encode()
    write_whole(
        path,
        stored + addition.replace("\n", "\r\n" if b"\r\n" in stored else "\n").encode(),
        inputs,
    )
