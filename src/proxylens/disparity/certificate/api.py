"""`certify`: whether any rule on these columns could have disparate impact (Feldman et al.)."""

from dataclasses import replace
from math import nan

import numpy as np
import pandas as pd

from proxylens.arguments import takes
from proxylens.comparisons.proportions import Rate
from proxylens.comparisons.references import highest, named_references
from proxylens.comparisons.sums import rates_of
from proxylens.disparity.certificate.bounds import Pair, certify_group
from proxylens.disparity.guessing import MAX_ROWS, is_unlearnable
from proxylens.disparity.orders import ordered_columns
from proxylens.disparity.outcomes import (
    Outcome,
    account,
    left_out_notes,
    outcome_in,
    row_settings,
    total_notes,
)
from proxylens.errors import InputError, check_seed, listing, quote
from proxylens.files import paths_among
from proxylens.groups.attribute import attribute_columns, attribute_names
from proxylens.groups.membership import Membership
from proxylens.groups.population import Population
from proxylens.groups.reading import read_population
from proxylens.options import CertifyCall
from proxylens.policy import unused_notes
from proxylens.privacy import Census
from proxylens.progress import track
from proxylens.results.data import CertificateSettings, CertificateSummary
from proxylens.results.entries import filled_from, plain
from proxylens.results.record import Verdict, policy_record
from proxylens.results.result import Frame, Result, Sentences, SummaryField
from proxylens.tables import Column, Table, load_table
from proxylens.tables.spellings import listed_text
from proxylens.text import Text, column_names, public, say

_GRAVEST_FIRST = ("found", "inconclusive", "none_found")


class Certificate(Result[CertificateSummary]):
    """How well each group can be told from its reference, against what disparate impact needs.

    verdict: "none_found" if no predictor comes near the threshold; "found" if the group leaks,
        so that some rule could have disparate impact; else "inconclusive".
    ber, beta, ber_threshold, ratio_bound: those of the group that stands worst.
    table: the same for every group, with confidence bounds.
    predictors: each predictor's balanced error. leaks: that of each column alone.
    """

    verdict = SummaryField[Verdict]()
    ber = SummaryField[float]()
    beta = SummaryField[float]()
    ber_threshold = SummaryField[float]()
    ratio_bound = SummaryField[float]()
    notes = Sentences()
    table = Frame[pd.DataFrame]()
    predictors = Frame[pd.DataFrame]()
    leaks = Frame[pd.DataFrame]()


@takes(CertifyCall)
def certify(given: CertifyCall) -> Certificate:
    """Test whether the data hides each group well enough to rule out disparate impact."""
    data, decision, features = given.data, given.decision, given.features
    tau, seed = given.tau, given.seed
    if not (hasattr(tau, "real") and 0 < tau <= 1):
        raise InputError(f"tau={quote(tau)} must be a number above 0 and at most 1.")
    check_seed(seed)
    names = attribute_names(given.protected, given.groups)
    chosen = [features] if isinstance(features, str) else list(features or ())
    grouping = attribute_columns(names, data, given.encoding, given.groups)
    columns = [Column(decision), *grouping, *map(Column, chosen)]
    table = load_table(
        data, columns, encoding=given.encoding, missing=given.missing, everything=not chosen
    )
    outcome = outcome_in(table.frame[decision], given.favorable, given.unfavorable)
    selected, known = outcome.rows(table.frame)
    populations = [
        read_population(name, table, unknown=given.unknown, groups=given.groups) for name in names
    ]
    inputs = {
        population.name: chosen or _other_columns(table, population, decision)
        for population in populations
    }
    used = dict.fromkeys(name for allowed in inputs.values() for name in allowed)
    ordered, notes = ordered_columns(table, list(used), listed_text(given.missing))
    doubts = [
        *table.doubts_about(column.name for column in grouping),
        *_undecided(populations, known),
    ]
    pairs = _pairs(populations, given.reference, selected, known)
    rows, predictors, leaks = [], [], []
    for population, pair, rates in track(pairs, "Training predictors of the group"):
        masks = [known & population.members(group) for group in pair]
        allowed = ordered[inputs[population.name]]
        group, reference = (population.labels[i] for i in pair)
        about = Pair(protected=population.name, group=group, reference=reference)
        row, scores, alone = certify_group(about, allowed, masks, rates, tau, seed, len(pairs))
        if row.status == "none_found" and (
            why := doubts or _unlearnt(allowed[masks[0] | masks[1]])
        ):
            row = replace(row, status="inconclusive", reason=why[0], ratio_bound=nan)
            notes += why
        rows.append(row)
        predictors += scores
        leaks += alone
    grouped = np.any([population.grouped for population in populations], axis=0)
    left_out = outcome.left_out(say("decision"))
    accounted = account(len(known), left_out | {say("no group"): (known & ~grouped).sum()})
    notes += [*table.notes, *doubts, *table.doubts, *left_out_notes(left_out)]
    notes += [*_notes(outcome, populations, known), *total_notes(accounted)]
    notes += unused_notes(given.policy, ["weights", "probabilities", "by"])
    worst = min(
        rows, key=lambda row: (_GRAVEST_FIRST.index(row.status), row.ber - row.ber_threshold)
    )
    summary = CertificateSummary(
        verdict=worst.status,
        ber=worst.ber,
        beta=worst.beta,
        ber_threshold=worst.ber_threshold,
        ratio_bound=worst.ratio_bound,
        data=table.record,
        inputs=policy_record(given.policy),
        rows=accounted,
        settings=filled_from(
            given,
            CertificateSettings,
            favorable=plain(given.favorable),
            features=tuple(chosen) or None,
            **row_settings(given),
        ),
        census=Census.of(table, populations),
        notes=tuple(dict.fromkeys(notes)),
        table=tuple(rows),
        predictors=tuple(predictors),
        leaks=tuple(sorted(leaks, key=lambda leak: leak.ber)),
    )
    return Certificate(summary, paths_among(data))


def _other_columns(table: Table, population: Population, decision: str) -> list[str]:
    hidden = population.columns | table.aliases([decision])
    if not (others := [name for name in table.frame if name not in hidden]):
        raise InputError("The data has no columns but the decision and the protected attribute.")
    return others


def _undecided(populations: list[Population], known: np.ndarray) -> list[Text]:
    """A doubt for each attribute with a group in which nobody has a decision."""
    doubts = []
    for population in populations:
        decided = population.among(known).held
        if lost := [
            label for label, rows in zip(population.labels, decided, strict=False) if not rows
        ]:
            groups = public(listing(lost))
            doubts.append(say("Nobody has a decision among {}, so nothing covers them.", groups))
    return doubts


def _unlearnt(inputs: pd.DataFrame) -> list[Text]:
    """Why the predictors' failure proves nothing, if a column is beyond them."""
    if not (names := [name for name in inputs if is_unlearnable(inputs[name])]):
        return []
    return [
        say(
            "The text in {} differs in most rows, as names do. It could give the group "
            "away, and the predictors cannot learn from it. Name the columns that a rule may use with "
            "--features.",
            column_names(names),
        )
    ]


def _notes(outcome: Outcome, populations: list[Population], known: np.ndarray) -> list[Text]:
    notes = outcome.notes()
    for population in populations:
        notes += population.notes
        decided = population.among(known).held
        notes += left_out_notes({say("no value for {}", public(population.name)): decided[-1]})
        if decided[:-1].max() > MAX_ROWS:
            notes.append(
                say("The predictors saw a sample of {:,} rows of each larger group.", MAX_ROWS)
            )
    return notes


def _pairs(
    populations: list[Population], reference: object, selected: np.ndarray, known: np.ndarray
) -> list[tuple[Population, tuple[int, int], list[Rate]]]:
    """Each group with its reference, and the rates of the two. The masks have shape (rows,)."""
    pairs = []
    named = named_references(reference, populations)
    for population in populations:
        rates = rates_of(Membership(population).sums(selected, known))
        given = named.get(population.name)
        # The bound is on the ratio to the best-off group, so that is the default here.
        top = population.labels.index(given.group) if given else highest(rates)
        others = [group for group, rate in enumerate(rates) if rate.n and group != top]
        if not (others and rates[top].n):
            raise InputError(
                f"Fewer than two groups of {quote(population.name)} have decisions to compare."
            )
        pairs += [(population, (group, top), [rates[group], rates[top]]) for group in others]
    return pairs
