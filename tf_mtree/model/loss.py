"""The loss of a batch, as `fit`, `evaluate` and `DistributedFit` all compute it."""

import inspect
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.heads.base import Head, full_precision
from tf_mtree.model.ranking import ranking_loss


class HeadLoss(keras.losses.Loss):
    """A head's loss as a Keras loss. It is not stored with a model, since the head is.

    Args:
        head: Gives the losses.
        at_nodes: Whether labels are on nodes, where padding has the weight 0 and must not count.
    """

    def __init__(self, head: Head, at_nodes: bool) -> None:
        reduction = "mean_with_sample_weight" if at_nodes else "sum_over_batch_size"
        dtype = "float64" if head.dtype == "float64" else full_precision()
        super().__init__(name="loss", reduction=reduction, dtype=dtype)
        self.head = head

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return self.head.loss(y_true, y_pred)

    def within_groups(
        self, y_true: Any, y_pred: Any, groups: tf.Tensor, weights: Any, ranking: float = 0.0
    ) -> tf.Tensor:
        """Returns the batch's mean of the head's `group_loss`, plus so much `ranking_loss`."""
        together = tf.equal(groups[:, None], groups) & (groups >= 0)
        together = tf.linalg.set_diag(together, tf.zeros_like(groups, tf.bool))
        together = tf.cast(together, y_pred.dtype)
        weights = 1.0 if weights is None else tf.cast(tf.reshape(weights, [-1]), y_pred.dtype)
        losses = weights * self.head.group_loss(y_true, y_pred, together * weights)
        if ranking:
            losses += ranking * weights * ranking_loss(y_true, y_pred, together * weights, weights)
        count = tf.cast(tf.size(losses), losses.dtype)
        return tf.reduce_sum(losses) / tf.maximum(count, 1)  # A replica may get no example.


class _Ones(keras.losses.Loss):
    """Summed, it counts the labels under their mask and weights as any Keras loss does."""

    def call(self, y_true: Any, y_pred: Any) -> Any:
        return tf.ones_like(y_pred[..., 0] if len(y_pred.shape) > 1 else y_pred)


def label_count(loss: Any, y_pred: Any, weights: Any) -> tf.Tensor:
    """Returns the number by which a compiled `loss` divides a batch's sum to get its mean."""
    by_weight = getattr(loss, "reduction", None) == "mean_with_sample_weight"
    y_pred = tf.nest.flatten(y_pred)[0]
    ones = _Ones(name="count", reduction="sum")
    return tf.stop_gradient(ones(y_pred, y_pred, weights if by_weight else None))


def replica_loss(
    model: keras.Model, x: Any, y: Any, y_pred: Any, weights: Any, training: bool
) -> tf.Tensor:
    """Returns this replica's part of `model.compute_loss`. The parts sum to one device's loss.

    Under a strategy Keras divides its own terms by the number of replicas, however unevenly the
    batch has split, and leaves a subclass's terms whole. So `compute_loss` runs here as it does on
    one device, and all of it is weighed by this replica's share of the labels.
    """
    # Keras lets a subclass leave this argument out.
    takes_training = "training" in inspect.signature(model.compute_loss).parameters
    options = {"training": training} if takes_training else {}
    replica = tf.distribute.get_replica_context()
    if replica.num_replicas_in_sync == 1:
        return model.compute_loss(x, y, y_pred, weights, **options)
    with _as_only_replica(replica):
        loss = model.compute_loss(x, y, y_pred, weights, **options)
    if getattr(model.loss, "reduction", None) == "sum":  # Only the penalties would count twice.
        penalties = sum(tf.cast(tf.reduce_sum(penalty), loss.dtype) for penalty in model.losses)
        return loss - penalties * (1 - 1 / replica.num_replicas_in_sync)
    count = tf.cast(label_count(model.loss, y_pred, weights), loss.dtype)
    total = replica.all_reduce("SUM", count)
    share = tf.where(total > 0, count / total, 1 / replica.num_replicas_in_sync)
    return tf.math.multiply_no_nan(loss, share)  # The mean over an empty share may be NaN.


def _as_only_replica(replica: tf.distribute.ReplicaContext) -> tf.distribute.ReplicaContext:
    """Returns a context without a strategy, which reads this replica's copy of each weight."""
    devices = len(replica.strategy.extended.worker_devices)
    copy = int(tf.get_static_value(replica.replica_id_in_sync_group)) % devices
    with tf.Graph().as_default():  # No strategy is in force in a new graph.
        return tf.distribute.ReplicaContext(tf.distribute.get_strategy(), copy)
