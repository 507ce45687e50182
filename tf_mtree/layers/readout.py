"""From the vectors of a tree's nodes to one for the tree."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.engine.forest import Forest
from tf_mtree.engine.graph import take
from tf_mtree.engine.kernel import fusing
from tf_mtree.engine.kernel.stacked.calls import run_readout
from tf_mtree.layers.flat import flat_vectors

_POOLS = {
    "max": tf.math.unsorted_segment_max,
    "mean": tf.math.unsorted_segment_mean,
    "sum": tf.math.unsorted_segment_sum,
}
WEIGHTLESS = ("root", *_POOLS)


def readouts_in(readout: str, known: tuple[str, ...]) -> list[str]:
    """Splits a readout such as `"max+sum"` into its names, and refuses any that is not `known`."""
    names = str(readout).split("+")
    if not set(names) <= set(known):
        raise ValueError(
            f'`readout` must be one of {known}, or several joined by "+". Received: {readout!r}'
        )
    return names


def pooled(forest: Forest, nodes: tf.Tensor, name: str) -> tf.Tensor:
    """Returns a vector for each tree, from those of the forest's nodes, by a weightless readout."""
    if name == "root":
        return take(nodes, forest.roots)
    return _POOLS[name](nodes, forest.nodes.tree, forest.nodes.count)


@keras.saving.register_keras_serializable("tf_mtree")
class Readout(keras.layers.Layer):
    """Pools the vectors of nodes, ragged, padded or flat, into one for each tree.

    >>> trees = {"parents": tf.ragged.constant([[1, -1]])}
    >>> Readout("root+sum")(tf.constant([[[1.0], [2.0]]]), trees).numpy().tolist()
    [[2.0, 3.0]]

    Args:
        readout: `"root"`, `"max"`, `"mean"`, `"sum"` or `"attention"`, or several joined by `+`,
            which come side by side. Attention is a mean in which each column weighs the nodes by
            a softmax of its own learned scores.
        mean_nodes: What the sum is divided by. The mean size of the training trees brings it to the
            scale of the other readouts.
        use_fused: As in `Recursive`.
    """

    def __init__(
        self,
        readout: str = "max",
        mean_nodes: float = 1.0,
        *,
        use_fused: bool | str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        self._names = tuple(readouts_in(readout, (*WEIGHTLESS, "attention")))
        if not mean_nodes > 0:
            raise ValueError(f"`mean_nodes` must be above 0. Received: mean_nodes={mean_nodes}")
        self.readout, self.mean_nodes = readout, mean_nodes
        self.use_fused = fusing.checked_choice(use_fused)
        self.kernel: Any = None
        self.supports_masking = True
        self.supports_jit = False

    def build(self, inputs_shape: tuple[Any, ...], trees_shape: Mapping[str, Any]) -> None:
        if "attention" in self._names:
            size = inputs_shape[-1]
            self.kernel = self.add_weight((size, size), name="attention", autocast=False)

    def call(self, inputs: Any, trees: Mapping[str, Any], training: bool = False) -> tf.Tensor:
        forest = Forest.of(trees)
        # A sum over many nodes needs more than half precision.
        nodes = tf.cast(flat_vectors(forest, inputs), self.variable_dtype)
        names, reason = (
            list(dict.fromkeys(self._names)),
            fusing.arithmetic_obstacle(nodes.dtype.name),
        )
        if fusing.is_wanted(self.use_fused, reason, bool(training)):
            rows = run_readout(forest, nodes, names, self.kernel, bool(training))
            found = dict(zip(names, tf.split(rows, len(names), 1), strict=True))
        else:
            found = {name: self._read(forest, nodes, name) for name in names}
        parts = [found[x] / self.mean_nodes if x == "sum" else found[x] for x in self._names]
        return tf.cast(tf.concat(parts, 1), self.compute_dtype)

    def _read(self, forest: Forest, nodes: tf.Tensor, name: str) -> tf.Tensor:
        if name == "attention":
            scores = tf.matmul(nodes, self.kernel)
            highest = tf.stop_gradient(pooled(forest, scores, "max"))
            weights = tf.exp(scores - take(highest, forest.nodes.tree))
            return pooled(forest, weights * nodes, "sum") / pooled(forest, weights, "sum")
        return pooled(forest, nodes, name)

    def compute_output_spec(self, inputs: Any, trees: Any, training: bool = False) -> Any:
        shape = (trees["parents"].shape[0], len(self._names) * inputs.shape[-1])
        return keras.KerasTensor(shape, self.compute_dtype)

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        return None

    def get_config(self) -> dict[str, Any]:
        names = ("readout", "mean_nodes", "use_fused")
        return super().get_config() | {name: getattr(self, name) for name in names}
