"""Each converter against its real library."""

import ast
import inspect
import json
import sys
from xml.dom import minidom
from xml.etree import ElementTree

import lxml.etree
import networkx
import nltk
import penman
import pytest
import tree_sitter
import tree_sitter_python

import tf_mtree as mt
from tests.samples import python

DEEP = 5 * sys.getrecursionlimit()


def sitter(source):
    language = tree_sitter.Language(tree_sitter_python.language())
    return tree_sitter.Parser(language).parse(source.encode())


def spacy_doc(**parse):
    import spacy

    return spacy.tokens.Doc(spacy.vocab.Vocab(), **parse)


def code(source):
    return mt.from_ast(ast.parse(source).body[0])


def edges(tree):
    own = zip(range(len(tree)), tree.parents, tree.relations, strict=True)
    found = [edge for edge in [*own, *tree.extra_edges] if edge[1] >= 0]
    return sorted((tree.tokens[parent], name, tree.tokens[child]) for child, parent, name in found)


@pytest.mark.parametrize(
    ("source", "tokens"),
    [
        ("a.b = c + 1 + '1'", "Assign Attribute a b BinOp BinOp c Add 1 Add '1'"),
        ("@d\ndef f(a, b=1, *, c, e=2) -> r: pass", "FunctionDef d f arguments a b 1 c e 2 r Pass"),
        ("a if b else None", "Expr IfExp a b None"),
        ("{a: b, **c}", "Expr Dict a b ** c"),
        ("a < b <= c", "Expr Compare a Lt b LtE c"),
        ("f(k=1, *a, **b)", "Expr Call f k 1 Starred a keyword b"),
        ("from ..m import a as b", "ImportFrom m a b 2"),
        ("from m import a", "ImportFrom m a"),
        ("global a, b", "Global a b"),
        ("x = 0, False, '', b''", "Assign x Tuple 0 False '' b''"),
        (
            "match a:\n case P(x=None): pass",
            "Match a match_case MatchClass P x None Pass",
        ),
        ("0x" + "f" * 5000, "Expr 0x" + "f" * 5000),
    ],
    ids=lambda text: text[:20],
)
def test_python_keeps_names_and_constants_in_source_order(source, tokens):
    tree = code(source)
    assert tree.tokens == tuple(tokens.split()) and not tree.extra_edges


def test_a_whole_module_loses_no_name_and_needs_fewer_nodes_than_ast():
    module = ast.parse(inspect.getsource(inspect))
    tree, nodes = mt.from_ast(module), list(ast.walk(module))
    names = {getattr(node, field, None) for node in nodes for field in ("id", "attr", "arg")}
    names |= {repr(node.value) for node in nodes if isinstance(node, ast.Constant)}
    assert names - {None} <= set(tree.tokens) and len(tree) < len(nodes)
    assert {type(node).__name__ for node in nodes} - set(tree.tags) <= {"Load", "Store", "Del"}
    assert not tree.extra_edges


def test_json_keeps_keys_places_and_types():
    tree = mt.from_json(json.loads('{"a": [1, "1", 1, true, null, 0.5], "b": {}, "c": ""}'))
    assert tree.tokens == ("{}", "[]", "1", "1", "1", "true", "null", "0.5", "{}", "")
    assert tree.relations == ("root", "a", *"012345", "b", "c")
    assert tree.tags[2:7] == ("number", "string", "number", "boolean", "null")
    assert not tree.extra_edges


@pytest.mark.parametrize("library", [ElementTree, lxml.etree])
def test_xml_keeps_attributes_text_and_tails(library):
    root = library.fromstring('<p xmlns="urn:x" k="a b">one two<b>three</b>four<br/> five</p>')
    tree = mt.from_xml(root)
    assert tree.tokens == ("p", "a b", "one", "two", "b", "three", "four", "br", "five")
    assert tree.parents == (-1, 0, 0, 0, 0, 4, 0, 0, 0)
    assert tree.relations == ("root", "@k", "text", "text", "0", "text", "text", "1", "text")
    assert tree.tags[0] == "{urn:x}p" and mt.from_xml(library.ElementTree(root)) == tree
    root.append(library.Comment("a note"))
    root.append(library.ProcessingInstruction("go", "on"))
    tree = mt.from_xml(root)
    assert tree.tokens[9:12] == ("#Comment", "a", "note") and tree.tokens[-1] == "on"
    assert not mt.from_xml(library.fromstring(f"<a>{'<b><c/></b>' * 500}</a>")).extra_edges


def test_tree_sitter_keeps_all_of_the_source():
    source = '\n\ndef é(a):  # why\n    return a - "x\\ny" + (\n'
    tree = mt.from_tree_sitter(sitter(source))
    leaves = [token for token, level in zip(tree.tokens, tree.levels, strict=True) if not level]
    assert "".join("".join(leaves).split()) == "".join(source.split())
    node = sitter("pass\na - b").root_node.children[1].children[0]
    assert edges(mt.from_tree_sitter(node)) == [
        ("binary_operator", "left", "a"),
        ("binary_operator", "operator", "-"),
        ("binary_operator", "right", "b"),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "(S (NP (DT The) (NN dog)) (VP (VBZ barks)))",
        "( (S (NP (-NONE- *)) (VP (VB Go) (-LRB- -LRB-) (ADVP (RB on)))) )",
        "(3 (2 It) (4 (0 works) (2 .)))",
        "(1.5 (+1 good) (-0.5 enough))",
        "(NN dog)",
    ],
)
def test_nltk_gives_what_the_reader_does(text, tmp_path):
    (tmp_path / "tree").write_text(text)
    assert [mt.from_nltk(nltk.Tree.fromstring(text))] == list(
        mt.read(tmp_path / "tree", "brackets")
    )


def test_nltk_chunks_and_dependencies():
    chunks = nltk.RegexpParser("NP: {<NNS>}").parse([("Dogs", "NNS"), ("bark", "VBP")])
    tree = mt.from_nltk(chunks)
    assert (tree.words, tree.tags) == (["Dogs", "bark"], ("NNS", "VBP", "NP", "S"))
    graph = nltk.DependencyGraph("Dogs NNS 2 nsubj\nbark VBP 0 ROOT")
    expected = mt.Tree(["Dogs", "bark"], [1, -1], ["nsubj", "ROOT"], tags=["NNS", "VBP"])
    assert mt.from_nltk(graph) == expected


@pytest.mark.slow
def test_spacy_documents_and_spans():
    words, deps = ["Dogs", "bark", "Cats", "purr"], ["nsubj", "ROOT"] * 2
    doc = spacy_doc(words=words, heads=[1, 1, 3, 3], deps=deps, pos=["NOUN", "VERB"] * 2)
    tree = mt.from_spacy(doc, label="pets", id=7)
    assert (tree.tokens, tree.parents) == ((*words, ""), (1, 4, 3, 4, -1))
    assert (tree.label, tree.id) == ("pets", 7)
    second = mt.Tree(words[2:], [1, -1], deps[2:], tags=["NOUN", "VERB"])
    assert mt.from_spacy(list(doc.sents)[1]) == second
    assert mt.from_spacy(doc[2:3]).parents == (-1,)
    with pytest.raises(mt.InputError, match="not parsed"):
        mt.from_spacy(spacy_doc(words=words))
    with pytest.raises(mt.InputError, match=r"mt\.from_spacy"):
        mt.Tree(doc)


def test_networkx_keeps_the_order_and_attributes_of_nodes():
    graph = networkx.DiGraph()
    for node, word in enumerate(["Dogs", "bark", "loudly"]):
        graph.add_node(node, form=word, tag=word[0], features=[node, 1])
    graph.add_edges_from([(1, 0, {"dep": "nsubj"}), (1, 2, {"dep": "advmod", "weight": 2})])
    expected = mt.Tree(
        ["Dogs", "bark", "loudly"],
        [1, -1, 1],
        ["nsubj", "root", "advmod"],
        tags=["D", "b", "l"],
        features=[[0, 1], [1, 1], [2, 1]],
    )
    assert mt.from_networkx(graph) == expected
    assert mt.from_networkx(graph.to_undirected(), root=1) == expected
    graph.nodes[0]["lemma"] = "dog"
    assert mt.from_networkx(graph, token="lemma").tokens == ("dog", "", "")
    with pytest.raises(mt.InputError, match=r"\['form', 'lemma'\] may be the token"):
        mt.from_networkx(graph)
    with pytest.raises(mt.InputError, match="token='word' is no attribute"):
        mt.from_networkx(graph, token="word")


def test_what_is_shared_stays_shared():
    name, element, row = ast.Name("x"), ElementTree.Element("x"), ["x"]
    square = ElementTree.Element("*")
    square.extend([element, element])
    phrase = nltk.Tree("NP", [nltk.Tree("NN", ["x"])])
    for tree, size in [
        (mt.from_ast(ast.BinOp(name, ast.Mult(), name)), 3),
        (mt.from_xml(square), 2),
        (mt.from_json([row, row]), 3),
        (mt.from_nltk(nltk.Tree("S", [phrase, nltk.Tree("VP", [phrase])])), 4),
        (mt.from_networkx(networkx.MultiDiGraph([("*", "x"), ("*", "x")])), 2),
    ]:
        assert (len(tree), len(tree.extra_edges), tree.tokens.count("x")) == (size, 1, 1)
    for _ in range(100):  # As a tree this has 2 ** 100 leaves.
        row = [row, row]
    assert len(mt.from_json(row)) == 102


def test_any_depth():
    node, value, phrase, element = ast.Name("x"), "x", "x", ElementTree.Element("x")
    for _ in range(DEEP):
        node, value, phrase = ast.Await(node), [value], nltk.Tree("S", [phrase])
        element, below = ElementTree.Element("a"), element
        element.append(below)
    trees = [
        mt.from_ast(node, label="deep", id=1),
        mt.from_json(value, label="deep", id=1),
        mt.from_nltk(nltk.Tree("S", [phrase]), label="deep", id=1),
        mt.from_xml(element, label="deep", id=1),
        mt.from_networkx(networkx.path_graph(DEEP + 1), root=0, label="deep", id=1),
        mt.from_tree_sitter(sitter("-" * (DEEP - 2) + "x"), label="deep", id=1),
    ]
    assert {(tree.height, tree.label, tree.id) for tree in trees} == {(DEEP, "deep", 1)}


def looped(container):
    container.append(container)
    return container


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda: mt.from_json(looped([])), "own ancestor"),
        (lambda: mt.from_nltk(looped(nltk.Tree("S", ["a"]))), "own ancestor"),
        (lambda: mt.from_nltk(looped(nltk.Tree("", []))), "no words"),
        (lambda: mt.from_networkx(networkx.cycle_graph(3), root=0), "own ancestor"),
        (lambda: mt.from_networkx(networkx.DiGraph([(0, 1), (1, 0)])), "no root"),
        (lambda: mt.from_networkx(networkx.DiGraph([(0, 2), (1, 2)])), r"graph\.reverse"),
        (lambda: mt.from_networkx(networkx.path_graph(2)), "root="),
        (lambda: mt.from_networkx(networkx.empty_graph(2), root=0), "1 is not under the root"),
        (lambda: mt.from_json('{"a": 1}'), r"json\.loads"),
        (lambda: mt.from_json([{1}]), "holds no set"),
        (lambda: mt.from_ast("x = 1"), r"ast\.parse"),
        (lambda: mt.from_ast(sitter("x")), r"mt\.from_tree_sitter"),
        (lambda: mt.from_xml(minidom.parseString("<a/>").firstChild), "ElementTree"),
    ],
)
def test_refusals_name_the_fix(convert, message):
    with pytest.raises(mt.InputError, match=message):
        convert()


@pytest.mark.parametrize(
    ("value", "converter"),
    [
        (ast.parse("x"), "ast"),
        (nltk.Tree("S", ["a"]), "nltk"),
        (networkx.DiGraph(), "networkx"),
        (sitter("x"), "tree_sitter"),
        (ElementTree.Element("a"), "xml"),
        (lxml.etree.Element("a"), "xml"),
        ({"a": 1}, "json"),
        (["+", ["1"]], "json"),
        (penman.decode("(a / b)"), "penman"),
    ],
)
def test_tree_and_pair_name_the_converter(value, converter):
    for make in (mt.Tree, lambda side: mt.Pair(side, side)):
        with pytest.raises(mt.InputError, match=f"`mt.from_{converter}`"):
            make(value)


def test_no_library_is_imported():
    python(
        "import sys, tf_mtree as mt; mt.from_json([1]); "
        "assert not {'nltk', 'spacy', 'networkx', 'tree_sitter', 'lxml'} & set(sys.modules)"
    )


def test_from_nested_takes_tags_and_the_parents_names_for_edges():
    def build(nested, **more):
        return mt.Tree.from_nested(nested, lambda n: n[1], token=lambda n: n[0], named=True, **more)

    x = ("x", [])
    tree = build(("-", [("left", x), ("right", x)]), tag=lambda n: "op" if n[1] else "name")
    assert (tree.relations, tree.tags) == (("root", "left", "right"), ("op", "name", "name"))
    with pytest.raises(mt.InputError, match="pairs"):
        build(("-", ["xy"]))
    with pytest.raises(mt.InputError, match="Give one of them"):
        build(x, relation=str)


def test_tree_sitter_makes_no_token_of_a_missing_node():
    parsed = sitter("def f(:\n    pass\n")
    assert "MISSING" in str(parsed.root_node)
    tree = mt.from_tree_sitter(parsed)
    assert all(tree.tokens) and ")" not in tree.tags


def test_tree_sitter_leaves_out_the_excluded_text():
    source = b"a = [1, <?hidden?> 2]\n<p>\nb = 'x<i>y'\n"
    spans = [(0, 8), (18, 22), (26, 32), (35, len(source))]
    ranges = [tree_sitter.Range((0, start), (0, end), start, end) for start, end in spans]
    language = tree_sitter.Language(tree_sitter_python.language())
    parsed = tree_sitter.Parser(language, included_ranges=ranges).parse(source)
    tree = mt.from_tree_sitter(parsed)
    leaves = [token for token, level in zip(tree.tokens, tree.levels, strict=True) if not level]
    assert "".join(leaves) == "a=[1,2]b='xy'"
