"""Several encoders side by side, whose errors differ because their weights start elsewhere."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import keras

from tf_mtree.parts.embedders.base import Embedder
from tf_mtree.parts.encoders.base import Encoded, Encoder
from tf_mtree.parts.encoders.tree import TreeEncoder


@dataclass
class _Given(Embedder):
    given: Any

    def vectors(self, trees: Any, ids: Any) -> Any:
        return self.given


@dataclass
class Committee(Encoder):
    """`count` encoders like `member`. Each has its own table of words, where it would own one."""

    member: TreeEncoder
    count: int

    def adapt(self, data: Any) -> None:
        names = (f"tree_{number}" for number in range(1, self.count))
        self._members = [self.member, *(replace(self.member, name=name) for name in names)]
        for member in self._members:
            member.adapt(data)

    def encode(self, embedder: Embedder, trees: Any, ids: Any) -> Encoded:
        if not embedder.by_word:
            embedder = _Given(embedder.vectors(trees, ids))
        wholes = [each.encode(copy.copy(embedder), trees, ids).whole for each in self._members]
        return Encoded(keras.layers.Concatenate()(wholes))
