"""Walks nested objects into parent pointers, without recursion."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

from tf_mtree.errors import InputError
from tf_mtree.trees.structure import MAX_NODES, Edge

# A child, after the name of the edge that leads to it.
Branch = tuple[str, Any]


class Flat(NamedTuple):
    """Nodes, parents first, with their edges as `Tree` takes them."""

    nodes: list[Any]
    parents: list[int]
    relations: list[str]
    extra_edges: list[Edge]


def flatten(
    root: Any,
    describe: Callable[[Any], tuple[Any, Iterable[Branch]]],
    identity: Callable[[Any], Hashable | None] = lambda _: None,
) -> Flat:
    """Numbers the objects under `root`, depth first.

    Args:
        root: The top object.
        describe: Gives what to keep of an object, and its branches in order.
        identity: Objects with the same identity are one node. `None` is never shared.
    """
    nodes, parents, relations, extra_edges = flat = Flat([], [], [], [])
    seen: dict[Hashable, tuple[int, Any]] = {}  # Holds each object, lest its `id` be used again.
    path = [(-1, iter([("root", root)]))]
    while path:
        parent, branches = path[-1]
        for relation, item in branches:
            index = len(nodes)
            if index + len(extra_edges) == MAX_NODES:
                raise InputError(
                    f"the objects nest to over {MAX_NODES:,} nodes, the limit. Split them, "
                    "and check that no child leads back to an ancestor."
                )
            if (key := identity(item)) is not None:
                if key in seen:
                    extra_edges.append((seen[key][0], parent, relation))
                    continue
                seen[key] = index, item
            node, below = describe(item)
            nodes.append(node)
            parents.append(parent)
            relations.append(relation)
            if below:
                path.append((index, iter(below)))
                break
        else:
            path.pop()
    return flat


def renumbered(flat: Flat, order: list[int]) -> Flat:
    """Keeps the nodes in `order`, which has every ancestor of each, and numbers them so."""
    index = {old: new for new, old in enumerate(order)} | {-1: -1}
    return Flat(
        [flat.nodes[old] for old in order],
        [index[flat.parents[old]] for old in order],
        [flat.relations[old] for old in order],
        [(index[c], index[p], name) for c, p, name in flat.extra_edges if c in index],
    )
