"""What simple models score on dev, so that users see whether the tree pays."""

from typing import Any

import numpy as np

from tf_mtree.data.packing import Packed
from tf_mtree.heads.base import Counted
from tf_mtree.heads.calibration import Evidence, out_of_fold
from tf_mtree.heads.linear import MOST_EXAMPLES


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


def baselines(train: Packed, dev: Packed, metric: str, class_weights: Any) -> dict[str, Any]:
    """The dev score of each of the head's simple models, by the metric that the run chooses by.

    They get the run's class weights, and its calibration and thresholds, also out of fold.
    """
    assert train.target
    head = train.target.head
    columns = {string: i for i, string in enumerate(dict.fromkeys(train.strings))}

    def counted(packed: Packed, most: int | None) -> Counted:
        truth, given = packed.truth()
        some = np.random.default_rng(0).permutation(given.sum())[:most] if most else slice(None)
        truth = truth[given][some]
        weights = np.ones(len(truth)) if class_weights is None else class_weights[truth]
        return Counted(_bags(packed, columns)[some], truth, weights / (weights.mean() or 1))

    held = counted(dev, None)
    outputs = head.baselines(counted(train, MOST_EXAMPLES), held)
    if head.labels and "tfidf" in outputs:
        evidence = Evidence(
            outputs["tfidf"], np.zeros((len(held.truth), 1)), held.truth, held.weights
        )
        outputs["tfidf"] = out_of_fold(evidence, thresholds=metric == "macro_f1")
    return {name: head.metrics(held.truth, output)[metric] for name, output in outputs.items()}
