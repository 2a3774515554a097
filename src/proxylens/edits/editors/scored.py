"""What the editors of fitted models share.

The head decides how a piece's constant is chosen. Where a sum meets a cut-off, each row has a
margin: the constant is the one that gets most rows right, and an edit is judged from the margins
alone. Under any other head the constant is the piece's mean, and the edited model is run again.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Generic, TypeVar

import numpy as np

from proxylens.edits.editors.base import Editor, Option, tracking
from proxylens.measures.piece_values import Values
from proxylens.program import ScoredRun, Scorer
from proxylens.program.scorer import Body
from proxylens.searches.pieces import Candidate, Site
from proxylens.text import Text

EditedBody = TypeVar("EditedBody", bound=Body)
_PROBE_ROWS = 2_000


class ScoreEditor(Editor[Site], Generic[Site, EditedBody]):
    program: Scorer[EditedBody]
    run: ScoredRun

    @property
    def searches_locally(self) -> bool:
        return self.run.margins is not None

    def editable(self, columns: Iterable[str]) -> list[str]:
        sources = self.program.inputs.sources
        read = {name for feature in self.program.body.used for name in sources[feature]}
        return [name for name in columns if name in read]

    def run_again(self, body: EditedBody, words: Text) -> Option[Site]:
        """The option of putting `body` in the program, judged by running it."""
        program = replace(self.program, body=body)
        run = program.run(self.run.frame, self.run.features)
        utility = self.goal.utility(run.decisions)
        return Option(words, utility, 1, lambda: program, lambda _: None, run.raw)

    def taken_away(self, name: str, option: Option[Site], witness: Candidate[Site]) -> float:
        if option.scores is None:
            return super().taken_away(name, option, witness)
        # What the column itself says of the group, and how much less the scores do without it.
        before, after = self._strength(self.run.raw), self._strength(option.scores)
        return tracking(name, self.detection) + max(before - after, 0.0)

    def _strength(self, scores: np.ndarray) -> float:
        counted = Values.of(self.search.reader.given, scores).tally()
        return self.context.associate(counted)[0].strength

    def means_of(self, features: np.ndarray) -> list[float]:
        """Each feature's mean on the fitting rows."""
        return [self.run.features.column(feature, self.goal.fit).mean() for feature in features]

    def features_of(self, names: Sequence[str]) -> np.ndarray:
        """The used features to remove with these columns, rising."""
        return np.unique([feature for name in names for feature in self._following(name)])

    def _following(self, name: str) -> list[int]:
        """The used features to remove with one column.

        An imputer that looks at other columns makes every feature depend a little on each. Those
        that mostly follow this column go first, and the next audit says whether that is enough.
        """
        inputs = self.program.inputs
        reading = [feature for feature in self.program.body.used if name in inputs.sources[feature]]
        if all(len(inputs.sources[feature]) == 1 for feature in reading):
            return reading
        frame = self.run.frame.iloc[self.goal.fit[:_PROBE_ROWS]].reset_index(drop=True)
        shuffled = frame.copy(deep=False)
        shuffled[name] = frame[name].sample(frac=1, random_state=0).array
        old, new = inputs.encode(frame), inputs.encode(shuffled)
        moved = np.array(
            [(~np.isclose(old.column(f), new.column(f), equal_nan=True)).mean() for f in reading]
        )
        return [
            feature
            for feature, share in zip(reading, moved, strict=True)
            if 3 * share >= moved.max() or len(inputs.sources[feature]) == 1
        ]


def best_constant(values: np.ndarray, margins: np.ndarray, truth: np.ndarray) -> np.number:
    """Of the values that a piece of a score takes, the one that gets most of these rows right.

    Among equals, the one nearest to the mean. All three arguments have shape (rows,).
    """
    options = np.unique(values)
    needed = values - margins
    correct = np.searchsorted(np.sort(needed[truth == 1]), options, side="left")
    correct -= np.searchsorted(np.sort(needed[truth == 0]), options, side="left")
    best = options[correct == correct.max()]
    return best[np.abs(best - values.mean()).argmin()]
