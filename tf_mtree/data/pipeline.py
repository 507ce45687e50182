"""The `tf.data` pipeline: shuffle, batch, prefetch."""

from collections.abc import Iterable

import tensorflow as tf

from tf_mtree.data.packing import Packed
from tf_mtree.data.targets import Labels, Targets
from tf_mtree.trees.tree import Example


def dataset(
    examples: Iterable[Example],
    labels: Labels | None = None,
    *,
    per_node: bool = False,
    batch_size: int = 32,
    max_nodes: int | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    padded: bool = False,
) -> tf.data.Dataset:
    """Returns batches of trees or pairs, ready for `fit`, `evaluate` and `predict`.

    A batch is a dict of `tokens`, `parents`, `relations` and `levels`, each `[batch, nodes]`,
    and `length`. Trees that have them add `features`, `edge_features`, and `extra_edges` with
    `extra_relations` and `extra_length`. A batch of pairs has two such dicts, `a` and `b`.

    >>> from tf_mtree import Tree
    >>> trees = [Tree(["Dogs", "bark"], [1, -1], label="pos"), Tree(["No"], [-1], label="neg")]
    >>> batch, classes = next(iter(dataset(trees, ["neg", "pos"])))
    >>> batch["levels"].to_list(), classes.numpy().tolist()
    ([[0, 1], [0]], [1, 0])

    Args:
        examples: `Tree`s or `Pair`s. They are read once, and kept in a compact form.
        labels: The class names, to get `(batch, class indices)`; `float`, to get
            `(batch, scores)`; or `None`, to get the batch alone.
        per_node: Take `node_labels`, giving `(batch, labels, weights)`. Those two are padded,
            and the weight is 0 for padding and for nodes without a label.
        batch_size: The examples in a batch; the last may have fewer.
        max_nodes: Splits a batch whose examples times its largest tree would exceed this, so
            that one huge tree does not inflate the padding of its neighbours.
        shuffle: Whether to take a new order in each epoch.
        seed: Makes those orders repeatable.
        padded: Give dense tensors in place of ragged ones. Keras handles them faster.

    Raises:
        InputError: An example's label is missing or unknown, or it is unlike the first example.
    """
    packed = Packed(examples, None if labels is None else Targets(labels, per_node))
    return _batches(packed, batch_size, max_nodes, shuffle, seed, padded)


def batches(
    packed: Packed,
    batch_size: int,
    max_nodes: int | None = None,
    shuffle: bool = False,
    seed: int | None = None,
) -> tf.data.Dataset:
    """A padded `dataset` of examples that are already packed, to be used as it is."""
    # There is nothing to tune here. `dataset` leaves it on for the stages that users add.
    options = tf.data.Options()
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return _batches(packed, batch_size, max_nodes, shuffle, seed, True).with_options(options)


def _batches(
    packed: Packed,
    batch_size: int,
    max_nodes: int | None,
    shuffle: bool,
    seed: int | None,
    padded: bool,
) -> tf.data.Dataset:
    if batch_size < 1:
        raise ValueError(f"`batch_size` must be at least 1. Received: batch_size={batch_size}")
    indices = tf.data.Dataset.range(packed.size, output_type=tf.int32)
    if shuffle:
        indices = indices.shuffle(packed.size, seed)
    indices = indices.batch(batch_size)
    if max_nodes is not None and batch_size * int(packed.longest.max()) > max_nodes:
        longest = tf.constant(packed.longest, tf.int64)

        def split(batch: tf.Tensor) -> tf.data.Dataset:
            fitting = tf.maximum(max_nodes // tf.reduce_max(tf.gather(longest, batch)), 1)
            return tf.data.Dataset.from_tensor_slices(batch).batch(fitting)

        indices = indices.flat_map(split)
    gather = tf.autograph.experimental.do_not_convert(lambda batch: packed.batch(batch, padded))
    return indices.map(gather).prefetch(2)
