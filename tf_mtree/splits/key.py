"""`InputKey`: a hash that two examples share if a model cannot tell them apart."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tf_mtree.data.field_text import node_texts, spaced
from tf_mtree.trees.abstract_code import abstract_code
from tf_mtree.trees.keys import hash_of, input_key
from tf_mtree.trees.tree import Example, Tree, trees_of

_MASK, _ODD = 2**64 - 1, 0x9E3779B97F4A7C15
_cached_hash = functools.lru_cache(maxsize=2**18)(hash_of)


@dataclass(frozen=True)
class InputKey:
    """Hashes the parts of an example that a model reads. The numbering of the nodes is not one.

    Runs store these hashes, so they must stay the same in every release.

    Attributes:
        words: Whether the model reads the nodes' tokens.
        word_order: Whether it also reads the order in which they come.
        tags: Whether it reads every node's tag, and not only those of nodes without a word.
        branching: Whether it reads which node is below which.
        relations: Whether it reads the names of the edges.
        features: Whether it reads the nodes' `features`.
        fields: The names of the fields that it reads.
        abstract_code: The setting of that name, by which it reads code without its own names.
        verbatim: Hash all of the input just as it was read, whatever the other attributes say.
    """

    words: bool = True
    word_order: bool = False
    tags: bool = False
    branching: bool = True
    relations: bool = True
    features: bool = True
    fields: tuple[str, ...] = ()
    abstract_code: bool | str = False
    verbatim: bool = False

    def __call__(self, example: Example) -> int:
        if self.verbatim:
            return input_key(example)
        return hash_of([self._of_tree(tree) for tree in trees_of(example)])

    def of(self, examples: Iterable[Example]) -> np.ndarray:
        """The hash of each example."""
        return np.fromiter(map(self, examples), np.uint64)

    def to_json(self) -> dict[str, Any]:
        """What `from_json` takes back."""
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, config: Mapping[str, Any]) -> "InputKey":
        """The reverse of `to_json`."""
        values: Any = {**config, "fields": tuple(config.get("fields", ()))}
        return cls(**values)

    def _of_tree(self, tree: Tree) -> tuple[int, int]:
        if self.abstract_code:
            tree = abstract_code(tree, bodies=self.abstract_code == "bodies")
        nodes = self._of_nodes(tree)
        order = hash_of(tree.words) if self.word_order else 0
        if tree.about and self.word_order:  # A word may come twice, and be marked once.
            marks = [marks for word, marks in zip(tree.tokens, _marks(tree), strict=True) if word]
            order = hash_of((order, marks))
        if self.branching:
            return _of_branches(tree, nodes, self.relations), order
        # A chain leaves out the nodes that hold nothing but a tag.
        holds = [bool(tree.fields or token) or tree.features is not None for token in tree.tokens]
        return sum(node for node, kept in zip(nodes, holds, strict=True) if kept), order

    def _of_nodes(self, tree: Tree) -> list[int]:
        """A hash of each node's own values."""
        columns: list[Sequence[Any]] = [tree.tokens if self.words else [""] * len(tree)]
        named = zip(tree.tokens, tree.tags or [""] * len(tree), strict=True)
        columns.append([tag if self.tags or not token else "" for token, tag in named])
        if self.fields:
            read = {k: v for k, v in (tree.fields or {}).items() if spaced(k) in self._fields}
            columns.append(node_texts(tree.replace(fields=read)))
        for vectors in (tree.features if self.features else None, tree.edge_features):
            if vectors is not None:
                columns.append([row.tobytes() for row in vectors.astype("<f4")])
        if tree.about:
            columns.append(_marks(tree))
        return list(map(_cached_hash, zip(*columns, strict=True)))

    @functools.cached_property
    def _fields(self) -> frozenset[str]:
        return frozenset(self.fields)


def _marks(tree: Tree) -> list[tuple[bool, ...]]:
    """For each node, whether it is in each span."""
    spans = [set(span) for span in tree.about]
    return [tuple(node in span for span in spans) for node in range(len(tree))]


def _mixed(value: int) -> int:
    """Scrambles 64 bits, so that sums of different hashes are unlikely to meet."""
    value = (value ^ value >> 32) * _ODD & _MASK
    return (value ^ value >> 29) * _ODD & _MASK


def _of_branches(tree: Tree, nodes: list[int], relations: bool) -> int:
    """A hash of the whole tree. A node adds up its children's, so their order does not count."""
    edges = [*zip(range(len(tree)), tree.parents, tree.relations, strict=True), *tree.extra_edges]
    sums = [*nodes, 0]  # The root adds itself to the last.
    for child, parent, relation in sorted(edges, key=lambda edge: tree.levels[edge[0]]):
        name = _cached_hash(relation) if relations else 0
        sums[parent] += _mixed(sums[child] + name & _MASK)
    return sums[-1]
