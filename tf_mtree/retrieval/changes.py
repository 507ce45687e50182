"""Finds the earlier versions of changed files, and of their trees, in a library."""

import logging
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.retrieval.library import Library
from tf_mtree.retrieval.paths import real_path

log = logging.getLogger(__name__)

_SAMPLE = 200  # About so many of a library's files are looked for in each folder.
_TIE = 1e-5


def require_earlier(among: str | os.PathLike[str] | None, paths: Iterable[str]) -> None:
    """Refuses to look for what is new in files by comparing them with themselves."""
    if among is None or any(real_path(path).is_relative_to(real_path(among)) for path in paths):
        raise InputError(
            "--only-new needs the code from before the change. Give --among a library that "
            "`mtree embed RUN FOLDER --save` wrote then."
        )


def _places(library: Library) -> list[dict[str, Any]]:
    return list(library.places(np.arange(len(library))).values())


def _file(place: Mapping[str, Any]) -> str:
    """Empty for a tree that came from no file."""
    return place["source"].rpartition(":")[0]


def _present_folder(saved: Path, names: Sequence[Path], changed: Collection[Path]) -> Path | None:
    """The folder that now has most of the files which a library knew as `names` within `saved`.

    A library may come from another checkout, and its paths may be relative to any folder.
    """
    here, sample = Path.cwd(), names[:: 1 + len(names) // _SAMPLE]

    def share(folder: Path) -> float:
        files = [folder / name for name in sample]
        return sum(file in changed or file.exists() for file in files) / len(files)

    if saved.is_relative_to(here) and share(saved) > 0.5:
        return saved
    above = {up for path in changed or [here] for up in (path, *path.parents)}
    tails = [saved.parts[start:] for start in range(1, len(saved.parts) + 1)]
    folders = sorted(filter(Path.is_dir, {up.joinpath(*tail) for up in above for tail in tails}))
    fitting = {folder: found for folder in folders if (found := share(folder)) > 0.5}
    # The other checkout may still be there, so the folder nearest to the changed files wins.
    return max(
        fitting,
        key=lambda folder: (len({folder, *folder.parents} & above), fitting[folder]),
        default=None,
    )


def _present_paths(files: Iterable[str], changed: set[Path]) -> tuple[dict[str, Path], set[Path]]:
    """Where each of a library's files is now, and which of those paths no longer exist."""
    paths = {file: real_path(file) for file in sorted(files)}
    if not paths:
        return {}, set()
    saved = Path(os.path.commonpath([path.parent for path in paths.values()]))
    names = {file: path.relative_to(saved) for file, path in paths.items()}
    if not (folder := _present_folder(saved, [*names.values()], changed)):
        log.warning("Most of the library's files are not here, so none counts as renamed.")
        return paths, set()
    if folder != saved:
        log.warning(f"The library is taken for an earlier version of {folder}.")
    paths = {file: real_path(folder / name) for file, name in names.items()}
    return paths, {path for path in paths.values() if not path.exists()}


class Change:
    """Some files as they are now, beside a library that was saved before they changed.

    Args:
        changed: The files' trees.
        library: The earlier trees.
        paths: All that the change touched, also files that are gone or have no tree left.

    Attributes:
        is_outdated: For each of the library's trees, whether its file has changed or is gone.
    """

    def __init__(self, changed: Library, library: Library, paths: Iterable[str]) -> None:
        self.changed, self.library = changed, library
        now, before = _places(changed), _places(library)
        own = {file: real_path(file) for file in {*map(_file, now)} - {""}}
        touched = {*own.values(), *map(real_path, paths)}
        earlier, gone = _present_paths({*map(_file, before)} - {""}, touched)
        outdated = {file for file, path in earlier.items() if path in touched or path in gone}
        self.is_outdated = np.array([_file(place) in outdated for place in before])
        if outdated:
            log.info(
                f"Left out {self.is_outdated.sum():,} of the library's {len(library):,} trees, "
                "whose files are changed or gone."
            )
        # Lines move, so a tree is known by its file and name. In a folder, an id has both.
        self._keys = [
            [(paths.get(_file(p)), str(p.get("id")).rpartition("#")[2]) for p in places]
            for places, paths in ((now, own), (before, earlier))
        ]

    def is_new(self, least: float) -> np.ndarray:
        """For each changed tree, whether it lacks an earlier version that scores at least `least`.

        An outdated tree is the earlier version of just one, so a copy beside its original is new.
        """
        is_new, is_free = np.ones(len(self.changed), bool), self.is_outdated.copy()
        rows = np.arange(len(is_new)), np.flatnonzero(is_free)
        now, before = self.changed.block(rows[0]), self.library.block(rows[1])

        def match(ours: np.ndarray, theirs: np.ndarray) -> None:
            scores = now.vectors[ours] @ before.vectors[np.searchsorted(before.rows, theirs)].T
            near = np.argwhere(scores >= least - _TIE)
            for a, b in near[np.argsort(-scores[tuple(near.T)], kind="stable")]:
                if is_new[ours[a]] and is_free[theirs[b]]:
                    is_new[ours[a]] = is_free[theirs[b]] = False

        namesakes: dict[Any, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for side, keys in enumerate(self._keys):
            for row in rows[side].tolist():
                namesakes[keys[row]][side].append(row)
        for ours, theirs in filter(all, namesakes.values()):
            match(np.array(ours), np.array(theirs))
        match(np.flatnonzero(is_new), np.flatnonzero(is_free))  # Those that were renamed or moved.
        return is_new
