"""Reports and progress in a terminal."""

import io
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from rich import box
from rich.console import Console, Group, JustifyMethod, RenderableType
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.styled import Styled
from rich.table import Table
from rich.text import Text

from proxylens.errors import visible
from proxylens.report import parts

_COLOURS = {"fails": "red", "passes": "green", "caution": "yellow", "earlier": "", "plain": ""}


def text(words: str, style: str = "") -> Text:
    """Words shown as they are: never markup, control codes or a line break."""
    return Text(visible(words), style)


def _hanging(rows: Iterable[tuple[str, RenderableType]]) -> Table:
    table = Table.grid(padding=(0, 1))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for mark, body in rows:
        table.add_row(mark, body)
    return table


def _words(words: parts.Cell) -> Text:
    if isinstance(words, parts.Status):
        return text(words.text, _COLOURS[words.tone])
    if isinstance(words, parts.Lines):
        return _words(parts.spaced(words.items))
    if isinstance(words, str | parts.Link | parts.Bar):
        return text(parts.text_of(words))
    return Text().join(map(_words, words))


def _table(part: parts.Grid) -> Iterator[RenderableType]:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, (title, is_figure) in enumerate(zip(part.header, part.figures, strict=True)):
        # A name such as Amer-Indian-Eskimo has no space to break at.
        names = (parts.text_of(row[0]) for row in part.rows if not position)
        longest = max((len(word) for name in names for word in name.split()), default=0)
        side: JustifyMethod = "right" if is_figure else "left"
        table.add_column(text(title), justify=side, overflow="fold", min_width=min(longest, 24))
    for row in part.rows:
        table.add_row(*map(_words, row), style="bold" if len(row) == 1 else None)
    yield Text()
    if part.title:
        yield text(part.title, "bold")
    yield table
    if part.note:
        yield text(part.note, "dim")


def _draw(part: parts.Part) -> Iterator[RenderableType]:
    """Plots, and what is `OnPage`, are left to the page."""
    match part:
        case parts.Banner():
            label = text(f"{part.label}: ", f"bold {_COLOURS[part.tone] or 'blue'}")
            yield label + Text("\n").join(map(_words, part.sentences))
        case parts.Heading():
            yield Text("\n") + text(part.text, "bold")
        case parts.Paragraph():
            words = _words(parts.spaced([part.status, part.words], ": "))
            yield Styled(words, "dim" if part.quiet else "")
        case parts.Bullets():
            yield _hanging(
                ("", Group(*_draw(item)))
                if isinstance(item, parts.Bullets)
                else ("-", _words(item))
                for item in part.items
            )
        case parts.Code():
            yield from (text(line, "cyan") for line in part.lines)
        case parts.Facts():
            yield from (_words(name) + " " + _words(value) for name, value in part.pairs)
        case parts.Grid():
            yield from _table(part)
        case parts.Card():
            title = text(f"{part.title}. ", "cyan") + _words(["(", part.status, ")"])
            body = (drawn for inner in part.parts for drawn in _draw(inner))
            yield _hanging([(f"{part.number}.", Group(title, *body))])
        case parts.OnPage(instead=str(instead)):
            yield text(instead, "dim")


def _draw_report(report: parts.Report) -> Iterator[RenderableType]:
    """The banner, the short answers, and then each section that a terminal shows."""
    yield from _draw(report.banner)
    yield from (text(line, "dim") for line in (report.notice, report.subject) if line)
    yield Text()
    for question, answer in report.answers:
        yield Text().join([text(question.text, "bold"), text(" "), _words(answer)])
    answered = [parts.Paragraph(answer) for _, answer in report.answers]
    for section in report.sections:
        # A page repeats a short answer in its section, which can be several screens away.
        drawn = [line for part in section.parts if part not in answered for line in _draw(part)]
        if drawn and not section.page_only:
            yield from (Text("\n") + text(f"== {section.title} ==", "bold"), *drawn)


def show(shown: parts.Report | parts.Part, console: Console) -> None:
    with console.capture() as captured:
        for drawn in _draw_report(shown) if isinstance(shown, parts.Report) else _draw(shown):
            console.print(drawn)
    console.file.write("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()))


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """rich would exit with status 1, which means "found"."""
        raise BrokenPipeError


def make_console(*, stderr: bool = False, file: io.StringIO | None = None) -> Console:
    """With a `file`, it writes plain text there, wherever the program runs."""
    styled = False if file else None
    console = _Console(
        file=file,
        stderr=stderr,
        markup=False,
        highlight=False,
        emoji=False,
        force_terminal=styled,
        force_jupyter=styled,
    )
    console.width = min(console.width, 110) if console.is_terminal else 100
    return console


def as_text(report: parts.Report) -> str:
    file = io.StringIO()
    show(report, make_console(file=file))
    return file.getvalue().rstrip()


class ProgressBar:
    """A listener for `proxylens.progress` that appears once the work has taken a second."""

    def __init__(self, console: Console) -> None:
        self._console, self._began = console, time.monotonic()
        columns = (
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            TaskProgressColumn(),
            TimeElapsedColumn(),
        )
        self._bar = Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal
        )
        self._task = self._bar.add_task("")

    def step(self, task: str, done: int, total: int | None) -> None:
        if time.monotonic() - self._began > 1:
            self._bar.update(self._task, description=text(task).plain, completed=done, total=total)
            self._bar.start()

    def say(self, message: str) -> None:
        # The work goes on if nobody reads these.
        with suppress(OSError):
            self._console.print(text(message, "dim"))

    def close(self) -> None:
        if self._console.is_terminal:
            self._bar.stop()
