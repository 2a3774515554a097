"""The files that a folder or a pattern stands for."""

import glob
import os
from pathlib import Path

from proxylens.errors import InputError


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
