"""The policy file: the options of a review, and the proxies and ratios that a person has accepted."""

import datetime
import json
import tomllib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, get_args

from proxylens.errors import InputError, check_share, listing, quote, suggestion
from proxylens.files import PathLike, paths_among, read_text, write_whole
from proxylens.options import AuditCall, ImpactCall, Preset, marked
from proxylens.options import column_names as names_in
from proxylens.text import Label, Text, column_names, public, say

FORMAT_VERSION = 1
_KEYS = ("format_version", "epsilon", "delta", "review", "document", "accept", "floor")
_REVIEW_TYPES = marked("reviewed", AuditCall, ImpactCall)


@dataclass(frozen=True, kw_only=True)
class Approval:
    """What a person has decided about an attribute. The fields are the keys in the file."""

    protected: str
    reason: str
    reviewer: str | None = None
    expires: datetime.date | None = None
    """The last day on which it holds."""

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires < datetime.date.today()


@dataclass(frozen=True, kw_only=True)
class Floor(Approval):
    """The least ratio that was approved for a group."""

    group: Label
    reference: Label | None = None
    ratio: float


@dataclass(frozen=True, kw_only=True)
class Acceptance(Approval):
    """An acceptance of some columns, or of one piece."""

    columns: tuple[str, ...] = ()
    id: str | None = None
    direct: bool = False
    """Whether it also accepts columns from which the attribute itself is read."""
    proxies: bool = False
    """Whether it also accepts every proxy for the attribute, and the drivers of its ratios."""
    while_: str | None = None
    """With "predicts", it lapses once a column stands in for the group, or is unsupported."""

    @property
    def subject(self) -> Text:
        return column_names(self.columns) if self.columns else say("piece {}", public(self.id))


@dataclass(frozen=True)
class MemoWords:
    """The [document] table: what a reviewer has to say, which no figure depends on."""

    title: str = ""
    owner: str = ""
    scope: str = ""
    conclusion: str = ""


@dataclass(frozen=True)
class Policy:
    entries: tuple[Acceptance, ...] = ()
    epsilon: float | None = None
    delta: float | None = None
    review: Mapping[str, object] = field(default_factory=dict)
    floors: tuple[Floor, ...] = ()
    document: MemoWords = field(default=MemoWords(), compare=False)


def read_policy(path: PathLike) -> Policy:
    return parse_policy(read_text(path, "policy file"), f"the policy file {path}")


def preset_file(name: object) -> Path:
    """A preset is a policy file that comes with proxylens."""
    if name not in get_args(Preset):
        raise InputError(f"preset={quote(name)} is not one of {listing(get_args(Preset))}.")
    return Path(__file__).with_name(f"{name}.toml")


def reviewed(given: Mapping[str, object], taken: Iterable[str]) -> dict[str, object]:
    """The `given` options, over those of their policy file and then of their preset that are `taken`.

    An option that is None was not given.
    """
    given = {name: value for name, value in given.items() if value is not None}
    files, names = paths_among(given.get("policy")), {*taken, *given}
    stored = read_policy(files[0]).review if files else {}
    if (preset := given.get("preset", stored.get("preset"))) is not None:
        stored = _overridden(read_policy(preset_file(preset)).review, stored)
    return {name: value for name, value in _overridden(stored, given).items() if name in names}


def _overridden(under: Mapping[str, object], over: Mapping[str, object]) -> dict[str, object]:
    """Both sets of options, without what those `under` say of columns that those `over` replace."""
    kept, both = dict(under), {**under, **over}
    if "label" in under and both["label"] != under["label"]:
        kept.pop("label_favorable", None)
    if over.keys() & {"decision", "stages"}:
        kept = {name: value for name, value in kept.items() if name not in ("decision", "stages")}
    if "protected" in over and isinstance(references := under.get("reference"), dict):
        compared = names_in("protected", over["protected"])
        kept["reference"] = {name: references[name] for name in compared if name in references}
    if over.keys() & {"controls", "score_controls"}:
        used = {c for key in ("controls", "score_controls") for c in names_in(key, both.get(key))}
        for key in under.keys() & {"numeric_controls", "categorical_controls"}:
            kept[key] = [name for name in names_in(key, under[key]) if name in used]
    if isinstance(old := under.get("groups"), dict) and isinstance(new := over.get("groups"), dict):
        return {**kept, **over, "groups": old | new}
    return {**kept, **over}


def unused_notes(policy: object, unused: Iterable[str]) -> list[Text]:
    """A note on those of the `unused` options that a policy file sets under [review]."""
    reviews = [read_policy(file).review for file in paths_among(policy)]
    names = [key for review in reviews for key in unused if key in review]
    if not names:
        return []
    return [say("This result makes no use of the policy's {}.", public(listing(names)))]


def parse_policy(text: str, where: str) -> Policy:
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
    entries, floors = document.get("accept", []), document.get("floor", [])
    for noun, key, tables in (("acceptance", "accept", entries), ("floor", "floor", floors)):
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            raise InputError(f"In {where}, each {noun} must start with the line [[{key}]].")
    return Policy(
        tuple(_entry(entry, f"entry {i} of {where}") for i, entry in enumerate(entries, 1)),
        document.get("epsilon"),
        document.get("delta"),
        _review(document.get("review", {}), where),
        tuple(_floor(floor, f"floor {i} of {where}") for i, floor in enumerate(floors, 1)),
        _memo_words(document.get("document", {}), where),
    )


def _memo_words(table: object, where: str) -> MemoWords:
    if not isinstance(table, dict):
        raise InputError(f"In {where}, the document's words must follow the line [document].")
    _check_keys(table, vars(MemoWords()), f"the [document] table of {where}")
    for key, value in table.items():
        if not isinstance(value, str):
            raise InputError(f"In {where}, the document's {key} must be text in quotes.")
    return MemoWords(**table)


def _review(table: object, where: str) -> dict[str, object]:
    if not isinstance(table, dict):
        raise InputError(f"In {where}, the review's options must follow the line [review].")
    _check_keys(table, _REVIEW_TYPES, f"the [review] table of {where}")
    for key, value in table.items():
        if _REVIEW_TYPES[key] == str | None and not isinstance(value, str):
            raise InputError(
                f"In {where}, {key} must be the name of one column or outcome, in quotes."
            )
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
        elif key in vars(MemoWords()):
            hint = " It belongs under [document]."
        raise InputError(
            f"Unknown key {quote(key)} in {where}.{hint or f' The keys are {listing(known)}.'}"
        )


def _approval(table: dict[str, Any], kind: type[Approval], where: str) -> dict[str, Any]:
    """The table, with its keys and texts checked and its date read."""
    _check_keys(table, [key.name.rstrip("_") for key in fields(kind)], where)
    for key in ("protected", "reason", *(table.keys() & {"id", "reviewer"})):
        if not isinstance(table.get(key), str) or not table[key].strip():
            raise InputError(f"In {where}, {key} must be given, as text in quotes.")
    if "expires" not in table:
        return table
    return table | {"expires": read_date(table["expires"], f"In {where}, expires")}


def _floor(floor: dict[str, Any], where: str) -> Floor:
    floor = _approval(floor, Floor, where)
    for key in ("group", *(floor.keys() & {"reference"})):
        if not isinstance(floor.get(key), Label):
            raise InputError(f'In {where}, {key} must name one group, as in {key} = "Black".')
    if type(floor.get("ratio")) not in (int, float) or not 0 < floor["ratio"] <= 1:
        raise InputError(f"In {where}, ratio must be a number above 0 and at most 1, such as 0.7.")
    return replace(Floor(**floor), ratio=float(floor["ratio"]))


def _entry(entry: dict[str, Any], where: str) -> Acceptance:
    """One [[accept]] table, checked."""
    entry = _approval(entry, Acceptance, where)
    if ("columns" in entry) == ("id" in entry):
        raise InputError(f"In {where}, give either columns or id.")
    columns = entry.get("columns", [])
    columns = [columns] if isinstance(columns, str) else columns
    names = isinstance(columns, list) and all(isinstance(name, str) for name in columns)
    if not names or not (columns or "id" in entry):
        raise InputError(f'In {where}, columns must be a list of names, such as ["hours"].')
    direct = entry.get("direct", False)
    if not isinstance(direct, bool) or (direct and not columns):
        raise InputError(f"In {where}, direct must be true or false, and goes with columns.")
    proxies = entry.get("proxies", False)
    if not isinstance(proxies, bool) or (proxies and not direct):
        raise InputError(
            f"In {where}, proxies must be true or false, and goes with direct = true: only an "
            "attribute that the model may read can have all of its proxies accepted."
        )
    if "while" in entry and (entry["while"] != "predicts" or direct or not columns):
        raise InputError(
            f'In {where}, while can only be "predicts". It goes with columns, and not with direct.'
        )
    named = {"while_" if key == "while" else key: value for key, value in entry.items()}
    return replace(Acceptance(**named), columns=tuple(columns))


def read_date(value: str | datetime.date, name: str) -> datetime.date:
    try:
        written = value if isinstance(value, str) else value.isoformat()
        return datetime.datetime.fromisoformat(written).date()
    except (ValueError, AttributeError):
        raise InputError(
            f"{name} is {quote(value)}. Write it as year-month-day: 2027-12-31."
        ) from None


def _toml(value: object) -> str:
    if isinstance(value, datetime.date):
        return str(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def entry_text(entry: Approval) -> str:
    """As a policy file holds it."""
    given = [key.name for key in fields(entry) if getattr(entry, key.name) != key.default]
    given.sort(key=lambda name: name in ("reason", "reviewer", "expires"))
    lines = [f"{name.rstrip('_')} = {_toml(getattr(entry, name))}" for name in given]
    return "\n".join(["[[floor]]" if isinstance(entry, Floor) else "[[accept]]", *lines])


def append_entry(path: PathLike, entry: Approval, inputs: Iterable[PathLike] = ()) -> None:
    """Add an entry, and leave what the file holds, comments included, as it is."""
    exists = Path(path).exists()
    old = read_text(path, "policy file") if exists else f"format_version = {FORMAT_VERSION}\n"
    addition = ("" if old.endswith("\n") else "\n") + f"\n{entry_text(entry)}\n"
    parse_policy(old + addition, f"the policy file {path} with the new entry")
    stored = Path(path).read_bytes() if exists else old.encode()
    line_end = "\r\n" if b"\r\n" in stored else "\n"
    write_whole(path, stored + addition.replace("\n", line_end).encode(), inputs)
