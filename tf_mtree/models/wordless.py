"""Reads a node that has no word by its tag."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tf_mtree.data.layout import SIDES, WORDLESS_TAGS


def _tagged(tokens: Any, tags: Any) -> Any:
    return tf.where(tf.equal(tokens, ""), tags, tokens)


def as_read(batch: Mapping[str, Any], read_tags: bool, keep_tags: bool) -> dict[str, Any]:
    """A batch of trees or pairs, with the tags that it carries where the model wants them."""

    def side(trees: Mapping[str, Any], carried: Any) -> dict[str, Any]:
        dropped = (WORDLESS_TAGS,) if keep_tags else (WORDLESS_TAGS, "tags")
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
