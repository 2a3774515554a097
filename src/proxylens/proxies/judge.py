"""The paper's oracle: whether a would-be witness is acceptable."""

from collections.abc import Callable, Sequence, Set
from dataclasses import replace

import numpy as np
import pandas as pd

from proxylens.errors import InputError, listing
from proxylens.evidence.outcomes import Outcomes
from proxylens.measures.piece_values import Values
from proxylens.measures.reader import Reader
from proxylens.policy import Acceptance, Policy
from proxylens.proxies import decide
from proxylens.proxies.findings import candidate_row
from proxylens.results.audit import AcceptanceRow
from proxylens.results.entries import cells_of
from proxylens.results.record import scope_text
from proxylens.searches.pieces import AnyCandidate
from proxylens.text import Text, column_name, public, say

Oracle = Callable[[pd.Series], bool]


class Judge:
    """Judges the candidates of one search."""

    def __init__(
        self,
        policy: Policy | Oracle,
        reader: Reader,
        candidates: Sequence[AnyCandidate],
        outcomes: Outcomes,
    ) -> None:
        context = self._context = reader.context
        self._candidates = candidates
        self._oracle = None if isinstance(policy, Policy) else policy
        entries = policy.entries if isinstance(policy, Policy) else ()
        current = [e for e in entries if e.protected == context.attribute.name and not e.expired]
        self.outcomes = outcomes
        self.lapsed = {entry: why for entry in current if (why := self._lapse(entry))}
        """The entries that no longer hold, each with the reason."""
        self._entries = [entry for entry in current if entry not in self.lapsed]
        self.permissions = [entry for entry in self._entries if entry.proxies]
        """The entries that accept every proxy for this attribute."""
        self.accepted_columns = frozenset(name for entry in self._entries for name in entry.columns)
        self._read = tuple(name for name in reader.run.frame if name in self.accepted_columns)
        tallies = context.each(lambda name: Values.of_column(reader, name).tally(), self._read)
        self._raw = dict(zip(self._read, context.associate(*tallies), strict=True))
        self._answers: dict[str, str | None] = {}
        self._sheltered: set[str] = set()
        self._levels: dict[frozenset[str], float] = {}
        self.used: set[Acceptance] = set()

    def _lapse(self, entry: Acceptance) -> Text | None:
        """Why an entry that holds only while its columns predict does not hold now."""
        if entry.while_ and self.outcomes.labels.column is None:
            raise InputError(
                f'The policy accepts {entry.subject} only while = "predicts", which takes the true '
                "outcomes. Name their column with --label (label=...)."
            )
        for name in entry.columns if entry.while_ else ():
            if (evidence := self.outcomes.of_column(name)) in ("stands_in", "unsupported"):
                fault = (
                    say("stands in for the group")
                    if evidence == "stands_in"
                    else say("is unsupported")
                )
                scope = scope_text(self._context.scope)
                return say(
                    "has lapsed and was not applied{}: {} {}", scope, column_name(name), fault
                )
        return None

    def cannot_check(self, entry: Acceptance) -> bool:
        """Whether an entry in force holds only while its columns predict, and that is open for one."""
        is_due = entry.while_ and entry in self._entries and not self._context.is_part
        return bool(is_due) and "open" in map(self.outcomes.of_column, entry.columns)

    def rule(self, candidate: AnyCandidate) -> None:
        """Give a candidate the status that follows from all that is known of it."""
        ruling = decide.status(candidate, self._context.criteria, self.excuse)
        candidate.status, candidate.reason = ruling
        candidate.sheltered = candidate.piece.id in self._sheltered

    def excuse(self, candidate: AnyCandidate) -> str | None:
        """Why a would-be proxy is acceptable, if it is."""
        reason = self.excuse_by_name(candidate)
        return reason if reason or candidate.direct else self.use(self.permissions)

    def excuse_by_name(self, candidate: AnyCandidate) -> str | None:
        """As `excuse`, without the `permissions`. One answer covers all the places of a piece."""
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
            entries = self.entries_for(shared)
            self._sheltered.update([piece.id] if len(shared) < len(piece.columns) else [])
        return self.use(entries)

    def entries_for(self, columns: Set[str]) -> list[Acceptance]:
        return [entry for entry in self._entries if not columns.isdisjoint(entry.columns)]

    def use(self, entries: Sequence[Acceptance]) -> str | None:
        """Record that these entries excuse something, and give their reasons."""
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
        # In a table of a few dozen rows, a shuffle alone can reach epsilon.
        left = piece.measure(self._read)
        return not (criteria.associated(left) and criteria.significant(left.p_value))

    def _level(self, columns: frozenset[str]) -> float:
        """The association of accepted columns themselves: raw, or in any piece made of them alone."""
        if columns not in self._levels:
            raw = [self._raw[name] for name in columns]
            alone = (
                c.piece.association for c in self._candidates if columns.issuperset(c.piece.columns)
            )
            self._levels[columns] = max(map(self._context.criteria.level, [*raw, *alone]))
        return self._levels[columns]


def acceptances(
    policy: Policy | Oracle, judges: Sequence[Judge], attributes: Sequence[str]
) -> tuple[AcceptanceRow, ...]:
    """The entries for these attributes that have not expired."""
    return tuple(
        AcceptanceRow(
            protected=entry.protected,
            columns=entry.columns,
            id=entry.id,
            reason=entry.reason,
            reviewer=entry.reviewer,
            expires=str(entry.expires) if entry.expires else None,
            direct=entry.direct,
            proxies=entry.proxies,
            used=any(entry in judge.used for judge in judges),
            while_predicts=bool(entry.while_),
            unchecked=any(judge.cannot_check(entry) for judge in judges),
            lapsed=any(entry in judge.lapsed for judge in judges),
        )
        for entry in (policy.entries if isinstance(policy, Policy) else ())
        if entry.protected in attributes and not entry.expired
    )


def policy_notes(
    policy: Policy | Oracle, judges: Sequence[Judge], attributes: Sequence[str]
) -> list[Text]:
    """On the entries that had no effect."""
    notes = []
    for entry in policy.entries if isinstance(policy, Policy) else ():
        if entry.expired:
            fate = say("expired on {} and was not applied", public(entry.expires))
        elif entry.protected not in attributes:
            fate = say("was unused: this audit is of {}", public(listing(attributes)))
        elif lapses := [judge.lapsed[entry] for judge in judges if entry in judge.lapsed]:
            fate = lapses[0]
        elif not any(entry in judge.used for judge in judges):
            fate = say("was unused: it excuses nothing in this model")
        else:
            continue
        subject, attribute = entry.subject, public(entry.protected)
        notes.append(
            say("The policy's entry for {} as a proxy for {} {}.", subject, attribute, fate)
        )
    return notes
