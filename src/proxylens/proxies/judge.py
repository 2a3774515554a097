"""The paper's oracle: whether a would-be witness is acceptable."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing, quote, suggestion
from proxylens.groups.estimated import ESTIMATED
from proxylens.measures.piece_values import Values
from proxylens.measures.reader import Reader
from proxylens.policy import Acceptance, Policy
from proxylens.program import parse_rule
from proxylens.proxies import decide
from proxylens.proxies.findings import candidate_row
from proxylens.results.entries import cells_of
from proxylens.searches.pieces import AnyCandidate
from proxylens.tables import Table, fold_name
from proxylens.text import Text, public, say

Oracle = Callable[[pd.Series], bool]


def _meaning(attribute: str) -> object:
    """What an attribute's name says, without its spacing and letter case."""
    try:
        rule = parse_rule(attribute.casefold())
    except InputError:
        return fold_name(attribute)
    return rule if rule.root.is_condition or rule.root.op == "if" else fold_name(attribute)


def bound_to(policy: Policy, table: Table, attributes: Sequence[str]) -> Policy:
    """The policy with names spelt as in this audit. A name that the data lacks is an error."""
    spelt = {fold_name(name): name for name in [*table.header, *reversed(list(table.matched))]}
    audited = {_meaning(name): name for name in attributes}

    def column(name: str) -> str:
        if name not in table.matched and fold_name(name) not in spelt:
            raise InputError(
                f"The policy names the column {quote(name)}, which the data does not have."
                + suggestion(name, table.header)
            )
        return name if name in table.matched else spelt[fold_name(name)]

    def attribute(name: str) -> str:
        meaning: Any = _meaning(name)
        if meaning not in audited and meaning != _meaning(ESTIMATED):
            if " & " in name and fold_name(name) not in spelt:
                # An intersection, whose attributes may be given in either order.
                parts = [attribute(part.strip()) for part in name.split(" & ")]
                orders = (" & ".join(order) for order in (parts, parts[::-1]))
                return next((one for one in orders if one in attributes), name)
            for part in [name] if isinstance(meaning, str) else meaning.root.columns:
                column(part)
        return audited.get(meaning, name)

    entries = (
        replace(
            entry, columns=tuple(map(column, entry.columns)), protected=attribute(entry.protected)
        )
        for entry in policy.entries
    )
    return replace(policy, entries=tuple(entries))


class Judge:
    """Judges the candidates of one search."""

    def __init__(
        self, policy: Policy | Oracle, reader: Reader, candidates: Sequence[AnyCandidate]
    ) -> None:
        context = self._context = reader.context
        self._candidates = candidates
        self._oracle = None if isinstance(policy, Policy) else policy
        entries = policy.entries if isinstance(policy, Policy) else ()
        self._entries = [
            e for e in entries if e.protected == context.attribute.name and not e.expired
        ]
        self.accepted_columns = frozenset(name for entry in self._entries for name in entry.columns)
        self._read = tuple(name for name in reader.run.frame if name in self.accepted_columns)
        tallies = context.each(lambda name: Values.of_column(reader, name).tally(), self._read)
        self._raw = dict(zip(self._read, context.associate(*tallies), strict=True))
        self._answers: dict[str, str | None] = {}
        self._levels: dict[frozenset[str], float] = {}
        self.used: set[Acceptance] = set()

    def rule(self, candidate: AnyCandidate) -> None:
        """Give a candidate the status that follows from all that is known of it."""
        ruling = decide.status(candidate, self._context.criteria, self.excuse)
        candidate.status, candidate.reason = ruling

    def excuse(self, candidate: AnyCandidate) -> str | None:
        """Why a candidate is acceptable, if it is. One answer covers all the places of a piece."""
        if candidate.direct and not self._accepts_direct(candidate.piece.columns):
            return None
        if candidate.piece.id not in self._answers:
            self._answers[candidate.piece.id] = (
                self._ask(candidate) if self._oracle else self._look_up(candidate)
            )
        return self._answers[candidate.piece.id]

    def _accepts_direct(self, columns: Sequence[str]) -> bool:
        """Only an entry that says so can, and never a policy function."""
        allowed = {name for entry in self._entries if entry.direct for name in entry.columns}
        return not self._context.is_direct(set(columns) - allowed)

    def _ask(self, candidate: AnyCandidate) -> str | None:
        assert self._oracle is not None
        row = replace(candidate_row(candidate, self._context), status="witness")
        answer = self._oracle(pd.Series(cells_of(row)))
        if not isinstance(answer, bool | np.bool_):
            raise InputError(f"The policy function must return True or False, not {answer!r}.")
        return "Accepted by the policy function." if answer else None

    def _look_up(self, candidate: AnyCandidate) -> str | None:
        piece = candidate.piece
        entries = [entry for entry in self._entries if entry.id == piece.id]
        shared = self.accepted_columns.intersection(piece.columns)
        if (
            not entries
            and shared
            and (len(shared) == len(piece.columns) or self._carried(candidate, shared))
        ):
            entries = [entry for entry in self._entries if shared.intersection(entry.columns)]
        self.used.update(entries)
        reasons = (e.reason + (f" ({e.reviewer})" if e.reviewer else "") for e in entries)
        return " ".join(dict.fromkeys(reasons)) or None

    def _carried(self, candidate: AnyCandidate, shared: frozenset[str]) -> bool:
        """Whether the accepted columns account for all of a wider piece's association."""
        piece, criteria = candidate.piece, self._context.criteria
        if piece.measure is None or self._context.is_direct(set(piece.columns) - shared):
            return False
        if criteria.level(piece.association) > self._level(shared) + criteria.epsilon:
            return False
        return not criteria.associated(piece.measure(self._read))

    def _level(self, columns: frozenset[str]) -> float:
        """The association of accepted columns themselves: raw, or in any piece made of them alone."""
        if columns not in self._levels:
            raw = [self._raw[name] for name in columns]
            alone = (
                c.piece.association for c in self._candidates if columns.issuperset(c.piece.columns)
            )
            self._levels[columns] = max(map(self._context.criteria.level, [*raw, *alone]))
        return self._levels[columns]


def policy_notes(
    policy: Policy | Oracle, used: set[Acceptance], attributes: Sequence[str]
) -> list[Text]:
    """On the entries that had no effect."""
    notes = []
    for entry in policy.entries if isinstance(policy, Policy) else ():
        if entry.expired:
            fate = say("expired on {} and was not applied", public(entry.expires))
        elif entry.protected not in attributes:
            fate = say("was unused: this audit is of {}", public(listing(attributes)))
        elif entry not in used:
            fate = say("was unused: it excuses nothing in this model")
        else:
            continue
        subject, attribute = entry.subject, public(entry.protected)
        notes.append(
            say("The policy's entry for {} as a proxy for {} {}.", subject, attribute, fate)
        )
    return notes
