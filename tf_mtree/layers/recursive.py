"""The layer that runs a cell over trees."""

import math
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.cells.base import Cell
from tf_mtree.engine.batch import Batch, make_batch
from tf_mtree.engine.cell import state_shapes
from tf_mtree.engine.forest import Forest, refuse
from tf_mtree.engine.graph import on_host, take
from tf_mtree.engine.kernel import fusing
from tf_mtree.engine.loop.cell_loop import Loop
from tf_mtree.engine.segments import childless
from tf_mtree.layers.embedding import Embedding
from tf_mtree.layers.flat import flat_vectors, laid_out_as, require_vectors
from tf_mtree.layers.readout import WEIGHTLESS, pooled, readouts_in
from tf_mtree.layers.sublayers import freeze_with, serialize_layers, with_layers

_OPTIONS = ["return_sequences", "return_state", "readout", "go_backwards", "dropout"]
_OPTIONS += ["recurrent_dropout", "share_subtrees", "jit_compile", "seed", "use_fused"]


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
            once. It must give the same vector for the same id. One that has `reads_strings`
            set takes the words themselves.
        return_sequences: Return the output of every node: ragged, padded or flat as `inputs` are.
        return_state: Also return each part of the state, such as h and c, read by `readout`.
        readout: How a tree's nodes make one vector: `"root"`, `"max"`, `"mean"` or `"sum"`, or
            several side by side, such as `"root+max"`. A top-down pass ends at the leaves, so there
            `"root"` gives their mean.
        go_backwards: Run from the root down to the leaves.
        dropout: The share of each node's input to drop in training.
        recurrent_dropout: The share of each node's output to hide from its parents in training.
        share_subtrees: Whether to compute identical subtrees once where that is exact: while
            no dropout is active, with `embedding` or, in the fused kernel, outside training.
        jit_compile: Whether XLA compiles the loop. A `tf.function` of your own that does not train
            takes the forward-only sweep in its place, which is not compiled.
        seed: For dropout.
        use_fused: Whether the fused CPU kernel stands in for the loop. `"auto"` takes it for the
            built-in LSTM cells where there is no GPU, in eager calls and in Keras' `fit`,
            `evaluate` and `predict`. `True` also takes it in a `tf.function` of your own that
            calls with `training=True`, and raises an error for what it does not cover. Exports
            always hold stock ops.

    Call arguments:
        inputs: `[batch, nodes, size]` vectors, or flat ones as from `FlattenNodes`. With
            `embedding`, they are `[batch, nodes]` ids.
        trees: A dict with `parents`; `length` if that is padded; and what the cell reads of
            `relations` (as ids), `edge_features` and `extra_edges`. `levels`, each node's height
            above the leaves, is computed if it is not given.
        training: Whether dropout is active.
        initial_state: The parts of a state, `[batch, size]` each. Each leaf, or the root in a
            top-down pass, receives its tree's as that of a first child with its own relation.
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
        use_fused: bool | str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        if not isinstance(cell, Cell):
            raise TypeError(f"`cell` must be a `tf_mtree.cells.Cell`. Received: cell={cell!r}")
        readouts_in(readout, WEIGHTLESS)
        for name, rate in (("dropout", dropout), ("recurrent_dropout", recurrent_dropout)):
            if not 0 <= rate < 1:
                raise ValueError(f"`{name}` must be from 0 to below 1. Received: {name}={rate}")
        self.use_fused = fusing.checked_choice(use_fused)
        fusing.is_chosen(use_fused is True, cell)  # Refuses now what it would refuse later.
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
        self._loop = Loop(cell, jit_compile)
        freeze_with(self, cell, embedding)

    def build(self, inputs_shape: tuple[Any, ...], trees_shape: Mapping[str, Any]) -> None:
        if not isinstance(trees_shape, Mapping) or "parents" not in trees_shape:
            raise ValueError(
                "`trees` must be a dict with `parents`, as `dataset` and `TreeVectorization` "
                "give. For pairs, pass one side, or both through `JoinPair`."
            )
        if self.embedding is None:
            require_vectors(inputs_shape, "For [batch, nodes] ids, give the layer an `embedding`.")
        elif len(inputs_shape) != 2:
            raise ValueError(
                "With `embedding`, `inputs` must be [batch, nodes] ids, and not vectors. "
                f"Received the shape {inputs_shape}."
            )
        else:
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

    def call(
        self,
        inputs: Any,
        trees: Mapping[str, Any],
        training: bool = False,
        initial_state: Any = None,
    ) -> Any:
        forest, training = Forest.of(trees), bool(training)
        if self._pools_in_kernel(training, initial_state):
            return self._pooled_in_kernel(forest, inputs, training)
        with on_host():
            every = tf.range(forest.size)
        at_roots = self.readout == "root" and not self.go_backwards
        read = forest.roots if at_roots else every
        others = [read if self.return_state else tf.zeros([0], tf.int32)]
        wanted = [
            every if self.return_sequences else read,
            *others * (len(self.cell.state_size) - 1),
        ]
        parts = self._run(self._batch(forest, inputs, training, initial_state), wanted, training)
        sequence = parts[0]
        if not at_roots:
            parts = [
                self._pool(forest, part, self.readout)
                for part in (parts if self.return_state else parts[:1])
            ]
        elif self.return_sequences:
            parts[0] = take(sequence, forest.roots)
        state = [tf.cast(part, self.compute_dtype) for part in parts]
        output = state[0]
        if self.return_sequences:
            output = self._by_node(forest, tf.cast(sequence, self.compute_dtype), inputs)
        return (output, *state) if self.return_state else output

    def flat_outputs(self, forest: Forest, nodes: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Returns each node's output, given `[nodes, size]` inputs in the forest's numbering."""
        with on_host():
            others = [tf.zeros([0], tf.int32)] * (len(self.cell.state_size) - 1)
            wanted = [tf.range(forest.size), *others]
        batch = self._flat_batch(forest, nodes, None, training)
        return tf.cast(self._run(batch, wanted, training)[0], self.compute_dtype)

    @property
    def output_size(self) -> int:
        """The size of a node's output, which is the first part of its state."""
        return math.prod(state_shapes(self.cell)[0])

    def node_states(self, inputs: Any, trees: Mapping[str, Any]) -> tuple[Any, ...]:
        """Returns every part of every node's state, such as h and c, from a built layer."""
        forest = Forest.of(trees)
        wanted = [tf.range(forest.size)] * len(self.cell.state_size)
        parts = self._run(self._batch(forest, inputs), wanted)
        return tuple(self._by_node(forest, part, inputs) for part in parts)

    def forget_gates(self, inputs: Any, trees: Mapping[str, Any]) -> Any:
        """Returns how much of each node's c its parent keeps, `[batch, nodes]`, from 0 to 1."""
        if len(self.cell.state_size) != 2 or self.go_backwards:
            raise ValueError("Only a bottom-up cell with the state (h, c) has forget gates.")
        forest = Forest.of(trees)
        gates = self._loop.forget_gates(self._batch(forest, inputs)._replace(share=False))
        return self._by_node(forest, gates, inputs)

    def _by_node(self, forest: Forest, rows: tf.Tensor, inputs: Any) -> Any:
        """The nodes' rows, laid out as `inputs` are."""
        if self.embedding is None:
            return laid_out_as(forest, rows, inputs)
        return forest.nodes.unflatten(rows, inputs)

    def _run(self, batch: Batch, wanted: Any, training: bool = False) -> list[tf.Tensor]:
        """Each part of the state, flat, for the nodes that `wanted` has for that part."""
        if self._fuses(training, batch.initial):
            return fusing.run_fused(self.cell, batch, wanted, training)
        parts = self._loop(batch, wanted, training)
        return [tf.reshape(part, [-1, math.prod(part.shape[1:])]) for part in parts]

    def _fuses(self, training: bool, initial: Any) -> bool:
        return fusing.is_chosen(self.use_fused, self.cell, initial is not None, training)

    def _pools_in_kernel(self, training: bool, initial: Any) -> bool:
        readouts = ("max",) if self.go_backwards else ("max", "root+max")
        is_enough = self.readout in readouts and not self.return_sequences
        return is_enough and self._fuses(training, initial)

    def _pooled_in_kernel(self, forest: Forest, inputs: Any, training: bool) -> Any:
        """What `call` returns, though no node's state leaves the kernel."""
        wanted = [forest.roots, forest.roots if self.return_state else tf.zeros([0], tf.int32)]
        batch = self._batch(forest, inputs, training)
        parts = fusing.run_fused(self.cell, batch, wanted, training, pools=True)
        if self.readout == "max":
            parts = [tf.split(part, 2, 1)[1] for part in parts]
        h, c = (tf.cast(part, self.compute_dtype) for part in parts)
        return (h, h, c) if self.return_state else h

    def _batch(
        self, forest: Forest, inputs: Any, training: bool = False, initial: Any = None
    ) -> Batch:
        if self.embedding is not None:
            table, rows = self._embed(forest, inputs)
        else:
            table, rows = flat_vectors(forest, inputs), None
        return self._flat_batch(forest, table, rows, training, initial)

    def _flat_batch(
        self, forest: Forest, table: tf.Tensor, rows: Any, training: bool, initial: Any = None
    ) -> Batch:
        """Adds dropout to the inputs. Without `rows`, `table` has a row for each node."""
        dtype, shapes = self.cell.compute_dtype, state_shapes(self.cell)
        table = tf.cast(table, dtype)
        if training and self.dropout:
            table, rows = table if rows is None else take(table, rows), None
            table = keras.random.dropout(table, self.dropout, seed=self.seed_generator)
        mask = None
        if training and self.recurrent_dropout:
            ones = tf.ones([forest.size, *shapes[0]], dtype)
            mask = keras.random.dropout(ones, self.recurrent_dropout, seed=self.seed_generator)
        share = self.share_subtrees and mask is None and not (training and self.dropout)
        own_rows = rows is None
        with on_host():
            rows = tf.range(forest.size) if rows is None else rows
        initial = None if initial is None else self._initial_state(forest, initial)
        batch = make_batch(self.cell, forest, table, rows, self.go_backwards, initial)
        return batch._replace(share=share, own_rows=own_rows, mask=mask)

    def _embed(self, forest: Forest, inputs: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """The distinct words' vectors, and each node's row among them."""
        assert self.embedding is not None
        with on_host():
            ids = forest.nodes.flatten(inputs, "inputs")
            if not (ids.dtype.is_integer or getattr(self.embedding, "reads_strings", False)):
                raise ValueError(f"With `embedding`, `inputs` are ids. Received: {ids.dtype!r}")
            if size := getattr(self.embedding, "input_dim", None):
                cause = f"A token id is out of range: the embedding has input_dim={size}."
                ids = forest.nodes.within(ids, size, cause)
            words, rows = tf.unique(ids)
        is_ours = type(self.embedding) is Embedding and not self.embedding.activity_regularizer
        return self.embedding.rows(words) if is_ours else self.embedding(words), rows

    def _initial_state(self, forest: Forest, state: Any) -> list[tf.Tensor]:
        shapes, parts = state_shapes(self.cell), tf.nest.flatten(state)
        if [part.shape[1:] for part in parts] != [(math.prod(shape),) for shape in shapes]:
            raise ValueError(
                f"`initial_state` must have a [batch, size] tensor for each of the sizes "
                f"{self.cell.state_size}. Received the shapes {[part.shape for part in parts]}."
            )
        faulty = [tf.not_equal(tf.shape(part)[0], forest.nodes.count) for part in parts]
        cause = "`initial_state` must have a row for each tree."
        parts = refuse([tf.reduce_any(faulty)], None, cause, parts)
        return [
            tf.reshape(tf.cast(part, self.cell.compute_dtype), [-1, *shape])
            for part, shape in zip(parts, shapes, strict=True)
        ]

    def _pool(self, forest: Forest, nodes: tf.Tensor, readout: str) -> tf.Tensor:
        if "+" in readout:
            return tf.concat([self._pool(forest, nodes, each) for each in readout.split("+")], 1)
        if not (readout == "root" and self.go_backwards):
            return pooled(forest, nodes, readout)
        with on_host():  # A top-down pass ends at the leaves.
            leaves = childless(forest.parent, forest.size)
            tree = take(forest.nodes.tree, leaves)
        return tf.math.unsorted_segment_mean(take(nodes, leaves), tree, forest.nodes.count)

    def compute_output_spec(
        self, inputs: Any, trees: Any, training: bool = False, initial_state: Any = None
    ) -> Any:
        sizes = [math.prod(shape) for shape in state_shapes(self.cell)]
        rows, times = trees["parents"].shape[0], len(self.readout.split("+"))
        state = [keras.KerasTensor((rows, times * size), self.compute_dtype) for size in sizes]
        nodes = inputs.shape[:-1] if self.embedding is None else inputs.shape
        shape = (*nodes, sizes[0]) if self.return_sequences else state[0].shape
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
