"""`Profile`: the facts about a user's data by which the default recipe is chosen."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tf_mtree.heads.target import Target
from tf_mtree.splits.holdout import labels_of
from tf_mtree.trees.abstract_code import is_code
from tf_mtree.trees.tree import Example, Pair, Tree, trees_of

_FEW_WORDS = 200


@dataclass(frozen=True)
class Profile:
    """Each fact is computed when a recipe first asks for it.

    Attributes:
        train: The training examples, as a list or as a stream that has a length.
        sample: Those of them that memory holds.
        held_out: Dev and test. Only their trees' shapes are read, which a model has to fit.
        target: What the labels mean.
        is_chain: Whether the model reads each tree's words as a sequence.
        has_encoder: Whether a pretrained encoder gives the words their vectors.
        folds: How many models are trained side by side, one for each fold; 0 for a single one.
        has_vectors: Whether the words start from pretrained vectors.
    """

    train: Any
    sample: Sequence[Example]
    held_out: Sequence[Example]
    target: Target
    is_chain: bool = False
    has_encoder: bool = False
    folds: int = 0
    has_vectors: bool = False

    @property
    def count(self) -> int:
        """The number of training examples."""
        return len(self.train)

    @property
    def is_pairs(self) -> bool:
        """Whether an example is a pair of trees."""
        return isinstance(self.sample[0], Pair)

    @property
    def is_marked(self) -> bool:
        """Whether each example is a question about marked spans."""
        return bool(trees_of(self.sample[0])[0].about)

    @functools.cached_property
    def words(self) -> int:
        """The number of distinct tokens. It is 1 where no node has a word."""
        return len({word for e in self.train for tree in trees_of(e) for word in tree.tokens})

    @property
    def has_few_words(self) -> bool:
        """Whether there are fewer distinct tokens than any but the smallest text has."""
        return self.words <= _FEW_WORDS

    @functools.cached_property
    def mean_nodes(self) -> float:
        """The mean number of nodes in an example."""
        return sum(len(tree) for e in self.sample for tree in trees_of(e)) / len(self.sample)

    @functools.cached_property
    def most_nodes(self) -> int:
        """The number of nodes in the largest tree."""
        return max(map(len, self._trees()))

    @functools.cached_property
    def has_fields(self) -> bool:
        """Whether any node has a field."""
        return any(tree.fields for example in self.sample for tree in trees_of(example))

    @functools.cached_property
    def is_dag(self) -> bool:
        """Whether over a tenth of the examples have extra edges."""
        return 10 * sum(bool(trees_of(e)[0].extra_edges) for e in self.sample) > len(self.sample)

    @functools.cached_property
    def is_code(self) -> bool:
        """Whether most of the examples are syntax trees."""
        return 2 * sum(is_code(trees_of(e)[0]) for e in self.sample) > len(self.sample)

    @functools.cached_property
    def is_bare_binary(self) -> bool:
        """Whether each inner node joins at most two children, and says nothing of its own."""
        return all(map(_is_bare_binary, self._trees()))

    @functools.cached_property
    def majority(self) -> float:
        """The share of the labels that the commonest has."""
        labels = Counter(x for e in self.sample for x in labels_of(e, self.target.per_node))
        return max(labels.values(), default=0) / max(labels.total(), 1)

    def _trees(self) -> Iterator[Tree]:
        return (t for e in itertools.chain(self.train, self.held_out) for t in trees_of(e))


def _is_bare_binary(tree: Tree) -> bool:
    children = Counter(parent for parent in tree.parents if parent >= 0)
    has_features = tree.features is not None or tree.edge_features is not None
    if tree.extra_edges or has_features or max(children.values(), default=0) > 2:
        return False
    return not any(tree.tokens[node] or (tree.tags and tree.tags[node]) for node in children)
