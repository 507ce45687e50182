"""The parts of a function in a syntax tree: its header, its body and the names that it declares.

The node types are those of tree-sitter's grammars and of Python's `ast`.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tf_mtree.trees.tree import Tree

_DEFINITION = re.compile(
    r"(\w+_)?(function|method|constructor|destructor|procedure|operator)"
    r"_(definition|declaration|item)|(singleton_)?method|local_function_statement"
    r"|create_(function|procedure)|(Async)?FunctionDef"
)
PROPERTIES = {"property_declaration", "indexer_declaration", "event_declaration"}  # C#'s.
JAVASCRIPT_LITERALS = {"arrow_function", "function_expression", "generator_function"}
LITERALS = JAVASCRIPT_LITERALS | {"func_literal", "closure_expression", "lambda_expression"}
LITERALS |= {"anonymous_method_expression"}
# These give a name to a function literal in JavaScript.
BINDINGS = {"variable_declarator", "assignment_expression", "pair", "export_statement"}
BINDINGS |= {"field_definition", "public_field_definition"}
# These belong to a function's text, though the grammar puts them round the function.
WRAPPERS = {"decorated_definition", "template_declaration", "export_statement", "statement"}
WRAPPERS |= {"lexical_declaration", "variable_declaration", "expression_statement"}
# These leave a value as it is.
CASTS = {"parenthesized_expression", "as_expression", "satisfies_expression", "type_assertion"}
CASTS |= {"non_null_expression", "cast_expression"}
MEMBER_EDGES = {"attr", "attribute", "field", "property"}

# Bodies without the edge `body`. A constructor's initializers run too, so they count as one.
_BODIES = {"block", "function_body", "procedure_body", "arrow_expression_clause", "try_statement"}
_BODIES |= {"field_initializer_list", "constructor_initializer"}
_NAME_EDGES = {"name", "declarator", "left", "key", "property"}
_PARAMETER_EDGES = {"parameters", "parameter", "receiver", "result", "args"}
# Below these edges and types, a header uses names and declares none.
_USING = {"type", "annotation", "defaults", "kw_defaults", "scope", "path", "object"}
_USING |= {"attribute_list", "modifiers", "decorator", "trailing_return_type", "noexcept"}
_OTHER_NAMES = {"Name", "arg", "implicit_parameter", "shorthand_property_identifier_pattern"}
_DOTS = {".", "->", "::", "?."}
_SELVES = {"self", "cls", "this", "Self"}


@functools.lru_cache(maxsize=4096)
def is_definition(kind: str) -> bool:
    """Whether a node of this type defines a named function, provided that it has a body."""
    return bool(_DEFINITION.fullmatch(kind))


class Function(NamedTuple):
    """A function in a tree, by the indices of its nodes."""

    node: int
    top: int  # The outermost node of its text, such as the one that adds its decorators.
    bodies: list[int]  # Python's `ast` has one for each statement.
    header: set[int]  # All from `top` down that is in no body, apart from `node`.


class Syntax:
    """Finds the functions of a tagged syntax tree, and the uses of their names."""

    def __init__(self, tree: Tree) -> None:
        self._tokens, self._tags = tree.tokens, tree.tags or [""] * len(tree)
        self._parents, self._edges, self._root = tree.parents, tree.relations, tree.root
        self._children = tree.children()

    def functions(self) -> Iterator[Function]:
        """Yields each function that has a body and is not inside another."""
        pending, taken = [(self._root, self._root)], set()
        while pending:
            node, top = pending.pop()
            kind, children = self._tags[node], self._children[node]
            is_function = is_definition(kind) or kind in LITERALS or kind in PROPERTIES
            if is_function and (bodies := self._bodies(node)):
                taken.add(top := node if top in taken else top)
                yield Function(node, top, bodies, {*self._below([top], bodies)} - {node})
            elif node != self._root and (kind in WRAPPERS or kind in BINDINGS or kind in CASTS):
                # `let f = ..., g = ...` belongs to neither function.
                alike = Counter(self._tags[child] for child in children)
                pending += ((c, top if alike[self._tags[c]] == 1 else c) for c in children)
            else:
                pending += zip(children, children, strict=True)

    def parameter_uses(self, function: Function) -> list[int]:
        """The nodes in a function's body that name one of its parameters or its receiver."""
        names = {self._tokens[node] for node in self._parameters(function)}
        uses = (n for n in self._names(self._below(function.bodies)) if self._tokens[n] in names)
        return [node for node in uses if self._owner(node) is None and not self._is_invoked(node)]

    def calls(self, functions: list[Function]) -> list[int]:
        """The nodes that name one of these functions in a call, such as a recursive one."""
        plain, selves = set(), set(_SELVES)
        arities: dict[str, int] = {}  # The most parameters that a function of each name has.
        for function in functions:
            parameters = self._parameters(function)
            receivers = self._declared(self._along(function.node, {"receiver"}))
            selves.update(self._tokens[node] for node in receivers)
            names = {self._tokens[node] for node in self._own_names(function)}
            arities |= {name: max(arities.get(name, 0), len(parameters)) for name in names}
            # Inside a method `open`, a plain `open()` is another function in these languages.
            has_self = any(self._tokens[node] in _SELVES for node in parameters[:1])
            if not (receivers or has_self or self._tags[function.node] == "method_definition"):
                plain |= names

        def is_call(node: int) -> bool:
            name, owner, call = self._tokens[node], self._owner(node), self._parents[node]
            if not self._is_invoked(node):
                callee = node if owner is None else call
                if self._edges[callee] not in ("function", "func"):
                    return False
                call = self._parents[callee]
            given = sum(len(self._children[each]) for each in self._along(call, {"arguments"}))
            # A call with more arguments is of an overload.
            return given <= arities[name] and (name in plain if owner is None else owner in selves)

        named = (node for node, token in enumerate(self._tokens) if token in arities)
        return list(filter(is_call, self._names(named)))

    def _along(self, node: int, edges: set[str]) -> list[int]:
        return [child for child in self._children[node] if self._edges[child] in edges]

    def _below(self, tops: list[int], skipped: Iterable[int] = ()) -> list[int]:
        """The nodes of the subtrees at `tops`, without those of the subtrees at `skipped`."""
        nodes, skipped = list(tops), set(skipped)
        for node in nodes:
            nodes += (child for child in self._children[node] if child not in skipped)
        return nodes

    def _bodies(self, node: int) -> list[int]:
        accessors = (a for each in self._along(node, {"accessors"}) for a in self._children[each])
        parts = (child for owner in (node, *accessors) for child in self._children[owner])
        return [n for n in parts if self._edges[n] == "body" or self._tags[n] in _BODIES]

    def _names(self, nodes: Iterable[int]) -> Iterator[int]:
        for node in nodes:
            tag = self._tags[node]
            is_name = tag.endswith("identifier") and tag != "type_identifier"
            if tag in _OTHER_NAMES or (is_name and not self._children[node]):
                yield node

    def _declared(self, tops: list[int], skipped_edges: Iterable[str] = ()) -> list[int]:
        """The names in these parts of a header, without those in types and default values."""
        nodes, using = list(tops), _USING.union(skipped_edges)
        for node in nodes:
            for child in self._children[node]:
                if self._tags[child] == "=":
                    break
                if self._edges[child] not in using and self._tags[child] not in using:
                    nodes.append(child)
        return sorted(self._names(nodes))

    def _parameters(self, function: Function) -> list[int]:
        # C has them inside the declarator, and SQL gives them no edge of their own.
        lists = [
            node
            for node in function.header
            if self._edges[node] in _PARAMETER_EDGES or self._tags[node] == "function_arguments"
            if self._parents[node] == function.node
            or self._tags[self._parents[node]].endswith("function_declarator")
        ]
        return self._declared(lists, {"key", "parameters"})

    def _own_names(self, function: Function) -> list[int]:
        """The function's name, and that of the variable which holds it."""
        path = [function.node]
        while path[-1] != function.top:
            path.append(self._parents[path[-1]])
        parts = [child for node in path for child in self._along(node, _NAME_EDGES)]
        return self._declared([part for part in parts if part not in path], _PARAMETER_EDGES)

    def _is_invoked(self, node: int) -> bool:
        """Whether the node is the method's name in a call of Java's, which is never a variable."""
        return (self._tags[self._parents[node]], self._edges[node]) == ("method_invocation", "name")

    def _owner(self, node: int) -> str | None:
        """The token before the dot, if the node names a member."""
        siblings = self._children[self._parents[node]] if node != self._root else []
        # A member is among the first few children of an access. A long list holds none.
        before = siblings[: siblings.index(node)] if node in siblings[:5] else []
        if before and (self._edges[node] in MEMBER_EDGES or self._tokens[before[-1]] in _DOTS):
            return self._tokens[before[0]]
        return None
