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
    number_dropout: float | None = None

    by_node = True

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if value is not None}

    def adapt(self, data: Any) -> None:
        if not data.read_fields:
            raise InputError("the trees have no fields. Give them some, or leave embedder out.")
        self._kinds = list(map(vars, data.fields))

    def vectors(self, trees: Mapping[str, Any], ids: Mapping[str, Any]) -> Any:
        options: Any = {"kinds": self._kinds, "number_dropout": self.number_dropout}
        return FieldEmbedding(self.size, dropout=self.dropout, name="field_embedding", **options)(
            trees
        )
