"""An audit's inputs, read and checked once, so that any program can be audited against them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from proxylens.errors import InputError
from proxylens.formats.source import Lineage, Source
from proxylens.groups import Attribute, outcome_index
from proxylens.program import Program, Run
from proxylens.proxies.detect import Detection, detect
from proxylens.proxies.judge import Oracle
from proxylens.proxies.policy import Policy
from proxylens.proxies.scope import Mode, Scope
from proxylens.tables import Table


@dataclass(frozen=True)
class State:
    """A model, and its audit."""

    source: Source
    program: Program
    run: Run
    checked: int
    """On how many rows the program was compared with the model."""
    detections: list[Detection]


@dataclass(frozen=True)
class Job:
    source: Source
    table: Table
    attributes: list[Attribute]
    policy: Policy | Oracle
    favorable: Any
    threshold: float | None
    epsilon: float
    delta: float
    mode: Mode
    seed: int
    paths: dict[str, Path]
    """The files that were given as the model, the data and the policy."""

    @cached_property
    def data_summary(self) -> dict[str, Any]:
        return self.table.summary()

    @property
    def notes(self) -> list[str]:
        return [*self.source.notes, *self.table.notes]

    def lineage(self, source: Source) -> Lineage:
        return source.lineage(self.table.frame)

    def program(self, source: Source) -> Program:
        program = source.program(self.lineage(source))
        return program if self.threshold is None else program.with_threshold(self.threshold)

    def translate(self, source: Source, singly: int = 0) -> tuple[Program, Run, int]:
        """A source's program, its run, and on how many rows that was checked."""
        program = self.program(source)
        run = require_finite(program.run(self.table.frame))
        return program, run, source.check(run, all_scores=self.threshold is not None, singly=singly)

    def examine(self, source: Source, singly: int = 0) -> State:
        program, run, checked = self.translate(source, singly)
        return State(source, program, run, checked, self.detect(program, run))

    def target(self, run: Run) -> int:
        """The favorable outcome if one is named, else the last."""
        if not run.outcomes:
            return (
                1
                if self.favorable is None
                else outcome_index(self.favorable, ("low", "high"), "a regression")
            )
        if self.favorable is None or len(run.outcomes) == 1:
            return len(run.outcomes) - 1
        return outcome_index(self.favorable, run.outcomes)

    def scope(self, program: Program, run: Run, attribute: Attribute) -> Scope:
        settings = self.epsilon, self.delta, self.mode, self.seed
        return Scope(program, run, attribute, *settings, self.target(run), len(self.attributes))

    def detect(self, program: Program, run: Run) -> list[Detection]:
        return [detect(self.scope(program, run, one), self.policy) for one in self.attributes]


def require_finite(run: Run) -> Run:
    if not np.isfinite(run.decisions).all():
        raise InputError(
            "The rule gives no number for some rows. Say what it gives there, with missing(x)."
        )
    return run
