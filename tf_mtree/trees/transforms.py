"""From a tree to another. Each function keeps the label, id, group and marks. None recurses."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.trees.fields import (
    NO_FIELDS,
    Fields,
    Value,
    column_of,
    field_value,
    given_in,
    require_short_name,
)
from tf_mtree.trees.tree import Tree

_FINITE = re.compile(r"-?(?:0|[1-9]\d{0,299})(?:\.\d+)?(?:e[-+]\d+)?", re.ASCII)
MOST_KEYS = 200  # Of a tree, that become fields. Keys may be ids, so the rest share one field.


def _rebuilt(
    tree: Tree, origins: Sequence[int], parents: Sequence[int], relations: Sequence[str] | None
) -> Tree:
    """A tree whose node i is `tree`'s node `origins[i]`, or a blank one for -1."""

    def carried(values: Any, blank: Any) -> list[Any] | None:
        return None if values is None else [blank if old < 0 else values[old] for old in origins]

    def vectors(values: np.ndarray | None) -> list[Any] | None:
        return None if values is None else carried(values, np.zeros(values.shape[1]))

    index, fields = {old: new for new, old in enumerate(origins)}, {}
    for name, column in (tree.fields or NO_FIELDS).columns.items():
        kept = {index[node]: value for node, value in given_in(column).items() if node in index}
        fields[name] = column_of(kept, len(origins))
    return tree.replace(
        tokens=carried(tree.tokens, ""),
        parents=parents,
        relations=relations,
        tags=carried(tree.tags, ""),
        node_labels=carried(tree.node_labels, None),
        features=vectors(tree.features),
        edge_features=vectors(tree.edge_features),
        fields=Fields(fields),
        extra_edges=(),
        about=[[index[node] for node in span if node in index] for span in tree.about],
    )


def _marked(tree: Tree) -> set[int]:
    return {node for span in tree.about for node in span}


def above_marks(tree: Tree) -> set[int]:
    """The nodes that are marked, or have a marked node below them."""
    found: set[int] = set()
    for node in _marked(tree):
        while node >= 0 and node not in found:
            found.add(node)
            node = tree.parents[node]
    return found


def _filled(tree: Tree) -> set[int]:
    """The nodes that have a word or a field."""
    with_word = {node for node, token in enumerate(tree.tokens) if token}
    return with_word.union(*map(given_in, (tree.fields or NO_FIELDS).columns.values()))


def _named_relations(tree: Tree) -> list[str] | None:
    """The relations, unless they are only positions, which have to be worked out anew."""
    return (
        None if tree.relations == tree.replace(relations=None).relations else list(tree.relations)
    )


def _require_plain(tree: Tree, action: str) -> None:
    if tree.extra_edges:
        cause = f"a tree with extra edges cannot be {action}. Call `drop_extra_edges` first."
        raise InputError(cause, tree.source)


def binarize(tree: Tree) -> Tree:
    """Groups children from the left under new blank nodes, until none has more than two.

    >>> binarize(Tree(["a", "b", "c", "+"], [3, 3, 3, -1])).parents
    (4, 4, 3, -1, 3)
    """
    _require_plain(tree, "binarised")
    parents = list(tree.parents)
    for node, children in enumerate(tree.children()):
        above = node
        for child in reversed(children[2:]):
            parents[child] = above
            parents.append(above)
            above = len(parents) - 1
        for child in children[:2]:
            parents[child] = above
    added = len(parents) - len(tree)
    if not added:
        return tree
    named = _named_relations(tree)
    return _rebuilt(
        tree, [*range(len(tree)), *[-1] * added], parents, named and named + ["@"] * added
    )


def collapse_unary(tree: Tree) -> Tree:
    """Replaces each node that has one child, and no word, field or mark, with that child."""
    _require_plain(tree, "collapsed")
    children, parents = tree.children(), list(tree.parents)
    named = _named_relations(tree)
    kept, filled = [], _filled(tree) | _marked(tree)
    for node in sorted(range(len(tree)), key=lambda node: -tree.levels[node]):
        if len(children[node]) == 1 and node not in filled:
            parents[children[node][0]] = parents[node]
            if named:
                named[children[node][0]] = named[node]
        else:
            kept.append(node)
    kept.sort()
    index = {old: new for new, old in enumerate(kept)} | {-1: -1}
    relations = named and [named[node] for node in kept]
    return _rebuilt(tree, kept, [index[parents[node]] for node in kept], relations)


def chain(tree: Tree) -> Tree:
    """The words as a sequence: each is the child of the next, and the last is the root.

    A node that has a field counts as a word. The mark of a phrase goes to its words.

    >>> chain(Tree(["a", "b", ""], [2, 2, -1])).parents
    (1, -1)
    """
    kept = _filled(tree) or {*range(len(tree))}
    if not _marked(tree) <= kept:
        tree = tree.replace(about=[_words_of(tree, span, kept) or span for span in tree.about])
    words = sorted(kept | _marked(tree))
    return _rebuilt(tree, words, [*range(1, len(words)), -1], None)


def _words_of(tree: Tree, span: Sequence[int], words: set[int]) -> set[int]:
    """The `words` that are in a span, or below one of its other nodes."""
    children, below = tree.children(), [node for node in span if node not in words]
    seen = set(below)
    for node in below:
        below += [child for child in children[node] if child not in seen]
    return words.intersection([*span, *below])


def _merged(given: list[Value], is_summed: bool) -> Value:
    numbers = [value for value in given if isinstance(value, int | float)]
    if len(given) == 1 or len(numbers) < len(given):
        return given[0]
    return sum(numbers) if is_summed else sum(numbers) / len(numbers)


def contract_chains(tree: Tree, summed: Collection[str] = ("length", "dx", "dy", "dz")) -> Tree:
    """Makes one node of each unbranched chain, so that the root, forks, leaves and marks stay.

    The new field `chain_nodes` counts the nodes that each stands for. Numbers are added up in the
    `summed` fields, and averaged in the others. All else is that of the chain's lowest node.

    >>> contract_chains(Tree(parents=[-1, 0, 1], fields={"length": [None, 2, 3]})).fields
    {'length': (None, 5), 'chain_nodes': (1, 2)}
    """
    _require_plain(tree, "contracted")
    children, kept = tree.children(), {tree.root, *_marked(tree)}
    chains = {node: [node] for node in range(len(tree)) if len(children[node]) != 1 or node in kept}
    for nodes in chains.values():
        while (above := tree.parents[nodes[-1]]) >= 0 and above not in chains:
            nodes.append(above)
    index = {old: new for new, old in enumerate(chains)} | {-1: -1}
    tops, named = [nodes[-1] for nodes in chains.values()], _named_relations(tree)
    parents = [index[tree.parents[top]] for top in tops]
    columns = {**(tree.fields or NO_FIELDS).columns}
    columns.setdefault("chain_nodes", (1,) * len(tree))
    # Each node's chain, and its place in that from the bottom.
    places = {n: (index[low], at) for low, nodes in chains.items() for at, n in enumerate(nodes)}
    fields = {}
    for name, column in columns.items():
        given, along = given_in(column), defaultdict(list)
        for node in sorted(given, key=places.__getitem__):
            along[places[node][0]].append(given[node])
        is_summed = name in summed or name == "chain_nodes"
        merged = {at: field_value(name, _merged(own, is_summed)) for at, own in along.items()}
        fields[name] = column_of(merged, len(chains))
    bare = tree.replace(fields=None)
    contracted = _rebuilt(bare, list(chains), parents, named and [named[top] for top in tops])
    return contracted.replace(fields=Fields(fields))


def numbers_as_fields(tree: Tree) -> Tree:
    """Makes each number that `from_json` found under a key a field of that name, on a node `#`.

    Numbers under no key, or in an array that holds a string, are symbols, and stay words.

    >>> from tf_mtree import from_json
    >>> tree = numbers_as_fields(from_json({"cost": 1.5, "of": ["*", 2]}))
    >>> tree.tokens, tree.fields
    (('{}', '#', '[]', '*', '2'), {'cost': (None, 1.5, None, None, None)})
    """
    tags, parents, tokens = tree.tags or (), tree.parents, list(tree.tokens)
    if "number" not in tags:
        return tree
    formulas = {parents[node] for node, tag in enumerate(tags) if tag == "string"}
    keys: dict[int, str | None] = {}
    found: dict[str, dict[int, Value]] = {}
    for node, parent in enumerate(parents):  # `from_json` numbers the parents first.
        if parent >= 0 and tags[parent] == "object":
            keys[node] = tree.relations[node]
        elif parent not in formulas:
            keys[node] = keys.get(parent)
        key = keys.get(node)
        if key is not None and tags[node] == "number" and _FINITE.fullmatch(tokens[node]):
            key = key if key in found or len(found) < MOST_KEYS else "#"
            require_short_name(key)
            found.setdefault(key, {})[node] = field_value(key, json.loads(tokens[node]))
            tokens[node] = "#"
    if not found:
        return tree
    added = {key: column_of(values, len(tree)) for key, values in found.items()}
    return tree.replace(
        tokens=tokens, fields=Fields({**(tree.fields or NO_FIELDS).columns, **added})
    )


def drop_extra_edges(tree: Tree) -> Tree:
    """Makes a DAG a tree, by leaving each node its first parent only."""
    return tree.replace(extra_edges=())


def map_tokens(tree: Tree, function: Callable[[str], str]) -> Tree:
    """Applies `function`, such as `str.lower`, to every word."""
    return tree.replace(tokens=[token and function(token) for token in tree.tokens])


def tags_as_relations(tree: Tree) -> Tree:
    """Names each edge after its child's tag, so that a cell can tell phrase types apart."""
    if tree.tags is None:
        raise InputError("the tree has no tags. Read it from a file that has them.", tree.source)
    return tree.replace(relations=tree.tags)


def with_blank(tree: Tree, node: int) -> Tree:
    """Takes away a node's word, tag, fields and vectors. Its edges and its mark stay."""
    origins = [-1 if each == node else each for each in range(len(tree))]
    blanked = _rebuilt(tree.replace(about=None), origins, tree.parents, tree.relations)
    return blanked.replace(extra_edges=tree.extra_edges, about=tree.about)


def without_subtree(tree: Tree, top: int) -> Tree:
    """Removes a node that is not the root, and all below it. Relations stay as they are."""
    children, gone = tree.children(), [top]
    for node in gone:
        gone += children[node]
    kept = sorted(set(range(len(tree))).difference(gone))
    index = {old: new for new, old in enumerate(kept)} | {-1: -1}
    parents, relations = [index[tree.parents[n]] for n in kept], [tree.relations[n] for n in kept]
    rest = _rebuilt(tree, kept, parents, relations)
    edges = [
        (index[c], index[p], name) for c, p, name in tree.extra_edges if {c, p} <= index.keys()
    ]
    return rest.replace(extra_edges=edges) if edges else rest
