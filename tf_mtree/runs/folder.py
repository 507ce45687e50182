"""A run folder's files, each written whole or not at all."""

import contextlib
import json
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import filelock

from tf_mtree import atomic, migrations
from tf_mtree.errors import InputError

CONFIG, MODEL, METRICS = "config.json", "model.keras", "metrics.json"
PREDICTIONS, CHECKPOINT, SPLIT = "predictions.jsonl", "checkpoint.npz", "split.npz"
LOGS, SEARCH, RANKING = "logs", "search", "ranking.svg"
SEARCH_NOTE = "search.json"
TRIAL_DIGITS = 12
TRIAL = "[0-9a-f]" * TRIAL_DIGITS  # Matches the name of a trial's folder.
_EVENTS = "events.out.tfevents.*.v2"
_EXAMPLES = ("examples-train.jsonl", "examples-dev.jsonl", "examples-test.jsonl")
_LOCK, WORKER, DRAFT = ".lock", ".worker-", ".next"
RESUME_ADVICE = "run again with --resume. What was saved before is whole"


def replacing(path: Path) -> contextlib.AbstractContextManager[Path]:
    """`atomic.replacing` for a file of a run."""
    return atomic.replacing(path, RESUME_ADVICE)


def write_json(path: Path, value: Any) -> None:
    """Writes a value as a JSON file of a run."""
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
    """Reads a run's config, in today's format."""
    path = folder / CONFIG
    if not path.is_file():
        cause = f"there is no {CONFIG} here. Give a folder that `mtree train` wrote."
        raise InputError(cause, str(folder))
    config = read_json(path)
    if "format_version" not in config:
        cause = "this is not a run's config. Give a folder that `mtree train` wrote."
        raise InputError(cause, str(path))
    try:
        return migrations.upgrade(config, str(path))
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"the config is damaged ({error}). Restore it.", str(path)) from None


def copy_progress(source: Path, target: Path) -> None:
    """Copies the config, split, checkpoint and logs, so that `target` resumes `source`'s run."""
    with atomic.writing(target, RESUME_ADVICE):
        (target / LOGS).mkdir(parents=True, exist_ok=True)
    for path in (
        *(source / LOGS).glob(_EVENTS),
        source / CONFIG,
        source / SPLIT,
        source / CHECKPOINT,
    ):
        if path.exists():
            with replacing(target / path.relative_to(source)) as partial:
                shutil.copyfile(path, partial)


def _has_keys(path: Path, *keys: str) -> bool:
    try:
        return read_json(path).keys() >= {"format_version", *keys}
    except InputError:
        return False


def is_run(folder: Path) -> bool:
    """Whether `mtree train` wrote the folder's `config.json`, a name that many programs use."""
    return _has_keys(folder / CONFIG, "tf_mtree", "task")


def is_finished(folder: Path) -> bool:
    """Whether the folder's run has come to its end, where it writes its metrics."""
    return (folder / METRICS).exists()


def is_search(folder: Path) -> bool:
    """Whether `mtree tune` has begun in the folder."""
    return _has_keys(folder / SEARCH / SEARCH_NOTE, "job", "method")


def recorded_parser(folder: Path) -> dict[str, Any] | None:
    """The `parser` in the config of the folder's run, or else of a trial of its search."""
    run = next(filter(is_run, (folder, *(folder / SEARCH).glob(TRIAL))), None)
    return read_json(run / CONFIG).get("parser") if run else None


def _content(folder: Path) -> list[Path]:
    found = sorted(folder.iterdir()) if folder.is_dir() else []
    return [p for p in found if p.name != _LOCK and not p.name.startswith(atomic.PARTIAL)]


def check_free(folder: Path, resume: bool, overwrite: bool) -> None:
    """Refuses a folder whose content would be lost unasked, or is not ours to touch."""
    atomic.require_local(folder)
    if resume and overwrite:
        raise InputError("--resume keeps a run and --overwrite discards it. Give one of them.")
    if folder.exists() and not folder.is_dir():
        raise InputError("this is a file. Give --out a folder.", str(folder))
    content = _content(folder)
    # A search that is killed at its very start leaves an empty folder.
    if content == [folder / SEARCH] and content[0].is_dir():
        content = _content(folder / SEARCH)
    if not content:
        return
    proofs = {folder / CONFIG: is_run(folder), folder / SEARCH / SEARCH_NOTE: is_search(folder)}
    unproven = [path for path, proven in proofs.items() if path.exists() and not proven]
    if unproven or not any(proofs.values()):
        other = (unproven or content)[0].relative_to(folder)
        cause = f"the folder holds other files than a run's, such as {other}. Give --out a new one."
        raise InputError(cause, str(folder))
    if not (resume or overwrite):
        cause = "a run already exists here. Give --resume, --overwrite, or another --out."
        raise InputError(cause, str(folder))


def _own_paths(folder: Path, with_search: bool = True) -> Iterator[Path]:
    """What a run or a search wrote, each folder after its content. No link is followed.

    The files that prove it ours come last, so that a removal that is cut off can be repeated.
    """
    yield from (folder / n for n in (METRICS, MODEL, PREDICTIONS, CHECKPOINT, SPLIT, *_EXAMPLES))
    if (folder / LOGS).is_dir() and not (folder / LOGS).is_symlink():
        yield from (folder / LOGS).glob(_EVENTS)
        yield folder / LOGS
    yield folder / CONFIG
    if with_search and is_search(folder):
        search = folder / SEARCH
        yield folder / RANKING
        if search.is_symlink():
            yield search
            return
        yield from (*search.glob(f"{TRIAL}.json"), *search.glob(f"{WORKER}*"))
        for trial in search.glob(TRIAL):
            if is_run(trial) and not trial.is_symlink():
                yield from (*_own_paths(trial), trial / _LOCK, trial)
        yield from (search / SEARCH_NOTE, search)


def remove_run(folder: Path, with_search: bool, needed: Collection[Path]) -> None:
    """Removes a run's own files, but for the `needed` ones, which the next run reads."""
    for path in list(_own_paths(folder, with_search)):
        if path.resolve() in needed:
            continue
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
        elif not any(path.iterdir()):
            path.rmdir()


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder and keeps other processes out."""
    lock = filelock.FileLock(folder / _LOCK)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=5)
    except filelock.Timeout:
        raise InputError("another process is writing this run. Let it end.", str(folder)) from None
    except OSError as error:
        raise InputError(f"{error.strerror}. Give another --out.", str(folder)) from None
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def claimed(folder: Path, resume: bool, overwrite: bool) -> Iterator[None]:
    """Locks a folder that a run may be written to, and clears what killed processes left."""
    with locked(folder):
        check_free(folder, resume, overwrite)
        for part in (folder, folder / DRAFT, folder / SEARCH):
            atomic.clear_abandoned(part)
        yield
