"""Source code: cells, files, functions and repositories."""

import ast
import csv
import json
import subprocess
import sys

import pyarrow
import pyarrow.parquet
import pytest

import tf_mtree as mt
from tf_mtree.formats.code import parsing
from tf_mtree.formats.stored_reading import Reading

CPP = "tree-sitter:cpp"
ADD = "int add(int a, int b) {\n\t// The sum, é.\n\treturn a + b;\n}\n"
ONE = "int one() { return 1; }\n"


def parsed(text, parser=CPP):
    (tree,) = mt.Parser(name=parser).parse([text])
    return tree


def leaves(tree):
    return " ".join(word for node, word in enumerate(tree.tokens) if node not in tree.parents)


def bare(trees):
    return [tree.replace(label=None, id=None) for tree in trees]


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes files under the working folder, so that their places are short."""
    monkeypatch.chdir(tmp_path)

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)

    return write


def test_the_shape_of_a_tree():
    tree = parsed('n = f(-1, "a b"); /* no */')
    assert list(zip(tree.tokens, tree.parents, tree.relations, tree.tags, strict=True)) == [
        ("translation_unit", -1, "root", "translation_unit"),
        ("expression_statement", 0, "child", "expression_statement"),
        ("assignment_expression", 1, "child", "assignment_expression"),
        ("n", 2, "left", "identifier"),
        ("=", 2, "operator", "="),
        ("call_expression", 2, "right", "call_expression"),
        ("f", 5, "function", "identifier"),
        ("argument_list", 5, "arguments", "argument_list"),
        ("-1", 7, "child", "number_literal"),
        ("string_literal", 7, "child", "string_literal"),
        ("a b", 9, "child", "string_content"),
    ]
    assert parsed("// Nothing else.").tokens == ("translation_unit",)


# A file's name, language and text; its leaves; and its functions' names and lines.
LANGUAGES = [
    (
        "a.c",
        "c",
        '#define U "a//b" // no\nint no(int);\nchar *\nf(int a) { return a; }',
        '#define U "a//b" int no int char * f int a return a',
        {"f": 3},
    ),
    (
        "a.cc",
        "cpp",
        "template <class T> T A::f(T a) { return a; }\nclass B { B(B&) = default;\n~B() { x; } };",
        "template < class T > T A :: f T a return a class B B B & = default ~ B parameter_list x",
        {"A::f": 1, "~B": 3},
    ),
    (
        "a.cs",
        "c-sharp",
        'class A { // no\nint F(int a) => $"{a}"; }',
        "class A int F int a => $ a",
        {"F": 2},
    ),
    (
        "a.go",
        "go",
        "package p\n// no\nfunc (r R) F(a int) {\n\tg(`b`)\n}",
        "package p func r R F a int g b",
        {"F": 3},
    ),
    (
        "A.java",
        "java",
        "/** No. */ class A { abstract int no(int a);\nint f(int a) { return a; } }",
        "class A abstract int no int a int f int a return a",
        {"f": 2},
    ),
    (
        "a.js",
        "javascript",
        "#!/bin/node\nfunction f(a) {\nconst g = b => `${b}`; a.map(c => c) }",
        "function f a const g = b => b a . map c => c",
        {"f": 2, "g": 3},
    ),
    (
        "a.py",
        "python",
        '@d\ndef f(a):  # no\n    return "b\\n" + \\\n a',
        "@ d def f a : return b\\n + a",
        {"f": 2},
    ),
    (
        "a.rs",
        "rust",
        "/// No.\ntrait T { fn no(a: u8);\nfn f(a: u8) { a } }",
        "trait T fn no a : u8 fn f a : u8 a",
        {"f": 3},
    ),
    (
        "a.sql",
        "sql",
        "-- no\nSELECT -1.5 /* no */;\nCREATE FUNCTION f(a int) RETURNS int AS $$ select a $$;",
        "select -1.5 create function f a int returns int as $$ select a $$",
        {"f": 3},
    ),
    (
        "a.ts",
        "typescript",
        "function f(a: T);\nfunction f(a) { <T>a }",
        "function f a : T function f a < T > a",
        {"f": 2},
    ),
    ("a.tsx", "tsx", "let V = a => <b>c</b>", "let V = a => < b > c </ b >", {"V": 1}),
]


@pytest.mark.parametrize(("name", "language", "text", "words", "functions"), LANGUAGES)
def test_each_language(write, caplog, name, language, text, words, functions):
    write({name: text})
    parser = f"tree-sitter:{language}" if language == "python" else None
    (tree,) = mt.read(name, parser=parser)
    assert (leaves(tree), tree.source) == (words, f"{name}:1")
    assert tree == parsed(text, f"tree-sitter:{language}")
    found = list(mt.read(name, parser=parser, functions=True))
    assert {f.id: f.source for f in found} == {f: f"{name}:{n}" for f, n in functions.items()}
    for each in (tree, *found):  # They were made without the constructor's checks.
        checked = mt.Tree(each.tokens, each.parents, each.relations, tags=each.tags, id=each.id)
        assert (checked, checked.levels) == (each, each.levels)
    assert not caplog.text


FUNCTIONS = {
    "a.jsx": (
        """const A = memo(forwardRef((p, r) => <b onClick={() => go(1)} />));
        function B() { const c = useCallback(() => set(1), []); useEffect(() => { go(); }); }
        app.get("/users", auth, async (q, r) => r.send(xs.map(x => { return x; })));
        const make = a => b => { return function (c) { return c; }; };
        const ys = xs.filter(x => x); (function () { set(n => n + 1); })();
        class P { catch(f) { f(); } }""",
        ["A", "onClick", "B", "c", "useEffect", "app.get /users", "make", "(anonymous)", "catch"],
    ),
    "a.ts": (
        """const a = (x => x) as F, b = (async () => {}) satisfies G;
        export const c = <F>(function () {}); class K { d = debounce((() => 1) as F, 9); }""",
        ["a", "b", "c", "d"],
    ),
    "a.cs": (
        """class A { int P { get { return x; } set { x = value; } } int Q => 1;
        int Auto { get; set; } = 3; int this[int i] => i; event E V { add { } remove { } }
        void M() { app.MapGet("/", () => 1); Action a = () => { }; var b = xs.Where(x => x);
        if (a) return;\n#if X\nelse if (b) { go(); }\n#endif\n} }""",
        ["P", "Q", "this[]", "V", "M", "app.MapGet /", "a"],
    ),
    "a.go": (
        """package p\nvar h = func() {}\nfunc (c C) do() F { http.Handle("/", func() {})
        defer func() {}(); _ = T{Run: func() {}}; return func() {} }""",
        ["h", "do", "http.Handle /", "Run", "(anonymous)"],
    ),
    "A.java": (
        "class A { R r = () -> { }; R f() { xs.forEach(x -> { }); go(() -> { }); return x -> x; }}",
        ["r", "f", "go", "(anonymous)"],
    ),
    "a.rs": (
        "fn f() { let g = |x| x; spawn(move || { g(1) }); let y = v.iter().map(|x| { x }); }",
        ["f", "g", "spawn"],
    ),
    "a.c": (
        """struct S *f(int n) { LOCK\nwhile (n) { n--; }\nCHECK(n)\nswitch (n) { }
        each(a, b) { go(); }\neach(a) { go(); } }\nstruct PACKED T { int a; };""",
        ["f"],
    ),
    "a.hpp": (
        """namespace n VISIBLE(default) {
        template <class T> class LIB_API OLD("x") A final : public B<T> {
         public: A() : v(0) {} ~A() {} private: int f() { auto g = [](int x) { return x; }; } };
        struct Q_EXPORT S { class C *h() { struct POINT p{1, 2}; } };
        class DllExport\tD\n{ void k() {} }; }""",
        ["A", "~A", "f", "g", "h", "k"],
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_that_are_passed_or_returned_are_found_and_none_is_invented(write, name):
    write({name: FUNCTIONS[name][0]})
    assert [tree.id for tree in mt.read(name, functions=True)] == FUNCTIONS[name][1]


def test_a_stored_run_finds_the_functions_that_it_was_trained_on(write):
    write({"a.jsx": FUNCTIONS["a.jsx"][0]})
    reading = Reading(functions=True, all_functions=False).settled("a.jsx")
    assert [tree.id for tree in reading.read("a.jsx")] == ["B", "make", "catch"]


def test_a_function_has_the_tree_of_a_cell_that_holds_it(write):
    method = "async def m(self):\n        return 1"
    write({"a.cpp": f"int n;\n{ADD}namespace x {{ {ONE} }}", "a.py": f"class A:\n    {method}"})
    assert bare(mt.read("a.cpp", functions=True)) == [parsed(ADD), parsed(ONE)]
    (tree,) = mt.read("a.py", functions=True)
    assert (tree, tree.source) == (mt.from_ast(ast.parse(method), id="m"), "a.py:2")


@pytest.mark.parametrize("name", ["a.csv", "a.tsv", "a.jsonl", "a.parquet"])
@pytest.mark.parametrize("columns", [["code"], ["code1", "code2"]])
def test_cells(tmp_path, name, columns):
    texts, path = [ADD, "(f (x));", '{"a";}'], tmp_path / name
    rows = [dict.fromkeys(columns, text) | {"label": n} for n, text in enumerate(texts)]
    if name == "a.parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path)
    elif name == "a.jsonl":
        path.write_text("\n".join(json.dumps(row | {"meta": {"a": [1]}}) for row in rows))
    else:
        with path.open("w", newline="", encoding="utf-8") as file:
            table = csv.DictWriter(file, rows[0], delimiter="," if name == "a.csv" else "\t")
            table.writeheader()
            table.writerows(rows)
    assert list(mt.read(path, parser=CPP)) == [
        mt.Pair(tree, tree, n) if len(columns) == 2 else tree.replace(label=n)
        for n, tree in enumerate(map(parsed, texts))
    ]


def test_code_without_a_language_names_the_flag(write):
    write({"a.csv": "code,label\nf(x);,1", "a.jsonl": '{"code": "f(x);", "label": 1}'})
    for name, flags in [("a.csv", {}), ("a.jsonl", {}), ("a.csv", {"column": "code"})]:
        with pytest.raises(mt.InputError, match="give --parser tree-sitter:LANGUAGE"):
            list(mt.read(name, parser="stanza", **flags))
    with pytest.raises(mt.InputError, match="--functions is for source files"):
        list(mt.read("a.csv", parser=CPP, functions=True))


def test_syntax_errors_are_read_and_counted(write, caplog):
    rows = "\n".join(json.dumps({"code": code}) for code in (ONE, "int f(int a) { return a }", ONE))
    assert leaves(mt.loads(rows, parser=CPP)[1]) == "int f int a return a"
    assert "1 of 3 examples had syntax errors" in caplog.text and "<string>:2" in caplog.text
    write({"r/a.c": ONE, "r/b.c": f"@@ {ONE}", "r/c.c": "int n;"})
    assert [tree.id for tree in mt.read("r", functions=True)] == ["a.c#one", "b.c#one"]
    assert "1 of 3 source files had syntax errors" in caplog.text
    assert "1 of 3 source files had no function. The first is r/c.c" in caplog.text


@pytest.mark.parametrize("name", ["a.c", "a.py"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "latin-1"])
def test_files_as_people_save_them(write, caplog, name, end, encoding):
    text = ONE + ADD if name == "a.c" else "# é\ndef f():\n    '''A\n    b'''\ndef g(): pass  # é\n"
    write({f"clean/{name}": text, f"saved/{name}": text.replace("\n", end).encode(encoding)})
    clean, saved = (list(mt.read(folder, functions=True)) for folder in ("clean", "saved"))
    assert saved == clean and len(clean) == 2 and not caplog.text
    assert [tree.source[5:] for tree in saved] == [tree.source[5:] for tree in clean]


def test_no_break_spaces_are_spaces():
    assert parsed(ADD.replace(" ", "\u00a0")) == parsed(ADD)


def test_undecodable_strings_are_reported(write, caplog):
    write({"a.py": r"s = '\ufffd'"})
    assert [tree.tokens[-1] for tree in mt.read("a.py")] == ["'\ufffd'"]
    write({"a.c": 'char *s = "é";'.encode("latin-1")})
    assert next(mt.read("a.c", encoding="latin-1")).tokens[-1] == "é" and not caplog.text
    assert [tree.tokens[-1] for tree in mt.read("a.c")] == ["\ufffd"]
    assert "--encoding" in caplog.text


def test_a_repository(write, caplog, tmp_path):
    write(
        {
            "r/.git/info/exclude": "mine.c\n",
            "r/.gitignore": "\ufeff!\r\n[z-a]\r\n/build/\r\n*.gen.c\r\n",
            "r/src/.gitignore": "!keep.gen.c\n",
            **dict.fromkeys(["r/build/a.c", "r/mine.c", "r/src/a.gen.c", "r/vendor/v.c"], ONE),
            **dict.fromkeys(["r/main.c", "r/src/keep.gen.c", "r/src/build/b.h"], ONE),
            **dict.fromkeys([f"r/test/{n}.json" for n in range(9)], "{}"),
            "r/train/run.py": "x = 1",
            "r/train/old.py": "x = 1\nprint 'a'",
            "r/src/table.c": "int a[] = {" + "1," * 2**19 + "};",
            "r/src/film.ts": b"G\0\1",
            "r/README.md": "A project",
            "r/run.sh": "ls",
        }
    )
    subprocess.run(["git", "init", "-q", "r"], check=True)
    (tmp_path / "r/again.c").symlink_to("main.c")
    (tmp_path / "r/src/loop").symlink_to("..")
    assert [(tree.id, tree.label) for tree in mt.read("r", drop="vendor/*")] == [
        ("main.c", None),
        ("src/build/b.h", "src"),
        ("src/keep.gen.c", "src"),
        ("train/run.py", "train"),
    ]
    counts = "3 that git ignores, 1 that --drop names, 1 in other languages, 10 of other types"
    assert f"{counts}, 2 linked twice, 1 binary." in caplog.text
    assert "Skipped r/src/table.c:1: the code has over 1,048,576 bytes" in caplog.text
    assert "Skipped r/train/old.py:2" in caplog.text
    # The repository's rules hold in its subfolders, but not against one that is asked for.
    assert [tree.id for tree in mt.read("r/src")] == ["build/b.h", "keep.gen.c"]
    assert [tree.id for tree in mt.read("r/build")] == ["a.c"]
    with pytest.raises(mt.InputError, match=r"r/src/table\.c:1: the code has over"):
        list(mt.read("r/src/table.c"))


def test_a_corpus_beside_its_script_is_no_repository(write):
    write({"d/.gitignore": "*.mrg", "d/make.py": "", "d/x/a.mrg": "(A b)", "d/y/a.mrg": "(A c)"})
    assert [tree.label for tree in mt.read("d")] == ["x", "y"]
    write({"s/train/x/a.c": ONE, "s/test/x/a.c": ONE})
    with pytest.raises(mt.InputError, match="holds splits"):
        list(mt.read("s"))


def test_programs_under_other_extensions(write):
    write({"p/1/a.txt": ADD, "p/2/b.txt": ONE, "q/a.ino": ADD})
    assert list(mt.read("p", parser=CPP)) == [
        parsed(ADD).replace(label=1, id="1/a.txt"),
        parsed(ONE).replace(label=2, id="2/b.txt"),
    ]
    assert list(mt.read("p/1/a.txt", parser=CPP)) == [parsed(ADD)]
    assert bare(mt.read("q", "code", parser=CPP)) == [parsed(ADD)]


def test_a_reading_of_cells_reads_files_alike(write):
    cast = "int f() { return (a)(b) + sizeof(a); }"
    write({"a.jsonl": json.dumps({"code": ONE}), "r/a.c": cast, "r/b.cpp": ADD, "r/A.java": ""})
    reading = Reading(parser={"name": CPP}).settled("a.jsonl")
    reading = Reading.from_json(json.loads(json.dumps(reading.to_json())))
    expected = reading.examples([cast, {"code": ADD}])
    assert expected == [parsed(cast), parsed(ADD)]
    assert bare(reading.read("r")) == bare(reading.read("r", functions=True)) == expected
    with pytest.raises(mt.InputError, match="another language's"):
        list(reading.read("r/A.java"))
    stale = Reading.from_json(reading.to_json() | {"parser_version": "0.1"})
    for path in ("r", "r/a.c", "a.jsonl"):
        with pytest.raises(mt.InputError, match=r"parses of tree-sitter:cpp 0\.1, and"):
            list(stale.read(path))
    words = Reading(parser={"name": "words"}, columns="code").settled("a.jsonl")
    with pytest.raises(mt.InputError, match="trained on sentences"):
        list(words.read("r"))


def test_a_reading_of_files_reads_cells_alike(write):
    write({"c/a.c": ONE + ADD, "c/b.cpp": ONE, "py/a.py": "x = 1", "py/notes.md": ""})
    write({"two/a.go": "package a", "two/a.c": ONE, "a.csv": "code\nx = 1;"})
    reading = Reading(functions=True).settled("c")
    assert reading.examples(ADD) == [parsed(ADD)]
    assert [len(list(reading.read("c", functions=flag))) for flag in (None, False)] == [3, 2]
    assert list(reading.read("a.csv")) == [parsed("x = 1;")]
    assert list(Reading().settled("py").read("a.csv")) == [mt.from_ast(ast.parse("x = 1"))]
    several = Reading().settled("two")
    assert [tree.id for tree in several.read("c")] == ["a.c"]
    with pytest.raises(mt.InputError, match="several languages"):
        several.examples(ONE)
    with pytest.raises(mt.InputError, match=r"parses of tree-sitter:go 0\.1, and"):
        list(Reading.from_json(several.to_json() | {"grammars": {"go": "0.1"}}).read("two"))


def test_any_installed_grammar_serves_and_a_missing_one_is_named(write, monkeypatch):
    write({"tree_sitter_my_c.py": "from tree_sitter_c import language as language_my_c"})
    write({"a.rb": "puts 1", "r/a.my-c": ONE})
    monkeypatch.syspath_prepend(".")
    assert bare(mt.read("r", parser="tree-sitter:my_c")) == [parsed(ONE, "tree-sitter:c")]
    monkeypatch.setitem(sys.modules, "tree_sitter_ruby", None)
    with pytest.raises(mt.InputError, match="pip install tree-sitter tree-sitter-ruby"):
        list(mt.read("a.rb"))
    for name in ("tree-sitter", "tree-sitter:os.path"):
        with pytest.raises(mt.InputError, match="tree-sitter:LANGUAGE"):
            mt.Parser(name=name)


def test_depth():
    assert parsed("x = " + "-(" * 5000 + "y" + ")" * 5000 + ";").height == 10_003
    deep = "".join(" " * depth + "if x:\n" for depth in range(600)) + " " * 600 + "'a'"
    with pytest.raises(mt.InputError, match="depths of indentation"):
        parsed(deep, "tree-sitter:python")


def test_small_inputs_start_no_workers(monkeypatch):
    monkeypatch.setitem(sys.modules, "joblib", None)
    monkeypatch.setattr(parsing, "_CHUNK", 1)
    assert len(mt.Parser(name=CPP).parse([ADD, ONE])) == 2


def test_workers_suit_a_script_without_a_main_guard(write):
    write({f"r/{n}.c": ADD * n for n in range(1, 9)} | {"r/a.py": "x", "r/b.py": "x\n("})
    script = (
        "import sys, psutil, tf_mtree as mt\n"
        "from tf_mtree.formats.code import parsing\n"
        "print('begun')\n"
        "def read():\n"
        "    errors = []\n"
        "    trees = list(mt.read('r', on_invalid=errors.append))\n"
        "    return trees, [t.levels for t in trees], [(e.place, e.cause) for e in errors]\n"
        "alone = read()\n"
        "parsing._CHUNK = parsing._WORTH_WORKERS = 100\n"
        "print(read() == alone, alone[2][0][0], 'tensorflow' in sys.modules)\n"
        "import joblib\n"
        "print(bool(psutil.Process().children()) == (joblib.cpu_count() > 1))\n"
    )
    write({"script.py": script})
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("begun\nTrue r/b.py:2 False\nTrue\n", "")


@pytest.mark.slow
def test_a_run_on_folders_of_classes(write, mtree):
    files = {f"r/adds/{n}.cpp": ADD.replace("b;", f"{n};") + f"int a{n}() {{}}" for n in range(6)}
    files |= {f"r/ones/{n}.c": ONE.replace("1", str(n)) for n in range(6)}
    write(files | {"r/main.c": ONE, "r/README.md": "", "r/adds/gen.c": " " * (2**20 + 1)})
    flags = "--functions --epochs 1 --units 4 --set use_fused=false --out run"
    mtree("train", "classify", "--train", "r", *flags.split())
    assert "Left out 1 of the trees" in mtree.messages and "r/adds/gen.c" in mtree.messages
    run = mt.Run("run")
    assert run.labels == ["adds", "ones"] and run.reading.parser["name"] == CPP
    answers = {answer["id"]: answer for answer in run.predict("r")}
    assert len(answers) == 19 and answers["adds/0.cpp#a0"]["source"] == "r/adds/0.cpp:5"
    (answer,) = run.predict([ONE])
    assert answer["probabilities"] == pytest.approx(answers["main.c#one"]["probabilities"])
