"""A linear model on TF-IDF, from scikit-learn: the baseline, and the bag beside the tree."""

import warnings
from typing import Any, NamedTuple

import numpy as np

_STRENGTHS = (0.1, 0.5, 2.5)  # The inverse of the penalty.
MOST_EXAMPLES = 30_000  # Of the training data. More cost much time where words do not help.


class Linear(NamedTuple):
    """Scores are `normalize(counts * idf) @ kernel + bias`."""

    idf: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    dev_scores: np.ndarray


def best_linear(
    train: Any, y: np.ndarray, dev: Any, dev_y: np.ndarray, classes: int | None
) -> Linear:
    """Fits a support vector machine, or ridge regression for scores, with the penalty best on dev.

    Args:
        train: A sparse matrix of counts, with a row for each example.
        y: Class indices or scores.
        dev: As `train`.
        dev_y: As `y`.
        classes: How many there are; `None` for scores.
    """
    from sklearn import linear_model, preprocessing, svm

    documents = np.bincount(train.indices, minlength=train.shape[1])
    used = np.flatnonzero(documents)
    idf = np.where(documents, 1 + np.log((1 + len(y)) / (1 + documents)), 0)
    train, dev = (
        preprocessing.normalize(x[:, used].multiply(idf[used]).tocsr()) for x in (train, dev)
    )

    def fitted(strength: float) -> tuple[np.ndarray, np.ndarray]:
        if classes is None:
            model = linear_model.Ridge(0.25 / strength).fit(train, y.astype("float64"))
            return model.coef_[:, None], np.reshape(model.intercept_, 1)
        # A class that training lacks scores as far from its side as an example can be.
        kernel, bias, present = np.zeros((len(used), classes)), np.full(classes, -2.0), np.unique(y)
        if len(present) > 1:
            model = svm.LinearSVC(C=strength, dual=True, tol=0.1, max_iter=30, random_state=0)
            with warnings.catch_warnings(action="ignore"):
                model.fit(train, y)
            signs = np.array([-1, 1]) if len(present) == 2 else 1
            kernel[:, present], bias[present] = model.coef_.T * signs, model.intercept_ * signs
        return kernel, bias

    def error(weights: tuple[np.ndarray, np.ndarray]) -> float:
        scores = dev @ weights[0] + weights[1]
        return np.mean(scores.argmax(1) != dev_y if classes else (scores[:, 0] - dev_y) ** 2)

    kernel, bias = min(map(fitted, _STRENGTHS), key=error)
    whole = np.zeros((len(idf), kernel.shape[1]), "float32")
    whole[used] = kernel
    return Linear(idf, whole, bias, dev @ kernel + bias)
