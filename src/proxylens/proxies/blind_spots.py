"""What the data cannot show. Finding nothing there proves nothing, so the verdict must not say so."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from proxylens.errors import listing
from proxylens.formats import OpenModel
from proxylens.gaps.screen import selection_of
from proxylens.groups.attribute import SMALL_GROUP, Attribute
from proxylens.groups.population import Population
from proxylens.measures.context import SearchContext
from proxylens.measures.piece_values import SUMMARISED
from proxylens.program import Opaque
from proxylens.program.responses import remarks_on
from proxylens.proxies.data.held import Data
from proxylens.tables import Table
from proxylens.tables.doubts import Remark, of_spellings
from proxylens.text import Text, public, say

_LOPSIDED = 20
_INFORMED = 100


def blind_spots(contexts: Sequence[SearchContext]) -> list[Text]:
    """Doubts that come from the groups, and from how the table and the model's output were read."""
    first, doubts = contexts[0], []
    if (
        isinstance(first.program, Opaque)
        and first.program.could_give_amounts
        and not first.task.named
    ):
        doubts.append(
            say(
                "The model's numbers may be amounts, such as rates, which a cut at 0.5 would hide. Give "
                'favorable="high" or "low" if they are, and else threshold or the favorable outcome.'
            )
        )
    if first.criteria.beyond_syntax:
        doubts += [doubt for context in contexts for doubt in _lopsided(context.attribute)]
        doubts += [doubt for context in contexts for doubt in _vague(context)]
    elif any(SUMMARISED in context.coverage.counts for context in contexts):
        doubts.append(
            say(
                "The paper's nmi counts every distinct value, and a table that is read in blocks "
                "keeps only quantiles. The nmi of real-valued pieces is too low here."
            )
        )
    return doubts


def column_remarks(model: OpenModel, data: Data, context: SearchContext) -> list[Remark]:
    """On the columns that the model uses: their doubts from reading, its response, and who is respelt."""
    program, run, table = context.program, context.examples.run, data.table
    used = program.used_columns(run)
    remarks = [Remark(name, doubt) for doubt, name in table.doubts.items() if name in used]
    remarks += remarks_on(program, run, model.sizes)
    if respelt := [name for name in used if name in table.misspelt]:
        attributes = data.compared.attributes
        for (name, index), counts in data.total(_count_spellings, respelt, attributes).items():
            remarks += of_spellings(name, attributes[index].name, counts)
    return remarks


def _count_spellings(
    table: Table, names: Sequence[str], attributes: Sequence[Population]
) -> dict[tuple[str, int], dict[object, np.ndarray]]:
    """For each column and attribute, the rows of each group that hold each spelling."""
    counts = {}
    for name in names:
        codes, spellings = pd.factorize(table.as_stored(name))
        for index, attribute in enumerate(attributes):
            rows = attribute.of_block(table).unweighted().crosstab(codes + 1, len(spellings) + 1)
            counts[name, index] = dict(
                zip(spellings, np.rint(rows[1:, :-1]).astype(int), strict=True)
            )
    return counts


def _vague(context: SearchContext) -> list[Text]:
    """A doubt if the probabilities hardly say who is in some estimated group."""
    attribute = context.attribute
    if attribute.certain:
        return []
    regressed = selection_of(context, 0).regressed
    assert regressed is not None
    vague = [attribute.labels[i] for i in attribute.large if regressed.informed[i] < _INFORMED]
    if not vague:
        return []
    return [
        say(
            "The probabilities in {} say less than {} people of known group would, "
            "so a proxy could go unseen. More rows would help, and so would merging groups.",
            public(listing(vague)),
            _INFORMED,
        )
    ]


def _lopsided(attribute: Attribute) -> list[Text]:
    """A doubt if all but one group are both small and a sliver of the data."""
    *others, largest = np.sort(attribute.people[:-1])
    if len(attribute.large) > 1 or _LOPSIDED * sum(others) > largest:
        return []
    return [
        say(
            "Only one group of {} has {} rows, so a proxy for another could go unseen.",
            public(attribute.name),
            SMALL_GROUP,
        )
    ]
