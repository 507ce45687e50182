"""`abstract_code`, on each language."""

import ast
import json
import re

import pytest

import tf_mtree as mt
from tf_mtree.tasks.copies import paired_with_copies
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


# A file's name, a body, and texts in which functions with different headers have it.
HEADERS = [
    (
        "a.c",
        "{ return a->n + size(b); }",
        "int f(S *a, int b) @",
        "static T *g(U a, char b[2], int z) @",
    ),
    (
        "a.cpp",
        "{ return a.size() + n + b; }",
        "int A::size(const V &a, int b) const @",
        "template <class T> [[nodiscard]] auto ns::B<T>::g(T a, int b = n) noexcept -> T @",
        "struct C { virtual int operator()(V a, long b) override @ };",
        "auto l = [&](V a, int b) @;",
    ),
    (
        "a.cs",
        "{ return a.Close(b, N); }",
        "class A { int Close(S a, int b) @ }",
        "class B { [X] public static async Task<T> I.G<T>(this T a, int b = N) where T : U @ }",
        "class C { F l = (a, b) => @; }",
    ),
    ("b.cs", "{ return N.X; }", "class A { int N { get @ } }", "class B { long G() @ }"),
    (
        "a.go",
        "{ r.n++; return r.f.Close(Open(a)) }",
        "package p\nfunc (r *Reader) Close(a int) error @",
        "package q\nfunc (r Writer[T]) Open(a ...string) (n int, err error) @",
        "package p\nfunc Free[T any](r T, a T) error @",
    ),
    (
        "A.java",
        "{ this.v = size; a.close(); close(a, 1); }",
        "class A { void close(S a) @ }",
        "class B { @Override public synchronized <T> void size(final T... a) throws E @ }",
        "class C { C(int a, int close) @ }",
    ),
    (
        "a.js",
        "{ return a.f(open({b}), b); }",
        "function f(a, b) @",
        "class A { static async *open(a, ...b) @ }",
        "export const g = async (a = open, {b}) => @;",
        "x.y = function ([a], {k: b}) @",
        "const C = memo((a, b) => @);",
    ),
    (
        "a.ts",
        "{ return a.f(b); }",
        "export default function f<T>(a: T, b?: number): T @",
        "class A { @d() private async g(public a: U, b = 1): Promise<U> @ }",
        "const h = ((a, b) => @) satisfies F;",
    ),
    (
        "a.py",
        "\n        return open(self.f.close(a), n)",
        "class A:\n    def close(self, a):@",
        "class B:\n    @cache\n    async def open(self, a: int = n, *, z) -> T:\n        'Doc.'@",
    ),
    (
        "a.rs",
        "{ Vec::new(a.len(), b) }",
        "fn len(a: A, b: u8) -> V @",
        "impl<T> B<T> { #[inline] pub unsafe fn new<U>(&self, (mut a, b): U) -> W where U: X @ }",
    ),
    (
        "a.sql",
        "AS $$ select a + 1 $$",
        "CREATE FUNCTION f(a int) RETURNS int @;",
        "CREATE OR REPLACE FUNCTION s.g(a bigint, z text) RETURNS bigint LANGUAGE sql STABLE @;",
    ),
]
HEADERS = [(*case, None) for case in HEADERS] + [(*HEADERS[8], "tree-sitter:python")]


@pytest.mark.parametrize("case", HEADERS, ids=lambda case: case[0])
def test_equal_bodies_have_equal_trees_whatever_their_headers(tmp_path, case):
    name, body, *texts, parser = case

    def read(text, body):
        (tmp_path / name).write_text(body.join(text.rsplit("@", 1)))
        (tree,) = mt.read(tmp_path / name, functions=True, parser=parser)
        return tree.replace(id=None)

    first, *others = raw = [read(text, body) for text in texts]
    tree = abstract(first, bodies=True)
    assert [abstract(other, bodies=True) for other in others] == [tree] * len(others)
    assert len(set(map(abstract, raw))) == len(raw)
    assert abstract(tree, bodies=True) == tree and "a" not in tree.tokens
    assert tree.levels == tree.replace(parents=tree.parents).levels
    assert abstract(read(texts[0], re.sub(r"\b[aN]\b", "other", body)), bodies=True) != tree
    # A copy that lacked a part of the header would teach nothing.
    for pair in paired_with_copies(raw, edit_bodies=True):
        assert abstract(pair.a, bodies=True) != tree


@pytest.mark.parametrize(
    ("language", "code"),
    [
        *CODE.items(),
        ("go", "package p\nfunc (OTHER *R) NAME() { OTHER.NAME() }"),
        ("go", "package p\nfunc f() { for NAME, OTHER := range m { g(NAME, OTHER) } }"),
        ("go", "package p\nfunc f() { switch NAME := x.(type) {}; select { case OTHER := <-c: } }"),
        ("ast", "def f():\n    try: [a, (b, *NAME)] = x\n    except E as OTHER: g(OTHER)"),
        ("java", "class A { void f() { try (R NAME = g()) { m.map(OTHER -> OTHER); } } }"),
        ("ast", "def NAME(self, OTHER):\n    self.NAME(OTHER)\ndef g():\n    pass"),
        ("cpp", "int NAME(int OTHER) { return OTHER; } int main() { NAME(1); }"),
    ],
)
def test_own_names_change_nothing_without_the_headers_either(language, code):
    renamed = code.replace("NAME", "total").replace("OTHER", "k")
    assert abstract(parsed(language, code), True) == abstract(parsed(language, renamed), True)


def test_a_constructors_initializers_are_part_of_its_body():
    one, other = (parsed("cpp", f"A::A(int x) : {name}(x) {{}}") for name in "vw")
    assert abstract(one, bodies=True) != abstract(other, bodies=True)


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
