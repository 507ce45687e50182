"""The kernel gives the states and the gradients of the loop."""

import functools
import random
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import tf_mtree as mt
from tests.samples import RELATIONS, WORDS, as_ids, sentences
from tf_mtree.engine.kernel import fusing, kernel, memory

UNITS, SIZE = 9, 10  # Enough for the products of `blocks`, and no multiple of their vectors.
CELLS = {
    "child-sum": lambda: mt.cells.ChildSumCell(UNITS),
    "additive": lambda: mt.cells.AdditiveCell(UNITS, 4, 3),
    "multiplicative": lambda: mt.cells.MultiplicativeCell(UNITS, 4, 3),
    "nary-lstm": lambda: mt.cells.NaryLSTMCell(UNITS, 3),
    "additive-features": lambda: mt.cells.AdditiveCell(UNITS),
    "multiplicative-features": lambda: mt.cells.MultiplicativeCell(UNITS),
}
pytestmark = pytest.mark.slow


@functools.cache
def built(name):
    """One layer for each cell, so that its loop is traced once."""
    keras.utils.set_random_seed(0)
    layer = mt.layers.Recursive(CELLS[name](), jit_compile=False)
    layer.build((None, None, SIZE), {"parents": None, "edge_features": (None, None, 3)})
    rng = np.random.default_rng(0)
    for weight in layer.weights:
        weight.assign(rng.normal(0, 0.3, weight.shape))
    return layer


class Case:
    """A batch, and the layers that take it on each path with the same weights."""

    def __init__(self, name, trees, ids=False, **options):
        rng, base = np.random.default_rng(1), built(name)
        self.trees = as_ids(trees, padded=True) if isinstance(trees, list) else trees
        words = rng.normal(size=(8, SIZE)).astype("float32")
        embedding = mt.layers.Embedding(8, SIZE, weights=words) if ids else None
        self.x = self.trees["tokens"] if ids else tf.gather(words, self.trees["tokens"])
        self.inputs = [] if ids else [self.x]
        if name.endswith("features"):
            features = tf.constant(rng.normal(size=(*self.x.shape[:2], 3)), tf.float32)
            self.trees = self.trees | {"edge_features": features}
            self.inputs.append(features)
        options = {"embedding": embedding, "return_state": True, "seed": 1} | options
        self.kernel, self.loop = (
            mt.layers.Recursive(base.cell, use_fused=fused, jit_compile=False, **options)
            for fused in (True, False)
        )
        self.loop._loop = base._loop

    def results(self, call, training=True, watch=True):
        """The outputs, then the gradients of a random mix of them."""
        rng, inputs = np.random.default_rng(2), self.inputs * watch
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = tf.nest.flatten(call(self.x, self.trees, training=training))
            loss = sum(tf.reduce_sum(part * rng.normal(size=part.shape)) for part in outputs)
        sources = inputs + self.kernel.trainable_weights
        gradients = tape.gradient(loss, [getattr(x, "value", x) for x in sources])
        return [tf.convert_to_tensor(x).numpy() for x in (*outputs, *gradients)]

    def check(self, **how):
        assert_close(self.results(self.kernel, **how), self.results(self.loop, **how))


def assert_close(actual, expected):
    for found, wanted in zip(actual, expected, strict=True):
        scale = max(1, np.abs(wanted).max(initial=0))
        np.testing.assert_allclose(found, wanted, atol=5e-5 * scale, equal_nan=False)


@pytest.fixture(autouse=True)
def stale_memory(monkeypatch):
    """The kernel's arrays start as NaN, so that reading one before it is written shows."""
    allocate = memory.allocate

    def filled(shapes):
        (room := allocate(shapes)).fill(np.nan)
        return room

    monkeypatch.setattr(memory, "allocate", filled)


@pytest.fixture
def plans(monkeypatch):
    """The plans that the kernel makes."""
    made, make = [], kernel.make_plan
    monkeypatch.setattr(kernel, "make_plan", lambda *given: made.append(make(*given)) or made[-1])
    return made


@pytest.fixture
def three_threads(monkeypatch):
    monkeypatch.setattr(fusing, "cores", lambda: 3)
    monkeypatch.setattr(kernel, "_WORK_PER_THREAD", 1)


OPTIONS = {
    "ids": st.booleans(),
    "return_sequences": st.booleans(),
    "return_state": st.booleans(),
    "go_backwards": st.booleans(),
    "share_subtrees": st.booleans(),
    "readout": st.sampled_from(["root", "mean"]),
    "dropout": st.sampled_from([0, 0, 0.3]),
}


@pytest.mark.parametrize("name", CELLS)
@settings(max_examples=8)
@given(st.integers(0, 2**32), st.fixed_dictionaries(OPTIONS))
def test_random_batches_and_options(name, seed, options):
    rng = random.Random(seed)
    trees = sentences(rng.randint(1, 30), seed, 2, dag=rng.random() < 0.5)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fusing, "cores", lambda: 1 + seed % 4)
        patch.setattr(kernel, "_WORK_PER_THREAD", 1)
        Case(name, trees, **options).check(training=rng.random() < 0.7, watch=rng.random() < 0.7)


@pytest.mark.parametrize("name", ["child-sum", "multiplicative", "nary-lstm"])
@pytest.mark.parametrize(
    "options",
    [
        {"readout": "root+max", "ids": True},
        {"readout": "root+max", "recurrent_dropout": 0.3},
        {"readout": "max", "go_backwards": True, "return_state": False, "ids": True},
        {"readout": "max"},  # Repeated words tie, and share the gradient.
    ],
    ids=str,
)
def test_pooling_in_the_kernel_equals_pooling_outside(name, options, three_threads, plans):
    """Both sides take the kernel, since the loop's rounding would break ties in its own way."""
    inside, outside = (Case(name, sentences(24, 0, 2, dag=True), **options) for _ in range(2))
    outside.kernel._pools_in_kernel = lambda *_: False
    assert_close(inside.results(inside.kernel), outside.results(outside.kernel))
    assert len(plans[0].copy_trees) and not len(plans[-1].copy_trees)


@pytest.mark.parametrize("name", ["child-sum", "multiplicative", "nary-lstm"])
def test_a_seed_gives_both_paths_the_same_dropout(name, three_threads):
    for options in ({"ids": True}, {"dropout": 0.2, "go_backwards": True}):
        trees = sentences(12, 0, 2, dag=True)
        case = Case(name, trees, recurrent_dropout=0.4, return_sequences=True, **options)
        case.check()
        assert not np.allclose(*(case.results(case.kernel)[0] for _ in range(2)))


def test_the_max_readout():
    Case("multiplicative", sentences(8), readout="max", dropout=0.1).check()


@pytest.mark.parametrize("name", ["additive", "multiplicative", "nary-lstm"])
def test_levels_of_several_tiles_on_several_threads(name, three_threads, plans):
    case = Case(name, sentences(900, 0, 3), ids=True, share_subtrees=False)
    case.check()
    case.check(training=False)
    assert {plan.counts[0] for plan in plans} == {3}


@pytest.mark.parametrize(("size", "folded"), [(3 * UNITS + 1, False), (3 * UNITS + 2, True)])
def test_both_sides_of_the_size_at_which_two_matrices_are_folded(size, folded, monkeypatch):
    seen, recurrence = [], kernel.Kernel._recurrence

    def spy(self, weights, product, *rest):
        seen.append(bool(len(product)))
        return recurrence(self, weights, product, *rest)

    monkeypatch.setattr(kernel.Kernel, "_recurrence", spy)
    Case("multiplicative", [shaped([*range(1, size), -1])]).check()
    assert seen == [folded] * 3  # Forwards, backwards, and for the gradients.


def shaped(parents):
    rng = random.Random(0)
    words, relations = (rng.choices(kind, k=len(parents)) for kind in (WORDS, RELATIONS))
    return mt.Tree(words, parents, relations)


@pytest.mark.parametrize("top_down", [False, True])
def test_a_very_deep_and_a_very_wide_tree(top_down, three_threads):
    trees = [shaped([*range(1, 600), -1]), shaped([-1] + [0] * 599)]
    Case("multiplicative", trees, ids=True, go_backwards=top_down, readout="mean").check()


@pytest.mark.parametrize("name", ["multiplicative", "nary-lstm", "multiplicative-features"])
@pytest.mark.parametrize("count", [0, 2])
def test_an_empty_batch_and_one_without_edges(name, count):
    ids = as_ids([shaped([-1])] * 2, padded=True)
    Case(name, {key: value[:count] for key, value in ids.items()}).check()


def test_node_states():
    case = Case("multiplicative", sentences(8), ids=True)
    case.kernel(case.x, case.trees)
    calls = (
        lambda x, trees, training, layer=layer: layer.node_states(x, trees)
        for layer in (case.kernel, case.loop)
    )
    assert_close(*map(case.results, calls))


def test_equal_vectors_are_merged_outside_training_and_apart_for_a_gradient(plans):
    case = Case("multiplicative", sentences(10) * 3)
    nodes = int(sum(case.trees["length"]))
    case.check(training=False)
    case.check(training=True)
    merged, *apart = (len(plan.rows) for plan in plans)
    assert merged <= nodes / 3 and apart == [nodes] * 2


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", ["multiplicative", "additive"])
def test_a_tape_outside_a_function_gets_each_equal_vectors_own_gradient(name, training):
    case = Case(name, sentences(5) * 2)
    expected = case.results(case.loop)
    assert_close(case.results(tf.function(case.kernel, autograph=False), training), expected)


@pytest.mark.parametrize("traced", [False, True])
def test_a_layer_called_twice_under_a_persistent_tape(traced):
    case, other = Case("multiplicative", sentences(6)), Case("multiplicative", sentences(9, 1))

    def gradients(layer):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(case.x)
            first = layer(case.x, case.trees, training=True)[0]
            second = layer(other.x * tf.reduce_sum(first), other.trees, training=True)[2]
        sources = [case.x, *layer.trainable_weights]
        found = [g for target in (second, first, second) for g in tape.gradient(target, sources)]
        return list(map(tf.convert_to_tensor, found))

    expected = gradients(case.loop)
    case.kernel(case.x, case.trees)
    run = tf.function(gradients, autograph=False) if traced else gradients
    assert_close(run(case.kernel), expected)


def test_two_models_in_two_threads_repeat_their_own_bits(three_threads):
    cases = [Case(name, sentences(60, 0, 3), ids=True) for name in ("multiplicative", "nary-lstm")]
    alone = [case.results(case.kernel) for case in cases]
    with ThreadPoolExecutor(2) as pool:
        together = pool.map(lambda case: [case.results(case.kernel) for _ in range(10)], cases)
    for expected, repeats in zip(alone, together, strict=True):
        np.testing.assert_equal(repeats, [expected] * 10)


@pytest.mark.parametrize("name", ["child-sum", "multiplicative", "nary-lstm"])
def test_a_nan_reaches_its_ancestors_and_no_other_node(name):
    case = Case(name, [shaped([1, 3, 3, -1])] * 2, return_sequences=True)
    case.x = tf.tensor_scatter_nd_update(case.x, [[0, 0, 4]], [np.nan])
    case.inputs = [case.x]
    h, _, _, of_x, of_kernel, *_ = case.results(case.kernel)
    assert np.isnan(h).all(-1).tolist() == [[True, True, False, True], [False] * 4]
    assert np.isnan(of_x[0]).all() and np.isnan(of_kernel).all()
    assert np.isfinite(h[1]).all() and np.isfinite(of_x[1]).all()


@pytest.mark.parametrize("size", [2, 4])
def test_vectors_of_another_size_are_refused(size):
    case = Case("multiplicative-features", sentences(3))
    wrong = tf.ones([*case.x.shape[:2], size])
    with tf.GradientTape() as tape:
        root = case.kernel(case.x, case.trees)[0]
    with pytest.raises(ValueError, match="output gradients have the shape"):
        tape.gradient(root, case.kernel.trainable_weights, tf.ones([size, UNITS]))
    with pytest.raises(ValueError, match="inputs have the shape"):
        case.kernel(wrong, case.trees)

    @tf.function(input_signature=[tf.RaggedTensorSpec([None] * 3, ragged_rank=1)], autograph=False)
    def of_any_size(features):
        return case.kernel(case.x, case.trees | {"edge_features": features}, training=True)

    with pytest.raises(tf.errors.InvalidArgumentError, match="edge features have the shape"):
        of_any_size(tf.RaggedTensor.from_tensor(wrong, case.trees["length"]))
