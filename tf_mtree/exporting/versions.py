"""The numbered versions in an export folder, and the notes that each carries."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tf_mtree import atomic, migrations
from tf_mtree.data.layout import Layout
from tf_mtree.errors import InputError
from tf_mtree.runs.folder import read_json

NOTES = "assets.extra/tf_mtree.json"
CONFIGS = ("models.config", "batching.config")
MAX_EXTRA_EDGES = 1000  # In one tree. Each can cost the level computation a round.


def latest_version(folder: Path) -> Path | None:
    """The folder's version with the highest number, which a server would pick."""
    found = [p for p in folder.glob("*") if p.name.isascii() and p.name.isdigit() and p.is_dir()]
    return max(found, key=lambda path: int(path.name), default=None)


def next_version(folder: Path) -> Path:
    """The path that a new version of this folder would get."""
    last = latest_version(folder)
    return folder / str(int(last.name) + 1 if last else 1)


def add_version(written: Path, before_rename: Callable[[], None]) -> Path:
    """Renames a finished export to the next version of its folder, and returns that.

    If another export takes the number first, the rename fails and is tried with the next one, so
    no lock is needed. `before_rename` is called before each try, and may raise to refuse it.
    """
    while True:
        version = next_version(written.parent)
        before_rename()
        try:
            atomic.publish(written, version)
        except OSError:
            if not version.is_dir():
                raise
        else:
            return version


def embeds_one_side(sides: Iterable[str], inputs: Iterable[str]) -> bool:
    """Whether `embed` takes single trees for a model of pairs, not the model's inputs."""
    prefixes = Layout(pair=True).prefixes()
    return list(sides) == prefixes and all(key.startswith(tuple(prefixes)) for key in inputs)


def read_notes(version: Path) -> dict[str, Any]:
    """Reads a version's `tf_mtree.json`, which tells a client how to build its requests."""
    try:
        return migrations.upgrade_export(read_json(version / NOTES), str(version))
    except (KeyError, TypeError, AttributeError) as error:
        cause = f"the notes are damaged ({error}). Export the model again."
        raise InputError(cause, str(version / NOTES)) from None
