"""The Stanford Sentiment Treebank (Socher et al. 2013)."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tf_mtree.errors import InputError
from tf_mtree.formats.reading import read
from tf_mtree.models.settings import Settings
from tf_mtree.models.target import Target
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.task import SPLITS, Corpus, Task, corpus_folder, require_count
from tf_mtree.trees.tree import Example, Label, Tree

_POLARITY: dict[Label | None, Label | None] = {0: "negative", 1: "negative", 2: None}
_POLARITY |= {3: "positive", 4: "positive"}


def _relabelled(tree: Example, change: Callable[[Label | None], Label | None]) -> Tree:
    assert isinstance(tree, Tree)
    nodes = tree.node_labels and [change(label) for label in tree.node_labels]
    return tree.replace(label=change(tree.label), node_labels=nodes)


def _binary(example: Example) -> Example | None:
    if example.label == 2 or not isinstance(example, Tree):
        return None if example.label == 2 else example
    return _relabelled(example, lambda label: _POLARITY.get(label, label))


def _split(folder: Path, split: str, structure: str) -> list[Example]:
    bracketed = folder / "trees" / f"{split}.txt"
    trees = list(read(bracketed, "brackets"))
    if structure == "constituency":
        return trees
    if structure == "amr":
        path = folder / split / "sents.amr"
        if not path.exists():
            raise InputError("SST has no AMR. Put a graph for each sentence here.", str(path))
        parsed = list(read(path, "amr"))
    else:
        path = folder / split / "dparents.txt"
        # These files count sentiment from -2, and the treebank from 0.
        parsed = [_relabelled(t, lambda n: n + 2 if isinstance(n, int) else n) for t in read(path)]
    require_count(parsed, len(trees), path, bracketed)
    for tree, parse in zip(trees, parsed, strict=True):
        if parse.label not in (None, tree.label):
            raise InputError(f"the label differs from that at {tree.source}.", parse.source)
    return [parse.replace(label=tree.label) for tree, parse in zip(trees, parsed, strict=True)]


def _load(job: Job, labels: list[Label]) -> Corpus:
    folder = corpus_folder(job, "trees/{train,dev,test}.txt and their parses")
    train, dev, test = (_split(folder, split, job.structure or "") for split in SPLITS)
    return Corpus(train, dev, test, Target(labels))


_PAPER = Settings(
    hidden=0,
    dropout=0.5,
    l2=1e-4,
    tune_vectors=True,
    embedding_optimizer="sgd",
    embedding_scale=100.0,
    patience=3,
)
_QUICK = replace(_PAPER, batch_size=100, epochs=3, patience=0)
_RECIPES = {"paper": lambda *_: _PAPER, "quick": lambda *_: _QUICK}

FINE = Task(lambda job: _load(job, [0, 1, 2, 3, 4]), _RECIPES)
BINARY = Task(lambda job: _load(job, ["negative", "positive"]), _RECIPES, relabel=_binary)
