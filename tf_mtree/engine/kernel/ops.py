"""Puts the kernels' Python functions into a TensorFlow graph."""

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tf_mtree.engine.graph import enclosing_functions
from tf_mtree.engine.loop.gradients import custom_gradient
from tf_mtree.engine.loop.sweep import Tensors

_UNSAVEABLE = (
    "The function was traced with tf-mtree's fused kernel, which is a Python op. Export with "
    '`tf_mtree.export`, or give the tree layer use_fused="auto" and trace the function again, '
    "outside a training or prediction step."
)


def call(function: Callable[..., Any], arguments: tuple[Any, ...], dtypes: list[Any]) -> Tensors:
    """`function` on the nested tensors' own memory, as an op that is pruned if nothing needs it."""
    for graph in enclosing_functions():
        graph.mark_as_unsaveable(_UNSAVEABLE)
    structure = tf.nest.map_structure(lambda _: None, arguments)
    counts = [None if part is None else len(part) for part in structure]

    def flat_function(*arrays: Any) -> Any:
        left = iter(arrays)
        return function(*([next(left) for _ in range(n)] if n else next(left) for n in counts))

    return tf.numpy_function(flat_function, tf.nest.flatten(arguments), dtypes, stateful=False)


def shaped(tensor: tf.Tensor, shape: Any) -> tf.Tensor:
    """Returns the result of a `call`, whose shape TensorFlow cannot infer, with this shape."""
    tensor.set_shape(shape)
    return tensor


def differentiable(kernel: Any, fixed: Tensors, floats: Tensors, size: int, keep: bool) -> Any:
    """Returns the matrix of `size` columns that a kernel makes, with its gradient by `floats`.

    `kernel.forward(fixed, floats, keep)` returns the matrix and, if it is to `keep` them, an array
    of floats and one of integers. `kernel.backward(fixed, floats, kept, gradient)` returns the
    gradients. Without `keep`, a gradient costs a second forward pass.
    """

    @custom_gradient
    def run(*given: tf.Tensor) -> tuple[tf.Tensor, Callable[..., Any]]:
        def forward(keep: bool) -> Tensors:
            function = functools.partial(kernel.forward, keep=keep)
            dtypes = [tf.float32, *[tf.float32, tf.int32] * keep]
            return tf.nest.flatten(call(function, (fixed, list(given)), dtypes))

        result, *kept = forward(keep)

        def gradient(of_result: Any) -> Tensors:
            rest = (kept or forward(True)[1:], tf.convert_to_tensor(of_result))
            found = call(kernel.backward, (fixed, list(given), *rest), [tf.float32] * len(given))
            return [shaped(g, x.shape) for g, x in zip(found, given, strict=True)]

        return shaped(result, [None, size]), gradient

    return run(*floats)
