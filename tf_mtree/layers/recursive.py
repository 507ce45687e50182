"""The layer that runs a cell over trees."""

import math
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.cells.base import Cell
from tf_mtree.engine.graph import take
from tf_mtree.layers.encoder import Encoder
from tf_mtree.layers.forest import Forest, refuse
from tf_mtree.layers.sublayers import freeze_with, serialize_layers, with_layers

READOUTS = ("root", "max", "mean")
_OPTIONS = ["return_sequences", "return_state", "readout", "go_backwards", "dropout"]
_OPTIONS += ["recurrent_dropout", "share_subtrees", "jit_compile", "seed"]


@keras.saving.register_keras_serializable("tf_mtree")
class Recursive(keras.layers.Layer):
    """Runs a cell over a batch of trees or DAGs, as `keras.layers.RNN` does over sequences.

    >>> import tf_mtree as mt
    >>> trees = {"parents": tf.ragged.constant([[1, -1, 1], [-1]])}
    >>> Recursive(mt.cells.ChildSumCell(4))(tf.ones([2, 3, 8]), trees).shape
    TensorShape([2, 4])

    Args:
        cell: A `cells.Cell`.
        embedding: A layer from token ids to vectors, for this layer to own. `inputs` are then
            ids, each distinct word is projected once, and identical subtrees are computed
            once. It must give the same vector for the same id.
        return_sequences: Return the output of every node, ragged or padded as `inputs` are.
        return_state: Also return each part of the state, such as h and c, read by `readout`.
        readout: How a tree's nodes make one vector: `"root"`, `"max"` or `"mean"`. A top-down
            pass ends at the leaves, so there `"root"` gives their mean.
        go_backwards: Run from the root down to the leaves.
        dropout: The share of each node's input to drop in training.
        recurrent_dropout: The share of each node's output to hide from its parents in training.
        share_subtrees: Whether to compute identical subtrees once where that is exact: with
            `embedding`, and while no dropout is active.
        jit_compile: Whether XLA compiles the loop.
        seed: For dropout.

    Call arguments:
        inputs: `[batch, nodes, size]` vectors or, with `embedding`, `[batch, nodes]` ids.
        trees: A dict with `parents`; `length` if that is padded; and what the cell reads of
            `relations` (as ids), `edge_features` and `extra_edges`. `levels` saves some work.
        training: Whether dropout is active.
    """

    def __init__(
        self,
        cell: Cell,
        *,
        embedding: keras.layers.Layer | None = None,
        return_sequences: bool = False,
        return_state: bool = False,
        readout: str = "root",
        go_backwards: bool = False,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        share_subtrees: bool = True,
        jit_compile: bool = True,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        if not isinstance(cell, Cell):
            raise TypeError(f"`cell` must be a `tf_mtree.cells.Cell`. Received: cell={cell!r}")
        if readout not in READOUTS:
            raise ValueError(f"`readout` must be one of {READOUTS}. Received: {readout!r}")
        for name, rate in (("dropout", dropout), ("recurrent_dropout", recurrent_dropout)):
            if not 0 <= rate < 1:
                raise ValueError(f"`{name}` must be from 0 to below 1. Received: {name}={rate}")
        self.cell = cell
        self.embedding = embedding
        self.return_sequences = return_sequences
        self.return_state = return_state
        self.readout = readout
        self.go_backwards = go_backwards
        self.dropout = dropout
        self.recurrent_dropout = recurrent_dropout
        self.share_subtrees = share_subtrees
        self.jit_compile = jit_compile
        self.seed = seed
        self.seed_generator = keras.random.SeedGenerator(seed)
        self.supports_masking = True
        # The schedule's shapes depend on the data, so the model around cannot be compiled whole.
        self.supports_jit = False
        self._encoder = Encoder(cell, go_backwards, jit_compile)
        freeze_with(self, cell, embedding)

    def build(self, inputs_shape: tuple[Any, ...], trees_shape: Mapping[str, Any]) -> None:
        if not isinstance(trees_shape, Mapping) or "parents" not in trees_shape:
            raise ValueError(
                "`trees` must be a dict with `parents`, as `dataset` and `TreeVectorization` "
                "give. For pairs, pass one side, or both through `JoinPair`."
            )
        if len(inputs_shape) != (2 if self.embedding is not None else 3):
            raise ValueError(
                "`inputs` must be [batch, nodes, size] vectors, or [batch, nodes] ids if the "
                f"layer has an `embedding`. Received the shape {inputs_shape}."
            )
        if self.embedding is not None:
            ids = keras.KerasTensor((None,), "int32")
            if not self.embedding.built:
                self.embedding.build(ids.shape)
            inputs_shape = self.embedding.compute_output_spec(ids).shape
        if self.cell.edge_input == "features":
            if trees_shape.get("edge_features") is None:
                raise ValueError(
                    "The trees have no `edge_features`. To embed their relations, give the "
                    "layer or its cell `num_relations=vectorize.num_relations()`."
                )
            self.cell.relation_size = trees_shape["edge_features"][-1]
        if not self.cell.built:
            self.cell.build((None, inputs_shape[-1]))

    def call(self, inputs: Any, trees: Mapping[str, Any], training: bool = False) -> Any:
        forest = Forest(trees)
        parts, places = self._run(forest, inputs, bool(training))

        def read(part: tf.Tensor) -> tf.Tensor:
            return tf.cast(self._read_out(forest, part, places), self.compute_dtype)

        if self.return_sequences:
            nodes = tf.cast(take(parts[0], places), self.compute_dtype)
            output = forest.nodes.unflatten(nodes, inputs)
        else:
            output = read(parts[0])
        return (output, *map(read, parts)) if self.return_state else output

    def node_states(self, inputs: Any, trees: Mapping[str, Any]) -> tuple[Any, ...]:
        """Returns every part of every node's state, such as h and c, from a built layer."""
        forest = Forest(trees)
        parts, places = self._run(forest, inputs, training=False)
        return tuple(forest.nodes.unflatten(take(part, places), inputs) for part in parts)

    def forget_gates(self, inputs: Any, trees: Mapping[str, Any]) -> Any:
        """Returns how much of each node's c its parent keeps, `[batch, nodes]`, from 0 to 1."""
        if len(self.cell.state_size) != 2 or self.go_backwards:
            raise ValueError("Only a bottom-up cell with the state (h, c) has forget gates.")
        forest = Forest(trees)
        gates = self._encoder.forget_gates(forest, *self._table(forest, inputs, training=False))
        return forest.nodes.unflatten(gates, inputs)

    def _run(self, forest: Forest, inputs: Any, training: bool) -> tuple[list[Any], tf.Tensor]:
        """The parts of the state, and each node's row in them."""
        table, rows = self._table(forest, inputs, training)
        masked = training and self.recurrent_dropout > 0
        share = self.share_subtrees and rows is not None and not masked
        make_mask = self._recurrent_mask if masked else None
        operands, plan, places = self._encoder.prepare(forest, table, rows, share, make_mask)
        state = self._encoder.runner(operands, plan, training)
        return [tf.reshape(part, [-1, math.prod(part.shape[1:])]) for part in state], places

    def _table(self, forest: Forest, inputs: Any, training: bool) -> tuple[tf.Tensor, Any]:
        """The input vectors, and each node's row among them unless every node has its own."""
        table, rows = forest.nodes.flatten(inputs, "inputs"), None
        if self.embedding is not None:
            if not table.dtype.is_integer:
                raise ValueError(f"With `embedding`, `inputs` are ids. Received: {table.dtype!r}")
            if size := getattr(self.embedding, "input_dim", None):
                cause = f"A token id is out of range: the embedding has input_dim={size}."
                table = refuse((table < 0) | (table >= size), forest.nodes.tree, cause, table)
            words, rows = tf.unique(table)
            table = self.embedding(words)
        table = tf.cast(table, self.cell.compute_dtype)
        if training and self.dropout:
            table, rows = table if rows is None else take(table, rows), None
            table = keras.random.dropout(table, self.dropout, seed=self.seed_generator)
        return table, rows

    def _recurrent_mask(self, shape: Any) -> tf.Tensor:
        ones = tf.ones(shape, self.cell.compute_dtype)
        return keras.random.dropout(ones, self.recurrent_dropout, seed=self.seed_generator)

    def _read_out(self, forest: Forest, part: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
        if self.readout == "root" and not self.go_backwards:
            return take(part, take(places, forest.roots))
        tree = forest.nodes.tree
        if self.readout == "root":
            tree = tf.tensor_scatter_nd_update(
                tree, forest.parent[:, None], -tf.ones_like(forest.parent)
            )
        nodes, count = take(part, places), forest.nodes.count
        if self.readout == "max":
            return tf.math.unsorted_segment_max(nodes, tree, count)
        return tf.math.unsorted_segment_mean(nodes, tree, count)

    def compute_output_spec(self, inputs: Any, trees: Any, training: bool = False) -> Any:
        sizes = [math.prod(shape) for shape in self._encoder.equations.state_shapes]
        state = [keras.KerasTensor((inputs.shape[0], size), self.compute_dtype) for size in sizes]
        shape = (*inputs.shape[: 2 if self.return_sequences else 1], sizes[0])
        ragged = self.return_sequences and getattr(inputs, "ragged", False)
        output = keras.KerasTensor(shape, self.compute_dtype, ragged=ragged)
        return (output, *state) if self.return_state else output

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        mask = previous_mask if self.return_sequences else None
        return [mask, *(None for _ in self.cell.state_size)] if self.return_state else mask

    def get_config(self) -> dict[str, Any]:
        config = super().get_config() | {name: getattr(self, name) for name in _OPTIONS}
        return config | serialize_layers(cell=self.cell, embedding=self.embedding)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Recursive":
        return cls(**with_layers(config, "cell", "embedding"))
