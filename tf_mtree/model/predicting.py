"""Runs a step of inference over many batches, a few at a time, to keep every core busy."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from tf_mtree.data.joining import joined, padded_spec
from tf_mtree.data.packing import Packed
from tf_mtree.data.sizes import NODE_BUDGET, by_size
from tf_mtree.engine.modes import step_function
from tf_mtree.model.compact import Compact

_THREADS = 3  # Each batch in flight needs its own memory.


class Runner:
    """Traces `step` once for padded batches of any size, and runs it."""

    def __init__(self, step: Callable[[Any], Any]) -> None:
        self._step = step
        self._traces: dict[Any, Any] = {}

    def over(self, data: tf.data.Dataset) -> Iterator[Any]:
        """Yields the step's results for a dataset as arrays, in order. It joins small batches."""
        if (key := repr(spec := padded_spec(data))) not in self._traces:
            self._traces[key] = step_function(self._step).get_concrete_function(spec)
        step = self._traces[key]
        return _in_threads(lambda batch: tf.nest.map_structure(_array, step(batch)), joined(data))

    def rows(self, packed: Packed, per_node: bool = False, callbacks: Any = None) -> np.ndarray:
        """Returns the step's output in the examples' order, with a row for each example or node.

        `callbacks`, a Keras `CallbackList`, is told of each batch as it is by Keras' `predict`.
        """
        groups, compact = by_size(packed.longest, NODE_BUDGET), Compact(packed.layout)
        if packed.layout not in self._traces:
            function = step_function(lambda *arguments: self._step(compact.batch(arguments)))
            self._traces[packed.layout] = function.get_concrete_function(*compact.specs())
        step = self._traces[packed.layout]

        def run(indices: np.ndarray) -> np.ndarray:
            return step(*compact.arguments(packed, indices)).numpy()

        outputs = _in_threads(run, groups) if len(groups) > 1 else map(run, groups)
        outputs = outputs if callbacks is None else _announced(outputs, len(groups), callbacks)
        sizes, rows = packed.longest, None
        for group, output in zip(groups, outputs, strict=True):
            if rows is None:
                count = sizes.sum() if per_node else packed.size
                rows = np.empty((count, *output.shape[1 + per_node :]), output.dtype)
            if per_node:  # Only single trees have answers at their nodes.
                nodes = np.arange(output.shape[1])
                real = nodes < sizes[group, None]
                rows[(packed.starts["length"][group, None] + nodes)[real]] = output[real]
            else:
                rows[group] = output
        assert rows is not None
        return rows


def _array(tensor: tf.Tensor) -> np.ndarray:
    return tensor.numpy()


def _in_threads(run: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """Yields what `map` would. `Executor.map` would read all of `items` into memory first."""
    pending: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(_THREADS) as pool:
        for item in items:
            pending.append(pool.submit(run, item))
            if len(pending) > _THREADS:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _announced(outputs: Iterator[Any], steps: int, callbacks: Any) -> Iterator[Any]:
    callbacks.set_params({"verbose": 0, "epochs": 1, "steps": steps})
    callbacks.on_predict_begin()
    for step in range(steps):
        callbacks.on_predict_batch_begin(step)
        callbacks.on_predict_batch_end(step, {"outputs": (output := next(outputs))})
        yield output
    callbacks.on_predict_end()
