"""What every result can do. The report is loaded only once one is asked for."""

import datetime
import html
import json
import platform
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar, get_args

import pandas as pd

from proxylens.files import PathLike, write_whole
from proxylens.results import AnySummary
from proxylens.results.entries import Entries, fields_of, frame_of, plain
from proxylens.results.record import FORMAT_VERSION, Stamp

if TYPE_CHECKING:
    from proxylens.report.parts import Report

S = TypeVar("S", bound=AnySummary)
T = TypeVar("T")
_LIBRARIES = ("numpy", "pandas", "sklearn", "lightgbm", "xgboost", "catboost")


class Document(ABC):
    """What prints in a terminal, shows in a notebook, and can be written as a page."""

    _inputs: tuple[Path, ...] = ()
    """The files that it was made from, which it must never overwrite."""

    @abstractmethod
    def _report(self) -> "Report": ...

    @abstractmethod
    def _page(self) -> str: ...

    def to_html(self, path: PathLike) -> None:
        """Write one page that works offline and prints well."""
        write_whole(path, self._page().encode(), self._inputs)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and scripts apart from the notebook's.
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 44rem; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self._page())}"></iframe>'

    def __repr__(self) -> str:
        from proxylens.report.terminal import as_text

        return as_text(self._report())


class Result(Document, Generic[S]):
    """A command's result. Its tables are whole, and its reports hold only what may be shown."""

    def __init__(self, whole: S, inputs: Sequence[Path] = ()) -> None:
        recorded = (entry.path for entry in whole.inputs if entry.path)
        self._whole, self._inputs = whole, (*inputs, *recorded)
        self._created = _today()
        self._synthetic = False
        """Whether it is of the demonstration's made-up rows."""

    def _shown(self) -> S:
        from proxylens.report.disclosure import disclose

        loaded = {name: sys.modules[name] for name in _LIBRARIES if name in sys.modules}
        versions = {name: module.__version__ for name, module in loaded.items() if module}
        stamp = Stamp(
            format_version=FORMAT_VERSION,
            proxylens_version=_own_version(),
            versions={"python": platform.python_version()} | versions,
            created=self._created,
            synthetic=self._synthetic or None,
        )
        return disclose(replace(self._whole, stamp=stamp))

    def summary(self) -> Entries:
        """All of the result that may be shown, as the plain values that `to_json` writes."""
        return plain(self._shown())

    def to_json(self, path: PathLike) -> None:
        text = json.dumps(self.summary(), indent=1, ensure_ascii=False, allow_nan=False)
        write_whole(path, f"{text}\n".encode(), self._inputs)

    def _report(self) -> "Report":
        from proxylens.report.views import report_of

        return report_of(self._shown())

    def _page(self) -> str:
        from proxylens.report.page.html import page

        return page(self._shown())


class SummaryField(Generic[T]):
    """An attribute of a result, which is the field of the same name in its summary."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, result: Result[Any], owner: type) -> T:
        if result is None:
            return self
        return vars(result).setdefault(self._name, self._of(result._whole))

    def _of(self, whole: AnySummary) -> Any:
        value = getattr(whole, self._name)
        return str(value) if isinstance(value, str) else value


class Sentences(SummaryField[list[str]]):
    """Texts as plain strings, with nothing withheld."""

    def _of(self, whole: AnySummary) -> list[str]:
        return list(map(str, getattr(whole, self._name)))


class Frame(SummaryField[T]):
    """Rows as a DataFrame, which is made on first use. The columns `first` come before the others."""

    def __init__(self, first: Sequence[str] = ()) -> None:
        self._first = first

    def _of(self, whole: AnySummary) -> pd.DataFrame | None:
        rows = getattr(whole, self._name)
        summary_type: type = type(whole)
        (field,) = (field for field in fields_of(summary_type) if field.name == self._name)
        return None if rows is None else frame_of(rows, get_args(field.kinds[0])[0], self._first)


def _today() -> str:
    return datetime.date.today().isoformat()


@cache
def _own_version() -> str:
    return version("proxylens")
