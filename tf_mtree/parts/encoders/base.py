"""The base class of all encoders."""

from typing import Any, NamedTuple

from tf_mtree.part import Part
from tf_mtree.parts.embedders.base import Embedder


class States(NamedTuple):
    """What an encoder gives, as symbolic tensors."""

    whole: Any  # A vector per tree.
    nodes: Any = None  # A vector per node, where that was asked for.
    inputs: Any = None  # What the embedder gave each node, likewise.
    ids: Any = None  # The batch as the cell read it.
    alignment: Any = None  # A further vector per tree of a pair, which depends on the other tree.
    layer: Any = None  # The first `Recursive`, `Bidirectional` or `Rounds` layer, if there is one.
    flat: Any = None  # `inputs` and `nodes` as flat vectors, if the encoder has them so.


class Encoder(Part):
    """The part between the embedder and the head, which composes the nodes' vectors.

    `TreeModel.encoder` is the embedder and this part together, as a Keras model. A pretrained text
    encoder, the option `encoder=`, is something else: it runs before the model, on the words.
    """

    def encode(self, embedder: Embedder, trees: Any, ids: Any) -> States:
        """Calls Keras layers on the symbolic batch, in the two forms that an embedder takes."""
        raise NotImplementedError(f"{type(self).__name__} must define encode()")
