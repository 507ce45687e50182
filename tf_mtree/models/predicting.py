"""Prediction that keeps every core busy.

One small batch is too little work to share between cores, but batches do not depend on one
another, so several run at once.
"""

import os
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.layers.tracing import step_function

_MOST_AT_ONCE = 4  # Each needs its own memory.


class Overlapped:
    """Maps `step` over a dataset's elements, several at a time, and yields results in order."""

    def __init__(self, step: Callable[[Any], Any]) -> None:
        # An element stays packed in its `Optional`, so that Python never walks its structure.
        self._function = step_function(lambda element: step(element.get_value()))

    def __call__(self, data: tf.data.Dataset) -> Iterator[Any]:
        workers, elements = min(_MOST_AT_ONCE, (os.cpu_count() or 1) + 1), iter(data)
        traced = self._function.get_concrete_function(tf.OptionalSpec(data.element_spec))
        pending: deque[Future[Any]] = deque()
        with ThreadPoolExecutor(workers) as pool:
            while (element := elements.get_next_as_optional()).has_value():
                pending.append(pool.submit(traced, element))
                if len(pending) > workers:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)


@keras.saving.register_keras_serializable("tf_mtree")
class TreeModel(keras.Model):
    """A Functional model whose `predict` overlaps the batches of a `tf.data.Dataset`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._overlapped = Overlapped(self.predict_step)

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        one_row_each = len(self.outputs) == 1 and None not in self.outputs[0].shape[1:]
        special = callbacks or steps or self.run_eagerly or tf.distribute.has_strategy()
        if special or not (one_row_each and isinstance(x, tf.data.Dataset)):
            return super().predict(x, batch_size, verbose, steps, callbacks)
        count = int(x.cardinality())
        level = 1 if verbose == "auto" else verbose
        bar = keras.utils.Progbar(count if count > 0 else None, verbose=level)
        outputs = []
        for output in self._overlapped(x):
            outputs.append(output.numpy())
            if verbose:
                bar.update(len(outputs))
        return np.concatenate(outputs)
