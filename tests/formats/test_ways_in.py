"""`loads` and `write`, JSON in all its shapes, Parquet, source files, and folders of classes."""

import ast
import gzip
import json
import pickle
from xml.etree import ElementTree

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tf_mtree as mt
from tests import strategies
from tf_mtree.formats.documents.objects import to_json

A, B = mt.loads("(1 (2 a) (3 b))\n(0 c)")
NESTED = {"name": "+", "children": [{"name": "1"}, {"name": "2"}]}
LABELS = st.none() | st.text() | st.integers() | st.sampled_from([1.0, "1.0", "-", " x", True])


@given(strategies.trees(), LABELS, LABELS, st.sampled_from(["a.jsonl", "a.gz", "a.py", "a.csv"]))
def test_what_is_written_is_read_back(tmp_path_factory, tree, label, id, name):
    path = tmp_path_factory.getbasetemp() / name
    tree = tree.replace(label=label, id=id)
    examples = [tree, mt.Pair(tree, A, label, id), A.replace(features=[[0.1]] * 3)]
    assert mt.write(iter(examples), path) == 3
    assert (found := list(mt.read(path))) == examples
    assert (type(found[1].label), type(found[1].id)) == (type(label), type(id))


def test_a_failed_write_loses_nothing(tmp_path):
    path = tmp_path / "trees.jsonl"
    mt.write([A, B], path)
    mt.write(mt.read(path), path)
    with pytest.raises(mt.InputError, match="example 1: a str cannot be written"):
        mt.write([B, "(1 a)"], path)
    with pytest.raises(mt.InputError, match="cannot be written"):
        mt.write([A], tmp_path / "missing/trees.jsonl")
    assert (list(mt.read(path)), list(tmp_path.iterdir())) == ([A, B], [path])


def test_loads():
    assert mt.loads("") == mt.loads("[]") == []
    assert mt.loads("\ufeff(0 c)\r\n") == [B]
    assert mt.loads("x = 1", "python") == [mt.from_ast(ast.parse("x = 1"))]
    with pytest.raises(mt.InputError, match="<string>:2: "):
        mt.loads("(0 c)\n(0 c")


@pytest.mark.parametrize("indent", [None, 0, 2])
def test_json_that_is_not_in_lines(indent):
    objects = [to_json(A), {"tree": "(0 c)"}]
    assert mt.loads(json.dumps(objects, indent=indent)) == [A, B]
    assert mt.loads("\n".join(json.dumps(item, indent=indent) for item in objects)) == [A, B]
    assert mt.loads(json.dumps(["(1 (2 a) (3 b))", "(0 c)"], indent=indent)) == [A, B]


def test_a_fault_in_an_array_has_its_line():
    errors, good = [], json.dumps(to_json(B))
    assert mt.loads(f'[\n{good},\n{{"tokens": []}},\n{good}]', on_invalid=errors.append) == [B, B]
    assert [error.place for error in errors] == ["<string>:3"]
    for end in ("\n", ",\n", f"\n{good}]"):
        with pytest.raises(mt.InputError, match=r":[23]: this is not valid JSON"):
            mt.loads(f"[\n{good}{end}")


@pytest.mark.parametrize(
    "value",
    [
        NESTED,
        ["+", 1, ["*", 2, 3]],
        [["a", "b"], "c"],
        {"op": "-", "left": {"n": 1}},
        {"text": "a", "children": []},
    ],
)
def test_nested_json(value):
    tree = mt.transforms.numbers_as_fields(mt.from_json(value))
    assert mt.loads(json.dumps(value, indent=1)) == [tree]
    assert mt.loads(f"{json.dumps(value)}\n" * 2) == [tree, tree]
    assert mt.loads(json.dumps([{"tree": value, "label": "x"}])) == [tree.replace(label="x")]
    assert mt.loads(json.dumps({"a": value, "b": value})) == [mt.Pair(tree, tree)]


def test_a_nested_tree_s_label_is_no_input():
    assert mt.loads(json.dumps(NESTED | {"label": 1, "id": 2})) == [
        mt.from_json(NESTED, label=1, id=2)
    ]
    named = {"label": "S", "children": [{"label": "a"}]}
    assert mt.loads(json.dumps(named)) == [mt.from_json(named)]


@pytest.mark.parametrize(
    "text", ['{"words": ["a"], "heads": [0]}', '{"review": "It was very good", "by": {"age": 9}}']
)
def test_a_row_with_unknown_keys_is_no_nested_tree(text):
    with pytest.raises(mt.InputError, match="hold no tree"):
        mt.loads(text)
    assert mt.loads(text, "nested", number_fields=False) == [mt.from_json(json.loads(text))]


@pytest.mark.parametrize(
    ("rows", "examples"),
    [
        ([to_json(A), to_json(B)], [A, B]),
        ([to_json(mt.Pair(A, B, 0.5))], [mt.Pair(A, B, 0.5)]),
        ([{"Tree": "(0 c)", "score": 2.5, "image": b"\0"}], [B.replace(label=2.5)]),
        ([{"tree": "(0 c)", "label": float("nan")}], [B]),
    ],
)
def test_parquet(tmp_path, rows, examples):
    path = tmp_path / "table"
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    assert list(mt.read(path)) == examples
    data = path.read_bytes()
    path.write_bytes(gzip.compress(data))
    assert list(mt.read(path)) == examples
    path.write_bytes(data[:-9])
    with pytest.raises(mt.InputError, match="table:1: this is not a whole Parquet file"):
        list(mt.read(path))


@pytest.mark.parametrize("text", ["<a x='y'><b/>c</a>", "<a>\n  <b>c</b>\n</a>\n", "<a/>"])
def test_xml_is_found_by_its_content(text):
    assert mt.loads(text) == [mt.from_xml(ElementTree.fromstring(text))]


def test_a_folder_of_classes(tmp_path, caplog):
    files = {
        "README": b"Not an example.",
        "1/a.mrg": b"(1 (2 a) (3 b))\n(0 c)",
        "1/.DS_Store": b"\0",
        "code/__pycache__/a.pyc": b"\0",
        "code/a.py": b"# coding: latin-1\nx = '\xe9'",
        "code/broken.py": b"x = 1\ndef (",
        "code/deep/b.xml": b"<?xml version='1.0' encoding='latin-1'?><p>\xe9</p>",
        "other/a.json": b'{"size": 1}',
        "other/broken.xml": b"<a>\n<b></a>",
        "other/picture.png": b"\x89PNG\r\n\x1a\n\0",
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    errors = []
    assert list(mt.read(tmp_path, on_invalid=errors.append)) == [
        A.replace(label=1, id="1/a.mrg"),
        B.replace(id="1/a.mrg#2"),
        mt.from_ast(ast.parse("x = 'é'"), label="code", id="code/a.py"),
        mt.from_xml(ElementTree.fromstring("<p>é</p>"), label="code", id="code/deep/b.xml"),
        mt.transforms.numbers_as_fields(
            mt.from_json({"size": 1}, label="other", id="other/a.json")
        ),
    ]
    places = ["code/broken.py:2", "other/broken.xml:2", "other/picture.png:1"]
    assert [error.place for error in errors] == [f"{tmp_path}/{place}" for place in places]
    assert "such as README" in caplog.text
    assert [tree.label for tree in mt.read(tmp_path / "code/deep")] == [None]


def test_splits_are_no_classes(tmp_path):
    for split in ("train", "test"):
        (tmp_path / split).mkdir()
    with pytest.raises(mt.InputError, match="splits, not classes"):
        list(mt.read(tmp_path))


@pytest.mark.parametrize("content", [pickle.dumps([1.5] * 9), b"\x89PNG\r\n\x1a\n\0\0", b"\0" * 9])
def test_a_binary_file_is_refused(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    for read in (mt.read, mt.read_vectors):
        with pytest.raises(mt.InputError, match=r"file:1: this is not (utf-8 text|a word)"):
            list(read(tmp_path / "file"))


@pytest.mark.slow
def test_a_tagger_trains_from_the_shell(tmp_path, mtree):
    options = ["--label-column", "upos", "--units", 8, "--epochs", 1, "--out", tmp_path / "run"]
    text = "1\tDogs\t_\tNOUN\t_\t_\t2\tnsubj\t_\t_\n2\tbark\t_\tVERB\t_\t_\t0\troot\t_\t_\n\n"
    (tmp_path / "train.conllu").write_text(text * 9)
    mtree("train", "classify", "--per-node", "--train", tmp_path / "train.conllu", *options)
    assert mt.Run(tmp_path / "run").labels == ["NOUN", "VERB"]
