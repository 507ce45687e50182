"""A linear model on a bag of words beside the tree, and the calibration that mixes the two."""

from collections.abc import Iterable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.engine.graph import on_host, take
from tf_mtree.layers.forest import Rows
from tf_mtree.models.linear import best_linear
from tf_mtree.models.spelling import pieces_of

_LINK_WEIGHT = 0.5
_FLOOR = 1e-12
_PRIOR = 1.0  # The pull towards the tree as it is, in dev examples. A small dev set needs one.


@keras.saving.register_keras_serializable("tf_mtree")
class Blend(keras.layers.Layer):
    """softmax(a · log(tree's probabilities) + b · bag's scores), with a = 1 and b = 0 at first.

    The bag holds a tree's words, their pieces, and each word with its parent's, hashed and
    weighted by TF-IDF. No weight is trained by gradient: `fit_bag` and `calibrate` set them.

    Args:
        buckets: How many features the bag has; 0 for no bag, which leaves a temperature.
    """

    def __init__(self, buckets: int, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs | {"dtype": "float32"})
        self.buckets = buckets
        self.supports_jit = False

    def build(self, probabilities_shape: Any, trees_shape: Any) -> None:
        def zeros(name: str, *shape: int) -> keras.Variable:
            return self.add_weight(shape, "zeros", trainable=False, name=name)

        self.mix, self.idf = zeros("mix", 2), zeros("idf", self.buckets)
        self.kernel = zeros("kernel", self.buckets, probabilities_shape[-1])
        self.bias = zeros("bias", probabilities_shape[-1])

    def call(self, probabilities: tf.Tensor, trees: Mapping[str, Any]) -> tf.Tensor:
        sharpness, weight = tf.unstack(tf.identity(self.mix))
        logits = tf.exp(sharpness) * tf.math.log(tf.cast(probabilities, tf.float32) + _FLOOR)
        if self.buckets:
            # The tree layer has checked the trees by now.
            with tf.control_dependencies([logits]):
                trees = tf.nest.map_structure(lambda x: x if x is None else tf.identity(x), trees)
            logits += tf.cond(
                weight > 0, lambda: weight * self._scores(trees), lambda: tf.zeros_like(logits)
            )
        return tf.nn.softmax(logits)

    def count(self, trees: Mapping[str, Any]) -> tuple[tf.Tensor, ...]:
        """The bags of a batch: each entry's example, bucket and damped count, and the examples."""
        keys, weights = [], []
        with on_host():
            for salt, side in enumerate(
                [trees] if "parents" in trees else [trees["a"], trees["b"]]
            ):
                nodes = Rows(side["parents"], side["length"], "length", least=1)
                words, word = tf.unique(nodes.flatten(side["tokens"], "tokens"))
                words = tf.strings.unicode_transcode(words, "UTF-8", "UTF-8")
                own = take(tf.strings.to_hash_bucket_fast(words, 2**31), word)
                pieces = pieces_of(words)
                pieces = pieces.with_values(tf.strings.to_hash_bucket_fast(pieces.values, 2**31))
                pieces = tf.gather(pieces, word)
                parents = nodes.flatten(side["parents"], "parents")
                above = take(own, tf.maximum(parents, 0) + take(nodes.starts, nodes.tree))
                links = (own * 1_000_003 + tf.where(parents < 0, tf.zeros_like(above), above)) // 7
                for hashes, tree, weight in (
                    (own, nodes.tree, 1.0),
                    (pieces.values + 1, take(nodes.tree, pieces.value_rowids()), 1.0),
                    (links, nodes.tree, _LINK_WEIGHT),
                ):
                    bucket = (hashes + 7919 * salt) % self.buckets
                    keys.append(tf.cast(tree, tf.int64) * self.buckets + bucket)
                    weights.append(tf.fill(tf.shape(bucket), weight))
            distinct, which, times = tf.unique_with_counts(tf.concat(keys, 0))
            weight = tf.math.unsorted_segment_max(tf.concat(weights, 0), which, tf.size(distinct))
            values = weight * (1 + tf.math.log(tf.cast(times, tf.float32)))
            return distinct // self.buckets, distinct % self.buckets, values, nodes.count

    def _scores(self, trees: Mapping[str, Any]) -> tf.Tensor:
        example, bucket, values, count = self.count(trees)
        values *= tf.gather(self.idf.value, bucket)
        terms = values[:, None] * tf.gather(self.kernel.value, bucket)
        squares = tf.math.unsorted_segment_sum(tf.square(values), example, count)
        sums = tf.math.unsorted_segment_sum(terms, example, count)
        return sums * tf.math.rsqrt(squares + _FLOOR)[:, None] + self.bias

    def bags(self, counted: Iterable[Any]) -> Any:
        """A sparse matrix of what `count` gave for some batches."""
        from scipy import sparse

        shaped = ((v, (e, b), (n, self.buckets)) for e, b, v, n in counted)
        return sparse.vstack([sparse.csr_matrix((v, at), shape) for v, at, shape in shaped], "csr")

    def fit_bag(self, train: Any, labels: np.ndarray, dev: Any, dev_labels: np.ndarray) -> Any:
        """Fits the linear model to `bags`, with its penalty chosen on dev; returns dev's scores."""
        found = best_linear(train, labels, dev, dev_labels, self.kernel.shape[1])
        self.idf.assign(found.idf)
        self.kernel.assign(found.kernel)
        self.bias.assign(found.bias)
        return found.dev_scores

    def calibrate(self, probabilities: np.ndarray, scores: Any, labels: np.ndarray) -> None:
        """Sets a and b to what makes these dev labels likeliest. `scores` are the bag's, or 0."""
        from scipy import optimize, special

        logs, rows = np.log(probabilities.astype("float64") + _FLOOR), np.arange(len(labels))

        def loss(mix: np.ndarray) -> float:
            logits = special.log_softmax(np.exp(mix[0]) * logs + mix[1] * scores, axis=1)
            return float(_PRIOR * (mix[0] ** 2 + 0.1 * mix[1] ** 2) - logits[rows, labels].sum())

        self.mix.assign(optimize.minimize(loss, [0.0, 0.0], bounds=[(-5, 5), (0, 50)]).x)

    def compute_output_spec(self, probabilities: Any, trees: Any) -> Any:
        return keras.KerasTensor(probabilities.shape, "float32")

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"buckets": self.buckets}
