"""A baseline that knows no order."""

from typing import Any

import keras

from tf_mtree.parts.embedders.base import Embedder
from tf_mtree.parts.encoders.base import Encoder, States
from tf_mtree.parts.masks import real_nodes


class BagOfWords(Encoder):
    """Encodes a tree as the mean of its nodes' vectors."""

    def encode(self, embedder: Embedder, trees: Any, ids: Any) -> States:
        x = embedder.vectors(trees, ids)
        return States(keras.layers.GlobalAveragePooling1D()(x, mask=real_nodes(ids)))
