"""Brackets as treebanks, Lisp programs and people write them."""

import time

import pytest

import tf_mtree as mt
from tf_mtree.formats.language import amr, brackets, nesting

PLAIN = "(S (NP (NN Owls)) (VP (VB hunt)))"


@pytest.mark.parametrize(
    "text",
    [
        "(S (NP (NN Owls))\n\u3000\u2003(VP (VB hunt)))",
        "\xa0(S\xa0(NP\xa0(NN\xa0Owls))\n\xa0\xa0(VP (VB\n\xa0hunt\xa0)))\xa0",
        "(S (NP (NN (Owls))) (VP (VB ( hunt ))))",
        "(S (NP (NN (Owls))) (VP (VB hunt)))",
        f"<DOC>\n<DOCID> 1 (a) </DOCID>\n<P>\n<S ID=1>\n( {PLAIN} )\n</S>\n</P>\n</DOC>",
        f'<?xml version="1.0"?>\n<segment id="1">\n{PLAIN}\n</segment>',
        f"<S ID=1>( {PLAIN} )</S>",
        ";; owls (and\n(S (NP (NN Owls)) ; who)?\n; what\n (VP (VB hunt))) ; done",
    ],
)
def test_what_stands_round_the_words_changes_nothing(text):
    assert mt.loads(text) == mt.loads(PLAIN)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("(S (CD 8\xa01) (PU \u3000) (SP \xa0))", [["8\xa01", "\u3000", "\xa0"]]),
        ("(+ 4 7)\n(- 1 (* 2 3))", [["4", "7"], ["1", "2", "3"]]),
        ("(S the dog barks)", [["the", "dog", "barks"]]),
        ("(S the dog\n  barks)", [["the", "dog", "barks"]]),
        ("((a) (b))\n(( c d ) e )", [["a", "b"], ["c", "d", "e"]]),
        ("(f (g) x)", [["g", "x"]]),
        ("(S (. (.)) (N (I)))", [[".", "I"]]),
        (r"(S (L \() (N f\(x\)) (R \)))", [["(", "f(x)", ")"]]),
        ("(S (E :\\))\n  (N a))\n(S (E :\\() (N b))", [[":)", "a"], [":(", "b"]]),
        (" (S (N a)\n   (E :\\))\n (S (E \\) (N b\\/c))", [["a", ":\\"], ["\\", "b\\/c"]]),
        ("tree\tlabel\n(S (E :\\)) (N a))\tx", [[":)", "a"]]),
        ("(S (: ;) (, ,) (CD 1,000))\n(2 ,)", [[";", ",", "1,000"], [","]]),
        ("(S Hello, world)", [["Hello,", "world"]]),
        ("( a ; )\n<unk>\n;", [["a", ";"], ["<unk>"], [";"]]),
    ],
)
def test_words(text, words):
    assert [tree.words for tree in mt.loads(text)] == words


@pytest.mark.parametrize("name", ["a.sexp", "a.lisp", "a.scm"])
def test_a_lisp_file_has_comments(tmp_path, name):
    (tmp_path / name).write_text('(add p;first (\n  "a;b" (: ;)) ;last\n;note\n(neg q)\n')
    assert [tree.words for tree in mt.read(tmp_path / name)] == [["p", '"a;b"', ";"], ["q"]]


@pytest.mark.parametrize(
    ("label", "value"), [("+1", 1), ("−2", -2), ("1.5", 1.5), ("-.5", -0.5), ("1e-3", 0.001)]
)
def test_a_number_is_a_label(label, value):
    (tree,) = mt.loads(f"({label} ({label} a) (+ b))")
    assert (tree.label, tree.node_labels, tree.tags) == (value, (value, None, value), ("", "+", ""))


@pytest.mark.parametrize("format", [None, "brackets"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(('a b', 'c'), ('d',))\n('e', 'f')", ":1: .*Python tuple"),
        ('("S",\n  ("N", ")"))', ":1: |:2: "),
        ("(1, (2, 3))", ":1: .*Python tuple"),
        ("((A,B),(C,D));\n(A,B);", ":1: this is Newick"),
        ("(A:0.1, B:0.2, (C:0.3, D:0.4)E:0.5)F;", ":1: this is Newick"),
        ("(S (NP) (VP (VB go)))", r"`\(NP\)` is empty"),
        ("(S (NN ) (VB go))", r"`\(NN\)` is empty"),
        ("(1 a)\n(2)", r":2: .*`\(2\)` is empty"),
    ],
)
def test_refusals(text, message, format):
    with pytest.raises(mt.InputError, match=message):
        mt.loads(text, format)


def test_newick_in_a_cell_is_named():
    with pytest.raises(mt.InputError, match=":2: this is Newick"):
        mt.loads("tree\tlabel\n((A,B),C);\tx\n")


@pytest.mark.parametrize(
    "text", ["(See the next page)\nDogs bark.\nSo do I.", "Hi.\nYes, (really)"]
)
def test_words_in_brackets_among_sentences_are_text(text):
    with pytest.raises(mt.InputError, match=":1: this is raw text"):
        mt.loads(text)


@pytest.mark.parametrize(
    ("text", "warnings"),
    [
        ("((the dog) (barks loudly))\n" * 3, 1),
        ("(The (dog (barks loudly)))", 1),
        ("tree,label\n((the dog) barks),x", 1),
        ("(not p)\n(add (mul p q) r)\n(add p q)", 0),
        (f"( {PLAIN} (. .))", 0),
        ("( ( the dog ) barks )", 0),
    ],
)
def test_labels_that_look_like_words_get_one_warning(caplog, text, warnings):
    mt.loads(text)
    assert caplog.text.count("the labels look like words") == warnings


@pytest.mark.parametrize(
    "large",
    [
        "(X" + " a" * 51 + ")",
        "(X" + " (Y a)" * 51 + ")",
        "(X" + "\n a" * 60 + ")",
        "(x / y" + " :a 1" * 50 + ")",
    ],
    ids=range(4),
)
def test_a_tree_over_the_limit_can_be_skipped(monkeypatch, large):
    for module in (amr, brackets, nesting):
        monkeypatch.setattr(module, "MAX_NODES", 50)
    errors = []
    small = "(a / a)" if "/" in large else "(X a)"
    assert len(mt.loads(f"{small}\n{large}\n{small}", on_invalid=errors.append)) == 2
    assert [(error.place, "the limit" in error.cause) for error in errors] == [("<string>:2", True)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("start", "part", "count"), [("(X", " a", 30_000_000), ("(a / b", " :c (d / e)", 2_000_000)]
)
def test_counting_stops_at_the_limit(start, part, count):
    text, before = f"{start}{part * count})", time.process_time()
    with pytest.raises(mt.InputError, match=":1: the tree has over 1,000,000 nodes"):
        mt.loads(text)
    assert time.process_time() - before < 10
