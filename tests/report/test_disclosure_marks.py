"""The walk over a result fails closed."""

import math
from dataclasses import dataclass, is_dataclass
from typing import get_args

from proxylens.privacy import Census, OfGroup, Private, Public
from proxylens.report.disclosure.cells import Hidden
from proxylens.report.disclosure.walk import Walk
from proxylens.results import KINDS
from proxylens.results.entries import fields_of
from proxylens.text import Text, group_figure, say, total_figure


def unmarked(kind):
    """The fields with no mark, in a type and in all the types that it holds."""
    if not is_dataclass(kind):
        return {name for inner in get_args(kind) for name in unmarked(inner)}
    fields = [field for field in fields_of(kind) if field.name != "census"]
    inside = {name for field in fields for inner in field.kinds for name in unmarked(inner)}
    return inside | {f"{kind.__name__}.{field.name}" for field in fields if field.need is None}


@dataclass(frozen=True)
class Careless:
    name: str | None
    score: float
    rate: OfGroup[float]
    notes: Public[tuple[Text, ...]]
    people: Private[tuple[int, ...]] = ()


def test_every_field_of_every_result_has_a_mark():
    assert unmarked(tuple[Careless, ...]) == {"Careless.name", "Careless.score"}
    assert {name for kind in KINDS.values() for name in unmarked(kind)} == set()


def test_what_is_not_known_to_be_safe_is_withheld():
    row = Careless("Ann", 0.5, 0.5, ("Ann was hired.", say("All is well.")), (1,))
    shown = Walk(Census()).row(row, Hidden())
    assert (shown.name, shown.people, shown.notes) == (None, (), ("<withheld>", "All is well."))
    assert math.isnan(shown.score)
    assert math.isnan(shown.rate)


def test_a_figure_in_a_sentence_is_withheld_where_the_tables_withhold_it():
    figures = (
        group_figure("race", "A", "60%"),
        group_figure("race", "B", "40%"),
        total_figure("50%"),
    )
    row = Careless(None, 0.0, 0.0, (say("{}, {}, {}", *figures),))
    second = Hidden(second={("race", "B", None)})
    assert Walk(Census()).row(row, second).notes == ("60%, withheld, 50%",)
    assert Walk(Census()).row(row, Hidden(total=True)).notes == ("60%, 40%, withheld",)
