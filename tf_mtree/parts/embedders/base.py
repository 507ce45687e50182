"""The base classes of all embedders."""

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
        by_node: Whether it depends on the node's own word, tag, fields and features alone. Rounds
            then give `vectors` each node as a tree of its own, which needs no padding. A class
            that has its own `vectors` does not inherit this.
    """

    by_word: ClassVar[bool] = False
    by_node: Any = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "vectors" in vars(cls) and "by_node" not in vars(cls):
            cls.by_node = False

    def vectors(self, trees: Mapping[str, Any], ids: Mapping[str, Any]) -> Any:
        """Calls Keras layers on symbolic inputs, and returns `[trees, nodes, size]`.

        Args:
            trees: The batch, with its words as strings.
            ids: The batch from `TreeVectorization`, which is padded.
        """
        raise NotImplementedError(f"{type(self).__name__} must define vectors()")

    def word_embedders(self) -> list["WordEmbedder"]:
        """Returns the `WordEmbedder`s that this one is made of, each once."""
        return []


class WordEmbedder(Embedder):
    """Gives a vector for each word. A new one needs `make_layer`."""

    by_word = by_node = True
    _layer: Any = None  # Private, so that it is not taken for an option.

    def make_layer(self) -> keras.layers.Layer:
        """Returns a new layer from token ids to vectors; from strings if it has `reads_strings`."""
        raise NotImplementedError(f"{type(self).__name__} must define make_layer()")

    @property
    def layer(self) -> keras.layers.Layer:
        """The layer from `make_layer`. In a model's embedder, it has the model's weights."""
        if self._layer is None:
            self._layer = self.make_layer()
        return self._layer

    @layer.setter
    def layer(self, layer: keras.layers.Layer) -> None:
        self._layer = layer

    def word_embedders(self) -> list["WordEmbedder"]:
        return [self]

    def read(self, trees: Mapping[str, Any], ids: Mapping[str, Any]) -> Mapping[str, Any]:
        """Returns the form of the batch that `layer` takes: with strings, or with ids."""
        return trees if getattr(self.layer, "reads_strings", False) else ids

    def vectors(self, trees: Mapping[str, Any], ids: Mapping[str, Any]) -> Any:
        return self.layer(self.read(trees, ids)["tokens"])
