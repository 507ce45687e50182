"""Runs a pass in the fused CPU kernel, and says when that is right."""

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
from tf_mtree.engine.kernel.ops import call, shaped
from tf_mtree.engine.loop.gradients import custom_gradient
from tf_mtree.engine.loop.sweep import Tensors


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
    if has_initial_state:
        return "it takes no `initial_state`"
    return arithmetic_obstacle(cell.compute_dtype)


def arithmetic_obstacle(dtype: str) -> str:
    """Why no kernel can compute in this type here; empty if they can."""
    if dtype != "float32":
        return f"it computes in float32, and the layer in {dtype}"
    is_disabled = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("0", "")
    return "NUMBA_DISABLE_JIT is set" if is_disabled else ""


def checked_choice(use_fused: bool | str) -> bool | str:
    """Returns a layer's `use_fused`, unless that is none of its three values."""
    if use_fused not in ("auto", True, False):
        raise ValueError(f'`use_fused` must be "auto", True or False. Received: {use_fused!r}')
    return use_fused


def is_chosen(
    use_fused: bool | str, cell: Any, has_initial_state: bool = False, training: bool = False
) -> bool:
    """Whether this call takes the kernel. One that may be saved for inference never does."""
    return bool(use_fused) and is_wanted(use_fused, obstacle(cell, has_initial_state), training)


def is_wanted(use_fused: bool | str, reason: str, training: bool) -> bool:
    """`is_chosen` for any of the kernels. `reason` says why it cannot run, or is empty."""
    if not use_fused:
        return False
    mode = modes.current()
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

    kernel = Kernel(getattr(equations, cell.fused_equations), cell.units, cores(), pools)
    graph = batch.graph
    indices = [batch.forest.nodes.tree, graph.rows, graph.child, graph.parent, graph.edge_rows]
    mask = tf.zeros([0, 0]) if batch.mask is None else batch.mask
    # Equal vectors, as from an embedding in front, are merged. A gradient needs them apart.
    compare = batch.share and batch.own_rows and not training

    def forward(table: tf.Tensor, weights: Tensors, compare: bool, keep: bool) -> Tensors:
        of_plan, share = [tf.int32] * len(Plan._fields), batch.share and not batch.own_rows
        plan = functools.partial(kernel.plan, share=share or compare, compare=compare)
        run = functools.partial(kernel.forward, training=keep)
        dtypes = [tf.float32] * 2 + [tf.float32, *of_plan] * keep
        if batch.own_rows and not compare:
            given = (indices, weights, table)
            planned = batch.planned(f"shards, pools={pools}", lambda: call(plan, given, of_plan))
            return call(run, (planned, wanted, table, mask, weights), dtypes)

        def plan_and_run(indices: Any, wanted: Any, table: Any, mask: Any, weights: Any) -> Any:
            return run(plan(indices, weights, table), wanted, table, mask, weights)

        return call(plan_and_run, (indices, wanted, table, mask, weights), dtypes)

    def backward(tape: Tensors, of_states: Tensors, table: tf.Tensor, weights: Tensors) -> Tensors:
        arguments, dtypes = (tape, wanted, of_states, mask, weights), [tf.float32] * len(weights)
        d_x, d_forget, *found = call(kernel.backward, arguments, dtypes + dtypes[:2])
        rest = (d_x, d_forget, Plan(*tape[1:]).used, tf.shape(table)[0], weights)
        found[:0] = tf.nest.flatten(call(kernel.input_gradient, rest, [tf.float32]))
        return [shaped(g, x.shape) for g, x in zip(found, (table, *weights), strict=True)]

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

        return [shaped(state, [None, cell.units * (1 + pools)]) for state in (h, c)], gradient

    return run(batch.table, *map(tf.convert_to_tensor, cell.fused_weights(batch.edge_features)))
