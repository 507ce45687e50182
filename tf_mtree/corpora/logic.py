"""The logic study of Bowman, Manning and Potts (2015)."""

import functools
from dataclasses import replace
from pathlib import Path

from tf_mtree.corpora.propositions import Postfix, formula_size, generate, postfix
from tf_mtree.errors import InputError
from tf_mtree.formats.language.brackets import bracket_tree
from tf_mtree.formats.language.formulas import RELATIONS, parse_formula
from tf_mtree.formats.reading import read
from tf_mtree.heads import Classes
from tf_mtree.heads.target import Target
from tf_mtree.recipes.settings import Settings
from tf_mtree.tasks.job import Job
from tf_mtree.tasks.task import Corpus, Task, corpus_folder, hold_out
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


def _shape(tree: Tree, structure: str) -> Tree:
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


def _load(job: Job) -> Corpus:
    train: list[Example]
    test: list[Example]
    if job.max_size < 1 or (job.data and job.max_size > LAST_BIN):
        raise InputError(f"--max-size cannot be {job.max_size}. Give 1 to {LAST_BIN}.")
    if job.data is None:
        count = _TRAIN_PAIRS.get(job.max_size, _MOST_TRAIN_PAIRS)
        train, test = (
            list(generate(count, max_size=job.max_size)),
            list(generate(_TEST_PAIRS, "test")),
        )
    else:
        folder = corpus_folder(job, "logic", "train0 to train12 and test0 to test12")
        train, test = (
            [pair for size in range(last + 1) for pair in _read_bin(folder / f"{split}{size}")]
            for split, last in (("train", job.max_size), ("test", LAST_BIN))
        )
    train, dev = hold_out(train, 0.05)
    return Corpus(train, dev, test, Target(Classes(LABELS)))


def _quick(job: Job) -> Settings:
    sizes = Settings(units=96, embedding_size=32, relation_size=16, hidden=128)
    return replace(sizes, batch_size=256, learning_rate=1e-2, epochs=8, decay_epochs=8)


def _paper(job: Job) -> Settings:
    cell, l2 = job.settings.get("cell"), 3e-4
    if cell == "tree-rnn":
        l2 = 1e-3 if job.max_size <= 4 else 1e-4
    elif cell == "nary-lstm" and job.max_size <= 3:
        l2 = 1e-3
    sizes = Settings(units=50, embedding_size=50, relation_size=16, comparison="tensor", hidden=100)
    rules = replace(sizes, optimizer="adadelta", embedding_optimizer="adadelta", learning_rate=1.0)
    return replace(
        rules, initial_scale="unit", l2=l2, clip_norm=32.0, batch_size=32, epochs=100, patience=10
    )


def _best(job: Job) -> Settings:
    sizes = Settings(worlds=96, units=8, embedding_size=8, relation_size=8, hidden=64)
    rules = replace(sizes, batch_size=128, learning_rate=1e-2, epochs=4, decay_epochs=4)
    if job.max_size > 3 or job.settings.get("cell", rules.cell) != rules.cell:
        return rules
    # Searched for this cell on short formulas. On longer ones it can fail to learn at all.
    cell = {"units": 4, "saturation": 3.0, "parent_relations": True, "forget_bias": -20.0}
    return rules.changed(cell | {"initial_scale": "unit", "learning_rate": 4e-2, "epochs": 3})


LOGIC = Task(
    _load,
    {"quick": _quick, "paper": _paper, "best": _best},
    structures=("operator", "constituency", "sequence"),
    shape=_shape,
    group=size_bin,
    target=Target(Classes(LABELS)),
    options=("max_size",),
    default_recipe=lambda job: "paper" if job.data else "quick",
    reads_formulas=True,
)
