"""`audit`."""

from dataclasses import replace

from proxylens.arguments import takes
from proxylens.errors import InputError, UnreadableError
from proxylens.options import AuditCall
from proxylens.proxies.auditor import open_auditor
from proxylens.proxies.baseline import compared, read_baseline, references_of
from proxylens.proxies.conclusion import concluded
from proxylens.proxies.result import Audit
from proxylens.results.record import input_record


@takes(AuditCall)
def audit(given: AuditCall) -> Audit:
    """Find the pieces of `model` that track a protected attribute and change decisions."""
    earlier = None if given.baseline is None else read_baseline(given.baseline)

    def audited(unread: str | None) -> Audit:
        with open_auditor(
            given, unread=unread, kept=references_of(earlier) if earlier else {}
        ) as auditor:
            found = concluded(auditor, auditor.examine(auditor.original))
        if earlier is not None:
            inputs = (*found.inputs, *input_record("Baseline", given.baseline))
            found = compared(replace(found, inputs=inputs), earlier)
        return Audit(found, list(auditor.paths.values()))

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
