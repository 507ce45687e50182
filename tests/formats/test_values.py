"""A field's spelling is settled on the training data, and then holds by every route."""

import csv
import datetime
import json
import pickle
import random
import tracemalloc

import pyarrow as pa
import pyarrow.parquet
import pytest

import tf_mtree as mt
from tests.cli.test_field_options import corpus_of
from tests.formats.test_fields import NODES, written
from tf_mtree.data.field_text import node_texts, text_size
from tf_mtree.formats.stored_reading import Reading
from tf_mtree.recipes.settings import Settings
from tf_mtree.tasks.description import Description

DAY = datetime.datetime(2024, 3, 1, tzinfo=datetime.UTC).timestamp()


def rows_of(values, name="x"):
    """A tree of one node for each value."""
    return [
        {"thread": f"t{n}", "id": 1, "parent": None, name: value, "op": "a", "label": n % 2}
        for n, value in enumerate(values)
    ]


def table(rows, path):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), delimiter=";")
        writer.writeheader()
        writer.writerows(rows)
    return path


def trained(train, **options):
    """The training examples, and the reading as a run stores it."""
    corpus = corpus_of("classify", train=train, **options)
    reading = Reading.from_json(json.loads(json.dumps(corpus.reading.to_json())))
    assert reading == corpus.reading
    return corpus.train, reading


@pytest.fixture
def settle(tmp_path):
    return lambda cells, **options: trained(
        table(rows_of(cells), tmp_path / "train.csv"), nodes=NODES, **options
    )


def xs(trees):
    return [tree.fields.get("x", [None])[0] for tree in trees]


@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        (["1,5", "2.500", "1.234,5", "7"], "number", [1.5, 2500, 1234.5, 7]),
        (["1,5", "2,25", "k.A.", "12.5", "3,5"], "number", [1.5, 2.25, "k.A.", 12.5, 3.5]),
        (["1.5", "2.500", "1,234.5", "12,34,567"], "number", [1.5, 2.5, 1234.5, 1234567]),
        (["NULL", "NULL", "\\N", "3", "−4"], "number", [None, None, None, 3, -4]),
        (["1234 ms", "5.5ms", "0"], "number", [1234, 5.5, 0]),
        (["$1,234.50", "-$5", "($2.50)", "$1,000"], "number", [1234.5, -5, -2.5, 1000]),
        (["12,5 €", "1 200 €"], "number", [12.5, 1200]),
        (["56.3%", "7 %", ".5%"], "number", [56.3, 7, 0.5]),
        (["1 day", "2 days"], "number", [1, 2]),
        (["2024-03-01", "2024-03-01T02:00:01.5+02:00"], "number", [DAY, DAY + 1.5]),
        (["3/1/2024", "3/13/2024 12:00 PM"], "number", [DAY, DAY + 12.5 * 86400]),
        (["01/03/2024", "13/03/2024"], "number", [DAY, DAY + 12 * 86400]),
        (["01.03.2024", "1 Mar 2024", "March 1, 2024", "1-Mar-2024"], "number", [DAY] * 4),
        (["(3.5)", "3.5-", "１２．５"], "number", [-3.5, -3.5, 12.5]),
        (["(3,4)", "(1,2)"], "text", ["(3,4)", "(1,2)"]),
        (["0:01:05", "PT2H", "1 day, 0:00:00"], "number", [65, 7200, 86400]),
        (["True", "FALSE", "true"], "category", ["true", "false", "true"]),
        (["Yes", "no"], "category", ["true", "false"]),
        (["02134", "94110", "10001"], "category", ["02134", "94110", "10001"]),
        (["12A", "14C", "3F"], "category", ["12A", "14C", "3F"]),
        (["EU", "NA", "EU"], "category", ["EU", "NA", "EU"]),
        (["red", "NULL", "blue"], "category", ["red", None, "blue"]),
    ],
)
def test_a_value_is_the_same_by_every_route(settle, tmp_path, cells, kind, values):
    trees, reading = settle(cells)
    assert (reading.fields["x"].kind, xs(trees)) == (kind, values)
    assert xs(map(reading.as_input, trees)) == values
    for cell, value in zip(cells, values, strict=True):  # Alone, where no other row can tell.
        rows, shouted = rows_of([cell]), rows_of([cell], "X")
        found = [
            *reading.read(table(rows, tmp_path / "a.csv")),
            *reading.read(table(shouted, tmp_path / "b.csv")),
            *reading.read(written(rows, tmp_path / "a.jsonl")),
            *reading.examples(shouted),
            *reading.examples(rows_of([value])),
            *reading.examples(mt.Tree(parents=[-1], fields={"x": [cell], "op": ["a"]})),
        ]
        assert xs(found) == [value] * 6
    as_context = [{"tree": "(a b)", "x": cell, "label": n % 2} for n, cell in enumerate(cells)]
    trees, reading = trained(table(as_context, tmp_path / "c.csv"), context="x")
    for found in (trees, reading.examples(as_context)):
        assert [tree.fields and tree.fields["x"][0] for tree in found] == values


@pytest.mark.parametrize(
    ("cells", "given", "values"),
    [
        (["True", "False"], [True, "False", 1, 0.0], ["true", "false", "true", "false"]),
        (["0", "1"], [True, "FALSE"], [1, 0]),
        (["02134", "94110"], [2134, 94110.0], ["02134", "94110"]),
        (["5 ms", "7 ms"], ["6", "n/a"], [6, None]),
        (["2024-03-01", "2024-03-02"], [datetime.date(2024, 3, 1)], [DAY]),
    ],
)
def test_python_s_own_values_are_those_of_the_file(settle, cells, given, values):
    assert xs(settle(cells)[1].examples(rows_of(given))) == values


def test_trees_that_were_read_without_the_run_keep_their_numbers(settle, tmp_path):
    _, reading = settle(["1,5", "k.A.", "2,5"])
    plain = mt.read(table(rows_of(["2,500", "0,5"]), tmp_path / "a.csv"), nodes=NODES)
    assert xs(pickle.loads(pickle.dumps(reading)).examples(plain)) == [2.5, 0.5]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["5 ms", "7 ms", "1.2 s"], r"csv:4: 'x' is '1.2 s', but elsewhere '5 ms'"),
        (["$5", "$6", "€7"], "csv:4: .*one unit"),
        (["120", "300", "1.2k"], "csv:4: .*one unit"),
        (["3", "1,250"], "csv:3: .*thousands or decimals"),
        (["01/01/2024", "01/02/2024"], "csv:3: .*its day or its month first"),
    ],
)
def test_what_training_leaves_open_is_refused(settle, cells, message):
    with pytest.raises(mt.InputError, match=f"{message}.*--kind 'x=category'"):
        settle(cells)
    assert xs(settle(cells, kinds={"x": "category"})[0]) == cells


@pytest.mark.parametrize(
    ("cells", "cell"),
    [
        (["1", "2", "k.A."], "many"),
        (["1", "2"], "2 ms"),
        (["1", "2"], "1,250"),
        (["1 ms", "2 ms"], "2 s"),
        (["2024-03-01", "2024-03-02"], "20240301"),
    ],
)
def test_a_later_value_that_cannot_be_read_is_refused_at_its_row(settle, tmp_path, cells, cell):
    _, reading = settle(cells)
    rows = rows_of([cells[0], cell])
    rows[1] |= {"thread": "t0", "id": 2, "parent": 1, "label": 0}
    with pytest.raises(mt.InputError, match=f"a.csv:3: 'x' is '{cell}'"):
        list(reading.read(table(rows, tmp_path / "a.csv")))
    with pytest.raises(mt.InputError, match="row 1: 'x' is"):
        reading.examples(rows)
    with pytest.raises(mt.InputError, match="tree 0: 'x' is"):
        reading.examples(mt.Tree(parents=[-1], fields={"x": [cell]}))


def test_kinds_are_set_by_name_or_pattern(settle, mtree, tmp_path):
    assert xs(settle(["007", "012"], kinds=["X*=number"])[0]) == [7, 12]
    assert settle(["1", "2"], kinds={"*": "text", "op": "category"})[1].fields["x"].kind == "text"
    for kinds, message in (({"y": "text"}, "fits no field"), ({"op": "number"}, "no number")):
        with pytest.raises(mt.InputError, match=message):
            settle(["1", "2"], kinds=kinds)
    command = ["train", "classify", "--train", tmp_path / "train.csv", "--kind", "x=amount"]
    assert "number, category and text" in mtree(*command, fails=True)


def test_chains_are_contracted_after_their_values_are_read(tmp_path):
    rows = [
        {"thread": t, "id": n, "parent": n - 1, "length": "1,5 mm", "label": t}
        for t in "ab"
        for n in (1, 2, 3)
    ]
    trees, reading = trained(table(rows, tmp_path / "a.csv"), nodes=NODES, contract_chains=True)
    assert trees[0].fields["length"] == (1.5, 3) and reading.examples(rows) == trees


def test_copies_of_examples_hide_no_id_and_frequent_inputs_make_none(tmp_path):
    rng = random.Random(0)
    posts = [
        {"thread": t, "id": n, "parent": n - 1, "post": f"{rng.getrandbits(40):x}z", "label": t % 2}
        | {"likes": rng.randrange(50)}
        for t in range(30)
        for n in (1, 2, 3)
    ]
    twice = posts + [post | {"thread": post["thread"] + 30} for post in reversed(posts)]
    rows = [row | {"row_id": number} for number, row in enumerate(twice)]
    trees, reading = trained(table(rows, tmp_path / "a.csv"), nodes=NODES)
    assert reading.left_out == {"post", "row_id"} and [*trees[0].fields] == ["likes"]
    assert trained(tmp_path / "a.csv", nodes=NODES, keep_fields="post")[1].left_out == {"row_id"}
    codes = table(rows_of([f"code{n % 40}" for n in range(120)]), tmp_path / "b.csv")
    assert not trained(codes, nodes=NODES)[1].left_out


def test_parquet_s_maps_durations_and_nanoseconds(tmp_path):
    stamp = pa.array([int(DAY) * 10**9 + 1], pa.timestamp("ns"))
    columns = {"thread": ["t"], "id": [1], "parent": [-1], "at": stamp}
    columns["stats"] = pa.array([[("rows", 5)]], pa.map_(pa.string(), pa.int64()))
    columns["took"] = pa.array([1_500_000_001], pa.duration("ns"))
    columns["inner"] = pa.array([{"wait": 2 * 10**9}], pa.struct([("wait", pa.duration("ns"))]))
    pa.parquet.write_table(given := pa.table(columns), tmp_path / "a.parquet")
    wanted = {"at": ("2024-03-01 00:00:00",), "stats.rows": (5,), "took": (1.500000001,)}
    (read,) = mt.read(tmp_path / "a.parquet", nodes=NODES)
    (converted,) = mt.from_rows(given, tree="thread", node="id", parent="parent")
    assert read.fields == converted.fields == wanted | {"inner.wait": (2,)}


@pytest.mark.parametrize(
    "document",
    [
        lambda cost, code: {"cost": cost, "zip": code},
        lambda cost, code: f'<step cost="{cost}" zip="{code}"/>',
        lambda cost, code: f"<step><cost>{cost}</cost><zip>{code}</zip></step>",
    ],
)
def test_words_under_a_key_are_numbers_if_training_s_were(tmp_path, document):
    values = [("1,5ms", "02134"), ("2.500ms", "94110")]
    rows = [{"tree": document(*own), "label": n} for n, own in enumerate(values)]
    trees, reading = trained(path := written(rows, tmp_path / "a.jsonl"))
    assert [[v for v in tree.fields["cost"] if v] for tree in trees] == [[1.5], [2500]]
    assert "94110" in trees[1].words and [*trees[1].fields] == ["cost"]
    assert reading.examples(rows) == reading.examples(mt.read(path)) == trees


def test_dropping_actual_leaves_the_plan_that_plain_explain_gives():
    scan = {"Node Type": "Seq Scan", "Plan Rows": 9, "Filter": "(a > 1)"}
    sort = {"Node Type": "Sort", "Sort Key": ["a"], "Workers Planned": 2}
    ran = {"Actual Rows": 3, "Actual Loops": 1, "Shared Hit Blocks": 4, "I/O Read Time": 0.1}
    below = scan | ran | {"Rows Removed by Filter": 6, "Workers": [{"Worker Number": 0}]}
    above = sort | ran | {"Sort Method": "quicksort", "Sort Space Used": 25, "Plans": [below]}
    plain = [{"Plan": sort | {"Plans": [scan]}}]
    analyzed = [{"Plan": above, "Planning Time": 0.1, "Triggers": [], "Execution Time": 2.0}]
    for flags in ({"columns": "Plan", "children": "Plans"}, {"format": "nested"}):
        found = mt.loads(json.dumps(analyzed), drop="Actual *", **flags)
        assert found == mt.loads(json.dumps(plain), **flags)
    assert mt.from_json(analyzed, drop="Actual *") == mt.from_json(plain)
    assert "Workers" in mt.from_objects({"Actual Cost": 1, "Workers": 2}, drop="Actual *").fields


@pytest.mark.parametrize("plan", [{"error": "timeout"}, {}, {"kind": "Sort", "children": None}])
def test_a_plan_with_none_of_the_model_s_fields_is_refused(tmp_path, plan):
    rows = [{"plan": {"op": op, "Plans": []}, "kb": 4, "label": op} for op in "ab"]
    flags = {"columns": "plan", "children": "Plans", "context": "kb"}
    _, reading = trained(written(rows, tmp_path / "a.jsonl"), **flags)
    with pytest.raises(mt.InputError, match=r"example 1: .*none of the model's fields.*'op'"):
        reading.examples([rows[0], {"plan": plan, "kb": 4}])


def test_an_older_run_refuses_a_tree_of_other_fields_too():
    description = Description("regress", "", False, Settings(), fields={"op": "category"})
    with pytest.raises(mt.InputError, match=r"here: .*none of the model's fields"):
        description.shaped(mt.from_objects({"error": "timeout"}), "here")


@pytest.mark.parametrize("item", [["so", "good"], {"a": {"b": 1}}, {"text": ["so", "good"]}])
@pytest.mark.parametrize(
    "text", ["text,label\nSo good,1\nDull,0", "(1 (1 a) (1 b))\n(0 (0 c) (0 d))"]
)
def test_a_model_of_sentences_takes_no_nested_json(tmp_path, text, item):
    (tmp_path / "a.txt").write_text(text)
    _, reading = trained(tmp_path / "a.txt", parser="words")
    with pytest.raises(mt.InputError, match=r"^example 0: "):
        reading.examples([item])


@pytest.mark.parametrize(
    ("nodes", "message"), [([2, 0], "ends before node 0"), ([1, 0, 0], "whole after 2 of 3")]
)
def test_counts_of_children_must_add_up(nodes, message):
    assert mt.loads('[{"n": 1, "op": "a"}, {"op": "b"}]', children="n")[0].parents == (-1, 0)
    with pytest.raises(mt.InputError, match=message):
        mt.from_objects([{"n": count} for count in nodes], "n")


def test_memory_follows_the_input_s_size(tmp_path):
    rows = [{"plan": {"op": op}, "kb": "a b", "label": op} for op in "ab"]
    flags = {"columns": "plan", "children": "Plans", "context": "kb", "contract_chains": True}
    _, reading = trained(written(rows, tmp_path / "a.jsonl"), **flags)
    own_keys = {"op": "a", "Plans": [{f"k{n}": n} for n in range(3000)]}
    tracemalloc.start()
    (tree,) = reading.examples({"plan": own_keys, "kb": "a"})
    size = sum(map(len, node_texts(mt.transforms.binarize(tree))))
    with pytest.raises(mt.InputError, match="example 0: the context has 100,002 characters"):
        reading.examples({"plan": own_keys, "kb": "a" * 100_000})
    with pytest.raises(mt.InputError, match="example 0: the name of the field"):
        reading.examples({"plan": {"a" * 100_000: own_keys}, "kb": "a"})
    settings = dict.fromkeys(range(700), 1)
    assert len(mt.from_objects(own_keys, "Plans", context={"kb": settings}).fields) == 3701
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 15e6  # A slot for each field on each node would take 72 MB.
    assert size <= text_size(tree) < 2 * size and tree.fields["k7"][8] == 7
