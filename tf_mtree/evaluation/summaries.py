"""Trees' fields as one table, which is what a model that knows no trees has to be given."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tf_mtree.data.field_kinds import CATEGORY, NUMBER, TEXT, FieldKind
from tf_mtree.data.field_text import number_in, spaced, value_text, words_in
from tf_mtree.trees.tree import Example, Tree, trees_of

_MOST_COUNTED, _MOST_CROSSED = 300, 300


class Nodes:
    """The nodes of some trees end to end.

    Attributes:
        numbers: A column for each number field, with NaN where there is none.
        terms: Sparse, with a column for each known value or word, which counts it.
        is_category: Whether each of those columns is a category.
        is_word: Whether each is a word of a text.
    """

    def __init__(self, trees: Sequence[Tree], fields: Sequence[FieldKind]) -> None:
        from scipy import sparse

        sizes = np.array(list(map(len, trees)))
        self.starts, self.tree = np.cumsum(sizes) - sizes, np.repeat(np.arange(len(trees)), sizes)
        self.roots = self.starts + [tree.root for tree in trees]
        named = [{spaced(k): v for k, v in (tree.fields or {}).items()} for tree in trees]
        numbers, terms, kinds = [np.zeros((sizes.sum(), 0))], [], []
        for field in fields:
            distinct: dict[Any, int] = {}
            column = (own.get(field.name, [None] * n) for own, n in zip(named, sizes, strict=True))
            rows = [distinct.setdefault(value, len(distinct)) for part in column for value in part]
            if field.kind == NUMBER:
                numbers.append(np.array(list(map(number_in, distinct)), float)[rows, None])
            known = field.words if field.kind == TEXT else field.values
            terms.append(_counts(list(distinct) if known else [None] * len(distinct), field)[rows])
            kinds += [field.kind] * len(known)
        self.numbers, self.terms = np.hstack(numbers), sparse.hstack(terms, "csr")
        self.is_category, self.is_word = (np.array(kinds, str) == k for k in (CATEGORY, TEXT))

    def totals(self, rows: Any) -> Any:
        """Adds up a row for each node, to one for each tree."""
        from scipy import sparse

        return sparse.eye(len(self.starts), format="csc")[:, self.tree] @ rows


def _counts(values: Sequence[Any], field: FieldKind) -> Any:
    from scipy import sparse

    is_text = field.kind == TEXT
    columns = {term: i for i, term in enumerate(field.words if is_text else field.values)}
    found = [
        (row, columns[term])
        for row, text in enumerate(map(value_text, values))
        for term in (words_in(text) if is_text else [text])
        if term in columns
    ]
    places = np.array(found, int).reshape(-1, 2).T
    return sparse.csr_matrix((np.ones(len(found)), tuple(places)), (len(values), len(columns)))


def nodes_of(examples: Sequence[Example], fields: Sequence[FieldKind]) -> Nodes:
    """A pair's trees are side by side."""
    return Nodes([tree for example in examples for tree in trees_of(example)], fields)


def summaries(nodes: Nodes, train: Nodes, per_node: bool = False) -> np.ndarray:
    """A row for each tree, or `per_node` the node's own values.

    It counts the nodes and the commonest terms of `train`. It has each number at the root, and its
    sum and maximum, over all nodes and over those of each common category.
    """
    holders = np.asarray((train.terms > 0).sum(0)).ravel()
    common = np.argsort(-holders, kind="stable")
    common = common[holders[common] < len(train.tree)]
    counted = nodes.terms[:, common[:_MOST_COUNTED]]
    if per_node:
        return np.hstack([np.nan_to_num(nodes.numbers, nan=-1e30), counted.toarray()])
    crossed = common[train.is_category[common]][
        : _MOST_CROSSED // max(2 * nodes.numbers.shape[1], 1)
    ]
    parts = [np.bincount(nodes.tree)[:, None], nodes.totals(counted).toarray()]
    parts.append(nodes.numbers[nodes.roots])
    for chosen in [True, *(nodes.terms[:, column].toarray() > 0 for column in crossed)]:
        numbers = np.where(chosen, nodes.numbers, np.nan)
        parts.append(np.add.reduceat(np.nan_to_num(numbers), nodes.starts))
        parts.append(np.fmax.reduceat(numbers, nodes.starts))
    return np.nan_to_num(np.hstack(parts))
