"""The numbered versions in an export folder, and the notes that each carries."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tf_mtree import atomic, migrations
from tf_mtree.data.layout import Layout
from tf_mtree.errors import InputError
from tf_mtree.formats.stored_reading import Reading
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


def check_compatible(folder: Path, notes: dict[str, Any]) -> None:
    """Refuses a version that would break the clients of the one before it."""
    if (last := latest_version(folder)) is None:
        return
    before = read_notes(last) if (last / NOTES).exists() else {}
    changed = [key for key in ("inputs", "labels", "outputs") if before.get(key) != notes[key]]
    if changed := changed or _changed_requests(before, notes):
        raise InputError(
            f"its {changed[0]} differ from the new version's, which a server would pick up at "
            "once. Give another --out, or --force.",
            str(last),
        )


def _requests(notes: dict[str, Any]) -> dict[str, Any]:
    """What decides the tensors that `Client` makes of an item. `None` stands for no opinion."""
    reading, run = Reading.from_json(notes["reading"]), notes["run"] or {}
    parser = reading.text_parser and reading.text_parser.get_config()
    return {
        "parses": parser and parser | {"model_dir": None},
        "parses' versions": reading.parser_version,
        "grammars": reading.grammars or None,
        "encoder's vectors": [reading.encoder_revision],
        "input columns": reading.columns or None,
        "has usual columns": reading.any_columns,
        "nodes and context": [reading.children, reading.nodes, reading.context, reading.drop],
        "hidden inputs": [reading.hidden_part],
        "transforms": [reading.transforms, run.get("binarize", False)],
        "trees' structures": run.get("structure"),
        "tokens (see read_tags)": run["settings"]["read_tags"] if run else None,
    }


def _changed_requests(before: dict[str, Any], notes: dict[str, Any]) -> list[str]:
    old, new = _requests(before), _requests(notes)
    if all([old.pop("has usual columns"), new.pop("has usual columns")]):
        del old["input columns"]  # One usual name stands in for another.
    return [name for name in old if None not in (old[name], new[name]) and old[name] != new[name]]
