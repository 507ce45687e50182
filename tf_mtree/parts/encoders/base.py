"""The base class of all encoders."""

from typing import Any, NamedTuple

from tf_mtree.part import Part
from tf_mtree.parts.embedders.base import Embedder


class Encoded(NamedTuple):
    """What an encoder gives, as symbolic tensors."""

    whole: Any  # A vector per tree.
    nodes: Any = None  # A vector per node, where that was asked for.
    inputs: Any = None  # What the embedder gave each node, likewise.
    ids: Any = None  # The batch as the cell read it.
    beside: Any = None  # A further vector per tree of a pair, which depends on the other tree.


class Encoder(Part):
    """Runs over what an embedder gives."""

    def encode(self, embedder: Embedder, trees: Any, ids: Any) -> Encoded:
        """Calls Keras layers on the symbolic batch, in the two forms that an embedder takes."""
        raise NotImplementedError(f"{type(self).__name__} must define encode()")
