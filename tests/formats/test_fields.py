import csv
import io
import json

import pyarrow
import pyarrow.parquet
import pytest

import tf_mtree as mt
from tf_mtree import migrations
from tf_mtree.formats.stored_reading import Reading

PLAN = {"Node Type": "Sort", "Total Cost": 154.75, "Plans": [{"Node Type": "Scan", "Rows": 3}]}
ROW = {"query": 7, "kb": 64, "plan": {"Plan": PLAN, "Execution Time": 2.5}}
PLAN_FLAGS = {
    "columns": "plan.Plan",
    "children": "Plans",
    "label_column": "plan.Execution Time",
    "group": "query",
    "context": "kb",
}
PLAN_TREE = mt.from_objects(PLAN, "Plans", context={"kb": 64})
POSTS = [
    {"thread": "t", "id": 2, "parent": 1, "text": "No", "new": True, "label": 1, "fold": 0},
    {"thread": "u", "id": 1, "parent": None, "text": "Hi", "new": None, "label": 0, "fold": 1},
    {"thread": "t", "id": 1, "parent": None, "text": "So, is it?", "new": False, "label": 1},
]
NODES = "thread,id,parent"
SWC = (
    "# 5 \xb5m\n3 3 4 6 2 0.5 2\n1 1 1 2 0 5 -1\n\n2 3 1 2 2 1.5 1 # A dendrite.\n4 7 1 2 -1 1 1\n"
)


def written(rows, path):
    if path.suffix == ".parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    else:
        table = csv.DictWriter(text := io.StringIO(), list(rows[0]))
        table.writeheader()
        for row in rows:
            table.writerow({k: json.dumps(v) if isinstance(v, dict) else v for k, v in row.items()})
        path.write_text(text.getvalue(), newline="")
    return path


def stored(path, **flags):
    return Reading.from_json(json.loads(json.dumps(Reading(**flags).settled(path).to_json())))


def test_fields_and_groups_are_written_and_read_back(tmp_path):
    tree = mt.Tree(parents=[-1, 0], fields={"a": [1.5, None], "b": ["07", "NA"]}, group="7")
    examples = [tree, mt.Pair(tree, tree.replace(group=None), "same", group=3)]
    mt.write(examples, tmp_path / "a.txt")
    assert list(mt.read(tmp_path / "a.txt")) == examples
    (bare,) = mt.loads('{"parents": [-1], "fields": {"a": [1], "b": [2]}, "x": 1}', drop="b")
    assert bare.fields == {"a": (1,)}


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet"])
def test_plans_are_read_from_a_path_in_a_row(tmp_path, name):
    path = written([ROW], tmp_path / name)
    (tree,) = mt.read(path, **PLAN_FLAGS)
    assert (tree.label, tree.group, tree.parents) == (2.5, 7, (-1, 0))
    assert tree.fields["Total Cost"] == (154.75, None)
    assert list(map(int, tree.fields["kb"])) == [64, 64]
    assert list(stored(path, **PLAN_FLAGS).read(path)) == [tree]


def test_a_key_with_a_dot_wins_and_a_label_leaves_the_input():
    row = json.dumps({"a.b": "(x y)", "a": {"b": "(z z)", "ms": 2}})
    assert mt.loads(row, columns="a.b")[0].words == ["y"]
    (tree,) = mt.loads(row, columns="a", label_column="a.ms")
    assert (tree.label, tree.relations) == (2, ("root", "b"))


def test_plans_are_read_as_postgresql_prints_them():
    text = json.dumps([ROW["plan"]], indent=2)
    flags = {"columns": "Plan", "children": "Plans", "label_column": "Execution Time"}
    trees = mt.loads(f"{text}\n{text}", **flags, drop=["Total *"])
    assert trees == [mt.from_objects(PLAN, "Plans", drop="Total Cost", label=2.5)] * 2


def test_a_row_may_itself_be_the_top_node():
    text = json.dumps(PLAN | {"ms": 1.5, "query": 7, "kb": 64})
    trees = mt.loads(text, children="Plans", label_column="ms", group="query", context="kb")
    assert trees == [PLAN_TREE.replace(label=1.5, group=7)]


def test_a_stored_reading_takes_plans_without_their_label_and_group(tmp_path):
    path, whole = written([ROW], tmp_path / "a.jsonl"), {"Plan": PLAN}
    reading = stored(path, **PLAN_FLAGS)
    rows = [{"kb": 64, "plan": plan} for plan in (whole, [whole], json.dumps([whole]))]
    assert reading.examples([*rows, whole | {"kb": 64}, PLAN_TREE]) == [PLAN_TREE] * 5
    assert reading.examples(pyarrow.Table.from_pylist(rows[:1])) == [PLAN_TREE]
    mt.write([PLAN_TREE], tmp_path / "ready.jsonl")
    assert list(reading.read(tmp_path / "ready.jsonl")) == [PLAN_TREE]
    with pytest.raises(mt.InputError, match="example 0: there is no 'kb' here, which --context"):
        reading.examples([whole])
    raw = [PLAN, whole, [whole], json.dumps([whole]), json.dumps(PLAN)]
    reading = stored(path, **PLAN_FLAGS | {"context": ()})
    assert reading.examples(raw) == [mt.from_objects(PLAN, "Plans")] * 5


def test_sentences_take_a_group_and_a_context():
    text, words = "text,author,stars\nSo good,ann,4", mt.Parser(name="words")
    (tree,) = mt.loads(text, group="author", context="stars", parser=words)
    assert (tree.words, tree.group, tree.fields) == (["So", "good"], "ann", {"stars": ("4", "4")})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"columns": "plan"}, "end the path of --column with `Plan`"),
        ({"columns": "plan.Top"}, "hold no plan.Top"),
        ({"group": "q"}, "there is no 'q' here"),
        ({"context": "mem"}, "there is no 'mem' here"),
        ({"context": "plan.Execution Time"}, "is the label"),
        ({"nodes": "a,b"}, "--nodes takes three columns"),
        ({"nodes": NODES}, "Leave out --column"),
        ({"format": "brackets", "label_column": None}, "--children is for tables and JSON"),
    ],
)
def test_flags_that_do_not_fit_are_refused(flags, message):
    with pytest.raises(mt.InputError, match=message):
        mt.loads(json.dumps(ROW), **PLAN_FLAGS | flags)


def test_keys_and_attributes_are_dropped():
    (tree,) = mt.loads('{"op": "a", "in": [{"op": "b", "at 1": {"x": "y"}}]}', drop="at *")
    assert tree.words == ["{}", "a", "[]", "{}", "b"]
    for text in ('<a id="1" k="v"><b id="2"/></a>', 'tree\tlabel\n<a id="1" k="v"><b/></a>\tx'):
        assert mt.loads(text, drop="id")[0].words == ["a", "v", "b"]


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.txt", "a.parquet"])
def test_a_row_for_each_node(tmp_path, name):
    path = written(POSTS, tmp_path / name)
    first, second = mt.read(path, nodes=NODES, drop="fold")
    assert (first.id, first.label, first.parents, second.label) == ("t", 1, (1, -1), 0)
    assert first.fields == {"text": ("No", "So, is it?"), "new": ("true", "false")}
    reading, expected = stored(path, nodes=NODES, drop="fold"), first.replace(label=None)
    posts = [{k: v for k, v in post.items() if k != "label"} for post in POSTS[::2]]
    assert list(reading.read(written(posts, tmp_path / "b.csv"))) == [expected]
    table = pyarrow.Table.from_pylist(posts)
    for given in (posts, table, table.to_pydict(), [expected]):
        assert reading.examples(given) == [expected]
    mt.write([first], tmp_path / "ready.jsonl")
    assert list(reading.read(tmp_path / "ready.jsonl")) == [first]


def test_nodes_that_are_taken_for_sentences_are_warned_of(caplog):
    mt.loads("thread,id,parent_id,text\na,1,,Hi", parser=mt.Parser(name="words"))
    assert "If 'parent_id' joins the rows into trees, give --nodes" in caplog.text


def test_a_bad_row_spoils_only_its_tree():
    text, errors = "thread,id,parent\na,1,\nb,1,\na,2,9\nb,2.0,1.0", []
    assert [tree.parents for tree in mt.loads(text, nodes=NODES, on_invalid=errors.append)] == [
        (-1, 0)
    ]
    assert str(errors[0]).startswith("<string>:4: the node 2 has the parent 9, which is not in")


@pytest.mark.parametrize(
    "cells", ["1,5;1250", "1,5;1.250", "1,5;1\xa0250", "1.5;1,250", "1,500;1250,0", "1.500;1250"]
)
def test_a_column_tells_how_its_numbers_are_written(cells):
    text = "thread;id;parent;kg\na;1;;{}\na;2;1;{}\na;3;1;n/a".format(*cells.split(";"))
    *numbers, gap = mt.loads(text, nodes=NODES)[0].fields["kg"]
    assert (*map(float, numbers), gap) == (1.5, 1250, "n/a")


@pytest.mark.parametrize("cells", ["1,250;3", "1.250;0,5"])
def test_a_mark_for_either_thousands_or_decimals_is_refused(cells):
    with pytest.raises(mt.InputError, match=r":2: 'kg' is 1.250, which may"):
        mt.loads(f"thread;id;parent;kg;m\na;1;;{cells}", nodes=NODES)


def test_case_and_a_needless_point_make_no_difference(caplog):
    text = "THREAD,ID,PARENT,FOLD,LABEL,Q\na,1,,0,News,7.0\na,2,1,0,news,7"
    (tree,) = mt.loads(text, nodes=NODES, drop=["fold", "kgs"], group="q")
    assert (tree.fields, tree.label, repr(tree.group)) == (None, "News", "7")
    assert caplog.messages == ["<string>: Warning: --drop kgs fits no column."]


def test_a_neuron_has_its_positions_and_its_steps(tmp_path):
    (tmp_path / "purkinje").mkdir()
    (tmp_path / "purkinje/a.CNG.SWC").write_text(SWC, encoding="latin-1")
    (tree,) = mt.read(tmp_path)
    assert (tree.label, tree.parents) == ("purkinje", (2, -1, 1, 1))
    assert tree.fields == {
        "type": ("basal", "soma", "basal", "custom7"),
        "radius": (0.5, 5, 1.5, 1),
        "x": (4, 1, 1, 1),
        "y": (6, 2, 2, 2),
        "z": (2, 0, 2, -1),
        "length": (5, None, 2, 1),
        "dx": (3, None, 0, 0),
        "dy": (4, None, 0, 0),
        "dz": (0, None, 2, -1),
    }
    (short,) = stored(tmp_path, transforms="contract_chains").examples([SWC])
    assert short.fields["length"] == (7, None, 1)
    assert short.fields["x"] == (2.5, 1, 1)  # A chain lies at the mean of its points.


def test_an_earlier_run_reads_a_neuron_without_its_positions():
    reading = migrations.upgrade_export({"run": None, "reading": {"format": "swc"}})["reading"]
    (tree,) = Reading.from_json(reading).examples([SWC])
    assert tree.fields.keys() == {"type", "radius", "length", "dx", "dy", "dz"}


def test_a_neuron_s_several_roots_go_under_a_blank_one():
    (tree,) = mt.loads("1 1 0 0 0 1 -1\n2 2 9 9 9 2 -1", "swc")
    assert (tree.parents, tree.fields["radius"]) == ((2, 2, -1), (1, 2, None))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("5 3 0 0 0 1 9", "the node 5 has the parent 9, which is not in the neuron"),
        ("4 3 0 0 0 1 1", "the neuron has the node 4 twice; it is also at <string>:6"),
        ("5 3 0 0 0 1 5", "the node 5 is its own ancestor"),
        ("5 3 0 0 1 1", "expected the numbers"),
        ("5 3 nan 0 0 1 1", "expected the numbers"),
    ],
)
def test_a_bad_point_is_named_by_its_line(line, message):
    with pytest.raises(mt.InputError, match=f"<string>:7: {message}"):
        mt.loads(SWC + line, "swc")


def test_numbers_under_keys_are_fields_and_those_in_formulas_are_words():
    value = {"cost": 154.75, "at": [[1, 2e30]], "of": ["*", 2, [4]], "in": [{"cost": -3}]}
    (tree,) = mt.loads(json.dumps(value), "nested")
    assert " ".join(tree.words) == "{} # [] [] # # [] * 2 [] 4 [] {} #"
    given = {name: [v for v in values if v is not None] for name, values in tree.fields.items()}
    assert given == {"cost": [154.75, -3], "at": [1, 2e30]}
    assert mt.loads(json.dumps(value), "nested", number_fields=False) == [mt.from_json(value)]
    assert mt.loads('{"tree": ["*", 2, ["+", 4, 7]]}')[0].fields is None
    assert len(mt.loads(json.dumps({f"k{n}": n for n in range(999)}), "nested")[0].fields) == 201


def test_a_run_reads_numbers_as_it_was_trained(tmp_path):
    value, path = ROW["plan"], written([ROW["plan"]], tmp_path / "a.jsonl")
    words, reading = mt.from_json(value), stored(path)
    assert reading.examples([value, words]) == [mt.transforms.numbers_as_fields(words)] * 2
    before = {"format": "nested", "looks_like": "jsonl"}
    notes = migrations.upgrade_export({"reading": before, "run": None})
    about = migrations.upgrade_description({"reading": before, "settings": {"head": "auto"}})
    for earlier in (Reading.from_json(config["reading"]) for config in (notes, about)):
        assert [*earlier.read(path), *earlier.examples([value, words])] == [words] * 3
