"""The layers from an encoder's states to a model's answer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras

from tf_mtree.errors import InputError
from tf_mtree.heads.target import Target
from tf_mtree.layers import FlattenNodes, PadNodes, SplitPair
from tf_mtree.part import Part, misplaced
from tf_mtree.parts.blend import Blend
from tf_mtree.parts.comparison import hidden_layers, through
from tf_mtree.parts.encoders.base import States
from tf_mtree.parts.extrapolation import Extrapolation
from tf_mtree.parts.shares.ceiling import Ceiling
from tf_mtree.parts.shares.rates import Rates
from tf_mtree.parts.shares.total import LogSum

ENCODING = "encoding"  # The name of the layer whose output is each tree's vector.


class Outputs(NamedTuple):
    """What a top gives."""

    stages: dict[str, Any]  # Symbolic tensors, by the names that `Network` describes.
    fitted: dict[str, Any]  # The layers that a callback fits, by their attribute of `Network`.


@dataclass
class Top(Part):
    """Dropout, a hidden layer, and the head's own layers.

    Args:
        target: The head, and whether it answers for each node.
        hidden: The units of the hidden layer; 0 for none.
        dropout: The share of the head's input to drop in training.
        compare: From a pair's two vectors to one, in place of the hidden layer.
        supervise_nodes: Whether a head that answers at the root learns on every node.
        sum_nodes: Whether the head scores each node, and the tree's score is their sum.
        rates: With `sum_nodes`, whether a node's score has a rate for each of its numbers.
        blend: Calibrates the head's probabilities.
    """

    target: Target
    hidden: int = 0
    dropout: float = 0.0
    compare: Callable[[Any, Any], Any] | None = None
    supervise_nodes: bool = False
    sum_nodes: bool = False
    rates: bool = False
    blend: Blend | None = None

    @property
    def labels_nodes(self) -> bool:
        """Whether training has a label for each node."""
        return self.target.per_node or self.supervise_nodes

    def adapt(self, data: Any) -> None:
        if data.layout.pair and self.labels_nodes:
            raise InputError("labels on nodes need single trees, but these are pairs.")
        is_whole_tree = not (data.layout.pair or self.labels_nodes)
        if self.sum_nodes and not (self.target.head.logarithmic and is_whole_tree):
            need = "head=log-scores, a tree cell, and one label for each single tree"
            raise misplaced("sum_nodes", need, False)
        self._trends = [vars(field) for field in data.fields if field.trend]
        has_rates = self.sum_nodes and self.rates
        self._rated = [vars(field) for field in data.fields if has_rates and field.deviation]
        self._mean_nodes = data.mean_nodes

    def outputs(self, inputs: Any, ids: Any, states: States) -> Outputs:
        """Calls Keras layers on `states`. `inputs` is the model's batch, and `ids` that as ids."""
        head, whole = self.target.head, keras.layers.Identity(name=ENCODING)(states.whole)
        x = states.nodes if self.target.per_node else whole
        if states.alignment is not None:
            x = keras.layers.Concatenate()([x, states.alignment])
        if self.sum_nodes:
            flat = states.flat or [FlattenNodes()(y, ids) for y in (states.inputs, states.nodes)]
            x = keras.layers.Concatenate()(flat)
        stages = {"encoding": whole, "head_input": x}
        layers = [keras.layers.Dropout(self.dropout)] if self.dropout else []
        if self.compare:
            x = self.compare(*SplitPair()(through(layers, x)))
            x = through(head.layers(), summary := x)
        else:
            layers += hidden_layers(self.hidden)
            summary, hidden = whole if self.sum_nodes else x, through(layers, x)
            layers += (last := head.layers())
            x = through(last, hidden)
            x = Rates(self._rated)(x, hidden, inputs) if self._rated else x
            x = PadNodes()(x, ids) if self.sum_nodes else x
        stages |= {"interval_input": summary} if head.gives_score else {}
        if self._trends and self._rated and head.highest:
            x = Ceiling(head.highest, self._mean_nodes)(x, ids["length"])
        if self._trends:
            x = Extrapolation(self._trends)(x, inputs)
        if self.sum_nodes:
            stages["log_shares"], x = x, LogSum()(x, ids["length"])
        stages["loss_input"] = x
        stages["uncalibrated"] = x = through(head.answering_layers(), x)
        stages["answer"] = self.blend(x, inputs) if self.blend else x
        if self.supervise_nodes and not self.target.per_node:
            stages["node_loss_input"] = through(layers, states.nodes)
        return Outputs(stages, {"blend": self.blend})
