"""Round trips, files as people save them, damaged files and limits."""

import contextlib
import csv
import gzip
import io
import json
import random
import re

import penman
import pytest
from hypothesis import given

import tf_mtree as mt
from tests import strategies
from tf_mtree.formats import source
from tf_mtree.formats.documents.jsonl import json_line
from tf_mtree.formats.documents.objects import to_json

FILES = {
    "a.conllu": "# label = pos\n1\tnull\t_\t_\t_\t_\t2\tdet\t_\t_\n"
    "2\té\t_\t_\t_\t_\t0\troot\t_\t_\n\n"
    "1\t#\t_\t_\t_\t_\t0\troot\t_\t_\n",
    "a.ptb": '(3 (2 NA) (3 (2 ") (4 é)))\n(1 (2 a)\n   (0 b))\n',
    "a.amr": '# ::id 1 ::label pos\n(w / want-01 :ARG0 (c / cat :name "é (x)")\n'
    "  :ARG1 c)\n\n(r / rain)\n",
    "a.jsonl": '{"tokens": ["é", "b"], "parents": [1, -1], "label": 2}\n'
    '{"tokens": ["a"], "parents": [-1]}\n',
    "a.csv": 'id,tree,label\n1,"(S (X ,) (Y é))",pos\n2,(S (X null) (Y NA)),neg\n',
    "a.tsv": 'a\tb\tscore\n( a " )\t( b é )\t4.5\n( a b )\t( c d )\t1\n',
    "a.logic": "#\ta\t( not b )\n<\t( a ( and b ) )\ta\n",
}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def load(content, name="file", **options):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(mt.read(folder / name, **options))

    load.folder = folder
    return load


def nested(tree, node=None):
    node = tree.root if node is None else node
    return tree.tokens[node], [nested(tree, child) for child in tree.children()[node]]


def phrases(node):
    """Any tree as one whose words are all leaves."""
    word, below = node
    return ("", [(word, []), *map(phrases, below)]) if below else node


def bracketed(node):
    return f"(X {' '.join(map(bracketed, node[1])) or node[0]})"


@given(strategies.trees())
def test_conllu_round_trip(load, tree):
    rows = enumerate(zip(tree.tokens, tree.parents, tree.relations, strict=True), 1)
    text = "".join(f"{i}\t{word}\t_\t_\t_\t_\t{p + 1}\t{r}\t_\t_\n" for i, (word, p, r) in rows)
    assert load(f"{text}\n{text}") == [tree, tree]


@given(strategies.trees(), strategies.trees())
def test_jsonl_round_trip(load, a, b):
    a = a.replace(features=[[0.1, i] for i in range(len(a))], node_labels=[None] * len(a), id=0)
    b = b.replace(tokens=["\u2028\x9b\n"] * len(b), label=0)
    for example in (a, b, mt.Pair(a, b, 4.5, "p")):
        assert load(json_line(to_json(example))) == [example]


@given(strategies.trees())
def test_bracket_and_table_round_trips(load, tree):
    expected = phrases(nested(tree))
    assert [nested(found) for found in load(bracketed(expected))] == [expected]
    for delimiter in ",;\t":
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows(
            [["tree", "label"], [bracketed(expected), "NA"]]
        )
        assert [(nested(t), t.label) for t in load(text.getvalue())] == [(expected, "NA")]


@given(strategies.trees())
def test_amr_round_trip(load, tree):
    def written(node):
        edges = "".join(f" :{tree.relations[c]} {written(c)}" for c in tree.children()[node])
        return f"(v{node} / {json.dumps(tree.tokens[node], ensure_ascii=False)}{edges})"

    (found,) = load(written(tree.root))
    assert nested(found) == nested(tree)
    assert mt.from_penman(penman.decode(written(tree.root))) == found


@given(strategies.trees())
def test_layout_round_trip(load, tree):
    (load.folder / "t.parents").write_text(" ".join(str(p + 1) for p in tree.parents))
    (load.folder / "t.rels").write_text(" ".join(tree.relations))
    assert load(" ".join(tree.tokens), "t.toks") == [tree]


def test_an_amr_edge_that_closes_a_cycle_gets_a_leaf_copy(load):
    (tree,) = load("(a / x :p b :q (b / y :r-of a~e.3) :s (c / z :t b :u c))")
    assert tree.tokens == ("x", "y", "x", "z", "z")
    assert tree.relations[1:] == (":q", ":r-of", ":s", ":u")
    assert tree.extra_edges == ((1, 0, ":p"), (1, 3, ":t"))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: f"\n \n{text}\n\n",
        lambda text: text.rstrip("\n"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_a_file_as_saved_reads_like_a_clean_one(load, name, save):
    clean = load(FILES[name], name)
    assert len(clean) == 2
    assert load(save(FILES[name])) == clean


@pytest.mark.parametrize(
    "text",
    [
        "Reviews, 2024\n\nTree,Label\n(X a),4.5\n,\n",
        "sep=;\n TREE ; Score ;\n(X a); 4,5 ;\n",
        'label\ttree\n4,5\t"(X a)"\n',
        'tree, label\n"(X a)", "4,5"\n',
    ],
)
def test_tables_as_spreadsheets_save_them(load, text):
    assert load(text) == [mt.Tree(["a"], [-1], tags=["X"], label=4.5)]


def test_labels_from_comments_columns_and_files(load):
    assert [load(FILES[name])[0].label for name in FILES] == ["pos", 3, "pos", 2, "pos", 4.5, "#"]
    (tree,) = load("x,y\n(S (A a) (B b)),007\n", columns=["x"], label_column="Y")
    assert tree.label == "007"
    labels = load.folder / "labels"
    labels.write_text(" yes \n\nno\n")
    assert [tree.label for tree in load(FILES["a.ptb"], labels=labels)] == ["yes", "no"]
    for text, message in (("yes\n", "labels:2: the labels end"), ("a\nb\nc\n", "labels:3: ")):
        labels.write_text(text)
        with pytest.raises(mt.InputError, match=message):
            load(FILES["a.ptb"], labels=labels)


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_gives_trees_or_a_located_error(load, name):
    rng, errors = random.Random(name), 0
    for _ in range(400):
        data = bytearray(FILES[name].encode())
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(data))
            data[at : at + rng.randint(0, 4)] = rng.choices(
                b'()"\t\n,:/#-019{}[]\\ a\xff', k=rng.randint(0, 2)
            )
        try:
            load(bytes(data), name)
        except mt.InputError as error:
            assert re.search(rf"{name}:\d+$", error.place), error
            errors += 1
    assert errors > 100


@pytest.mark.parametrize(
    ("text", "kept", "lines"),
    [
        ("(1 a)\n(1 (1 b)\n(1 c)\n(1 d))\n(1 e) (1 f)\nstray\n", "acef", [2, 4, 6]),
        ("(a / a)\n(b / )\nstray\n(c / c :x)\n(d / d)\n", "ad", [2, 3, 4]),
        ('{"tokens": ["a"], "parents": [0]}\n{\n{"tokens": ["b"], "parents": [-1]}\n', "b", [1, 2]),
        ("tree,label\n(1 a),x\n,x\n(1 b),x,y\n(1 c),x\n", "ac", [3, 4]),
    ],
)
def test_skipping_accounts_for_every_example(load, text, kept, lines):
    errors = []
    assert "".join(tree.tokens[0] for tree in load(text, on_invalid=errors.append)) == kept
    assert [int(error.place.rpartition(":")[2]) for error in errors] == lines


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("(1 a)\n(1 é)\n".encode("cp1252"), ":2: this is not utf-8 text"),
        ("(1 a)\n".encode("utf-16-le"), ":1: this is not utf-8 text"),
        (gzip.compress(b"(1 a)\n" * 99)[:-9], "cut off"),
        ("(a / b :x " * 201 + "c" + ")" * 201, ":1: the graph nests over 200"),
        ("Dogs bark.\n", ":1: this is raw text"),
        ("x\ty\n1\t2\n", ":1: no header"),
        ('tree,label\n"(1 a),x\n(1 b),y\n', ":2: a quotation mark"),
        ('{"tokens": ["\\ud800"], "parents": [-1]}', ":1: .*half of a character"),
    ],
    ids=range(8),
)
def test_refusals_name_the_cause(load, content, message):
    with pytest.raises(mt.InputError, match=message):
        load(content)


def test_an_overlong_line_is_refused(load, monkeypatch):
    monkeypatch.setattr(source, "MAX_LINE", 50)
    with pytest.raises(mt.InputError, match=":2: the line has over 50"):
        load("(1 a)\n" + "(" * 51)


def test_parallel_files_that_do_not_line_up(load):
    (load.folder / "u.parents").write_text("2 0\n0\n")
    for text, message in (("a b\n", "u.toks:2: the file ends"), ("a\nb\n", "u.toks:1: 1 tokens")):
        with pytest.raises(mt.InputError, match=message):
            load(text, "u.toks")


def test_100000_nodes_need_no_recursion(load):
    size = 100_000
    assert load("(X " * size + "a" + ")" * size)[0].height == size - 1
    assert len(load("(X " + "(Y a) " * size + ")")[0]) == size + 1
    rows = "".join(f"{i + 1}\ta\t_\t_\t_\t_\t{i}\tdep\t_\t_\n" for i in range(size))
    assert load(rows)[0].height == size - 1


def test_reading_is_lazy(load):
    with contextlib.suppress(mt.InputError):
        load("(1 a)\n" * 100 + ")\n", "lazy")
    assert next(mt.read(load.folder / "lazy")).tokens == ("a",)
