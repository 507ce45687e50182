"""The parts of the default for costs: rates, the ceiling, hops, and several models."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tests.samples import TINY, sentences, served
from tf_mtree.data.field_kinds import FieldKind
from tf_mtree.parts.embedders.neighbours import MessagePassing
from tf_mtree.parts.shares.ceiling import Ceiling
from tf_mtree.parts.shares.rates import Rates

RATES = {"scan": 1.0, "sort": 8.0}


def plan(rng):
    """A join of two steps. Each has its own time for a unit of `cost`, a running total."""
    ops, costs = rng.choices(list(RATES), k=2), [10 ** rng.uniform(0, 3) for _ in range(3)]
    label = 3 * costs[0] + sum(RATES[op] * cost for op, cost in zip(ops, costs[1:], strict=True))
    fields = {"op": ["join", *ops], "cost": [sum(costs), *costs[1:]]}
    return mt.Tree(parents=[-1, 0, 0], fields=fields, label=label)


def plans(count, seed=0):
    rng = random.Random(seed)
    return [plan(rng) for _ in range(count)]


@pytest.mark.parametrize(
    ("bias", "amounts"), [([0, -50], [9e3, 2e3, 5e3]), ([-50, 0], [2e3, 2e3, 4e3])]
)
def test_a_share_is_proportional_to_a_number_or_to_the_node_s_own_part_of_it(bias, amounts):
    tree = mt.Tree(parents=[-1, 0, 0, 2], fields={"cost": [9e3, 2e3, 5e3, 1e3]})
    trees = next(iter(mt.dataset([tree])))
    layer, zeros = Rates([vars(FieldKind("cost", "number"))]), tf.zeros([4, 1])
    layer(zeros, zeros, trees)
    layer.bias.assign(bias)
    shares = np.exp(layer(zeros, zeros, trees))[:3, 0]
    np.testing.assert_allclose(shares / shares[1], np.divide(amounts, 2e3), rtol=1e-3)


def test_a_wild_number_leaves_a_share_finite():
    trees = next(iter(mt.dataset([mt.Tree(parents=[-1, 0], fields={"cost": [1e300, -1e300]})])))
    layer, zeros = Rates([vars(FieldKind("cost", "number"))]), tf.zeros([2, 1])
    assert np.isfinite(tf.exp(layer(zeros, zeros, trees))).all()


def test_the_ceiling_keeps_a_tenth_of_the_excess_and_is_higher_for_a_larger_tree():
    shares = np.array([[30, 60, 1e9, 1e9], [25 * 2**10, 75 * 2**10, 0.5, 0.5], [50, 50, 50, 50]])
    logs = np.log(shares, dtype="float32")[..., None]
    found = np.exp(Ceiling(100.0, 2.0)(logs, tf.constant([2, 2, 4])))[..., 0]
    np.testing.assert_allclose(found[:2, :2], [[30, 60], [50, 150]], rtol=1e-5)
    np.testing.assert_allclose(found[2], 50, rtol=1e-5)


def test_a_wild_rate_within_the_range_gives_about_the_highest_training_score():
    train = plans(100)
    model = mt.TreeModel.from_examples(train, "regress", keep_fields="cost", seed=0)
    rates = next(layer for layer in model.layers if isinstance(layer, Rates))
    rates.bias.assign(rates.bias + 7)
    assert model.head.highest == max(tree.label for tree in train)
    assert 1 < model.predict(train).max() / model.head.highest < 3


def test_later_data_can_only_raise_the_highest_score():
    head = mt.heads.LogScores()
    for scores, highest in [([1, 50], 50), ([1, 5], 50), ([1, 70], 70)]:
        head.adapt(scores)
        assert head.highest == highest


@pytest.mark.parametrize(("hops", "reached"), [(1, [0, 1, 2, 3]), (2, [0, 1, 2, 3, 4, 5])])
def test_a_hop_reaches_the_children_the_parent_and_the_siblings(hops, reached):
    trees = {"parents": tf.ragged.constant([[-1, 0, 0, 1, 2, 3, 5], [-1]])}
    layer, x = MessagePassing(hops), np.random.default_rng(0).normal(size=(2, 7, 8))
    before = layer(x.astype("float32"), trees)
    x[0, 1] += np.arange(8)
    changed = np.abs(layer(x.astype("float32"), trees) - before).max(-1) > 1e-6
    assert np.flatnonzero(changed).tolist() == reached


@pytest.mark.slow
def test_the_default_learns_each_step_s_rate_from_few_plans_and_exports(tmp_path):
    train, new = plans(200), plans(100, 1)
    model = mt.TreeModel.from_examples(train, "regress", keep_fields="cost", seed=0)
    settings = model.description.settings
    assert settings.rates and settings.hops
    model.fit(train, epochs=settings.epochs, verbose=0)
    scores = model.predict(new)[:, 0]
    assert np.abs(np.log(scores / [tree.label for tree in new])).mean() < 0.12
    model.save(tmp_path / "model.keras")
    version = keras.saving.load_model(tmp_path / "model.keras").export(tmp_path / "export")
    np.testing.assert_allclose(served(version, new)["score"], scores, rtol=1e-4)


@pytest.mark.slow
def test_a_resumed_run_keeps_its_ceiling_and_its_ranges(tmp_path):
    options = {"train": plans(60), "dev": plans(20, 1), "keep_fields": "cost", "decay_epochs": 2}
    mt.train("regress", tmp_path / "whole", epochs=2, **options)
    mt.train("regress", tmp_path / "run", epochs=1, **options)
    mt.train("regress", tmp_path / "run", epochs=2, resume=True, **options)
    odd = mt.Tree(parents=[-1, 0], fields={"op": ["join", "scan"], "cost": [2e9, 1e9]})
    whole, run = mt.Run(tmp_path / "whole"), mt.Run(tmp_path / "run")
    (expected,), (found,) = whole.predict([odd]), run.predict([odd])
    assert found == expected and found["unfamiliar"]
    assert any(isinstance(layer, Ceiling) for layer in run.model.layers)


@pytest.mark.slow
def test_several_models_answer_with_their_mean_and_start_another_run(tmp_path):
    options = {"train": plans(40), "dev": plans(20, 1), "keep_fields": "cost", "epochs": 1}
    metrics = mt.train("regress", tmp_path / "run", models=2, **options)
    model, new = mt.Run(tmp_path / "run").model, plans(5, 2)
    packed = model.description.pack(new)
    each, scores = model.stage_runner("fold_uncalibrated").rows(packed), model.predict(new)
    assert "folds" not in metrics and np.ptp(each, 1).all()
    np.testing.assert_allclose(np.sqrt(each.prod(1)), scores[:, 0], rtol=1e-4)
    later = mt.TreeModel.from_examples(options["train"], "regress", init_from=tmp_path / "run")
    np.testing.assert_allclose(later.predict(new), scores, rtol=1e-4)


def test_a_search_refuses_several_models():
    with pytest.raises(mt.InputError, match="models needs classes or scores"):
        mt.TreeModel.from_examples(sentences(20), "similarity", models=2, **TINY)
