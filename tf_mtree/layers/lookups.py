"""Finds the table and the ids behind vectors that an embedding in front of the layer gave.

The layer can then read each distinct word once, as if it owned the embedding. The padded vectors
are never made unless something else needs them, and equal subtrees are known by their ids.
"""

from typing import Any

import tensorflow as tf

from tf_mtree.layers import tracing


def looked_up(vectors: Any) -> tuple[tf.Tensor, tf.Tensor] | None:
    """The `[words, size]` table and the `[batch, nodes]` ids, if `vectors` can be passed over."""
    if not tf.is_symbolic_tensor(vectors) or not tracing.is_running():
        return None
    op = vectors.op
    while op.type in ("Identity", "EnsureShape") and not op.control_inputs:
        op = op.inputs[0].op
    if op.type != "GatherV2" or op.get_attr("batch_dims"):
        return None
    table, ids, axis = op.inputs
    is_rows = (table.shape.rank, ids.shape.rank, tf.get_static_value(axis)) == (2, 2, 0)
    is_whole = is_rows and table.shape[1] is not None
    return (table, ids) if is_whole and not tracing.may_need_gradient(vectors) else None
