"""Reads a node that has no word by its tag."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.data.layout import FOLD, GROUPS, SIDES, WORDLESS_TAGS, Layout, other_spans
from tf_mtree.errors import InputError


def _tagged(tokens: Any, tags: Any) -> Any:
    return tf.where(tf.equal(tokens, ""), tags, tokens)


def as_read(batch: Mapping[str, Any], read_tags: bool, layout: Layout | None) -> dict[str, Any]:
    """Returns a batch without the keys that `layout` lacks. `read_tags` fills in empty tokens."""
    dropped = {WORDLESS_TAGS, GROUPS, FOLD} | (set() if layout and layout.tags else {"tags"})
    dropped |= {"fields"} if layout and not layout.fields else set()

    def side(trees: Mapping[str, Any], carried: Any) -> dict[str, Any]:
        spans = trees["about"].shape[-1] if "about" in trees else 0
        if layout and spans != layout.about:
            raise InputError(other_spans(spans, layout.about))
        kept = {name: values for name, values in trees.items() if name not in dropped}
        tags = trees.get("tags", carried)
        return (
            kept | {"tokens": _tagged(kept["tokens"], tags)}
            if read_tags and tags is not None
            else kept
        )

    carried = batch.get(WORDLESS_TAGS)
    if "parents" in batch:
        return side(batch, carried)
    return {name: side(batch[name], carried and carried[name]) for name in SIDES}


@keras.saving.register_keras_serializable("tf_mtree")
class ReadTags(keras.layers.Layer):
    """Puts each wordless node's entry of `tags` among the `tokens`."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.supports_jit = False

    def call(self, trees: Mapping[str, Any]) -> dict[str, Any]:
        return {**trees, "tokens": _tagged(trees["tokens"], trees["tags"])}

    def compute_output_spec(self, trees: Mapping[str, Any]) -> dict[str, Any]:
        return {name: keras.KerasTensor(spec.shape, spec.dtype) for name, spec in trees.items()}
