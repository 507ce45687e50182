"""SWC, in which a neuron is a point on each line: `id type x y z radius parent`."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from tf_mtree.errors import InputError
from tf_mtree.formats.entries import Entry, attempt, join_roots, too_many_nodes
from tf_mtree.formats.options import FileOptions
from tf_mtree.formats.source import Line
from tf_mtree.trees.fields import by_name
from tf_mtree.trees.node_rows import cycle_error, linked
from tf_mtree.trees.structure import MAX_NODES, NodeError
from tf_mtree.trees.tree import Tree

# As names, since a model would take the codes for amounts.
_TYPES = {0: "undefined", 1: "soma", 2: "axon", 3: "basal", 4: "apical"}
_DIGITS = 9  # A difference of two decimals ends in noise.
POSITION, STEP = ("x", "y", "z"), ("dx", "dy", "dz")


def _point(text: str, place: str) -> list[float]:
    cells = text.split()
    try:
        point = [float(cell) for cell in (cells if len(cells) >= 7 else text.split(","))[:7]]
        name, kind, *sizes, parent = point
        is_whole = all(number.is_integer() for number in (name, kind, parent))
        if len(point) == 7 and is_whole and all(map(math.isfinite, sizes[:3])):
            return point
    except ValueError:
        pass
    cause = f"expected the numbers `id type x y z radius parent`, not {text.strip()[:60]!r}."
    raise InputError(f"{cause} Mend the line, or start it with #.", place)


def swc_tree(lines: Iterable[Line], options: FileOptions) -> Tree:
    """A point's fields are its type, its radius, its position and its step from its parent."""
    name, places, points = options.name, list[str](), list[list[float]]()
    for number, line in lines:
        if (text := line.partition("#")[0]).strip():
            places.append(f"{name}:{number}")
            points.append(_point(text, places[-1]))
            if len(points) > MAX_NODES:
                raise too_many_nodes(places[-1])
    if not points:
        raise InputError("the neuron has no points. Give it some.")
    ids, above = ([str(int(point[column])) for point in points] for column in (0, 6))
    parents = linked(ids, above, places.__getitem__, "the neuron")
    records: list[dict[str, Any]] = []
    for point, parent in zip(points, parents, strict=True):
        kind = int(point[1])
        records.append({"type": _TYPES.get(kind, f"custom{kind}"), "radius": point[5]})
        if options.positions:
            records[-1].update(zip(POSITION, point[2:5], strict=True))
        if parent >= 0:
            step = [point[axis] - points[parent][axis] for axis in (2, 3, 4)]
            sizes = (round(size, _DIGITS) for size in (math.hypot(*step), *step))
            records[-1].update(zip(("length", *STEP), sizes, strict=True))
    join_roots(parents, (records, {}))
    try:
        relations = ["child"] * len(parents)
        return Tree(None, parents, relations, fields={**by_name(records)}, source=f"{name}:1")
    except NodeError as error:
        raise cycle_error(ids[error.node], places[error.node]) from None


def read_swc(lines: Iterable[Line], options: FileOptions) -> Iterator[Entry]:
    """Yields the file's one neuron."""
    yield attempt(f"{options.name}:1", swc_tree, lines, options)
