"""Joins a model's `recipe_callbacks` and the user's into the list for one call of `fit`."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.callbacks.base import RecipeCallback
from tf_mtree.data.batching import one_pass


@contextlib.contextmanager
def with_recipe(
    model: Any, given: Sequence[Any], train: Any, validation: Any = None, steps: int | None = None
) -> Iterator[list[keras.callbacks.Callback]]:
    """Yields the model's callbacks and then the given ones, all of which have the data meanwhile.

    A given callback that is an instance of the class of one of the model's takes its place.

    Args:
        model: A `TreeModel`.
        given: The `callbacks` of `fit`.
        train: The training batches, with their weights.
        validation: The validation batches, if any.
        steps: How many batches an epoch has, if `train` goes on.
    """
    chosen: list[keras.callbacks.Callback] = []
    left = list(given)
    for own in model.recipe_callbacks if model.description else ():
        alike = [c for c in left if isinstance(c, type(own)) and isinstance(c, RecipeCallback)]
        chosen, left = chosen + (alike or [own]), [c for c in left if c not in alike]
    chosen += left
    readers = [callback for callback in chosen if isinstance(callback, RecipeCallback)]
    train = one_pass(train, steps) if isinstance(train, tf.data.Dataset) else None
    try:
        for callback in readers:
            callback.set_model(model)
            callback.set_data(
                train, validation if isinstance(validation, tf.data.Dataset) else None
            )
            if need := callback.lacks():
                if callback in given:
                    raise ValueError(f"{type(callback).__name__} needs {need}. Leave it out.")
                chosen.remove(callback)
        yield chosen
    finally:
        for callback in readers:  # The model keeps them, and should not keep its data alive.
            callback.set_data(None, None)
        if optimizer := model.own_optimizer():  # An interruption skips `Decay.on_train_end`.
            optimizer.decay_over(0)
