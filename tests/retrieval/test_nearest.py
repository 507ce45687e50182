"""`mtree nearest` and `Run.nearest`, on a tiny classifier."""

import dataclasses
import json

import numpy as np
import pytest

import tf_mtree as mt
from tests.samples import TINY, python, sentences, write_jsonl
from tf_mtree.retrieval.searcher import fingerprint
from tf_mtree.runs import run as runs

TREES = [tree for tree in sentences(60, seed=1, most=12) if len(tree) > 4][:20]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nearest") / "run"
    mt.train("classify", train=sentences(30), out=folder, recipe="paper", epochs=1, settings=TINY)
    return mt.Run(folder)


@pytest.fixture
def run(trained, monkeypatch):
    """The commands get the same model, which is then traced once."""
    monkeypatch.setattr(mt.Run, "model", trained.model)
    return trained


def test_neighbours_have_the_cosines_of_embed_and_their_places(run, mtree, tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "_CHUNK", 7)
    queries = write_jsonl(tmp_path / "queries.jsonl", TREES[:3])
    among = write_jsonl(tmp_path / "among.jsonl", TREES[3:])
    printed = mtree("nearest", run.folder, queries, "--among", among, "--top", 2, "--json")
    found, vectors = list(map(json.loads, printed.splitlines())), run.embed(TREES)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    for line, (query, truth) in enumerate(zip(found, vectors[:3] @ vectors[3:].T, strict=True), 1):
        assert (query["source"], query["id"]) == (f"{queries}:{line}", TREES[line - 1].id)
        for near, row in zip(query["neighbours"], np.argsort(-truth)[:2], strict=True):
            assert near["source"] == f"{among}:{row + 1}" and near["nodes"] == len(TREES[3 + row])
            assert near["score"] == pytest.approx(truth[row], abs=1e-5)
    assert list(run.nearest(queries, among, top=2)) == found

    mtree("embed", run.folder, among, "--save", kept := tmp_path / "among.vectors")
    among.unlink()
    assert mtree("nearest", run.folder, queries, "--among", kept, "--top", 2, "--json") == printed


def test_without_among_it_lists_the_copies(run, mtree, tmp_path):
    file = write_jsonl(tmp_path / "trees.jsonl", [*TREES[:5], TREES[2].replace(id="copy")])
    size = f"{len(TREES[2])} nodes"
    expected = f"1.0000  {file}:3 ({TREES[2].id}, {size})  {file}:6 (copy, {size})\n"
    assert mtree("nearest", run.folder, file, "--min-score", 1, "--pairs") == expected
    assert run.save_vectors(file, kept := tmp_path / "kept") == 6
    assert mtree("nearest", run.folder, kept, "--min-score", 1, "--pairs") == expected


def test_vectors_are_refused_once_the_weights_or_the_reading_differ(run, mtree, tmp_path):
    run.save_vectors(TREES, kept := tmp_path / "kept")
    weights, about = run.model.get_weights(), run.description
    run.model.set_weights([weights[0] + 1e-3, *weights[1:]])
    try:
        assert f"{kept}: another model made" in mtree("nearest", run.folder, kept, fails=True)
    finally:
        run.model.set_weights(weights)
    assert len(list(run.nearest(TREES[:1], kept))) == 1
    reading = dataclasses.replace(about.reading, transforms=("binarize",))
    other = dataclasses.replace(about, reading=reading)
    assert fingerprint(weights, other) != fingerprint(weights, about)


def test_bad_input_is_named_and_nothing_is_lost(run, mtree, tmp_path):
    file = write_jsonl(tmp_path / "trees.jsonl", TREES)
    pairs = write_jsonl(tmp_path / "pairs.jsonl", [mt.Pair(*TREES[:2])])
    run.save_vectors(TREES, kept := tmp_path / "kept")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for message, arguments in {
        "is no library": ["embed", file, "--save", file],
        "pairs.jsonl:1: this is a pair": ["embed", pairs, "--save", kept],
        "Make its folder": ["embed", file, "--save", tmp_path / "no" / "kept"],
        "gone.jsonl: No such file": ["nearest", file, "--among", tmp_path / "gone.jsonl"],
        "only once": ["nearest", "-", "--among", "-"],
    }.items():
        assert message in mtree(arguments[0], run.folder, *arguments[1:], fails=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    with pytest.raises(mt.InputError, match="no trees"):
        list(run.nearest(TREES, []))


def test_searching_needs_no_tensorflow():
    code = (
        "import sys, tf_mtree.retrieval.searcher; print({'tensorflow', 'faiss'} & {*sys.modules})"
    )
    assert python(code) == "set()\n"
