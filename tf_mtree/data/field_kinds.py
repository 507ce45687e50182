"""Finds from the training data how each field is to be read."""

import dataclasses
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tf_mtree.data.field_text import number_in, spaced, value_text, words_in
from tf_mtree.formats.options import CATEGORY, ID, NUMBER, TEXT
from tf_mtree.trees.fields import Value, is_dropped
from tf_mtree.trees.tree import Example, trees_of

BINS = 16
_MOST_TERMS = 30_000  # Of one field.
_LEAST_FOR_ID = 20  # Fewer values are often all different by chance.
ID_NAME = re.compile(r"(?:^|[^a-zA-Z])(?i:(?:uu|gu)?id)$|[a-z]I[dD]$")
_NODE_ID_NAME = re.compile(r"(?i)(?:node.?)?id")
_MOST_NAMED = 40

# A tree's fields, and a key that it shares with the trees of its group.
Sample = tuple[Mapping[str, Sequence[Value]], Any]


@dataclasses.dataclass(frozen=True)
class FieldKind:
    """How one field is read.

    Attributes:
        name: The field's.
        kind: `"number"`, `"category"`, `"text"`, or `"id"` for one that is left out.
        values: The strings that have a vector of their own.
        words: Of a text, likewise.
        unit: A number `x` is read as `asinh(x / unit)`, which is its logarithm unless it is near 0.
        mean: Of the numbers as they are read.
        deviation: Likewise.
        edges: Their quantiles.
        bounds: The least and the greatest number, if one beyond them is to be read as they are.
            Those of all nodes are under `""`, and those of a type of node under `name<TAB>value`.
        trend: What the score is a line in beyond the bounds, as `field_trends` names it, or `""`.
        slope: That line's.
    """

    name: str
    kind: str
    values: Sequence[str] = ()
    words: Sequence[str] = ()
    unit: float = 1.0
    mean: float = 0.0
    deviation: float = 0.0
    edges: Sequence[float] = ()
    bounds: Mapping[str, Sequence[float]] = dataclasses.field(default_factory=dict)
    trend: str = ""
    slope: float = 0.0


def samples_of(examples: Iterable[Example]) -> Iterator[Sample]:
    """Yields each tree's fields with its group, as `find_kinds` takes them."""
    for position, example in enumerate(examples):
        key = (position,) if example.group is None else example.group
        yield from ((tree.fields or {}, key) for tree in trees_of(example))


class _Column:
    """One field's values in all trees."""

    def __init__(self) -> None:
        self.counts: Counter[Value] = Counter()
        self.groups: dict[Value, set[int]] = defaultdict(set)
        self.trees = self.uniform_trees = self.varied_trees = 0

    def add(self, values: Sequence[Value], group: int) -> None:
        if not (given := [value for value in values if value is not None and value != ""]):
            return
        self.counts.update(given)
        for value in (distinct := set(given)):
            self.groups[value].add(group)
        self.trees += 1
        self.uniform_trees += len(distinct) == 1
        self.varied_trees += len(distinct) == len(given)

    def is_unique(self) -> bool:
        """Whether hardly any value is on two nodes or, with one value to a tree, in two groups."""
        if self.uniform_trees == self.trees:
            pairs = sum(map(len, self.groups.values()))
            groups = len(set().union(*self.groups.values()))
            return len(self.counts) >= 0.95 * max(pairs, groups)
        return len(self.counts) >= 0.95 * self.counts.total()

    def is_named_id(self, name: str) -> bool:
        """Whether it is called an id and is one, if only within each tree."""
        if _NODE_ID_NAME.fullmatch(name) and self.uniform_trees < self.varied_trees == self.trees:
            return True
        # A `part_id` that comes back in other trees says what the node is.
        return bool(ID_NAME.search(name)) and self.is_unique()


def find_kinds(
    samples: Iterable[Sample],
    keep: tuple[str, ...] = (),
    kinds: Mapping[str, str] | None = None,
    no_numbers: Collection[str] = (),
) -> list[FieldKind]:
    """Finds each field's kind, vocabulary and scale, in the order of the fields' names.

    Args:
        samples: The training trees.
        keep: Patterns of the fields that are never ids.
        kinds: Those that are already known, by name.
        no_numbers: The fields whose strings are no numbers, even if they look like them.
    """
    kinds = {spaced(name): kind for name, kind in (kinds or {}).items()}
    columns: dict[str, _Column] = defaultdict(_Column)
    groups: dict[Any, int] = {}
    for fields, key in samples:
        group = groups.setdefault(key, len(groups))
        for name, values in fields.items():
            columns[spaced(name)].add(values, group)
    # A vector for a string that only one or two groups have could only learn those by heart.
    least = min(3, 1 + len(groups) // 50)
    return [
        _kind(name, column, least, is_dropped(name, keep), kinds.get(name), name in no_numbers)
        for name, column in sorted(columns.items())
        if column.trees
    ]


def _kind(
    name: str, column: _Column, least: int, kept: bool, kind: str | None, is_no_number: bool
) -> FieldKind:
    numbers = {value: x for value in column.counts if (x := number_in(value)) is not None}
    is_number = 2 * sum(map(column.counts.__getitem__, numbers)) > column.counts.total()
    is_number = bool(numbers) and kind == NUMBER if kind else is_number and not is_no_number
    kept = kept or kind is not None
    strings: dict[str, set[int]] = defaultdict(set)
    for value, groups in column.groups.items():
        if not (is_number and value in numbers) and (text := value_text(value)):
            strings[text] |= groups
    is_unique = not kept and len(column.counts) >= _LEAST_FOR_ID and column.is_unique()
    is_named = not kept and column.is_named_id(name)
    if is_number:
        found = np.clip(list(numbers.values()), -1e300, 1e300)
        # Sizes and times are often all different too, but they leave gaps as a counter does not.
        counts_up = is_unique and np.ptp(found) < 2 * len(found)
        if (is_named or counts_up) and not (found % 1).any():
            return FieldKind(name, ID)
        every = np.repeat(found, [column.counts[value] for value in numbers])
        return FieldKind(name, NUMBER, _common(strings, least), **_scale(every))
    words: dict[str, set[int]] = defaultdict(set)
    lengths = []
    for text, groups in strings.items():
        lengths.append(len(own := words_in(text)))
        for word in own:
            words[word] |= groups
    # A path has no spaces either, but is made of parts that others have too.
    is_code = not any(" " in text for text in strings) and len(words) >= len(strings)
    if is_named or (is_unique and is_code and all(map(str.isascii, strings))):
        return FieldKind(name, ID)
    is_rare = len(common := _common(strings, max(least, 2))) < len(strings) / 2
    if kind == TEXT or (not kind and sum(lengths) > (1 if is_rare else 3) * len(lengths)):
        return FieldKind(name, TEXT, common, _common(_without_constants(words), least))
    return FieldKind(name, CATEGORY, _common(strings, least))


def _without_constants(words: Mapping[str, set[int]]) -> Mapping[str, set[int]]:
    """A number in a text, as in `size = 13`, mostly lets a model tell its examples apart.

    One that many have stays, and so do all in a text that is written in numbers.
    """
    counts = {word: len(groups) for word, groups in words.items()}
    if sum(n for word, n in counts.items() if word.isdigit()) > 0.9 * sum(counts.values()):
        return words
    many = len(set().union(*words.values())) / 5
    return {word: own for word, own in words.items() if not word.isdigit() or len(own) >= many}


def _common(groups: Mapping[str, set[int]], least: int) -> list[str]:
    """The strings that so many groups have, the commonest first."""
    found = sorted((-len(own), text) for text, own in groups.items() if len(own) >= least)
    return [text for _, text in found[:_MOST_TERMS]]


def _scale(numbers: np.ndarray) -> dict[str, Any]:
    """Finds a number field's scale and quantiles, in a way that its unit cannot change."""
    sizes = np.abs(numbers[numbers != 0])
    unit = float(np.quantile(sizes, 0.05)) if len(sizes) else 1.0
    with np.errstate(over="ignore"):
        read = np.arcsinh(np.clip(numbers / unit, -1e300, 1e300))
    if len(edges := np.unique(read)) > BINS + 1:
        edges = np.unique(np.quantile(read, np.linspace(0, 1, BINS + 1)))
    deviation = float(read.std()) if len(edges) > 1 else 0.0
    return {
        "unit": unit,
        "mean": float(read.mean()),
        "deviation": deviation,
        "edges": edges.tolist(),
    }


def listed(names: Sequence[str]) -> str:
    """Quotes names for a message, and counts those that are too many."""
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(repr, names[:_MOST_NAMED])) + more


def described(kinds: Sequence[FieldKind]) -> list[str]:
    """Tells the user which fields are of which kind, in a line for each kind."""
    lines = {
        NUMBER: "Fields read as numbers: {}.",
        CATEGORY: "Fields read as categories: {}.",
        TEXT: "Fields read as text: {}.",
        ID: "Fields left out as ids: {}. --keep-fields NAME reads one all the same.",
    }
    names = {kind: [field.name for field in kinds if field.kind == kind] for kind in lines}
    return [line.format(listed(names[kind])) for kind, line in lines.items() if names[kind]]
