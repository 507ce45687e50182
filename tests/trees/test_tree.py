"""`Tree`, its transforms and its pictures."""

import pickle
from xml.etree import ElementTree

import pytest
from hypothesis import given

import tf_mtree as mt
from tests import strategies
from tf_mtree.trees.drawing import Picture, as_svg, as_text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"parents": [1, 0, -1]}, "cycle"),
        ({"parents": [1, 2, 0]}, "no root"),
        ({"parents": [-1, -1, 0]}, "several roots"),
        ({"parents": [3, -1, 1]}, "node 0 has parent 3, which is out of range"),
        ({"parents": [1, -1]}, "tokens has 3 entries but parents has 2"),
        ({"parents": []}, "empty"),
        ({"parents": [1.0, -1.0, True]}, "whole numbers, but has True"),
        ({"parents": [1.5, -1, 1]}, "whole numbers"),
        ({"tokens": "abc"}, "must be a list"),
        ({"tokens": ["a", None, 3]}, "must hold strings"),
        ({"features": [[1], [2], [float("nan")]]}, "finite"),
        ({"features": [[1], [2], [3, 4]]}, "equally long"),
        ({"label": float("inf")}, "finite"),
        ({"id": [1]}, "id must be"),
        ({"extra_edges": [(1, 0, "x")]}, "cycle"),
        ({"extra_edges": [(0, 3, "x")]}, "out of range"),
    ],
)
def test_what_is_not_a_tree_is_refused(arguments, message):
    with pytest.raises(mt.InputError, match=message):
        mt.Tree(**{"tokens": ["a", "b", "c"], "parents": [1, -1, 1]} | arguments)


def test_siblings_are_ordered_by_their_lowest_descendant():
    tree = mt.Tree(["a", "b", "c", "", ""], [3, 3, 4, 4, -1])
    assert tree.children()[4] == [3, 2]
    assert tree.relations == ("0", "1", "1", "0", "0")


def test_trees_and_errors_survive_pickling():
    tree = mt.Tree(None, [1, -1], features=[[1.5], [2.0]], label=3)
    assert pickle.loads(pickle.dumps(mt.Pair(tree, tree))) == mt.Pair(tree, tree)
    with pytest.raises(mt.InputError) as caught:
        mt.Tree(["a"], [0])
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_from_nested_takes_any_depth_and_stops_at_a_loop():
    nested = []
    for _ in range(99_999):
        nested = [nested]
    tree = mt.Tree.from_nested(nested, iter, features=lambda node: [len(node)])
    assert (len(tree), tree.height, tree.features.sum()) == (100_000, 99_999, 99_999)
    assert as_text(Picture(tree)).count("\n") == 99_999
    with pytest.raises(mt.InputError, match="limit"):
        mt.Tree.from_nested("loop", lambda node: [node], token=str)


def in_order(tree, node=None):
    node = tree.root if node is None else node
    return [node] + [below for child in tree.children()[node] for below in in_order(tree, child)]


@given(strategies.trees(most=14))
def test_binarize_keeps_every_node_in_order(tree):
    binary = mt.transforms.binarize(tree)
    assert max(map(len, binary.children())) <= 2
    assert [node for node in in_order(binary) if node < len(tree)] == in_order(tree)
    assert binary.relations[: len(tree)] == tree.relations


def test_the_other_transforms():
    tags = ["DT", "NN", "NP", "X", "S"]
    tree = mt.Tree(["A", "Cat", "", "", ""], [2, 2, 3, 4, -1], tags=tags, label=1)
    collapsed = mt.Tree(["A", "Cat", ""], [2, 2, -1], tags=tags[:3], label=1)
    assert mt.transforms.collapse_unary(tree) == collapsed
    assert mt.transforms.chain(tree) == mt.Tree(["A", "Cat"], [1, -1], tags=tags[:2], label=1)
    assert mt.transforms.map_tokens(tree, str.lower).words == ["a", "cat"]
    assert list(mt.transforms.tags_as_relations(tree).relations) == tags
    dag = tree.replace(extra_edges=[(0, 4, "x")])
    assert mt.transforms.drop_extra_edges(dag) == tree
    with pytest.raises(mt.InputError, match="drop_extra_edges"):
        mt.transforms.binarize(dag)


def test_a_tree_in_the_terminal():
    tree = mt.Tree(["The", "dog", "ran", "off"], [1, 2, -1, 2], ["det", "nsubj", "root", "prt"])
    assert as_text(Picture(tree, "1.", [0.1, 0.9, 0, 0.5], [None, None, "pos", None])).split(
        "\n"
    ) == [
        "1.",
        "ran  [pos]",
        "├─ nsubj 0.90 ─ dog",
        "│  └─ det 0.10 ─ The",
        "└─ prt 0.50 ─ off",
    ]


def test_words_stay_text_in_pictures():
    words = ["</text><script>&", "\x1b[2J\x00\u202e"]
    picture = Picture(mt.Tree(words, [1, -1], words, node_labels=words), title=words[1])
    assert as_text(picture).replace("\n", "").isprintable()
    texts = [element.text for element in ElementTree.fromstring(as_svg([picture])).iter()]
    assert texts.count("</text><script>&") == 3
    assert texts.count("\\x1b[2J\\x00\\u202e") == 3
