"""Finds the functions in a tree-sitter parse."""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_NAMED = re.compile(
    r"(\w+_)?(function|method|constructor|destructor|procedure|operator)"
    r"_(definition|declaration|item)|(singleton_)?method|local_function_statement"
    r"|create_(function|procedure)"
)
# These are functions of their own only where they are given a name.
_NAMELESS = {"arrow_function", "function_expression", "generator_function"}
_NAMING = {"variable_declarator", "assignment_expression", "pair", "export_statement"}
_NAMING |= {"field_definition", "public_field_definition"}
# What belongs to a function's text, though the grammar puts it round the function.
_WRAPPERS = {"decorated_definition", "template_declaration", "export_statement", "statement"}
_WRAPPERS |= {"lexical_declaration", "variable_declaration", "expression_statement"}
_NAME_FIELDS = ("name", "declarator", "left", "key", "property", "operator")
_LONGEST_NAME = 200


class Function(NamedTuple):
    """A function's node, and where to find it."""

    node: Any
    name: str
    line: int


@functools.cache
def _is_named(kind: str) -> bool:
    return bool(_NAMED.fullmatch(kind))


def _has_body(node: Any) -> bool:
    is_body = (child.type.endswith("body") for child in node.named_children)
    return bool(node.child_by_field_name("body")) or any(is_body)


def _name(node: Any) -> str:
    named = next(filter(None, map(node.child_by_field_name, _NAME_FIELDS)), None)
    # C has the name inside the declarators of the result's type and of the parameters.
    while named and named.type.endswith("_declarator") and named.named_children:
        named = named.child_by_field_name("declarator") or named.named_children[0]
    # Not every grammar has a field for it.
    others = (c for c in node.named_children if c.type.endswith(("identifier", "_reference")))
    named = named or next(others, None)
    text = named.text[:_LONGEST_NAME].decode(errors="replace") if named else ""
    return " ".join(text.split())


def functions_in(root: Any) -> Iterator[Function]:
    """Each function or method that has a name and a body, nested ones too, in written order."""
    # `Node.parent` searches from the root each time, so each node comes with those above it.
    pending: list[tuple[Any, Any]] = [(root, None)]
    while pending:
        node, above = here = pending.pop()
        pending += [(child, here) for child in reversed(node.named_children)]
        if node.type in _NAMELESS and above[0].type in _NAMING:
            node, above = above
        elif not (_is_named(node.type) and _has_body(node)):
            continue
        name, line = _name(node), node.start_point[0] + 1
        while above and above[0].type in _WRAPPERS:
            if sum(child.type == node.type for child in above[0].named_children) > 1:
                break  # As in `let f = ..., g = ...`.
            node, above = above
        yield Function(node, name, line)
