"""A run folder's files, each written whole or not at all."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from tf_mtree.errors import InputError

FORMAT_VERSION = 1

CONFIG, MODEL, METRICS = "config.json", "model.keras", "metrics.json"
PREDICTIONS, CHECKPOINT = "predictions.jsonl", "checkpoint.npz"
LOGS, SEARCH, RANKING = "logs", "search", "ranking.svg"
_LOCK, _PARTIAL = ".lock", ".partial-"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a file to write, which takes the place of `path` only once it is all on disk."""
    partial = path.with_name(_PARTIAL + path.name)
    try:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(
            f"it cannot be written ({error.strerror or error}). What was saved before is whole. "
            "Make room, and run again with --resume.",
            str(path),
        ) from None
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    """Writes a small file."""
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> dict[str, Any]:
    """Reads what `write_json` wrote."""
    try:
        value = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"it cannot be read ({error}). Restore it.", str(path)) from None
    if not isinstance(value, dict):
        raise InputError("it does not hold a JSON object. Restore it.", str(path))
    return value


def read_config(folder: Path) -> dict[str, Any]:
    """Reads a run's config, unless a newer release wrote it."""
    path = folder / CONFIG
    if not path.is_file():
        cause = f"there is no {CONFIG} here. Give a folder that `mtree train` wrote."
        raise InputError(cause, str(folder))
    config = read_json(path)
    if config.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"the run has format version {config.get('format_version')}, and this tf-mtree reads "
            f"up to version {FORMAT_VERSION}. Upgrade tf-mtree.",
            str(path),
        )
    return config


def check_free(folder: Path, resume: bool, overwrite: bool) -> None:
    """Refuses a folder whose content would be lost unasked."""
    if resume and overwrite:
        raise InputError("--resume keeps a run and --overwrite discards it. Give one of them.")
    if folder.exists() and not folder.is_dir():
        raise InputError("this is a file. Give --out a folder.", str(folder))
    names = {path.name for path in folder.iterdir()} if folder.exists() else set()
    names = {name for name in names if name != _LOCK and not name.startswith(_PARTIAL)}
    if names and not names & {CONFIG, SEARCH}:
        raise InputError("the folder holds other files. Give --out a new one.", str(folder))
    if names and not (resume or overwrite):
        cause = "a run already exists here. Give --resume, --overwrite, or another --out."
        raise InputError(cause, str(folder))


@contextlib.contextmanager
def claimed(folder: Path, resume: bool, overwrite: bool) -> Iterator[None]:
    """Makes the folder and keeps other processes out. `overwrite` removes a run's own files."""
    lock = filelock.FileLock(folder / _LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=5)
    except filelock.Timeout:
        raise InputError("another process is writing this run. Let it end.", str(folder)) from None
    except OSError as error:
        raise InputError(f"{error.strerror}. Give another --out.", str(folder)) from None
    try:
        check_free(folder, resume, overwrite)
        if overwrite:
            for name in (LOGS, SEARCH):
                shutil.rmtree(folder / name, ignore_errors=True)
            for name in (METRICS, MODEL, PREDICTIONS, CHECKPOINT, RANKING, CONFIG):
                (folder / name).unlink(missing_ok=True)
        yield
    finally:
        lock.release()
