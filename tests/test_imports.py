"""What imports what, and what a bare import gives."""

import ast
import graphlib
import re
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


def test_private_apis_are_few_and_hold_tensorflow_to_one_minor_version():
    private = ("tensorflow.python", "tensorflow.compiler", "keras.src")
    users = {name for name in SOURCES if any(m.startswith(private) for m in imported(name))}
    # One file each for the insides of XLA's ops, of tracing and of `tf.data`.
    assert users <= {
        "tf_mtree.engine.loop.buffers",
        "tf_mtree.layers.tracing",
        "tf_mtree.data.handover",
    }
    text = (Path(__file__).parents[1] / "requirements.txt").read_text(encoding="utf-8")
    least, below = re.search(r"^tensorflow>=2\.(\d+),<2\.(\d+)", text, re.MULTILINE).groups()
    assert int(below) == int(least) + 1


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
