"""The scores and the losses of similarity, against plain arithmetic."""

import numpy as np
import pytest
import tensorflow as tf
from scipy import sparse

import tf_mtree as mt
from tf_mtree.heads import retrieval


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype("float32")


def encoded(head, labels):
    return np.array([head.encode(label, "") for label in labels])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_map_at_r_is_the_mean_precision_among_the_first_r(form, monkeypatch):
    monkeypatch.setattr(retrieval, "_BLOCK", 200)
    rng, head = np.random.default_rng(0), mt.heads.Vectors()
    labels = np.array([*rng.integers(5, size=40), 99])  # The last has nothing to find.
    vectors = unit(rng.normal(size=(41, 6)) + np.eye(6)[labels % 6])
    wanted = []
    for query in range(40):
        order = [i for i in np.argsort(-vectors @ vectors[query]) if i != query]
        hits = labels[order] == labels[query]
        at_hits = [hits[: k + 1].mean() for k in range(hits.sum()) if hits[k]]
        wanted.append([sum(at_hits) / hits.sum(), hits[0], hits[:10].any()])
    found = head.metrics(encoded(head, labels.tolist()), form(vectors))
    assert [found[name] for name in head.measures] == pytest.approx(np.mean(wanted, 0))


def test_equal_vectors_earn_nothing_from_the_order_of_the_rows():
    head = mt.heads.Vectors()
    found = head.metrics(encoded(head, "aaabbb"), unit(np.ones((6, 2))))
    assert found["map_at_r"] == found["recall_at_1"] == 0


def test_a_tree_that_recurs_in_pairs_is_not_its_own_rival():
    head, (a, b, c, d, e) = mt.heads.Matches(), (mt.Tree([w], [-1]) for w in "abcde")
    pairs = [mt.Pair(a, b), mt.Pair(c, b), mt.Pair(b, a), mt.Pair(d, e)]
    truth = encoded(head, [head.label_of(pair, "") for pair in pairs])
    at = dict(
        zip("abcde", unit(np.array([[1, 0.1], [1, 0], [1, -0.1], [-1, 0], [-1, 1]])), strict=True)
    )
    outputs = np.array([[*at[p.a.tokens[0]], *at[p.b.tokens[0]]] for p in pairs])
    assert head.metrics(truth, outputs)["recall_at_1"] == 1
    assert np.max(head.loss(tf.constant(truth), tf.constant(outputs[:, None]))) < 1e-3
    outputs[3, 2:] = 1, 0
    assert head.metrics(truth, outputs)["recall_at_1"] == 0


def test_the_loss_sets_each_classmate_against_all_strangers():
    head, vectors = mt.heads.Vectors(4, 0.5), unit(np.random.default_rng(0).normal(size=(5, 3)))
    weights = np.exp(4 * vectors @ vectors[0])
    mates = weights[1:3] * np.exp(-4 * 0.5)
    losses = head.loss(
        tf.constant(encoded(head, ["a", "A ", "a", "b", "c"])), np.stack([vectors] * 2, 1)
    ).numpy()
    assert losses[0] == pytest.approx(-np.log(mates / (mates + weights[3:].sum())).mean(), 1e-5)
    assert losses[3] == losses[4] == 0
