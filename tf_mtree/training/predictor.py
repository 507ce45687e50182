"""Runs a model over packed examples, and turns its outputs into predictions and metrics."""

from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.data.packing import Packed
from tf_mtree.data.pipeline import batches
from tf_mtree.data.targets import label_name
from tf_mtree.errors import InputError
from tf_mtree.models.predicting import Overlapped
from tf_mtree.models.target import Target
from tf_mtree.tasks.metrics import class_metrics, score_metrics
from tf_mtree.tasks.task import Task
from tf_mtree.trees.tree import Example, Tree

_MAX_NODES = 65_536


def _number(value: np.float32) -> float:
    return float(str(value))  # The shortest decimal that gives the same float32.


class Predictor:
    """A model with its task and target."""

    def __init__(self, model: keras.Model, task: Task, target: Target) -> None:
        self.model, self.task, self.target = model, task, target
        self._steps = Overlapped(self._step)

    def outputs(self, packed: Packed, batch_size: int = 256) -> np.ndarray:
        """A row per example or, for a per-node model, per node."""
        return np.concatenate(list(self._steps(batches(packed, batch_size, _MAX_NODES))))

    def _step(self, element: Any) -> tf.Tensor:
        batch = element[0] if isinstance(element, tuple) else element
        output = self.model(batch, training=False)
        if self.target.per_node:
            return tf.boolean_mask(output[0], tf.sequence_mask(batch["length"]))
        return output

    def metrics(self, packed: Packed, outputs: np.ndarray, examples: Sequence[Example]) -> Any:
        """Scores `outputs` against the labels in `packed`."""
        truth, given = packed.truth()
        if not given.any():
            raise InputError("no node has a label, so there is nothing to score.")
        if self.target.labels is None:
            return score_metrics(truth[given], outputs[given, 0])
        groups = list(map(self.task.group, examples)) if self.task.group else None
        return class_metrics(truth[given], outputs[given], self.target.labels, groups)

    def predictions(
        self, packed: Packed, outputs: np.ndarray, examples: Sequence[Example]
    ) -> Iterator[dict[str, Any]]:
        """What `mtree predict` prints for each example."""
        labels = self.target.labels

        def answer(row: np.ndarray) -> Any:
            return _number(row[0]) if labels is None else labels[row.argmax()]

        parts = (
            np.split(outputs, np.cumsum(packed.longest)[:-1]) if self.target.per_node else outputs
        )
        for example, part in zip(examples, parts, strict=True):
            prediction: dict[str, Any] = {} if example.id is None else {"id": example.id}
            if self.target.per_node and isinstance(example, Tree):
                # Binarising puts its new nodes after those that the user gave.
                prediction["node_labels"] = [answer(row) for row in part[: len(example)]]
            elif labels is None:
                prediction["score"] = answer(part)
            else:
                shares = zip(map(label_name, labels), map(_number, part), strict=True)
                prediction |= {"label": answer(part), "probabilities": dict(shares)}
            yield prediction
