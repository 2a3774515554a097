"""How a model is used beyond what its file says: its threshold, its offset and its exposure."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from proxylens.errors import InputError, quote
from proxylens.formats import Fitting
from proxylens.measures.labels import Labels, Level
from proxylens.options import Settings
from proxylens.program import Opaque, Program, Rule, Scorer
from proxylens.program.heads import Blend, Cutoff
from proxylens.program.model import DIRECTIONS, class_names
from proxylens.tables import Spellings
from proxylens.text import Text, public, say, total_figure


@dataclass(frozen=True)
class Deployment:
    settings: Settings
    fitting: Fitting
    """That of the original model."""

    @property
    def lacking(self) -> str | None:
        """The option, "offset" or "exposure", that the model is known to need and was not given."""
        given = [
            option
            for option in (self.settings.offset, self.settings.exposure)
            if option is not None
        ]
        if len(given) >= len(self.fitting.fitted_with):
            return None
        # Under a log link, an offset is most often the logarithm of an exposure.
        return "exposure" if self.settings.exposure is None and self.fitting.log_link else "offset"

    @property
    def notes(self) -> list[Text]:
        per_unit = self.settings.exposure is not None or self.lacking == "exposure"
        return [say("The model's output is audited for each unit of exposure.")] if per_unit else []

    def deployed(self, program: Program) -> Program:
        """The program with its offset and first threshold. Options that do not suit it are an error."""
        settings = self.settings
        if isinstance(program, Rule | Opaque) and settings.favorable is not None:
            by_amount = Spellings(DIRECTIONS).find(settings.favorable) is not None
            program = replace(program, regression=by_amount)
        if self.fitting.total and not settings.thresholds and settings.label is not None:
            raise InputError(
                f"A table of points decides nothing, so it cannot be set against {quote(settings.label)}. "
                "Give the points from which people are accepted with --threshold (threshold=...)."
            )
        if settings.exposure is not None and not self.fitting.log_link:
            raise InputError(
                f"exposure={quote(settings.exposure)} needs a regression with a log link, such as "
                "a Poisson, gamma or Tweedie model."
            )
        if self.lacking == "offset":
            raise InputError(
                "The model was fitted with an offset, and decides otherwise without it. Name that "
                "column with --offset (offset=...), or give --offset 0 if it is deployed with none."
            )
        if settings.offset:
            if isinstance(program, Opaque):
                raise InputError(
                    "A model that only predicts takes no offset. Audit a function that adds "
                    f"{quote(settings.offset)} to its score."
                )
            if not isinstance(program, Scorer):
                raise InputError(
                    f"A rule takes no offset. Add {quote(settings.offset)} in the rule itself."
                )
            program = program.with_offset(settings.offset, self.fitting.replaced_base)
        return self.at(program, settings.thresholds[0]) if settings.thresholds else program

    def at(self, program: Program, threshold: float) -> Program:
        """The program at one threshold. A fitted scorecard's is in points, unless it is a probability."""
        if self.fitting.total:
            assert isinstance(program, Scorer)
            outcomes = class_names((0, 1), self.settings.classes)
            return replace(
                program, head=replace(self.fitting.total.at_threshold(threshold), classes=outcomes)
            )
        points = self.fitting.points
        if points is None or 0 < threshold < 1:
            return program.with_threshold(threshold)
        if points.rounded:
            raise InputError(
                "This scorecard rounds its points, so they decide otherwise than its coefficients do. "
                "Audit the points themselves: give card.table() as the model, or card.score with features."
            )
        # A row with just the threshold's points has reached it.
        chance = float(expit((threshold - 1e-7 - points.base) / points.scale))
        if not 0 < chance < 1:
            raise InputError(f"threshold={threshold:g} is far from this scorecard's points.")
        return program.with_threshold(chance)

    def own_cutoff(self, program: Program) -> str | None:
        """For the record: where a classifier decides, if the user gave no threshold."""
        if self.settings.thresholds:
            return None
        match getattr(program, "head", None):
            case Cutoff(link="margin", score=score):
                return f"a score of {score:g}"
            case Cutoff(score=score) as head:
                return f"a probability of {head.probability(np.array(score)):g}"
            case Blend(classes=[_, _], threshold=threshold):
                return f"a probability of {threshold:g}"
        if isinstance(program, Opaque) and program.gives_probabilities:
            return "a probability of 0.5"
        return "wherever the model's own decisions change"

    def points_notes(self, outcomes: tuple[Any, ...]) -> list[Text]:
        points, thresholds = self.fitting.points, self.settings.thresholds
        in_points = self.fitting.total or (
            points and not all(0 < threshold < 1 for threshold in thresholds)
        )
        if not (in_points and thresholds):
            return []
        reached = outcomes[0 if points and points.scale < 0 else 1]
        return [
            say(
                "A row with at least the threshold's points gets the outcome {}.",
                public(quote(reached)),
            )
        ]

    def doubts(self, level: Level | None) -> list[Text]:
        """Reasons to think that the model is deployed otherwise than it was audited."""
        settings, fitting = self.settings, self.fitting
        told = settings.offset is not None or settings.exposure is not None
        could_lack = fitting.log_link or fitting.takes_offset
        if told or fitting.class_weighted or not could_lack or level is None or not level.is_far():
            return []
        option = say("exposure") if fitting.log_link else say("offset")
        expected = total_figure(f"{level.expected / level.rows:.3g}")
        actual = total_figure(f"{level.actual / level.rows:.3g}")
        return [
            say(
                "The model expects a mean of {}, but that of "
                "{} is {}. If it was fitted with "
                "an {}, name that column with --{}. If it was not, say so with --offset 0.",
                expected,
                public(quote(settings.label)),
                actual,
                option,
                option,
            )
        ]

    def comparable(self, labels: Labels, level: Level | None) -> Labels:
        """The labels, with the reading of the exposure that brings the model to their `level`."""
        if labels.column is not None and self.lacking:
            raise InputError(
                f"The model was fitted with an {self.lacking}, so its output cannot be compared with "
                f"the label without one. Name that column with --{self.lacking} ({self.lacking}=...)."
            )
        if level is None or labels.exposure is None:
            return labels
        # XGBoost drops its base score for a model that gets the exposure as `base_margin`.
        dropped = 1.0 if self.settings.offset else float(np.exp(-self.fitting.replaced_base))
        scale = min(1.0, dropped, key=lambda scale: abs(level.expected * scale - level.actual))
        missed = abs(level.expected * scale - level.actual)
        if level.is_far() and 3 * abs(level.unexposed - level.actual) < missed:
            raise InputError(
                f"The label {quote(labels.column)} looks like a rate. With an exposure, it must be "
                f"each row's whole count or amount: multiply it by {quote(labels.exposure)}."
            )
        return replace(labels, scale=scale)
