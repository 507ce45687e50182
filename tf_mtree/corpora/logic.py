"""The logic study of Bowman, Manning and Potts (2015)."""

import functools
from pathlib import Path

from tf_mtree.corpora.folder import Splits, corpus_folder
from tf_mtree.corpora.propositions import Postfix, formula_size, generate, postfix
from tf_mtree.errors import InputError
from tf_mtree.formats.language.brackets import bracket_tree
from tf_mtree.formats.language.formulas import RELATIONS, parse_formula
from tf_mtree.formats.reading import read
from tf_mtree.splits.holdout import random_rows
from tf_mtree.trees.tree import Example, Label, Tree

LABELS: list[Label] = list(RELATIONS)
LAST_BIN = 12
_HOME = "propositionallogic/ in github.com/sleepinyourhat/vector-entailment"
# How many pairs to generate, by the largest training size; small sizes have few to give.
_TRAIN_PAIRS = {1: 1_500, 2: 10_000, 3: 30_000}
_MOST_TRAIN_PAIRS, _TEST_PAIRS = 60_000, 10_000


def _bracketing(formula: Postfix) -> str:
    """A formula as the corpus writes it."""
    stack: list[str] = []
    for token in formula:
        if token == "not":
            stack[-1] = f"( not {stack[-1]} )"
        elif token in ("and", "or"):
            right = stack.pop()
            stack[-1] = f"( {stack[-1]} ( {token} {right} ) )"
        else:
            stack.append(token)
    return stack[0]


def _operator_tree(tree: Tree) -> Tree:
    """Undoes the corpus's binary bracketing, in which connectives are leaves."""
    children, texts = tree.children(), list(tree.tokens)
    for node in sorted(range(len(tree)), key=tree.levels.__getitem__):
        if children[node]:
            texts[node] = f"( {' '.join(texts[child] for child in children[node])} )"
    return parse_formula(texts[tree.root])


def shaped(tree: Tree, structure: str) -> Tree:
    """A formula as a tree of operators, in the corpus's binary bracketing, or as a sequence."""
    tree = _operator_tree(tree) if "" in tree.tokens else tree
    return tree if structure == "operator" else _as_written(postfix(tree), structure)


@functools.lru_cache(maxsize=200_000)
def _as_written(formula: Postfix, structure: str) -> Tree:
    if structure == "constituency":
        return bracket_tree(_bracketing(formula))
    words = _bracketing(formula).split()
    return Tree(words, [*range(1, len(words)), -1])


def size_bin(example: Example) -> int:
    """The corpus's last bin holds 12 to 19 connectives."""
    size = formula_size(example)
    return LAST_BIN if LAST_BIN < size < 20 else size


def _read_bin(path: Path) -> list[Example]:
    if not path.is_file():
        raise InputError(f"the file is missing. Fetch it from {_HOME}, and put it here.", str(path))
    if not (pairs := list(read(path, "logic"))):
        raise InputError(f"the file is empty. Fetch it again from {_HOME}.", str(path))
    return pairs


def load(data: str | None, max_size: int) -> Splits:
    """Reads the corpus or, without `data`, generates one. Training has `max_size` connectives."""
    train: list[Example]
    test: list[Example]
    if max_size < 1 or (data and max_size > LAST_BIN):
        raise InputError(f"--max-size cannot be {max_size}. Give 1 to {LAST_BIN}.")
    if data is None:
        count = _TRAIN_PAIRS.get(max_size, _MOST_TRAIN_PAIRS)
        train, test = (
            list(generate(count, max_size=max_size)),
            list(generate(_TEST_PAIRS, "test")),
        )
    else:
        folder = corpus_folder(data, "logic", "train0 to train12 and test0 to test12")
        train, test = (
            [pair for size in range(last + 1) for pair in _read_bin(folder / f"{split}{size}")]
            for split, last in (("train", max_size), ("test", LAST_BIN))
        )
    held = set(rows := random_rows(len(train), 0.05))
    return [[e for row, e in enumerate(train) if row not in held], [train[r] for r in rows], test]
