"""SICK (Marelli et al. 2014): entailment and relatedness of sentence pairs."""

from dataclasses import replace
from pathlib import Path

from tf_mtree.corpora.parsing import parse_corpus
from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Unparsed
from tf_mtree.formats.options import Options
from tf_mtree.formats.reading import read
from tf_mtree.formats.source import read_lines
from tf_mtree.formats.tables.table import read_table
from tf_mtree.heads import Classes, Scale
from tf_mtree.heads.target import Target
from tf_mtree.recipes.settings import Settings
from tf_mtree.tasks.job import SPLITS, Job
from tf_mtree.tasks.task import Corpus, Task, corpus_folder, require_count
from tf_mtree.trees.tree import Example, Label, Pair, Tree

LABELS: list[Label] = ["CONTRADICTION", "ENTAILMENT", "NEUTRAL"]

_TABLES = {"train": "SICK_train.txt", "dev": "SICK_trial.txt", "test": "SICK_test_annotated.txt"}
_WHOLE_TABLE = "SICK.txt"  # The official archive's, in which a column names each pair's split.
_SETS = {"train": "TRAIN", "dev": "TRIAL", "test": "TEST"}
_AMR_HOME = "sick/main/ in github.com/flipz357/bamboo-amr-benchmark"


def _rows(table: Path, scores: bool, column: str | None = None) -> list[Unparsed]:
    options, rows = Options(str(table), ("sentence_A", "sentence_B"), column, scores), []
    for row in read_table(read_lines(table), options):
        if isinstance(row, InputError):
            raise row
        assert isinstance(row, Unparsed)
        rows.append(row)
    return rows


def _split_rows(folder: Path, split: str, scores: bool) -> tuple[Path, list[Unparsed]]:
    table, whole = folder / _TABLES[split], folder / _WHOLE_TABLE
    if not whole.exists() or any((folder / name).exists() for name in _TABLES.values()):
        return table, _rows(table, scores)
    rows = _rows(whole, scores, "relatedness_score" if scores else "entailment_label")
    sets = _rows(whole, False, "SemEval_set")
    if odd := next((row for row in sets if row.label not in _SETS.values()), None):
        raise InputError(f"SemEval_set is {odd.label!r}. Is the file cut off?", odd.source)
    return whole, [row for row, of in zip(rows, sets, strict=True) if of.label == _SETS[split]]


def _sides(folder: Path, structure: str, rows: list[Unparsed], table: Path) -> list[list[Tree]]:
    suffix = {"constituency": "cparents", "amr": "amr"}.get(structure, "parents")
    sides = []
    for name in "ab":
        path = folder / f"{name}.{suffix}"
        if suffix == "amr" and not path.exists():
            cause = f"SICK comes without AMR. Put a graph for each pair here, as in {_AMR_HOME}."
            raise InputError(cause, str(path))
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
    folder = corpus_folder(job, "sick", f"{_WHOLE_TABLE}, or {', '.join(_TABLES.values())}")
    unparsed = job.structure != "amr" and not any(folder.glob("*/[ab].*parents*"))
    parser, splits = job.parser(), list[list[Example]]()
    for split in SPLITS:
        table, rows = _split_rows(folder, split, scores=target.labels is None)
        if unparsed:
            texts = ((str(text), row.source) for row in rows for text in row.sides)
            trees = parse_corpus(parser, texts, folder / split / "a.parents")
            sides = [[trees[str(row.sides[side])] for row in rows] for side in (0, 1)]
        else:
            sides = _sides(folder / split, job.structure or "", rows, table)
        pairs = zip(*sides, rows, strict=True)
        splits.append([Pair(a, b, row.label, row.id, row.source) for a, b, row in pairs])
    return Corpus(splits[0], splits[1], splits[2], target, parser.used)


_ENTAILMENT = Settings(state="c", l2=1e-4)
_RELATEDNESS = Settings(
    comparison="similarity",
    recurrent_dropout=0.3,
    learning_rate=4e-3,
    l2=1e-5,
    averaging=0.99,
    batch_size=50,
    epochs=10,
    decay_epochs=10,
)

# The winners of pipelines/search.py.
_BEST_ENTAILMENT = Settings(
    attention=300,
    overlap=True,
    second_pass=75,
    hidden=150,
    tune_vectors=True,
    dropout=0.1,
    averaging=0.995,
    l2=1e-5,
    batch_size=50,
    learning_rate=3e-3,
    epochs=4,
    decay_epochs=4,
)
_BEST_RELATEDNESS = replace(_BEST_ENTAILMENT, epochs=5, decay_epochs=5)


_QUICK = Settings(l2=1e-4, batch_size=100, learning_rate=4e-3, epochs=4, decay_epochs=4)


ENTAILMENT = Task(
    lambda job: _load(job, Target(Classes(LABELS))),
    {
        "paper": lambda _: _ENTAILMENT,
        "quick": lambda _: replace(_QUICK, state="c"),
        "best": lambda _: _BEST_ENTAILMENT,
    },
    target=Target(Classes(LABELS)),
)
RELATEDNESS = Task(
    lambda job: _load(job, Target(Scale(1, 5))),
    {
        "paper": lambda _: _RELATEDNESS,
        "quick": lambda _: replace(_QUICK, comparison="similarity"),
        "best": lambda _: _BEST_RELATEDNESS,
    },
    objective="pearson",
    target=Target(Scale(1, 5)),
)
