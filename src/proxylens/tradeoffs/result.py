"""The result of a search for alternatives."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from proxylens.edits.writing import FileWriter
from proxylens.errors import InputError, listing, quote
from proxylens.files import PathLike
from proxylens.proxies.result import Audit
from proxylens.report.result import Result, records


@dataclass(eq=False, repr=False, kw_only=True)
class Alternatives(Result):
    """The models that were tried, each of the original's type and at its volume.

    verdict: "reached" if the chosen model met the ratio on the rows that chose it, and came near
        it on those reported; else "not_reached".
    chosen, model: the name of that model, or of the one that came nearest; and the model itself.
    table: a row for each model, with its figures on rows that fitted and chose nothing.
    ratios: each group's rate and ratio under each model, on the same rows.
    before: the audit of the original.
    """

    chosen: str
    table: pd.DataFrame
    ratios: pd.DataFrame
    before: Audit
    _models: dict[str, tuple[Any, FileWriter]]
    _settings: dict[str, Any]
    _inputs: tuple[Path, ...] = ()

    @property
    def verdict(self) -> str:
        row = self.table.set_index("name").loc[self.chosen]
        return "reached" if row["qualifies"] and row["confirmed"] else "not_reached"

    @property
    def model(self) -> Any:
        return self._models[self.chosen][0]

    def at(self, name: str) -> "Alternatives":
        """The same search, with another of its models as the chosen one."""
        if name not in self._models:
            raise InputError(
                f"No model is called {quote(name)}. They are {listing(self._models, 20)}."
            )
        return replace(self, chosen=name)

    def save(self, path: PathLike) -> None:
        """Write the chosen model in the format that the name's ending says, once a reload has checked it.

        From then on, reports give the file's name and hash.
        """
        model, writer = self._models[self.chosen]
        self._remark(written=writer.save(model, path))

    def _summary(self) -> dict[str, Any]:
        return {
            "result": "alternatives",
            "verdict": self.verdict,
            "chosen": self.chosen,
            "written": None,
            "command": None,
            "settings": self._settings,
            "table": records(self.table),
            "ratios": records(self.ratios),
            "before": self.before._summary(),
        }
