"""The parts of a report, and its colour. A view makes these, and the terminal and the page draw them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass, replace
from typing import Literal, TypeAlias, TypeVar, cast

Tone = Literal["fails", "caution", "earlier", "plain", "passes"]
"""Red, amber, dark grey, no colour and green.

What is `earlier` failed in a model that has been replaced. Only a banner `passes`: see `settled`.
"""
_FIGURE = re.compile(r"(?:[-+<\d.,%e ]|to|at|about|under|over|withheld|undefined)*+")
T = TypeVar("T")
VERDICTS: dict[str, tuple[Tone, str]] = {
    "found": ("fails", "FOUND"),
    "none_found": ("passes", "NONE FOUND"),
    "inconclusive": ("caution", "INCONCLUSIVE"),
}
_GRAVEST_FIRST: tuple[Tone, ...] = ("fails", "caution", "earlier", "plain", "passes")
_BUT = {"fails": ", BUT A CHECK FAILS", "caution": ", WITH CAUTIONS"}
_SEE = {"fails": "For what fails, see: ", "caution": "For the cautions, see: "}


@dataclass(frozen=True)
class Status:
    """A judgement in a word or two. Whatever fails or is in doubt must be shown with one."""

    text: str
    tone: Tone = "plain"


CAUTION, FAILS = Status("Caution", "caution"), Status("Fails", "fails")
IN_DOUBT = Status("In doubt", "caution")


@dataclass(frozen=True)
class Link:
    text: str
    anchor: str
    """Of a section, a finding or a table's row in the same report."""


@dataclass(frozen=True)
class Scale:
    """What the bars of one chart share."""

    low: float
    high: float
    limit: float | None = None
    """Drawn as a dashed line."""


@dataclass(frozen=True)
class Bar:
    """A figure in a table, drawn from zero. A terminal shows only its `text`."""

    text: str
    value: float
    scale: Scale
    tone: Tone = "plain"
    interval: tuple[float, float] | None = None
    other: float | None = None
    """A second figure, such as the earlier one, drawn as a ring."""


@dataclass(frozen=True)
class Lines:
    """Statements that a page sets one under another."""

    items: Sequence[Words]


Words: TypeAlias = "str | Status | Link | Lines | Sequence[Words]"
"""Text that is never read as markup. A sequence runs on, with nothing between its items."""
Cell: TypeAlias = "Words | Bar"
Record: TypeAlias = Mapping[str, Cell]
"""A table's row, by the titles of its columns."""


@dataclass(frozen=True)
class Paragraph:
    words: Words
    status: Status | None = None
    """Goes before the words."""
    quiet: bool = False
    in_memo: bool = False
    """Whether a memo has it although it is no alarm."""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[Words | Bullets]
    """A list among them belongs to the item before it."""


@dataclass(frozen=True)
class Code:
    """Rule text, a file, or a command to copy."""

    text: str
    copy: bool = False
    whole_file: bool = False

    @property
    def lines(self) -> list[str]:
        """Anywhere but in a file, a line break is spelt out, as other control characters are."""
        return self.text.rstrip().expandtabs().split("\n") if self.whole_file else [self.text]


@dataclass(frozen=True)
class Grid:
    """A table in a report. Its most important columns come first."""

    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    """A row with one cell is the title of those that follow."""
    main: int = 3
    """How many columns stay side by side on a narrow screen. The others go below them."""
    title: str = ""
    note: str = ""
    anchors: Sequence[str | None] = ()
    """One for each row, if links lead to them."""
    in_memo: bool = False
    """Whether a memo has all of it. Of any other table, it has the rows that fail or are in doubt."""

    @classmethod
    def of(
        cls, records: Sequence[Record | str], main: int = 3, title: str = "", note: str = ""
    ) -> Grid:
        """A string is the title of the rows after it. Past the `main` columns, a blank one is left out."""
        full = [record for record in records if not isinstance(record, str)]
        names = list(dict.fromkeys(name for record in full for name in record))
        filled = {name for record in full for name in record if record[name] not in ("", "-")}
        header = names[:main] + [name for name in names[main:] if name in filled]
        rows = [
            [record] if isinstance(record, str) else [record.get(name, "") for name in header]
            for record in records
        ]
        return cls(header, rows, main, title, note)

    @property
    def figures(self) -> list[bool]:
        """For each column, whether it holds only figures, which line up on the right."""
        full = [cells for cells in self.rows if len(cells) > 1]
        return [
            bool(i) and all(_FIGURE.fullmatch(text_of(cells[i])) for cells in full)
            for i in range(len(self.header))
        ]


@dataclass(frozen=True)
class Facts:
    """Names and their values, or questions and their answers."""

    pairs: Sequence[tuple[Words, Words]]


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    label: str = ""
    description: str = ""
    """What a screen reader says."""
    anchor: str | None = None
    tone: Tone = "plain"
    style: Literal["ordinary", "chosen", "excluded", "faint"] = "ordinary"


@dataclass(frozen=True)
class Axis:
    title: str
    values: Sequence[float] = ()
    """Values that it must reach, beside those of the points."""
    limit: float | None = None
    names: Sequence[str] = ()
    """For an axis of periods, the names of the positions 0, 1 and so on."""
    percent: bool = False


@dataclass(frozen=True)
class Plot:
    """Drawn on a page only. Its figures are in a table or a finding too."""

    points: Sequence[Point]
    x: Axis
    y: Axis
    title: str = ""
    note: str = ""


@dataclass(frozen=True)
class Curves:
    """A small plot for each line, so that no line has to be known by its colour."""

    lines: Sequence[tuple[str, Sequence[Point]]]
    """The name and the points of each."""
    x: Axis
    y: Axis
    note: str

    @property
    def plots(self) -> list[Plot]:
        """All reach as high and as low, so that they can be compared."""
        heights = [point.y for _, points in self.lines for point in points]
        y = replace(self.y, values=[*self.y.values, *heights])
        return [Plot(points, self.x, y, name) for name, points in self.lines]


@dataclass(frozen=True)
class Card:
    """One finding."""

    number: int
    anchor: str
    title: str
    status: Status
    parts: Sequence[Part]


@dataclass(frozen=True)
class OnPage:
    """Parts that are too long for a terminal."""

    parts: Sequence[Part]
    fold: str | None = None
    """If given, they are folded under these words. In print, every fold is open."""
    instead: str | None = None
    """What a terminal says in their place."""


@dataclass(frozen=True)
class Banner:
    tone: Tone
    label: str
    sentences: Sequence[Words]


_Toned = Status | Bar | Point | Banner
Part: TypeAlias = (
    Banner | Paragraph | Heading | Bullets | Code | Grid | Facts | Plot | Curves | Card | OnPage
)


@dataclass(frozen=True)
class Section:
    anchor: str
    title: str
    parts: Sequence[Part]
    answer: Words | None = None
    """A short answer to the title's question, for the first screen."""
    page_only: bool = False
    in_memo: bool = False
    """Whether a memo has all of it. Of any other section, see `memo.py`."""

    @property
    def link(self) -> Link:
        return Link(self.title, self.anchor)

    @classmethod
    def under(cls, question: Link, parts: Iterable[Part], answer: Words | None = None) -> Section:
        """For a question that several kinds of report ask."""
        return cls(question.anchor, question.text, list(parts), answer)


@dataclass(frozen=True)
class Report:
    """The first screen has the banner, the `answers` and the `glance`."""

    title: str
    banner: Banner
    glance: Sequence[Part]
    """The leading chart, which a terminal leaves to the sections."""
    sections: Sequence[Section]
    subject: str = ""
    """The model and the data."""
    date: str | None = None
    notice: str | None = None
    """What a reader must know before anything else."""

    @property
    def answers(self) -> list[tuple[Link, Words]]:
        """A reader's questions, each linked to its section, with a short answer."""
        return [(section.link, section.answer) for section in self.sections if section.answer]


def spaced(sentences: Iterable[Words | None], gap: str = " ") -> list[Words]:
    """Those that say anything, run together."""
    return [words for sentence in sentences if sentence for words in (gap, sentence)][1:]


def text_of(cell: Cell) -> str:
    if isinstance(cell, Status | Link | Bar):
        return cell.text
    if isinstance(cell, Lines):
        return text_of(spaced(cell.items))
    return cell if isinstance(cell, str) else "".join(map(text_of, cell))


def gravest(tones: Iterable[Tone]) -> Tone:
    return min(tones, key=_GRAVEST_FIRST.index, default="passes")


def settled(report: Report) -> Report:
    """With a banner that is as grave as anything below it, and that then says where to look.

    It is green only when nothing else in the report fails or is in doubt. Every report passes through
    here, so a view only has to mark each failure where it shows it.
    """
    banner = report.banner
    tone = gravest([banner.tone, *alarms([report.glance, report.sections])])
    if tone == banner.tone:
        return report
    places = [section.link for section in report.sections if tone in alarms(section)]
    sentences = [*banner.sentences, *([[_SEE[tone], spaced(places, " · ")]] if places else [])]
    label = banner.label + (_BUT[tone] if banner.tone in ("passes", "plain") else "")
    return replace(report, banner=Banner(tone, label, sentences))


def mapped(part: T, change: Callable[[object], object]) -> T:
    """A copy in which `change` has replaced each part, at any depth."""
    if isinstance(part, list | tuple):
        return type(part)(mapped(item, change) for item in part)
    if not is_dataclass(part) or isinstance(part, type):
        return part
    inner = {name: mapped(value, change) for name, value in vars(part).items()}
    return cast(T, change(replace(part, **inner)))


def inside(part: object) -> Iterator[object]:
    """The part, and those that it holds at any depth."""
    if isinstance(part, list | tuple):
        for item in part:
            yield from inside(item)
    elif is_dataclass(part):
        yield part
        yield from inside(list(vars(part).values()))


def calmed(part: T) -> T:
    """Without red or amber: for what was true of a model that has since been replaced."""

    def grey(inner: object) -> object:
        if isinstance(inner, _Toned) and alarms(inner):
            return replace(inner, tone="earlier")
        return inner

    return mapped(part, grey)


def alarms(part: object) -> list[Tone]:
    """The tone of everything in a part that fails or is in doubt."""
    tones = (inner.tone for inner in inside(part) if isinstance(inner, _Toned))
    return [tone for tone in tones if tone in _BUT]
