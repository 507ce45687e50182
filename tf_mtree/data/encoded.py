"""Packed examples whose `features` are a pretrained encoder's, and stay on disk."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from tf_mtree.data.layout import Layout
from tf_mtree.data.packing import Packed
from tf_mtree.formats.pretrained.text_encoder import TextEncoder
from tf_mtree.heads.target import Target
from tf_mtree.trees.tree import Example

_MOST_SAMPLED = 10_000


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)


class Encoded(Packed):
    """Its column `features` holds each node's row in `table`, which a batch then reads.

    The vectors of labelled examples join the cache, since those are likely to come again.
    """

    def __init__(
        self, examples: Iterable[Example], target: Target | None, layout: Layout, by: TextEncoder
    ) -> None:
        super().__init__(examples, target, replace(layout, features=None))
        tokens, lengths = self.columns["tokens"][:-1], self.counts["length"]
        trees = np.split(np.array(self.strings, object)[tokens], np.cumsum(lengths)[:-1])
        self.table = by.table((list(filter(None, tree)) for tree in trees), keep=bool(target))
        is_word = np.array(list(map(bool, self.strings)))[tokens]
        # Each earlier tree has one row more than words, for its mean.
        rows = np.cumsum(is_word) - 1 + np.repeat(np.arange(len(lengths)), lengths)
        self.columns["features"] = np.append(np.where(is_word, rows, -1), -1)
        self.layout, self._revision = replace(self.layout, features=self.table.size), by.revision

    def column(self, name: str, rows: Any = slice(None)) -> np.ndarray:
        values = super().column(name, rows)
        return self.table[values] if name == "features" else values

    def feature_sample(self) -> np.ndarray:
        rows = self.columns["features"][:-1]
        return self.table[np.random.default_rng(0).permutation(rows)[:_MOST_SAMPLED]]

    def arrays(self) -> list[np.ndarray]:
        # Not the vectors themselves, whose last bits depend on the device and the batch.
        return [*super().arrays(), np.frombuffer(self._revision.encode(), np.uint8)]

    def means(self, examples: Any = slice(None)) -> np.ndarray:
        """The unit vector of each tree's mean. A pair's two are side by side."""
        vectors = _unit(self.table[(self.table.starts[1:] - 1).reshape(self.size, -1)[examples]])
        return vectors.reshape(len(vectors), -1)

    def pooled(self, labels: np.ndarray) -> np.ndarray:
        """What a linear model reads for these of `truth`'s rows.

        A pair has its `means`, their distance and their product. A node has its own word's vector.
        Marked trees add the mean of each span.
        """
        if self.target and self.target.per_node:
            return _unit(self.table[self.columns["features"][labels]])
        spans = [self._span_means(span, labels) for span in range(self.layout.about)]
        if not self.layout.pair:
            return np.hstack([self.means(labels), *spans])
        a, b = np.split(self.means(labels), 2, 1)
        return np.hstack([a, b, abs(a - b), a * b, *spans])

    def _span_means(self, span: int, examples: np.ndarray) -> np.ndarray:
        """The unit vector of one span's mean in each tree. A pair's two are side by side."""
        nodes, starts = np.flatnonzero(self.columns["about"][:, span]), self.starts["length"]
        vectors = self.table[self.columns["features"][nodes]]
        sums = np.add.reduceat(vectors, np.searchsorted(nodes, starts))
        return _unit(sums).reshape(self.size, -1)[examples]

    def _side(self, trees: tf.Tensor, padded: bool) -> dict[str, Any]:
        def read(rows: tf.Tensor) -> tf.Tensor:
            vectors = tf.numpy_function(self.table.__getitem__, [rows], tf.float32, stateful=False)
            return tf.ensure_shape(vectors, [*rows.shape, self.table.size])

        side = super()._side(trees, padded)
        return side | {"features": tf.ragged.map_flat_values(read, side["features"])}
