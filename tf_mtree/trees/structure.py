"""Checks and orders on parent pointers. Nothing here recurses, and all of it is linear."""

from collections.abc import Sequence

from tf_mtree.errors import InputError

MAX_NODES = 1_000_000

Edge = tuple[int, int, str]


class NodeError(InputError):
    """A fault at one node. `cause` has a `{}` for each of `indices`, of which that is the first."""

    def __init__(self, cause: str, *indices: int) -> None:
        self._template, self._indices = cause, indices
        self.node = indices[0]
        super().__init__(self.counted_from(0))

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return type(self), (self._template, *self._indices)

    def counted_from(self, first: int) -> str:
        """The cause, for a file format whose first node is `first`."""
        return self._template.format(*(index + first for index in self._indices))


def check_parents(parents: Sequence[int]) -> None:
    """Refuses pointers that leave the tree, and any number of roots but one."""
    size = len(parents)
    if min(parents) < -1 or max(parents) >= size:
        node = next(i for i, parent in enumerate(parents) if not -1 <= parent < size)
        cause = "node {} has parent {}, which is out of range. Use {} to {}, or {} for the root."
        raise NodeError(cause, node, parents[node], 0, size - 1, -1)
    roots = parents.count(-1)
    if roots == 0:
        cause = "the tree has no root, so it has a cycle. Give exactly one node the parent {1}."
        raise NodeError(cause, 0, -1)
    if roots > 1:
        first = parents.index(-1)
        cause = "the tree has several roots: nodes {1} and {0}. Give all but one a parent."
        raise NodeError(cause, parents.index(-1, first + 1), first)


def node_levels(parents: Sequence[int], extra_edges: Sequence[Edge] = ()) -> list[int]:
    """Returns each node's height: 0 for a leaf, else one more than its highest child."""
    size = len(parents)
    waiting = [0] * (size + 1)  # The spare last slot takes the root's -1.
    for parent in parents:
        waiting[parent] += 1
    others: dict[int, list[int]] = {}
    for child, parent, _ in extra_edges:
        waiting[parent] += 1
        others.setdefault(child, []).append(parent)
    levels = [0] * size
    ready = [node for node in range(size) if not waiting[node]]
    for node in ready:
        above = levels[node] + 1
        for parent in (parents[node], *others[node]) if node in others else (parents[node],):
            if parent >= 0:
                if levels[parent] < above:
                    levels[parent] = above
                waiting[parent] -= 1
                if not waiting[parent]:
                    ready.append(parent)
    if len(ready) < size:
        node = _node_on_cycle(parents, extra_edges, waiting)
        raise NodeError(
            "node {} is its own ancestor (a cycle). Change a parent on that path.", node
        )
    return levels


def _node_on_cycle(parents: Sequence[int], extra_edges: Sequence[Edge], waiting: list[int]) -> int:
    # Every unfinished node has an unfinished child, so walking down must come round.
    edges = [*enumerate(parents), *((child, parent) for child, parent, _ in extra_edges)]
    below = {parent: child for child, parent in edges if parent >= 0 and waiting[child]}
    node, seen = min(below), set()
    while node not in seen:
        seen.add(node)
        node = below[node]
    return node


def ordered_children(parents: Sequence[int]) -> list[list[int]]:
    """Returns each node's children, ordered by the lowest node index in their subtrees."""
    children: list[list[int]] = [[] for _ in parents]
    placed = [False] * len(parents)
    for node in range(len(parents)):
        # Climbing from each node in turn reaches every subtree first from its lowest index.
        while not placed[node] and (parent := parents[node]) >= 0:
            placed[node] = True
            children[parent].append(node)
            node = parent
    return children


def sibling_positions(parents: Sequence[int]) -> list[int]:
    """Returns each node's place among its siblings; the root's is 0."""
    positions = [0] * len(parents)
    for siblings in ordered_children(parents):
        for position, node in enumerate(siblings):
            positions[node] = position
    return positions
