"""A unit vector for each tree, near that of the other tree of its pair."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.heads.base import shortest
from tf_mtree.heads.retrieval import retrieval_scores
from tf_mtree.heads.vectors import Vectors, cosines_of, equal_rows, row_ids, split_hash
from tf_mtree.trees.keys import input_key
from tf_mtree.trees.tree import Example, Tree


@dataclass
class Matches(Vectors):
    """The head of `similarity` for pairs, whose two sides are alike. It has the same arguments.

    The output has the two vectors end to end, and a prediction has their cosine as its `score`.
    """

    key = "score"
    measures: ClassVar = {"recall_at_1": True, "recall_at_10": True, "map_at_r": True}
    matches_pairs = True

    def label_of(self, example: Example, place: str) -> Any:
        """Returns the keys of the pair's trees, so that no tree is a negative for itself."""
        if isinstance(example, Tree):
            raise InputError("this is one tree, but pairs are needed here.", place)
        if example.label is not None:
            raise InputError(
                f"the pair has the label {example.label!r}, and similarity takes each pair to be "
                "alike. Give only such pairs, without labels, or train classify or regress.",
                place,
            )
        return input_key(example.a), input_key(example.b)

    def group_of(self, example: Example) -> Any:
        return None

    def encode(self, label: Any, place: str) -> list[int]:
        return [*split_hash(label[0]), *split_hash(label[1])]

    def loss(self, y: Any, output: Any) -> Any:
        import tensorflow as tf

        keys = tf.split(y, 2, 1)
        apart = ~tf.reduce_any([equal_rows(one, other) for one in keys for other in keys], 0)
        cosines, own = cosines_of(*tf.split(output, 2, -1)), tf.eye(tf.shape(y)[0])
        return (
            sum(
                self.contrast(x, own, apart) for x in (cosines, tf.linalg.matrix_transpose(cosines))
            )
            / 2
        )

    def metrics(self, truth: np.ndarray, outputs: Any) -> dict[str, Any]:
        """Scores a search for each first side's partner among the distinct second sides."""
        from scipy import sparse

        a, b = row_ids(truth.reshape(-1, 2)).reshape(-1, 2).T
        names, rows, columns = np.unique(b, return_index=True, return_inverse=True)
        partners = sparse.csr_matrix((np.ones(len(a), bool), (a, columns)))

        def judge(some: slice) -> tuple[np.ndarray, np.ndarray]:
            right = partners[a[some]].toarray()
            return right, (a[some, None] == names) & ~right

        size = outputs.shape[1] // 2
        return retrieval_scores(outputs[:, :size], outputs[rows][:, size:], judge)

    def differences(self, truth: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return np.subtract(*np.split(outputs, 2, -1))

    def strength(self, outputs: np.ndarray, answered: np.ndarray) -> np.ndarray:
        return np.multiply(*np.split(outputs, 2, -1)).sum(-1)

    def answer(self, output: np.ndarray) -> Any:
        return shortest(np.clip(self.strength(output, output), -1, 1)[()])

    def served(self, outputs: Any) -> dict[str, Any]:
        import tensorflow as tf

        return {
            self.key: tf.clip_by_value(
                tf.reduce_sum(tf.multiply(*tf.split(outputs, 2, 1)), 1), -1, 1
            )
        }
