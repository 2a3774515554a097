"""The command that joins stored results."""

from pathlib import Path

import proxylens
from proxylens.cli.output import say
from proxylens.report.terminal import make_console, show
from proxylens.staging import put_in_place


def report(
    results: list[Path], /, *, html: Path, policy: Path | None = None, brief: bool = False
) -> int:
    """Join stored results into a memo to sign, with each whole report as an appendix.

    It says when results are of different models or data. Audits of several periods are drawn over
    time, in the order in which they are given. The status is 0 whatever the results say.

    Parameters
    ----------
    results
        Files that --json wrote, with this or any earlier release.
    html
        Write the document to this file.
    policy
        A policy file, whose [document] table has the memo's title, owner, scope and conclusion.
    brief
        Leave out the appendix.
    """
    joint = proxylens.joint_report(results, policy=policy, brief=brief)
    joint.to_html(html)
    put_in_place()
    show(joint._report(), make_console())
    say("", f"Wrote {html}.")
    return 0
