"""What is fitted on dev, and that no row is scored by a fit that has seen it."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import f1_score

from tf_mtree.heads.base import Counted
from tf_mtree.heads.calibration import Calibration, DevOutputs, out_of_fold, to_probabilities
from tf_mtree.heads.linear import fit_classes


def evidence(logits, truth, scores=None):
    scores = np.zeros((len(truth), 1)) if scores is None else scores
    return DevOutputs(to_probabilities(logits, truth.ndim == 1), scores, truth, np.ones(len(truth)))


def drawn(rng, logits):
    return (logits + rng.gumbel(size=logits.shape)).argmax(1)


def test_it_finds_the_temperature_and_the_weight_that_made_the_labels():
    rng = np.random.default_rng(0)
    tree, bag = rng.normal(0, 3, (2, 20_000, 3))
    found = Calibration.fitted(evidence(tree, drawn(rng, 0.5 * tree + 0.8 * bag), bag), False)
    assert (np.exp(found.sharpness), found.weight) == pytest.approx((0.5, 0.8), abs=0.03)


def test_a_rows_own_label_does_not_reach_its_score():
    rng = np.random.default_rng(0)
    tree, bag = rng.normal(size=(2, 40, 2))
    truth = drawn(rng, tree + bag)
    flipped = np.where(np.arange(40) == 7, 1 - truth, truth)
    before, after = (out_of_fold(evidence(tree, y, bag), True) for y in (truth, flipped))
    assert (before[7] == after[7]).all() and not np.allclose(before, after)


def test_thresholds_find_a_rare_class_and_never_hide_it():
    rng = np.random.default_rng(0)
    logits = np.stack([np.zeros(5000), rng.normal(-3.5, 1, 5000)], 1)
    dev = evidence(logits, drawn(rng, logits))
    plain, moved = (out_of_fold(dev, thresholds).argmax(1) for thresholds in (False, True))
    assert f1_score(dev.truth, plain) < 0.05 and f1_score(dev.truth, moved) > 0.15
    weighted = dev._replace(weights=np.where(dev.truth, 20.0, 1.0))
    offsets = Calibration.fitted(
        weighted._replace(probabilities=to_probabilities(logits + np.array([0, 3]), True)), True
    ).offsets
    assert offsets[1] >= offsets[0]


def test_each_class_of_a_set_gets_its_own_threshold():
    rng = np.random.default_rng(0)
    truth = (rng.random((2000, 2)) < 0.3).astype(float)
    logits = 4 * (truth - 0.5) + [2.5, -2.5] + rng.normal(0, 0.3, truth.shape)
    assert ((logits > 0) == truth).mean() < 0.6
    assert ((out_of_fold(evidence(logits, truth), True) > 0.5) == truth).mean() > 0.99


@pytest.mark.parametrize("classes", [3, 5000])
def test_the_linear_model_learns_few_classes_and_many(classes):
    truth = np.tile(np.arange(classes), 4)
    words = np.stack([truth, classes + np.random.default_rng(0).integers(50, size=len(truth))], 1)
    counts = sparse.csr_matrix(
        (np.ones(words.size), words.ravel(), np.arange(0, words.size + 1, 2))
    )
    (model,) = fit_classes(Counted(counts, truth, np.ones(len(truth))), classes, [0.5])
    np.testing.assert_array_equal(model.scores(counts[:300]).argmax(1), truth[:300])
