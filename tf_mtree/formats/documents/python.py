"""Python source as one tree."""

import ast
import warnings

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import too_many_nodes
from tf_mtree.trees.converters import from_ast
from tf_mtree.trees.python_syntax import has_more_nodes
from tf_mtree.trees.tree import MAX_NODES, Tree

MAX_SOURCE = 2**23


def python_tree(content: bytes | str, name: str = "") -> Tree:
    """A module's syntax tree. The source is parsed, and never run."""
    if len(content) > MAX_SOURCE:
        raise InputError(f"the file has over {MAX_SOURCE:,} bytes, the limit. Split it.")
    if has_more_nodes(content, MAX_NODES):
        raise too_many_nodes()
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(content)
    except (SyntaxError, ValueError) as error:
        cause = f"this is not Python that this version can parse ({getattr(error, 'msg', error)})."
        place = name and f"{name}:{getattr(error, 'lineno', 1) or 1}"
        raise InputError(f"{cause} Mend it.", place) from None
    except (RecursionError, MemoryError):
        raise InputError("the code nests too deep for Python's parser. Split it.") from None
    return from_ast(module)
