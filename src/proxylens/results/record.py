"""What all kinds of result have in common: what they were made from, and when."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from proxylens.files import FileRecord, data_hash, data_name, paths_among, read_text
from proxylens.privacy import Census, Private, Public
from proxylens.text import Label, Text, public, say

FORMAT_VERSION = 1
POLICY = "Policy"
Verdict = Literal["found", "inconclusive", "none_found"]
Json = None | bool | int | float | str | list["Json"] | dict[str, "Json"]


class Stored(Enum):
    """How a field stands in JSON and in a DataFrame, if not simply under its name."""

    INLINE = "Its own fields stand among those of its row."
    OCCASIONAL = "It is left out if it is None; in a table, if it is None in every row."


T = TypeVar("T")
Inline = Annotated[T, Stored.INLINE]
Occasional = Annotated[T, Stored.OCCASIONAL]


@dataclass(frozen=True)
class Scope:
    """The rows and the decision that a figure is about: by default all rows, at the one threshold."""

    segment: Public[Label | None] = None
    threshold: Public[float | None] = None
    """Only where there are several."""
    segmented: Public[bool] = False
    """Whether its table has a column `segment`, which is then blank for all rows together."""
    stage: Public[str | None] = None
    """One stage of a funnel. None from start to end."""


def scope_text(scope: Scope) -> Text:
    """Words that follow a claim about one segment, stage or threshold."""
    if scope.stage is not None:
        return say(" at the {} stage", public(scope.stage))
    text = Text() if scope.segment is None else say(" in the segment {}", public(scope.segment))
    if scope.threshold is None:
        return text
    return say("{} at the threshold {:g}", text, scope.threshold)


@dataclass(frozen=True, kw_only=True)
class DataRecord:
    file: Public[str | None]
    rows: Public[int]
    sha256: Public[str]


@dataclass(frozen=True, kw_only=True)
class InputFile:
    """Something beside the model and the data that a result's figures rest on."""

    role: Public[str]
    """As a report names it, such as "Test table"."""
    file: Public[str | None]
    """None for what was given in memory."""
    sha256: Public[str | None]
    text: Public[Occasional[str | None]] = None
    """All of a file that the record quotes, as it does a policy."""
    path: Private[Path | None] = None
    """So that no report is written over it."""


def input_record(role: str, given: object, sha256: str | None = None) -> tuple[InputFile, ...]:
    """For `Summary.inputs`: one entry, or none if nothing was `given`.

    A file, folder or pattern is fingerprinted here. What is in memory has only the `sha256` that is passed.
    """
    for path in paths_among(given):
        digest = sha256 or data_hash(path)
        return (InputFile(role=role, file=data_name(path), sha256=digest, path=path),)
    return () if given is None else (InputFile(role=role, file=None, sha256=sha256),)


def policy_record(policy: object) -> tuple[InputFile, ...]:
    """As `input_record`, with the whole text of a file."""
    return tuple(
        replace(entry, text=read_text(entry.path, "policy file") if entry.path else None)
        for entry in input_record(POLICY, policy)
    )


@dataclass(frozen=True, kw_only=True)
class LeftOut:
    reason: Public[Text]
    rows: Public[int]


@dataclass(frozen=True, kw_only=True)
class RowAccount:
    """What became of every row."""

    read: Public[int]
    used: Public[int]
    left_out: Public[tuple[LeftOut, ...]]


@dataclass(frozen=True, kw_only=True)
class Stamp:
    """When a result was made, and with what."""

    format_version: Public[int]
    proxylens_version: Public[str]
    versions: Public[Mapping[str, str]]
    created: Public[str | None]
    """None in a file from before 0.4.0."""
    synthetic: Public[Occasional[bool | None]] = None
    """True for the demonstration."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    """All that one result holds. `report.disclosure` gives the copy that may be shown."""

    stamp: Public[Inline[Stamp | None]] = None
    """None in a result that is a part of another."""
    inputs: Public[tuple[InputFile, ...]] = ()
    """Those of a repair or a search are beside the ones that its audit `before` lists."""
    older_rules: Private[bool] = False
    """Before 0.5.0, ratios and gaps had different references, and a failure could stand under status 0."""
    census: Private[Census] = Census()


@dataclass(frozen=True, kw_only=True)
class WritingSummary(Summary):
    """That of a command which can write a new model or table."""

    written: Public[FileRecord | None] = None
    written_times: Public[Occasional[FileRecord | None]] = None
    """The second file of a price of two models."""
