"""The two ways in which prediction makes its batches give the tensors of `mt.dataset`."""

import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.data.test_pipeline import listed
from tests.samples import sentences
from tf_mtree.data.joining import joined
from tf_mtree.data.packing import Packed
from tf_mtree.model.compact import Compact

TREES = [
    tree.replace(
        features=np.arange(2 * len(tree)).reshape(-1, 2),
        edge_features=np.full((len(tree), 3), number),
        fields={"place": list(range(len(tree)))},
    )
    for number, tree in enumerate(sentences(12, dag=True))
]
PAIRS = [mt.Pair(a, b, a.label) for a, b in zip(TREES, reversed(TREES), strict=True)]


@pytest.mark.parametrize("examples", [TREES, PAIRS])
def test_compact_arguments_stand_for_the_padded_batch(examples):
    packed = Packed(examples, None, tags=True)
    compact = Compact(packed.layout)
    batch = tf.function(compact.batch, input_signature=[compact.specs()], autograph=False)
    # The sides of these pairs have the same trees, and so one width.
    for indices in np.array([[11, 0, 3, 8], [5, 6, 6, 5]], "int32"):
        assert listed(batch(compact.arguments(packed, indices))) == listed(packed.trees(indices))


@pytest.mark.parametrize("padded", [False, True])
def test_joined_batches_hold_every_example_in_order(padded):
    (whole,) = mt.dataset(PAIRS, ["neg", "pos"])
    ((pairs, labels),) = joined(mt.dataset(PAIRS, ["neg", "pos"], batch_size=5, padded=padded))
    assert listed(labels) == listed(whole[1])
    for side, trees in pairs.items():
        for name, values in trees.items():
            lengths = trees["extra_length" if name.startswith("extra_") else "length"]
            real = tf.RaggedTensor.from_tensor(values, lengths) if values.ndim > 1 else values
            assert listed(real) == listed(whole[0][side][name])
