"""What simple models score on dev, so that users see whether the tree pays."""

from typing import Any

import numpy as np

from tf_mtree.data.packing import Packed
from tf_mtree.models.linear import MOST_EXAMPLES, best_linear


def _bags(packed: Packed, columns: dict[str, int]) -> Any:
    """Damped counts of each example's tokens, a pair's sides apart. Per node, its own token."""
    from scipy import sparse

    assert packed.target
    known = np.array([columns.get(string, len(columns)) for string in packed.strings])
    tokens, lengths = known[packed.columns["tokens"][:-1]], packed.counts["length"]
    sides, tree = len(lengths) // packed.size, np.repeat(np.arange(len(lengths)), lengths)
    rows = np.arange(len(tokens)) if packed.target.per_node else tree // sides
    shape = (rows[-1] + 1, sides * (len(columns) + 1))
    bags = sparse.csr_matrix((np.ones(len(rows)), (rows, tokens * sides + tree % sides)), shape)
    bags.data = 1 + np.log(bags.data)
    return bags[packed.truth()[1]]


def baselines(train: Packed, dev: Packed) -> dict[str, float]:
    """The dev accuracy or mean squared error of one constant answer, and of TF-IDF on tokens."""
    assert train.target
    y, dev_y = (numbers[given] for numbers, given in (train.truth(), dev.truth()))
    columns = {string: i for i, string in enumerate(dict.fromkeys(train.strings))}
    some = np.random.default_rng(0).permutation(len(y))[:MOST_EXAMPLES]
    classes = None if train.target.labels is None else len(train.target.labels)
    found = best_linear(_bags(train, columns)[some], y[some], _bags(dev, columns), dev_y, classes)
    if classes:
        guesses = {"majority": np.bincount(y).argmax(), "tfidf": found.dev_scores.argmax(1)}
        return {name: float(np.mean(guess == dev_y)) for name, guess in guesses.items()}
    guesses = {"mean": y.mean(dtype="float64"), "tfidf": found.dev_scores[:, 0]}
    errors = {name: dev_y.astype("float64") - guess for name, guess in guesses.items()}
    return {name: float(np.mean(error**2)) for name, error in errors.items()}
