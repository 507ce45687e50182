"""`mtree train` in a process of its own, which notes when its steps end."""

import json
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tqdm
from numba.core import event

from benchmarks.measuring import peak_mib
from tf_mtree.cli import main as cli


class Timing(NamedTuple):
    """Seconds, the run's most memory, and its `metrics.json`."""

    first_steps: float  # Keras first reports after 32 steps.
    epoch: float  # At the median pace, without dev.
    total: float
    peak_mib: float
    metrics: dict[str, Any]
    whole_epochs: np.ndarray  # Each but the first, with scoring on dev and the checkpoint.
    compiling: float  # In Numba.


def timed_training(out: Path, *arguments: object) -> Timing:
    """Runs `mtree train` with these arguments."""
    start = time.time()
    command = [sys.executable, "-m", __name__, "train", *arguments, "--out", out]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    total, (ends, peak, compiling) = time.time() - start, json.loads(printed.splitlines()[-1])
    times, steps, per_epoch = np.transpose(ends)
    within_epoch = np.diff(steps) > 0
    pace = np.median(np.diff(times)[within_epoch] / np.diff(steps)[within_epoch])
    metrics = json.loads((out / "metrics.json").read_text(encoding="utf-8"))
    whole_epochs = np.diff(times[steps == per_epoch])
    first_steps, epoch = times[0] - start, pace * per_epoch[0]
    return Timing(first_steps, epoch, total, peak, metrics, whole_epochs, compiling)


def _main() -> None:
    ends = []

    class Noting(tqdm.tqdm):
        def update(self, n: int) -> None:
            self.n += n
            ends.append((time.time(), self.n, self.total))

    def run_and_report() -> int:
        # The callbacks are imported later, and so get this class for their progress bar.
        tqdm.tqdm = Noting
        with event.install_listener("numba:compile", event.TimingListener()) as compiling:
            status = run()
        print(json.dumps([ends, peak_mib(), compiling.duration if compiling.done else 0.0]))
        return status

    run, cli.run = cli.run, run_and_report
    cli.main()


if __name__ == "__main__":
    _main()
