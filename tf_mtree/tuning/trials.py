"""A search's trials. Each is a run folder, trained by a process of its own.

XLA never frees what it has compiled, so a process per trial is what keeps memory flat. It also
lets the search outlive a trial that crashes.
"""

import contextlib
import hashlib
import json
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.runs import folder as files
from tf_mtree.training.train import train

_NOTE = ".json"
_OUT_OF_MEMORY = re.compile("MemoryError|ResourceExhausted|out.of.memory", re.IGNORECASE)
# These failures are the machine's and not the settings', so `--resume` tries again.
_TRANSIENT = re.compile(f"{_OUT_OF_MEMORY.pattern}|cannot be written|process ended", re.IGNORECASE)


def trial_folder(search: Path, settings: dict[str, Any]) -> Path:
    """Returns a trial's folder, named by its settings so that a resumed search finds it."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    return search / digest.hexdigest()[: files.TRIAL_DIGITS]


def finished_trials(search: Path) -> list[dict[str, Any]]:
    """Returns each finished trial's note, with `trial`, `settings`, and `dev` or `error`."""
    return [files.read_json(path) for path in sorted(search.glob(files.TRIAL + _NOTE))]


def run_trial(
    search: Path, job: dict[str, Any], settings: dict[str, Any], parent: Path | None
) -> dict[str, Any]:
    """Trains a trial unless it has finished before, and returns its note."""
    folder = trial_folder(search, settings)
    note = folder.with_suffix(_NOTE)
    if note.exists() and not _TRANSIENT.search((past := files.read_json(note)).get("error", "")):
        return past
    if parent and not (folder / files.CHECKPOINT).exists():
        files.copy_progress(parent, folder)
    options = job | {"settings": job["settings"] | settings, "out": str(folder)}
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    ) as process:
        error = process.communicate(json.dumps(options))[0].strip()
    result: dict[str, Any] = {"trial": folder.name, "settings": settings}
    if process.returncode == 1 and error:
        result["error"] = error
    elif process.returncode:
        result["error"] = f"its process ended with status {process.returncode}."
    else:
        result["dev"] = files.read_json(folder / files.METRICS)["dev"]
    files.write_json(note, result)
    return result


def _end_with_the_search() -> None:
    """Ends this process once the search has died, which shows as a broken standard output."""
    # A thread that waited on standard input would hang Windows' imports.
    with contextlib.suppress(OSError):
        while os.write(1, b" "):
            time.sleep(0.2)
    os._exit(1)


def _cause(error: Exception) -> str:
    if isinstance(error, InputError):
        return error.cause
    if _OUT_OF_MEMORY.search(f"{type(error).__name__} {error}"):
        return "it ran out of memory. Free some, and give --resume."
    return repr(error)


def _main() -> None:
    options = json.load(sys.stdin)
    threading.Thread(target=_end_with_the_search, daemon=True).start()
    try:
        train(**options, resume=True, score_test=False)
    except Exception as error:
        print(_cause(error), flush=True)
        sys.exit(1)


if __name__ == "__main__":
    _main()
