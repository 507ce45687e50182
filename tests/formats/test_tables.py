"""Tables: titles, missing headers, corpora's own columns, and labels."""

import csv
import io
import json

import pytest

import tf_mtree as mt
from tf_mtree.heads import Classes
from tf_mtree.heads.target import Target
from tf_mtree.trees.labels import label_key

A, B = "( a ( b , ) )", "(S (N c) (V d))"
(TREE_A,), (TREE_B,) = mt.loads(A), mt.loads(B)


def table(*rows, delimiter="\t"):
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize(
    "title",
    ["Reviews, text, 2024", "AMR,,", "Tree,", "Tree", "Text, sentiment, final", "Text;2024\n"],
)
def test_a_title_is_no_header(title, delimiter):
    rows = table(["tree", "label"], [A, "x"], [B, "y"], delimiter=delimiter)
    assert mt.loads(f"{title}\n{rows}") == [TREE_A.replace(label="x"), TREE_B.replace(label="y")]
    assert mt.loads(f"{title}\ntree\n{A}\n{B}\n") == [TREE_A, TREE_B]


def test_a_row_is_no_header():
    assert mt.loads(table(["tree", "x", "(y)"], [A, "A", "B"], [B, "A", "B"])) == [TREE_A, TREE_B]


@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize(
    ("row", "example"),
    [
        (["text", A], TREE_A.replace(label="text")),
        ([B, "1.5"], TREE_B.replace(label=1.5)),
        (["x", "(r / rain)"], mt.Tree(["rain"], [-1], ["root"], label="x")),
        ([A, B], mt.Pair(TREE_A, TREE_B)),
        (["1", A, B], mt.Pair(TREE_A, TREE_B, 1)),
        ([B, A, "very good"], mt.Pair(TREE_B, TREE_A, "very good")),
    ],
)
def test_columns_of_trees_need_no_header(row, example, delimiter):
    assert mt.loads(table(row, row, delimiter=delimiter)) == [example] * 2
    assert mt.loads("Tree,\n\n" + table(row, delimiter=delimiter)) == [example]


@pytest.mark.parametrize("rows", [[["7", "x", A]], [["y", "x"], ["1", A]], [["a b c", A]]])
def test_columns_that_could_be_anything_need_one(rows):
    with pytest.raises(mt.InputError, match=":1: no header"):
        mt.loads(table(*rows))


def test_tabs_in_a_tree_make_no_table():
    assert mt.loads("\t(S\t(N c)\t(V d))\n") == mt.loads(f"\t{B}\n") == [TREE_B]


@pytest.mark.parametrize("kind", ["parse", "binary_parse"])
def test_parses_win_over_raw_text(kind):
    row = {"premise": "a b", "hypothesis": "c d", f"premise_{kind}": A, f"hypothesis_{kind}": B}
    pairs = [mt.Pair(TREE_A, TREE_B)]
    assert mt.loads(table(row, row.values())) == mt.loads(json.dumps(row)) == pairs


def test_flat_brackets_in_a_column_are_trees():
    trees = mt.loads("expr,label\n(add a b),1\n(mul a b),2\n", columns=["expr"])
    assert [tree.tags[-1] for tree in trees] == ["add", "mul"]


def test_the_gold_label_follows_any_number_of_annotators():
    rows = [[A, B, *votes, "gold"] for votes in ("x", "xy", "xyzxy")]
    text = table(["tree1", "tree2", "label1", "label2", "gold_label"], *rows)
    assert [pair.label for pair in mt.loads(text)] == ["gold"] * 3
    with pytest.raises(mt.InputError, match=":5: the row has 3 cells"):
        mt.loads(text + table([A, B, "x"]))


@pytest.mark.parametrize(
    ("column", "other", "dash"),
    [("gold_label", "x", None), ("label", "neutral", None), ("gold_label", "+", "-")],
)
def test_a_dash_is_no_label_in_inference_alone(column, other, dash):
    text = table(["a", "b", column], [A, B, "-"], [A, B, other])
    assert [pair.label for pair in mt.loads(text)] == [dash, other]


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
@pytest.mark.parametrize(
    "cell", ["(S (N c)\n  (V d))", "(S\t(N c)\n\n\t(V d))", "(S (N c)\n\t(V d))"]
)
def test_a_quoted_cell_of_a_tsv_file_spans_lines(cell, order):
    text = table(*(row[order] for row in (["tree", "label"], [cell, 'a "b"'], [A, "x\ny"])))
    assert mt.loads(text) == [TREE_B.replace(label='a "b"'), TREE_A.replace(label="x\ny")]


def test_an_unquoted_tsv_file_may_have_quotation_marks():
    trees = mt.loads(f'tree\tlabel\n{A}\t"x\n{B}\ty"\n{A}\t"\n')
    assert [tree.label for tree in trees] == ['"x', 'y"', '"']


def test_quotation_marks_join_no_rows_with_extra_annotators():
    text = f'tree\tnote\tlabel1\tgold_label\n{A}\t"a\tx\tx\tx\n{B}\tb"\ty\ty\n'
    assert [tree.label for tree in mt.loads(text)] == ["x", "y"]


def test_spellings_of_a_whole_number_are_one_class():
    spellings = [1, 1.0, "1", "1.0", "1.00", "+1"]
    assert set(map(label_key, spellings)) == {"1"}
    assert label_key("e\u0301") == label_key("\xe9")
    assert len(set(map(label_key, [1, -1, "01", "1.1", "1.10", "10"]))) == 6

    def indices(classes):
        return [
            Target(Classes(classes)).encode(TREE_A.replace(label=s), "")[0][0] for s in spellings
        ]

    assert indices([0, 1]) == indices(["0.0", "1.0"]) == [1] * 6
    assert indices([1, "1.0"])[:4] == [0, 0, 0, 1]
