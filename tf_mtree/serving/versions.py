"""The numbered versions in an export folder, and the notes that each carries."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tf_mtree import migrations
from tf_mtree.data.layout import Layout
from tf_mtree.errors import InputError
from tf_mtree.runs.folder import read_json

NOTES = "assets.extra/tf_mtree.json"
CONFIGS = ("models.config", "batching.config")
MAX_EXTRA_EDGES = 1000  # In one tree. Each can cost the level computation a round.


def latest_version(folder: Path) -> Path | None:
    """The version that a server would pick."""
    found = [p for p in folder.glob("*") if p.name.isascii() and p.name.isdigit() and p.is_dir()]
    return max(found, key=lambda path: int(path.name), default=None)


def next_version(folder: Path) -> Path:
    """Where a new version goes."""
    last = latest_version(folder)
    return folder / str(int(last.name) + 1 if last else 1)


def embeds_one_side(sides: Iterable[str], inputs: Iterable[str]) -> bool:
    """Whether `embed` takes single trees for a model of pairs, not the model's inputs."""
    prefixes = Layout(pair=True).prefixes()
    return list(sides) == prefixes and all(key.startswith(tuple(prefixes)) for key in inputs)


def read_notes(version: Path) -> dict[str, Any]:
    """What a client has to know about a version."""
    try:
        return migrations.upgrade_export(read_json(version / NOTES), str(version))
    except (KeyError, TypeError, AttributeError) as error:
        cause = f"the notes are damaged ({error}). Export the model again."
        raise InputError(cause, str(version / NOTES)) from None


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
