"""`open_model` and `to_program`."""

from proxylens.arguments import takes
from proxylens.errors import InputError, UnreadableError
from proxylens.formats.model_file import Estimator, ModelFile
from proxylens.formats.opened.base import OpenModel
from proxylens.formats.opened.library import LibraryModel
from proxylens.formats.opened.opaque import OpaqueModel
from proxylens.formats.storage import load_model
from proxylens.options import ModelOptions, ToProgramCall
from proxylens.program import Program


def open_model(
    model: Estimator, options: ModelOptions = ModelOptions(), unread: str | None = None
) -> OpenModel:
    """Open a fitted model, a function, a program, a file's path or a file that has been loaded.

    What proxylens cannot look inside is opened for its predictions alone. So is a model whose
    reading has proved wrong on some rows: `unread` then says how.
    """
    file = model if isinstance(model, ModelFile) else load_model(model, options)
    if unread:
        return OpaqueModel(file, options, unread)
    try:
        return translated(file, options)
    except UnreadableError as error:
        reason = error.reason
    return OpaqueModel(file, options, reason)


def translated(file: ModelFile, options: ModelOptions) -> OpenModel:
    """As `open_model`, but a model that proxylens cannot look inside raises `UnreadableError`."""
    if not isinstance(file.model, Program):
        return LibraryModel(file, options)
    if options.features is not None or options.classes is not None or options.categories:
        raise InputError(
            "A rule names its own columns and outcomes. Leave out features, classes and categories."
        )
    return OpenModel(file.model, options.missing)


@takes(ToProgramCall)
def to_program(given: ToProgramCall) -> Program:
    """Translate a fitted model or a model file, and check the result against it on `data`."""
    options = given.only(ModelOptions)
    opened = translated(load_model(given.model, options), options)
    table = opened.load(given.data, encoding=given.encoding, tidy=False, missing=given.missing)
    program = opened.program(opened.lineage(table.frame))
    opened.check(program.run(table.frame), all_scores=True)
    return program if given.threshold is None else program.with_threshold(given.threshold)
