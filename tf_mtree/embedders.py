"""The parts that give each node its vector, for `embedder=`."""

from tf_mtree.models.embedders.base import Embedder, WordEmbedder
from tf_mtree.models.embedders.features import Features
from tf_mtree.models.embedders.fields import Fields
from tf_mtree.models.embedders.joined import Joined
from tf_mtree.models.embedders.spelled import Spelled
from tf_mtree.models.embedders.words import Words

__all__ = ["Embedder", "Features", "Fields", "Joined", "Spelled", "WordEmbedder", "Words"]
