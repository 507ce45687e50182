"""Jobs whose nodes have fields: query plans, reply threads and neurons, read as they come."""

import csv
import gzip
import random
import tarfile
from pathlib import Path

from sklearn.model_selection import StratifiedKFold

import tf_mtree as mt
from benchmarks.measuring import DATA

Splits = dict[str, list[mt.Tree]]
FOLDS = 5


def plans(folder: Path) -> list[Splits]:
    """PostgreSQL's estimates for each plan, and the time that it took."""
    options = {"columns": ["plan.Plan"], "children": "Plans", "label_column": "ms"}
    options |= {"context": "work_mem_kb", "group": "query"}
    files = {split: DATA / f"plans/{split}.jsonl.gz" for split in ("train", "dev", "test")}
    return [{split: list(mt.read(file, **options)) for split, file in files.items()}]


def few_plans(folder: Path) -> list[Splits]:
    """Three draws of 400 training plans, by whole queries. The default holds out its own dev."""
    (splits,) = plans(folder)
    queries = sorted({tree.group for tree in splits["train"]})

    def drawn(seed: int) -> list[mt.Tree]:
        order = random.Random(seed).sample(queries, len(queries))
        return sorted(splits["train"], key=lambda tree: order.index(tree.group))[:400]

    return [{"train": drawn(seed), "test": splits["test"]} for seed in range(3)]


def threads(folder: Path) -> list[Splits]:
    """Twitter16 in its published folds. A thread that is in no fold is always trained on."""
    file = DATA / "threads/twitter16.csv.gz"
    with gzip.open(file, "rt", encoding="utf-8", newline="") as rows:
        folds = {row["thread"]: row["fold"] for row in csv.DictReader(rows)}
    trees = list(mt.read(file, nodes="thread,id,parent", drop="fold"))
    return [
        {
            "train": [tree for tree in trees if folds[str(tree.id)] != fold],
            "test": [tree for tree in trees if folds[str(tree.id)] == fold],
        }
        for fold in map(str, range(FOLDS))
    ]


def neurons(folder: Path) -> list[Splits]:
    """127 neurons of four kinds, with every point, in stratified folds."""
    with tarfile.open(DATA / "neurons/swc.tar.xz") as archive:
        archive.extractall(folder / "swc", filter="data")
    trees = list(mt.read(folder / "swc"))
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    return [
        {"train": [trees[i] for i in train], "test": [trees[i] for i in test]}
        for train, test in folds.split(trees, [tree.label for tree in trees])
    ]
