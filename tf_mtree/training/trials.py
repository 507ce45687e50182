"""A search's trials. Each is a run folder, trained by a process of its own.

XLA never frees what it has compiled, so a process per trial is what keeps memory flat. It also
lets the search outlive a trial that crashes.
"""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.training import folder as files
from tf_mtree.training.train import train

_NOTE = ".json"


def trial_folder(search: Path, settings: dict[str, Any]) -> Path:
    """Named by its settings, so that a search that starts again finds its earlier work."""
    return search / hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:12]


def finished_trials(search: Path) -> list[dict[str, Any]]:
    """Each has `trial`, `settings`, and `dev` or `error`."""
    return [files.read_json(path) for path in sorted(search.glob(f"[0-9a-f]*{_NOTE}"))]


def copy_progress(source: Path, target: Path) -> None:
    """Lets `target` resume from where `source` ended."""
    target.mkdir(parents=True, exist_ok=True)
    for name in (files.CONFIG, files.CHECKPOINT):
        with files.replacing(target / name) as partial:
            shutil.copyfile(source / name, partial)


def run_trial(
    search: Path, job: dict[str, Any], settings: dict[str, Any], parent: Path | None
) -> dict[str, Any]:
    """Trains a trial unless it has finished before, and returns its note."""
    folder = trial_folder(search, settings)
    note = folder.with_suffix(_NOTE)
    if note.exists():
        return files.read_json(note)
    if parent and not (folder / files.CHECKPOINT).exists():
        copy_progress(parent, folder)
    options = job | {"settings": job["settings"] | settings, "out": str(folder)}
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    ) as process:
        assert process.stdin and process.stdout
        print(json.dumps(options), file=process.stdin, flush=True)
        error = process.stdout.read().strip()
        process.wait()
    result: dict[str, Any] = {"trial": folder.name, "settings": settings}
    if process.returncode:
        result["error"] = error or f"its process ended with status {process.returncode}."
    else:
        result["dev"] = files.read_json(folder / files.METRICS)["dev"]
    if process.returncode >= 0:  # A trial that was killed gets another chance on --resume.
        files.write_json(note, result)
    return result


def _main() -> None:
    options = json.loads(sys.stdin.readline())

    def end_with_the_search() -> None:
        os.read(sys.stdin.fileno(), 1)  # Returns when the search's end of the pipe closes.
        os._exit(1)

    threading.Thread(target=end_with_the_search, daemon=True).start()
    try:
        train(**options, resume=True, score_test=False)
    except Exception as error:
        print(error.cause if isinstance(error, InputError) else repr(error), flush=True)
        sys.exit(1)


if __name__ == "__main__":
    _main()
