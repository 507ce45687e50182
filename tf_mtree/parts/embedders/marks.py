"""The marks of the spans that a question is about."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras

from tf_mtree.layers import Marks
from tf_mtree.parts.embedders.base import Embedder


@dataclass
class MarkVectors(Embedder):
    """The sum of a learned vector for each span that a node is in, and one for the path.

    A lone flag would be lost whenever dropout hit it, and drowned by an encoder's many columns.
    """

    size: int = 32

    def vectors(self, trees: Mapping[str, Any], ids: Mapping[str, Any]) -> Any:
        start = keras.initializers.RandomNormal(stddev=1.0)
        options = {"use_bias": False, "kernel_initializer": start, "name": "mark_vectors"}
        return keras.layers.Dense(self.size, **options)(Marks()(ids))
