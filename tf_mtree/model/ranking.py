"""A loss on the order of the scores within each group, for a model that is to pick the lowest."""

from typing import Any

import tensorflow as tf

_SHARPNESS = 5.0  # A score that is predicted twice another's then leaves little to learn.


def ranking_loss(scores: Any, logs: tf.Tensor, together: tf.Tensor, weights: Any) -> tf.Tensor:
    """Returns each example's mean logistic loss on its order to the others of its group.

    A pair weighs by what the wrong pick would cost: the difference of its scores, over the square
    root of their sum. Without that root, the few largest groups would be all that is learned.

    Args:
        scores: The true scores, none of them negative.
        logs: `[batch, 1]`, the logarithms of the predicted scores.
        together: `[batch, batch]`, the weight of each other example of a row's group.
        weights: The examples' weights.
    """
    scores, logs = tf.cast(tf.reshape(scores, [-1]), logs.dtype), logs[:, 0]
    weights = tf.broadcast_to(tf.cast(weights, logs.dtype), tf.shape(scores))
    # So that the unit of the scores does not matter.
    usual = tf.math.divide_no_nan(tf.reduce_sum(weights * scores**0.5), tf.reduce_sum(weights))
    differences, sums = scores[:, None] - scores, scores[:, None] + scores
    costs = tf.math.divide_no_nan(differences, usual * sums**0.5)
    losses = tf.abs(costs) * tf.nn.softplus(_SHARPNESS * tf.sign(costs) * (logs - logs[:, None]))
    return tf.reduce_sum(together * losses, 1) / tf.maximum(tf.reduce_sum(together, 1), 1)
