"""Reads the nodes' states where a question points."""

from dataclasses import dataclass
from typing import Any

import keras

from tf_mtree.layers import MarkPooling
from tf_mtree.parts.embedders.base import Embedder
from tf_mtree.parts.encoders.base import Encoder, States


@dataclass
class AtMarks(Encoder):
    """Puts the states of the marked spans and of their path beside a tree encoder's own readout."""

    tree: Encoder

    def adapt(self, data: Any) -> None:
        self.tree.adapt(data)

    def encode(self, embedder: Embedder, trees: Any, ids: Any) -> States:
        states = self.tree.encode(embedder, trees, ids)
        marked = MarkPooling()(states.nodes, ids)
        return states._replace(whole=keras.layers.Concatenate()([marked, states.whole]))
