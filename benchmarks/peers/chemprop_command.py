"""Chemprop's command with its own defaults, run from an environment of its own."""

import csv
import resource
import subprocess
from pathlib import Path

import numpy as np

from benchmarks.tree_jobs import molecules


def scores(command: Path, out: Path, seed: int) -> dict[str, float]:
    """The test error on the molecules, and the CPU seconds to train and predict."""
    out.mkdir(parents=True, exist_ok=True)
    for split in ("train", "test"):
        with (out / f"{split}.csv").open("w", encoding="utf-8", newline="") as file:
            rows = ([row["smiles"], row["logd"]] for row in molecules.rows(split))
            csv.writer(file).writerows([["smiles", "logd"], *rows])
    # Its default would hold out a test split of its own too, and so learn from less.
    train = ["train", "-i", "train.csv", "-o", ".", "--split-sizes", "0.9", "0.1", "0"]
    train += ["--data-seed", str(seed), "--pytorch-seed", str(seed)]
    predict = ["predict", "-i", "test.csv", "-o", "found.csv", "--model-paths", "model_0/best.pt"]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    for arguments in (train, predict):
        subprocess.run([command, *arguments, "--num-workers", "0"], cwd=out, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    found, truth = (
        np.loadtxt(out / name, delimiter=",", skiprows=1, usecols=-1, comments=None)
        for name in ("found.csv", "test.csv")
    )
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return {molecules.ERROR: np.abs(found - truth).mean(), "cpu": seconds}
