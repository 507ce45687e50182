"""Fields in batches and records, what is found about them, and the layer that reads them."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tf_mtree.data.field_kinds import find_kinds, samples_of
from tf_mtree.data.field_text import words_in
from tf_mtree.data.packing import Packed
from tf_mtree.data.records import decode_records
from tf_mtree.data.spool import Spool
from tf_mtree.heads.target import Target
from tf_mtree.layers.field_cells import Cells

MIXED = [
    mt.Tree(["a"], [-1], label=1.0),
    mt.Tree(parents=[-1, 0], fields={"x": [7.0, "7"], "a\tb": ["c\n d", None]}, label=2.0, group=3),
]
TEXTS = [[b"", b""], [b"a b\tc d\nx\t7", b"x\t7"]]


def test_batches_records_and_spools_agree(tmp_path):
    mt.write_records(MIXED, tmp_path / "records", shards=1)
    assert list(decode_records(tmp_path / "records")) == MIXED
    packed = Packed(MIXED, Target()).changed(groups=np.array([-1, 5]))
    spooled = Spool([packed]).batch(tf.range(2))[0]
    streamed = mt.read_records(tmp_path / "records", padded=True)
    for batch in (next(iter(mt.dataset(MIXED, padded=True))), next(iter(streamed)), spooled):
        assert batch["fields"].numpy().tolist() == TEXTS
        assert batch["length"].numpy().tolist() == [1, 2]
    assert spooled["groups"].numpy().tolist() == [-1, 5]
    assert "fields" not in next(iter(mt.dataset(MIXED[:1])))


def kind_of(values, name="x", count=60, **options):
    rng = random.Random(0)
    trees = [mt.Tree(parents=[-1, 0, 0], fields={name: values(i, rng)}) for i in range(count)]
    return find_kinds(samples_of(trees), **options)[0].kind


@pytest.mark.parametrize(
    ("kind", "name", "values"),
    [
        ("number", "x", lambda i, rng: [rng.random() * 1e-12, None, "3.5e-12"]),
        ("number", "x", lambda i, rng: [rng.randrange(9), rng.randrange(9), "n/a"]),
        ("number", "bytes", lambda i, rng: [rng.randrange(10**9) for _ in range(3)]),
        ("number", "paid", lambda i, rng: [rng.randrange(10**9)] * 3),
        ("number", "type_id", lambda i, rng: rng.choices(range(4), k=3)),
        ("category", "x", lambda i, rng: rng.choices(["Hash Join", "Seq Scan", None], k=3)),
        ("text", "x", lambda i, rng: [f"a post about {rng.random()}"] * 3),
        ("text", "x", lambda i, rng: ["".join(rng.choices("今天气很好不是的", k=9))] * 3),
        ("id", "x", lambda i, rng: [3 * i, 3 * i + 1, 3 * i + 2]),
        ("id", "x", lambda i, rng: [f"order-{i}"] * 3),
        ("id", "x", lambda i, rng: [f"{rng.getrandbits(64):x}" for _ in range(3)]),
        ("id", "tweetId", lambda i, rng: [rng.getrandbits(62) for _ in range(3)]),
        ("category", "part_id", lambda i, rng: rng.sample("abcdef", 3)),
        ("id", "node_id", lambda i, rng: [1, 2, 3]),
    ],
)
def test_each_kind_is_found(kind, name, values):
    assert kind_of(values, name) == kind


def test_few_values_or_a_kept_field_are_no_id():
    assert kind_of(lambda i, _: [f"kind{i}"] * 3, count=8) == "category"
    assert kind_of(lambda i, _: [i] * 3, keep=("x",)) == "number"


def test_python_and_the_graph_find_the_same_words():
    text = "(Größe >= 1.5) AND t.col_2 ~~ 'a\\b' [x]^ #tag தமிழ் 天气"
    cells = Cells.of({"fields": tf.constant([[f"f\t{text}"]])})
    found = [word.decode() for word in cells.words(tf.constant([True]))[1].numpy()]
    assert found == [f"f\t\t{word}" for word in words_in(text)] and "f\t\tதமிழ்" in found


def test_the_layer_reads_numbers_alike_at_any_scale_and_is_saved(tmp_path):
    def vectors(change):
        sizes = np.random.default_rng(0).integers(1, 1000, (30, 2)).tolist()
        trees = [mt.Tree(parents=[-1, 0], fields={"x": list(map(change, s))}) for s in sizes]
        keras.utils.set_random_seed(0)
        layer, data = mt.layers.FieldEmbedding(4), mt.dataset(trees)
        layer.adapt(data)
        model = keras.Model(inputs := mt.Input(fields=True), layer(inputs))
        return model, (batch := next(iter(data))), model(batch).numpy()

    model, batch, wanted = vectors(lambda size: size + 0.5)
    for factor in (1e-30, 1e60):
        found = vectors(lambda size, factor=factor: (size + 0.5) * factor)[2]
        np.testing.assert_allclose(found, wanted, atol=1e-4)
    timestamps = vectors(lambda size: 1.7e12 + size)[2]
    assert len(np.unique(timestamps[..., 0].round(5))) == len(np.unique(wanted[..., 0].round(5)))
    model.save(tmp_path / "model.keras")
    np.testing.assert_allclose(keras.saving.load_model(tmp_path / "model.keras")(batch), wanted)


def test_a_node_s_vector_is_the_sum_of_its_names_values_and_weighted_words():
    kinds = [
        {"name": "op", "kind": "category", "values": ["scan"]},
        {"name": "text", "kind": "text", "words": ["a", "b"]},
    ]
    layer = mt.layers.FieldEmbedding(5, None, dropout=0.25, kinds=kinds, seed=0)
    layer.build(None)
    layer.terms.embeddings.assign(np.eye(6, 5, -1))  # Two names, one value and two words.
    nodes = [b"op\tscan\ntext\ta", b"", b"text\ta a b c d \xff", b"op\tsort\nother\ta"]
    with tf.GradientTape() as tape:
        found = layer({"fields": tf.constant([nodes])})[0]
    # Each of a text's n words weighs 2 / sqrt(n + 3).
    wanted = np.array([[1, 1, 1, 1, 0], [0] * 5, [0, 1, 0, 4 / 3, 2 / 3], [1, 0, 0, 0, 0]])
    np.testing.assert_allclose(found, wanted, rtol=1e-6)
    gradient = tf.convert_to_tensor(tape.gradient(found, layer.terms.embeddings.value))
    np.testing.assert_allclose(gradient[1:, 0], wanted.sum(0), rtol=1e-6)

    many = {"fields": tf.constant([[f"op\tscan\nother\t{n}" for n in range(1000)]])}
    dropped = layer(many, training=True).numpy()[0, :, [0, 2]]
    np.testing.assert_allclose(np.unique(dropped), [0, 4 / 3], rtol=1e-6)
    assert dropped.mean() == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("node", ["", "other\t1"])
def test_a_batch_with_nothing_known_gives_zeros_and_no_gradient(node):
    layer = mt.layers.FieldEmbedding(3, kinds=[{"name": "text", "kind": "text", "words": ["a"]}])
    with tf.GradientTape() as tape:
        found = layer({"fields": tf.constant([[node]])})
    gradient = tf.convert_to_tensor(tape.gradient(found, layer.terms.embeddings.value))
    assert found.numpy().tolist() == [[[0, 0, 0]]] and not gradient.numpy().any()
