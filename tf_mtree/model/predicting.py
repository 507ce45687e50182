"""Prediction that keeps every core busy: one batch is read and looked up while another runs."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import tensorflow as tf

from tf_mtree.data.compact import Compact
from tf_mtree.data.joining import joined, padded_spec
from tf_mtree.data.layout import Layout
from tf_mtree.data.packing import Packed
from tf_mtree.data.sizes import NODE_BUDGET, by_size
from tf_mtree.layers.tracing import call_flat, step_function

_AT_ONCE = 3  # Each needs its own memory.


class Overlapped:
    """Runs `step` on batches of one layout, several at a time."""

    def __init__(self, step: Callable[[Any], Any]) -> None:
        self._step, self._function = step, step_function(step)
        self._traced: dict[str, Any] = {}
        self._compact: dict[Layout, tuple[Compact, Any]] = {}

    def over(
        self, items: Iterable[Any], spec: Any, batch: Callable[[Any], Any] = lambda x: x
    ) -> Iterator[Any]:
        """Yields the step's results on `batch(item)`, in order and as arrays."""
        if (key := repr(spec)) not in self._traced:
            self._traced[key] = self._function.get_concrete_function(spec)

        def run(item: Any) -> Any:
            return tf.nest.map_structure(lambda x: x.numpy(), self._traced[key](batch(item)))

        return _in_threads(run, items)

    def _over_groups(self, packed: Packed, groups: list[np.ndarray]) -> Iterator[np.ndarray]:
        if packed.layout not in self._compact:
            form = Compact(packed.layout)
            traced = step_function(lambda *arguments: self._step(form.batch(arguments)))
            self._compact[packed.layout] = form, traced.get_concrete_function(*form.specs())
        compact, function = self._compact[packed.layout]

        def run(group: np.ndarray) -> np.ndarray:
            return call_flat(function, compact.arguments(packed, group)).numpy()

        return _in_threads(run, groups) if len(groups) > 1 else map(run, groups)

    def joined_rows(self, data: tf.data.Dataset) -> np.ndarray:
        """The step's output for a dataset, whose labels it passes over."""
        spec = padded_spec(data)
        if isinstance(spec, tuple):
            return np.concatenate(list(self.over(joined(data), spec[0], lambda batch: batch[0])))
        return np.concatenate(list(self.over(joined(data), spec)))

    def rows(self, packed: Packed, per_node: bool = False, callbacks: Any = None) -> np.ndarray:
        """The step's output in the examples' order: a row for each or, `per_node`, each node."""
        groups = by_size(packed.longest, NODE_BUDGET)
        outputs = self._over_groups(packed, groups)
        outputs = outputs if callbacks is None else _announced(outputs, len(groups), callbacks)
        sizes, rows = packed.longest, None
        for group, output in zip(groups, outputs, strict=True):
            if rows is None:
                count = sizes.sum() if per_node else packed.size
                rows = np.empty((count, *output.shape[1 + per_node :]), output.dtype)
            if per_node:  # Only single trees have answers at their nodes.
                steps = np.arange(output.shape[1])
                real = steps < sizes[group, None]
                rows[(packed.starts["length"][group, None] + steps)[real]] = output[real]
            else:
                rows[group] = output
        assert rows is not None
        return rows


def _in_threads(run: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """`map`, a few items ahead."""
    pending: deque[Future[Any]] = deque()
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        for item in items:
            pending.append(pool.submit(run, item))
            if len(pending) > _AT_ONCE:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


def _announced(outputs: Iterator[Any], steps: int, callbacks: Any) -> Iterator[Any]:
    """Tells a Keras `CallbackList` of each batch, as `predict` does."""
    callbacks.set_params({"verbose": 0, "epochs": 1, "steps": steps})
    callbacks.on_predict_begin()
    for step in range(steps):
        callbacks.on_predict_batch_begin(step)
        callbacks.on_predict_batch_end(step, {"outputs": (output := next(outputs))})
        yield output
    callbacks.on_predict_end()
