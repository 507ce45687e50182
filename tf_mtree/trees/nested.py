"""Walks nested objects into parent pointers, without recursion."""

from collections.abc import Callable, Iterable
from typing import Any

from tf_mtree.errors import InputError

_END = object()


def flatten_nested(
    root: Any, children: Callable[[Any], Iterable[Any]], limit: int
) -> tuple[list[Any], list[int]]:
    """Returns the objects under `root`, parents first, and each one's parent."""
    objects, parents = [root], [-1]
    path = [(0, iter(children(root)))]
    while path:
        parent, remaining = path[-1]
        child = next(remaining, _END)
        if child is _END:
            path.pop()
            continue
        if len(objects) == limit:
            raise InputError(
                f"the objects nest to over {limit:,} nodes, the limit. "
                "Check that `children` never leads back to an ancestor."
            )
        path.append((len(objects), iter(children(child))))
        objects.append(child)
        parents.append(parent)
    return objects, parents
