"""The base classes of all embedders."""

import functools
from collections.abc import Mapping
from typing import Any, ClassVar

import keras

from tf_mtree.part import Part


class Embedder(Part):
    """Gives a vector for each node. A new one needs `vectors`.

    `adapt(data)` comes first. `data` iterates over the training examples, and has `words` and
    `relations` in the order of their ids, `num_tokens`, `num_relations` and `layout`.

    Attributes:
        by_word: Whether a node's vector depends on its word alone. Only then may the tree layer
            compute equal words and equal subtrees once.
    """

    by_word: ClassVar[bool] = False

    def vectors(self, trees: Mapping[str, Any], ids: Mapping[str, Any]) -> Any:
        """Calls Keras layers on symbolic inputs, and returns `[trees, nodes, size]`.

        Args:
            trees: The batch, with its words as strings.
            ids: The batch from `TreeVectorization`, which is padded.
        """
        raise NotImplementedError(f"{type(self).__name__} must define vectors()")


class WordEmbedder(Embedder):
    """Gives a vector for each word. A new one needs `make_layer`."""

    by_word = True

    def make_layer(self) -> keras.layers.Layer:
        """A new layer from token ids to vectors, or from strings if it has `reads_strings` set."""
        raise NotImplementedError(f"{type(self).__name__} must define make_layer()")

    @functools.cached_property
    def _layer(self) -> keras.layers.Layer:  # Private, so that it is not taken for an option.
        return self.make_layer()

    @property
    def layer(self) -> keras.layers.Layer:
        return self._layer

    def read(self, trees: Mapping[str, Any], ids: Mapping[str, Any]) -> Mapping[str, Any]:
        return trees if getattr(self.layer, "reads_strings", False) else ids

    def vectors(self, trees: Mapping[str, Any], ids: Mapping[str, Any]) -> Any:
        return self.layer(self.read(trees, ids)["tokens"])
