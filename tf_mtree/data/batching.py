"""Draws batches. An order gives each batch's indices, and `draw` gathers the examples at them."""

from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from tf_mtree.data.packing import Packed
from tf_mtree.data.sizes import NODE_BUDGET, by_size, runs_of
from tf_mtree.data.spool import Spool


def draw(
    examples: Packed | Spool,
    order: tf.data.Dataset,
    padded: bool = True,
    indices: Callable[[tf.Tensor], tf.Tensor] = tf.convert_to_tensor,
) -> tf.data.Dataset:
    """Returns a batch of `examples` for each item of `order`, at the `indices` of that item."""
    plain = tf.autograph.experimental.do_not_convert
    batches = order.map(plain(lambda item: examples.batch(indices(item), padded)))
    # Keras makes two iterators an epoch and reads one. `shuffle(1)` keeps the order, but puts off
    # building the map's function, which takes as long as three steps, until a batch is read.
    return batches.prefetch(2).shuffle(1, seed=0)


def dataset_order(
    examples: Packed, batch_size: int, max_nodes: int | None, shuffle: bool, seed: int | None
) -> tf.data.Dataset:
    """The order of `mt.dataset`: as given, or shuffled anew in each pass.

    A batch whose examples times its largest tree exceed `max_nodes` is split where it stands.
    """
    _require_positive(batch_size)
    order = tf.data.Dataset.range(examples.size, output_type=tf.int32)
    if shuffle and examples.groups is not None:
        mixed = np.random.default_rng(seed).permutation(examples.size).astype("int32")
        runs = _group_runs(examples, mixed, batch_size)
        order = _listed(runs).shuffle(len(runs), seed).unbatch()
        order = order.apply(tf.data.experimental.assert_cardinality(examples.size))
    elif shuffle:
        order = order.shuffle(examples.size, seed)
    order = order.batch(batch_size)
    if max_nodes is None or batch_size * int(examples.longest.max()) <= max_nodes:
        return order
    longest = tf.constant(examples.longest, tf.int64)

    def split(batch: tf.Tensor) -> tf.data.Dataset:
        fitting = tf.maximum(max_nodes // tf.reduce_max(tf.gather(longest, batch)), 1)
        return tf.data.Dataset.from_tensor_slices(batch).batch(fitting)

    return order.flat_map(split)


def size_order(examples: Packed) -> tf.data.Dataset:
    """Large batches of trees of like size, for scoring, where the order changes nothing."""
    return _listed(by_size(examples.longest, NODE_BUDGET))


class EpochBatches:
    """Training batches in an order that a seed alone decides, so that a run can resume.

    Examples that are too large for `max_nodes` in a full batch go in smaller batches of their
    own. So every order has as many steps, which Keras counts on.

    Args:
        examples: The training examples.
        batch_size: How many examples a step takes.
        max_nodes: The most that a batch's examples times its largest tree may be; 0 for no limit.
        padded: Pad every batch, as `tf.distribute` needs. Otherwise a batch is ragged, which is
            faster, unless it has labels on nodes or comes from a `Spool`.

    Attributes:
        dataset: The batches, in the examples' own order until `shuffle` is called.
        steps: How many batches it has.
    """

    def __init__(
        self, examples: Packed | Spool, batch_size: int, max_nodes: int = 0, padded: bool = False
    ) -> None:
        _require_positive(batch_size)
        self._examples, self._batch_size = examples, batch_size
        self._is_small = examples.longest * batch_size <= (max_nodes or np.inf)
        large = np.flatnonzero(~self._is_small).astype("int32")
        self._large = [large[at] for at in by_size(examples.longest[large], max_nodes, batch_size)]
        with tf.device("CPU"):
            self._indices, self._bounds = map(tf.Variable, self._arranged(None))
        self.steps = self._bounds.shape[0] - 1

        def indices(step: tf.Tensor) -> tf.Tensor:
            start, end = tf.unstack(tf.gather(self._bounds, [step, step + 1]))
            return tf.gather(self._indices, tf.range(start, end))

        padded |= isinstance(examples, Spool) or bool(examples.target and examples.target.per_node)
        # There is nothing to tune here, and trying delays each epoch.
        options = tf.data.Options()
        options.autotune.enabled = False
        options.experimental_optimization.apply_default_optimizations = False
        steps = tf.data.Dataset.range(self.steps)
        self.dataset = draw(examples, steps, padded, indices).with_options(options)

    def shuffle(self, seed: int) -> None:
        """Puts `dataset` in the order of this seed."""
        indices, bounds = self._arranged(seed)
        self._indices.assign(indices)
        self._bounds.assign(bounds)

    def _arranged(self, seed: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Returns the indices of all batches end to end, and where each batch starts."""
        order = np.arange(self._examples.size, dtype="int32")
        order = order if seed is None else self._shuffled(order, seed)
        order, size = order[self._is_small[order]], self._batch_size
        batches = [order[i : i + size] for i in range(0, len(order), size)] + self._large
        if self._large and seed is not None:
            batches = [batches[i] for i in np.random.default_rng(seed).permutation(len(batches))]
        return np.concatenate(batches), np.cumsum([0, *map(len, batches)], dtype="int32")

    def _shuffled(self, order: np.ndarray, seed: int) -> np.ndarray:
        """Stored runs resume by these very draws, so another generator would change them."""
        if isinstance(self._examples, Spool):  # `Dataset.shuffle` holds a tensor for each example.
            np.random.default_rng(seed).shuffle(order)
        else:
            shuffled = tf.data.Dataset.from_tensor_slices(order).shuffle(len(order), seed)
            order = next(iter(shuffled.batch(len(order)))).numpy()
        if self._examples.groups is None:
            return order
        runs = _group_runs(self._examples, order, self._batch_size)
        places = np.random.default_rng(seed).permutation(len(runs))
        return np.concatenate([runs[i] for i in np.argsort(places)])


def one_pass(data: tf.data.Dataset, steps: int | None) -> tf.data.Dataset:
    """Returns all of the batches if they are known to end, and else the first `steps`."""
    return data if data.cardinality() > 0 else data.take(steps or -1)


def _group_runs(examples: Packed | Spool, order: np.ndarray, batch_size: int) -> list[np.ndarray]:
    assert examples.target and examples.groups is not None
    return runs_of(order, examples.groups, examples.target.head.group_run, batch_size)


def _listed(rows: Sequence[np.ndarray]) -> tf.data.Dataset:
    ragged = tf.RaggedTensor.from_row_lengths(np.concatenate(rows), list(map(len, rows)))
    # The slices have a ragged spec until they have been through a `map`.
    return tf.data.Dataset.from_tensor_slices(ragged).map(tf.identity)


def _require_positive(batch_size: int) -> None:
    if batch_size < 1:
        raise ValueError(f"`batch_size` must be at least 1. Received: batch_size={batch_size}")
