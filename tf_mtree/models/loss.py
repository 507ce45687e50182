"""A head's loss as a Keras loss."""

from typing import Any

import keras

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
