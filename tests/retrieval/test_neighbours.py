"""The searches on given vectors, against plain NumPy. No model is needed."""

import contextlib
import itertools
import logging
import sys
import tracemalloc

import numpy as np
import pytest

import tf_mtree as mt
from tf_mtree.cli.matches import match_report
from tf_mtree.retrieval import index
from tf_mtree.retrieval.library import Chunk, Library, is_library, write_library
from tf_mtree.retrieval.neighbours import SearchOptions, duplicates, neighbours
from tf_mtree.retrieval.nesting import Nesting


@pytest.fixture
def library(tmp_path, caplog):
    """Makes an open library whose ids are its rows."""
    caplog.set_level(logging.INFO, "tf_mtree")
    names = itertools.count()

    def library(vectors, nodes=None, depths=None, step=37):
        count, path = len(vectors), tmp_path / f"{next(names)}.vectors"
        nodes, depths = nodes or [1] * count, depths or [0] * count
        places = [{"id": n, "source": f"f:{n + 1}", "nodes": nodes[n]} for n in range(count)]
        parts = [slice(start, start + step) for start in range(0, count, step)]
        write_library(path, (Chunk(vectors[p], places[p], depths[p]) for p in parts), "model")
        return stack.enter_context(Library(path))

    with contextlib.ExitStack() as stack:
        yield library


def clustered(count, seed=0, size=16):
    centres, rng = np.random.default_rng(9).normal(size=(40, size)), np.random.default_rng(seed)
    return rng.choice(centres, count) + 0.5 * rng.normal(size=(count, size))


def cosines(a, b):
    a, b = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (a, b))
    return a @ b.T


def pairs_of(found):
    return [(pair["a"]["id"], pair["b"]["id"]) for pair in found]


@pytest.mark.parametrize("top", [1, 5, 50, 10**9])
def test_exact_search_gives_numpys_neighbours_across_blocks(library, top):
    queries, vectors = clustered(1100 if top < 50 else 40, 1), clustered(200)
    found = list(neighbours(library(queries), library(vectors), SearchOptions(top)))
    assert [query["id"] for query in found] == list(range(len(queries)))
    for query, truth in zip(found, cosines(queries, vectors), strict=True):
        rows, scores = ([near[key] for near in query["neighbours"]] for key in ("id", "score"))
        assert len(set(rows)) == min(top, 200)
        np.testing.assert_allclose(scores, np.sort(truth)[::-1][:top], atol=1e-5)
        np.testing.assert_allclose(scores, truth[rows], atol=1e-5)


def test_every_query_is_answered_whatever_is_left_out(library, caplog):
    among = library([[1, 0], [9, 1], [0, 0], [1, 1]], nodes=[2, 30, 30, 30])
    found = list(neighbours(library([[3, 0], [-1, 0]]), among, SearchOptions(5, 0.8, min_nodes=10)))
    near = {"id": 1, "source": "f:2", "nodes": 30, "score": 0.99388}
    assert [query["neighbours"] for query in found] == [[near], []]
    assert "Left out 1 of 4 trees" in caplog.text
    assert match_report(found[0]) == "f:1 (0, 1 node)\n  0.9939  f:2 (1, 30 nodes)"
    with pytest.raises(mt.InputError, match="has 30 nodes, so none is left"):
        list(duplicates(among, SearchOptions(min_nodes=31)))


def test_duplicates_are_each_pair_once_and_best_first(library, caplog):
    vectors = clustered(150)
    truth = np.triu(cosines(vectors, vectors), 1)
    found = list(duplicates(library(vectors), SearchOptions(top=20)))
    assert len(found) > 10 and sorted(pairs_of(found)) == [*map(tuple, np.argwhere(truth >= 0.8))]
    scores = [pair["score"] for pair in found]
    assert scores == sorted(scores, reverse=True)
    np.testing.assert_allclose(scores, [truth[pair] for pair in pairs_of(found)], atol=1e-5)
    assert f"The next best has {truth[truth < 0.8].max():.5g}" in caplog.text
    assert "--top" not in caplog.text


def test_equal_trees_score_1_and_the_largest_come_first(library):
    vectors = clustered(3, size=256)[[0, 1, 2, 0, 1, 2]]
    found = duplicates(library(vectors, nodes=[3, 50, 9] * 2), SearchOptions(min_score=1))
    assert pairs_of(found) == [(1, 4), (2, 5), (0, 3)]


def test_many_copies_are_all_listed_without_all_their_pairs(library, caplog):
    found = pairs_of(duplicates(library(np.ones((100, 4))), SearchOptions(top=2)))
    assert len(found) <= 200 and set(itertools.chain(*found)) == set(range(100))
    assert "100 trees have more near-duplicates than 2" in caplog.text


def test_one_tree_has_no_duplicate(library):
    assert list(duplicates(library([[1, 2]]), SearchOptions(min_score=-1))) == []


PYTHON = """
def outer():
    @cached
    def first(x):
        def innermost(): return x
    def second(x):
        def innermost(): return x
def other(y):
    return y
"""
JAVASCRIPT = """
export function outer() {
  const first = (x) => { function innermost() { return x } }
  return { second(x) { function innermost() { return x } } }
}
function other(y) { return y }
"""


@pytest.mark.parametrize(
    ("name", "code"), [("a.py", PYTHON), ("a.js", JAVASCRIPT)], ids=["py", "js"]
)
def test_a_function_is_no_duplicate_of_one_within_it(library, tmp_path, name, code):
    pytest.importorskip("tree_sitter_javascript", reason="needs the code extra")
    (tmp_path / name).write_text(code, encoding="utf-8")
    trees = list(mt.read(tmp_path / name, functions=True))
    depths = list(map(Nesting().depth, trees))
    assert depths == [0, 1, 2, 1, 2, 0]
    for sources in (["a.py:1", "b.py:3"], ["rows.jsonl:1", "rows.jsonl:2"]):
        apart = [tree.replace(source=s) for tree, s in zip(trees[:2], sources, strict=True)]
        assert list(map(Nesting().depth, apart)) == [0, 0]
    nested = {(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (3, 4)}
    found = duplicates(library(np.ones((6, 2)), depths=depths, step=2), SearchOptions())
    assert set(pairs_of(found)) == set(itertools.combinations(range(6), 2)) - nested


def test_exact_search_holds_no_more_for_a_larger_library(library):
    queries, peaks = library(clustered(64, size=256)), []
    for count in (2000, 8000):
        among = library(clustered(count, size=256), step=500)
        tracemalloc.start()
        list(neighbours(queries, among, SearchOptions()))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 6000 * 64  # A vector has 1,024 bytes, and its scores 256.


def test_the_index_finds_nearly_all_with_exact_scores_and_says_so(library, caplog):
    pytest.importorskip("faiss", reason="needs the search extra")
    queries, vectors = clustered(400, 1), clustered(index.FEWEST + 2000)
    nodes = [1] * 2000 + [2] * index.FEWEST
    wanted, truth = SearchOptions(min_nodes=2, approximate=True), cosines(queries, vectors)
    hits = 0
    for query in neighbours(library(queries), library(vectors, nodes, step=4096), wanted):
        row = truth[query["id"]]
        for near in query["neighbours"]:
            assert near["nodes"] == 2 and near["score"] == pytest.approx(row[near["id"]], abs=1e-5)
        hits += len({n["id"] - 2000 for n in query["neighbours"]} & {*np.argsort(row[2000:])[-5:]})
    assert hits > 0.96 * 2000
    assert "The search is approximate. For a sample of 200 trees" in caplog.text


def test_the_index_finds_planted_duplicates_but_not_nested_ones(library):
    pytest.importorskip("faiss", reason="needs the search extra")
    vectors = clustered(index.FEWEST)
    vectors[[1, 7000, 9000]] = vectors[[0, 5, 6]]
    kept = library(vectors, depths=[0, 1] + [0] * (index.FEWEST - 2), step=4096)
    found = duplicates(kept, SearchOptions(min_score=0.9999, approximate=True))
    assert pairs_of(found) == [(5, 7000), (6, 9000)]


def test_a_small_library_needs_no_index_and_a_missing_faiss_is_named(library, caplog, monkeypatch):
    pytest.importorskip("faiss", reason="needs the search extra")
    assert pairs_of(duplicates(library(np.ones((2, 2))), SearchOptions(approximate=True))) == [
        (0, 1)
    ]
    assert "The search is exact" in caplog.text
    monkeypatch.setitem(sys.modules, "faiss", None)
    with pytest.raises(mt.InputError, match=r"needs the package faiss-cpu.*\[search\]"):
        SearchOptions(approximate=True)


@pytest.mark.parametrize(
    "bad", [{"top": 0}, {"top": 1.5}, {"min_nodes": -1}, {"min_score": 90}, {"min_score": np.nan}]
)
def test_options_that_mean_nothing_are_refused(bad):
    with pytest.raises(mt.InputError, match=f"--{next(iter(bad)).replace('_', '-')} is"):
        SearchOptions(**bad)


def test_places_come_back_as_they_were_and_print_as_text(tmp_path):
    places = [
        {"source": "caf\udce9.c:1", "nodes": 1},
        {"id": "7", "source": "\x1b[2J:2", "nodes": 2},
        {"id": 7, "source": "数据:3", "nodes": 3},
    ]
    write_library(path := tmp_path / "é", [Chunk(np.ones((3, 2)), places, [0] * 3)], "model")
    with Library(path) as kept:
        assert list(kept.places(np.arange(3)).values()) == places
        assert [match_report(p).isprintable() for p in duplicates(kept, SearchOptions())] == [
            True
        ] * 3


def test_a_functions_file_is_printed_once():
    function = {"id": "lib/a.js#total", "source": "shop/lib/a.js:7", "nodes": 9}
    file = {"id": "b.js", "source": "shop/b.js:1", "nodes": 1200}
    printed = match_report({"score": 0.5, "a": function, "b": file})
    assert printed == "0.5000  shop/lib/a.js:7 (total, 9 nodes)  shop/b.js:1 (1,200 nodes)"


def test_a_damaged_library_and_a_broken_vector_are_refused(tmp_path):
    places = [{"source": f"file:{n}", "nodes": 1} for n in range(300)]
    write_library(path := tmp_path / "v", [Chunk(clustered(300), places, [0] * 300)], "model")
    whole = path.read_bytes()
    zeroed = whole[:-9000] + bytes(8) + whole[-8992:]
    for content in (whole[:-50], zeroed, whole.replace(b"file:77", b"file:78")):
        path.write_bytes(content)
        assert is_library(path)
        with pytest.raises(mt.InputError, match="damaged or cut off"):
            Library(path)
    with pytest.raises(mt.InputError, match=r"file:1: .* not finite"):
        write_library(path, [Chunk([[1, 0], [np.nan, 0]], places[:2], [0, 0])], "model")
