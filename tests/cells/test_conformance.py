"""What every cell must do, on each path that it has. A cell that a user might write is one."""

import random

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tf_mtree as mt
from tests.cells import plain
from tests.samples import RELATIONS, WORDS, as_ids, as_ragged, sentences

IDS = {relation: i for i, relation in enumerate(RELATIONS, 1)}
UNITS, SIZE = 3, 2


class UsersCell(mt.cells.Cell):
    """Uses its weights directly, and none of the optional methods."""

    def build(self, input_shape):
        self.w = self.add_weight(name="w", shape=(input_shape[-1], self.units))
        self.u = self.add_weight(name="u", shape=(self.units, self.units))

    def message(self, child, parent, edge):
        return tf.tanh(child[0] @ self.u), tf.ones_like(child[0][:, :1])

    def update(self, inputs, received):
        return (tf.tanh(inputs @ self.w + received[0] / tf.maximum(received[1], 1)),)


CELLS = {
    "child-sum": lambda **k: mt.cells.ChildSumCell(UNITS, **k),
    "additive": lambda **k: mt.cells.AdditiveCell(UNITS, 4, 2, **k),
    "full": lambda **k: mt.cells.FullCell(UNITS, 4, **k),
    "multiplicative": lambda **k: mt.cells.MultiplicativeCell(UNITS, 4, 2, **k),
    "tree-rnn": lambda **k: mt.cells.TreeRNNCell(UNITS, **k),
    "tree-rntn": lambda **k: mt.cells.TreeRNTNCell(UNITS, **k),
    "nary-lstm": lambda **k: mt.cells.NaryLSTMCell(UNITS, 3, **k),
    "users": lambda **k: UsersCell(UNITS, **k),
}
FUSED = ["child-sum", "additive", "multiplicative", "nary-lstm"]


class Subject:
    """A layer with random weights, beside its NumPy twin. The loop runs in float64."""

    def __init__(self, name, path):
        self.name, self.rng = name, np.random.default_rng(0)
        self.dtype, self.error = ("float32", 2e-5) if path == "fused" else ("float64", 1e-8)
        cell = CELLS[name](dtype=self.dtype)
        self.arity = getattr(cell, "arity", None)
        options = {"return_sequences": True, "jit_compile": path == "xla", "dtype": self.dtype}
        self.layer = mt.layers.Recursive(cell, use_fused=path == "fused", **options)
        self.layer.build((None, None, SIZE), {"parents": None})
        for weight in cell.weights:
            weight.assign(self.rng.normal(0, 0.5, weight.shape))
        self.weights = {weight.name: weight.numpy().astype(float) for weight in cell.weights}

    def inputs(self, trees):
        return [self.rng.normal(size=(len(tree), SIZE)) for tree in trees]

    def expected(self, trees, xs, weights=None):
        each = zip(trees, xs, strict=True)
        return np.vstack([plain.outputs(self.name, weights or self.weights, *p, IDS) for p in each])

    def actual(self, trees, xs, **options):
        return self.layer(as_ragged(xs, self.dtype), as_ids(trees, **options)).values.numpy()

    def check(self, trees):
        """Compares the states, and each gradient along a random direction."""
        xs = self.inputs(trees)
        x, variables = as_ragged(xs, self.dtype), self.layer.trainable_weights
        mix = self.rng.normal(size=(len(x.values), UNITS))
        with tf.GradientTape() as tape:
            tape.watch(x.values)
            states = self.layer(x, as_ids(trees), training=True).values
            loss = tf.reduce_sum(states * mix)
        np.testing.assert_allclose(states, self.expected(trees, xs), atol=self.error)

        point = {"x": np.vstack(xs), **self.weights}
        gradients = tape.gradient(loss, {"x": x.values, **{v.name: v for v in variables}})
        cuts = np.cumsum([len(tree) for tree in trees])[:-1]
        for name, gradient in gradients.items():
            step = 1e-7 * self.rng.normal(size=point[name].shape)
            ahead, behind = (point | {name: point[name] + sign * step} for sign in (1, -1))
            a, b = (self.expected(trees, np.split(p["x"], cuts), p) for p in (ahead, behind))
            slope = np.sum(tf.convert_to_tensor(gradient).numpy() * step)
            change = np.sum((a - b) * mix) / 2
            assert slope == pytest.approx(change, rel=1e-3, abs=1e-12), name


SUBJECTS = [
    *(pytest.param((c, path), marks=pytest.mark.slow) for c in CELLS for path in ("xla", "plain")),
    *((c, "fused") for c in FUSED),
]


@pytest.fixture(scope="module", params=SUBJECTS, ids="-".join)
def subject(request):
    return Subject(*request.param)


@settings(max_examples=4)
@given(st.integers(0, 2**32), st.integers(1, 12))
def test_states_and_gradients_of_random_batches(subject, seed, count):
    subject.check(sentences(count, seed, subject.arity, most=12))


def test_a_single_node(subject):
    subject.check([mt.Tree(["good"], [-1], ["det"])])


def test_a_dag(subject):
    extra = [(0, 2, "nsubj"), (1, 4, "amod")]
    subject.check(
        [mt.Tree(WORDS[:5], [1, 3, 3, 4, -1], [*RELATIONS, "det", "det"], extra_edges=extra)]
    )


@pytest.mark.slow
def test_a_chain_and_a_star_of_5000_nodes(subject):
    shapes = [[*range(1, 5000), -1]] + ([] if subject.arity else [[-1] + [0] * 4999])
    trees = [mt.Tree(["the"] * 5000, parents, ["det"] * 5000) for parents in shapes]
    xs = subject.inputs(trees)
    actual, expected = subject.actual(trees, xs), subject.expected(trees, xs)
    np.testing.assert_allclose(actual, expected, atol=10 * subject.error)


def test_nodes_whose_children_span_several_tiles(subject):
    if subject.arity:
        star = mt.Tree(["the"] * 5, [-1, 0, 0, 0, 0], ["det"] * 5)
        with pytest.raises(tf.errors.InvalidArgumentError, match="Binarise"):
            subject.actual([star], subject.inputs([star]))
        return
    parents = [-1, 0, 0, 0] + [1] * 32 + [2] * 33 + [3] * 100
    subject.check([mt.Tree(["the"] * 169, parents, random.Random(0).choices(RELATIONS, k=169))])


def test_batch_padding_and_given_levels_change_nothing(subject):
    trees = sentences(6, 1, subject.arity)
    xs, rounding = subject.inputs(trees), 100 * np.finfo(subject.dtype).eps
    alone = np.vstack([subject.actual([t], [x]) for t, x in zip(trees, xs, strict=True)])
    np.testing.assert_allclose(subject.actual(trees, xs, levels=False), alone, atol=rounding)

    ids = as_ids(trees, padded=True)
    real = tf.sequence_mask(ids["length"])
    ids |= {key: tf.where(real, ids[key], 99_999) for key in ("parents", "relations", "levels")}
    padded = subject.layer(as_ragged(xs, subject.dtype).to_tensor(np.nan), ids).numpy()
    np.testing.assert_allclose(padded[real], alone, atol=rounding)
    assert not padded[~real].any()


def test_node_order_matters_only_to_ordered_cells(subject):
    tree = mt.Tree(WORDS[:4], [2, 2, 3, -1], [*RELATIONS, "det"])
    flipped = mt.Tree(tree.tokens[::-1], [-1, 0, 1, 1], tree.relations[::-1])
    (x,) = subject.inputs([tree])
    one, other = subject.actual([tree], [x]), subject.actual([flipped], [x[::-1]])[::-1]
    same = np.allclose(one, other, atol=subject.error)
    assert same == (subject.arity is None)


@pytest.mark.parametrize(
    ("name", "fused"),
    [*(pytest.param(c, False, marks=pytest.mark.slow) for c in CELLS), *((c, True) for c in FUSED)],
)
def test_shared_subtrees_change_no_state_and_no_gradient(name, fused):
    trees = sentences(60, 2, 2, most=5) * 2
    results, embedding, cell = [], mt.layers.Embedding(8, SIZE), CELLS[name]()
    for share in (True, False):
        options = {"share_subtrees": share, "jit_compile": False, "return_sequences": True}
        layer = mt.layers.Recursive(cell, embedding=embedding, use_fused=fused, **options)
        ids = as_ids(trees)
        with tf.GradientTape() as tape:
            states = layer(ids["tokens"], ids, training=True).values
            loss = tf.reduce_sum(states * np.random.default_rng(0).normal(size=states.shape))
        results.append([states, *tape.gradient(loss, layer.trainable_weights)])
    for shared, separate in zip(*results, strict=True):
        np.testing.assert_allclose(*map(tf.convert_to_tensor, (shared, separate)), atol=2e-4)
