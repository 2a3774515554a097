"""The parts of a report. A view turns a summary into these, and each medium draws them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from proxylens.report.words import Summary, plural

VERDICTS = {"found": "FOUND", "none_found": "NONE FOUND", "inconclusive": "INCONCLUSIVE"}


@dataclass(frozen=True)
class Banner:
    verdict: str
    """One of `VERDICTS`, or "neutral", which sets the colour."""
    label: str
    text: str


@dataclass(frozen=True)
class Heading:
    text: str
    page_only: bool = False


@dataclass(frozen=True)
class Paragraph:
    text: str | list[str]
    """A list has an item for each line. No text can break a line itself."""
    quiet: bool = False

    @property
    def lines(self) -> list[str]:
        return [self.text] if isinstance(self.text, str) else self.text


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Finding:
    number: int
    code: str
    """The piece, as rule text."""
    claim: str
    """Continues the sentence that `code` starts."""
    sentences: Sequence[str]
    figures: str


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: int = 1
    """How many columns hold words; the rest hold figures."""


@dataclass(frozen=True)
class Chart:
    """Drawn on a page only. Its figures are in a `Grid` or a `Finding` too."""

    kind: str
    caption: str
    rows: Sequence[dict[str, Any]]
    settings: dict[str, Any] = field(default_factory=dict)


Part = Banner | Heading | Paragraph | Bullets | Finding | Grid | Chart


def notes_of(summary: Summary) -> list[Part]:
    return [Heading("Notes"), Bullets(summary["notes"])] if summary["notes"] else []


def data_line(data: Summary) -> str:
    return f"Data: {data['file'] + ', ' if data['file'] else ''}{plural(data['rows'], 'row')}."
