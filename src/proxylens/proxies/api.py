"""`audit`."""

from collections.abc import Sequence
from typing import Any

from proxylens.errors import InputError, UnreadableError
from proxylens.files import PathLike, paths_among
from proxylens.options import takes
from proxylens.proxies.auditor import open_auditor
from proxylens.proxies.baseline import compared, read_baseline
from proxylens.proxies.conclusion import concluded
from proxylens.proxies.result import Audit
from proxylens.proxies.settings import Settings, requested


@takes(Settings)
def audit(
    model: Any,
    data: Any,
    protected: str | Sequence[str] | None = None,
    *,
    baseline: PathLike | None = None,
    **options: Any,
) -> Audit:
    """Find the pieces of `model` that stand in for a protected attribute and change decisions.

    Args:
        model: A fitted estimator or pipeline, a `Program`, or the path of a model file.
        data: A pandas, polars, Arrow or Dask table; the path of a CSV or xlsx file; or a Parquet
            file, a folder of them or a pattern such as "loans/*.parquet".
        protected: A column, a rule such as "age <= 25", or a list of these.
        baseline: The JSON of an earlier audit, to compare the findings with.
    """
    names, settings = requested(protected, options)
    earlier = None if baseline is None else read_baseline(baseline)

    def audited(unread: str | None) -> Audit:
        with open_auditor(model, data, names, settings, unread=unread) as auditor:
            found = concluded(auditor, auditor.examine(auditor.original))
        found = found if earlier is None else compared(found, earlier)
        return Audit(found, [*auditor.paths.values(), *paths_among(baseline)])

    try:
        return audited(None)
    except UnreadableError as unreadable:
        # Only the rows show that a reading is wrong. They are read afresh, as the library takes them.
        try:
            return audited(unreadable.reason)
        except InputError as error:
            raise InputError(
                f"{unreadable.reason} An audit by columns fails too. {error}"
            ) from error
