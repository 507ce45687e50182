"""Parts of speech, given the words and the gold dependencies."""

from pathlib import Path

import tf_mtree as mt
from benchmarks import own_jobs
from benchmarks.tree_jobs.job import Job, Options, stored_scores

ACCURACY = "Accuracy (%)"


def chain(options: Options) -> Options:
    """The words in their order. `--structure` does not move the labels of nodes, so this does."""
    files = {s: Path(options[s]).with_suffix(".jsonl") for s in ("train", "dev", "test")}
    for split, file in files.items():
        trees = mt.read(options[split], label_column=options["label_column"])
        mt.write(map(mt.transforms.chain, trees), file)
    return files | {"per_node": True}


def scores(run: Path) -> dict[str, float]:
    return {ACCURACY: 100 * stored_scores(run)["accuracy"]}


JOB = Job("Parts of speech", "classify", own_jobs.tagging, scores, {ACCURACY: 1}, chain)
