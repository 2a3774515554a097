"""optbinning's scorecards."""

import numpy as np
import pandas as pd

from proxylens.formats.adapter import Adapter, Fitting, Points, numeric_columns
from proxylens.formats.libraries.sklearn.linear import LinearAdapter
from proxylens.formats.model_file import Estimator
from proxylens.formats.pipeline.lineage import Matrix, Need, Reads, Sample
from proxylens.program import Features, Linear


class ScorecardAdapter(Adapter):
    body: Linear

    def __init__(self, estimator: Estimator) -> None:
        super().__init__(estimator)
        self._inner, self._process = LinearAdapter(estimator.estimator_), estimator.binning_process_
        self.body, self.head = self._inner.body, self._inner.head
        self.names = list(self._process.variable_names)
        self.width, self._selected = len(self.names), list(self._process.get_support(names=True))
        self._metric = "woe" if self.head.classes else "mean"
        self.fitting = Fitting(points=self._points() if self.head.classes else None)

    def expected(self, position: int) -> Need:
        binning = self._process.get_binned_variable(self._process.variable_names[position])
        if binning.dtype == "numerical":
            return "number"
        return [value for values in binning.splits for value in values.tolist()]

    def monotone(self) -> dict[int, int]:
        """A variable's points must go on running the way that its bins were made to."""
        return {int(i): int(np.sign(self.body.weights[i])) for i in self.body.used}

    def reads(self, given: Sample | None) -> Reads:
        return [(self._process.variable_names.index(name),) for name in self._selected]

    def features(self, x: Matrix) -> Features:
        card = self.estimator
        values = card._transform(x, self._metric, card._metric_special, card._metric_missing)
        return Features(numeric_columns(values))

    def _points(self) -> Points:
        variable, _, level, scale = self._scaling(self.estimator._df_scorecard)
        base = level.groupby(variable).first().sum() + self.estimator.intercept_
        at_even_odds = float(base - scale * self.body.intercept)
        return Points(at_even_odds, scale, bool(self.estimator.rounding))

    def _scaling(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, pd.Series, float]:
        """For each bin, its variable, its value and its variable's level; and the scale of points."""
        variable = table["Variable"].map(self._selected.index).to_numpy()
        evidence = np.concatenate(
            [self._evidence(table[variable == i], name) for i, name in enumerate(self._selected)]
        )
        raw = pd.Series(evidence * self.body.weights[variable])
        centred = raw - raw.groupby(variable).transform("mean")
        scale = float(centred @ table["Points"].to_numpy(float) / (centred @ centred))
        level = (table["Points"].to_numpy(float) - scale * raw).groupby(variable).transform("mean")
        return variable, evidence, level, scale

    def write(self, copy: Estimator, body: Linear) -> None:
        """The table of points is a second copy of the model, on its own scale, so it follows too."""
        self._inner.write(copy.estimator_, body)
        table, old = copy._df_scorecard, self.body
        variable, evidence, level, scale = self._scaling(table)
        shift = (body.intercept - old.intercept) / len(self._selected)
        points = level.to_numpy() + scale * (evidence * body.weights[variable] + shift)
        table["Points"] = np.rint(points) if copy.rounding else points
        table["Coefficient"] = body.weights[variable]

    def _evidence(self, rows: pd.DataFrame, name: str) -> np.ndarray:
        """Each bin's value as the estimator is given it. Special values come last but one."""
        values = rows["WoE" if self.head.classes else "Mean"].to_numpy(float).copy()
        codes = self._process.get_binned_variable(name).special_codes
        settings = (self._process.binning_transform_params or {}).get(name, {})
        for key, span in (
            ("metric_special", slice(-1 - (len(codes) if isinstance(codes, dict) else 1), -1)),
            ("metric_missing", slice(-1, None)),
        ):
            if (metric := settings.get(key, getattr(self.estimator, f"_{key}"))) != "empirical":
                values[span] = metric
        return values
