"""The named fields that the trees bring."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras

from tf_mtree.errors import InputError
from tf_mtree.layers import FieldEmbedding
from tf_mtree.parts.embedders.base import Embedder


@keras.saving.register_keras_serializable("tf_mtree")
@dataclass
class Fields(Embedder):
    """Each node's `fields`, by `mt.layers.FieldEmbedding`, whose arguments these are."""

    size: int = 128
    dropout: float = 0.1

    def adapt(self, data: Any) -> None:
        if not data.read_fields:
            raise InputError("the trees have no fields. Give them some, or leave embedder out.")
        self._kinds = list(map(vars, data.fields))

    def vectors(self, trees: Mapping[str, Any], ids: Mapping[str, Any]) -> Any:
        options: Any = {"dropout": self.dropout, "kinds": self._kinds, "name": "field_embedding"}
        return FieldEmbedding(self.size, **options)(trees)
