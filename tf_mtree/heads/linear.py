"""Linear models on TF-IDF, from scikit-learn: the baseline, and the bag beside the tree."""

import logging
import sys
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from tf_mtree.heads.base import Counted

log = logging.getLogger(__name__)

STRENGTHS = (0.1, 0.5, 2.5)  # The inverse of the penalty.
MOST_EXAMPLES = 30_000  # Of the training data. More cost much time where words do not help.
# About a hundred support vector machines, one for each class, cost an epoch of the tree.
_MOST_MACHINES = 200


def classes_kept(width: int) -> int:
    """Returns for how many of `width` classes the bag keeps a word's weights; 0 for all."""
    return 16 if width > _MOST_MACHINES else 0


class Linear(NamedTuple):
    """A fitted linear model, whose scores are `normalize(counts * idf) @ kernel + bias`."""

    idf: np.ndarray
    kernel: Any  # Sparse, since most words are in no example or in few classes.
    bias: np.ndarray

    def scores(self, counts: Any) -> np.ndarray:
        """Returns a row of scores for each row of counts."""
        return (_weighted(counts, self.idf) @ self.kernel).toarray() + self.bias


def _weighted(counts: Any, idf: np.ndarray) -> Any:
    from sklearn.preprocessing import normalize

    return normalize(counts.multiply(idf).tocsr())


def _tfidf(counts: Any) -> tuple[np.ndarray, Any, Any]:
    """Returns the IDF, the TF-IDF of the used columns, and a matrix that maps those back to all."""
    from scipy import sparse

    documents = np.bincount(counts.indices, minlength=counts.shape[1])
    idf = np.where(documents, 1 + np.log((1 + counts.shape[0]) / (1 + documents)), 0)
    used = np.flatnonzero(documents)
    return idf, _weighted(counts, idf)[:, used], sparse.identity(len(idf), format="csc")[:, used]


def fit_scores(train: Counted, strengths: Sequence[float]) -> Iterator[Linear]:
    """Yields a ridge regression for each strength."""
    from scipy import sparse
    from sklearn.linear_model import Ridge

    idf, x, spread = _tfidf(train.counts)
    for strength in strengths:
        model = Ridge(0.25 / strength).fit(x, train.truth.astype("float64"), train.weights)
        kernel = spread @ sparse.csr_matrix(model.coef_[:, None])
        yield Linear(idf, kernel, np.reshape(model.intercept_, 1))


def fit_classes(train: Counted, width: int, strengths: Sequence[float]) -> Iterator[Linear]:
    """Yields support vector machines for each strength or, for very many classes, centroids.

    `train.truth` has a column's index for each example, or a row of 0 and 1.
    """
    from scipy import sparse

    idf, x, spread = _tfidf(train.counts)
    is_set = train.truth.ndim == 2
    members = (
        sparse.csc_matrix(train.truth) if is_set else sparse.eye(width, format="csr")[train.truth]
    )
    if width > _MOST_MACHINES:
        kernel, bias = _centroids(x, members, is_set)
        yield Linear(idf, spread @ kernel, bias)
        return
    for strength in strengths:
        kernel, bias = _machines(x, members.tocsc(), train.weights, strength)
        yield Linear(idf, spread @ sparse.csr_matrix(kernel), bias)


def _machines(x: Any, members: Any, weights: Any, strength: float) -> tuple[np.ndarray, np.ndarray]:
    """Fits a support vector machine to each column of `members`. Returns the kernel and bias."""
    from sklearn.svm import LinearSVC

    width = members.shape[1]
    kernel, bias = np.zeros((x.shape[1], width), "float32"), np.zeros(width)
    hidden = not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO))
    for column in tqdm(range(width), "Linear model", leave=False, disable=hidden, delay=1):
        y = members[:, column].toarray()[:, 0] > 0.5
        counted = y[weights > 0]
        if counted.all() or not counted.any():  # As far to that side as an example can be.
            bias[column] = 2.0 if counted.any() else -2.0
            continue
        model = LinearSVC(C=strength, dual=True, tol=0.1, max_iter=30, random_state=0)
        with warnings.catch_warnings(action="ignore"):
            model.fit(x, y, weights)
        kernel[:, column], bias[column] = model.coef_[0], model.intercept_[0]
    return kernel, bias


def _centroids(x: Any, members: Any, is_set: bool) -> tuple[Any, np.ndarray]:
    """Returns a kernel and bias that score by the cosine with each class's mean."""
    from sklearn.preprocessing import normalize

    sums = members.T @ x
    kernel = normalize(sums)
    # In a set, a class counts from half of the cosine that its own examples have.
    own = kernel.multiply(sums).sum(1).A1 / np.maximum(members.sum(0).A1, 1)
    return kernel.T, -0.5 * own * is_set
