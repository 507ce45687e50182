"""The data that every contender gets, as trees and as plain arrays."""

import ast
import itertools
import random
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import tf_mtree as mt

RATE, L2, EMBEDDING_RATE = 1e-3, 1e-4, 0.1
INPUT_SIZE, UNITS, RELATION_SIZE, HIDDEN = 300, 150, 100, 50
STACKED_INPUT_SIZE, STACKED_UNITS, STACKED_RELATION_SIZE, ROUNDS = 128, 64, 16, 2


@dataclass
class Batch:
    """Trees end to end; for pairs every `a`, then every `b`."""

    words: np.ndarray  # Rows of the table.
    parents: np.ndarray
    relations: np.ndarray
    labels: np.ndarray
    size: int
    extra_edges: np.ndarray  # Rows of child, parent and relation.

    def edges(self) -> np.ndarray:
        """Those rows for all edges."""
        child = np.flatnonzero(self.parents >= 0)
        own = np.stack([child, self.parents[child], self.relations[child]], 1)
        return np.concatenate([own, self.extra_edges])


@dataclass
class Workload:
    """`kind` says what has a label: `pairs`, `nodes` or `trees`."""

    kind: str
    examples: list
    labels: list
    tune_embeddings: bool = False
    input_size: int = INPUT_SIZE
    words: list[str] = field(init=False)
    relations: list[str] = field(init=False)

    def __post_init__(self) -> None:
        random.Random(0).shuffle(self.examples)
        trees = self.trees(self.examples)
        self.words = sorted({word for tree in trees for word in tree.tokens})
        relations = {relation for tree in trees for relation in tree.relations}
        self.relations = sorted(relations | {e[2] for tree in trees for e in tree.extra_edges})
        self.dense = trees[0].features is not None
        if self.dense:
            self.words, self.table = [], np.concatenate([tree.features for tree in trees])
        else:
            shape = (len(self.words) + 2, self.input_size)
            self.table = np.random.default_rng(0).normal(0, 0.3, shape).astype("float32")

    def trees(self, examples: list) -> list[mt.Tree]:
        return (
            [p.a for p in examples] + [p.b for p in examples] if self.kind == "pairs" else examples
        )

    def batches(self, size: int) -> list[Batch]:
        """With the ids that `TreeVectorization` would give."""
        word_ids = {word: i for i, word in enumerate(self.words, 2)}
        relation_ids = {relation: i for i, relation in enumerate(self.relations, 1)}
        batches, first_row = [], 0
        for start in range(0, len(self.examples), size):
            examples = self.examples[start : start + size]
            words, parents, relations, extra = [], [], [], []
            for tree in self.trees(examples):
                for child, parent, relation in tree.extra_edges:
                    extra.append((child + len(words), parent + len(words), relation_ids[relation]))
                parents += [p + len(words) if p >= 0 else -1 for p in tree.parents]
                rows = range(first_row, first_row + len(tree))
                words += rows if self.dense else [word_ids[word] for word in tree.tokens]
                relations += [relation_ids[relation] for relation in tree.relations]
                first_row = rows.stop
            labels = [e.node_labels if self.kind == "nodes" else [e.label] for e in examples]
            classes = [self.labels.index(label) for group in labels for label in group]
            columns = map(np.array, (words, parents, relations, classes))
            batches.append(Batch(*columns, len(examples), np.array(extra, int).reshape(-1, 3)))
        return batches


def sick(data: Path) -> Workload:
    """SICK's training pairs on dependency trees, with frozen vectors."""
    lines = (data / "sick/SICK_train.txt").read_text(encoding="utf-8").splitlines()[1:]
    labelled = zip(mt.read(data / "sick/train"), (line.split()[-1] for line in lines), strict=True)
    pairs = [pair.replace(label=label) for pair, label in labelled]
    return Workload("pairs", pairs, sorted({pair.label for pair in pairs}))


def sst(data: Path) -> Workload:
    """2,000 constituency trees of SST with a loss on every node; all its words are tuned."""
    workload = Workload("nodes", list(mt.read(data / "sst/trees/train.txt")), [*range(5)], True)
    del workload.examples[2000:]
    return workload


def _above_median(trees: list[mt.Tree]) -> Workload:
    """A score as two classes, since the peers classify. The nodes' words are tuned."""
    median = np.median([tree.label for tree in trees])
    trees = [tree.replace(label=int(tree.label > median)) for tree in trees]
    return Workload("trees", trees, [0, 1], True, STACKED_INPUT_SIZE)


def molecules(data: Path, count: int = 1024) -> Workload:
    """Molecules of Lipophilicity, as DAGs whose words are the atoms."""
    trees = mt.read(data / "molecules/train.csv.gz", label_column="logd")
    return _above_median(list(itertools.islice(trees, count)))


def plans(data: Path, count: int = 2048) -> Workload:
    """Query plans, whose words are the operators."""
    options = {"columns": ["plan.Plan"], "children": "Plans", "label_column": "ms"}
    trees = itertools.islice(mt.read(data / "plans/train.jsonl.gz", **options), count)
    return _above_median([tree.replace(tokens=tree.fields["Node Type"]) for tree in trees])


def dense(count: int = 2048) -> Workload:
    """Random trees of 5 to 35 nodes with random features, in which nothing repeats."""
    rng, trees = np.random.default_rng(0), []
    for size in rng.integers(5, 36, count):
        parents = [-1, *(int(rng.integers(node)) for node in range(1, size))]
        features = rng.normal(0, 0.3, (size, INPUT_SIZE))
        trees.append(mt.Tree(None, parents, features=features, label=int(features[0, 0] > 0)))
    return Workload("trees", trees, [0, 1])


def library_functions() -> Iterator[tuple[Path, ast.AST]]:
    """Every function and method of the standard library's packages, with its file below it."""
    root = Path(sysconfig.get_path("stdlib"))
    for file in sorted(root.glob("*/**/*.py")):
        file = file.relative_to(root)
        if not {"site-packages", "test", "tests", "idle_test"} & set(file.parts):
            tops = ast.parse((root / file).read_bytes()).body
            inner = (
                n for top in tops for n in (top.body if isinstance(top, ast.ClassDef) else [top])
            )
            yield from (
                (file, n) for n in inner if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)
            )


def syntax(count: int = 2000) -> Workload:
    """Syntax trees of the standard library's functions, labelled by package."""
    chosen = random.Random(0).sample(list(library_functions()), count)
    trees = [mt.from_ast(node, label=file.parts[0]) for file, node in chosen]
    return Workload("trees", trees, sorted({tree.label for tree in trees}), True)
