"""The kernel's order of work, and its own checks of the indices."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.samples import RELATIONS, WORDS, sentences
from tf_mtree.engine.kernel.plan import first_equal_rows, make_plan

GOOD = {
    "tree": [0, 0, 0, 1],
    "rows": [0, 1, 2, 0],
    "child": [0, 1],
    "parent": [1, 2],
    "edge_rows": [0, 1],
}


def plan_of(columns, sizes=(3, 2), shards=2):
    return make_plan(*(np.array(column, np.int32) for column in columns), sizes, True, shards)


@pytest.mark.parametrize(
    "change",
    [
        {"tree": [0, 0, 0, -1]},
        {"rows": [0, 1, 3, 0]},
        {"rows": [0, 1, -1, 0]},
        {"rows": [0, 1, 2]},
        {"child": [0, 4]},
        {"child": [-1, 1]},
        {"parent": [1, 4]},
        {"parent": [1, -1]},
        {"parent": [1]},
        {"parent": [1, 3]},
        {"parent": [1, 0]},
        {"edge_rows": [0, 2]},
        {"edge_rows": [0, -1]},
        {"edge_rows": [0]},
    ],
    ids=str,
)
def test_a_bad_index_is_refused(change):
    assert len(plan_of(GOOD.values()).places) == 4
    with pytest.raises(ValueError, match=r"out of range|cycle|negative"):
        plan_of((GOOD | change).values())


@given(st.integers(0, 9999), st.integers(1, 4))
def test_a_shard_holds_each_distinct_subtree_once_and_after_its_children(seed, shards):
    nodes, edges, texts = [], [], []

    def describe(tree, node):
        below = sorted((tree.relations[c], describe(tree, c)) for c in tree.children()[node])
        return repr((tree.tokens[node], below))

    for index, tree in enumerate(sentences(40, seed, most=4)):
        links = zip(range(len(tree)), tree.parents, tree.relations, strict=True)
        first = len(nodes)
        edges += [(first + c, first + p, RELATIONS.index(r)) for c, p, r in links if p >= 0]
        nodes += [(index, WORDS.index(token)) for token in tree.tokens]
        texts += [describe(tree, node) for node in range(len(tree))]
    plan = plan_of([*np.transpose(nodes), *np.transpose(edges)], (6, 3), shards)

    tile = np.full(len(plan.rows), -1)
    for index, (_, start, _, end) in enumerate(plan.tiles):
        tile[start:end] = index
    shard, parent = plan.tiles[tile, 0], np.repeat(range(len(tile)), np.diff(plan.first_edge))
    assert tile.min() == 0 and set(shard) == set(range(shards))
    assert (tile[plan.child] < tile[parent]).all() and (shard[plan.child] == shard[parent]).all()
    assert (plan.child < plan.tiles[tile[plan.child], 2]).all()
    assert [texts[node] for node in plan.origins[plan.places]] == texts
    assert len(set(zip(texts, shard[plan.places], strict=True))) == len(plan.rows)


def test_rows_are_equal_only_if_all_their_bits_are():
    rows = np.random.default_rng(0).integers(0, 2, (300, 7)).astype(np.float32)
    first = first_equal_rows(rows.view(np.int32))
    assert first.tolist() == [rows.tolist().index(row) for row in rows.tolist()]
