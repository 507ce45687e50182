"""A folder with a subfolder for each class, or with files that have no class."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, changed, label_from_text
from tf_mtree.formats.language.parallel import is_parallel

log = logging.getLogger(__name__)

_CLUTTER = {"__pycache__", "__MACOSX", "Thumbs.db", "desktop.ini"}
_OTHER_SPLITS = {"dev", "test", "val", "valid", "validation"}


def _listed(folder: Path) -> list[Path]:
    try:
        names = sorted(path.name for path in folder.iterdir())
    except OSError as error:
        raise InputError(f"{error.strerror}. Check the path.", str(folder)) from None
    return [folder / name for name in names if name[0] != "." and name not in _CLUTTER]


def _members(top: Path) -> Iterator[Path]:
    """The files at any depth. A set of parallel files counts as one."""
    pending, seen = [top], set()
    while pending:
        path = pending.pop()
        if not path.is_dir():
            yield path
        elif (real := path.resolve()) not in seen:  # A link may lead back up.
            seen.add(real)
            inside = _listed(path)
            tokens = [member for member in inside if ".toks" in member.suffixes]
            if not is_parallel(path):
                pending += reversed(inside)
            elif len(tokens) > 1 and [t.name.split(".")[0] for t in tokens] != ["a", "b"]:
                yield from tokens
            else:
                yield path


def _from_file(
    path: Path, top: Path, read_file: Callable[[Path], Iterator[Entry]]
) -> Iterator[Entry]:
    """A file's examples, with ids that lead back to it. A bad file spoils no other."""
    name = path.relative_to(top).as_posix()
    try:
        for count, entry in enumerate(read_file(path), 1):
            has_id = isinstance(entry, InputError) or entry.id is not None
            yield entry if has_id else changed(entry, id=name if count == 1 else f"{name}#{count}")
    except InputError as error:
        yield error


def read_folder(top: Path, read_file: Callable[[Path], Iterator[Entry]]) -> Iterator[Entry]:
    """Yields the examples in the order of their files' names."""
    inside = _listed(top)
    classes = [path for path in inside if path.is_dir()]
    names = {path.name.lower() for path in classes}
    if not inside:
        raise InputError("the folder is empty. Give it a subfolder of files per class.", str(top))
    if "train" in names and names & _OTHER_SPLITS:
        raise InputError("the subfolders are splits, not classes. Name one of them.", str(top))
    if classes and (loose := [path for path in inside if path not in classes]):
        log.warning(
            f"{top}: Warning: left out {len(loose):,} of the files, such as {loose[0].name}, "
            "which lie in no class's subfolder."
        )
    for folder in classes or [top]:
        for path in _members(folder):
            for entry in _from_file(path, top, read_file):
                yield changed(entry, label=label_from_text(folder.name)) if classes else entry
