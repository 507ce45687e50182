"""Words together with what stands round them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras

from tf_mtree.parts.embedders.base import Embedder, WordEmbedder
from tf_mtree.parts.masks import ending_mask, real_nodes


@dataclass
class InContext(Embedder):
    """Each word's vector, beside the states of a bidirectional LSTM over the nodes in order."""

    words: WordEmbedder
    units: int

    def adapt(self, data: Any) -> None:
        self.words.adapt(data)

    def word_embedders(self) -> list[WordEmbedder]:
        return [self.words]

    def vectors(self, trees: Mapping[str, Any], ids: Mapping[str, Any]) -> Any:
        x = self.words.vectors(trees, ids)
        lstm = keras.layers.Bidirectional(keras.layers.LSTM(self.units, return_sequences=True))
        return keras.layers.Concatenate()([x, ending_mask(lstm)(x, mask=real_nodes(ids))])
