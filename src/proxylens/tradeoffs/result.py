"""The result of a search for alternatives."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pandas as pd

from proxylens.edits.start import FileWriter
from proxylens.errors import InputError, listing, quote
from proxylens.files import PathLike
from proxylens.proxies.result import Audit
from proxylens.results.repair import AlternativesSummary, TriedModel
from proxylens.results.result import Frame, Result, SummaryField

Outcome = Literal["reached", "not_reached"]


class KeptModel(NamedTuple):
    model: Any
    writer: FileWriter


def outcome_with(chosen: TriedModel) -> Outcome:
    return "reached" if chosen.qualifies and chosen.confirmed else "not_reached"


class Alternatives(Result[AlternativesSummary]):
    """The models that were tried, each of the original's type and at its volume.

    verdict: "reached" if the chosen model met the ratio on the rows that chose it, and came near
        it on those reported; else "not_reached".
    chosen, model: the name of that model, or of the one that came nearest; and the model itself.
    table: a row for each model, with its figures on rows that fitted and chose nothing.
    ratios: each group's rate and ratio under each model, on the same rows.
    before: the audit of the original.
    """

    verdict = SummaryField[Outcome]()
    chosen = SummaryField[str]()
    table = Frame[pd.DataFrame]()
    ratios = Frame[pd.DataFrame](first=["name"])

    def __init__(
        self, whole: AlternativesSummary, models: Mapping[str, KeptModel], inputs: Sequence[Path]
    ) -> None:
        super().__init__(whole, inputs)
        self._models = models

    @cached_property
    def before(self) -> Audit:
        return Audit(self._whole.before, self._inputs)

    @property
    def model(self) -> Any:
        return self._models[self.chosen].model

    def at(self, name: str) -> "Alternatives":
        """The same search, with another of its models as the chosen one."""
        if name not in self._models:
            raise InputError(
                f"No model is called {quote(name)}. They are {listing(self._models, 20)}."
            )
        (row,) = (row for row in self._whole.table if row.name == name)
        whole = replace(self._whole, chosen=name, verdict=outcome_with(row), written=None)
        return Alternatives(whole, self._models, self._inputs)

    def save(self, path: PathLike) -> None:
        """Write the chosen model in the format that the name's ending says, once a reload has checked it.

        From then on, reports give the file's name and hash.
        """
        model, writer = self._models[self.chosen]
        self._whole = replace(self._whole, written=writer.save(model, path))
