"""Takes a built-in LSTM cell over a batch in the fused CPU kernel, and says when that is right."""

import functools
import os
from collections.abc import Callable
from typing import Any

import joblib
import keras
import tensorflow as tf

from tf_mtree import cells
from tf_mtree.engine.loop.gradients import custom_gradient
from tf_mtree.engine.loop.sweep import Tensors
from tf_mtree.layers import tracing
from tf_mtree.layers.batch import Batch
from tf_mtree.layers.loop import has_gpu

# By exact type, since a subclass may change any equation. The values are names in `equations`.
_COVERED = {
    cells.ChildSumCell: "CHILD_SUM",
    cells.AdditiveCell: "CHILD_SUM",
    cells.MultiplicativeCell: "MULTIPLICATIVE",
    cells.NaryLSTMCell: "NARY",
}
_EQUATIONS = {"message", "update", "project", "edge_table", "send_kernel", "receive_kernel"}
_UNSAVEABLE = (
    "The function was traced with tf-mtree's fused kernel, which is a Python op. "
    'Give the tree layer use_fused="auto", and trace the function again.'
)


def obstacle(cell: cells.Cell, has_initial_state: bool = False) -> str:
    """Why the kernel cannot stand in for the loop; empty if it can."""
    if type(cell) not in _COVERED:
        names = ", ".join(kind.__name__ for kind in _COVERED)
        return f"it has the equations of {names}, and not of {type(cell).__name__}"
    if replaced := _EQUATIONS & vars(cell).keys():
        return f"the cell's `{min(replaced)}` has been replaced"
    defaults = (keras.activations.tanh, keras.activations.sigmoid)
    if (cell.activation, cell.recurrent_activation) != defaults:
        return "it has only the default activations, tanh and sigmoid"
    if getattr(cell, "saturation", 0):
        return "it has no `saturation`"
    if cell.compute_dtype != "float32":
        return f"it computes in float32, and the cell in {cell.compute_dtype}"
    if os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("0", ""):
        return "NUMBA_DISABLE_JIT is set"
    return "it takes no `initial_state`" if has_initial_state else ""


def is_chosen(use_fused: bool | str, cell: cells.Cell, has_initial_state: bool = False) -> bool:
    """Whether this call takes the kernel. A call that is being exported never does."""
    if not use_fused:
        return False
    reason = obstacle(cell, has_initial_state)
    if use_fused == "auto":
        return not reason and not has_gpu() and tracing.is_running() and not tracing.is_saving()
    if reason:
        raise ValueError(f'The fused kernel cannot be used: {reason}. Pass use_fused="auto".')
    return not tracing.is_saving()


# Unlike `os`, it knows a container's quota. It reads files for that, so it is asked once.
_allowed_cores = functools.cache(joblib.cpu_count)


def cores() -> int:
    """The cores that this process may use, or the threads that TensorFlow is held to."""
    held = tf.config.threading.get_intra_op_parallelism_threads()
    return held or int(os.environ.get("TF_NUM_INTRAOP_THREADS") or 0) or _allowed_cores()


def _weights(cell: Any, features: tf.Tensor | None) -> list[Any]:
    """In the order of `kernel.Weights`."""
    if isinstance(cell, cells.NaryLSTMCell):
        return [cell.kernel, cell.bias, cell.recurrent_kernel]
    weights = [cell.kernel, cell.bias, cell.forget_kernel, cell.forget_bias]
    weights += [cell.recurrent_kernel, cell.forget_recurrent_kernel]
    if isinstance(cell, cells.MultiplicativeCell):
        weights.append(cell.relation_embeddings if features is None else features)
        weights += [cell.relation_kernel, cell.child_kernel, cell.message_kernel]
    return weights


def _call(function: Callable[..., Any], arguments: tuple[Any, ...], dtypes: list[Any]) -> Tensors:
    """`function` on the nested tensors' own memory, as an op that is pruned if nothing needs it."""
    structure = tf.nest.map_structure(lambda _: None, arguments)
    counts = [None if part is None else len(part) for part in structure]

    def flat_function(*arrays: Any) -> Any:
        left = iter(arrays)
        return function(*([next(left) for _ in range(n)] if n else next(left) for n in counts))

    return tf.numpy_function(flat_function, tf.nest.flatten(arguments), dtypes, stateful=False)


def run_fused(
    cell: cells.Cell, batch: Batch, wanted: Tensors, training: bool, pools: bool = False
) -> Tensors:
    """What `Loop` returns. Outside training, a gradient costs a second forward pass.

    With `pools`, the wanted nodes are the roots, and each row ends with its tree's maximum.
    """
    # Imported here, because it loads Numba and the compiled code.
    from tf_mtree.engine.kernel import equations
    from tf_mtree.engine.kernel.kernel import Kernel
    from tf_mtree.engine.kernel.plan import Plan

    tracing.forbid_saving(_UNSAVEABLE)
    kernel = Kernel(getattr(equations, _COVERED[type(cell)]), cell.units, cores(), pools)
    graph = batch.graph
    indices = [batch.tree, graph.rows, graph.child, graph.parent, graph.edge_rows]
    mask = tf.zeros([0, 0]) if batch.mask is None else batch.mask
    # Equal vectors, as from a frozen stock embedding, are merged unless each needs its gradient.
    compare = batch.share and batch.own_rows and not tracing.is_trained(batch.table)

    def forward(table: tf.Tensor, weights: Tensors, compare: bool, keep: bool) -> Tensors:
        dtypes = [tf.float32] * 2 + [tf.float32, *[tf.int32] * len(Plan._fields)] * keep
        options: Any = {
            "share": batch.share and (compare or not batch.own_rows),
            "compare": compare,
        }
        arguments = (indices, wanted, table, mask, weights)
        return _call(functools.partial(kernel.forward, **options, training=keep), arguments, dtypes)

    def backward(tape: Tensors, of_states: Tensors, table: tf.Tensor, weights: Tensors) -> Tensors:
        arguments, dtypes = (tape, wanted, of_states, mask, weights), [tf.float32] * len(weights)
        d_x, d_forget, *found = _call(kernel.backward, arguments, dtypes + dtypes[:2])
        rest = (d_x, d_forget, Plan(*tape[1:]).used, tf.shape(table)[0], weights)
        found[:0] = tf.nest.flatten(_call(kernel.input_gradient, rest, [tf.float32]))
        return [_shaped(g, x.shape) for g, x in zip(found, (table, *weights), strict=True)]

    @custom_gradient
    def run(table: tf.Tensor, *rest: tf.Tensor) -> tuple[Tensors, Callable[..., Any]]:
        weights = list(rest)
        h, c, *kept = forward(table, weights, compare, training)

        def gradient(*of_states: Any) -> Tensors:
            given = [
                tf.zeros_like(state) if g is None else tf.convert_to_tensor(g)
                for state, g in zip((h, c), of_states, strict=True)
            ]
            found = backward(
                kept or forward(table, weights, compare, True)[2:], given, table, weights
            )
            if compare and tf.inside_function():  # A tape outside the function may yet ask.
                found[0] = backward(
                    forward(table, weights, False, True)[2:], given, table, weights
                )[0]
            return found

        return [_shaped(state, [None, cell.units * (1 + pools)]) for state in (h, c)], gradient

    return run(batch.table, *map(tf.convert_to_tensor, _weights(cell, batch.edge_features)))


def _shaped(tensor: tf.Tensor, shape: Any) -> tf.Tensor:
    tensor.set_shape(shape)
    return tensor
