"""Any kind of table, and numbers that are stored as text: read for a repair, and put back."""

from collections.abc import Sequence

import narwhals
import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils import check_array

from proxylens.disparity.orders import Where, read_numbers, spells_numbers
from proxylens.disparity.table_repair import is_plain_number
from proxylens.tables import is_number, numbers
from proxylens.tables.columns import row_number
from proxylens.text import Text

_FEW_VALUES = 6
"""A scale with no more steps, such as 0, 1, 2 and "3+", can be repaired as categories."""


def for_repair(
    values: pd.Series, missing: Sequence[str], number: bool | None = None, where: Where = row_number
) -> tuple[pd.Series, tuple[Text, ...]]:
    """A column with every missing number as NaN, and notes on those.

    `number` says whether the column was fitted as numbers. None leaves that to its values.
    """
    if values.dtype.kind == "O" and not is_number(values):
        declared = isinstance(values.dtype, pd.CategoricalDtype)
        if number is None:
            number = not declared and spells_numbers(values, missing, where, _FEW_VALUES)
        if not number or values.isna().all():
            return values, ()
    elif not (missing and is_plain_number(values)):
        return values, ()
    read = read_numbers(values, missing, where)
    if is_number(values) and not read.blanked:
        return values, ()
    return pd.Series(numbers(read.frame.iloc[:, 0]), values.index, name=values.name), read.notes


def as_stored(stored: pd.Series, read: pd.Series, repaired: pd.Series) -> pd.Series:
    """`repaired`, which was made from `read`, in the type and with the gaps that `stored` has."""
    if read.dtype == stored.dtype and read.isna().equals(stored.isna()):
        return repaired
    moved = np.flatnonzero(read.notna() & (read != repaired))
    new = numbers(repaired)[moved]
    if not is_number(stored):
        new = np.array([f"{number:.15g}" for number in new], object)
    elif stored.dtype.kind in "iu":
        new = np.rint(new)
    result = stored.astype(object)
    result.iloc[moved] = new
    return result.astype("category" if stored.dtype == "category" else stored.dtype)


def as_frame(x: object, least: int) -> pd.DataFrame:
    """Any table, or an array of shape (rows, columns) with at least `least` rows."""
    table = narwhals.from_native(x, pass_through=True)
    if isinstance(table, narwhals.DataFrame):
        return x if isinstance(x, pd.DataFrame) else table.to_pandas()
    return pd.DataFrame(check_array(x, ensure_all_finite="allow-nan", ensure_min_samples=least))


def like_original(frame: pd.DataFrame, original: object, repaired: Sequence[str]) -> object:
    """`frame` as the kind of table that `original` is. `repaired` names the columns that changed."""
    table = narwhals.from_native(original, pass_through=True)
    if isinstance(original, pd.DataFrame) or not isinstance(table, narwhals.DataFrame):
        return frame if isinstance(original, pd.DataFrame) else frame.to_numpy()
    # The other columns never pass through pandas, which turns large integers with gaps into floats.
    arrow = table.to_arrow().select(list(frame))
    for name in repaired:
        values = pa.array(frame[name]).cast(arrow.schema.field(name).type, safe=False)
        arrow = arrow.set_column(arrow.schema.get_field_index(name), name, values)
    return narwhals.from_arrow(arrow, backend=table.implementation).to_native()
