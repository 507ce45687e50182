"""Training on several devices or workers.

Keras' `fit` takes no ragged input under a strategy, fails under the multi-worker one, and
weights replicas equally even when the last batch splits unevenly. This loop does none of that.
"""

import os
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.data.layout import GROUPS
from tf_mtree.errors import InputError
from tf_mtree.layers.tracing import step_function
from tf_mtree.model.loss import HeadLoss
from tf_mtree.model.pacing import callback_list
from tf_mtree.model.recipe import recipe_callbacks
from tf_mtree.model.tree_model import TreeModel
from tf_mtree.tasks.job import STRATEGIES


def make_strategy(name: str) -> tf.distribute.Strategy:
    """Call it before TensorFlow has run any op."""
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

    Each step equals one device's step on the same global batch, however that splits.

    Args:
        model: Compiled with an optimizer and one loss.
        strategy: A mirrored or multi-worker strategy.
    """

    def __init__(self, model: keras.Model, strategy: tf.distribute.Strategy) -> None:
        self._model, self._strategy = model, strategy
        self._loss = keras.losses.get(model.loss)
        with strategy.scope():
            if not model.optimizer.built:
                model.optimizer.build(model.trainable_weights)
        self._step = step_function(self._global_step, reduce_retracing=True)

    def fit(
        self,
        dataset: tf.data.Dataset,
        epochs: int = 1,
        callbacks: Sequence[keras.callbacks.Callback] = (),
        initial_epoch: int = 0,
    ) -> keras.callbacks.History:
        """Repeats `epoch`, and tells the callbacks when training and each epoch begin and end."""
        model, logs, callbacks = self._model, {}, callback_list(callbacks)
        if isinstance(model, TreeModel):
            dataset = model.weighted(dataset)
            callbacks = recipe_callbacks(model, dataset, None, callbacks, epochs)
        told = keras.callbacks.CallbackList(
            callbacks, add_history=True, model=model, epochs=epochs, steps=None, verbose=0
        )
        model.stop_training = False
        told.on_train_begin()
        for epoch in range(initial_epoch, epochs):
            told.on_epoch_begin(epoch)
            told.on_epoch_end(epoch, logs := {"loss": self._epoch(dataset)})
            if model.stop_training:
                break
        told.on_train_end(logs)
        return model.history

    def epoch(self, dataset: tf.data.Dataset) -> float:
        """Makes one pass over `(batch, labels)` or `(batch, labels, weights)`; returns the loss.

        Every worker must pass the same dataset, with the same seed if it shuffles.
        """
        model = self._model
        return self._epoch(model.weighted(dataset) if isinstance(model, TreeModel) else dataset)

    def _epoch(self, dataset: tf.data.Dataset) -> float:
        options = tf.data.Options()
        if dataset.options().experimental_distribute.auto_shard_policy.name == "AUTO":
            policy = tf.data.experimental.AutoShardPolicy.DATA
            options.experimental_distribute.auto_shard_policy = policy
        shared = self._strategy.experimental_distribute_dataset(dataset.with_options(options))
        losses = [float(self._step(batch)) for batch in shared]
        return sum(losses) / len(losses)

    def _global_step(self, batch: Any) -> tf.Tensor:
        return self._strategy.reduce("SUM", self._strategy.run(self._replica_step, (batch,)), None)

    @tf.autograph.experimental.do_not_convert
    def _replica_step(self, batch: Any) -> tf.Tensor:
        model, replica = self._model, tf.distribute.get_replica_context()
        x, y, weights = keras.utils.unpack_x_y_sample_weight(batch)
        with tf.GradientTape() as tape:
            if isinstance(model, TreeModel):
                output, weights, _ = model.lesson(batch, training=True)
                y = tf.cast(y, self._loss.dtype) if isinstance(self._loss, HeadLoss) else y
            else:
                output = model(x, training=True)
            if output.dtype.size < 4:  # A scaled loss would overflow half precision.
                output = tf.cast(output, tf.float32)
            # A loss object's `call` gives the losses before their mean.
            losses = getattr(self._loss, "call", self._loss)(y, output)
            weights = tf.ones_like(losses) if weights is None else tf.cast(weights, losses.dtype)
            by_weight = getattr(self._loss, "reduction", "") == "mean_with_sample_weight"
            count = tf.reduce_sum(weights if by_weight else tf.ones_like(losses))
            total = replica.all_reduce("SUM", tf.stop_gradient(count))
            loss = tf.math.divide_no_nan(tf.reduce_sum(losses * weights), total)
            if isinstance(self._loss, HeadLoss) and GROUPS in x:
                loss += self._loss.within_groups(y, output, x[GROUPS], weights)
            loss += tf.cast(sum(model.losses) / replica.num_replicas_in_sync, loss.dtype)
            scaled = model.optimizer.scale_loss(loss)
        gradients = tape.gradient(scaled, model.trainable_weights)
        model.optimizer.apply(gradients, model.trainable_weights)
        return loss
