"""What the commands cost from start to end."""

import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tf_mtree as mt
from benchmarks import workloads
from benchmarks.measuring import DATA, publish, seconds, table
from benchmarks.timed_command import timed_training

SICK = ["sick-entailment", "--data", DATA / "sick"]
SICK += ["--vectors", DATA / "vectors/glove.840B.300d.sick.txt.gz"]
ROUNDS, EPOCHS = 3, 4


def train(out: Path, *arguments: object) -> list[str]:
    """Seconds to the first steps, for an epoch and in all, and peak MiB."""
    run = timed_training(out, *arguments)
    return [*(f"{value:.1f}" for value in run[:3]), f"{run.peak_mib:,.0f}"]


def overhead(folder: Path) -> str:
    """What `mtree train classify` spends outside its steady epochs, and on compiling the kernel."""
    trees = workloads.syntax().examples
    mt.write(trees, file := folder / "syntax.jsonl")
    command = [sys.executable, "-c", "import tensorflow, keras"]
    importing = functools.partial(subprocess.run, command, check=True, capture_output=True)
    os.environ["NUMBA_CACHE_DIR"] = str(folder / "numba")  # Empty now; later commands find it full.
    cold = timed_training(folder / "cold", "classify", "--train", file, "--epochs=1")
    rounds = []
    for turn in range(ROUNDS):
        imports = seconds(importing)
        run = timed_training(folder / str(turn), "classify", "--train", file, f"--epochs={EPOCHS}")
        epoch = np.median(run.whole_epochs)
        outside = run.total - EPOCHS * epoch
        rounds.append([epoch, outside, imports, outside / imports])
    epoch, outside, imports, ratio = np.median(rounds, axis=0)
    return (
        f"On the syntax trees of {len(trees):,} functions of the standard library, a steady epoch "
        f"of `mtree train classify` takes {epoch:.1f} s, with scoring on dev and the checkpoint. "
        f"A run of {EPOCHS} epochs spends {outside:.1f} s on everything else, which is "
        f"{ratio:.2f}× the {imports:.1f} s of `import tensorflow, keras`: medians of {ROUNDS} "
        f"rounds. With an empty cache, Numba compiles the kernel once, in {cold.compiling:.1f} s."
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        outside = overhead(folder)
        training = table(
            ["Command", "Start-up (s)", "Each epoch (s)", "In all (s)", "Peak MiB"],
            ["`mtree train sick-entailment`", *train(folder / "sick", *SICK)],
            ["`mtree train logic`", *train(folder / "logic", "logic")],
        )
    publish(
        "commands",
        "Whole commands",
        training,
        "Start-up runs from the command to the end of the first 32 steps, when Keras first "
        "reports. It covers imports, reading, tracing, and loading the compiled kernel.",
        outside,
    )


if __name__ == "__main__":
    main()
