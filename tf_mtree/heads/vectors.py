"""A unit vector for each tree, near those of the trees with the same label."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tf_mtree.errors import InputError
from tf_mtree.heads.base import Head
from tf_mtree.heads.retrieval import retrieval_scores
from tf_mtree.trees.keys import hash_of
from tf_mtree.trees.labels import class_key
from tf_mtree.trees.tree import Example, Pair

_BITS = 24  # Keras gives a loss its labels as float32, which holds no more.


def split_hash(key: int) -> list[int]:
    """Returns a hash as two numbers that float32 holds exactly."""
    return [key % 2**_BITS, (key >> _BITS) % 2**_BITS]


def row_ids(rows: np.ndarray) -> np.ndarray:
    """Numbers the distinct rows from 0, and returns each row's number."""
    return np.unique(rows.reshape(len(rows), -1), axis=0, return_inverse=True)[1].ravel()


def equal_rows(a: Any, b: Any) -> Any:
    """A tensor that says for each row of `a` and each of `b` whether they are the same."""
    import tensorflow as tf

    return tf.reduce_all(tf.equal(a[:, None], b), -1)


def cosines_of(a: Any, b: Any) -> Any:
    """Returns `[members, examples, examples]`, from unit vectors of `[examples, members, size]`."""
    import tensorflow as tf

    return tf.einsum("imd,jmd->mij", a, b)


@dataclass
class Vectors(Head):
    """The head of `similarity` for single trees. Later labels need not be those of training.

    It learns to tell each tree's classmates from the other trees in its batch.

    Args:
        scale: Multiplies the cosines before their softmax.
        margin: How much nearer a classmate has to be than any other tree.
    """

    scale: float = 16.0
    margin: float = 0.2

    key = "embedding"
    measures: ClassVar = {"map_at_r": True, "recall_at_1": True, "recall_at_10": True}
    gives_vectors = True
    scores_whole_split = True
    group_run = 4

    @property
    def dtype(self) -> str:
        return "int32"

    def label_of(self, example: Example, place: str) -> Any:
        if isinstance(example, Pair):
            raise InputError("this is a pair, but single trees are needed here.", place)
        return example.label

    def group_of(self, example: Example) -> Any:
        return None if example.label is None else tuple(self.encode(example.label, example.source))

    def encode(self, label: Any, place: str) -> list[int]:
        if isinstance(label, tuple):
            raise InputError("the label is a list. Give one, the same for all alike trees.", place)
        return split_hash(hash_of(class_key(label, False)))

    def contrast(self, cosines: Any, right: Any, wrong: Any) -> Any:
        """For each row, the mean cross-entropy of a `right` column against all `wrong` ones.

        `cosines` has a matrix for each of the model's members, over which the loss is a mean too.
        """
        import tensorflow as tf

        logits, right = self.scale * cosines, tf.cast(right, cosines.dtype)
        rivals = tf.reduce_logsumexp(tf.where(wrong, logits, -1e4), -1, keepdims=True)
        losses = tf.nn.softplus(rivals - logits + self.scale * self.margin)
        return tf.reduce_sum(right * tf.reduce_mean(losses, 0), 1) / tf.maximum(
            tf.reduce_sum(right, 1), 1
        )

    def loss(self, y: Any, output: Any) -> Any:
        import tensorflow as tf

        y = y if y.shape.rank == 2 else y[:, None]
        same = equal_rows(y, y)
        others = tf.linalg.set_diag(same, tf.zeros(tf.shape(y)[:1], tf.bool))
        return self.contrast(cosines_of(output, output), others, ~same)

    def metrics(self, truth: np.ndarray, outputs: Any) -> dict[str, Any]:
        """Scores a search for each tree's classmates among all the other trees."""
        classes, rows = row_ids(truth), np.arange(len(truth))
        return retrieval_scores(
            outputs,
            outputs,
            lambda some: (classes[some, None] == classes, rows[some, None] == rows),
        )

    def differences(self, truth: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Returns differences between the vectors of alike trees, to fit the whitening to."""
        order = np.argsort(classes := row_ids(truth), kind="stable")
        return np.diff(outputs[order], axis=0)[np.diff(classes[order]) == 0]

    def faults(self, truth: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        raise InputError("a search has no single mistakes to list. Look with `mtree nearest`.")

    def strength(self, outputs: np.ndarray, answered: np.ndarray) -> np.ndarray:
        return outputs @ answered
