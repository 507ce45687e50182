"""`Marks` and `MarkPooling`, and marked trees in batches and records."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import sentences
from tf_mtree.data.records import decode_records


def questions(count, spans):
    rng = random.Random(0)
    trees = [*sentences(count - 1, most=12), mt.Tree(["a"] * 70, [*range(1, 70), -1], label="pos")]
    return [
        tree.replace(
            about=[rng.choices(range(len(tree)), k=rng.randint(1, 2)) for _ in range(spans)]
        )
        for tree in trees
    ]


def path_of(tree):
    """Prunes unmarked ends until none is left."""
    kept, marked = set(range(len(tree))), {node for span in tree.about for node in span}
    while True:
        ends = {
            node
            for node in kept - marked
            if (tree.parents[node] in kept) + sum(tree.parents[n] == node for n in kept) < 2
        }
        if not ends:
            return sorted(kept)
        kept -= ends


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("spans", [1, 2, 3])
def test_flags_and_pooling_follow_the_spans_and_the_path(spans, padded):
    trees = questions(30, spans)
    batch = next(iter(mt.dataset(trees, padded=padded)))
    flags = mt.layers.Marks()(batch)
    vectors = np.random.default_rng(0).normal(size=(30, 70, 4)).astype("float32")
    nodes = vectors if padded else tf.RaggedTensor.from_tensor(vectors, batch["length"])
    pooled = mt.layers.MarkPooling()(nodes, batch)
    for row, tree in enumerate(trees):
        parts = [*map(list, tree.about), path_of(tree)]
        assert [np.flatnonzero(column).tolist() for column in flags[row].numpy().T] == parts
        assert np.array_equal(pooled[row], np.ravel([vectors[row, at].max(0) for at in parts]))


def test_a_batch_needs_a_node_in_each_span():
    with pytest.raises(ValueError, match=r"mt.Input\(about=N\)"):
        mt.layers.Marks()(next(iter(mt.dataset(sentences(2)))))
    batch = next(iter(mt.dataset(questions(2, 2), padded=True)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="span of `about` is empty"):
        mt.layers.Marks()(batch | {"about": batch["about"] * [1, 0]})
    with pytest.raises(mt.InputError, match=r"tree 2.*has 1 marked span, .* has 2"):
        mt.dataset(questions(2, 2) + questions(1, 1))


def test_records_keep_the_marks(tmp_path):
    mt.write_records(trees := questions(5, 2), tmp_path / "records", shards=2)
    assert list(decode_records(tmp_path / "records")) == trees
    read, direct = next(iter(mt.read_records(tmp_path / "records"))), next(iter(mt.dataset(trees)))
    assert read["about"].to_list() == direct["about"].to_list()


@pytest.mark.slow
def test_a_model_of_ones_own_is_trained_and_saved(tmp_path):
    trees, vectorize = questions(8, 2), mt.layers.TreeVectorization()
    vectorize.adapt(trees)
    ids = vectorize(inputs := mt.Input(about=2))
    words = mt.layers.Embedding(vectorize.vocabulary_size(), 4)(ids["tokens"])
    x = keras.layers.Concatenate()([words, mt.layers.Marks()(ids)])
    nodes = mt.layers.Rounds(mt.cells.ChildSumCell(4))(x, ids)
    model = keras.Model(inputs, keras.layers.Dense(1)(mt.layers.MarkPooling()(nodes, ids)))
    model.compile("adam", "mse")
    losses = model.fit(data := mt.dataset(trees, ["neg", "pos"]), epochs=5, verbose=0).history[
        "loss"
    ]
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    batch, _ = next(iter(data))
    assert losses[-1] < losses[0] and np.allclose(loaded(batch), model(batch), atol=1e-6)
