"""How a model was fitted, as far as its library shows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Points:
    """A scorecard's points are `base` plus `scale` times the log-odds of its second class."""

    base: float
    scale: float
    rounded: bool
    """Whether each bin's points were rounded, so that this holds only roughly."""


class Binning(Protocol):
    """How a table of points scores one variable."""

    @property
    def points(self) -> np.ndarray:
        """Shape (bins,)."""

    @property
    def ranges(self) -> list[str | None]:
        """The text of each bin that is a range or takes only gaps. None for one that names values."""

    def places(self, values: pd.Series) -> np.ndarray:
        """Shape (rows,): the bin of each value."""


@dataclass(frozen=True, kw_only=True)
class Fitting:
    fitted_with: tuple[str, ...] = ()
    """Of "offset" and "exposure", those that it is known to have been fitted with."""
    takes_offset: bool = False
    """Whether the library can fit a model on top of a given score."""
    replaced_base: float = 0.0
    """The part of the score that the library drops when it is given an offset."""
    class_weighted: bool = False
    """Whether class weights put its probabilities off by design."""
    log_link: bool = False
    """Whether it is a regression whose output is the exponential of its score."""
    points: Points | None = None
    """For a scorecard whose score is in log-odds, its scale of points."""
    in_points: bool = False
    """Whether its score is itself in points, and gives no decision until a threshold cuts it."""
    binnings: Mapping[str, Binning] = field(default_factory=dict)
    """For a table of points, by column."""
    slack: float = 0.0
    """How far writing an edit back can move a score, since its points are rounded."""
