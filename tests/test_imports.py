"""What imports what, and what a bare import gives."""

import ast
import graphlib
import re
from collections import Counter
from pathlib import Path

import pytest

import tf_mtree as mt
from tests.samples import python

PACKAGE = Path(mt.__file__).parent
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported(name):
    """The modules that one names, also inside its functions, where a cycle could hide."""
    for node in ast.walk(ast.parse(SOURCES[name].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{name} has a relative import"
            for whole in (f"{node.module}.{alias.name}" for alias in node.names):
                yield whole if whole in SOURCES else node.module


def test_there_is_no_import_cycle():
    graph = {name: SOURCES.keys() & set(imported(name)) for name in SOURCES}
    order = list(graphlib.TopologicalSorter(graph).static_order())  # A cycle raises, and is named.
    assert "tf_mtree.trees.tree" in graph["tf_mtree.data.packing"] and len(order) == len(SOURCES)


ORDER = """trees formats heads data engine cells layers parts splits recipes corpora tasks
evaluation retrieval runs exporting callbacks model training tuning serving cli"""
FOLDERS = ORDER.split()
# Modules beside the folders that any of them may import. The others gather public names.
SHARED = {"atomic", "backend", "cache", "errors", "migrations", "part", "version"}


def top(name):
    return name.partition(".")[2].partition(".")[0]


def test_a_folder_imports_only_those_before_it():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == set(FOLDERS)
    rank = dict.fromkeys(SHARED, -1) | {folder: i for i, folder in enumerate(FOLDERS)}
    backwards = [
        (name, other)
        for name in SOURCES
        for other in SOURCES.keys() & set(imported(name))
        if top(name) in rank and rank.get(top(other), rank["cli"]) > rank[top(name)]
    ]
    assert backwards == []


def test_no_folder_has_over_18_files():
    counts = Counter(path.parent for path in SOURCES.values())
    assert {folder: count for folder, count in counts.items() if count > 18} == {}


def nodes(kind):
    for name, path in SOURCES.items():
        tree = ast.parse(path.read_text(encoding="utf-8"))
        yield from ((name, node) for node in ast.walk(tree) if isinstance(node, kind))


def test_nothing_reads_a_stack_frame_or_walks_a_graph():
    frames = {"_getframe", "currentframe", "f_back", "f_locals", "extract_stack", "walk_stack"}
    graphs = {"op", "consumers", "get_operations", "get_attr", "as_graph_def"}
    assert [(name, x.attr) for name, x in nodes(ast.Attribute) if x.attr in frames | graphs] == []
    assert [name for name, x in nodes(ast.Constant) if x.value in frames] == []


def test_two_files_use_private_parts_of_packages_whose_versions_are_bounded():
    names = [(name, alias.name) for name, x in nodes(ast.Import) for alias in x.names]
    names += [(name, f"{x.module}.{a.name}") for name, x in nodes(ast.ImportFrom) for a in x.names]
    # Numba documents `cgutils` and `event`, although they are in `numba.core`.
    private = r"tensorflow\.(python|compiler)|keras\.src|numba\.core\.(?!cgutils|event)"
    private += r"|(?!tf_mtree).*\._"
    users = {name for name, used in names if re.match(private, used)}
    own = {x.attr for _, x in nodes(ast.Attribute) if isinstance(x.ctx, ast.Store)}
    own |= {x.name for _, x in nodes(ast.FunctionDef)} | {x.id for _, x in nodes(ast.Name)}
    own |= {"_fields", "_replace", "_make", "_asdict", "_exit"}  # Python documents these.
    own |= {"_CalcCrippenContribs"}  # RDKit's "Getting Started" shows it, and it has no other name.
    hidden = ((name, x.attr) for name, x in nodes(ast.Attribute) if re.match("_[^_]", x.attr))
    users |= {name for name, attribute in hidden if attribute not in own}
    assert users <= {"tf_mtree.engine.loop.buffers", "tf_mtree.engine.kernel.compiling"}
    text = (Path(__file__).parents[1] / "requirements.txt").read_text(encoding="utf-8")
    for package in ("tensorflow", "keras", "numba"):
        assert re.search(rf"^{package}>=[\d.]+,<\d+\.\d+", text, re.MULTILINE), package


def test_only_the_heads_ask_for_a_heads_type():
    kinds = {*mt.heads.__all__, "Choices"} - {"Head"}
    asking = [
        (name, call.lineno)
        for name, call in nodes(ast.Call)
        if top(name) != "heads" and getattr(call.func, "id", "") in ("isinstance", "issubclass")
        if kinds & set(re.findall(r"\w+", ast.unparse(call.args[1])))
    ]
    assert asking == []


def test_transforms_and_logic_are_modules_that_need_no_tensorflow():
    printed = python(
        "import sys\n"
        "from tf_mtree.transforms import binarize\n"
        "from tf_mtree.logic import parse_formula\n"
        "print(binarize(parse_formula('a or b')).words, 'tensorflow' in sys.modules)"
    )
    assert printed == f"{mt.logic.parse_formula('a or b').words} False\n"


@pytest.mark.slow
@pytest.mark.parametrize("modules", ["keras, tf_mtree", "tf_mtree, keras"])
def test_keras_finds_every_saved_class_after_a_bare_import(modules):
    saved = {
        f"tf_mtree>{node.name}": name
        for name, path in SOURCES.items()
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if "register_keras_serializable"
        in "".join(map(ast.unparse, getattr(node, "decorator_list", [])))
    }
    printed = python(
        f"import sys, {modules}\n"
        "found = {key: keras.saving.get_registered_object(key) for key in sys.argv[1:]}\n"
        "assert 'tf_mtree.layers' not in sys.modules\n"
        "for key, stand_in in found.items():\n"
        "    try:\n"
        "        stand_in.from_config({})\n"
        "    except (TypeError, KeyError, ValueError, AttributeError):  # It wants arguments.\n"
        "        pass\n"
        "    print(keras.saving.get_registered_object(key).__module__)",
        *saved,
    )
    assert len(saved) > 20 and printed.split() == list(saved.values())
