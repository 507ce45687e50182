"""A head's loss as a Keras loss."""

from typing import Any

import keras
import tensorflow as tf

from tf_mtree.heads.base import Head, full_precision


class HeadLoss(keras.losses.Loss):
    """It is not stored, since the head is.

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

    def within_groups(self, y_true: Any, y_pred: Any, groups: tf.Tensor, weights: Any) -> tf.Tensor:
        """The batch's mean of the head's `group_loss`, scaled for replicas as Keras' loss is."""
        together = tf.equal(groups[:, None], groups) & (groups >= 0)
        together = tf.linalg.set_diag(together, tf.zeros_like(groups, tf.bool))
        together = tf.cast(together, y_pred.dtype)
        weights = 1.0 if weights is None else tf.cast(tf.reshape(weights, [-1]), y_pred.dtype)
        losses = weights * self.head.group_loss(y_true, y_pred, together * weights)
        replicas = tf.distribute.get_strategy().num_replicas_in_sync
        count = tf.cast(tf.size(losses) * replicas, losses.dtype)
        return tf.reduce_sum(losses) / tf.maximum(count, 1)  # A replica may get no example.
