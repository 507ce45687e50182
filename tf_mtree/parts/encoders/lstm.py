"""A baseline that reads the words in order."""

from dataclasses import dataclass
from typing import Any

import keras

from tf_mtree.parts.embedders.base import Embedder
from tf_mtree.parts.encoders.base import Encoder, States
from tf_mtree.parts.masks import ending_mask, real_nodes


@dataclass
class Lstm(Encoder):
    """Encodes the nodes in order, as the last `state`, `"h"` or `"c"`, of Keras' own LSTM."""

    units: int
    state: str = "h"
    dropout: float = 0.0
    recurrent_dropout: float = 0.0

    def encode(self, embedder: Embedder, trees: Any, ids: Any) -> States:
        x, rates = embedder.vectors(trees, ids), {"recurrent_dropout": self.recurrent_dropout}
        lstm = keras.layers.LSTM(self.units, return_state=True, dropout=self.dropout, **rates)
        _, h, c = ending_mask(lstm)(x, mask=real_nodes(ids))
        return States(h if self.state == "h" else c)
