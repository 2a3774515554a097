"""The command that joins stored results."""

from pathlib import Path

import proxylens
from proxylens.cli.output import say
from proxylens.report.terminal import make_console, show
from proxylens.staging import put_in_place


def report(results: list[Path], /, *, html: Path) -> int:
    """Join stored results into one document, with contents and one signature sheet.

    It says when results are of different models or data. Audits of several periods are drawn over
    time, in the order in which they are given. The status is 0 whatever the results say.

    Parameters
    ----------
    results
        Files that --json wrote, with this or any earlier release.
    html
        Write the document to this file.
    """
    joint = proxylens.joint_report(results)
    joint.to_html(html)
    put_in_place()
    show(joint._report(), make_console())
    say("", f"Wrote {html}.")
    return 0
