"""`abstract_code`, on each language."""

import ast
import json

import pytest

import tf_mtree as mt
from tf_mtree.trees.abstract_code import is_code

abstract = mt.transforms.abstract_code

# NAME and OTHER are the code's own names.
CODE = {
    "c": "int NAME(int *OTHER) { return abs(OTHER[0]) + NAME(OTHER); }",
    "cpp": "int f(){ vector<int> NAME; for (int OTHER : NAME) abs(OTHER + 1); }",
    "java": "class A { int NAME(int OTHER) { return abs(OTHER) + NAME(1); } }",
    "javascript": "function NAME(OTHER) { return abs(OTHER) + NAME(1); }",
    "typescript": "const NAME = (OTHER: number) => abs(OTHER) + NAME(1);",
    "go": "package p\nfunc f() { NAME, OTHER := 1, 2; abs(NAME + OTHER) }",
    "rust": "fn NAME(x: i32) -> i32 { let OTHER = abs(x); OTHER + NAME(1) }",
    "c-sharp": "class A { int NAME(int x) { var OTHER = abs(x); return OTHER + NAME(1); } }",
    "python": "def f(NAME: int):\n    'OTHER'\n    for OTHER in x:\n        abs(OTHER + NAME(1))",
    "ast": "def f(NAME: int):\n    'OTHER'\n    y, OTHER = x\n    return abs(OTHER + NAME)",
}


def parsed(language, code):
    if language == "ast":
        return mt.from_ast(ast.parse(code))
    return next(iter(mt.loads(json.dumps({"code": code}), parser=f"tree-sitter:{language}")))


@pytest.mark.parametrize("language", CODE)
def test_own_names_change_nothing_but_a_library_name_or_an_operator_does(language):
    code = CODE[language]
    tree = abstract(raw := parsed(language, code).replace(label="x", id=3, source="here"))
    assert (tree.label, tree.id, tree.source) == ("x", 3, "here") and len(tree) < len(raw)
    assert tree.levels == tree.replace(parents=tree.parents).levels
    assert abstract(tree) == tree and not {"operator", "op"} & {*tree.relations}
    renamed = code.replace("NAME", "total").replace("OTHER", "k")
    assert abstract(parsed(language, renamed)).tokens == tree.tokens
    for old, new in (("abs", "sqrt"), ("+", "*")):
        assert abstract(parsed(language, code.replace(old, new))).tokens != tree.tokens


def test_a_variable_keeps_its_type_and_a_member_its_name():
    tokens = abstract(parsed("c", "void f() { double x[3]; char *s = p.x; x[0] = *s; }")).tokens
    assert tokens.count("$ array double") == tokens.count("$ pointer char") == 2 and "x" in tokens


def test_a_tree_with_more_on_its_nodes_keeps_them_all():
    raw = parsed("c", CODE["c"])
    tree = abstract(raw.replace(fields={"line": range(len(raw))}))
    assert tree.fields["line"] == tuple(range(len(raw))) and "NAME" not in tree.tokens


def test_an_xml_element_called_identifier_is_no_code():
    (record,) = mt.loads("<r><identifier>12</identifier><identifier/></r>", "xml")
    assert not is_code(record)
    assert all(is_code(parsed(language, code)) for language, code in CODE.items())
