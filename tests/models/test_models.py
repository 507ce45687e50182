"""The parts that the recipes' models are built from."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY, as_ids, sentences, served, write_jsonl
from tf_mtree.parts.encoders.aligned import Alignment, Overlap


def pairs(count, label):
    trees = sentences(count)
    return [mt.Pair(a, b, label(a)) for a, b in zip(trees, trees[::-1], strict=True)]


def test_alignment_follows_its_equations_and_ignores_padding():
    nodes, lengths = np.random.default_rng(0).normal(size=(4, 5, 3)), [2, 5, 1, 3]
    layer = Alignment(6)
    found = layer(tf.constant(nodes, "float32"), tf.constant(lengths))
    real = [tree[:length] for tree, length in zip(nodes, lengths, strict=True)]
    for x, other, row in zip(real, real[2:] + real[:2], found, strict=True):
        cosines = x @ other.T / np.outer(*(np.linalg.norm(v, axis=1) for v in (x, other)))
        weights = np.exp(np.exp(layer.log_sharpness.numpy()) * cosines)
        y = weights / weights.sum(1, keepdims=True) @ other
        v = np.maximum(np.hstack([x, x - y, x * y]) @ layer.kernel.numpy(), 0)
        np.testing.assert_allclose(row, np.hstack([v.max(0), v.mean(0)]), atol=1e-5)
    with pytest.raises(tf.errors.InvalidArgumentError, match="at most 1000 nodes"):
        layer(tf.ones([2, 1001, 3]), tf.constant([1, 1001]))


def test_unpooled_alignment_gives_what_would_be_pooled():
    nodes, lengths = tf.random.stateless_normal([4, 5, 3], [0, 0]), tf.constant([2, 5, 1, 3])
    pooled, unpooled = Alignment(6), Alignment(6, pooled=False)
    wanted, _ = pooled(nodes, lengths), unpooled(nodes, lengths)
    unpooled.set_weights(pooled.get_weights())
    found = unpooled(nodes, lengths).numpy()
    means = found.sum(1) / lengths.numpy()[:, None]
    np.testing.assert_allclose(np.hstack([found.max(1), means]), wanted, atol=1e-6)


def test_overlap_marks_known_words_of_the_same_pair_only():
    firsts, seconds = [[5, 6, 1, 0], [7, 7, 8, 9]], [[1, 7, 5, 0], [6, 7, 0, 0]]
    marks = Overlap()(tf.constant(firsts + seconds)).numpy()[..., 0] > 0
    assert marks.astype(int).tolist() == [[1, 0, 0, 0], [1, 1, 0, 0], [0, 0, 1, 0], [0, 1, 0, 0]]


@pytest.mark.slow
@pytest.mark.parametrize("more", [{}, {"overlap": True, "second_pass": 3}], ids=["plain", "more"])
def test_a_model_with_attention_predicts_alike_by_every_route(tmp_path, mtree, more):
    examples = pairs(30, lambda tree: tree.label)
    path = write_jsonl(tmp_path / "pairs.jsonl", examples)
    mt.train("classify", tmp_path / "run", train=path, epochs=1, attention=4, **TINY | more)
    run = mt.Run(tmp_path / "run")
    wanted = [list(p["probabilities"].values()) for p in run.predict(examples)]
    data = mt.dataset(examples, batch_size=4)
    np.testing.assert_allclose(run.model.predict(data), wanted, atol=1e-6)
    version = mt.export(run, tmp_path / "served")
    np.testing.assert_allclose(served(version, examples)["probabilities"], wanted, atol=1e-6)

    large = mt.Pair(examples[0].a, mt.Tree(["the"] * 1001, [-1] + [0] * 1000), "pos")
    both = write_jsonl(tmp_path / "large.jsonl", [examples[0], large, *examples])
    for command in (
        ["predict", tmp_path / "run", both],
        ["train", "classify", "--train", both, "--set=attention=4", "--out", tmp_path / "other"],
    ):
        assert "large.jsonl:2: the tree has 1,001 nodes" in mtree(*command, fails=True)


def test_child_sum_on_a_chain_is_keras_lstm():
    x, lstm = tf.random.normal([1, 6, 3], seed=0), keras.layers.LSTM(4)
    wanted, trees = lstm(x), as_ids([mt.Tree(["the"] * 6, [1, 2, 3, 4, 5, -1])], padded=True)
    cell = mt.cells.ChildSumCell(4, unit_forget_bias=True)
    layer = mt.layers.Recursive(cell, jit_compile=False)
    layer(x, trees)
    kernels = [np.split(kernel, 4, axis=1) for kernel in lstm.get_weights()[:2]]
    for (i, f, u, o), gates, forget in zip(
        kernels,
        (cell.kernel, cell.recurrent_kernel),
        (cell.forget_kernel, cell.forget_recurrent_kernel),
        strict=True,
    ):
        gates.assign(np.hstack([i, o, u]))
        forget.assign(f)
    np.testing.assert_allclose(layer(x, trees), wanted, atol=1e-6)
