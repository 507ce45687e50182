"""Reads the paths of a search, which in CI are whatever files a change touched."""

import logging
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.code.languages import grammar_for, is_source
from tf_mtree.formats.code.listing import list_folder
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.retrieval.library import is_library
from tf_mtree.tasks.files import Skipper, read_file
from tf_mtree.trees.fields import is_dropped

log = logging.getLogger(__name__)


def real_path(path: str | os.PathLike[str]) -> Path:
    """An absolute path without links. Unlike `Path.resolve`, this takes a loop of links too."""
    return Path(os.path.realpath(path))


def _is_dropped(path: Path, drop: tuple[str, ...]) -> bool:
    """The patterns fit names within the folder of training, which may be any folder above."""
    parts = Path(os.path.relpath(path)).parts
    return any(is_dropped("/".join(parts[start:]), drop) for start in range(len(parts)))


def _refuse_if_at_top(missing: str) -> None:
    """git names files from the repository's top. Anywhere else they would all seem deleted."""
    top = next((up for up in (Path.cwd(), *Path.cwd().parents) if (up / ".git").exists()), None)
    if top and is_source(missing) and (top / missing).exists():
        raise InputError(f"this is not here, but in {top}. Run the command there.", missing)


def _has_code(path: Path, grammars: Collection[str]) -> bool:
    files = list_folder(path).files if path.is_dir() else [path]
    return any(grammar_for(file.name, grammars) for file in files)


def _with_code(paths: Sequence[str], grammars: Collection[str], drop: tuple[str, ...]) -> list[str]:
    """The files and folders that hold code in these grammars. The rest are reported."""
    kept, left_out = [], defaultdict(list)
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110
            _refuse_if_at_top(path)
            left_out["deleted or misspelt"].append(path)
        elif _is_dropped(Path(path), drop):
            left_out["named by --drop"].append(path)
        elif not _has_code(Path(path), grammars):
            left_out["without code in the run's languages"].append(path)
        else:
            kept.append(path)
    for why, some in left_out.items():
        log.warning(f"Left out {len(some):,} of the paths as {why}. The first is {some[0]}.")
    return kept


def _distinct(paths: Sequence[str]) -> list[str]:
    """Without the paths that come twice or lie in another, whose trees would find themselves."""
    first: dict[Path, str] = {}
    for path in paths:
        first.setdefault(real_path(path), path)
    return [path for real, path in first.items() if first.keys().isdisjoint(real.parents)]


def searched_trees(
    reading: Reading,
    paths: Sequence[str],
    is_change: bool,
    skip_invalid: bool = False,
    **flags: Any,
) -> Any:
    """The trees in some paths, or the path itself if it is one library.

    A run on source files reads several paths, or those of a change, as it reads a repository: it
    leaves out what is no code of its own, or is broken.
    """
    if len(paths) == 1 and is_library(paths[0]):
        return paths[0]
    for library in filter(is_library, paths):
        raise InputError("a library cannot be one of several paths. Give it to --among.", library)
    is_on_source = reading.format in ("code", "python") and not flags.get("format")
    if is_on_source and (is_change or len(paths) > 1) and "-" not in paths:
        drop = tuple(flags.get("drop") or reading.drop)
        paths, skip_invalid = _with_code(paths, reading.grammars, drop), True
    if not paths:
        return iter(())
    return read_file(reading, _distinct(paths), Skipper(skip_invalid), **flags)
