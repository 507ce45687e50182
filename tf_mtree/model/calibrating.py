"""Gathers what a model's `Blend` is fitted to, from batches or from packed examples."""

import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.data.joining import joined, padded_spec
from tf_mtree.data.packing import Packed
from tf_mtree.heads.calibration import Calibration, Evidence, out_of_fold
from tf_mtree.heads.linear import MOST_EXAMPLES


def _labels(model: Any, x: Any, y: tf.Tensor, weights: Any) -> tuple[tf.Tensor, tf.Tensor]:
    """A batch's labels and weights, flat, with one for each row of the model's answer."""
    head, rank = model.head, len(model.network.stages["answer"].shape)
    if model.is_at_nodes(y, weights):
        roots = tf.argmax(tf.equal(x["parents"], -1), 1)
        y, weights = (v if v is None else tf.gather(v, roots, batch_dims=1) for v in (y, weights))
    y = tf.reshape(head.columns_of(y, rank), [-1]) if head.exclusive else y
    return y, tf.ones(tf.shape(y)[:1]) if weights is None else tf.reshape(weights, [-1])


def _over(model: Any, name: str, step: Callable[[Any], Any], data: tf.data.Dataset) -> list[Any]:
    """For each batch: what `step` gives of the trees, the labels, and their weights."""

    def labelled_step(batch: Any) -> Any:
        x, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
        return step(x := model.as_read(x)), *_labels(model, x, y, weights)

    return list(model.runner(name, labelled_step).over(joined(data), padded_spec(data)))


def fit_bag(model: Any, train: tf.data.Dataset) -> None:
    """From batches that are spread over all of `train`, if it is long."""
    blend, size = model.network.blend, len(next(iter(train))[1])
    batches, most = int(train.cardinality()), math.ceil(MOST_EXAMPLES / size)
    if batches > most:
        share = tf.constant(most / batches, tf.float64)
        train = train.enumerate().filter(
            tf.autograph.experimental.do_not_convert(
                lambda i, _: tf.cast(i, tf.float64) * share % 1 < share
            )
        )
        train = train.map(tf.autograph.experimental.do_not_convert(lambda _, batch: batch))
    counted, truth, weights = zip(
        *_over(model, "counts", blend.count, train.take(most)), strict=True
    )
    blend.fit_bag(counted, np.concatenate(truth), np.concatenate(weights))


def _evidence(model: Any, shares: Any, scores: Any, truth: np.ndarray, weights: Any) -> Evidence:
    """Dev is weighed as training was, or calibration would undo the class weights."""
    by_class = 1 if model.class_weights is None else model.class_weights[truth]
    return Evidence(shares, scores, truth, weights * by_class, model.network.blend.usual_weight)


def _outputs(model: Any) -> Callable[[Any], tf.Tensor]:
    """The tree's probabilities and the bag's scores, side by side on the last axis."""

    def step(x: Any) -> tf.Tensor:
        shares = model.network.view("plain")(x, training=False)
        scores = model.network.blend.scores(x) if model.has_bag else tf.zeros_like(shares[..., :1])
        return tf.concat([shares, scores], -1)

    return step


def evidence_in(model: Any, data: tf.data.Dataset) -> Evidence:
    """From validation batches."""
    outputs, truth, weights = zip(*_over(model, "evidence", _outputs(model), data), strict=True)
    rows = np.concatenate([output.reshape(-1, output.shape[-1]) for output in outputs])
    parts = np.split(rows, [len(model.labels)], 1)
    return _evidence(model, parts[0], parts[1], np.concatenate(truth), np.concatenate(weights))


def evidence_of(model: Any, dev: Packed) -> Evidence:
    """From packed examples, in their order."""
    rows = model.runner("packed evidence", _outputs(model)).rows(dev, model.network.per_node)
    parts, (truth, given) = np.split(rows, [len(model.labels)], 1), dev.truth()
    weights = given * (1.0 if dev.sample_weight is None else dev.sample_weight)
    return _evidence(model, parts[0], parts[1], truth, weights)


def calibrate(model: Any, dev: Evidence) -> None:
    """Fits the `Blend` to all of dev, unless training has diverged."""
    if np.isfinite(dev.probabilities).all():
        model.network.blend.calibrate(Calibration.fitted(dev, model.network.blend.thresholds))


def held_out_outputs(model: Any, dev: Packed) -> np.ndarray:
    """The model's rows for dev, each from a calibration that has not seen it."""
    if (blend := model.network.blend) is None:
        return model.outputs_of(dev)
    return out_of_fold(evidence_of(model, dev), blend.thresholds)
