"""A model's own batches: in a new order for each epoch, or as large as prediction allows."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.data.handover import untuned
from tf_mtree.data.packing import Packed
from tf_mtree.data.sizes import NODE_BUDGET, by_size, runs_of
from tf_mtree.data.spool import Spool


class Epochs(keras.callbacks.Callback):
    """Training batches whose order depends on the model's `order_seed` and its steps so far alone.

    That is what lets a run resume to the same numbers. Pass `dataset` to `fit`, and this among
    the callbacks. Examples too large for `max_nodes` in a full batch go in smaller ones of their
    own, so that every epoch has as many steps, which Keras counts on.

    Args:
        packed: The examples.
        batch_size: How many a step takes.
        max_nodes: The most that a batch's examples times its largest tree may be.
        shuffle: Without it, the examples keep their order.
        padded: For `tf.distribute`. Padding costs more than a small tree does, so other batches
            have it only for labels on nodes, or when they are streamed.
    """

    def __init__(
        self,
        packed: Packed | Spool,
        batch_size: int,
        max_nodes: int,
        shuffle: bool,
        padded: bool = False,
    ) -> None:
        super().__init__()
        if batch_size < 1:
            raise ValueError(f"`batch_size` must be at least 1. Received: batch_size={batch_size}")
        self._shuffle, self._batch_size, self._size = shuffle, batch_size, packed.size
        self._spooled = isinstance(packed, Spool)
        self._groups = packed.groups
        self._run = packed.target.head.group_run if packed.target else 1
        self._usual = packed.longest * batch_size <= (max_nodes or np.inf)
        large = np.flatnonzero(~self._usual).astype("int32")
        self._large = [large[g] for g in by_size(packed.longest[large], max_nodes, batch_size)]
        with tf.device("CPU"):
            self._order, self._bounds = map(tf.Variable, self._arranged(None))
        self.steps = self._bounds.shape[0] - 1

        @tf.autograph.experimental.do_not_convert
        def batch(step: tf.Tensor) -> Any:
            start, end = tf.unstack(tf.gather(self._bounds, [step, step + 1]))
            indices = tf.gather(self._order, tf.range(start, end))
            if isinstance(packed, Spool):
                return packed.batch(indices)
            return packed.batch(indices, padded or bool(packed.target and packed.target.per_node))

        # Keras makes two iterators an epoch and reads one. `shuffle(1)` keeps the order, but puts
        # off building the map's function, which takes as long as three steps, until it is read.
        lazy = tf.data.Dataset.range(self.steps).map(batch).shuffle(1, seed=0)
        self.dataset = untuned(lazy.prefetch(2))

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        # Not `epoch`, which starts anew with each call of `fit`.
        passes = round(int(self.model.optimizer.iterations.numpy()) / self.steps)
        seed = self.model.order_seed * 100_003 + passes + 1 if self._shuffle else None
        for variable, values in zip((self._order, self._bounds), self._arranged(seed), strict=True):
            variable.assign(values)

    def _arranged(self, seed: int | None) -> tuple[np.ndarray, np.ndarray]:
        """The examples in order, and where each batch starts."""
        order = np.arange(self._size, dtype="int32")
        if seed is not None:
            if self._spooled:  # `shuffle` would hold a tensor for each example.
                np.random.default_rng(seed).shuffle(order)
            else:
                shuffled = tf.data.Dataset.from_tensor_slices(order).shuffle(self._size, seed)
                order = next(iter(shuffled.batch(self._size))).numpy()
            if self._groups is not None:
                runs = runs_of(order, self._groups, self._run, self._batch_size)
                places = np.random.default_rng(seed).permutation(len(runs))
                order = np.concatenate([runs[i] for i in np.argsort(places)])
        order, size = order[self._usual[order]], self._batch_size
        batches = [order[i : i + size] for i in range(0, len(order), size)] + self._large
        if self._large and seed is not None:
            batches = [batches[i] for i in np.random.default_rng(seed).permutation(len(batches))]
        return np.concatenate(batches), np.cumsum([0, *map(len, batches)], dtype="int32")


def grouped(packed: Packed) -> tf.data.Dataset:
    """Batches of like size for `evaluate`."""
    groups = by_size(packed.longest, NODE_BUDGET)
    indices = tf.RaggedTensor.from_row_lengths(np.concatenate(groups), list(map(len, groups)))
    gather = tf.autograph.experimental.do_not_convert(lambda step: packed.batch(indices[step]))
    return tf.data.Dataset.range(len(groups)).map(gather).prefetch(2)


def one_pass(data: tf.data.Dataset, steps: int | None) -> tf.data.Dataset:
    """All of the batches if they are known to end, and else an epoch's."""
    return data if data.cardinality() > 0 else data.take(steps or -1)
