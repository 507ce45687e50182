"""`explain` finds a planted cause."""

import random
from xml.etree import ElementTree

import numpy as np
import pytest

import tf_mtree as mt
from tests.samples import TINY, sentences, write_jsonl
from tests.strategies import random_parents
from tf_mtree.trees.transforms import without_subtree

HARMLESS = [["eval", "x", "input"], ["eval", "x", "x"], ["x", "input", "x"], ["x", "x", "x"]]


def planted(count, seed):
    """A tree is `unsafe` where `input` stands right under `eval`. Each also comes apart."""
    rng, trees = random.Random(seed), []
    for _ in range(count):
        parents = random_parents(rng, size := rng.randint(6, 14), None)
        tokens = rng.choices("abcdefgh", k=size)
        above, is_unsafe = rng.randrange(size), rng.random() < 0.5
        parents += [above, size, rng.randrange(size) if is_unsafe else above]
        tokens += ["eval", "input", "x"] if is_unsafe else rng.choice(HARMLESS)
        trees.append(
            mt.Tree(
                tokens, parents, ["child"] * len(tokens), label="unsafe" if is_unsafe else "safe"
            )
        )
    return trees


def test_a_subtree_goes_with_its_extra_edges():
    edges = [(3, 0, "x"), (4, 1, "y"), (4, 0, "z")]
    tree = mt.Tree(list("abcde"), [-1, 0, 0, 1, 2], extra_edges=edges, node_labels=range(5))
    rest = without_subtree(tree, 1)
    assert (rest.tokens, rest.parents, rest.relations) == (
        ("a", "c", "e"),
        (-1, 0, 1),
        ("0", "1", "0"),
    )
    assert rest.extra_edges == ((2, 0, "z"),) and rest.node_labels == (0, 2, 4)


@pytest.mark.slow
def test_the_default_model_blames_the_planted_subtree(tmp_path, mtree):
    mt.train("classify", tmp_path / "run", train=planted(1500, 0), epochs=8)
    model, right = mt.Run(tmp_path / "run").model, []
    unsafe = [tree for tree in planted(120, 1) if tree.label == "unsafe"]
    for tree in unsafe:
        falls = model.explain(tree)
        # All that stand above a cause lose it too, so the smallest subtree that matters is blamed.
        blamed = min(np.flatnonzero(falls > falls.max() / 2), key=tree.levels.__getitem__)
        right.append(tree.tokens[blamed] in ("eval", "input"))
    assert np.mean(right) >= 0.9
    np.testing.assert_allclose(model.explain(tree, "safe"), -falls, atol=1e-6)

    file = write_jsonl(tmp_path / "new.jsonl", [tree])
    printed = mtree("explain", tmp_path / "run", file)
    assert "predicted unsafe" in printed and f"child {falls[-3]:+.2f} ─ eval" in printed
    mtree("explain", tmp_path / "run", file, "--out", tmp_path / "why.svg")
    texts = [element.text for element in ElementTree.parse(tmp_path / "why.svg").iter()]
    assert f"child {falls[-3]:+.2f}" in texts


@pytest.mark.slow
def test_each_side_of_a_pair_has_its_falls_in_the_score():
    trees = [tree for tree in sentences(30) if len(tree) > 3]
    pairs = [mt.Pair(a, b, float(len(a))) for a, b in zip(trees, trees[::-1], strict=True)]
    model, pair = mt.TreeModel.from_examples(pairs, "regress", **TINY | {"hidden": 0}), pairs[0]
    of_a, of_b = model.explain(pair)
    node = next(n for n in range(len(pair.b)) if n != pair.b.root)
    whole, rest = model.predict([pair, pair.replace(b=without_subtree(pair.b, node))])[:, 0]
    assert len(of_a) == len(pair.a) and of_a[pair.a.root] == 0
    assert of_b[node] == pytest.approx(whole - rest, abs=1e-6) and whole != rest
    with pytest.raises(mt.InputError, match="explain takes 3,000"):
        model.explain(pair.replace(a=mt.Tree(["the"] * 3001, [-1] + [0] * 3000)))
