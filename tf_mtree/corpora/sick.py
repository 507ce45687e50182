"""SICK (Marelli et al. 2014): entailment and relatedness of sentence pairs."""

from pathlib import Path

from tf_mtree.corpora.folder import SPLITS, Splits, corpus_folder, require_count
from tf_mtree.corpora.parsing import parse_corpus
from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Unparsed
from tf_mtree.formats.parser import Parser
from tf_mtree.formats.reading import read
from tf_mtree.formats.source import read_lines
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.trees.tree import Label, Pair, Tree

LABELS: list[Label] = ["CONTRADICTION", "ENTAILMENT", "NEUTRAL"]

_TABLES = {"train": "SICK_train.txt", "dev": "SICK_trial.txt", "test": "SICK_test_annotated.txt"}
_WHOLE_TABLE = "SICK.txt"  # The official archive's, in which a column names each pair's split.
_SETS = {"train": "TRAIN", "dev": "TRIAL", "test": "TEST"}
_AMR_HOME = "sick/main/ in github.com/flipz357/bamboo-amr-benchmark"


def _rows(table: Path, scores: bool, column: str | None = None) -> list[Unparsed]:
    sides, rows = ("sentence_A", "sentence_B"), []
    reading = Reading(format="table", columns=sides, label_column=column, prefer_scores=scores)
    for row in reading.entries(table):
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


def load(data: str | None, structure: str, parser: Parser, scores: bool = False) -> Splits:
    """Reads SICK's pairs with their entailment labels or, with `scores`, their relatedness."""
    folder = corpus_folder(data, "sick", f"{_WHOLE_TABLE}, or {', '.join(_TABLES.values())}")
    unparsed = structure != "amr" and not any(folder.glob("*/[ab].*parents*"))
    splits: Splits = []
    for split in SPLITS:
        table, rows = _split_rows(folder, split, scores)
        if unparsed:
            texts = ((str(text), row.source) for row in rows for text in row.sides)
            trees = parse_corpus(parser, texts, folder / split / "a.parents")
            sides = [[trees[str(row.sides[side])] for row in rows] for side in (0, 1)]
        else:
            sides = _sides(folder / split, structure, rows, table)
        pairs = zip(*sides, rows, strict=True)
        splits.append([Pair(a, b, row.label, row.id, row.source) for a, b, row in pairs])
    return splits
