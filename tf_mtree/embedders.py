"""The parts that give each node its vector, for `embedder=`."""

from tf_mtree.parts.embedders.base import Embedder, WordEmbedder
from tf_mtree.parts.embedders.features import Features
from tf_mtree.parts.embedders.fields import Fields
from tf_mtree.parts.embedders.joined import Joined
from tf_mtree.parts.embedders.spelled import Spelled
from tf_mtree.parts.embedders.words import Words

__all__ = ["Embedder", "Features", "Fields", "Joined", "Spelled", "WordEmbedder", "Words"]
