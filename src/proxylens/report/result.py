"""What every result can do."""

import datetime
import html
import json
import math
import platform
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from proxylens.errors import readable
from proxylens.files import PathLike, write_whole
from proxylens.report.disclosure import shown
from proxylens.report.parts import Report

FORMAT_VERSION = 1
# These hold groups or outcomes, which must not turn from 1 into 1.0 beside a missing one.
_LABEL_COLUMNS = (
    "proxy_for",
    "helps",
    "helps_before",
    "reference_before",
    "group",
    "reference",
    "segment",
    "reason",
    "marker",
    "closest",
    "category",
    "below_four_fifths",
    "test",
)
_OCCASIONAL = (
    "segment",
    "threshold",
    "ratio_regressed",
    "ratio_regressed_low",
    "ratio_regressed_high",
    "carried_regressed",
    "gap_regressed",
    "mean_regressed",
)
"""Columns that come with `by`, with several thresholds, and with `probabilities`."""


def table_of(rows: Sequence[dict[str, Any]], columns: Sequence[str]) -> pd.DataFrame:
    """The columns of `_OCCASIONAL` are added if some row has them."""
    if not rows:
        return pd.DataFrame(np.empty((0, len(columns))), columns=list(columns), dtype=object)
    added = [name for name in _OCCASIONAL if name not in columns and any(name in r for r in rows)]
    return pd.DataFrame(
        {
            name: pd.Series(
                [row.get(name) if name in added else row[name] for row in rows],
                dtype=object if name in _LABEL_COLUMNS else None,
            )
            for name in (*columns, *added)
        }
    )


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return table.to_dict("records") if len(table) else []


def plain(value: Any) -> Any:
    """The same value in JSON's own types. What is not a finite number becomes None."""
    if isinstance(value, dict):
        return {readable(str(key)): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, str):
        return readable(str(value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return plain(value.item()) if isinstance(value, np.generic) else value


def write_csv(table: pd.DataFrame, path: PathLike, inputs: Sequence[Path]) -> None:
    def inert(cell: Any) -> Any:
        # A spreadsheet would run text that starts like a formula.
        formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        return f"'{cell}" if formula else cell

    cells = [[inert(cell) for cell in row] for row in table.astype(object).to_numpy()]
    text = pd.DataFrame(cells, columns=table.columns, dtype=object).to_csv(
        index=False, lineterminator="\n"
    )
    write_whole(path, text.encode(), inputs)


def _today() -> str:
    return datetime.date.today().isoformat()


@cache
def _own_version() -> str:
    return version("proxylens")


def _versions() -> dict[str, str]:
    loaded = {
        name: sys.modules.get(name)
        for name in ("numpy", "pandas", "sklearn", "lightgbm", "xgboost", "catboost")
    }
    return {"python": platform.python_version()} | {
        name: one.__version__ for name, one in loaded.items() if one
    }


class Document(ABC):
    """What prints in a terminal, shows in a notebook, and can be written as a page."""

    _inputs: tuple[Path, ...] = ()
    """The files that it was made from, which it must never overwrite."""

    @abstractmethod
    def _report(self) -> Report: ...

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


class Result(Document):
    _remarks: dict[str, Any]
    """Entries of the summary that are no part of the work: its date, and what was done with it."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        result = super().__new__(cls)
        result._remarks = {"created": _today()}
        return result

    def _remark(self, **entries: Any) -> None:
        self._remarks = self._remarks | entries

    @abstractmethod
    def _summary(self) -> dict[str, Any]: ...

    def summary(self) -> dict[str, Any]:
        """All of the result that may be shown, as the plain values that `to_json` writes."""
        stamp = {
            "format_version": FORMAT_VERSION,
            "proxylens_version": _own_version(),
            "versions": _versions(),
        }
        return plain(stamp | shown(self._summary()) | self._remarks)

    def to_json(self, path: PathLike) -> None:
        text = json.dumps(self.summary(), indent=1, ensure_ascii=False, allow_nan=False)
        write_whole(path, f"{text}\n".encode(), self._inputs)

    def _report(self) -> Report:
        from proxylens.report.views import report_of

        return report_of(self.summary())

    def _page(self) -> str:
        from proxylens.report.page.html import page

        return page(self.summary())
