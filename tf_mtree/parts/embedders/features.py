"""The vectors that the trees bring."""

from collections.abc import Mapping
from typing import Any

import keras

from tf_mtree.errors import InputError
from tf_mtree.parts.embedders.base import Embedder


def standardizer(moments: tuple[Any, Any], name: str) -> keras.layers.Layer:
    """Returns a layer that standardises columns with this mean and variance."""
    mean, variance = (moment.tolist() for moment in moments)
    return keras.layers.Normalization(mean=mean, variance=variance, name=name)


@keras.saving.register_keras_serializable("tf_mtree")
class Features(Embedder):
    """Each node's `features`, standardised."""

    by_node = True

    def adapt(self, data: Any) -> None:
        if not data.layout.features:
            raise InputError("the trees have no features. Give them some, or leave embedder out.")
        self._moments = data.moments["features"]

    def vectors(self, trees: Mapping[str, Any], ids: Mapping[str, Any]) -> Any:
        return standardizer(self._moments, "features_scale")(ids["features"])
