"""SICK (Marelli et al. 2014): entailment and relatedness of sentence pairs."""

from dataclasses import replace
from pathlib import Path

from tf_mtree.errors import InputError
from tf_mtree.formats.reading import read
from tf_mtree.formats.records import Options, Unparsed
from tf_mtree.formats.source import read_lines
from tf_mtree.formats.table import read_table
from tf_mtree.models.settings import Settings
from tf_mtree.models.target import Target
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.task import SPLITS, Corpus, Task, corpus_folder, require_count
from tf_mtree.trees.tree import Example, Pair, Tree

_TABLES = {"train": "SICK_train.txt", "dev": "SICK_trial.txt", "test": "SICK_test_annotated.txt"}


def _rows(table: Path, scores: bool) -> list[Unparsed]:
    rows = []
    for row in read_table(read_lines(table), Options(str(table), prefer_scores=scores)):
        if isinstance(row, InputError):
            raise row
        assert isinstance(row, Unparsed)
        rows.append(row)
    return rows


def _sides(folder: Path, structure: str, rows: list[Unparsed], table: Path) -> list[list[Tree]]:
    suffix = {"constituency": "cparents", "amr": "amr"}.get(structure, "parents")
    sides = []
    for name in "ab":
        path = folder / f"{name}.{suffix}"
        trees = [tree for tree in read(path) if isinstance(tree, Tree)]
        require_count(trees, len(rows), path, table)
        ids = [(tree.source, tree.id) for tree in trees]
        if suffix != "amr" and (listed := folder / "id.txt").exists():
            ids = [(f"{listed}:{n}", id.strip()) for n, id in read_lines(listed) if id.strip()]
            require_count(ids, len(rows), listed, table)
        for (place, id), row in zip(ids, rows, strict=True):
            if id not in (None, row.id):
                raise InputError(f"pair {id} stands where {row.source} has pair {row.id}.", place)
        sides.append(trees)
    return sides


def _load(job: Job, target: Target) -> Corpus:
    folder = corpus_folder(job, f"{', '.join(_TABLES.values())} and their parses")
    splits: list[list[Example]] = []
    for split in SPLITS:
        table = folder / _TABLES[split]
        rows = _rows(table, scores=target.labels is None)
        sides = _sides(folder / split, job.structure or "", rows, table)
        pairs = zip(*sides, rows, strict=True)
        splits.append([Pair(a, b, row.label, row.id, row.source) for a, b, row in pairs])
    return Corpus(splits[0], splits[1], splits[2], target)


_ENTAILMENT = Settings(state="c", l2=1e-4)
_RELATEDNESS = Settings(
    comparison="similarity", learning_rate=2e-3, epochs=15, decay_epochs=15, l2=1e-4
)


def _quick(paper: Settings) -> Settings:
    return replace(paper, batch_size=100, learning_rate=4e-3, epochs=4, decay_epochs=4)


ENTAILMENT = Task(
    lambda job: _load(job, Target(["CONTRADICTION", "ENTAILMENT", "NEUTRAL"])),
    {"paper": lambda *_: _ENTAILMENT, "quick": lambda *_: _quick(_ENTAILMENT)},
)
RELATEDNESS = Task(
    lambda job: _load(job, Target(scale=[1, 5])),
    {"paper": lambda *_: _RELATEDNESS, "quick": lambda *_: _quick(_RELATEDNESS)},
    objective="pearson",
)
