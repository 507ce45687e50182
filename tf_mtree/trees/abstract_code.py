"""Takes from a syntax tree what tells little about what the code does."""

import functools
import re
from collections.abc import Sequence

from tf_mtree.trees.function_syntax import MEMBER_EDGES, Syntax
from tf_mtree.trees.tree import Tree, trusted_tree

OPERATOR_EDGES = ("operator", "op")  # No tree has them once it is abstract.
BODIES = "function bodies"  # The root's token, once the functions have lost their headers.
_FOLDED_EDGES = {"child", "operators", "ops"}
_BINDING_EDGES = {"declarator", "parameter", "pattern", "target", "targets", "optional_vars"}
_LISTS = {"expression_list", "Tuple"}  # As on the left of `a, b = f()`.
# These declare names too, as edges below types. Only `bodies` knows them, since models that hide
# names without it have learned to read these.
_NESTED_LISTS = _LISTS | {"List", "Starred"}
_OTHER_BINDINGS = {
    "left": {"range_clause", "receive_statement", "foreach_statement"},
    "name": {"ExceptHandler", "resource", "instanceof_expression"},
    "alias": {"type_switch_statement"},
    "parameters": {"lambda_expression"},
    "value": {"pair_pattern"},
}
_BINDS = re.compile(r"declarat|definition|parameter|pattern|assignment|for_|_spec$|_item$|Def$")


@functools.lru_cache(maxsize=4096)
def _is_name(tag: str) -> bool:
    return tag in ("Name", "arg") or (tag.endswith("identifier") and tag != "type_identifier")


@functools.lru_cache(maxsize=4096)
def _declares(relation: str, above: str) -> bool:
    """Whether a name at this edge, below a node of the type `above`, is being declared."""
    is_named = relation in ("name", "left", "child") and bool(_BINDS.search(above))
    return is_named or relation in _BINDING_EDGES


def is_code(tree: Tree) -> bool:
    """Whether a tree is tagged as the trees of tree-sitter and of `from_ast` are."""
    # An XML element of that name has the tag too, but as its token as well.
    nodes = zip(tree.tags or (), tree.tokens, strict=False)
    return any(tag == "identifier" != token for tag, token in nodes)


def _variables(tree: Tree, bodies: bool) -> dict[int, str]:
    """For each node that names something which the tree declares, `$` and its type."""
    tags, relations, parents = tree.tags or (), tree.relations, tree.parents
    names = {
        node: (tree.tokens[node], tag == "field_identifier" or relations[node] in MEMBER_EDGES)
        for node, tag in enumerate(tags)
        if parents[node] >= 0 and (tag == "arg" or (not tree.levels[node] and _is_name(tag)))
    }
    types = {parents[n]: tree.tokens[n] for n, edge in enumerate(relations) if edge == "type"}
    declared: dict[tuple[str, bool], str] = {}
    for node, name in names.items():
        if declared.get(name, "$") != "$":
            continue
        top = parents[node] if tags[parents[node]] in _LISTS else node
        while bodies and parents[top] > 0 and tags[parents[top]] in _NESTED_LISTS:
            top = parents[top]
        words, above = ["$"], parents[top]
        is_other = bodies and tags[above] in _OTHER_BINDINGS.get(relations[top], ())
        if tags[node] != "arg" and not is_other and not _declares(relations[top], tags[above]):
            continue
        while above > 0 and tags[above].endswith("_declarator"):  # Such as an array or a pointer.
            words += {tags[above].removesuffix("_declarator")} - {"init", "variable"}
            above = parents[above]
        declared[name] = " ".join([*words, types.get(above, "")]).strip()
    return {node: declared[name] for node, name in names.items() if name in declared}


def _docstrings(tree: Tree) -> set[int]:
    """The nodes of each statement that is only a string, which is a comment in all but name."""
    tags, parents = tree.tags or (), tree.parents
    gone = {
        parents[node]
        for node, tag in enumerate(tags)
        if (tag == "string" or (tag == "Constant" and tree.tokens[node].endswith(("'", '"'))))
        and tags[parents[node]] in ("Expr", "expression_statement")
    } - {tree.root, -1}
    for node in sorted(range(len(tree)), key=tree.levels.__getitem__, reverse=True) if gone else ():
        if parents[node] in gone:
            gone.add(node)
    return gone


def _has_node_values(tree: Tree) -> bool:
    """Whether the nodes carry more than their syntax, so that none may be removed."""
    has_vectors = tree.features is not None or tree.edge_features is not None
    return bool(has_vectors or tree.fields or tree.extra_edges or tree.node_labels or tree.about)


def _reduced(tree: Tree, kept: list[int], parents: Sequence[int], *columns: Sequence[str]) -> Tree:
    """A tree of the `kept` nodes. The `columns` are all nodes' tokens, relations and tags."""
    places = {old: new for new, old in enumerate(kept)} | {-1: -1}
    above, levels = [places[parents[node]] for node in kept], [0] * (len(kept) + 1)
    for node in map(places.__getitem__, sorted(kept, key=tree.levels.__getitem__)):
        if levels[above[node]] <= levels[node]:
            levels[above[node]] = levels[node] + 1
    tokens, relations, tags = ([column[n] for n in kept] for column in columns)
    whole = {name: getattr(tree, name) for name in ("label", "id", "group", "source")}
    return trusted_tree(tokens, relations, tags, above, levels[:-1]).replace(**whole)


def _without_headers(tree: Tree) -> Tree:
    """Reduces each function to its body, in which the names from its header become `$`."""
    tokens, tags, parents = list(tree.tokens), list(tree.tags or ()), list(tree.parents)
    relations, syntax, gone = list(tree.relations), Syntax(tree), set()
    functions = list(syntax.functions())
    hidden = syntax.calls(functions)
    for function in functions:
        hidden += syntax.parameter_uses(function)
        node, top, bodies, header = function
        gone |= header
        tokens[node] = tags[node] = "function"
        parents[node], relations[node] = parents[top], relations[top]
        for body in bodies:
            parents[body], relations[body] = node, "body"
            if tags[body] == "constructor_body":  # Java's name for the same block.
                tokens[body] = tags[body] = "block"
    for node in hidden:
        tokens[node], tags[node] = "$", "variable"
    kept = [node for node in range(len(tree)) if node not in gone]
    return _reduced(tree, kept, parents, tokens, relations, tags)


def abstract_code(tree: Tree, bodies: bool = False) -> Tree:
    """Hides the names that the code declares, and joins operators and keywords to their parents.

    A variable or a function becomes `$` with its type, so renaming it changes nothing. The names
    that the code only uses, such as a library's, stay. Docstrings go, but a tree with features,
    fields, marks or extra edges keeps all its nodes.

    With `bodies`, each function also loses its header: its name, receiver, parameters, types,
    modifiers and decorators. Functions with equal bodies then have equal trees.

    >>> import ast
    >>> from tf_mtree import from_ast
    >>> abstract_code(from_ast(ast.parse("size = len(text) + 1"))).tokens
    ('Module', 'Assign', '$', 'BinOp Add', 'Call', 'len', 'text', '1')
    """
    if tree.tokens[tree.root] == BODIES:
        return tree
    keeps_nodes = not tree.tags or _has_node_values(tree)
    tree = _without_headers(tree) if bodies and not keeps_nodes else tree
    tokens, tags, parents = list(tree.tokens), list(tree.tags or ()), tree.parents
    for node, token in _variables(tree, bodies).items():
        tokens[node], tags[node] = token, "variable"
    relations = ["operation" if edge in OPERATOR_EDGES else edge for edge in tree.relations]
    kept, gone = [], _docstrings(tree)
    for node, edge in enumerate(() if keeps_nodes else tree.relations):
        if node in gone:
            continue
        # A keyword's text is its type.
        is_minor = edge in OPERATOR_EDGES or (tokens[node] == tags[node] and edge in _FOLDED_EDGES)
        if not is_minor or tree.levels[node] or parents[node] < 0:
            kept.append(node)
        elif not tokens[parents[node]].endswith(word := f" {tokens[node]}"):
            tokens[parents[node]] += word
    if bodies:
        tokens[tree.root] = BODIES
    if keeps_nodes:
        return tree.replace(tokens=tokens, relations=relations, tags=tags or None)
    return _reduced(tree, kept, parents, tokens, relations, tags)
