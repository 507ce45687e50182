"""Takes a built-in LSTM cell over a batch in the fused CPU kernel, and says when that is right."""

import functools
import os
from collections.abc import Callable
from typing import Any

import joblib
import keras
import tensorflow as tf

from tf_mtree.engine import modes
from tf_mtree.engine.batch import Batch
from tf_mtree.engine.cell import declared, replaced_equations
from tf_mtree.engine.graph import enclosing_functions
from tf_mtree.engine.loop.gradients import custom_gradient
from tf_mtree.engine.loop.sweep import Tensors

_UNSAVEABLE = (
    "The function was traced with tf-mtree's fused kernel, which is a Python op. Export with "
    '`tf_mtree.export`, or give the tree layer use_fused="auto" and trace the function again, '
    "outside a training or prediction step."
)


def obstacle(cell: Any, has_initial_state: bool = False) -> str:
    """Why the kernel cannot stand in for the loop; empty if it can.

    A cell that it covers has `fused_equations`, a name in `equations`, and `fused_weights`.
    """
    if not declared(cell, "fused_equations"):
        return f"it has the equations of four built-in LSTM cells, and not of {type(cell).__name__}"
    if replaced := replaced_equations(cell):
        return f"the cell's `{min(replaced)}` has been replaced"
    defaults = (keras.activations.tanh, keras.activations.sigmoid)
    if (cell.activation, cell.recurrent_activation) != defaults:
        return "it has only the default activations, tanh and sigmoid"
    if cell.saturation:
        return "it has no `saturation`"
    if cell.compute_dtype != "float32":
        return f"it computes in float32, and the cell in {cell.compute_dtype}"
    if os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("0", ""):
        return "NUMBA_DISABLE_JIT is set"
    return "it takes no `initial_state`" if has_initial_state else ""


def is_chosen(
    use_fused: bool | str, cell: Any, has_initial_state: bool = False, training: bool = False
) -> bool:
    """Whether this call takes the kernel. One that may be saved for inference never does."""
    if not use_fused:
        return False
    reason, mode = obstacle(cell, has_initial_state), modes.current()
    if use_fused == "auto":
        return not reason and not modes.has_gpu() and mode is modes.Mode.STEP
    if reason:
        raise ValueError(f'The fused kernel cannot be used: {reason}. Pass use_fused="auto".')
    return mode is modes.Mode.STEP or (mode is modes.Mode.UNKNOWN and training)


# Unlike `os`, it knows a container's quota. It reads files for that, so it is asked once.
_allowed_cores = functools.cache(joblib.cpu_count)


def cores() -> int:
    """The cores that this process may use, or the threads that TensorFlow is held to."""
    held = tf.config.threading.get_intra_op_parallelism_threads()
    return held or int(os.environ.get("TF_NUM_INTRAOP_THREADS") or 0) or _allowed_cores()


def _call(function: Callable[..., Any], arguments: tuple[Any, ...], dtypes: list[Any]) -> Tensors:
    """`function` on the nested tensors' own memory, as an op that is pruned if nothing needs it."""
    structure = tf.nest.map_structure(lambda _: None, arguments)
    counts = [None if part is None else len(part) for part in structure]

    def flat_function(*arrays: Any) -> Any:
        left = iter(arrays)
        return function(*([next(left) for _ in range(n)] if n else next(left) for n in counts))

    return tf.numpy_function(flat_function, tf.nest.flatten(arguments), dtypes, stateful=False)


def run_fused(
    cell: Any, batch: Batch, wanted: Tensors, training: bool, pools: bool = False
) -> Tensors:
    """What `Loop` returns. Outside training, a gradient costs a second forward pass.

    With `pools`, the wanted nodes are the roots, and each row ends with its tree's maximum.
    """
    # Imported here, because it loads Numba and the compiled code.
    from tf_mtree.engine.kernel import equations
    from tf_mtree.engine.kernel.kernel import Kernel
    from tf_mtree.engine.kernel.plan import Plan

    for function in enclosing_functions():
        function.mark_as_unsaveable(_UNSAVEABLE)
    kernel = Kernel(getattr(equations, cell.fused_equations), cell.units, cores(), pools)
    graph = batch.graph
    indices = [batch.forest.nodes.tree, graph.rows, graph.child, graph.parent, graph.edge_rows]
    mask = tf.zeros([0, 0]) if batch.mask is None else batch.mask
    # Equal vectors, as from an embedding in front, are merged. A gradient needs them apart.
    compare = batch.share and batch.own_rows and not training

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
            return backward(kept or forward(table, weights, False, True)[2:], given, table, weights)

        return [_shaped(state, [None, cell.units * (1 + pools)]) for state in (h, c)], gradient

    return run(batch.table, *map(tf.convert_to_tensor, cell.fused_weights(batch.edge_features)))


def _shaped(tensor: tf.Tensor, shape: Any) -> tf.Tensor:
    tensor.set_shape(shape)
    return tensor
