"""Brings what earlier releases stored up to today's format. No other module knows an older one.

A new setting or option gets a line here, with the value that does what was done without it. These
values never change, so the defaults in `Settings` and `Job` may.
"""

from collections.abc import Mapping
from typing import Any

from tf_mtree.errors import InputError

# Of a run's config, a model's description, an export's notes and a search's note.
FORMAT_VERSION = 2

_SETTINGS = {
    "use_fused": "auto",
    "read_tags": False,
    "word_tags": False,
    "pieces": 0,
    "word_dropout": 0.0,
    "bag": 0,
    "calibrate": False,
    "plateau_patience": 0,
    "overlap": False,
    "second_pass": 0,
    "saturation": 0.0,
    "root_weight": 1.0,
    "parent_relations": False,
    "forget_bias": 0.0,
}
_OPTIONS = {
    "parser_name": None,
    "init_from": None,
    "stream": False,
    "holdout": "random",
    "merge_labels": False,
    "find_splits": False,
    "label_separator": None,
}
# An export's `batching.config` with this text is not the user's own, and may be replaced.
OUTDATED_BATCHING = """\
max_batch_size { value: 64 }
batch_timeout_micros { value: 1000 }
num_batch_threads { value: 4 }
max_enqueued_batches { value: 100 }
pad_variable_length_inputs: true
"""


def _current(stored: Mapping[str, Any], what: str, place: str) -> dict[str, Any]:
    """A copy with today's version number, unless a later release wrote it."""
    version = stored.get("format_version", 1)  # A model's description began without one.
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"the {what} has format version {version}, and this tf-mtree reads up to version "
            f"{FORMAT_VERSION}. Upgrade tf-mtree.",
            place,
        )
    return {**stored, "format_version": FORMAT_VERSION}


def _reading(about: Mapping[str, Any]) -> dict[str, Any]:
    """How version 1 read input for a model, as far as its description tells."""
    structure = about.get("structure")
    reading = {
        "parser": about.get("parser") or ({"name": "words"} if structure == "sequence" else None),
        "prefer_scores": "target" in about and about["target"]["labels"] is None,
        "constituency": structure == "constituency",
    }
    return reading | (
        {"format": "logic", "looks_like": "logic"} if about.get("task") == "logic" else {}
    )


def _run_reading(config: Mapping[str, Any]) -> dict[str, Any]:
    """A run's flags tell more. Its format is left out, since it never held for other files."""
    reading, structure = _reading(config), config["structure"]
    if config["task"] in ("classify", "regress"):
        reading |= {name: config[name] for name in ("columns", "label_column", "encoding")}
    if config["task"] == "logic" or (structure == "amr" and not config["parser"]):
        return reading | {"parser": None}
    parser = {
        "language": config["language"],
        "structure": "constituency" if structure == "constituency" else "dependency",
        "model_dir": config["parser_dir"],
        "pretokenized": config["pretokenized"],
    }
    parser |= {"name": "words"} if structure == "sequence" and not config["parser_dir"] else {}
    return reading | {"parser": config["parser"] or parser}


def upgrade_description(stored: Mapping[str, Any], place: str = "") -> dict[str, Any]:
    """What a `.keras` file says of its task. A run's config and an export's notes hold one too."""
    about = _current(stored, "model", place)
    reading = about.get("reading") or _reading(about)
    return about | {"settings": _SETTINGS | about["settings"], "reading": reading}


def upgrade(config: Mapping[str, Any], place: str = "") -> dict[str, Any]:
    """A run's `config.json`."""
    config = _OPTIONS | _current(config, "run", place)
    return upgrade_description(config | {"reading": config.get("reading") or _run_reading(config)})


def upgrade_search(stored: Mapping[str, Any], place: str = "") -> dict[str, Any]:
    """A search's `search.json`. Its settings are only those that the user fixed."""
    note = _current(stored, "search", place)
    return note | {"job": _OPTIONS | note["job"]}


def upgrade_export(stored: Mapping[str, Any], place: str = "") -> dict[str, Any]:
    """An export's `tf_mtree.json`."""
    notes = {"max_nodes": None} | _current(stored, "export", place)
    if "reading" not in notes:
        reading = _reading({**(notes["run"] or {}), "parser": notes["parser"]})
        notes["reading"] = reading | {"raw_text": bool(reading["parser"])}
    return notes | {"run": notes["run"] and upgrade_description(notes["run"], place)}
