"""Compiles the two sweeps and joins them into one differentiable function."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tf_mtree.engine.loop.backward import Gradients, backward
from tf_mtree.engine.loop.buffers import CompiledBuffers, PlainBuffers
from tf_mtree.engine.loop.gradients import custom_gradient
from tf_mtree.engine.loop.schedule import PackedPlan, Plan
from tf_mtree.engine.loop.sweep import Equations, Operands, Sweep, Tensors, Trace


def _kernel_gradient(operand: tf.Tensor, of_product: tf.Tensor, rows: slice) -> tf.Tensor:
    left, right = (tf.reshape(x[rows], [-1, x.shape[-1]]) for x in (operand, of_product))
    return tf.matmul(left, right, transpose_a=True)


def dense(results: Tensors, gradients: Sequence[Any]) -> Tensors:
    """What a custom gradient is given for its results, as tensors whose rows have their shape."""
    return [
        tf.ensure_shape(
            tf.zeros_like(result) if gradient is None else tf.convert_to_tensor(gradient),
            [None, *result.shape[1:]],
        )
        for result, gradient in zip(results, gradients, strict=True)
    ]


class Runner:
    """Runs one cell's equations over any plan."""

    def __init__(self, equations: Equations, xla: bool) -> None:
        self.equations = equations
        self._xla = xla
        self._functions: dict[Any, Any] = {}

    def __call__(self, operands: Operands, plan: Plan, training: bool) -> Tensors:
        """Returns every node's state in the plan's order, `[capacity, ...]` each.

        Outside training no trace is kept, and a gradient costs a second forward sweep.
        """
        packed_plan = PackedPlan.of(plan)

        @custom_gradient
        def run(*flat: tf.Tensor) -> tuple[Tensors, Callable[..., Any]]:
            given = tf.nest.pack_sequence_as(operands, [tf.stop_gradient(x) for x in flat])
            result, kept = self._forward(given, packed_plan, training)

            def gradient(*of_result: tf.Tensor) -> list[tf.Tensor | None]:
                of_states = dense(result, of_result)
                return self.gradients(
                    given, plan, of_states, packed_plan, kept if training else None
                )

            return result, gradient

        return run(*tf.nest.flatten(operands))

    def gradients(
        self,
        operands: Operands,
        plan: Plan,
        of_states: Tensors,
        packed_plan: PackedPlan,
        trace: Trace | None = None,
    ) -> list[tf.Tensor | None]:
        """Those of the flattened operands. Without a `trace`, it first sweeps forwards for one."""
        trace = trace or self._forward(operands, packed_plan, True)[1]
        found: Gradients = self._traced("backward", backward)(
            operands, packed_plan, trace, of_states
        )
        every, inner = slice(plan.size), slice(plan.leaves, plan.size)
        send = [_kernel_gradient(trace.visible[0], g, every) for g in found.visible]
        receive = [_kernel_gradient(trace.summed[0], g, inner) for g in found.product]
        masks = [None] * len(operands.mask)
        return [*found.inputs, *found.edges, *found.weights, *send, *receive, *masks]

    def _forward(
        self, operands: Operands, packed_plan: PackedPlan, keep: bool
    ) -> tuple[Tensors, Trace]:
        sweep = self._traced(("forward", keep), Sweep.forward, keep)
        # Without these, a tape would also try to differentiate the loop itself.
        undropped, trace = tf.nest.map_structure(tf.stop_gradient, sweep(operands, packed_plan))
        states = len(self.equations.state_shapes)
        return [*undropped, *trace.visible[len(undropped) : states]], trace

    def _traced(self, name: Any, method: Callable[..., Any], *constants: Any) -> Callable[..., Any]:
        """`method` of a `Sweep`, traced once for any number of rows."""
        buffers = CompiledBuffers() if self._xla else PlainBuffers()

        def sweep(operands: Operands, packed_plan: PackedPlan, *rest: Any) -> Any:
            return method(
                Sweep(self.equations, buffers, operands, packed_plan.plan()), *rest, *constants
            )

        def call(operands: Operands, *rest: Any) -> Any:
            def loose(x: tf.Tensor) -> tf.TensorSpec:
                return tf.TensorSpec([None, *x.shape[1:]] if x.shape.rank else [], x.dtype)

            fixed = {
                field: [tf.TensorSpec(x.shape, x.dtype) for x in getattr(operands, field)]
                for field in ("weights", "send", "receive")
            }
            specs = tf.nest.map_structure(loose, (operands, *rest))
            specs = (specs[0]._replace(**fixed), *specs[1:])
            key = (name, repr(specs))
            if key not in self._functions:
                self._functions[key] = tf.function(
                    lambda packed: sweep(*packed),
                    input_signature=[specs],
                    jit_compile=self._xla,
                    autograph=False,
                )
            return self._functions[key]((operands, *rest))

        return call
