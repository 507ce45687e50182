"""Finds the functions in a tree-sitter parse."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from tf_mtree.trees.function_syntax import (
    BINDINGS,
    CASTS,
    JAVASCRIPT_LITERALS,
    LITERALS,
    PROPERTIES,
    WRAPPERS,
    is_definition,
)

_NAME_FIELDS = ("name", "declarator", "left", "key", "property", "operator", "pattern")
_LONGEST_NAME = 200
_OTHER_BINDINGS = {"var_spec", "short_var_declaration", "assignment_statement", "init_declarator"}
_OTHER_BINDINGS |= {"let_declaration", "keyed_element", "jsx_attribute", "assignment_pattern"}
_HOLDERS = CASTS | {"expression_list", "literal_element", "argument", "jsx_expression"}
# What these methods of the standard libraries are given is a loop's body or a next step.
_CONTROL_FLOW = re.compile(
    r"(?i)\.(for_?each|(flat_?|filter_)?map|filter|reduce(Right)?|fold|find(Last)?(Index)?|some"
    r"|every|any|all|(to)?sort(ed|_by)?|replace(All)?|(and_)?then|catch|finally|select|where)$"
)
# The parser takes `else if (x) {` for a function where a directive cuts it from its `if`.
_KEYWORDS = {"if", "else", "for", "while", "do", "switch", "catch", "return"}
# As in `class CORE_API Meter {`. `struct POINT p{1, 2}` is a variable.
_EXPORT_MACRO = re.compile(
    rb"""(?mx) (?:^|>)[ \t]* (?:class[ \t]+(?=[A-Za-z_]) | (?:struct|union)[ \t]+(?=[A-Z_]{2}))
    ( (?:\w++(?:\([^()\n]{0,200}\))?[ \t]+(?!final\b)(?=\w)){1,4} )
    \w++(?:::\w++)*+(?:<[^;{}\n]{0,200}>)?\s*+(?:final\s*+)? (?: :(?!:) | \{(?![^;{}]*+\}) )"""
)


class Function(NamedTuple):
    """A function's node, and where to find it."""

    node: Any
    name: str
    line: int


class _Place(NamedTuple):
    """A node with those above it, since `Node.parent` searches from the root each time."""

    node: Any
    above: Any


def without_export_macros(source: bytes) -> bytes:
    """C++ with spaces for each macro before a class's name, which makes it parse as a function."""
    return _EXPORT_MACRO.sub(
        lambda m: source[m.start() : m.start(1)] + b" " * len(m[1]) + source[m.end(1) : m.end()],
        source,
    )


def _text(node: Any) -> str:
    return " ".join(node.text[:_LONGEST_NAME].decode(errors="replace").split()) if node else ""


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
    return _text(named or next(others, None))


def _is_misparsed(place: _Place) -> bool:
    """Whether a definition is really a class, a namespace or a statement, beside some macro."""
    node, parent = place.node, place.above.node
    declarator = node.child_by_field_name("declarator")  # C and C++ have one.
    if _name(node) in _KEYWORDS:  # Other languages allow some of these as names.
        is_cut_off = bool(declarator) or node.type == "local_function_statement"
        return is_cut_off or any(child.is_error or child.is_missing for child in parent.children)
    if not declarator:
        return False
    result = _text(node.child_by_field_name("type")).partition(" ")[0]
    # `MACRO(x) {` defines a function at the top of a file, and is a loop inside one.
    if declarator.type == "parenthesized_declarator":
        return result in ("class", "struct", "union") or parent.type == "compound_statement"
    return result == "namespace" or b"(" not in declarator.text


def _is_computed(node: Any) -> bool:
    """Whether a property has code, as `{ get; set; }` has not."""
    accessors = node.child_by_field_name("accessors")
    if accessors:
        return any(map(_has_body, accessors.named_children))
    return any(child.type == "arrow_expression_clause" for child in node.named_children)


def _holder(place: _Place) -> tuple[Any, _Place]:
    """The expression that is only this value, with any casts, and the place above it."""
    node, above = place
    while above.node.type in _HOLDERS and above.above:
        node, above = above
    return node, above


def _variable(place: _Place, through_calls: bool) -> str:
    """The name that a value is given, perhaps after calls that wrap it, such as `memo(...)`."""
    value, above = _holder(place)
    while through_calls and above.node.type == "arguments":
        if above.above.node.type != "call_expression" or above.node.named_child(0) != value:
            return ""
        value, above = _holder(above.above)
    if above.node.type == "keyed_element":
        return _text(above.node.named_child(0))
    is_bound = above.node.type in BINDINGS or above.node.type in _OTHER_BINDINGS
    return _name(above.node) if is_bound else ""


def _literal_name(place: _Place, source: bytes) -> str | None:
    """What to call a function literal; `None` if it is only a part of the code round it."""
    node, (value, above) = place.node, _holder(place)
    if own := _text(node.child_by_field_name("name")):
        return _variable(place, through_calls=False) or own
    callee = label = ""
    if above.node.type in ("arguments", "argument_list"):
        end, first = above.node.start_byte, above.node.named_child(0)
        before = source[max(above.above.node.start_byte, end - _LONGEST_NAME) : end]
        # Of a chain of calls, only the last names are wanted.
        callee = re.split(r"[^\w$.:]", before.decode(errors="replace").strip())[-1]
        if _CONTROL_FLOW.search(callee) and first == value:
            return None
        label = _text(first).strip("\"'`") if _text(first)[:1] in "\"'`" else ""
    if variable := _variable(place, through_calls=node.type in JAVASCRIPT_LITERALS):
        return variable
    if above.node.type in LITERALS or above.node.child_by_field_name("function") == value:
        return None  # It is one step of `a => b => c`, or it is called where it stands.
    has_block = node.named_children[-1].type.endswith(("block", "compound_statement"))
    if has_block or label or above.node.type.startswith("return_"):
        return f"{callee.lstrip('.')} {label}".strip() or "(anonymous)"
    return None


def _declared(place: _Place, name: str) -> Function:
    """A function with all of its declaration, such as its decorators or its `const f =`."""
    node, above = place
    line = node.start_point[0] + 1
    while above and above.node.type in WRAPPERS:
        if sum(child.type == node.type for child in above.node.named_children) > 1:
            break  # As in `let f = ..., g = ...`.
        node, above = above
    return Function(node, name, line)


def functions_in(root: Any, source: bytes, all_functions: bool = True) -> Iterator[Function]:
    """Yields each function or method that has a body, nested ones too, in written order.

    Without `all_functions`, it yields just what the grammar takes for a named function.
    """
    pending = [_Place(root, None)]
    while pending:
        node, above = place = pending.pop()
        pending += [_Place(child, place) for child in reversed(node.named_children)]
        if node.type in JAVASCRIPT_LITERALS and above.node.type in BINDINGS:
            yield _declared(above, _name(above.node))
        elif is_definition(node.type) and _has_body(node):
            if not (all_functions and _is_misparsed(place)):
                yield _declared(place, _name(node))
        elif not all_functions:
            continue
        elif node.type in PROPERTIES and _is_computed(node):
            yield _declared(place, _text(node.child_by_field_name("name")) or "this[]")
        elif node.type in LITERALS and (name := _literal_name(place, source)):
            yield Function(node, name, node.start_point[0] + 1)
