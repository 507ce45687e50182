"""Lists of nodes that name their children by index, as the py150 and js150 corpora do."""

from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.trees.nested import flatten
from tf_mtree.trees.tree import Tree

_TOKENS, _TAGS = ("value", "token", "text", "name"), ("type", "kind", "label")


def _nodes(value: list[Any]) -> dict[Any, dict[str, Any]]:
    """The nodes by what their parents call them. js150 ends each list with a 0."""
    nodes = value[:-1] if value[-1] == 0 else value
    if not all(isinstance(node, dict) for node in nodes):
        return {}
    has_ids = all(type(node.get("id")) is int for node in nodes)
    return {node["id"] if has_ids else place: node for place, node in enumerate(nodes)}


def _root(nodes: dict[Any, dict[str, Any]]) -> Any:
    """The one node that is no child, if each of the others is a child once."""
    children = [child for node in nodes.values() for child in node.get("children") or ()]
    roots = nodes.keys() - set(children)
    return roots.pop() if len(roots) == 1 == len(nodes) - len(children) else None


def is_indexed(value: Any, strictly: bool = False) -> bool:
    """Whether a value is such a list; `strictly`, one whose indices fit."""
    if not isinstance(value, list) or not value or not isinstance(value[0], dict):
        return False
    lists = [node.get("children") or [] for node in _nodes(value).values()]
    if not any(lists) or not all(isinstance(children, list) for children in lists):
        return False
    if not all(type(child) is int for children in lists for child in children):
        return False
    return not strictly or _root(_nodes(value)) is not None


def from_indexed(value: list[Any]) -> Tree:
    """A node's token is its value, or else its type, which is also its tag."""
    nodes = _nodes(value)
    advice = "Make each node but the root the child of one other, by its index."
    if (root := _root(nodes)) is None:
        raise InputError(f"the nodes' `children` make no tree. {advice}")

    def describe(index: int) -> tuple[tuple[str, str], list[tuple[str, int]]]:
        node = nodes[index]
        names = [str(node[key]) for key in (*_TOKENS, *_TAGS) if node.get(key) not in (None, "")]
        if not names:
            raise InputError(f"node {index} has no name. Give it a `type` or a `value`.")
        tag = next((str(node[key]) for key in _TAGS if key in node), "")
        return (names[0], tag), [("", child) for child in node.get("children") or ()]

    flat = flatten(root, describe)
    if len(flat.nodes) != len(nodes):
        raise InputError(f"the nodes' `children` have a cycle. {advice}")
    tokens, tags = zip(*flat.nodes, strict=True)
    return Tree(tokens, flat.parents, tags=tags if any(tags) else None)
