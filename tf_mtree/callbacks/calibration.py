"""Calibrates a model's blend on validation data."""

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from tf_mtree.callbacks.base import Refit
from tf_mtree.callbacks.out_of_fold import own_fold_bag_scores, own_fold_outputs
from tf_mtree.data.packing import Packed
from tf_mtree.heads.calibration import DevOutputs


class Calibrate(Refit):
    """Fits the temperature, the bag's weight and the thresholds to the validation data.

    It does so in each epoch, before Keras scores that data.
    """

    def lacks(self) -> str | None:
        if self.model.network.blend is None:
            return "a model with the setting `calibrate`"
        return "`validation_data`, as a list or a dataset" if self.validation_data is None else None

    def refit(self) -> None:
        step = functools.partial(_uncalibrated, self.model)
        outputs, truth, weights = self.model.run_labelled("calibration", step, self.validation_data)
        rows = np.concatenate([output.reshape(-1, output.shape[-1]) for output in outputs])
        calibrate(self.model, _dev_outputs(self.model, rows, truth, weights))


def dev_outputs_of(model: Any, dev: Packed, bag_scores: np.ndarray | None = None) -> DevOutputs:
    """Returns the model's uncalibrated outputs for packed examples, in order, with the labels.

    Examples with folds get those of their own fold. `bag_scores` spares fitting their bags again.
    """
    if dev.folds is None:
        runner = model.runner("uncalibrated with bag", functools.partial(_uncalibrated, model))
        rows = runner.rows(dev, model.network.per_node)
    else:
        bag_scores = own_fold_bag_scores(model, dev) if bag_scores is None else bag_scores
        rows = np.hstack([own_fold_outputs(model, dev), bag_scores])
    truth, is_labelled = dev.truth()
    weights = is_labelled * (1.0 if dev.sample_weight is None else dev.sample_weight)
    return _dev_outputs(model, rows, truth, weights)


def calibrate(model: Any, dev: DevOutputs) -> None:
    """Fits the model's `Blend` to all of `dev`, unless training has diverged."""
    if np.isfinite(dev.probabilities).all():
        model.network.blend.calibrate(dev)


def _uncalibrated(model: Any, trees: Any) -> tf.Tensor:
    """Returns the tree's own answers and the bag's scores, side by side on the last axis."""
    shares = model.network.view("uncalibrated")(trees, training=False)
    scores = model.network.blend.scores(trees) if model.has_bag else tf.zeros_like(shares[..., :1])
    return tf.concat([shares, tf.cast(scores, shares.dtype)], -1)


def _dev_outputs(model: Any, rows: np.ndarray, truth: np.ndarray, weights: Any) -> DevOutputs:
    shares, scores = np.split(rows, [model.network.stages["uncalibrated"].shape[-1]], 1)
    # Dev is weighed as training was, or calibration would undo the class weights.
    by_class = 1 if model.class_weights is None else model.class_weights[truth]
    return DevOutputs(shares, scores, truth, weights * by_class, model.network.blend.usual_weight)
