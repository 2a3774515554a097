"""The result of a search for alternatives."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import pandas as pd

from proxylens.edits.result import ModelResult
from proxylens.errors import InputError, listing, quote
from proxylens.program import Opaque
from proxylens.results.repair import AlternativesSummary
from proxylens.results.result import Frame, SummaryField
from proxylens.tradeoffs.choice import Chooser


class Alternatives(ModelResult[AlternativesSummary]):
    """The models that were tried, each at the original's volume.

    verdict: "reached" if the chosen model met the ratio on the rows that chose it and on all rows,
        and came near it on those reported; else "not_reached".
    chosen, model: the name of that model, or of the one that came nearest; and the model itself.
    table: a row for each model, with its figures on rows that fitted nothing, and any `reason` why
        it is set aside.
    ratios: each group's rate and ratio under each model, on the same rows.
    swaps: how many of each group gain and lose the favorable outcome there, and their bad rates.
    before: the audit of the original.
    writable: False if proxylens sees only the chosen model's predictions, and so cannot save it.
    """

    verdict = SummaryField[Literal["reached", "not_reached"]]()
    chosen = SummaryField[str]()
    table = Frame[pd.DataFrame](first=["name", "columns_removed", "auc"])
    ratios = Frame[pd.DataFrame](first=["name"])

    def __init__(
        self, whole: AlternativesSummary, chooser: Chooser, inputs: Sequence[Path]
    ) -> None:
        """The tables are the chooser's, once the model that `whole` calls chosen has been audited."""
        entries, chosen = chooser.entries.values(), chooser.entries[whole.chosen]
        if chosen.candidate is None:
            raise InputError(f"There is no model {quote(whole.chosen)}. {chosen.row.reason}")
        new = chooser.audit(chosen)
        whole = replace(
            whole,
            verdict="reached" if chosen.row.qualifies and chosen.row.confirmed else "not_reached",
            table=tuple(entry.row for entry in entries),
            ratios=tuple(row for entry in entries for row in entry.ratios),
            swaps=tuple(row for entry in entries for row in entry.swaps),
        )
        super().__init__(whole, new, inputs)
        self._chooser, self.writable = chooser, chosen.candidate.program.kind is not Opaque

    def at(self, name: str) -> "Alternatives":
        """The same search, with another of its models as the chosen one, audited if it was not yet."""
        if name not in (names := self._chooser.entries):
            raise InputError(f"No model is called {quote(name)}. They are {listing(names, 20)}.")
        whole = replace(self._whole, chosen=name, written=None, written_times=None)
        return Alternatives(whole, self._chooser, self._inputs)

    def _why_unwritable(self) -> str | None:
        unchanged = f"{quote(self.chosen)} is your own model, unchanged. Use it as it is."
        return None if self.writable else unchanged
