import datetime
import decimal
import pickle
import random

import numpy as np
import pyarrow as pa
import pytest

import tf_mtree as mt
from tf_mtree.trees.keys import input_key

TREE = mt.Tree(parents=[-1, 0, 0, 0], fields={"n": [1, 2.5, None, 4], "op": [*"abcd"]}, group=7)
POSTS = [
    {"thread": 1, "id": 10, "parent": None, "text": "Is it so?", "label": "rumour", "fold": 0},
    {"thread": 2, "id": 10, "parent": None, "text": "It is.", "label": "news", "fold": 1},
    {"thread": 1, "id": 12, "parent": 11, "text": None, "label": "rumour", "fold": 0},
    {"thread": 1, "id": 11, "parent": 10, "text": "No", "label": None, "fold": None},
]
COLUMNS = {"tree": "thread", "node": "id", "parent": "parent"}


def test_values_become_numbers_strings_or_nothing():
    given = [
        True,
        np.float32("nan"),
        "1.5",
        np.int64(3),
        np.datetime64("NaT"),
        decimal.Decimal("0.5"),
    ]
    tree = mt.Tree(parents=[-1] + [0] * 6, fields={"x": [*given, datetime.date(2024, 2, 1)]})
    assert tree.fields == {"x": ("true", None, "1.5", 3, None, 0.5, "2024-02-01")}
    assert tree.tokens == ("",) * 7
    assert mt.Tree(["a"], [-1], fields={}).fields is None


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"x": [1, 2]}, "the field 'x' has 2 entries"),
        ({"x": "a"}, "the field 'x' must be a list"),
        ({"x": [float("inf")]}, "the field 'x' is inf"),
        ({"x": [[1]]}, "the field 'x' holds a list"),
        ({1: [1]}, "name must be a string"),
        ([1], "a dict of lists"),
        ({}, "neither tokens"),
    ],
)
def test_bad_fields_are_refused(fields, message):
    with pytest.raises(mt.InputError, match=message):
        mt.Tree(parents=[-1], fields=fields)


def test_fields_and_group_are_part_of_a_tree():
    assert pickle.loads(pickle.dumps(TREE)) == TREE == eval(repr(TREE), {"Tree": mt.Tree})
    assert TREE.replace(group=8) != TREE != TREE.replace(fields={"n": [1, 2, 3, 4]})
    assert mt.Pair(TREE, TREE, group=1).replace(label="a").group == 1
    assert mt.Pair(TREE, TREE, group=1) != mt.Pair(TREE, TREE)
    with pytest.raises(TypeError):
        TREE.fields["n"] = (1, 2, 3, 4)


def test_the_input_key_counts_values_but_not_their_order_or_the_group():
    same = TREE.replace(fields={"op": [*"abcd"], "n": [1.0, 2.5, None, 4]}, group=None)
    other = TREE.replace(fields={"op": [*"abcd"], "n": [1, 2.5, None, 5]})
    assert input_key(same) == input_key(TREE) != input_key(other)


def test_fields_pass_through_transforms():
    binary = mt.transforms.binarize(TREE)
    assert (binary.fields["n"], binary.group) == ((1, 2.5, None, 4, None), 7)
    chain = mt.transforms.chain(binary)
    assert (chain.fields, chain.parents) == (TREE.fields, (1, 2, 3, -1))
    assert mt.transforms.collapse_unary(chain) == chain


def test_chains_are_contracted():
    fields = {"length": [None, 1, 2, 3, 4, 5], "radius": [9, 1, 3, 5, 6, 8], "type": [*"sabcde"]}
    short = mt.transforms.contract_chains(mt.Tree(parents=[-1, 0, 1, 2, 2, 4], fields=fields))
    assert short.parents == (-1, 0, 1, 1)
    assert short.fields == {
        "length": (None, 3, 3, 9),
        "radius": (9, 2, 5, 7),
        "type": ("s", "b", "c", "e"),
        "chain_nodes": (1, 2, 1, 2),
    }
    assert mt.transforms.contract_chains(short) == short


def test_each_object_is_a_node():
    scan = {"op": "Scan", "io": {"read": 4, "Actual Time": 1}, "Workers": [{"rows": 2}]}
    plan = {"op": "Sort", "Actual Rows": 5, "keys": ["a", ["b", 2]], "Plans": [scan, {"on": False}]}
    tree = mt.from_objects(plan, "Plans", drop="Actual *", context={"kb": 64}, label=2.5, group=3)
    assert (tree.parents, tree.relations) == ((-1, 0, 0), ("root", "0", "1"))
    assert (tree.label, tree.group, tree.words) == (2.5, 3, [])
    assert tree.fields == {
        "op": ("Sort", "Scan", None),
        "keys": ("a b 2", None, None),
        "io.read": (None, 4, None),
        "Workers.0.rows": (None, 2, None),
        "on": (None, None, "false"),
        "kb": (64, 64, 64),
    }


def test_a_star_has_few_relations_and_depth_is_no_limit():
    assert len(set(mt.from_objects({"children": [{"n": 1}] * 100}).relations)) == 9
    deep = {"n": 0}
    for _ in range(3000):
        deep = {"children": [deep]}
    assert mt.from_objects(deep).height == 3000


@pytest.mark.parametrize(
    ("root", "message"),
    [
        ({"Plan": {"Plans": [{"n": 1}]}}, "but its 'Plan' has"),
        ({"plans": [{"n": 1}]}, "seem to be under 'plans'"),
        ({"kids": [{"kids": [{"n": 1}]}]}, "seem to be under 'kids'"),
        ({"Plans": [3]}, "holds '3', which is no object"),
        ({"a": {"b": 1}, "a.b": 2}, "both named 'a.b'"),
        ("{}", "json.loads"),
    ],
)
def test_objects_that_would_be_misread_are_refused(root, message):
    with pytest.raises(mt.InputError, match=message):
        mt.from_objects(root, "Plans")


def frame(rows):
    return pytest.importorskip("pandas").DataFrame(rows)


@pytest.mark.parametrize(
    "table", [list, pa.Table.from_pylist, frame, lambda rows: frame(rows).convert_dtypes()]
)
def test_each_row_is_a_node(table):
    first, second = mt.from_rows(table(POSTS), **COLUMNS, group="fold")
    assert (first.parents, first.label, first.id, first.group) == ((-1, 2, 0), "rumour", 1, 0)
    assert first.fields == {"text": ("Is it so?", None, "No")}
    assert (second.label, second.source) == ("news", "row 1")
    assert mt.from_rows(table(POSTS), **COLUMNS, context="fold", drop="t*")[0].fields == {
        "fold": (0, 0, 0)
    }


def test_rows_come_in_any_order():
    rows = [{"thread": t, "id": n, "parent": n // 2, "n": n} for t in "ab" for n in range(1, 30)]
    random.Random(0).shuffle(rows)
    for tree in mt.from_rows(rows, **COLUMNS):
        names = (*tree.fields["n"], 0)
        assert [names[parent] for parent in tree.parents] == [n // 2 for n in names[:-1]]


@pytest.mark.parametrize(
    ("row", "change", "message"),
    [
        (2, {"parent": 99}, "row 2: the node 12 has the parent 99, which is not in the tree 1"),
        (3, {"id": 12}, "row 3: the tree 1 has the node 12 twice; it is also at row 2"),
        (3, {"parent": 12}, "row 2: the node 12 is its own ancestor"),
        (0, {"parent": 12}, "row 0: the tree 1 has no root"),
        (3, {"parent": None}, "row 3: the tree 1 has several roots: the nodes 10 and 11"),
        (2, {"label": "news"}, "row 2: 'label' is 'news' here but 'rumour' at row 0"),
        (2, {"thread": None}, "row 2: the row has no 'thread'"),
        (2, {"parent": 4.98e17}, "row 2: 'parent' .* lost digits"),
        (2, {"text": b"x"}, "row 2: the field 'text' holds a bytes"),
    ],
)
def test_a_bad_row_is_named(row, change, message):
    rows = [post | change if place == row else post for place, post in enumerate(POSTS)]
    with pytest.raises(mt.InputError, match=message):
        mt.from_rows(rows, **COLUMNS)


def test_a_missing_column_is_named():
    with pytest.raises(mt.InputError, match=r"no column 'class'\. Use one of \['thread'"):
        mt.from_rows(POSTS, **COLUMNS, label="class")
