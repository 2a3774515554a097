"""Several results as one document."""

import os
from collections.abc import Iterable, Sequence

from proxylens.errors import InputError
from proxylens.files import PathLike, paths_among
from proxylens.report.parts import Report
from proxylens.report.result import Document, Result
from proxylens.report.stored import read_stored, upgraded
from proxylens.report.views import report_of
from proxylens.report.views.overview import overview
from proxylens.words import Summary


class JointReport(Document):
    """Results in one document, with contents and one signature sheet. It prints as its overview."""

    def __init__(self, results: Sequence[PathLike | Result]) -> None:
        self._summaries, self._reports = zip(*map(_opened, results), strict=True)
        made_from = (path for one in results if isinstance(one, Result) for path in one._inputs)
        self._inputs = (*paths_among(*results), *made_from)

    def _report(self) -> Report:
        return overview(self._summaries, self._reports)

    def _page(self) -> str:
        from proxylens.report.page.html import joint_page

        return joint_page(self._report(), self._summaries, self._reports)


def joint_report(results: Iterable[PathLike | Result]) -> JointReport:
    """Join results into one document, which `to_html(path)` writes.

    Args:
        results: Results, or the JSON files that any release wrote of them. Audits of several periods
            are drawn over time, in the order in which they are given.
    """
    given = [results] if isinstance(results, str | os.PathLike | Result) else list(results)
    if not given:
        raise InputError("Give at least one result, or a JSON file of one.")
    if others := [one for one in given if not isinstance(one, str | os.PathLike | Result)]:
        raise InputError(
            f"A {type(others[0]).__name__} is no result. Give results, or their JSON files."
        )
    # Two patterns can name the same file.
    once = {one if isinstance(one, Result) else os.path.realpath(one): one for one in given}
    return JointReport(list(once.values()))


def _opened(result: PathLike | Result) -> tuple[Summary, Report]:
    if isinstance(result, Result):
        return (summary := result.summary()), report_of(summary)
    stored = read_stored(result)
    try:
        summary = upgraded(stored)
        return summary, report_of(summary)
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        StopIteration,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise InputError(
            f"The result {result} lacks some entries, or has some that proxylens did not write. Give the "
            "file as --json wrote it."
        ) from error
