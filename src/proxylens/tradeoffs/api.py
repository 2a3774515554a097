"""`alternatives`."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from proxylens.arguments import takes
from proxylens.edits.costs import CostRows
from proxylens.edits.goal import Goal
from proxylens.edits.promises import require_movable_level
from proxylens.edits.start import Start
from proxylens.errors import InputError, check_share, quote
from proxylens.files import paths_among
from proxylens.options import MAX_LOSS, AlternativesCall
from proxylens.progress import track
from proxylens.proxies.auditor import open_auditor
from proxylens.proxies.conclusion import concluded
from proxylens.results.record import input_record
from proxylens.results.repair import AlternativesSettings, AlternativesSummary
from proxylens.text import Text, public, say
from proxylens.tradeoffs.choice import Chooser
from proxylens.tradeoffs.result import Alternatives
from proxylens.tradeoffs.search import ModelSearch

_OWN_NAMES = (
    r"original|controlled|(repair|retrain|refit|finding|drivers)(-(refit|half|drivers|\d))*"
)


@takes(AlternativesCall)
def alternatives(given: AlternativesCall) -> Alternatives:
    """Search for a model, nearly as good, under which every group reaches `ratio`.

    It needs `label` and `favorable`. Without `test`, the figures are of a quarter of the rows.
    """
    _check(given)
    with open_auditor(given, given.test) as auditor:
        start = Start.of(auditor, given, keep_volume=True)
        if start.at_hand.context.sole_decision:
            raise InputError(
                "A search for alternatives needs a model that does not treat all rows alike."
            )
        if start.permitted >= {found.context.attribute.name for found in start.at_hand.detections}:
            raise InputError(
                "The policy permits every ratio here (proxies = true), so a search has no goal. "
                "Name another protected attribute, or leave out that entry."
            )
        require_movable_level(start.at_hand.program)
        goal = Goal.of(
            start.at_hand.context, start.auditor.labels, 1 / 2 if given.test is None else 1 / 3
        )
        choosing, reporting = CostRows.of(start, goal), CostRows.of(start, goal, given.test)
        if given.test is None:
            mixed = np.random.default_rng(given.seed).permutation(goal.rated)
            choosing, reporting = (replace(choosing, rows=np.sort(mixed[i::2])) for i in (0, 1))
        regression = start.at_hand.task.regression
        settings = AlternativesSettings(
            ratio=given.tau if given.ratio is None else given.ratio,
            max_auc_loss=None if regression else given.max_auc_loss,
            max_loss=MAX_LOSS if regression and given.max_loss is None else given.max_loss,
            test=given.test is not None,
            permitted=tuple(sorted(start.permitted)) or None,
            rows_audited=len(goal.original.frame),
            rows_fitted=len(goal.fit),
            rows_choosing=len(choosing.rows),
            rows_reported=len(reporting.rows),
        )
        chooser = Chooser(start, choosing, reporting, settings)
        search = ModelSearch(start, goal, chooser, given, settings.ratio)
        for candidate in track(search.candidates(), "Trying models"):
            chooser.add(candidate)
        before, inputs = concluded(start.auditor, start.on_all), list(reporting.inputs)
        for name, model in (given.challengers or {}).items():
            for part in model if isinstance(model, tuple) else [model]:
                if all(path.is_file() for path in paths_among(part)):
                    inputs += input_record(f"Challenger {name}", part)
        chosen, notes = chooser.chosen(), [*before.notes, *reporting.notes]
        for name, entry in list(chooser.entries.items()):
            # Each row is a model to be had, but for those that the user asked for.
            asked = name in (given.challengers or ()) or (
                given.train and name.startswith("retrain")
            )
            if entry.candidate is None and not asked:
                notes.append(
                    say('There is no model "{}". {}', public(name), entry.row.reason or Text())
                )
                del chooser.entries[name]
        summary = AlternativesSummary(
            verdict="not_reached",
            chosen=chosen.name,
            table=(),
            ratios=(),
            inputs=tuple(inputs),
            before=replace(before, notes=tuple(notes)),
            settings=settings,
            census=before.census,
        )
        files = (record.path for record in inputs if record.path)
        return Alternatives(summary, chooser, [*auditor.paths.values(), *files])


def _check(given: AlternativesCall) -> None:
    """The options that only a search has."""
    if given.label is None or given.favorable is None or len(given.thresholds) > 1:
        raise InputError(
            "A search for alternatives needs the true outcomes (label), the outcome that people want "
            "(favorable), and at most one threshold."
        )
    for name in ("ratio", "max_auc_loss", "max_loss"):
        if (share := getattr(given, name)) is not None:
            check_share(name, share)
    if not (given.train is None or callable(given.train)):
        raise InputError(
            "train must be a function from the inputs and the labels to a fitted model."
        )
    if not isinstance(given.challengers or {}, Mapping):
        raise InputError('challengers must give each model a name, as in {"simple": model}.')
    for name in given.challengers or ():
        if not isinstance(name, str) or re.fullmatch(_OWN_NAMES, name):
            raise InputError(
                f"A challenger cannot be called {quote(name)}. Name it by a text that none of the "
                "search's own models has."
            )
