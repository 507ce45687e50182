"""Which of Maple's twelve methods gives the shortest answer to an integral."""

import gzip
import json
import re
from pathlib import Path

import numpy as np

from benchmarks.measuring import DATA
from benchmarks.tree_jobs.job import Job, Options, predictions
from tf_mtree.model.prepared import prepare

PICKED = "Best method picked (%)"


def rows(split: str) -> list[dict]:
    """Each integrand with spaces between its tokens, and the methods whose answers are shortest."""
    found = []
    with gzip.open(DATA / f"integrals/{split}.jsonl.gz") as file:
        for row in map(json.loads, file):
            least = min(size for size in row["sizes"] if size is not None)
            best = [f"method {i}" for i, size in enumerate(row["sizes"]) if size == least]
            spaced = " ".join(re.findall(r"\w+|\S", row["integrand"]))
            found.append({"text": spaced, "label": best})
    return found


def options(folder: Path) -> Options:
    files = {split: folder / f"{split}.jsonl" for split in ("train", "dev", "test")}
    for split, file in files.items():
        file.write_text("".join(f"{json.dumps(row)}\n" for row in rows(split)), encoding="utf-8")
    return files | {"parser": "formula", "metric": "precision-at-1"}


def chain(options: Options) -> Options:
    """The tree's settings on the text's own tokens. A chain of its nodes would lack brackets."""
    settings = prepare("classify", **options).description.settings
    return options | {"parser": "words", "pretokenized": True, **settings.to_json()}


def scores(run: Path) -> dict[str, float]:
    chances = [found["probabilities"] for found in predictions(run)]
    both = zip(chances, rows("test"), strict=True)
    return {PICKED: 100 * np.mean([max(p, key=p.get) in row["label"] for p, row in both])}


JOB = Job("Integrals from their text", "classify", options, scores, {PICKED: 1}, chain)
