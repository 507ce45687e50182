"""Counts the subtree patterns of trees and DAGs, as the Weisfeiler-Lehman kernel does.

A node's pattern of depth 0 is its label. That of the next depth joins its own with those of its
neighbours, above and below it, and with the relations to them. So none depends on the root.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tf_mtree.engine.forest import Forest
from tf_mtree.engine.graph import on_host, take, where_true
from tf_mtree.layers.field_cells import Cells

_Entries = tuple[tf.Tensor, tf.Tensor, float]  # Hashes, the node of each, and their weight.

_PRIME = 2**31 - 1
# By depth. A deeper pattern is rarer, and so is one of a label that says more.
_OF_TOKENS, _OF_RECORDS = (1.0, 1.0, 0.7), (1.0, 0.7)


def count_patterns(
    trees: Mapping[str, Any], buckets: int, categories: Sequence[str], numbers: Sequence[str]
) -> tuple[tf.Tensor, ...]:
    """Returns a batch's patterns, and the sum over each tree of each field in `numbers`.

    The patterns are sparse: their trees, their buckets, and the square roots of their counts.
    """
    with on_host():
        names = [name for name in ("relations", "extra_relations") if trees.get(name) is not None]
        forest = Forest.of({**trees, **{name: _hashed(trees[name]) for name in names}})
        tokens, nodes = _hashed(forest.field("tokens")), forest.nodes
        entries = list(_by_depth(forest, tokens, _OF_TOKENS))
        values = tf.zeros([forest.size, 0], tf.float64)
        if categories or numbers:
            terms, records, values = _of_fields(forest, Cells.of(trees), categories, numbers)
            entries += [terms, *_by_depth(forest, _joined(tokens, records), _OF_RECORDS)]
        keys = [
            tf.cast(take(nodes.tree, node), tf.int64) * buckets + hashes % buckets
            for hashes, node, _ in entries
        ]
        squares = [tf.fill(tf.shape(node), weight**2) for _, node, weight in entries]
        keys, key = tf.unique(tf.concat(keys, 0))
        counts = tf.math.unsorted_segment_sum(tf.concat(squares, 0), key, tf.size(keys))
        sums = tf.math.unsorted_segment_sum(values, nodes.tree, nodes.count)
        return keys // buckets, keys % buckets, tf.sqrt(counts), sums


def _hashed(texts: Any) -> Any:
    return tf.strings.to_hash_bucket_fast(texts, _PRIME)


def _joined(first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Hashes two hashes. The square lets a sum of such hashes tell which went with which."""
    return tf.square((first * 1_000_003 + second + 1) % _PRIME) % _PRIME


def _by_depth(forest: Forest, labels: tf.Tensor, weights: Sequence[float]) -> Iterator[_Entries]:
    """Yields every node's pattern of each depth that has a weight."""
    relations = tf.tile(tf.cast(forest.relations(_PRIME)[1], tf.int64), [2])
    ends = [forest.child, forest.parent]
    near, far = tf.concat(ends, 0), tf.concat(ends[::-1], 0)
    for depth, weight in enumerate(weights):
        if depth:
            heard = _joined(take(labels, far), relations)
            labels = _joined(labels, tf.math.unsorted_segment_sum(heard, near, forest.size))
        yield labels, tf.range(forest.size), weight


def _of_fields(
    forest: Forest, cells: Cells, categories: Sequence[str], numbers: Sequence[str]
) -> tuple[_Entries, tf.Tensor, tf.Tensor]:
    """Returns entries for the fields one by one, a hash of each node's together, and its numbers.

    A number counts by its rough size. Fractions stay out of the hash, or few nodes would be alike.
    """

    def places(names: Sequence[str]) -> tf.Tensor:
        return tf.equal(cells.names[:, None], tf.constant(list(names), tf.string))

    named, columns = where_true(tf.reduce_any(places(categories), 1)), places(numbers)
    measured, found = cells.numbers(tf.reduce_any(columns, 1))
    found = tf.clip_by_value(found, -1e100, 1e100)
    steps = tf.floor(2 / np.log(2) * tf.math.log(tf.maximum(tf.abs(found), 1e-100)))
    steps = tf.cast(2 * steps, tf.int64) + tf.cast(found < 0, tf.int64)
    sizes = _joined(_hashed(take(cells.names, measured)), steps)
    hashes = tf.concat([_hashed(take(cells.lines, named)), sizes], 0)
    is_whole = tf.concat([tf.ones_like(named, tf.bool), tf.equal(found, tf.floor(found))], 0)
    values = found[:, None] * tf.cast(take(columns, measured), tf.float64)
    values = tf.pad(values, [[tf.size(named), 0], [0, 0]])

    item, record = cells.in_records(tf.concat([named, measured], 0))
    own = forest.nodes.flatten(cells.record, "fields")

    def by_node(rows: tf.Tensor) -> tf.Tensor:
        return take(tf.math.unsorted_segment_sum(take(rows, item), record, cells.records), own)

    terms = tf.RaggedTensor.from_value_rowids(
        take(hashes, item), record, cells.records, validate=False
    )
    terms = tf.gather(terms, own)
    records = by_node(hashes * tf.cast(is_whole, tf.int64))
    return (terms.values, terms.value_rowids(), 1.0), records, by_node(values)
