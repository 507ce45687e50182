"""The loss on the order of the scores within a group."""

import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.models.test_costs import plans
from tests.samples import TINY, sentences
from tf_mtree.model.prepared import prepare
from tf_mtree.model.ranking import ranking_loss

TWO_PAIRS = np.kron(np.eye(2), [[0, 1], [1, 0]]).astype("float32")


def losses(scores, predicted, weights=1.0):
    logs = tf.math.log(tf.constant(predicted, tf.float32))[:, None]
    return ranking_loss(tf.constant(scores, tf.float32), logs, TWO_PAIRS * weights, weights).numpy()


def test_a_pair_weighs_by_what_the_wrong_pick_would_cost():
    # The roots of the scores are 3, 4, 30 and 40, and a tie costs ln 2.
    found = losses([9, 16, 900, 1600], [1, 1, 1, 1])
    np.testing.assert_allclose(found, np.log(2) * np.array([7 / 5, 7 / 5, 14, 14]) / 19.25, 1e-5)


def test_the_right_order_costs_little_in_any_unit():
    scores = np.array([1, 3, 3, 1])
    right, _, wrong, _ = found = losses(scores, [1, 3, 1, 3])
    assert right < 0.01 * wrong
    np.testing.assert_allclose(losses(1e6 * scores, [1, 3, 1, 3]), found, 1e-5)


def test_equal_scores_and_zeros_cost_nothing():
    assert not losses([0, 0, 5, 5], [1, 2, 3, 4]).any() and not losses([0] * 4, [1, 2, 3, 4]).any()


def test_a_score_of_no_weight_reaches_no_other_example():
    weights = np.array([1, 1, 1, 0], "float32")
    low, high = (losses([1, 2, 3, held], [1, 1, 1, 1], weights)[:3] for held in (4, 4000))
    np.testing.assert_array_equal(low, high)


def test_training_adds_so_much_of_it():
    trees = [tree.replace(group=row // 2) for row, tree in enumerate(plans(4))]
    options, found = {"keep_fields": "cost", "head": "log-scores", "seed": 0}, {}
    for ranking in (0.0, 2.0):
        model = mt.TreeModel.from_examples(trees, "regress", ranking=ranking, **options)
        loss, predicted = model.loss_and_outputs(next(iter(model.dataset(trees))), training=True)
        found[ranking] = float(loss)
    added = losses([tree.label for tree in trees], predicted.numpy()[:, 0]).mean()
    assert found[2.0] - found[0.0] == pytest.approx(2 * added, rel=1e-3)


def test_many_costs_are_ranked_by_default_and_other_heads_refuse():
    data = prepare("regress", needs_dev=False, train=plans(2000), keep_fields="cost")
    assert data.description.settings.ranking == 1
    with pytest.raises(mt.InputError, match="ranking needs head=log-scores"):
        mt.TreeModel.from_examples(sentences(20), ranking=1.0, **TINY)
