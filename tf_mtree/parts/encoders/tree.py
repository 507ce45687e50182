"""A cell, run over the trees."""

from dataclasses import dataclass
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.layers import Bidirectional, Readout, Recursive
from tf_mtree.part import misplaced
from tf_mtree.parts.embedders.features import standardizer
from tf_mtree.parts.encoders.base import Encoder, States
from tf_mtree.parts.encoders.cell_config import CellConfig
from tf_mtree.parts.encoders.relations import ParentRelations


@dataclass
class TreeEncoder(Encoder):
    """Runs a cell over the trees. The options that are not listed here are those of `Recursive`.

    Args:
        cell: Makes the cell.
        state: The part of the state that stands for the tree: `"h"`, the first, or `"c"`, the last.
            `"node"` takes the root's output, for a head that is trained on every node's.
        readout: As in `Readout`. A sum is divided by the mean size of the training trees.
        top_down: Whether to add a pass from the root down.
        scale_edges: Whether `edge_features` are standardised.
        gives_nodes: Whether the result has `nodes`.
        gives_inputs: Whether it has `inputs`.
    """

    cell: CellConfig
    state: str = "h"
    readout: str = "root"
    top_down: bool = False
    dropout: float = 0.0
    recurrent_dropout: float = 0.0
    jit_compile: bool = True
    use_fused: bool | str = "auto"
    scale_edges: bool = True
    gives_nodes: bool = False
    gives_inputs: bool = False
    name: str = "tree"

    def adapt(self, data: Any) -> None:
        if self.state == "c" and self._pools_apart:
            raise misplaced("state=c", "a readout of root, max and mean", "h")
        self.cell.adapt(data)
        self._edge_moments = data.moments.get("edge_features") if self.scale_edges else None
        self._mean_nodes = data.mean_nodes or 1.0

    @property
    def _pools_apart(self) -> bool:
        """Whether the readout needs a `Readout` layer, for its scale or its weights."""
        return not {"sum", "attention"}.isdisjoint(self.readout.split("+"))

    @property
    def may_own_words(self) -> bool:
        """Whether the tree layer can own a table of words, and so compute equal subtrees once."""
        return not (self.top_down or self.gives_inputs or self._pools_apart)

    def encode(self, embedder: Any, trees: Any, ids: Any) -> States:
        ids, gives_nodes = self._with_edges(ids), self.gives_nodes or self._pools_apart
        owns = embedder.by_word and self.may_own_words
        if owns and gives_nodes:  # Ragged strings would give ragged nodes.
            owns = embedder.read(trees, ids) is ids
        x = embedder.read(trees, ids)["tokens"] if owns else embedder.vectors(trees, ids)
        embedding, cell = embedder.layer if owns else None, self.cell.make()
        layer = Recursive(
            cell,
            embedding=embedding,
            return_sequences=gives_nodes,
            return_state=True,
            readout="root" if self._pools_apart else self.readout,
            **self._layer_options(),
        )
        passes = Bidirectional(layer) if self.top_down else layer
        nodes, *state = passes(x, ids)
        self._shift_forget_biases(passes)
        if self.state == "node" or self._pools_apart:
            return States(self._read_out(nodes, ids), nodes, x, ids, layer=passes)
        parts = len(cell.state_size)
        read = state[parts - 1 if self.state == "c" else 0 :: parts]
        whole = keras.layers.Concatenate()(read) if self.top_down else read[0]
        return States(whole, nodes, x, ids, layer=passes)

    def _with_edges(self, ids: Any) -> Any:
        """The batch with the relations or the edge features that the cell is to read."""
        ids = ParentRelations()(ids) if self.cell.parent_relations else ids
        if not self._edge_moments:
            return ids
        scale = standardizer(self._edge_moments, self.name.replace("tree", "edge_features_scale"))
        return {**ids, "edge_features": scale(ids["edge_features"])}

    def _layer_options(self) -> dict[str, Any]:
        names = ("dropout", "recurrent_dropout", "jit_compile", "use_fused", "name")
        return {name: getattr(self, name) for name in names}

    def _shift_forget_biases(self, passes: keras.Layer) -> None:
        for weight in passes.weights if self.cell.forget_bias else ():
            if weight.name == "forget_bias":
                weight.assign(weight + self.cell.forget_bias)

    def _read_out(self, nodes: Any, ids: Any) -> Any:
        """Each tree's vector, from the outputs of its nodes."""
        if self.state == "node":
            return Root()(nodes, ids["parents"])
        return Readout(self.readout, self._mean_nodes, use_fused=self.use_fused)(nodes, ids)


@keras.saving.register_keras_serializable("tf_mtree")
class Root(keras.layers.Layer):
    """Takes each tree's root from padded nodes."""

    def call(self, nodes: tf.Tensor, parents: tf.Tensor) -> tf.Tensor:
        # Padding comes last, so the first -1 is the root's.
        first = tf.where(tf.equal(parents, -1), tf.range(tf.shape(parents)[1]), 2**30)
        return tf.gather(nodes, tf.reduce_min(first, 1), batch_dims=1)

    def compute_output_shape(self, nodes_shape: Any, parents_shape: Any) -> tuple[Any, ...]:
        return (nodes_shape[0], nodes_shape[2])
