"""How many steps Keras takes in one call. Many are faster, but hide batches from callbacks."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.callbacks.base import Periodic

# Keras spends about a millisecond in Python on each call, which a small batch's step would feel.
STEPS_PER_EXECUTION = 32
_HOOKS = [f"on_{kind}batch_{when}" for kind in ("", "train_", "test_") for when in ("begin", "end")]


def _watches_batches(callback: keras.callbacks.Callback) -> bool:
    """Whether a callback overrides a batch hook, in its class or as `LambdaCallback` does."""
    # Keras' own checkpoint has the hook, but uses it only to save by steps. A subclass may do more.
    if type(callback) is keras.callbacks.ModelCheckpoint:
        return callback.save_freq != "epoch"
    return not isinstance(callback, Periodic) and any(
        getattr(getattr(callback, hook), "__func__", None)
        is not getattr(keras.callbacks.Callback, hook)
        for hook in _HOOKS
    )


@contextlib.contextmanager
def paced(model: keras.Model, callbacks: Sequence[Any], *counts: int | None) -> Iterator[None]:
    """Makes the model take one step a call, if more would hide batches or overshoot a count.

    A `steps_per_execution` of the user's own choice holds against callbacks, as it does in Keras.
    """
    usual = model.steps_per_execution
    is_watched = usual == STEPS_PER_EXECUTION and any(map(_watches_batches, callbacks))
    if is_watched or any(count % usual for count in counts if count):
        model.steps_per_execution = 1
    try:
        yield
    finally:
        model.steps_per_execution = usual


def unpacking_in_graph(model: keras.Model, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Wraps Keras' train or test function so that a single step unpacks its batch in the graph.

    Keras does that for several steps. For one it takes the batch through Python, which is slow
    for a dozen tensors, and traces the step again for other widths.
    """
    one_step = tf.function(lambda batch: function(iter([batch.get_value()])), autograph=False)

    def step(batches: Any) -> Any:
        if model.steps_per_execution > 1:
            return function(batches)
        if model.run_eagerly or not isinstance(batches, tf.data.Iterator):
            return function(iter([next(batches)]))
        if not (batch := batches.get_next_as_optional()).has_value():
            raise StopIteration
        return one_step(batch)

    return step


def callback_list(callbacks: Any) -> list[keras.callbacks.Callback]:
    """Returns a list, given nothing, one callback, several, or a `CallbackList`."""
    if isinstance(callbacks, keras.callbacks.CallbackList):
        return list(callbacks.callbacks)
    return keras.tree.flatten(callbacks) if callbacks else []
