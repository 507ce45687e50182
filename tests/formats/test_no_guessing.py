"""Every row is answered, with the label that was asked for, or a refusal says what it found."""

import decimal
import json
import random
import uuid

import pyarrow
import pyarrow.parquet
import pytest

import tf_mtree as mt
from tf_mtree.formats.documents import objects, python, xml
from tf_mtree.formats.folders import splits_of
from tf_mtree.formats.stored_reading import Reading

WORDS = mt.Parser(name="words", pretokenized=True)
CONLLU = "1\ta\t_\t_\t_\t_\t0\troot\t_\t_\n\n"
ODD_SENTENCES = [
    "Please call, text, or write",
    "Fast, cheap, and good",
    "text",
    "text,label",
    "( sigh ) bad",
    "( A ) film about ( nothing )",
    "(laughs)",
    "(see (also) this",
    "(and / or) fine",
    "(1,2) or so",
    "#blessed",
    "# 1 fan",
    "; really",
    '{"so": "good"}',
    "[1] first",
    "<b>bold</b>",
    "1 two 0 root",
    "one\ttwo",
    "f(x)",
]


@pytest.fixture
def read(tmp_path):
    def read(files, path="", **options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, encoding="utf-8")
        path = next(iter(files)) if len(files) == 1 and not path else path
        return list(mt.read(tmp_path / path, parser=WORDS, **options))

    return read


def labels(examples):
    return [example.label for example in examples]


def texts(examples):
    return [" ".join(tree.words) for tree in examples]


@pytest.mark.parametrize("odd", ODD_SENTENCES)
@pytest.mark.parametrize("at", [0, 1, 3])
def test_one_line_decides_no_text_file(read, odd, at):
    lines = ["great film", "awful plot", "so very dull"]
    lines.insert(at, odd)
    trees = read({"a.txt": "\n".join(lines)})
    assert texts(trees) == [" ".join(line.split()) for line in lines]
    assert [tree.source.rpartition("/")[2] for tree in trees] == [f"a.txt:{n}" for n in range(1, 5)]


def test_nor_do_a_few(read):
    rng = random.Random(0)
    for _ in range(200):
        lines = ["great film", "awful plot", "dull", "I liked it, mostly", "so so"]
        lines += rng.sample(ODD_SENTENCES, 2)
        rng.shuffle(lines)
        assert len(read({"a.txt": "\n".join(lines)})) == 7, lines


@pytest.mark.parametrize(
    "lines",
    [
        ["#one", "# two", "#3 is best"],
        ["# one", "# two", "# three", "( sigh )"],
        ["( sigh ) bad"],
        ["[1] first point", "[2] second point"],
        ["<br />so bad<br />"],
        ["<b>so</b> very <b>good</b>"],
        ["great", "awful", "( sigh )", "dull"],
        ODD_SENTENCES[:2],
        ["great film", "awful plot", *ODD_SENTENCES[:2]],
    ],
)
def test_short_text_files(read, lines):
    assert texts(read({"a.txt": "\n".join(lines)})) == lines


def test_every_twenty_sentences_of_sst_are_text(shared):
    lines = (shared / "data/sst/train/sents.toks").read_text(encoding="utf-8").splitlines()
    for start in range(0, len(lines), 20):
        part = lines[start : start + 20]
        assert len(mt.loads("\n".join(part), parser=WORDS)) == len(part)


@pytest.mark.parametrize("row", ["text,3", "text,label", "sentence,class", "a,b"])
@pytest.mark.parametrize("before", [1, 4])
def test_a_row_is_never_the_header(read, row, before):
    rows = ["good,1"] * before + [row, "bad,2"]
    assert len(read({"a.csv": "\n".join(["text,stars", *rows])})) == len(rows)
    named = read({"a.csv": "\n".join(["review,stars", *rows])}, columns=["review"])
    assert len(named) == len(rows)
    with pytest.raises(mt.InputError, match=r"a\.csv:1: no header"):
        read({"a.csv": "\n".join(["review,stars", *rows])})


def test_a_lone_column_loses_no_row(read):
    errors = []
    trees = read({"a.csv": 'text\n#1\n""\n\ntext\n"a,\nb"\nc\td\n'}, on_invalid=errors.append)
    assert texts(trees) == ["#1", "text", "a, b", "c d"]
    assert [error.place[-7:] for error in errors] == ["a.csv:3"]


def test_a_spreadsheet_s_marks_are_no_text(read):
    for text in ("sep=,\ntext\nso good", 'text,\n"so good",'):
        assert texts(read({"a.csv": text})) == ["so good"]


def test_each_plan_may_be_in_an_array_of_its_own():
    plans = [[{"Plan": {"n": n}, "label": n}] for n in (1, 2)]
    trees = [mt.from_json({"Plan": {"n": n}}, label=n) for n in (1, 2)]
    for text in (json.dumps(plans), "\n".join(json.dumps(plan, indent=1) for plan in plans)):
        assert mt.loads(text) == list(map(mt.transforms.numbers_as_fields, trees))


@pytest.mark.parametrize(("part", "count"), [(" a", 60_000), ("\n a", 200)])
def test_a_flat_tree_may_end_after_the_first_lines(part, count):
    assert len(mt.loads(f"(X{part * count})")[0]) == count + 1


def test_the_name_wins_over_the_content(read):
    with pytest.raises(mt.InputError, match="not valid JSON"):
        read({"a.jsonl": "(1 a)"})
    assert texts(read({"a.jsonl": "(1 a)"}, format="brackets")) == ["a"]


def test_what_a_column_holds_goes_by_most_of_its_cells(read):
    rows = ["(laughs) and (cries)", "( sigh )", "so good", "so bad"]
    assert texts(read({"a.csv": "\n".join(["street", *rows])}, columns=["street"])) == rows
    assert texts(read({"a.jsonl": "\n".join(json.dumps({"text": row}) for row in rows)})) == rows
    assert texts(read({"a.csv": "text,a,b,label\nso good,1,2,x"})) == ["so good"]


@pytest.mark.parametrize(
    "text",
    [
        "# label = x\n# topic = y\n(1 a)\n",
        "# ::label x ::topic y\n(a / a)\n",
        f"# label = x\n# Topic = y\n{CONLLU}",
        '{"tokens": ["a"], "parents": [-1], "label": "x", "topic": "y"}',
        '{"children": [{"n": 1}], "label": "x", "topic": "y"}',
        "tree,label,topic\n(1 a),x,y",
    ],
)
def test_a_named_label_is_that_or_an_error(text):
    (tree,) = mt.loads(text, label_column="topic")
    assert tree.label == "y" and not {"x", "y"} & {*tree.tokens}
    with pytest.raises(mt.InputError, match=r"there is no .*'topik'"):
        mt.loads(text, label_column="topik")


@pytest.mark.parametrize(
    "value",
    [
        {"label": "pos", "children": [{"n": 1}]},
        {"label": "pos", "children": [{"label": "neg"}]},
        {"label": "pos", "ast": {"label": "S", "children": [{"label": "N"}]}},
        {"tree": {"label": "pos", "children": [{"n": 1}]}},
        [{"label": "pos", "Plan": {"n": 1}}],
    ],
)
def test_with_a_file_of_labels_the_answer_is_no_token(read, tmp_path, value):
    (given := tmp_path / "labels").write_text("pos\npos\n")
    trees = read({"a.jsonl": f"{json.dumps(value)}\n" * 2}, labels=given)
    assert labels(trees) == ["pos"] * 2 and "pos" not in trees[0].tokens
    assert Reading().settled(tmp_path / "a.jsonl", labels=given).examples([value]) == trees[:1]


def test_a_root_s_name_stays_a_token(read, tmp_path):
    (given := tmp_path / "labels").write_text("pos\n")
    (tree,) = read({"a.json": '{"label": "S", "children": [{"label": "N"}]}'}, labels=given)
    assert "S" in tree.tokens


@pytest.mark.parametrize("mark", ["NA", "NaN", "#N/A", "NULL", "n/a", "<NA>", "#DIV/0!", "None"])
def test_a_mark_among_numbers_is_no_label(read, tmp_path, mark):
    cells = [mark, "1", "2.50", mark]
    (tmp_path / "labels").write_text("\n".join(cells))
    for examples in (
        read({"a.csv": "text,label\n" + "".join(f"a,{cell}\n" for cell in cells)}),
        read({"a.jsonl": "\n".join(json.dumps({"text": "a", "label": cell}) for cell in cells)}),
        read({"a.txt": "a\n" * 4}, labels=tmp_path / "labels"),
    ):
        assert [label is None for label in labels(examples)] == [True, False, False, True]
    assert labels(read({"a.csv": f"text,label\na,{mark}\nb,1\nc,EU"})) == [mark, 1, "EU"]


def test_marks_go_by_all_the_files(read):
    def table(*cells):
        return "text,label\n" + "".join(f"a,{cell}\n" for cell in cells)

    assert labels(read({"a.csv": table(1, 2), "b.csv": table("NA")})) == [1, 2, None]
    assert labels(read({"a.csv": table("EU"), "b.csv": table("NA", 1)})) == ["EU", "NA", 1]
    assert labels(read({"a.csv": table("TRUE", "NA", "FALSE")})) == ["TRUE", None, "FALSE"]


def test_a_partition_without_a_value_is_no_label(read):
    files = {f"label={name}/a.csv": "text\na" for name in ("__HIVE_DEFAULT_PARTITION__", "x")}
    assert labels(read(files)) == [None, "x"]


def test_a_mark_on_a_ready_tree_is_no_label_unless_it_was_written(read, tmp_path):
    rows = [{"tokens": ["a"], "parents": [-1], "label": label} for label in ("NA", 1)]
    assert labels(read({"a.jsonl": "\n".join(map(json.dumps, rows))})) == [None, 1]
    trees = [mt.Tree(**row) for row in rows]
    for examples in (trees, [mt.Pair(tree, tree, tree.label) for tree in trees]):
        mt.write(examples, tmp_path / "out")
        assert list(mt.read(tmp_path / "out")) == examples


@pytest.mark.parametrize(
    ("cells", "scores", "is_none"),
    [
        ([-1, 0, 1, 2, -1], False, True),
        ([-1, 0, 1, 2], True, False),
        ([-1.0, 0, 1, 2], False, False),
        ([-1, 1], False, False),
        ([-1, 0, 1], False, False),
        ([-1, 0, 1, 2, -2], False, False),
    ],
)
def test_minus_one_in_an_export_from_hugging_face(read, caplog, cells, scores, is_none):
    rows = [{"premise": "a", "hypothesis": "b", "label": cell} for cell in cells]
    for files in (
        {"a.csv": "premise,hypothesis,label\n" + "".join(f"a,b,{cell}\n" for cell in cells)},
        {"a.jsonl": "\n".join(map(json.dumps, rows))},
    ):
        expected = [None if is_none and cell == -1 else cell for cell in cells]
        assert labels(read(files, prefer_scores=scores)) == expected
    assert caplog.text.count("read as no label") == 2 * is_none


def test_markup_is_a_sentence_to_a_run_that_read_sentences(tmp_path):
    (tmp_path / "a.txt").write_text("<b>good</b>")
    assert texts(Reading(raw_text=True).read(tmp_path / "a.txt", parser=WORDS)) == ["<b>good</b>"]


def test_hugging_face_s_classes_and_parquet_s_types(tmp_path):
    path, id = tmp_path / "a.parquet", uuid.UUID(int=255)
    kind = {"_type": "ClassLabel", "names": ["neg", "pos"]}
    features = {"label": kind, "topics": {"_type": "List", "feature": kind}}
    columns = {
        "id": pyarrow.array([id.bytes] * 2, pyarrow.uuid()),
        "text": ["é".encode(), b"b"],
        "label": [1, -1],
        "topics": [[0, 1], []],
        "price": [decimal.Decimal("1.50"), decimal.Decimal("2.00")],
        "sign": [1, -1],
    }
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pyarrow.parquet.write_table(pyarrow.table(columns, metadata=metadata), path)
    found = {c: list(mt.read(path, label_column=c, parser=WORDS)) for c in list(columns)[2:]}
    assert {column: labels(trees) for column, trees in found.items()} == {
        "label": ["pos", None],
        "topics": [("neg", "pos"), ()],
        "price": [1.5, 2],
        "sign": [1, -1],
    }
    assert (found["label"][0].id, found["label"][0].words) == (str(id), ["é"])


def test_a_parquet_row_is_no_nested_tree(tmp_path):
    pyarrow.parquet.write_table(pyarrow.table({"plan": [{"n": 1}], "ms": [2]}), tmp_path / "a")
    with pytest.raises(mt.InputError, match="--column"):
        list(mt.read(tmp_path / "a"))


def test_sets_of_classes(read, tmp_path):
    expected = [("a", 2), (), ("b",)]
    (tmp_path / "labels").write_text("a|2|a\n\nb\n\n")
    rows = [{"a": "x", "b": "y", "label": label} for label in (["a ", 2, "a"], [], ["b"])]
    for examples in (
        read({"a.csv": "text,label\nx,a | 2\ny,\nz,b\n"}, label_separator="|"),
        read({"a.txt": "x\ny\nz\n"}, labels=tmp_path / "labels", label_separator="|"),
        read({"a.json": json.dumps(rows)}),
    ):
        assert labels(examples) == expected
        mt.write(examples, tmp_path / "out")
        assert list(mt.read(tmp_path / "out")) == examples


@pytest.mark.parametrize("folder", ["{}", "year={}"])
@pytest.mark.parametrize("column", [None, "topic"])
def test_subfolders_replace_no_labels(read, folder, column):
    files = {f"{folder.format(y)}/a.csv": "text,label,topic\na,x,x\nb,,\n" for y in (2023, 2024)}
    assert labels(read(files, label_column=column)) == ["x", None] * 2


def test_a_partition_is_a_label_only_by_its_name(read):
    files = {f"year={y}/label={label}/a.csv": "text\na" for y, label in ((1, "x"), (2, "y"))}
    assert labels(read(files | {"_SUCCESS": ""})) == ["x", "y"]
    assert labels(read(files, label_column="year")) == [1, 2]


def test_own_labels_and_folders_do_not_mix(read):
    with pytest.raises(mt.InputError, match=r"b\.csv: it has no labels"):
        read({"2023/a.csv": "text,label\na,x", "2024/b.csv": "text\nb"})


@pytest.mark.parametrize("target", ["..", "../b", "../..", ".", "../b/f.txt"])
def test_a_link_gives_no_file_twice(read, tmp_path, target):
    files = {"top/a/f.txt": "one", "top/b/f.txt": "two"}
    read(files, "top")
    (tmp_path / "top/a/link").symlink_to(target)
    assert labels(read(files, "top")) == ["a", "b"]


@pytest.mark.parametrize(
    "names",
    [
        ["train-00000-of-00002.csv train-00001-of-00002.csv", "validation-00000-of-00001.csv", ""],
        ["data/train-00000-of-00001.csv", "", "data/test-00000-of-00001.csv"],
        ["en_ewt-ud-train.csv", "en_ewt-ud-dev.csv", "en_ewt-ud-test.csv"],
        ["Train.csv", "val.csv", "test.csv"],
    ],
)
def test_splits_are_never_pooled(read, tmp_path, names):
    splits = {s: n.split() for s, n in zip(("train", "dev", "test"), names, strict=True) if n}
    with pytest.raises(mt.InputError, match="splits, not classes"):
        read(dict.fromkeys(["README.md", *" ".join(names).split()], "text\na"))
    assert splits_of(tmp_path) == {s: [tmp_path / n for n in ns] for s, ns in splits.items()}


@pytest.mark.parametrize("names", ["train/a bus/b", "train.py test.py", "trains.txt contest.txt"])
def test_what_only_sounds_like_splits(read, tmp_path, names):
    assert len(read(dict.fromkeys(names.split(), "x"))) == 2 and splits_of(tmp_path) is None


def test_a_thread_may_start_with_a_post_that_has_no_replies():
    posts = [{"text": "a"}, {"text": "b", "answers": [{"text": "c", "answers": []}]}]
    assert mt.loads("\n".join(map(json.dumps, posts))) == list(map(mt.from_json, posts))
    with pytest.raises(mt.InputError, match=r":201: .*--format nested"):
        mt.loads("\n".join(map(json.dumps, posts[:1] * 200 + posts[1:])), parser=WORDS)
    row = {"text": "a b", "spans": [{"text": "a"}]}
    assert texts(mt.loads(json.dumps(row), parser=WORDS)) == ["a b"]


def test_children_by_index():
    nodes = [{"type": "Call", "children": [2, 1]}, {"type": "N", "value": 0}, {"type": "F"}]
    tree = mt.Tree(["Call", "F", "0"], [-1, 0, 0], tags=["Call", "F", "N"])
    for value in (nodes, [*nodes, 0], {"tree": nodes}, {"nodes": nodes}):
        assert mt.loads(json.dumps(value)) == mt.loads(json.dumps(value, indent=1)) == [tree]
    with pytest.raises(mt.InputError, match=r":2: .*make no tree"):
        mt.loads(f"{json.dumps(nodes)}\n{json.dumps(nodes[:2])}")


@pytest.mark.parametrize(
    "text",
    [
        "(call f: (name) (args (int) (int)))",
        '(call f: (name) (args (int) (int) (MISSING ")")))',
        "(call [0, 0] - [0, 6]\n  f: (name [0, 0] - [0, 1])\n  (args [0, 1] - [0, 6]\n"
        '    (int [0, 2] - [0, 3])\n    (int [0, 4] - [0, 5])\n    (MISSING ")" [0, 5] - [0, 5])))',
    ],
)
def test_tree_sitter_s_printed_trees(text):
    plain, cell = mt.loads("(call (name) (args (int) (int)))"), text.replace('"', '""')
    assert mt.loads(text) == mt.loads(f'tree,x\n"{cell}",1') == plain
    assert mt.loads("(S note: (N a))")[0].words == ["note:", "a"]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("Sort  (cost=1.0..2.0 rows=1 width=4)\n  ->  Seq Scan on t  (cost=0..1 rows=1)", "plan"),
        ("  QUERY PLAN\n------\n Seq Scan on t  (cost=0.00..1.00 rows=1 width=4)\n(1 row)", "plan"),
        ("Sort\n  Sort Key: a\n  ->  Seq Scan on t", "plan"),
        ("Add(Symbol('x'), Mul(Integer(2), Symbol('y')))", "SymPy"),
        ("<!DOCTYPE html>\n<html><body><p>One<br>two</body></html>", "HTML"),
        ("<div><p>One<br>two</p></div>", "HTML"),
        ("Gal(b1-4)GlcNAc(b1-2)[Man(a1-6)]Man", "glycan"),
        ("[Fuc(a1-2)]Gal(β1-4)Glc", "glycan"),
        ("( Root (span 1 2)\n  ( Nucleus (leaf 1) (text _!a_!) ) )", "RST"),
    ],
)
def test_a_refusal_says_what_it_found(text, found):
    for given in (text, f'tree,label\n"{text}",1', json.dumps({"tree": text})):
        with pytest.raises(mt.InputError, match=found) as error:
            mt.loads(given, parser=WORDS)
        assert "mtree parse" not in str(error.value) and "bracket round" not in str(error.value)


@pytest.mark.parametrize(
    ("format", "start", "part", "end"),
    [
        ("python", "", "x=1\n", "("),
        ("python", "f'", "{x}", ""),
        ("xml", "<a>", "b ", "<"),
        ("xml", "<a>", "<b/>", "<"),
        ("nested", '{"a": [', "1, ", "?]}"),
        ("nested", '{"a": [\n', "[],\n", "?]}"),
    ],
)
def test_the_limit_stops_a_document_before_its_end_is_parsed(monkeypatch, format, start, part, end):
    for module in (objects, python, xml):
        monkeypatch.setattr(module, "MAX_NODES", 50)
    with pytest.raises(mt.InputError, match=r":1: the tree has over"):
        mt.loads(start + part * 60 + end, format)
