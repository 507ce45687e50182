"""Finds the trees, sentences and label among a table's columns or a JSON object's keys."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Options
from tf_mtree.formats.language.amr import LOOKS_LIKE_AMR, amr_tree
from tf_mtree.formats.language.brackets import bracket_tree
from tf_mtree.trees.tree import Tree

# In order of preference. Names are compared without case, spaces or punctuation.
_TREE_PAIRS = [
    [f"{name}{a}", f"{name}{b}"] for name in ("tree", "parse", "amr") for a, b in ("ab", "12")
]
_TEXTS = [
    ["a", "b"],
    ["sentencea", "sentenceb"],
    ["sentence1", "sentence2"],
    ["texta", "textb"],
    ["text1", "text2"],
    ["premise", "hypothesis"],
    ["question1", "question2"],
]
_PARSES = ("binaryparse", "parse", "tree", "amr")
_INPUTS = [
    ["sentence1binaryparse", "sentence2binaryparse"],
    ["sentence1parse", "sentence2parse"],
    *_TREE_PAIRS,
    *([a + kind, b + kind] for kind in _PARSES for a, b in _TEXTS),
    *_TEXTS,
    *([name] for name in ("tree", "parse", "amr", "binaryparse", "parsetree")),
    *([name + kind] for kind in (*_PARSES, "") for name in ("text", "sentence")),
]
_INPUT_NAMES = {name for names in _INPUTS for name in names}
_CLASSES = ["label", "goldlabel", "class", "target", "sentiment"]
_CLASSES += ["entailmentjudgment", "entailmentlabel"]
_SCORES = ["score", "relatednessscore", "rating"]
_IDS = ["id", "pairid", "idx"]
# What a tree may have, and a sentence in brackets such as "(See above)" has not.
_NO_ASIDE = re.compile(r"^\((?: |[^\w\s]+ )|.\(|/", re.DOTALL)


def plain(name: str) -> str:
    """A column's name as it is compared."""
    return re.sub(r"[\W_]+", "", name.casefold())


@dataclass(frozen=True)
class Columns:
    """Positions in a header."""

    inputs: list[int]
    label: int | None
    id: int | None

    @classmethod
    def find(cls, header: Sequence[str], options: Options) -> "Columns | None":
        """Returns `None` if the header names no input."""
        names = [plain(name) for name in header]

        def position(name: str) -> int:
            if names.count(name) > 1:
                raise InputError(f"two columns are called {name!r}. Rename one.")
            return names.index(name)

        def first(candidates: Sequence[str]) -> int | None:
            return next((position(name) for name in candidates if name in names), None)

        if not options.columns and _INPUT_NAMES.isdisjoint(names):
            return None
        choices = [[plain(name) for name in options.columns]] if options.columns else _INPUTS
        inputs = next((choice for choice in choices if set(choice) <= set(names)), None)
        if inputs is None:
            return None
        if options.label_column is None:
            label = first(_SCORES + _CLASSES if options.prefer_scores else _CLASSES + _SCORES)
        elif (label := first([plain(options.label_column)])) is None:
            raise InputError(
                f"there is no column {options.label_column!r}. "
                f"Give --label-column one of {', '.join(header)}."
            )
        return cls([position(name) for name in inputs], label, first(_IDS))


def is_bracketed(cell: str) -> bool:
    """Whether a cell is written as a tree, be it only in Newick."""
    return cell.startswith("(") and cell.endswith((")", ");"))


def holds_trees(name: str, sample: Sequence[Any]) -> bool:
    """Whether a column is written as trees, going by its name and its first cells."""
    if re.search("tree|parse|amr", plain(name)):
        return True
    cells = [cell.strip() for cell in sample if isinstance(cell, str)]
    bracketed = [cell for cell in cells if is_bracketed(cell)]
    clear = any(map(_NO_ASIDE.search, bracketed)) or (
        len(bracketed) == len(cells) > plain(name).startswith(("text", "sentence"))
    )
    return clear and 2 * len(bracketed) >= sum(" " in cell for cell in cells)


def cell_input(cell: str, is_tree: bool, name: str) -> str | Tree:
    """A cell as a tree, or as a sentence for the parser."""
    cell = cell.strip()
    if not cell:
        raise InputError(f"{name!r} is empty. Fill it in, or remove the row.")
    if not is_tree:
        return cell
    return amr_tree(cell) if LOOKS_LIKE_AMR.match(cell) else bracket_tree(cell)
