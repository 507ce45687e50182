"""A run that replaces or extends another grows in a folder beside its files, until it is whole.

Several files cannot be replaced at once. So the draft's folder is renamed when it is whole, and
again when the old files are gone, and whoever finds it under either name finishes the move.
"""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from tf_mtree import atomic
from tf_mtree.runs import folder as files
from tf_mtree.tasks.job import SPLITS

_WHOLE, _MOVING = f"{files.DRAFT}-whole", f"{files.DRAFT}-moving"
_KEEPS_SEARCH = ".keeps-search"


def discard(folder: Path) -> None:
    """Removes the folder's draft, if it has one."""
    shutil.rmtree(folder / files.DRAFT, ignore_errors=True)


def begin(folder: Path, keeps_search: bool) -> Path:
    """Returns a new, empty draft. With `keeps_search`, the folder's trials outlive its run."""
    discard(folder)
    with atomic.writing(draft := folder / files.DRAFT):
        draft.mkdir()
        if keeps_search:
            (draft / _KEEPS_SEARCH).touch()
    return draft


@contextlib.contextmanager
def taking_over(folder: Path) -> Iterator[None]:
    """Unless the block fails, the folder's draft replaces its run. Needs `files.claimed`."""
    draft = folder / files.DRAFT
    try:
        yield
    except BaseException:
        if not ((draft / files.CHECKPOINT).exists() or files.is_search(draft)):
            discard(folder)
        raise
    config = files.read_json(draft / files.CONFIG)
    for split in SPLITS:
        if config[split] and (kept := Path(config[split])).parent == draft.resolve():
            config[split] = str(folder.resolve() / kept.name)
    files.write_json(draft / files.CONFIG, config)
    with atomic.writing(folder, files.RESUME_ADVICE):
        atomic.publish(draft, folder / _WHOLE)
    _move_in(folder)


def settle(folder: Path) -> None:
    """Finishes moving a whole draft into its folder, if a kill has cut that off."""
    if (folder / _WHOLE).is_dir() or (folder / _MOVING).is_dir():
        with files.locked(folder):
            _move_in(folder)


def _move_in(folder: Path) -> None:
    whole, moving = folder / _WHOLE, folder / _MOVING
    with atomic.writing(folder, files.RESUME_ADVICE):
        if whole.is_dir():
            config = files.read_json(whole / files.CONFIG)
            needed = [Path(config[split]) for split in SPLITS if config[split]]
            files.remove_run(folder, not (whole / _KEEPS_SEARCH).exists(), needed)
            whole.rename(moving)
        found = [p for p in moving.rglob("*") if p.is_file() and not p.name.startswith(".")]
        for path in sorted(found, key=lambda path: path.name == files.METRICS):
            target = folder / path.relative_to(moving)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(path, target)  # `logs` may be a link to another disk.
        shutil.rmtree(moving, ignore_errors=True)
