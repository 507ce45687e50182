"""The numbered versions in an export folder, and the notes that each carries."""

from pathlib import Path
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.training.folder import read_json

FORMAT_VERSION = 1
NOTES = "assets.extra/tf_mtree.json"


def latest_version(folder: Path) -> Path | None:
    """The version that a server would pick."""
    found = [p for p in folder.glob("*") if p.name.isascii() and p.name.isdigit() and p.is_dir()]
    return max(found, key=lambda path: int(path.name), default=None)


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
