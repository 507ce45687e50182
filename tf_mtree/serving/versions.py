"""The numbered versions in an export folder, and the notes that each carries."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from tf_mtree.data.layout import Layout
from tf_mtree.errors import InputError
from tf_mtree.runs.folder import read_json

FORMAT_VERSION = 1
NOTES = "assets.extra/tf_mtree.json"
MAX_EXTRA_EDGES = 1000  # In one tree. Each can cost the level computation a round.


def latest_version(folder: Path) -> Path | None:
    """The version that a server would pick."""
    found = [p for p in folder.glob("*") if p.name.isascii() and p.name.isdigit() and p.is_dir()]
    return max(found, key=lambda path: int(path.name), default=None)


@contextlib.contextmanager
def adding(folder: Path) -> Iterator[Path]:
    """Gives a folder to write a version in, which is removed unless it is published."""
    # Serving polls the folder, and ignores names that are not numbers.
    partial = folder / f".partial-{os.getpid()}"
    try:
        partial.mkdir(parents=True)
        yield partial
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def publish(partial: Path) -> Path:
    """Makes a written folder the next version, all at once."""
    last = latest_version(partial.parent)
    return partial.rename(partial.with_name(str(int(last.name) + 1 if last else 1)))


def embeds_one_side(sides: Iterable[str], inputs: Iterable[str]) -> bool:
    """Whether `embed` takes single trees for a model of pairs, not the model's inputs."""
    prefixes = Layout(pair=True).prefixes()
    return list(sides) == prefixes and all(key.startswith(tuple(prefixes)) for key in inputs)


def read_notes(version: Path) -> dict[str, Any]:
    """What a client has to know about a version."""
    notes = read_json(version / NOTES)
    if notes.get("format_version") != FORMAT_VERSION:
        cause = f"the export has format version {notes.get('format_version')}. Upgrade tf-mtree."
        raise InputError(cause, str(version))
    return notes


def check_compatible(folder: Path, notes: dict[str, Any]) -> None:
    """Refuses a version that would break the clients of the one before it."""
    if (last := latest_version(folder)) is None:
        return
    before = read_notes(last) if (last / NOTES).exists() else {}
    for key in ("inputs", "labels", "outputs"):
        if before.get(key) != notes[key]:
            raise InputError(
                f"its {key} differ from the new version's, which a server would pick up at once. "
                "Give another --out, or --force.",
                str(last),
            )
