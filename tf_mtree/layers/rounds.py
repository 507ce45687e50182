"""Passes up and down the trees, after which every node has heard from every other."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.cells.base import Cell, positive
from tf_mtree.engine.forest import Forest
from tf_mtree.engine.kernel import fusing
from tf_mtree.engine.kernel.stacked.calls import RoundParts, run_rounds
from tf_mtree.layers.flat import flat_vectors, laid_out_as, require_vectors
from tf_mtree.layers.recursive import Recursive
from tf_mtree.layers.sublayers import freeze_with, serialize_layers, with_layers

_OPTIONS = ("count", "dropout", "recurrent_dropout", "jit_compile", "seed", "use_fused")


def _gelu(x: tf.Tensor) -> tf.Tensor:
    """Keras' own holds `erfc`, which ONNX lacks."""
    return 0.5 * x * (1 + tf.math.erf(x * 0.5**0.5))


@keras.saving.register_keras_serializable("tf_mtree")
class Rounds(keras.layers.Layer):
    """Runs a cell up the trees, and then another down them that reads the upward states.

    After one such round each node has heard from every other, its siblings included. For each
    node's vector x, a round computes:

        u = up(x)
        d = down([x; u])
        x = layer_norm(x + gelu(W [u; d] + b))

    The result has `2 * cell.units` columns, to which the first round's skip connection projects
    inputs of another size. It is ragged, padded or flat as the inputs are, and `Readout` pools it.

    >>> import tf_mtree as mt
    >>> trees = {"parents": tf.ragged.constant([[1, -1, 1]])}
    >>> Rounds(mt.cells.ChildSumCell(4), 2)(tf.ones([1, 3, 5]), trees).shape
    TensorShape([1, 3, 8])

    Args:
        cell: The `cells.Cell` of the first pass. Each further pass has a copy with its own weights.
        count: How many rounds to run.
        dropout: The share of each round's input to drop in training.
        recurrent_dropout: As in `Recursive`.
        jit_compile: As in `Recursive`.
        seed: For dropout.
        use_fused: As in `Recursive`.

    Call arguments:
        inputs: `[batch, nodes, size]` vectors, or flat ones as from `FlattenNodes`.
        trees: As for `Recursive`.
        training: Whether dropout is active.

    Attributes:
        passes: The `Recursive` layers in the order in which they run: up, down, up and so on.
    """

    def __init__(
        self,
        cell: Cell,
        count: int = 1,
        *,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        jit_compile: bool = True,
        seed: int | None = None,
        use_fused: bool | str = "auto",
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        if not 0 <= dropout < 1:
            raise ValueError(f"`dropout` must be from 0 to below 1. Received: dropout={dropout}")
        self.count, self.dropout = positive("count", count), dropout
        self.recurrent_dropout, self.jit_compile = recurrent_dropout, jit_compile
        self.seed, self.seed_generator = seed, keras.random.SeedGenerator(seed)
        self.use_fused = use_fused
        self.passes = [
            Recursive(
                type(cell).from_config(cell.get_config()) if number else cell,
                go_backwards=number % 2 == 1,
                return_sequences=True,
                recurrent_dropout=recurrent_dropout,
                jit_compile=jit_compile,
                seed=None if seed is None else seed + 1 + number,
                use_fused=use_fused,
                dtype=self.dtype_policy,
                name=f"pass_{number}",
            )
            for number in range(2 * count)
        ]
        self.size, policy = 2 * cell.units, self.dtype_policy
        self.mixes = [keras.layers.Dense(self.size, _gelu, dtype=policy) for _ in range(count)]
        self.norms = [keras.layers.LayerNormalization(dtype=policy) for _ in range(count)]
        self.projection: keras.layers.Dense | None = None
        self.supports_masking = True
        self.supports_jit = False
        freeze_with(self, *self.passes, *self.mixes, *self.norms)

    @property
    def forward_layer(self) -> Recursive:
        """The first pass up, which reads the inputs themselves."""
        return self.passes[0]

    def build(self, inputs_shape: tuple[Any, ...], trees_shape: Mapping[str, Any]) -> None:
        require_vectors(inputs_shape, "For ids, put an embedding in front of the layer.")
        if (size := inputs_shape[-1]) != self.size:
            options = {"dtype": self.dtype_policy, "trainable": self.trainable}
            self.projection = keras.layers.Dense(self.size, use_bias=False, **options)
            self.projection.build((None, size))
        for _, up, down, mix, norm in self._rounds():
            up.build((None, None, size), trees_shape)
            down.build((None, None, size + up.output_size), trees_shape)
            mix.build((None, 2 * up.output_size))
            norm.build((None, size := self.size))

    def _rounds(self) -> Any:
        """Yields each round's projection or `None`, its two passes, its mix and its norm."""
        projections = [self.projection, *[None] * (self.count - 1)]
        ups, downs = self.passes[::2], self.passes[1::2]
        return zip(projections, ups, downs, self.mixes, self.norms, strict=True)

    def call(self, inputs: Any, trees: Mapping[str, Any], training: bool = False) -> Any:
        forest, training = Forest.of(trees), bool(training)
        x = tf.cast(flat_vectors(forest, inputs), self.compute_dtype)
        run = self._at_once if self._fuses(training) else self._pass_by_pass
        return laid_out_as(forest, run(forest, x, training), inputs)

    def _pass_by_pass(self, forest: Forest, x: tf.Tensor, training: bool) -> tf.Tensor:
        """The definition. Each pass takes the loop, the kernel or the forward-only sweep."""
        for projection, up, down, mix, norm in self._rounds():
            seen = x
            if training and self.dropout:
                is_kept = self._draws(forest, projection) >= self.dropout
                seen = tf.where(is_kept, x / (1 - self.dropout), tf.zeros([], x.dtype))
            below = up.flat_outputs(forest, seen, training)
            above = down.flat_outputs(forest, tf.concat([seen, below], 1), training)
            skip = projection(seen) if projection else x
            x = norm(skip + mix(tf.concat([below, above], 1)))
        return x

    def _draws(self, forest: Forest, projection: keras.layers.Dense | None) -> tf.Tensor:
        """A uniform number for each entry of a round's input, which decides its dropout."""
        size = projection.kernel.shape[0] if projection else self.size
        return keras.random.uniform((forest.size, size), dtype="float32", seed=self.seed_generator)

    def _fuses(self, training: bool) -> bool:
        """Whether one kernel covers all that the rounds do."""
        cell = self.passes[0].cell
        is_plain = cell.edge_input in (None, "relation") and not cell.reads_own_relation
        is_plain &= self.compute_dtype == "float32" and not (training and self.recurrent_dropout)
        is_plain &= not any(mix.quantization_mode for mix in self.mixes)
        cells = (layer.cell for layer in self.passes)
        return is_plain and all(fusing.is_chosen(self.use_fused, c, False, training) for c in cells)

    def _at_once(self, forest: Forest, x: tf.Tensor, training: bool) -> tf.Tensor:
        """What `_pass_by_pass` gives, from a single call of the kernel."""
        rounds = []
        for projection, up, down, mix, norm in self._rounds():
            draws = self._draws(forest, projection) if training and self.dropout else None
            skip = projection.kernel if projection else None
            rounds.append(RoundParts(draws, skip, up.cell, down.cell, mix, norm))
        return run_rounds(forest, x, rounds, self.dropout, training)

    def compute_output_spec(self, inputs: Any, trees: Any, training: bool = False) -> Any:
        ragged = getattr(inputs, "ragged", False)
        return keras.KerasTensor((*inputs.shape[:-1], self.size), self.compute_dtype, ragged=ragged)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config() | {name: getattr(self, name) for name in _OPTIONS}
        return config | serialize_layers(cell=self.passes[0].cell)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Rounds":
        return cls(**with_layers(config, "cell"))
