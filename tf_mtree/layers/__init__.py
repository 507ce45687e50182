"""Keras layers for trees."""

from tf_mtree.backend import require_tensorflow
from tf_mtree.layers.bidirectional import Bidirectional
from tf_mtree.layers.embedding import Embedding
from tf_mtree.layers.field_embedding import FieldEmbedding
from tf_mtree.layers.flat import FlattenNodes, PadNodes
from tf_mtree.layers.marks import MarkPooling, Marks
from tf_mtree.layers.mtree_lstm import MTreeLSTM
from tf_mtree.layers.pairs import JoinPair, SplitPair
from tf_mtree.layers.readout import Readout
from tf_mtree.layers.recursive import Recursive
from tf_mtree.layers.rounds import Rounds
from tf_mtree.layers.vectorization import TreeVectorization

__all__ = [
    "Bidirectional",
    "Embedding",
    "FieldEmbedding",
    "FlattenNodes",
    "JoinPair",
    "MTreeLSTM",
    "MarkPooling",
    "Marks",
    "PadNodes",
    "Readout",
    "Recursive",
    "Rounds",
    "SplitPair",
    "TreeVectorization",
]

require_tensorflow()
