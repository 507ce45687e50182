"""The symbolic inputs of a Functional model."""

from typing import Any

import keras

from tf_mtree.data.layout import TEXT, Layout


def Input(
    *,
    pair: bool = False,
    features: int | None = None,
    edge_features: int | None = None,
    extra_edges: bool = False,
    prefix: str = "",
    tags: bool = False,
    fields: bool = False,
    about: int = 0,
    ids: bool = False,
    levels: bool = True,
    length: bool = True,
) -> dict[str, Any]:
    """Returns the `keras.Input`s for the batches of `dataset`, ragged or padded.

    Args:
        pair: Whether examples are pairs. The result then has the keys `a` and `b`.
        features: The size of the trees' `features`, if they have them.
        edge_features: The size of the trees' `edge_features`, if they have them.
        extra_edges: Whether any tree has `extra_edges`.
        prefix: Put before the inputs' names, for a model with several tree inputs.
        tags: Whether batches have the nodes' tags, as from `dataset(..., tags=True)`.
        fields: Whether the trees have `fields`.
        about: How many marked spans each tree has.
        ids: Whether batches have been through `TreeVectorization` already, as in
            `data.map(lambda x, y: (vectorize(x), y))`. Words and relations are then numbers.
        levels: Whether batches have `levels`. The layers compute them otherwise.
        length: Whether batches have `length`, and `extra_length` for extra edges. Ragged batches
            need neither.
    """
    layout = Layout(pair, features, edge_features, extra_edges, tags, fields, about)

    def side(start: str) -> dict[str, Any]:
        inputs = {
            name: keras.Input(
                (None, *field.inner),
                dtype="int32" if ids and name in TEXT else field.dtype,
                name=start + name,
                optional=name == "levels",
            )
            for name, field in layout.tensors().items()
            if levels or name != "levels"
        }
        for name in layout.counts() if length else ():
            inputs[name] = keras.Input((), dtype="int32", name=start + name)
        return inputs

    return layout.nest([side(prefix + start) for start in layout.prefixes()])
