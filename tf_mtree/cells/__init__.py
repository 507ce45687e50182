"""Cells for `layers.Recursive`: the equations of a node, and nothing about batching."""

from tf_mtree.cells.additive import AdditiveCell
from tf_mtree.cells.base import Cell
from tf_mtree.cells.child_sum import ChildSumCell
from tf_mtree.cells.full import FullCell
from tf_mtree.cells.multiplicative import MultiplicativeCell
from tf_mtree.cells.nary_lstm import NaryLSTMCell
from tf_mtree.cells.tree_rnn import TreeRNNCell
from tf_mtree.cells.tree_rntn import TreeRNTNCell

__all__ = [
    "AdditiveCell",
    "Cell",
    "ChildSumCell",
    "FullCell",
    "MultiplicativeCell",
    "NaryLSTMCell",
    "TreeRNNCell",
    "TreeRNTNCell",
]
