"""Batches, from memory and from TFRecords."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import WORDS, sentences
from tf_mtree.data.records import decode_records

DOGS = mt.Tree(["Dogs", "bark"], [1, -1], ["nsubj", "root"], label="pos", node_labels=[None, "pos"])
NO = mt.Tree(["No"], [-1], label="neg", node_labels=["neg"])


def listed(batch):
    def plain(x):
        return x.to_list() if isinstance(x, tf.RaggedTensor) else x.numpy().tolist()

    return tf.nest.map_structure(plain, batch)


def test_a_batch_is_ragged_or_padded():
    assert listed(next(iter(mt.dataset([DOGS, NO], ["neg", "pos"])))) == (
        {
            "tokens": [[b"Dogs", b"bark"], [b"No"]],
            "parents": [[1, -1], [-1]],
            "relations": [[b"nsubj", b"root"], [b"0"]],
            "levels": [[0, 1], [0]],
            "length": [2, 1],
        },
        [1, 0],
    )
    data = mt.dataset([DOGS, NO], ["neg", "pos"], per_node=True, padded=True)
    batch, labels, weights = listed(next(iter(data)))
    assert batch["tokens"] == [[b"Dogs", b"bark"], [b"No", b""]]
    assert (labels, weights) == ([[0, 1], [0, 0]], [[0, 1], [1, 0]])


def test_further_stages_log_no_error(capfd):
    data = mt.dataset([DOGS, NO], ["neg", "pos"])
    capfd.readouterr()
    assert len(list(data.take(1).cache())) == 1 and not capfd.readouterr().err


def test_shuffling_is_seeded_and_differs_between_epochs():
    trees = [NO.replace(label=i) for i in range(20)]

    def two_epochs():
        data = mt.dataset(trees, float, shuffle=True, seed=1)
        return [next(iter(data))[1].numpy().tolist() for _ in range(2)]

    first, second = two_epochs()
    assert first != second and sorted(first) == list(range(20))
    assert two_epochs() == [first, second]


def test_a_huge_tree_does_not_inflate_its_neighbours():
    size = 100_000
    chain = mt.Tree(["a"] * size, [*range(1, size), -1])
    star = mt.Tree(["a"] * size, [-1] + [0] * (size - 1))
    data = mt.dataset([DOGS, chain, star, NO, NO, DOGS], batch_size=4, max_nodes=1000, padded=True)
    assert [tuple(b["tokens"].shape) for b in data] == [
        (1, 2),
        (1, size),
        (1, size),
        (1, 1),
        (2, 2),
    ]
    layer = mt.layers.Recursive(mt.cells.ChildSumCell(2), embedding=mt.layers.Embedding(1, 2))
    for batch in data.skip(1).take(2):
        assert np.isfinite(layer(tf.zeros_like(batch["parents"]), batch)).all()


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        ([DOGS, NO.replace(label="meh")], "tree 1: the label 'meh' is unknown"),
        ([DOGS.replace(label=None, source="f:7")], "f:7: there is no label"),
        ([DOGS, mt.Pair(NO, NO, "pos")], "pair 1: this is a pair"),
        ([DOGS, NO.replace(features=[[1.0]])], "tree 1: .*features"),
        ([DOGS, "text"], "example 1: expected a Tree"),
        ([], "no examples"),
    ],
)
def test_a_bad_example_is_named(examples, message):
    with pytest.raises(mt.InputError, match=message):
        mt.dataset(examples, ["neg", "pos"])


def test_adapt_learns_the_same_from_trees_and_from_batches():
    trees = sentences(30, dag=True)
    found = []
    for data in (trees, mt.dataset(trees, ["neg", "pos"]), mt.dataset(trees, padded=True)):
        vectorize = mt.layers.TreeVectorization(max_tokens=5)
        vectorize.adapt(data)
        found.append((vectorize.get_vocabulary(), vectorize.get_relations()))
    assert found[0] == found[1] == found[2]
    assert (vectorize.vocabulary_size(), vectorize.num_relations()) == (5, 4)


@pytest.mark.parametrize("padded", [False, True])
def test_records_give_the_same_batches_and_trees(tmp_path, padded):
    trees = [t.replace(features=np.ones((len(t), 2)) * len(t)) for t in sentences(22, dag=True)]
    pairs = [mt.Pair(a, b, a.label, 7) for a, b in zip(trees, reversed(trees), strict=True)]
    for name, examples, per_node in (("pairs", pairs, False), ("nodes", [DOGS, NO] * 3, True)):
        assert mt.write_records(examples, tmp_path / name, shards=3) == len(examples)
        options = {
            "labels": ["neg", "pos"],
            "batch_size": 5,
            "padded": padded,
            "per_node": per_node,
        }
        streamed = mt.read_records(tmp_path / name, **options)
        assert list(map(listed, streamed)) == list(map(listed, mt.dataset(examples, **options)))
    assert list(decode_records(tmp_path / "nodes")) == [DOGS, NO] * 3


def test_faults_in_records_are_named(tmp_path):
    folder = tmp_path / "records"
    mt.write_records([DOGS, NO], folder, shards=1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="not among"):
        list(mt.read_records(folder, ["pos", "other"]))
    shard = next(folder.glob("*.tfrecord"))
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.raises(mt.InputError, match="cut off"):
        list(decode_records(folder))
    (folder / "records.json").write_text(json.dumps({"format_version": 2}))
    with pytest.raises(mt.InputError, match="format version 2"):
        mt.read_records(folder)


@pytest.mark.parametrize("padded", [False, True])
def test_each_examples_rows_follow_it_through_shuffling_and_splitting(padded):
    trees = [mt.Tree([str(i)] * (i + 1), [-1] + [0] * i) for i in range(20)]
    numbers, seen = np.arange(20), []
    data = mt.dataset(
        trees,
        inputs={"table": numbers[:, None] * [1.0, 2.0]},
        targets={"a": numbers, "b": -numbers},
        sample_weight=numbers / 2,
        batch_size=8,
        max_nodes=40,
        shuffle=True,
        seed=0,
        padded=padded,
    )
    for x, y, weights in map(listed, data):
        own = [int(tokens[0]) for tokens in x["trees"]["tokens"]]
        assert len(own) * (max(own) + 1) <= 40
        assert x["table"] == [[i, 2 * i] for i in own] and weights == [i / 2 for i in own]
        assert y == {"a": own, "b": [-i for i in own]}
        seen += own
    assert seen != sorted(seen) == list(range(20))


def test_a_trees_weight_goes_to_its_labelled_nodes():
    data = mt.dataset([DOGS, NO], ["neg", "pos"], per_node=True, sample_weight=[2, 3])
    assert listed(next(iter(data)))[2] == [[0, 2], [3, 0]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": {"table": [1]}}, r"inputs\['table'\]` must have a row for each of the 2"),
        ({"inputs": {"trees": [1, 2]}}, "another name"),
        ({"labels": ["neg", "pos"], "targets": [1, 2]}, "Give one of them"),
        ({"sample_weight": [1, 2]}, "Give `labels` or `targets`"),
    ],
)
def test_rows_that_do_not_fit_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        mt.dataset([DOGS, NO], **options)


@pytest.mark.slow
def test_a_model_learns_from_a_side_input_and_has_two_outputs():
    keras.utils.set_random_seed(0)
    trees, table = sentences(64), np.random.default_rng(0).normal(size=(64, 1))
    targets = {"echo": table, "words": np.array([[w in t.tokens for w in WORDS] for t in trees])}
    inputs = {"trees": mt.Input(), "table": keras.Input((1,), name="table")}
    ids = mt.layers.TreeVectorization(vocabulary=WORDS, relations=[])(inputs["trees"])
    layer = mt.layers.Recursive(mt.cells.ChildSumCell(16), embedding=mt.layers.Embedding(8, 8))
    x = keras.layers.Concatenate()([layer(ids["tokens"], ids), inputs["table"]])
    outputs = {"echo": keras.layers.Dense(1)(x), "words": keras.layers.Dense(6, "sigmoid")(x)}
    model = keras.Model(inputs, outputs)
    model.compile(keras.optimizers.Adam(0.03), {"echo": "mse", "words": "binary_crossentropy"})
    options = {"inputs": {"table": table}, "batch_size": 16, "max_nodes": 64}
    model.fit(mt.dataset(trees, targets=targets, shuffle=True, **options), epochs=20, verbose=0)
    found = model.predict(mt.dataset(trees, **options), verbose=0)
    assert np.mean((found["echo"] - table) ** 2) < 0.05
    assert np.mean((found["words"] > 0.5) == targets["words"]) > 0.9
