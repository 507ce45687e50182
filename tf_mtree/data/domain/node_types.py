"""Finds which fields each type of node has in training, and the ranges of its numbers."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from tf_mtree.data.domain.traits import ANY, Traits
from tf_mtree.formats.options import CATEGORY
from tf_mtree.trees.tree import Example, trees_of

# Fewer groups than these often have a narrow range, or all have a field, by chance.
_LEAST_FOR_RANGE, _LEAST_FOR_REQUIRED = 10, 20
_MOST_TYPES, _MOST_FIELDS, _LONGEST_TYPE = 50, 50, 100
_MOST_CANDIDATES, _MOST_SAMPLED_NODES = 8, 4000

Ranges = Mapping[str, Mapping[str, Sequence[float]]]
Required = Mapping[str, Mapping[str, Sequence[str]]]


def group_key(example: Example, position: int) -> Any:
    """What the examples of one group share. One without a group is alone in its own."""
    return (position,) if example.group is None else example.group


class NodeTypes:
    """Collects what the nodes of each type have. A node's type is its value of `field`."""

    def __init__(self, field: str) -> None:
        self.field = field
        self._always: dict[tuple[str, str], set[str]] = {}  # By place and type.
        self._nodes: Counter[tuple[str, str]] = Counter()
        self._ranges: dict[tuple[str, str], tuple[float, float]] = {}  # By type and field.
        self._groups: dict[tuple[str, ...], set[Any]] = defaultdict(set)

    def add(self, traits: Traits, group: Any) -> None:
        """Takes in one tree."""
        self.add_fields(traits, group, types := traits.types(self.field))
        for key, (least, greatest) in traits.ranges(types).items():
            low, high = self._ranges.get(key, (least, greatest))
            self._ranges[key] = (min(low, least), max(high, greatest))
            if len(groups := self._groups["range", *key]) < _LEAST_FOR_RANGE:
                groups.add(group)

    def add_fields(self, traits: Traits, group: Any, types: list[str]) -> None:
        """Takes in which fields a tree's nodes have, but not their numbers."""
        for key, nodes in traits.places(types).items():
            names = self._always.get(key, traits.values)
            self._always[key] = {name for name in names if traits.all_have(nodes, name)}
            self._nodes[key] += len(nodes)
            if len(groups := self._groups[key]) < _LEAST_FOR_REQUIRED:
                groups.add(group)

    def _common(self) -> list[tuple[str, str]]:
        common = self._nodes.most_common(2 * _MOST_TYPES)
        return [key for key, _ in common if len(key[1]) <= _LONGEST_TYPE]

    def required(self) -> Required:
        """By place and type, the fields that all such nodes had, and not just any node there."""
        found: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for place, own in self._common():
            given = () if own == ANY else {self.field, *self._always[place, ANY]}
            names = sorted(self._always[place, own].difference(given))
            if names and len(self._groups[place, own]) == _LEAST_FOR_REQUIRED:
                found[place][own] = names[:_MOST_FIELDS]
        return dict(found)

    def still_required(self, earlier: Required) -> Required:
        """Those of the fields that `earlier` data always had, which no such node lacks here."""
        return {
            place: {
                own: [name for name in names if name in self._always.get((place, own), names)]
                for own, names in by_type.items()
            }
            for place, by_type in earlier.items()
        }

    def count_required(self) -> int:
        """How many of the nodes' values are of fields that such a node always had."""
        lists = ((p, *item) for p, by_type in self.required().items() for item in by_type.items())
        return sum(self._nodes[place, own] * len(names) for place, own, names in lists)

    def ranges(self, earlier: Ranges) -> Ranges:
        """By type and field, the least and the greatest number, here or in `earlier` data."""
        found = {own: dict(by_field) for own, by_field in earlier.items()}
        common = {own for _, own in self._common()}
        for (own, name), ends in self._ranges.items():
            before = found.get(own, {}).get(name, ())
            has_room = own in common and len(found.get(own, ())) < _MOST_FIELDS
            is_sure = len(self._groups["range", own, name]) == _LEAST_FOR_RANGE
            if own == ANY or before or (has_room and is_sure and not earlier):
                found.setdefault(own, {})[name] = [min(*ends, *before), max(*ends, *before)]
        return found


def find_type_field(examples: Sequence[Example], fields: Mapping[str, str]) -> str:
    """The category field that best tells which other fields a node has; `""` if there is none."""
    if CATEGORY not in fields.values():
        return ""
    nodes = sum(len(tree) for example in examples for tree in trees_of(example))
    step = max(1, min(nodes // _MOST_SAMPLED_NODES, len(examples) // (2 * _LEAST_FOR_REQUIRED)))
    placed = list(enumerate(examples))[::step]
    trees = [(Traits(t, fields), group_key(e, at)) for at, e in placed for t in trees_of(e)]
    counts: Counter[str] = Counter()
    for traits, _ in trees:
        counts.update({n: len(own) for n, own in traits.values.items() if fields[n] == CATEGORY})
    candidates = [NodeTypes(name) for name, _ in counts.most_common(_MOST_CANDIDATES)]
    for each in candidates if candidates[1:] else ():
        for traits, group in trees:
            each.add_fields(traits, group, traits.types(each.field))
    return max(candidates, key=NodeTypes.count_required, default=NodeTypes("")).field
