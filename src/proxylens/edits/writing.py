"""Putting an edited program back in its library's model, and checking what comes out."""

from dataclasses import dataclass
from pathlib import Path

from proxylens.errors import InputError
from proxylens.files import FileRecord, PathLike, check_output, write_whole
from proxylens.formats import OpenModel
from proxylens.formats.storage import round_trip
from proxylens.program import Program, Run
from proxylens.proxies.auditor import Auditor, Examination

_ROWS_CHECKED_SINGLY = 25


def written_back(auditor: Auditor, model: OpenModel, program: Program, run: Run) -> Examination:
    """A copy of `model` that computes `program`, read and searched afresh. `run` is the program's."""
    examination = auditor.examine(model.reopen(model.export(program)), _ROWS_CHECKED_SINGLY)
    _require_same(run, examination.run, model.fitting.slack)
    return examination


@dataclass(frozen=True)
class FileWriter:
    """Writes a repaired model to a file, once its bytes have been loaded again and run."""

    auditor: Auditor
    model: OpenModel
    run: Run
    """The model's, on the auditor's rows, which are in memory."""

    def save(self, model: object, path: PathLike) -> FileRecord:
        """Write `model` in the format that the name's ending says, and never over an input."""
        inputs = tuple(self.auditor.paths.values())
        check_output(path, inputs)
        content = self._content(model, Path(path).suffix.lower())
        return write_whole(path, content, inputs)

    def _content(self, model: object, suffix: str) -> bytes:
        """`model` is the object that the user was handed, and may have changed since."""
        content, reloaded = round_trip(model, suffix, self.model.file)
        contexts, _ = self.auditor.read(self.model.reopen(reloaded), _ROWS_CHECKED_SINGLY)
        _require_same(self.run, contexts[0].examples.run)
        return content


def _require_same(edited: Run, exported: Run, slack: float = 0.0) -> None:
    moved = abs(edited.scores - exported.scores) > slack + 1e-4 * (1 + abs(edited.scores))
    if moved.any():
        raise InputError(
            f"The model that was written back scores {moved.sum():,} rows differently from the "
            "repaired program, so it was discarded."
        )
