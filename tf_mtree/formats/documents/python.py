"""Python source as one tree, or as one for each function."""

import ast
import warnings
from collections.abc import Iterator

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import too_many_nodes
from tf_mtree.trees.converters import from_ast
from tf_mtree.trees.python_syntax import has_more_nodes
from tf_mtree.trees.tree import MAX_NODES, Tree

MAX_SOURCE = 2**23


def _module(content: bytes | str, name: str) -> ast.Module:
    if len(content) > MAX_SOURCE:
        raise InputError(f"the file has over {MAX_SOURCE:,} bytes, the limit. Split it.")
    if has_more_nodes(content, MAX_NODES):
        raise too_many_nodes()
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(content)
    except (SyntaxError, ValueError) as error:
        cause = f"this is not Python that this version can parse ({getattr(error, 'msg', error)})."
        place = name and f"{name}:{getattr(error, 'lineno', 1) or 1}"
        raise InputError(f"{cause} Mend it, or use --parser tree-sitter:python.", place) from None
    except (RecursionError, MemoryError):
        raise InputError("the code nests too deep for Python's parser. Split it.") from None


def python_tree(content: bytes | str, name: str = "") -> Tree:
    """A module's syntax tree. The source is parsed, and never run."""
    return from_ast(_module(content, name))


def python_functions(content: bytes | str, name: str) -> Iterator[tuple[Tree, str, int]]:
    """Each function's tree, name and line. The tree is that of a module which holds it alone."""
    nodes = ast.walk(_module(content, name))
    found = [node for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)]
    for node in sorted(found, key=lambda node: node.lineno):
        yield from_ast(ast.Module([node], [])), node.name, node.lineno
