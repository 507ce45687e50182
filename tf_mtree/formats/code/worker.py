"""Parses source text into arrays, which a worker process can send back quickly."""

import collections
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.formats.code.functions import functions_in, without_export_macros
from tf_mtree.formats.code.grammars import load_grammar
from tf_mtree.formats.code.languages import AST
from tf_mtree.formats.code.shape import below_root, nodes_of
from tf_mtree.formats.documents.python import python_functions, python_tree
from tf_mtree.formats.entries import too_many_nodes
from tf_mtree.trees.tree import MAX_NODES

# A table of numbers has a node for every other byte, and what people write is far shorter.
MAX_CODE = 2**20
# tree-sitter-python 0.25 crashes the process when its 1,024 bytes of state, two a level, overflow.
_MOST_INDENTS = 300


class Code(NamedTuple):
    """A text, and how to parse it."""

    text: str | bytes  # Python's own parser finds a file's encoding itself.
    grammar: str
    functions: bool = False
    name: str = ""  # The file's.
    all_functions: bool = True  # As `functions_in` takes it.


class Part(NamedTuple):
    """The tree of a whole text, or of one function in it."""

    nodes: Any  # The five columns of `Nodes`; once packed, an array; and at last a `Tree`.
    name: str = ""
    line: int = 1


class Parsed(NamedTuple):
    """The trees of one text, and whether it had syntax errors."""

    parts: list[Part]
    has_errors: bool


def too_long(limit: int = MAX_CODE) -> InputError:
    """The error for code that is refused before it is parsed."""
    return InputError(f"the code has over {limit:,} bytes, the limit. Split it.")


def _python_parts(code: Code) -> Iterator[Part]:
    if code.functions:
        found = python_functions(code.text, code.name)
    else:
        found = iter([(python_tree(code.text, code.name), "", 1)])
    for tree, name, line in found:
        yield Part((tree.tokens, tree.relations, tree.tags, tree.parents, tree.levels), name, line)


def _parts(code: Code, kinds: dict[int, str]) -> tuple[Iterator[Part], bool]:
    if code.grammar == AST:
        return _python_parts(code), False
    import tree_sitter

    assert isinstance(code.text, str)
    text = code.text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    text = text.replace("\u00a0", " ")  # Code that was copied from a web page has no-break spaces.
    if len(source := text.encode(errors="replace")) > MAX_CODE:
        raise too_long()
    if code.grammar == "python" and len({*re.findall(r"\n[ \t\f]+", text)}) > _MOST_INDENTS:
        raise InputError(f"the code has over {_MOST_INDENTS} depths of indentation. Split it.")
    source += b"\n"  # C's `#include` needs the end of its line, which a cell has lost.
    if code.functions and code.all_functions and code.grammar == "cpp":
        source = without_export_macros(source)
    root = tree_sitter.Parser(load_grammar(code.grammar)).parse(source).root_node
    if not code.functions:
        return iter([Part(nodes_of(root, source, kinds))]), root.has_error
    top = root.type
    if root.is_error:  # All of the file was lost track of. An empty one has the usual root.
        top = tree_sitter.Parser(load_grammar(code.grammar)).parse(b"").root_node.type
    parts = (
        Part(below_root(top, nodes_of(node, source, kinds)), name, line)
        for node, name, line in functions_in(root, source, code.all_functions)
    )
    return parts, root.has_error


def parse_to_arrays(codes: Sequence[Code]) -> tuple[list[str], list[Parsed | InputError]]:
    """Returns a list of strings, and each text's trees as `[5, nodes]` arrays that index it."""
    strings: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    kinds: dict[str, dict[int, str]] = collections.defaultdict(dict)

    def pack(code: Code) -> Parsed:
        found, has_errors = _parts(code, kinds[code.grammar])
        parts, size = [], 0
        for part in found:
            # Counted together, since a nested function is in each of those round it too.
            if (size := size + len(part.nodes[0])) > MAX_NODES:
                raise too_many_nodes()
            numbered = [list(map(strings.__getitem__, column)) for column in part.nodes[:3]]
            parts.append(part._replace(nodes=np.array([*numbered, *part.nodes[3:]], np.int32)))
        return Parsed(parts, has_errors)

    results: list[Parsed | InputError] = []
    for code in codes:
        try:
            results.append(pack(code))
        except InputError as error:
            results.append(error)
    return list(strings), results
