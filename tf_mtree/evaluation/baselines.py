"""What simple models score on dev, so that users see whether the tree pays."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tf_mtree.data.encoded import Encoded
from tf_mtree.data.field_kinds import FieldKind
from tf_mtree.data.packing import Packed
from tf_mtree.evaluation.summaries import nodes_of, summaries
from tf_mtree.evaluation.tfidf_search import tfidf_search
from tf_mtree.heads.base import Counted, Head
from tf_mtree.heads.calibration import DevOutputs, out_of_fold
from tf_mtree.heads.linear import MOST_EXAMPLES
from tf_mtree.tasks.description import Description
from tf_mtree.trees.tree import Example

log = logging.getLogger(__name__)

_MOST_BOOSTED = 10_000  # Of the training labels.
_ROUNDS = 200
_PROBE_STRENGTHS = (0.3, 1, 3, 10, 30, 100)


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
    return bags


class Labelled(NamedTuple):
    """The examples of a split, and the same packed with their labels."""

    examples: Sequence[Example]
    packed: Packed


def boosting_options(count: int, rounds: int = _ROUNDS) -> dict[str, Any]:
    """For so many examples. With scikit-learn's own least leaf, a small set is hardly split."""
    leaf = int(np.clip(count // 20, 2, 10))
    return {"max_iter": rounds, "min_samples_leaf": leaf, "max_features": 0.3, "random_state": 0}


def _probed(head: Head, train: Counted, dev: Counted) -> dict[str, np.ndarray]:
    """The head's linear model on an encoder's vectors, with its penalty chosen on dev."""

    def badness(output: np.ndarray) -> tuple[int, float]:
        faults = head.faults(dev.truth, output)
        return np.isfinite(faults).sum() if head.labels else 0, np.nansum(faults)

    outputs = (head.probed(train, dev.counts, strength) for strength in _PROBE_STRENGTHS)
    best = min((output for output in outputs if output is not None), key=badness, default=None)
    return {} if best is None else {"encoder": best}


def baseline_scores(
    description: Description,
    train: Labelled,
    dev: Labelled,
    fields: Sequence[FieldKind],
    class_weights: Any = None,
) -> dict[str, Any]:
    """The dev score of each simple model, by the metric that the run chooses by.

    Args:
        description: Of the run's model.
        train: The training examples as they were read, and packed with the labels to predict.
        dev: Likewise.
        fields: Those that the model reads.
        class_weights: The run's, by column.
    """
    log.info("Scoring simple models on dev, to compare with.")
    head, metric = description.target.head, description.objective.name
    if head.gives_vectors:
        found = tfidf_search(dev.examples, truth := dev.packed.truth()[0], head)
        if isinstance(dev.packed, Encoded):
            found["encoder"] = head.metrics(truth, dev.packed.means())
        return {name: metrics[metric] for name, metrics in found.items()}
    train, dev = (
        split._replace(examples=[description.shaped(e, "") for e in split.examples if fields])
        for split in (train, dev)
    )
    return baselines(train, dev, fields, metric, class_weights)


def baselines(
    train: Labelled, dev: Labelled, fields: Sequence[FieldKind], metric: str, class_weights: Any
) -> dict[str, Any]:
    """The dev score of each of the head's simple classifiers or regressors, on shaped examples.

    They get the run's class weights, and its calibration and thresholds, also out of fold. Those on
    TF-IDF read the tokens, and the words of text fields. Boosting reads `summaries` of the fields.
    """
    target, splits = train.packed.target, (train, dev)
    assert target
    head, columns = target.head, {word: i for i, word in enumerate(_words(train.packed))}

    def counted(packed: Packed, rows: Any, most: int | None) -> Counted:
        truth, given = packed.truth()
        some = np.random.default_rng(0).permutation(given.sum())[:most] if most else slice(None)
        truth = truth[given][some]
        weights = np.ones(len(truth)) if class_weights is None else class_weights[truth]
        return Counted(rows[given][some], truth, weights / (weights.mean() or 1))

    def by_example(rows: Any, split: Labelled) -> Any:
        return rows if target.per_node else rows.reshape((split.packed.size, -1))

    bags = [_bags(split.packed, columns) for split in splits]
    nodes = [nodes_of(split.examples, fields) for split in splits] if fields else []
    if has_text := bool(nodes and nodes[0].is_word.any()):
        from scipy import sparse

        for side, (split, own) in enumerate(zip(splits, nodes, strict=True)):
            words = own.terms[:, own.is_word]
            words = by_example(words if target.per_node else own.totals(words), split).tocsr()
            words.data = 1 + np.log(words.data)
            bags[side] = sparse.hstack([bags[side], words] if any(columns) else [words], "csr")
    held = counted(dev.packed, bags[1], None)
    outputs = head.baselines(counted(train.packed, bags[0], MOST_EXAMPLES), held)
    if nodes:
        if not (has_text or any(columns)):
            outputs.pop("tfidf", None)
        rows, asked = (
            by_example(summaries(own, nodes[0], target.per_node), split)
            for split, own in zip(splits, nodes, strict=True)
        )
        table = counted(train.packed, rows, _MOST_BOOSTED)
        options = boosting_options(len(table.truth))
        if (found := head.boosted(table, asked[dev.packed.truth()[1]], **options)) is not None:
            outputs["boosting"] = found
    if isinstance(train.packed, Encoded) and isinstance(dev.packed, Encoded):

        def pooled(packed: Encoded, most: int | None) -> Counted:
            some = counted(packed, np.arange(len(packed.truth()[0])), most)
            return some._replace(counts=packed.pooled(some.counts))

        outputs |= _probed(head, pooled(train.packed, MOST_EXAMPLES), pooled(dev.packed, None))
    for name in outputs.keys() & {"tfidf", "boosting", "encoder"} if head.labels else ():
        uncalibrated = DevOutputs(
            outputs[name], np.zeros((len(held.truth), 1)), held.truth, held.weights
        )
        outputs[name] = out_of_fold(uncalibrated, thresholds=metric == "macro_f1")
    return {name: head.metrics(held.truth, output)[metric] for name, output in outputs.items()}


def _words(packed: Packed) -> list[str]:
    """Its strings or, where most of those are the nodes' fields, only its tokens."""
    return list(packed.counted("tokens") if packed.layout.fields else dict.fromkeys(packed.strings))
