"""The settings `rounds` and `readout`, from training to an export."""

import random

import numpy as np
import pytest

import tf_mtree as mt
from tests.samples import TINY, WORDS, sentences, served, with_phrase_labels

pytestmark = pytest.mark.slow

TREES = sentences(24)


def twins(count, seed):
    """A root with two leaves, of which the first is labelled with the other's word."""
    words = random.Random(seed).choices(WORDS[:3], k=count)
    return [mt.Tree(["it", x, "is"], [2, 2, -1], node_labels=[x, None, None]) for x in words]


def test_a_label_that_depends_on_a_sibling_needs_a_round(tmp_path):
    data = {"train": twins(320, 0), "dev": twins(60, 1), "per_node": True}
    options = TINY | data | {"epochs": 10, "learning_rate": 0.02}
    options |= {"hidden": 0, "dropout": 0.0, "averaging": 0.0}
    with_round = mt.train("classify", tmp_path / "round", rounds=1, **options)["dev"]
    apart = mt.train("classify", tmp_path / "apart", rounds=0, top_down=True, **options)["dev"]
    assert with_round["accuracy"] == 1 and apart["accuracy"] < 0.5


@pytest.fixture(scope="module")
def counting(tmp_path_factory):
    """A run that counts the word `good`, which only a sum can do in larger trees."""
    trees = [tree.replace(label=tree.tokens.count("good")) for tree in sentences(300, most=12)]
    folder = tmp_path_factory.mktemp("counting")
    options = TINY | {"epochs": 15, "learning_rate": 0.02, "dropout": 0.0, "hidden": 0, "folds": 0}
    mt.train("regress", folder, train=trees, head="scores", rounds=1, readout="sum", **options)
    return mt.Run(folder)


def test_a_sum_counts_on_in_larger_trees_and_is_explained_and_served(counting, tmp_path):
    large = mt.Tree(["good", "film", "the"] * 10, range(-1, 29), ["det"] * 30)
    assert counting.model.predict([large])[0, 0] == pytest.approx(10, abs=2)
    tree = mt.Tree(["the", "good", "film"], [-1, 0, 0], ["det"] * 3)
    np.testing.assert_allclose(counting.explain(tree), [0, 1, 0], atol=0.3)
    ((_, gates),) = counting.forget_gates(tree)
    assert gates[0] == 0 and 0 < gates[1] < 1
    found = served(mt.export(counting.model, tmp_path), TREES)["score"]
    np.testing.assert_allclose(found, counting.model.predict(TREES)[:, 0], atol=1e-4)


def test_a_run_on_trees_of_another_size_starts_from_the_same_sum(counting):
    new = mt.TreeModel.from_examples(TREES, init_from=counting.folder, xla=False)
    np.testing.assert_allclose(new.embed(TREES), counting.embed(TREES), atol=1e-6)
    new = mt.TreeModel.from_examples(TREES, init_from=counting.folder, readout="sum+attention")
    np.testing.assert_allclose(new.embed(TREES)[:, :16], counting.embed(TREES), atol=1e-5)
    with pytest.raises(mt.InputError, match="has rounds=1"):
        mt.TreeModel.from_examples(TREES, init_from=counting.folder, rounds=2)


PAIRS = [mt.Pair(a, b, a.label) for a, b in zip(TREES, TREES[::-1], strict=True)]


@pytest.mark.parametrize(
    ("examples", "settings"),
    [
        (PAIRS, {"rounds": 1, "attention": 3, "readout": "max+attention"}),
        (TREES, {"rounds": 1, "members": 2, "structure": "sequence"}),
        (list(map(with_phrase_labels, TREES)), {"rounds": 1, "supervise_nodes": True}),
        (TREES, {"rounds": 0, "readout": "root+sum", "pieces": 8}),
    ],
    ids=["pairs", "members", "phrases", "one pass"],
)
def test_rounds_and_readouts_go_with_the_other_parts(examples, settings):
    model = mt.TreeModel.from_examples(examples, **TINY | {"learning_rate": 0.03} | settings)
    losses = model.fit(examples, epochs=25, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rounds": 1, "state": "c"}, "state=c needs rounds=0"),
        ({"readout": "sum", "state": "c"}, "state=c needs a readout"),
        ({"rounds": 1, "cell": "lstm"}, "rounds needs a tree cell"),
        ({"readout": "max+min"}, "several joined by"),
    ],
)
def test_settings_that_do_not_go_with_them_are_refused(settings, message):
    with pytest.raises(mt.InputError, match=message):
        mt.TreeModel.from_examples(TREES, **settings)
