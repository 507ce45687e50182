"""A whole batch of trees or DAGs as one flat graph."""

from typing import Any, NamedTuple

import tensorflow as tf


class Graph(NamedTuple):
    """Nodes and edges, all int32. States flow along each edge from `child` to `parent`."""

    rows: tf.Tensor  # [nodes] each node's row in the input table
    levels: tf.Tensor  # [nodes] at least 0, and higher at an edge's parent than at its child
    child: tf.Tensor  # [edges]
    parent: tf.Tensor  # [edges]
    edge_rows: tf.Tensor  # [edges] each edge's row in the edge table

    def reversed(self) -> "Graph":
        """Turns every edge round, for a top-down pass."""
        levels = tf.reduce_max(self.levels) - self.levels
        return self._replace(levels=levels, child=self.parent, parent=self.child)


def on_host() -> Any:
    """A scope for small integer ops, each of which would cost a GPU a launch and two copies."""
    return tf.device("/device:CPU:0")


def take(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """`tf.gather` on the first axis, as a single op."""
    return tf.raw_ops.Gather(params=values, indices=indices)


def where_true(flags: tf.Tensor) -> tf.Tensor:
    """The indices at which a vector is true."""
    return tf.cast(tf.reshape(tf.where(flags), [-1]), tf.int32)


def stable_order(keys: tf.Tensor) -> tf.Tensor:
    """The indices that sort `keys`; `top_k` promises to keep ties in order."""
    return tf.math.top_k(-keys, tf.size(keys)).indices
