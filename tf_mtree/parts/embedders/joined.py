"""Several embedders side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import keras

from tf_mtree.part import restored, stored
from tf_mtree.parts.embedders.base import Embedder, WordEmbedder


@keras.saving.register_keras_serializable("tf_mtree")
@dataclass
class Joined(Embedder):
    """Concatenates what each of `parts` gives."""

    parts: Sequence[Embedder]

    @property
    def by_node(self) -> bool:
        return all(part.by_node for part in self.parts)

    def adapt(self, data: Any) -> None:
        for part in self.parts:
            part.adapt(data)

    def vectors(self, trees: Mapping[str, Any], ids: Mapping[str, Any]) -> Any:
        return keras.layers.Concatenate()([part.vectors(trees, ids) for part in self.parts])

    def word_embedders(self) -> list[WordEmbedder]:
        return [words for part in self.parts for words in part.word_embedders()]

    def get_config(self) -> dict[str, Any]:
        return {"parts": list(map(stored, self.parts))}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Joined":
        return cls(list(map(restored, config["parts"])))
