"""Marked spans: in a tree, in raw text, in a row's columns, and through the transforms."""

import json

import pytest

import tf_mtree as mt
from tf_mtree.formats.marks import parse_marked
from tf_mtree.heads import Classes
from tf_mtree.heads.target import Target
from tf_mtree.splits.holdout import Holdout
from tf_mtree.splits.key import InputKey
from tf_mtree.trees.drawing import Picture, as_svg, as_text
from tf_mtree.trees.keys import input_key

RAIN = mt.Tree(["Heavy", "rain", "causes", "floods"], [1, 2, -1, 2], about=[[1, 0], [3]])
TACRED = {"token": ["Ann", "Lee", "left", "Rome"], "stanford_head": [2, 3, 0, 3]}
TACRED |= {"subj_start": 0, "subj_end": 1, "obj_start": 3, "obj_end": 3}


def marked(tree):
    return [" ".join(tree.tokens[node] for node in span) for span in tree.about]


def loads(text, format=None, parser="words", **options):
    return mt.loads(text, format, parser=parser, **options)


def test_spans_are_sorted_and_come_back_from_json(tmp_path):
    assert RAIN.about == ((0, 1), (3,)) and RAIN.replace(about=[[3], [0, 1]]) != RAIN
    mt.write([RAIN, plain := RAIN.replace(about=None)], path := tmp_path / "trees.jsonl")
    assert list(mt.read(path)) == [RAIN, plain]
    assert ["about" in line for line in path.read_text().splitlines()] == [True, False]


@pytest.mark.parametrize(
    ("about", "cause"),
    [
        ([1, 3], "each span of about must be a list"),
        ([[1], []], "is empty"),
        ([[4]], "Use 0 to 3"),
        ([[-1]], "Use 0 to 3"),
        ([["rain"]], "whole numbers"),
        ([[0]] * 10, "the limit is 9"),
    ],
)
def test_bad_spans_are_refused(about, cause):
    with pytest.raises(mt.InputError, match=cause):
        RAIN.replace(about=about)


@pytest.mark.parametrize(
    ("text", "spans"),
    [
        ("<e1>Rain</e1> causes <e2>big floods</e2>", ["Rain", "big floods"]),
        ("The <e2> cup </e2> of <e1>tea</e1>.", ["tea", "cup"]),
        ("<e1>New <e2>York</e2> Times</e1> said so", ["New York Times", "York"]),
        ("Two <E1>cat</E1>s sat", ["cats"]),
        ("我喜欢<e1>北京</e1>。", ["北 京"]),
    ],
)
def test_marks_are_taken_out_before_parsing(text, spans):
    bare = text.replace("E1", "e1")
    for mark in ("<e1>", "</e1>", "<e2>", "</e2>"):
        bare = bare.replace(mark, "")
    for (tree,) in (
        loads(text),
        loads(f"text,label\n{text},a"),
        mt.Parser(name="words").parse([text]),
    ):
        assert (marked(tree), tree.tokens) == (spans, loads(bare)[0].tokens)


def test_a_word_that_comes_twice_is_marked_at_its_own_place():
    assert loads("a dog bit a <e1>dog</e1>")[0].about == ((4,),)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a <e1>b c", "no </e1>"),
        ("a b</e1> c", "no <e1>"),
        ("a <e2>b</e2> c", "no <e1>"),
        ("<e1>a</e1> and <e1>b</e1> c", "<e1> comes twice"),
        ("a </e1>b<e1> c", "no word stands"),
        ("a <e1> </e1> c", "no word stands"),
        ("a <e1>b</ e1> c", "is no mark"),
        ("a < e1 >b< /e1 > c", "is no mark"),
    ],
)
def test_malformed_marks_are_refused_at_their_line(text, cause):
    errors = []
    assert len(loads(f"All is well\n{text}\n", "text", on_invalid=errors.append)) == 1
    assert cause in errors[0].cause and errors[0].place == "<string>:2"


def test_marks_can_be_left_as_text():
    (tree,) = loads("a <e1>b", find_marks=False)
    assert tree.words == ["a", "<", "e1", ">", "b"] and not tree.about


def test_a_word_that_the_parser_rewrites_moves_no_mark():
    parsed = [mt.Tree(["gato", "de", "el", "mar"], [-1, 3, 3, 0])]
    (tree,) = parse_marked(["<e1>gato</e1> del <e2>mar</e2>"], lambda _: parsed, is_prose=True)
    assert tree.about == ((0,), (3,))


@pytest.mark.slow
def test_spacy_parses_the_same_tree_with_marks_and_without():
    pytest.importorskip("en_core_web_sm")
    texts = [
        "The <e1>fire</e1> wasn't caused by <e2>old wires</e2>.",
        "The fire wasn't caused by old wires.",
    ]
    tree, plain = mt.Parser(name="spacy").parse(texts)
    assert marked(tree) == ["fire", "old wires"] and tree.replace(about=None) == plain


def test_stanza_takes_marks(stanza_models):
    parser = mt.Parser(model_dir=stanza_models, pretokenized=True)
    assert marked(parser.parse(["the <e1>good film</e1> ends"])[0]) == ["good film"]


def test_a_name_in_a_formula_or_in_code_is_marked():
    (tree,) = loads("sin(<e1>y</e1>) + x", "text", "formula")
    assert marked(tree) == ["y"]
    pytest.importorskip("tree_sitter_c")
    rows = ["int f(int n) { return <e1>n</e1> + 1; }", "int g() { return a<e1>b; }"]
    text = "\n".join(json.dumps({"code": code}) for code in rows)
    tree, other = loads(text, parser="tree-sitter:c")
    assert tree.about == ((len(tree) - 1 - tree.tokens[::-1].index("n"),),) and not other.about
    with pytest.raises(mt.InputError, match="not one name"):
        mt.Parser(name="tree-sitter:c").parse(["int x = <e1>a + b</e1>;"])


def test_columns_name_the_marked_words():
    table = "text,who,what\nThe cat ignored the category of Fish cakes,cat,fish cakes\n"
    assert marked(loads(table, about=["what", "who"])[0]) == ["Fish cakes", "cat"]
    assert marked(loads('{"tree": "(S (NP Dogs) (VP bark))", "on": "bark"}', about="on")[0]) == [
        "bark"
    ]
    assert loads("text,on\nfish eat <e1>fish</e1>,fish", about="on")[0].about == ((2,),)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("fish eat fish,fish", "comes twice"),
        ("cats eat,cat", "not among the input's words"),
        ("cats eat,", "holds no words"),
        ("cats <e1>eat</e1> fish,fish", "Make them agree"),
    ],
)
def test_words_that_come_twice_or_not_at_all_are_refused(row, cause):
    with pytest.raises(mt.InputError, match=f"<string>:2.*{cause}"):
        loads(f"text,aspect\n{row}\n", about="aspect")


def test_about_needs_its_column_and_a_format_with_columns():
    with pytest.raises(mt.InputError, match="no 'aspect' here"):
        loads("text,label\nGood food,pos\n", about="aspect")
    with pytest.raises(mt.InputError, match="--about is for tables and JSON"):
        loads("(S (NP Dogs) (VP bark))", about="aspect")


def test_offsets_are_read_or_refused_and_never_dropped_in_silence(tmp_path):
    assert marked(loads(json.dumps(TACRED))[0]) == ["Ann Lee", "Rome"]
    assert not loads(json.dumps(TACRED), drop=["subj_*", "obj_*"])[0].about
    with pytest.raises(mt.InputError, match="Use 0 to 3"):
        loads(json.dumps(TACRED | {"obj_end": 4}))
    table = "text,subj_start,subj_end\nAnn left,0,3\n"
    with pytest.raises(mt.InputError, match=r"--about.*--drop 'subj_start' --drop 'subj_end'"):
        loads(table)
    with pytest.raises(mt.InputError, match="'from' seems to place a span"):
        loads("text,aspect,from,to\nGood soup,soup,5,9\n")
    assert not loads("text,from,term_start\nGood soup,Ann,2020-01-01\n")[0].about
    with pytest.raises(mt.InputError, match="counts the nodes of one tree"):
        loads('{"text": "Ann left", "about": [[0]]}')
    assert marked(loads('{"tree": "(S (NP Ann) (VP left))", "about": [[1]]}')[0]) == ["left"]
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {"text": ["Ann left"], "e1_start": [0], "who": ["Ann"]}
    parquet.write_table(arrow.table(columns), path := tmp_path / "rows.parquet")
    assert marked(next(mt.read(path, parser="words", about="who"))) == ["Ann"]
    with pytest.raises(mt.InputError, match="'e1_start' seems to place a span"):
        next(mt.read(path, parser="words"))


def test_transforms_keep_the_marks():
    (tree,) = mt.loads("(S (NP (NX (JJ Heavy) (JJ cold) (NN rain))) (VP (VB falls)))")
    tree = tree.replace(about=[[tree.tags.index("NP")], [tree.tokens.index("falls")]])
    for name in ("binarize", "collapse_unary", "contract_chains", "abstract_code"):
        changed = getattr(mt.transforms, name)(tree)
        assert [[changed.tags[node] for node in span] for span in changed.about] == [["NP"], ["VB"]]
    assert marked(mt.transforms.chain(tree)) == ["Heavy cold rain", "falls"]


def test_drawings_show_the_marks():
    assert "rain <e1>" in as_text(Picture(RAIN)) and "floods &lt;e2&gt;" in as_svg([Picture(RAIN)])
    assert as_text(Picture(RAIN, falls=[0, 0, 0.5, 0])).startswith("causes  [+0.50]")


@pytest.mark.parametrize("key", [input_key, InputKey(), InputKey(word_order=True, branching=False)])
def test_marks_are_part_of_a_key(key):
    tree = mt.Tree(["a", "b", "a"], [1, 2, -1])
    questions = (None, [[0]], [[2]], [[0], [2]], [[2], [0]], [[0, 2]])
    assert len({key(tree.replace(about=about)) for about in questions}) == len(questions)


def test_the_questions_about_one_sentence_stay_on_one_side():
    sentences = [mt.Tree([f"w{i}", "and", "so"], [1, -1, 1]) for i in range(40)]
    trees = [t.replace(about=[[node]], label="abc"[node]) for t in sentences for node in range(3)]
    held = Holdout(trees, InputKey(), Target(Classes(["a", "b", "c"]))).draw(0.15).reshape(-1, 3)
    assert held.sum() == 18 and (held.all(1) == held.any(1)).all()
