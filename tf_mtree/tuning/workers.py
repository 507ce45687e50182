"""Keeps a parallel search going when a worker dies, for which Keras-Tuner would wait for ever.

A worker holds a lock in the shared folder while it lives. The chief works in the place of one
whose lock has come free.
"""

import os
import threading
from pathlib import Path
from typing import Any
from urllib.parse import quote

import filelock

from tf_mtree.runs import folder as files


def role() -> str | None:
    """`"chief"` or `"worker"` by Keras-Tuner's variables; `None` for a search in one process."""
    if "KERASTUNER_ORACLE_IP" not in os.environ:
        return None
    return "chief" if "chief" in os.environ.get("KERASTUNER_TUNER_ID", "") else "worker"


def worker_lock(search: Path, worker: str) -> filelock.BaseFileLock:
    """Returns the lock that a worker holds for as long as it lives."""
    return filelock.FileLock(search / f"{files.WORKER}{quote(worker, safe='')}")


def _stand_in(tuner: Any, worker: str) -> None:
    """Runs one trial for a dead worker. In Hyperband, a second might wait for another dead one."""
    trial = tuner.oracle.create_trial(worker)  # This is the worker's unfinished one, if it has one.
    if trial.status == "RUNNING":
        tuner.oracle.update_trial(trial.trial_id, tuner.run_trial(trial))
        trial.status = "COMPLETED"
        tuner.on_trial_end(trial)


def run_chief(tuner: Any, search: Path) -> None:
    """Serves the workers until the search is over."""
    failures, oracle = [], tuner.oracle

    def serve() -> None:
        try:
            tuner.search(verbose=0)
        except Exception as error:
            failures.append(error)

    # The server ends only when it tells a worker to stop, and none may be left to tell.
    (server := threading.Thread(target=serve, daemon=True)).start()
    has_stood_in = False
    while server.is_alive() and (oracle.tuner_ids or not has_stood_in):
        server.join(0.5)
        for worker in sorted(oracle.tuner_ids):
            try:
                held = worker_lock(search, worker).acquire(timeout=0)
            except filelock.Timeout:
                continue
            with held:
                _stand_in(tuner, worker)
            has_stood_in = True
    if failures:
        raise failures[0]
