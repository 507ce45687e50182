"""Turns a batch's edges into an order of work for each core.

A *shard* is some whole trees, which one thread sweeps with no barrier. A *tile* is some nodes
of one shard and one level, which share their matrix products.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tf_mtree.engine.kernel.compiling import compiled, inlined

TILE = 192  # Wide enough for efficient products, and small enough to stay in the cache.
Int = np.int32


class Plan(NamedTuple):
    """The distinct nodes in running order: all leaves, then each shard's levels. All int32."""

    places: Any  # [given nodes] each one's place in this order
    origins: Any  # [nodes] a given node for each place
    rows: Any  # [nodes] each node's place in `used`
    used: Any  # The rows of the input table, those of inner nodes first.
    first_edge: Any  # [nodes + 1] where each node's edges start
    child: Any  # [edges]
    edge_rows: Any  # [edges]
    tiles: Any  # [tiles, 4] shard, start, the end of the nodes that have a parent, end
    counts: Any  # [4] shards, leaves, how many of `used` belong to inner nodes, and trees
    # Only for pooling: the trees of the given nodes, by place, and where each place's start.
    copy_trees: Any
    first_copy: Any


@compiled(allocates=True)
def _zeros(size: int) -> Any:
    return np.zeros(size, Int)


@compiled(allocates=True)
def group(keys: Any, count: int) -> tuple[Any, Any]:
    """A counting sort. The items with key k are `order[starts[k] : starts[k + 1]]`."""
    order, starts = _zeros(len(keys)), _zeros(count + 1)
    for key in keys:
        if not 0 <= key < count:
            raise ValueError("An index is out of range.")
        starts[key] += 1
    for key in range(count):
        starts[key + 1] += starts[key]
    for item in range(len(keys) - 1, -1, -1):
        starts[keys[item]] -= 1
        order[starts[keys[item]]] = item
    return order, starts


@inlined
def _scramble(key: Any) -> Any:
    """The finaliser of SplitMix64."""
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))


@compiled(allocates=True)
def _deal(tree: Any, sizes: Any, largest_first: Any, shards: int) -> Any:
    """Each node's shard: the next largest tree goes to the shard that has least so far."""
    loads, of_tree, of_node = _zeros(shards), _zeros(len(sizes)), _zeros(len(tree))
    for item in largest_first:
        least = 0
        for shard in range(shards):
            least = shard if loads[shard] < loads[least] else least
        of_tree[item] = least
        loads[least] += sizes[item]
    for node in range(len(tree)):
        of_node[node] = of_tree[tree[node]]
    return of_node


@compiled(allocates=True)
def _merge(rows: Any, child: Any, parent: Any, edge_rows: Any, shard: Any, share: bool) -> Any:
    """Returns each node's height, and the node that stands for its subtree in its shard.

    As in the loop, a 64-bit hash of the row and the (edge row, child) pairs decides.
    """
    size = len(rows)
    upward, first_up = group(child, size)
    _, first_down = group(parent, size)
    waiting, ready, heights, same = _zeros(size), _zeros(size), _zeros(size), _zeros(size)
    keys, room, count = np.zeros(size, np.uint64), 2, 0
    while room < 2 * size:
        room *= 2
    slots = _zeros(room)  # A node plus 1.
    for node in range(size):
        waiting[node] = first_down[node + 1] - first_down[node]
        ready[count] = node
        count += waiting[node] == 0
    for done in range(size):
        if done == count:
            raise ValueError("A tree has a cycle.")
        node = same[ready[done]] = ready[done]
        own = np.uint64(rows[node] + 1) << np.uint64(32) | np.uint64(shard[node])
        key = keys[node] = _scramble(keys[node] + _scramble(own))
        if share:
            slot = np.int64(key >> np.uint64(1)) & (room - 1)
            while slots[slot] and keys[slots[slot] - 1] != key:
                slot = (slot + 1) & (room - 1)
            slots[slot] = slots[slot] or node + 1
            twin = slots[slot] - 1
            # So that even a false match cannot put a child after its parent or on another core.
            if heights[twin] == heights[node] and shard[twin] == shard[node]:
                same[node] = twin
        for at in range(first_up[node], first_up[node + 1]):
            above = parent[upward[at]]
            keys[above] += _scramble(key + np.uint64(edge_rows[upward[at]] + 1))
            heights[above] = max(heights[above], heights[node] + 1)
            waiting[above] -= 1
            if not waiting[above]:
                ready[count] = above
                count += 1
    return heights, same


@compiled(allocates=True)
def _arrange(heights: Any, same: Any, child: Any, parent: Any, shard: Any, shards: int) -> Any:
    """Returns `places`, `origins`, the tiles end to end, and the number of leaves."""
    size = len(same)
    first_level, has_parent = _zeros(shards + 1), _zeros(size)
    for node in range(size):
        first_level[shard[node] + 1] = max(first_level[shard[node] + 1], heights[node])
    first_level[0] = shards
    for index in range(shards):
        first_level[index + 1] += first_level[index]
    for edge in range(len(child)):
        has_parent[same[child[edge]]] = 1
    # Each level has two keys, so that roots come last. Copies share one key after them all.
    # Nothing waits for a root, so a shard's inner ones all run together, on its top level.
    levels, keys = first_level[shards], _zeros(size)
    for node in range(size):
        level = first_level[shard[node]] + heights[node] - 1
        level = level if has_parent[node] else first_level[shard[node] + 1] - 1
        level = level if heights[node] else shard[node]
        keys[node] = 2 * level + 1 - has_parent[node] if same[node] == node else 2 * levels
    order, starts = group(keys, 2 * levels + 1)
    places, tiles, count = _zeros(size), _zeros(4 * (levels + size // TILE)), 0
    for place in range(size):
        node = order[place]
        places[node] = place if same[node] == node else places[same[node]]
    for level in range(levels):
        for start in range(starts[2 * level], starts[2 * level + 2], TILE):
            end = min(start + TILE, starts[2 * level + 2])
            tiles[count], tiles[count + 1], tiles[count + 3] = shard[order[start]], start, end
            tiles[count + 2] = max(start, min(end, starts[2 * level + 1]))
            count += 4
    return places, order[: starts[2 * levels]], tiles[:count], starts[2 * shards]


@compiled(allocates=True)
def _number_rows(rows: Any, origins: Any, leaves: int, table_rows: int) -> Any:
    """Returns `rows`, `used`, and how many of those belong to inner nodes."""
    size, count, of_inner = len(origins), 0, 0
    numbers, new_rows, used = _zeros(table_rows), _zeros(size), _zeros(size)
    for step in range(size):
        place = step + leaves if step + leaves < size else step + leaves - size
        row = rows[origins[place]]
        if not numbers[row]:
            used[count] = row
            count += 1
            numbers[row] = count
        new_rows[place] = numbers[row] - 1
        of_inner = count if place >= leaves else of_inner
    return new_rows, used[:count], of_inner


@compiled(allocates=True)
def _sort_edges(child: Any, parent: Any, edge_rows: Any, places: Any, origins: Any) -> Any:
    """Returns `first_edge`, `child` and `edge_rows`, without the edges into copies."""
    size, keys = len(origins), _zeros(len(parent))
    for edge in range(len(parent)):
        place = places[parent[edge]]
        keys[edge] = place if origins[place] == parent[edge] else size
    order, starts = group(keys, size + 1)
    new_child, new_rows = _zeros(np.int64(starts[size])), _zeros(np.int64(starts[size]))
    for at in range(starts[size]):
        new_child[at], new_rows[at] = places[child[order[at]]], edge_rows[order[at]]
    return starts[: size + 1], new_child, new_rows


@compiled(allocates=True)
def first_equal_rows(bits: Any) -> Any:
    """For each row of an int32 matrix, the first row that equals it."""
    room = 2
    while room < 2 * len(bits):
        room *= 2
    slots, first = _zeros(room), _zeros(len(bits))  # A slot holds a row plus 1.
    for row in range(len(bits)):
        total = np.uint64(0)
        for column in range(bits.shape[1]):
            number = np.uint32(bits[row, column])
            total += np.uint64(number ^ (number >> 16)) * np.uint32((2 * column + 1) * 0x9E3779B1)
        slot = np.int64(_scramble(total) >> np.uint64(1)) & (room - 1)
        first[row] = row
        for _ in range(8):  # A row that is not found soon is only computed again.
            other, differs = slots[slot] - 1, 0
            if other < 0:
                slots[slot] = row + 1
                break
            for column in range(bits.shape[1]):
                differs |= bits[row, column] ^ bits[other, column]
            if not differs:
                first[row] = other
                break
            slot = (slot + 1) & (room - 1)
    return first


@compiled()
def _within(indices: Any, limit: int) -> bool:
    inside = True
    for at in range(len(indices)):
        inside &= 0 <= indices[at] < limit
    return inside


@compiled()
def _stay_inside(tree: Any, child: Any, parent: Any) -> bool:
    inside = True
    for edge in range(len(child)):
        inside &= tree[child[edge]] == tree[parent[edge]]
    return inside


def make_plan(
    tree: Any,
    rows: Any,
    child: Any,
    parent: Any,
    edge_rows: Any,
    table_sizes: tuple[int, int],
    share: bool,
    most_shards: int,
    pools: bool = False,
) -> Plan:
    """Checks every index again, since compiled code would read past an array without a word.

    Args:
        tree: Each node's tree.
        rows: Each node's row in the input table.
        child: Where each edge starts.
        parent: Where it ends.
        edge_rows: Its row in the edge table.
        table_sizes: The rows that the two tables have.
        share: Whether identical subtrees are computed once.
        most_shards: How many threads the batch is worth.
        pools: Whether the sweep will take each tree's maximum.
    """
    size, sizes = len(tree), np.bincount(tree)
    fits = len(rows) == size and len(child) == len(parent) == len(edge_rows)
    limits = zip((child, parent, rows, edge_rows), (size, size, *table_sizes), strict=True)
    if not (fits and all(_within(*each) for each in limits) and _stay_inside(tree, child, parent)):
        raise ValueError("An index is out of range.")
    unit, trees = tree, len(sizes)
    if share and len(sizes) % 2 == 0 and len(sizes) >= 8 * most_shards:
        # After `JoinPair` the sides of a pair are half a batch apart, and have much in common.
        half = len(sizes) // 2
        unit, sizes = tree % Int(half), sizes[:half] + sizes[half:]
    shards = max(1, min(most_shards, len(sizes)))
    shard = _deal(unit, sizes, np.argsort(-sizes, kind="stable"), shards)
    heights, same = _merge(rows, child, parent, edge_rows, shard, share)
    places, origins, tiles, leaves = _arrange(heights, same, child, parent, shard, shards)
    rows, used, of_inner = _number_rows(rows, origins, leaves, table_sizes[0])
    first_edge, child, edge_rows = _sort_edges(child, parent, edge_rows, places, origins)
    tiles, counts = tiles.reshape(-1, 4), np.array([shards, leaves, of_inner, trees], Int)
    order, first_copy = group(places, len(rows)) if pools else group(places[:0], 0)
    copies = (tree[order], first_copy)
    return Plan(places, origins, rows, used, first_edge, child, edge_rows, tiles, counts, *copies)


def packed(plans: Sequence[Plan]) -> Any:
    """Returns some plans as one vector: how many arrays they have, their sizes, and the arrays."""
    arrays = [array.ravel() for plan in plans for array in plan]
    return np.concatenate([np.array([len(arrays), *map(len, arrays)], Int), *arrays])


def unpacked(vector: Any) -> list[Plan]:
    """The reverse of `packed`."""
    count, fields = int(vector[0]), len(Plan._fields)
    ends = itertools.accumulate(vector[1 : 1 + count].tolist(), initial=1 + count)
    arrays = [vector[start:end] for start, end in itertools.pairwise(ends)]
    plans = (Plan(*arrays[first : first + fields]) for first in range(0, count, fields))
    return [plan._replace(tiles=plan.tiles.reshape(-1, 4)) for plan in plans]
