"""The relation between two marked spans of a raw sentence: SemEval-2010 Task 8."""

import csv
import gzip
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.measuring import DATA
from benchmarks.tree_jobs.job import Job, Options, predictions

FILES = {split: DATA / f"relations/{split}.csv.gz" for split in ("train", "test")}
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def official_f1(found: Sequence[str], truth: Sequence[str]) -> float:
    """The mean F1 of the nine relations other than `Other`. A hit needs the direction too."""
    given, wanted = (np.array([x.partition("(")[0] for x in xs]) for xs in (found, truth))
    hits, names = wanted[np.array(found) == np.array(truth)], set(wanted) - {"Other"}
    both = np.concatenate([given, wanted])
    return 100 * np.mean([2 * np.sum(hits == name) / np.sum(both == name) for name in names])


def options(folder: Path) -> Options:
    return FILES | {"parser": "spacy"}


def scores(run: Path) -> dict[str, float]:
    with gzip.open(FILES["test"], "rt", encoding="utf-8", newline="") as file:
        truth = [row["label"] for row in csv.DictReader(file)]
    return {"F1": official_f1([found["label"] for found in predictions(run)], truth)}


JOB = Job("Relations from raw text, with no encoder", "classify", options, scores, {"F1": 1})
ON_ENCODER = replace(
    JOB,
    title="Relations from raw text, on MiniLM",
    options=lambda folder: options(folder) | {"encoder": ENCODER},
)
