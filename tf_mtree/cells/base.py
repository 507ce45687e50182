"""The base class of all cells."""

from typing import Any

import keras
import tensorflow as tf


class Cell(keras.layers.Layer):
    """What a child sends to its parent, and how a node turns the sum of that into its state.

    Subclass it, make the weights in `build(input_shape)`, and write `message` and `update`.
    Both see one row per edge or node and must treat the rows independently. They need no
    gradient code, and must be deterministic, finite at zero and compilable by XLA. The other
    methods are optional; they move work to where it is done least often.

    Args:
        units: The size of the output, which is the first part of the state.
        activation: For candidates and outputs.
        recurrent_activation: For gates.
        kernel_initializer: For the weights on a node's input; by default uniform in
            ±1/√(inputs), as in the mTreeLSTM authors' code.
        recurrent_initializer: For the weights on children's states; the same by default.
        bias_initializer: For the biases.
        unit_forget_bias: Add 1 to the initial bias of forget gates, which suits deep trees.
        kernel_regularizer: For the weights on a node's input.
        recurrent_regularizer: For the weights on children's states.
        bias_regularizer: For the biases.

    Attributes:
        state_size: The size, or shape, of each part of the state. By default `(units,)`.
        edge_input: What tells edges apart: `None`, `"relation"`, or `"position"` among
            siblings. `edge_table` must give a row for each.
        reads_own_relation: Whether `project` also takes each node's own row of `edge_table`.
    """

    edge_input: str | None = None
    reads_own_relation = False

    def __init__(
        self,
        units: int,
        *,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
        kernel_initializer: Any = None,
        recurrent_initializer: Any = None,
        bias_initializer: Any = "zeros",
        unit_forget_bias: bool = False,
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        # Rounding errors grow with depth, so cells keep full precision under a mixed policy.
        policy = keras.dtype_policies.get(kwargs.pop("dtype", None))
        super().__init__(dtype=policy.variable_dtype, **kwargs)
        self.units = positive("units", units)
        self.state_size: tuple[Any, ...] = (units,)
        self.activation = keras.activations.get(activation)
        self.recurrent_activation = keras.activations.get(recurrent_activation)
        self.unit_forget_bias = unit_forget_bias
        # A node sums its children, so it starts best with smaller weights than Glorot's.
        small = keras.initializers.VarianceScaling(1 / 3, "fan_in", "uniform")
        self._initializers = {
            "kernel": keras.initializers.get(kernel_initializer or small),
            "recurrent": keras.initializers.get(recurrent_initializer or small),
            "bias": keras.initializers.get(bias_initializer),
        }
        self._regularizers = {
            "kernel": keras.regularizers.get(kernel_regularizer),
            "recurrent": keras.regularizers.get(recurrent_regularizer),
            "bias": keras.regularizers.get(bias_regularizer),
        }

    def adapt(self, data: Any) -> None:
        """`TreeModel` calls this before `build`, with the `data` that an embedder gets."""

    def add_weight(self, *args: Any, autocast: bool = False, **kwargs: Any) -> keras.Variable:
        """Keras' own, except that a half-precision layer around the cell does not cast it."""
        return super().add_weight(*args, autocast=autocast, **kwargs)

    def weight(
        self, name: str, shape: tuple[int, ...], kind: str, offset: Any = 0.0
    ) -> keras.Variable:
        """Adds a `"kernel"`, `"recurrent"` or `"bias"` weight, with that kind's options.

        `offset` is added to its initial value.
        """
        # An initializer object repeats its numbers when it is called twice, so take a copy.
        initializer = keras.initializers.get(keras.initializers.serialize(self._initializers[kind]))
        return self.add_weight(
            name=name,
            shape=shape,
            initializer=lambda shape, dtype: initializer(shape, dtype) + tf.cast(offset, dtype),
            regularizer=self._regularizers[kind],
        )

    def message(self, child: Any, parent: Any, edge: Any) -> tuple[tf.Tensor, ...]:
        """Returns what children send; each part is summed over a node's edges.

        Args:
            child: The parts of the child's state, then `send_kernel`'s product if there is one.
            parent: The parent's row of what `project` returned.
            edge: The edge's row of `edge_table`, or `None`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define message()")

    def update(self, inputs: Any, received: Any) -> tuple[tf.Tensor, ...]:
        """Returns the parts of each node's state.

        Args:
            inputs: The node's row of what `project` returned.
            received: The sums of the messages' parts, zero at a leaf. The first has been
                multiplied by `receive_kernel` if there is one.
        """
        raise NotImplementedError(f"{type(self).__name__} must define update()")

    def project(self, x: tf.Tensor) -> Any:
        """Work on the inputs alone, done once per distinct input. Returns a tensor or a tuple."""
        return x

    def edge_table(self, features: tf.Tensor | None) -> tf.Tensor | None:
        """A row per relation or position; or, given edge `features`, a row for each of those."""
        return None

    def send_kernel(self) -> tf.Tensor | None:
        """A matrix for the first part of the state, applied once per node, not per edge."""
        return None

    def receive_kernel(self) -> tf.Tensor | None:
        """A matrix for the sum of the first message; faster than the same product in `update`."""
        return None

    def get_config(self) -> dict[str, Any]:
        config = {
            "units": self.units,
            "unit_forget_bias": self.unit_forget_bias,
            "activation": keras.activations.serialize(self.activation),
            "recurrent_activation": keras.activations.serialize(self.recurrent_activation),
        }
        for kind, initializer in self._initializers.items():
            config[f"{kind}_initializer"] = keras.initializers.serialize(initializer)
            config[f"{kind}_regularizer"] = keras.regularizers.serialize(self._regularizers[kind])
        return {**super().get_config(), **config}


OPTIONS = tuple(Cell.__init__.__kwdefaults__ or ())


def cell_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Those of a constructor's `locals()` that it passes on to `Cell`."""
    return {name: arguments[name] for name in OPTIONS}


def positive(name: str, value: Any) -> int:
    """Returns `value` if it is a size, and refuses it otherwise."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < 1:
        raise ValueError(f"`{name}` must be a positive integer. Received: {name}={value!r}")
    return int(value)
