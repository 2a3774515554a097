"""Users' files: what a folder or a pattern stands for, reading text, and writing whole or not at all."""

import fnmatch
import glob
import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from proxylens.errors import InputError
from proxylens.privacy import Public
from proxylens.staging import Pending, submit

PathLike = str | os.PathLike[str]


def data_name(path: Path) -> str:
    """A pattern keeps its folder's name, but no more of the path."""
    if is_pattern(path):
        return str(path.relative_to(root_of(path).parent))
    return (path.resolve() if path.is_dir() else path).name


def is_pattern(path: Path) -> bool:
    return glob.has_magic(str(path)) and not path.exists()


def root_of(path: Path) -> Path:
    """The folder under which the files that `path` stands for are named."""
    return next(folder for folder in (path, *path.parents) if folder.is_dir())


def is_hidden(file: Path, given: Path) -> bool:
    """Whether a file in a folder is a writer's own, such as `_SUCCESS`, and not data."""
    parts = () if file == given else file.relative_to(root_of(given)).parts
    return any(part.startswith(("_", ".")) and "=" not in part for part in parts)


def files_at(path: Path, hidden: bool = False) -> list[Path]:
    """A file, the files under a folder, or those that a pattern matches: in order, and each once."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read the folder {error.filename}: {error.strerror}.")

    root, matches = root_of(path), [path]
    if is_pattern(path):
        names = glob.glob(  # noqa: PTH207 (Path.glob skips linked folders)
            str(path.relative_to(root)), root_dir=root, recursive=True, include_hidden=True
        )
        matches = [root / name for name in names]
    found = [match for match in matches if os.path.lexists(match) and not match.is_dir()]
    for folder in filter(Path.is_dir, matches):
        walk = os.walk(folder, onerror=refuse, followlinks=True)
        found += [Path(parent, name) for parent, _, names in walk for name in names]
    kept = sorted(file for file in found if hidden or not is_hidden(file, path))
    return sorted({file.resolve(): file for file in reversed(kept)}.values())


def read_text(path: PathLike, what: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read the {what} {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"The {what} {path} is not UTF-8 text. Save it as UTF-8.") from error


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def data_hash(path: Path, files: Iterable[Path] | None = None) -> str:
    """A file's hash. For several, that of the lines which `sha256sum` prints for them.

    `files` are those that were read, if more may have come since.
    """
    if path.is_file():
        return file_hash(path)
    root = root_of(path)
    lines = (f"{file_hash(file)}  {file.relative_to(root)}\n" for file in files or files_at(path))
    return hashlib.sha256(os.fsencode("".join(lines))).hexdigest()


def paths_among(*given: object) -> tuple[Path, ...]:
    """Those arguments that name a file, made absolute."""
    return tuple(Path(named).absolute() for named in given if isinstance(named, str | os.PathLike))


def check_output(path: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuse a path that cannot be written, or that is an input under any name."""
    try:
        _check_writable(Path(path))
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another name.") from error
    except (RuntimeError, UnicodeError) as error:  # A loop of links; a name outside the locale.
        raise InputError(f"Cannot write {path}: {error}. Choose another name.") from error
    _check_not_input(Path(path), [Path(named).absolute() for named in inputs])


def _allows(path: Path, access: int) -> bool:
    """Whether this user has an access. Root has any, so the mode must also give it to someone."""
    return os.access(path, access) and bool(path.stat().st_mode & (access * 0o111))


def _check_writable(path: Path) -> None:
    target = path.resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {target.parent}.")
    for access, fault in ((os.X_OK, "cannot be entered"), (os.W_OK, "is read-only")):
        if not _allows(target.parent, access):
            raise InputError(
                f"Cannot write {path}: the folder {target.parent} {fault}. Choose another folder."
            )
    if path.is_dir():
        raise InputError(f"The output {path} is a folder. Name a file.")
    if path.exists() and not path.is_file():
        raise InputError(f"The output {path} is not a regular file. Name a file.")
    if path.exists() and not _allows(path, os.W_OK):
        raise InputError(
            f"The output {path} is read-only. Choose another name, or make it writable."
        )


def _check_not_input(target: Path, given: list[Path]) -> None:
    for source in [*given, *(file for named in given for file in files_at(named))]:
        linked = target.exists() and source.exists() and target.samefile(source)
        if linked or target.resolve() == source.resolve():
            raise InputError(
                f"The output {target} is a file that this run already uses, and would overwrite "
                "it. Choose another name."
            )
    places = (target.resolve(), *target.resolve().parents)
    for data in (named.resolve() for named in given if named.is_dir() or is_pattern(named)):
        if any(place == data or fnmatch.fnmatch(str(place), str(data)) for place in places):
            raise InputError(
                f"The output {target} is in the folder of the data, and would be taken for data "
                "next time. Choose another folder."
            )


@dataclass(frozen=True, kw_only=True)
class FileRecord:
    """A file that was written."""

    file: Public[str]
    sha256: Public[str]


def write_whole(
    path: PathLike, content: bytes, inputs: Iterable[PathLike] = (), private: bool = False
) -> FileRecord:
    """Put `content` at `path` in one step, so that an interruption leaves no partial file.

    Only its owner can read a `private` file. Within `staging.staged`, the file waits for the others.
    """
    check_output(path, inputs)
    submit(Pending(Path(path).resolve(), content, private))
    return FileRecord(file=Path(path).name, sha256=hashlib.sha256(content).hexdigest())
