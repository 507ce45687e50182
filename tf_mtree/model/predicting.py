"""Runs a step of inference over many batches, a few at a time, to keep every core busy."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from tf_mtree.data.packing import Packed
from tf_mtree.data.sizes import NODE_BUDGET, by_size
from tf_mtree.engine.modes import step_function

_THREADS = 3  # Each batch in flight needs its own memory.


class Runner:
    """Traces `step` once for padded batches of any size, and runs it."""

    def __init__(self, step: Callable[[Any], Any]) -> None:
        self._function = step_function(step)
        self._traces: dict[str, Any] = {}

    def over(self, data: tf.data.Dataset) -> Iterator[Any]:
        """Yields the step's results for each of a dataset's batches, in order and as arrays."""
        data = data.map(_padded)
        spec = tf.nest.map_structure(
            lambda part: tf.TensorSpec([None, *part.shape[1:]], part.dtype), data.element_spec
        )
        return _in_threads(self._traced(spec), data)

    def rows(self, packed: Packed, per_node: bool = False, callbacks: Any = None) -> np.ndarray:
        """Returns the step's output in the examples' order, with a row for each example or node.

        `callbacks`, a Keras `CallbackList`, is told of each batch as it is by Keras' `predict`.
        """
        groups, step = by_size(packed.longest, NODE_BUDGET), self._traced(packed.layout.spec())

        def run(indices: np.ndarray) -> np.ndarray:
            with tf.device("CPU"):
                trees = packed.trees(tf.constant(indices))
            return step(trees)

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

    def _traced(self, spec: Any) -> Callable[[Any], Any]:
        if (key := repr(spec)) not in self._traces:
            self._traces[key] = self._function.get_concrete_function(spec)
        function = self._traces[key]
        return lambda batch: tf.nest.map_structure(lambda x: x.numpy(), function(batch))


@tf.autograph.experimental.do_not_convert
def _padded(*parts: Any) -> Any:
    """Pads a batch's ragged tensors, so that both forms of a batch share one trace."""
    return tf.nest.map_structure(
        lambda x: x.to_tensor() if isinstance(x, tf.RaggedTensor) else x,
        parts if len(parts) > 1 else parts[0],
    )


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
