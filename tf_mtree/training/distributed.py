"""Training on several devices or workers.

Keras' `fit` takes no ragged input under a strategy, fails under the multi-worker one, and
weights replicas equally even when the last batch splits unevenly. This loop does none of that.
"""

import os
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tf_mtree.callbacks.merging import with_recipe
from tf_mtree.engine.modes import step_function
from tf_mtree.errors import InputError
from tf_mtree.model.loss import replica_loss
from tf_mtree.model.pacing import callback_list
from tf_mtree.model.tree_model import TreeModel
from tf_mtree.model.weighting import with_class_weights
from tf_mtree.tasks.job import STRATEGIES


def make_strategy(name: str) -> tf.distribute.Strategy:
    """Returns the strategy that `--distribute` names. Call it before TensorFlow runs any op."""
    if name not in STRATEGIES:
        raise InputError(f"there is no strategy {name!r}. Use {' or '.join(STRATEGIES)}.")
    if name == "mirrored":
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        return tf.distribute.MirroredStrategy([device.name for device in devices])
    if not os.environ.get("TF_CONFIG"):
        raise InputError("multi-worker needs the cluster. Set TF_CONFIG on every worker.")
    try:
        return tf.distribute.MultiWorkerMirroredStrategy()
    except (ValueError, KeyError) as error:
        raise InputError(f"it describes no cluster ({error}). Mend it.", "TF_CONFIG") from None


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    """Whether this is the one process that writes."""
    return bool(strategy.extended.should_checkpoint)


class DistributedFit:
    """Trains a compiled model, built under `strategy.scope()`, on global batches.

    Each step equals one device's step on the same global batch, however that splits. The loss is
    the model's `compute_loss`, which is written as for one device. Only a loss that compares the
    examples of a batch differs, since it compares those of each replica.

    Args:
        model: A compiled model with one output.
        strategy: A mirrored or multi-worker strategy.
    """

    def __init__(self, model: keras.Model, strategy: tf.distribute.Strategy) -> None:
        self._model, self._strategy = model, strategy
        with strategy.scope():
            if not model.optimizer.built:
                model.optimizer.build(model.trainable_weights)
        self._step = step_function(self._global_step)

    def fit(
        self,
        dataset: tf.data.Dataset,
        epochs: int = 1,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        initial_epoch: int = 0,
    ) -> keras.callbacks.History:
        """Repeats `epoch`, and tells the callbacks when training and each epoch begin and end."""
        model, callbacks = self._model, callback_list(callbacks)
        if not isinstance(model, TreeModel):
            return self._fit(dataset, range(initial_epoch, epochs), callbacks)
        dataset = with_class_weights(model, dataset)
        with with_recipe(model, callbacks, dataset) as callbacks:
            return self._fit(dataset, range(initial_epoch, epochs), callbacks)

    def epoch(self, dataset: tf.data.Dataset) -> float:
        """Makes one pass over `(batch, labels)` or `(batch, labels, weights)`; returns the loss.

        Every worker must pass the same dataset, with the same seed if it shuffles.
        """
        is_own = isinstance(model := self._model, TreeModel)
        return self._epoch(with_class_weights(model, dataset) if is_own else dataset)

    def _fit(self, dataset: tf.data.Dataset, epochs: range, callbacks: list[Any]) -> Any:
        model, logs, steps = self._model, {}, int(dataset.cardinality())
        params = {"epochs": epochs.stop, "steps": steps if steps > 0 else None, "verbose": 0}
        told = keras.callbacks.CallbackList(callbacks, add_history=True, model=model, **params)
        model.stop_training = False
        told.on_train_begin()
        for epoch in epochs:
            told.on_epoch_begin(epoch)
            told.on_epoch_end(epoch, logs := {"loss": self._epoch(dataset)})
            if model.stop_training:
                break
        told.on_train_end(logs)
        return model.history

    def _epoch(self, dataset: tf.data.Dataset) -> float:
        options = tf.data.Options()
        if dataset.options().experimental_distribute.auto_shard_policy.name == "AUTO":
            policy = tf.data.experimental.AutoShardPolicy.DATA
            options.experimental_distribute.auto_shard_policy = policy
        shared = self._strategy.experimental_distribute_dataset(dataset.with_options(options))
        step = self._step.get_concrete_function(shared.element_spec)  # One trace for all sizes.
        losses, sizes = np.transpose([step(batch) for batch in shared])
        return float(np.average(losses, weights=sizes))

    def _global_step(self, batch: Any) -> tf.Tensor:
        return self._strategy.reduce("SUM", self._strategy.run(self._replica_step, (batch,)), None)

    @tf.autograph.experimental.do_not_convert
    def _replica_step(self, batch: Any) -> tf.Tensor:
        """Takes a step, and returns this replica's part of the loss and of the batch's size."""
        model, (x, y, weights) = self._model, keras.utils.unpack_x_y_sample_weight(batch)
        with tf.GradientTape() as tape:
            if isinstance(model, TreeModel):
                loss, _ = model.loss_and_outputs(batch, training=True)
            else:
                loss = replica_loss(model, x, y, model(x, training=True), weights, training=True)
            scaled = model.optimizer.scale_loss(loss)
        gradients = tape.gradient(scaled, model.trainable_weights)
        model.optimizer.apply(gradients, model.trainable_weights)
        return tf.stack([loss, tf.cast(tf.shape(tf.nest.flatten(y)[0])[0], loss.dtype)])
