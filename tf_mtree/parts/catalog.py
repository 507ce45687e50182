"""The names and limits of the built-in encoders, for code that must not import TensorFlow."""

CHILD_SUM_CELLS = ("multiplicative", "child-sum", "additive", "full")
EDGE_VECTOR_CELLS = ("multiplicative", "additive")  # They can read `edge_features`.
ORDERED_CELLS = ("tree-rnn", "tree-rntn", "nary-lstm")
BASELINES = ("lstm", "bag-of-words")  # `cell` takes these names too, though they read no tree.
READOUTS = ("root", "max", "mean", "sum", "attention")

MAX_ALIGNED_NODES = 1000  # In one tree, under `attention`. Memory grows with the square.
