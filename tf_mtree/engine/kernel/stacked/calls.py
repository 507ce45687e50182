"""Puts the kernels of rounds and of readouts into a graph, loading Numba only then."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from tf_mtree.engine.forest import Forest
from tf_mtree.engine.kernel.fusing import cores
from tf_mtree.engine.kernel.ops import differentiable


class RoundParts(NamedTuple):
    """What the kernel reads of one of the rounds of `layers.Rounds`."""

    draws: tf.Tensor | None  # Uniform numbers, which decide the dropout of the input.
    projection: Any  # The kernel of the skip connection, or `None`.
    up: Any  # The cells of the two passes.
    down: Any
    mix: keras.layers.Dense
    norm: keras.layers.LayerNormalization

    def floats(self) -> list[Any]:
        """Returns the weights as `rounds.Round` has them, so that the input takes one product."""
        up, down, nothing = self.up, self.down, tf.zeros([0, 0])
        of_down = tf.concat([down.kernel, down.forget_kernel], 1)
        of_x, below = tf.split(of_down, [up.kernel.shape[0], up.units])
        kernels = [up.kernel, up.forget_kernel, of_x]
        biases = [up.bias, up.forget_bias, down.bias, down.forget_bias]
        if self.projection is not None:
            kernels, biases = [*kernels, self.projection], [*biases, tf.zeros([2 * up.units])]
        found = [tf.concat(kernels, 1), tf.concat(biases, 0), below, self.mix.kernel]
        found += [self.mix.bias, self.norm.gamma, self.norm.beta]
        for cell in (up, down):
            found += [cell.edge_table(None) if cell.edge_input else nothing]
            found += [cell.forget_recurrent_kernel, getattr(cell, "child_kernel", nothing)]
            found += [cell.receive_kernel()]
        return list(map(tf.convert_to_tensor, found))


def run_rounds(
    forest: Forest, nodes: tf.Tensor, rounds: Sequence[RoundParts], rate: float, training: bool
) -> tf.Tensor:
    """Returns the nodes' vectors after the rounds, which drop this `rate` where they have draws."""
    from tf_mtree.engine.kernel import equations
    from tf_mtree.engine.kernel.stacked.rounds import RoundsKernel

    cell, epsilon = rounds[0].up, rounds[0].norm.epsilon
    kernel = RoundsKernel(getattr(equations, cell.fused_equations), rate, epsilon, cores())
    rows = forest.relations(cell.num_relations)[1] if cell.edge_input else forest.child * 0
    fixed = [forest.nodes.tree, forest.child, forest.parent, rows]
    fixed += [tf.zeros([0, 0]) if own.draws is None else own.draws for own in rounds]
    floats = [nodes, *(weight for own in rounds for weight in own.floats())]
    return differentiable(kernel, fixed, floats, 2 * cell.units, training)


def run_readout(
    forest: Forest, nodes: tf.Tensor, names: Sequence[str], attention: Any, training: bool
) -> tf.Tensor:
    """Returns these readouts of each tree's nodes side by side. `attention` gives the scores."""
    from tf_mtree.engine.kernel.stacked.readout import ReadoutKernel

    attention = tf.zeros([0, 0]) if attention is None else tf.convert_to_tensor(attention)
    kernel, size = ReadoutKernel(tuple(names), cores()), len(names) * nodes.shape[-1]
    indices = [forest.nodes.tree, forest.roots]
    return differentiable(kernel, indices, [nodes, attention], size, training)
