"""Lipophilicity from SMILES, in the scaffold split of the Therapeutics Data Commons."""

import csv
import gzip
from pathlib import Path

import numpy as np

import tf_mtree as mt
from benchmarks.measuring import DATA
from benchmarks.tree_jobs.job import Job, Options, predictions

FILES = {split: DATA / f"molecules/{split}.csv.gz" for split in ("train", "test")}
ERROR = "Mean absolute error"
PARTS = ("Its network alone", "Its patterns alone")


def rows(split: str) -> list[dict[str, str]]:
    """The split's `smiles` and `logd`."""
    with gzip.open(FILES[split], "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def options(folder: Path) -> Options:
    return FILES | {"label_column": "logd"}


def scores(run: Path) -> dict[str, float]:
    both = zip(predictions(run), rows("test"), strict=True)
    return {ERROR: np.mean([abs(found["score"] - float(row["logd"])) for found, row in both])}


def errors_of_parts(folder: Path) -> dict[str, float]:
    """The test errors of the two models that a finished run mixes."""
    from tf_mtree.callbacks.calibration import dev_outputs_of

    run = mt.Run(folder)
    found = dev_outputs_of(run.model, run.description.pack(run.examples("test")))
    both = zip(PARTS, (found.probabilities, found.scores), strict=True)
    return {part: float(np.mean(abs(scores[:, 0] - found.truth))) for part, scores in both}


JOB = Job("Lipophilicity from SMILES", "regress", options, scores, {ERROR: 3})
