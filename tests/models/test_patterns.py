"""The ridge regression on subtree patterns, and its blend with the tree."""

import random

import keras
import numpy as np
import pytest
from scipy import sparse

import tf_mtree as mt
from tests.samples import TINY, read_json, sentences
from tf_mtree.heads.ridge import fit_ridge, mixing_weight
from tf_mtree.model.prepared import prepare
from tf_mtree.parts.patterns import count_patterns


def patterns(*trees):
    """Each tree's patterns by bucket, and its sum of `mass`."""
    batch = next(iter(mt.dataset(trees, batch_size=len(trees))))
    *entries, sums = (x.numpy() for x in count_patterns(batch, 2**20, ["kind"], ["mass"]))
    found = [
        {b: round(v, 4) for t, b, v in zip(*entries, strict=True) if t == i}
        for i in range(len(trees))
    ]
    return found, sums[:, 0].tolist()


def test_patterns_tell_which_edge_leads_to_which_word_but_not_where_the_root_is():
    fields = {"kind": ["p", "q", None], "mass": [1.5, None, 2]}
    (middle, end, swapped, ring), sums = patterns(
        mt.Tree(list("abc"), [1, -1, 1], ["x", "root", "y"], fields=fields),
        mt.Tree(list("abc"), [-1, 0, 1], ["root", "x", "y"], fields=fields),
        mt.Tree(list("abc"), [1, -1, 1], ["y", "root", "x"], fields=fields),
        mt.Tree(
            list("abc"),
            [-1, 0, 1],
            ["root", "x", "y"],
            extra_edges=[(2, 0, "x")],
            fields=fields,
        ),
    )
    assert middle == end and sums == [3.5] * 4
    # They share just the three words, the four values and the three nodes as wholes.
    assert len(middle.keys() & swapped.keys()) == 10
    assert len(middle.keys() & ring.keys()) == 12  # And what `b` has next to it, in both ways.


def test_the_ridge_finds_what_each_part_adds_and_bounds_a_wild_sum():
    rng = np.random.default_rng(0)
    counts, sums = sparse.csr_matrix(rng.poisson(1, (300, 6)) * 1.0), rng.normal(5, 2, (300, 2))
    sums[:, 1] = 7
    truth = (counts @ np.arange(6) + 3 * sums[:, 0] + 1)[:, None]
    weights = np.arange(300) % 10 * 1.0
    ridge = fit_ridge(counts, sums, np.where(weights[:, None], truth, 1e6), weights)
    np.testing.assert_allclose(ridge.scores(counts, sums), truth, atol=0.1)
    assert abs(ridge.scores(counts, sums * 1e9) - truth).max() < 100


def test_the_mix_goes_to_the_model_that_is_right_and_halfway_if_they_err_apart():
    first, second = np.random.default_rng(0).normal(size=(2, 2000))
    for tree, ridge, weight in [(0, first, 0), (first, 0, 1), (first, second, 0.5)]:
        found = mixing_weight(ridge - tree, 0 * first - tree, np.ones(2000))
        assert found == pytest.approx(weight, abs=0.03)


def additive(count, label):
    """DAGs whose label follows from how often `good` occurs, and from a sum of numbers."""
    rng, trees = random.Random(0), []
    for tree in sentences(count, dag=True):
        masses = [round(rng.random(), 2) for _ in tree.tokens]
        total = tree.tokens.count("good") + sum(masses)
        trees.append(tree.replace(label=label(total), fields={"mass": masses}))
    return trees


@pytest.mark.slow
@pytest.mark.parametrize(
    ("head", "label", "back", "folds"),
    [("scores", lambda x: 1e9 + x, lambda x: x - 1e9, 0), ("log-scores", np.exp, np.log, 2)],
    ids=["far from zero", "logarithmic in folds"],
)
def test_an_untrained_tree_gives_way_to_the_ridge_in_the_answers_and_the_intervals(
    tmp_path, head, label, back, folds
):
    trees = additive(400, lambda total: float(label(total)))
    options = TINY | {"head": head, "folds": folds, "epochs": 1, "learning_rate": 1e-9}
    options |= {"patterns": 4096, "sum_nodes": False, "rounds": 0}
    mt.train("regress", tmp_path, train=trees[:350], **options)
    model, truth = mt.Run(tmp_path).model, back(np.array([tree.label for tree in trees[350:]]))
    found = back(model.predict(trees[350:], verbose=0)[:, 0])
    assert abs(found - truth).mean() < 0.15 * truth.std()
    assert np.ptp(back(model.intervals(trees[350:])), axis=1).mean() < 0.7 * truth.std()
    assert read_json(tmp_path / "metrics.json")["dev"]["spearman"] > 0.95


@pytest.mark.slow
def test_fit_blends_classes_only_with_validation_data_and_a_saved_model_keeps_that(tmp_path):
    trees = additive(400, lambda total: "high" if total > 2.7 else "low")
    model = mt.TreeModel.from_examples(trees[:250], learning_rate=1e-9, seed=0, rounds=0, **TINY)
    model.fit(trees[:250], verbose=0)
    assert model.has_bag and not model.network.blend.mix.numpy().any()
    model.fit(trees[:250], validation_data=trees[250:325], verbose=0)
    model.save(tmp_path / "model.keras")
    found = keras.saving.load_model(tmp_path / "model.keras").predict(trees[325:], verbose=0)
    labels = [tree.label for tree in trees[325:]]
    assert np.mean(np.array(model.labels)[found.argmax(1)] == labels) > 0.85


@pytest.mark.slow
def test_the_default_leaves_patterns_out_where_they_would_be_refused():
    trees = [tree.replace(fields=None) for tree in additive(40, float)]
    assert prepare("regress", train=trees).description.settings.patterns
    pairs = [mt.Pair(tree, tree, tree.label) for tree in trees]
    for train, options in [(pairs, {}), (trees, {"head": "log-scores", "sum_nodes": True})]:
        assert not prepare("regress", train=train, **options).description.settings.patterns
        with pytest.raises(mt.InputError, match="patterns"):
            mt.TreeModel.from_examples(train, "regress", patterns=64, **options)
