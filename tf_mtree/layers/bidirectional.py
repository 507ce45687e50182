"""A bottom-up and a top-down pass, side by side."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.layers.recursive import Recursive
from tf_mtree.layers.sublayers import freeze_with, serialize_layers, with_layers


@keras.saving.register_keras_serializable("tf_mtree")
class Bidirectional(keras.layers.Layer):
    """Runs a tree layer up the trees and a second one down them, and joins their outputs.

    It is called like `Recursive`. In `initial_state` and with `return_state`, the upward layer's
    state comes first.

    Args:
        layer: A bottom-up `Recursive` or `MTreeLSTM`.
        merge_mode: `"concat"` or `"sum"`.
        backward_layer: A layer with `go_backwards=True`. By default a copy of `layer` with
            weights of its own, its `embedding` included.
    """

    def __init__(
        self,
        layer: Recursive,
        merge_mode: str = "concat",
        backward_layer: Recursive | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        if not isinstance(layer, Recursive):
            raise TypeError(f"`layer` must be a `Recursive` layer. Received: layer={layer!r}")
        if merge_mode not in ("concat", "sum"):
            raise ValueError(f'`merge_mode` must be "concat" or "sum". Received: {merge_mode!r}')
        if backward_layer is None:
            changes = {"go_backwards": True, "name": f"backward_{layer.name}"}
            backward_layer = type(layer).from_config({**layer.get_config(), **changes})
        alike = all(
            getattr(layer, name) == getattr(backward_layer, name)
            for name in ("return_sequences", "return_state")
        )
        if layer.go_backwards or not backward_layer.go_backwards or not alike:
            raise ValueError(
                "Only `backward_layer` must have go_backwards=True, and the two layers must "
                "agree in `return_sequences` and `return_state`."
            )
        self.forward_layer = layer
        self.backward_layer = backward_layer
        self.merge_mode = merge_mode
        self.supports_masking = True
        self.supports_jit = False
        freeze_with(self, layer, backward_layer)

    def build(self, inputs_shape: tuple[Any, ...], trees_shape: Mapping[str, Any]) -> None:
        for layer in (self.forward_layer, self.backward_layer):
            if not layer.built:
                layer.build(inputs_shape, trees_shape)

    def call(
        self,
        inputs: Any,
        trees: Mapping[str, Any],
        training: bool = False,
        initial_state: Any = None,
    ) -> Any:
        def merge(up: Any, down: Any) -> Any:
            return tf.concat([up, down], -1) if self.merge_mode == "concat" else up + down

        layers = (self.forward_layer, self.backward_layer)
        parts, cut = tf.nest.flatten(initial_state), len(self.forward_layer.cell.state_size)
        states = (None, None) if initial_state is None else (parts[:cut], parts[cut:])
        given = [{} if state is None else {"initial_state": state} for state in states]
        both = zip(layers, given, strict=True)
        return self._join(
            merge, *(layer(inputs, trees, training=training, **more) for layer, more in both)
        )

    def compute_output_spec(
        self, inputs: Any, trees: Any, training: bool = False, initial_state: Any = None
    ) -> Any:
        def merge(up: Any, down: Any) -> Any:
            size = up.shape[-1] + (down.shape[-1] if self.merge_mode == "concat" else 0)
            return keras.KerasTensor((*up.shape[:-1], size), up.dtype, ragged=up.ragged)

        layers = (self.forward_layer, self.backward_layer)
        return self._join(merge, *(layer.compute_output_spec(inputs, trees) for layer in layers))

    def compute_mask(self, inputs: Any, previous_mask: Any) -> Any:
        layers = (self.forward_layer, self.backward_layer)
        masks = (layer.compute_mask(inputs, previous_mask) for layer in layers)
        return self._join(lambda up, _: up, *masks)

    def _join(self, merge: Any, up: Any, down: Any) -> Any:
        if self.forward_layer.return_state:
            return (merge(up[0], down[0]), *up[1:], *down[1:])
        return merge(up, down)

    def get_config(self) -> dict[str, Any]:
        layers = serialize_layers(layer=self.forward_layer, backward_layer=self.backward_layer)
        return super().get_config() | layers | {"merge_mode": self.merge_mode}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Bidirectional":
        return cls(**with_layers(config, "layer", "backward_layer"))
