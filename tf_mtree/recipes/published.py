"""The recipes of the built-in tasks: `paper`, `quick` and `best` for each."""

from dataclasses import replace
from typing import Any

from tf_mtree.recipes.settings import Settings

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


_SICK_QUICK = Settings(l2=1e-4, batch_size=100, learning_rate=4e-3, epochs=4, decay_epochs=4)
SICK_ENTAILMENT = {
    "paper": _ENTAILMENT,
    "quick": replace(_SICK_QUICK, state="c"),
    "best": _BEST_ENTAILMENT,
}
SICK_RELATEDNESS = {
    "paper": _RELATEDNESS,
    "quick": replace(_SICK_QUICK, comparison="similarity"),
    "best": _BEST_RELATEDNESS,
}

_SST_QUICK = Settings(
    hidden=0,
    dropout=0.5,
    input_dropout=0.3,
    learning_rate=2e-3,
    l2=1e-4,
    tune_vectors=True,
    embedding_optimizer="sgd",
    embedding_scale=50.0,
    batch_size=100,
    epochs=3,
    decay_epochs=3,
)
_SST_PAPER = replace(
    _SST_QUICK,
    recurrent_dropout=0.2,
    learning_rate=4e-3,
    l2=1e-5,
    averaging=0.99,
    tune_vectors=False,
    embedding_scale=25.0,
    batch_size=50,
    epochs=8,
    decay_epochs=8,
)
# The winners of pipelines/search.py.
_BEST_FINE = Settings(
    cell="nary-lstm",
    initial_scale="unit",
    supervise_nodes=True,
    root_weight=4.0,
    hidden=150,
    dropout=0.3,
    input_dropout=0.3,
    word_dropout=0.2,
    recurrent_dropout=0.15,
    learning_rate=7e-3,
    tune_vectors=True,
    embedding_scale=0.15,
    averaging=0.99,
    batch_size=50,
    epochs=8,
    decay_epochs=8,
)
_BEST_BINARY = replace(_BEST_FINE, dropout=0.1, input_dropout=0.45, word_dropout=0.0)
SST_FINE = {"paper": _SST_PAPER, "quick": _SST_QUICK, "best": _BEST_FINE}
SST_BINARY = SST_FINE | {"best": _BEST_BINARY}

_SNLI_PAPER = Settings(units=100, hidden=200, state="c", batch_size=128, l2=1e-4)
_SNLI_QUICK = replace(_SNLI_PAPER, learning_rate=3e-3, epochs=3, decay_epochs=3)
_SNLI_BEST = replace(
    _SNLI_PAPER,
    attention=150,
    input_dropout=0.1,
    dropout=0.2,
    averaging=0.995,
    l2=1e-5,
    learning_rate=2e-3,
    epochs=6,
    decay_epochs=6,
)
SNLI = {"paper": _SNLI_PAPER, "quick": _SNLI_QUICK, "best": _SNLI_BEST}

LOGIC_QUICK = Settings(
    units=96,
    embedding_size=32,
    relation_size=16,
    hidden=128,
    batch_size=256,
    learning_rate=1e-2,
    epochs=8,
    decay_epochs=8,
)


def logic_paper(max_size: int, cell: Any) -> Settings:
    """The logic paper's recipe for a cell, on formulas of up to `max_size` connectives."""
    l2 = 3e-4
    if cell == "tree-rnn":
        l2 = 1e-3 if max_size <= 4 else 1e-4
    elif cell == "nary-lstm" and max_size <= 3:
        l2 = 1e-3
    sizes = Settings(units=50, embedding_size=50, relation_size=16, comparison="tensor", hidden=100)
    rules = replace(sizes, optimizer="adadelta", embedding_optimizer="adadelta", learning_rate=1.0)
    return replace(
        rules, initial_scale="unit", l2=l2, clip_norm=32.0, batch_size=32, epochs=100, patience=10
    )


def logic_best(max_size: int, cell: Any) -> Settings:
    """The recipe that runs a small cell in many learned worlds, likewise."""
    sizes = Settings(worlds=96, units=8, embedding_size=8, relation_size=8, hidden=64)
    rules = replace(sizes, batch_size=128, learning_rate=1e-2, epochs=4, decay_epochs=4)
    if max_size > 3 or cell not in (None, rules.cell):
        return rules
    # Searched for this cell on short formulas. On longer ones it can fail to learn at all.
    own = {"units": 4, "saturation": 3.0, "parent_relations": True, "forget_bias": -20.0}
    return rules.changed(own | {"initial_scale": "unit", "learning_rate": 4e-2, "epochs": 3})
