"""Groups of near-duplicates, ranked by how much they repeat."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf_mtree.retrieval.changes import Change
from tf_mtree.retrieval.exact import Exact
from tf_mtree.retrieval.library import Library
from tf_mtree.retrieval.neighbours import SearchOptions, search_in_blocks
from tf_mtree.retrieval.nesting import Containment, holders

log = logging.getLogger(__name__)

SMALLEST_CODE = 60  # The nodes of about 7 lines of Go. Smaller functions are alike by convention.

Link = tuple[float, int, int]  # A score, and the rows of the two trees that have it.


class Group(NamedTuple):
    """Trees that links join, directly or through one another."""

    repeated: float  # Each link that joins two parts adds its smaller tree's nodes times its score.
    scores: dict[int, float]  # Each member's row, with its best score with another member.


def grouped(links: Sequence[Link], nodes: np.ndarray, depths: np.ndarray) -> list[Group]:
    """Joins linked trees, the best links first, and puts the groups that repeat most first.

    Two trees are not joined if those that hold them are, since that would count them twice.
    """
    from scipy.cluster.hierarchy import DisjointSet

    sets, around, used = DisjointSet(row for _, *rows in links for row in rows), holders(depths), []
    for score, a, b in sorted(links, key=lambda x: (depths[x[1]] + depths[x[2]], -x[0], x[1:])):
        outer = itertools.product((a, *around[a]), (b, *around[b]))
        if not any(x != y and x in sets and y in sets and sets.connected(x, y) for x, y in outer):
            sets.merge(a, b)
            used.append((score, a, b))
    repeated: dict[int, float] = defaultdict(float)
    scores: dict[int, dict[int, float]] = defaultdict(dict)
    for score, a, b in sorted(used):
        repeated[sets[a]] += score * min(nodes[a], nodes[b])
        scores[sets[a]] |= {a: score, b: score}
    groups = [Group(repeated[key], dict(sorted(scores[key].items()))) for key in scores]
    return sorted(groups, key=lambda group: (-group.repeated, min(group.scores)))


def _links(
    exact: Exact, queries: Library, rows: np.ndarray, options: SearchOptions, offset: int = 0
) -> Iterator[Link]:
    """Links the queries at `rows` to their near-duplicates, whose rows count from `offset`."""
    if not len(exact.rows) or not len(rows):
        return
    for own, found in search_in_blocks(exact, queries, rows, options.top, options.approximate):
        at = np.nonzero(found.scores >= options.least_of_duplicate)
        columns = found.scores[at], own[at[0]], found.rows[at] + offset
        yield from zip(*(column.tolist() for column in columns), strict=True)


def _places(library: Library, groups: Sequence[Group], offset: int = 0) -> dict[int, Any]:
    """The places of the members that are in a library whose rows count from `offset`."""
    rows = np.array([row for group in groups for row in group.scores], int) - offset
    places = library.places(rows[(rows >= 0) & (rows < len(library))])
    return {row + offset: place for row, place in places.items()}


def _reported(
    groups: Sequence[Group], places: dict[int, Any], searched: str, options: SearchOptions
) -> list[dict[str, Any]]:
    log.info(
        f"Groups that score at least {options.least_of_duplicate:g}: {len(groups):,}. "
        f"{searched} with at least {options.min_nodes:,} node{'s' * (options.min_nodes > 1)}."
    )
    return [
        {
            "repeated": round(group.repeated),
            "members": [places[row] | {"score": score} for row, score in group.scores.items()],
        }
        for group in groups
    ]


def groups_within(library: Library, options: SearchOptions) -> list[dict[str, Any]]:
    """The groups of near-duplicates among a library's trees."""
    rows = np.flatnonzero(library.nodes >= options.min_nodes)
    exact = Exact(library, rows, Containment(library.depths))
    groups = grouped([*_links(exact, library, rows, options)], library.nodes, library.depths)
    searched = f"Searched the {len(rows):,} of {len(library):,} trees"
    return _reported(groups, _places(library, groups), searched, options)


def groups_of_change(change: Change, options: SearchOptions) -> list[dict[str, Any]]:
    """The groups that hold a changed tree, among those and what is still valid of the library."""
    changed, library, offset = change.changed, change.library, len(change.changed)
    is_new, is_large = change.is_new(options.least_of_duplicate), changed.nodes >= options.min_nodes
    rows = np.flatnonzero(is_large & is_new if options.only_new else is_large)
    own = Exact(changed, np.flatnonzero(is_large), Containment(changed.depths))
    rest = Exact(
        library, np.flatnonzero(~change.is_outdated & (library.nodes >= options.min_nodes))
    )
    links = [*_links(own, changed, rows, options), *_links(rest, changed, rows, options, offset)]
    nodes, depths = np.concatenate([(x.nodes, x.depths) for x in (changed, library)], axis=1)
    groups = grouped(links, nodes, depths)
    places = {
        row: place | {"new": bool(row < offset and is_new[row])}
        for row, place in (_places(changed, groups) | _places(library, groups, offset)).items()
    }
    searched = f"Searched for the {len(rows):,} of {offset:,} trees"
    return _reported(groups, places, searched + " that are new and" * options.only_new, options)
