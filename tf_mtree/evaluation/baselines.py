"""What simple models score on dev and test, so that users see whether the tree pays."""

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf_mtree.data.encoded import Encoded
from tf_mtree.data.field_kinds import FieldKind
from tf_mtree.data.packing import Packed
from tf_mtree.evaluation.summaries import nodes_of, summaries
from tf_mtree.evaluation.tfidf_search import tfidf_search
from tf_mtree.heads.base import Counted, Head
from tf_mtree.heads.calibration import Calibration, DevOutputs, out_of_fold, to_probabilities
from tf_mtree.heads.linear import MOST_EXAMPLES
from tf_mtree.tasks.description import Description
from tf_mtree.trees.tree import Example

log = logging.getLogger(__name__)

_MOST_BOOSTED = 10_000  # Of the training labels.
_ROUNDS = 200
_PROBE_STRENGTHS = (0.3, 1, 3, 10, 30, 100)

Outputs = dict[str, np.ndarray]  # By the simple model's name.


def _bags(packed: Packed, columns: dict[str, int]) -> Any:
    """Damped counts of each example's tokens, a pair's sides apart. Per node, its own token.

    Those in each marked span, and those from the first mark to the last, count once more apart.
    """
    from scipy import sparse

    assert packed.target
    known = np.array([columns.get(string, len(columns)) for string in packed.strings])
    tokens, lengths = known[packed.columns["tokens"][:-1]], packed.counts["length"]
    sides, tree = len(lengths) // packed.size, np.repeat(np.arange(len(lengths)), lengths)
    rows = np.arange(len(tokens)) if packed.target.per_node else tree // sides
    shape = (rows[-1] + 1, sides * (len(columns) + 1))
    places = tokens * sides + tree % sides
    chosen: list[Any] = [slice(None), *_marked_nodes(packed, tree)]
    counts = [
        sparse.csr_matrix((np.ones(len(rows))[at], (rows[at], places[at])), shape) for at in chosen
    ]
    bags = sparse.hstack(counts, "csr")
    bags.data = 1 + np.log(bags.data)
    return bags


def _marked_nodes(packed: Packed, tree: np.ndarray) -> list[np.ndarray]:
    """Flags for the nodes of each span, and for those from a tree's first mark to its last."""
    if not packed.layout.about:
        return []
    spans = packed.columns["about"][:-1] > 0
    marked, starts = np.flatnonzero(spans.any(1)), packed.starts["length"]
    first = marked[np.searchsorted(marked, starts)]
    last = marked[np.searchsorted(marked, starts + packed.counts["length"]) - 1]
    nodes = np.arange(len(tree))
    return [*spans.T, (first[tree] <= nodes) & (nodes <= last[tree])]


class Labelled(NamedTuple):
    """The examples of a split, and the same packed with their labels."""

    examples: Sequence[Example]
    packed: Packed


def boosting_options(count: int, rounds: int = _ROUNDS) -> dict[str, Any]:
    """For so many examples. With scikit-learn's own least leaf, a small set is hardly split."""
    leaf = int(np.clip(count // 20, 2, 10))
    return {"max_iter": rounds, "min_samples_leaf": leaf, "max_features": 0.3, "random_state": 0}


def _probed(head: Head, train: Counted, dev: Counted) -> Outputs:
    """The head's linear model on an encoder's vectors, with its penalty chosen on dev."""

    def badness(output: np.ndarray) -> tuple[int, float]:
        faults = head.faults(dev.truth, output)[dev.weights > 0]
        return np.isfinite(faults).sum() if head.labels else 0, np.nansum(faults)

    outputs = (head.probed(train, dev.counts, strength) for strength in _PROBE_STRENGTHS)
    best = min((output for output in outputs if output is not None), key=badness, default=None)
    return {} if best is None else {"encoder": best}


def _boosted(head: Head, train: Counted, dev: Counted) -> Outputs:
    found = head.boosted(train, dev.counts, **boosting_options(len(train.truth)))
    return {} if found is None else {"boosting": found}


def baseline_scores(
    description: Description,
    splits: Mapping[str, Labelled],
    fields: Sequence[FieldKind],
    class_weights: Any = None,
    folds: np.ndarray | None = None,
) -> dict[str, dict[str, Any]]:
    """Returns each simple model's score by the run's metric, under `dev` and any `test`.

    Args:
        description: Of the run's model.
        splits: `train`, `dev` and perhaps `test`, as they were read and packed with their labels.
        fields: Those that the model reads.
        class_weights: The run's, by column.
        folds: Each training example's fold, if dev is those examples again.
    """
    log.info("Scoring simple models, to compare with.")
    head, metric = description.target.head, description.objective.name
    if head.gives_vectors:
        return {name: _searches(head, splits[name], metric) for name in splits if name != "train"}
    shaped = {
        name: split._replace(examples=[description.shaped(e, "") for e in split.examples if fields])
        for name, split in splits.items()
    }
    return _Comparison(shaped, class_weights, folds).scores(fields, metric)


def _searches(head: Head, split: Labelled, metric: str) -> dict[str, Any]:
    found = tfidf_search(split.examples, truth := split.packed.truth()[0], head)
    if isinstance(split.packed, Encoded):
        found["encoder"] = head.metrics(truth, split.packed.means())
    return {name: metrics[metric] for name, metrics in found.items()}


class _Comparison:
    """Fits the head's simple classifiers or regressors to shaped examples, as the run was fitted.

    They get its class weights, its calibration and thresholds, and its folds. Those on TF-IDF read
    the tokens, and the words of text fields. Boosting reads `summaries` of the fields.
    """

    def __init__(self, splits: Mapping[str, Labelled], class_weights: Any, folds: Any) -> None:
        self._splits, self._class_weights, train = splits, class_weights, splits["train"].packed
        assert train.target
        self._head, self._per_node = train.target.head, train.target.per_node
        self._truth = {name: split.packed.truth()[0] for name, split in splits.items()}
        self._rows = {name: np.flatnonzero(x.packed.truth()[1]) for name, x in splits.items()}
        # For each fit, the rows that it learns from, and those of dev that it answers.
        self._fits = [(self._rows["train"], self._rows["dev"])]
        if folds is not None:
            rows = self._rows["train"]
            folds = (folds.repeat(train.longest) if self._per_node else folds)[rows]
            self._fits = [(rows[folds != fold], rows[folds == fold]) for fold in np.unique(folds)]

    def scores(self, fields: Sequence[FieldKind], metric: str) -> dict[str, dict[str, Any]]:
        """Returns each model's score, by split."""
        head, scored = self._head, [name for name in self._splits if name != "train"]
        truth = np.concatenate([self._truth[name][self._rows[name]] for name in scored])
        is_dev = np.arange(len(truth)) < len(self._rows["dev"])
        outputs = self._outputs(fields)
        for name in outputs.keys() & {"tfidf", "boosting", "encoder"} if head.labels else ():
            every = DevOutputs(outputs[name], np.zeros((len(truth), 1)), truth, np.ones(len(truth)))
            dev = every.rows(is_dev)._replace(weights=self._weights(truth[is_dev]))
            logits = Calibration.fitted(dev, metric == "macro_f1").logits(every)
            outputs[name] = to_probabilities(logits, head.exclusive)
            outputs[name][is_dev] = out_of_fold(dev, metric == "macro_f1")
        return {
            split: {name: head.metrics(truth[at], x[at])[metric] for name, x in outputs.items()}
            for split, at in zip(scored, (is_dev, ~is_dev), strict=False)
        }

    def _outputs(self, fields: Sequence[FieldKind]) -> Outputs:
        """Returns each model's outputs for dev's labels and then for test's."""
        from scipy import sparse

        head, splits = self._head, self._splits
        columns = {word: i for i, word in enumerate(_words(splits["train"].packed))}
        bags = {name: _bags(split.packed, columns) for name, split in splits.items()}
        nodes = {name: nodes_of(split.examples, fields) for name, split in splits.items() if fields}
        has_text = bool(nodes and nodes["train"].is_word.any())
        for name, own in nodes.items() if has_text else ():
            words = own.terms[:, own.is_word]
            words = self._by_label(words if self._per_node else own.totals(words), name).tocsr()
            words.data = 1 + np.log(words.data)
            bags[name] = sparse.hstack([bags[name], words] if any(columns) else [words], "csr")
        outputs = self._fitted(head.baselines, lambda name, at: bags[name][at], MOST_EXAMPLES)
        if nodes:
            if not (has_text or any(columns)):
                outputs.pop("tfidf", None)
            tables = {
                name: self._by_label(summaries(own, nodes["train"], self._per_node), name)
                for name, own in nodes.items()
            }
            boost = functools.partial(_boosted, head)
            outputs |= self._fitted(boost, lambda name, at: tables[name][at], _MOST_BOOSTED)
        encoded = {name: x.packed for name, x in splits.items() if isinstance(x.packed, Encoded)}
        if encoded:
            probe = functools.partial(_probed, head)
            outputs |= self._fitted(probe, lambda name, at: encoded[name].pooled(at), MOST_EXAMPLES)
        return outputs

    def _by_label(self, rows: Any, split: str) -> Any:
        """Puts a pair's two rows side by side."""
        return rows if self._per_node else rows.reshape((self._splits[split].packed.size, -1))

    def _weights(self, truth: np.ndarray) -> np.ndarray:
        weights = np.ones(len(truth)) if self._class_weights is None else self._class_weights[truth]
        return weights / (weights.mean() or 1)

    def _fitted(
        self,
        fit: Callable[[Counted, Counted], Outputs],
        inputs: Callable[[str, np.ndarray], Any],
        most: int,
    ) -> Outputs:
        """Fits to at most `most` labels. `inputs` gives the features of some rows of a split.

        In folds, a dev row is answered by the fit that left it out, and test by the median of all.
        """
        from scipy import sparse

        test = [inputs("test", self._rows["test"])] if "test" in self._splits else []
        on_dev, on_test = [], []
        for learned, held in self._fits:
            learned = np.random.default_rng(0).permutation(learned)[:most]
            truth = self._truth["train"][learned]
            train = Counted(inputs("train", learned), truth, self._weights(truth))
            asked, truth = [inputs("dev", held), *test], self._truth["dev"][held]
            rows = sparse.vstack(asked, "csr") if sparse.issparse(asked[0]) else np.vstack(asked)
            # Test's rows come with the weight 0, and without their own labels.
            weights = np.pad(self._weights(truth), (0, rows.shape[0] - len(held)))
            found = fit(train, Counted(rows, truth[np.arange(len(weights)) % len(held)], weights))
            on_dev.append({name: output[: len(held)] for name, output in found.items()})
            on_test.append({name: output[len(held) :] for name, output in found.items()})
        order = np.argsort(np.concatenate([held for _, held in self._fits]))
        return {
            name: np.vstack(
                [
                    np.vstack([each[name] for each in on_dev])[order],
                    np.median([each[name] for each in on_test], 0),
                ]
            )
            for name in on_dev[0]
        }


def _words(packed: Packed) -> list[str]:
    """Its strings or, where most of those are the nodes' fields, only its tokens."""
    return list(packed.counted("tokens") if packed.layout.fields else dict.fromkeys(packed.strings))
