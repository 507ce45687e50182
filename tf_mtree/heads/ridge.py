"""A ridge regression on subtree patterns, and the weight by which its scores join the tree's."""

from typing import Any, NamedTuple

import numpy as np

from tf_mtree.heads.calibration import held_out_rows

# Shares of an example's mean square, each with a factor on its error. Cross-validation on a few
# hundred examples is noisy, so a strong penalty has to win clearly.
_PENALTIES = {0.02: 1.0, 0.1: 1.03, 0.5: 1.1}
_SUM_SQUARE = 0.1  # The mean square of each sum, on that same scale.
_FURTHEST = 6.0  # In deviations. A wild number must not decide the answer.
_FOLDS = 3
_USUAL_WEIGHT, _WEIGHT_DEVIATION = 0.5, 0.3


class Ridge(NamedTuple):
    """A fitted model, whose scores are `counts @ kernel + clip(sums, *bounds) @ slopes + bias`."""

    kernel: np.ndarray
    slopes: np.ndarray
    bounds: np.ndarray
    bias: np.ndarray

    def scores(self, counts: Any, sums: np.ndarray) -> np.ndarray:
        """Returns a row of scores for each row of sparse `counts` and of `sums`."""
        return counts @ self.kernel + np.clip(sums, *self.bounds) @ self.slopes + self.bias


def fit_ridge(counts: Any, sums: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> Ridge:
    """Fits each column of `truth`, with the penalty that does best in cross-validation."""
    from scipy import sparse
    from sklearn import linear_model

    counted = weights > 0 if weights.any() else weights == 0
    counts, sums, truth = counts[counted], sums[counted], truth[counted]
    weights = weights[counted] / weights[counted].mean() if weights.any() else weights + 1
    used, mean, deviation = np.unique(counts.indices), sums.mean(0), sums.std(0)
    bounds = mean + np.outer([-_FURTHEST, _FURTHEST], deviation)
    scale = (counts.power(2).sum() / len(truth)) ** -0.5
    scales = np.divide(_SUM_SQUARE**0.5, deviation, out=np.zeros_like(mean), where=deviation > 0)
    standard = sparse.csr_matrix((np.clip(sums, *bounds) - mean) * scales)
    x = sparse.hstack([counts[:, used] * scale, standard], "csr", "float64")

    def fitted(penalty: float, rows: Any) -> Any:
        model = linear_model.Ridge(penalty, solver="lsqr", tol=1e-4)
        return model.fit(x[rows], truth[rows], weights[rows])

    def error(penalty: float, held: np.ndarray) -> float:
        found = fitted(penalty, ~held).predict(x[held]).reshape(truth[held].shape)
        return np.sum(weights[held] @ (found - truth[held]) ** 2)

    folds = held_out_rows(len(truth), _FOLDS) if len(truth) > 1 else []
    penalty = min(_PENALTIES, key=lambda x: _PENALTIES[x] * sum(error(x, held) for held in folds))
    model, kernel = fitted(penalty, slice(None)), np.zeros((counts.shape[1], truth.shape[1]))
    found = model.coef_.reshape(truth.shape[1], -1).T
    kernel[used], slopes = scale * found[: len(used)], scales[:, None] * found[len(used) :]
    return Ridge(kernel, slopes, bounds, model.intercept_ - mean @ slopes)


def mixing_weight(gaps: np.ndarray, errors: np.ndarray, weights: np.ndarray) -> float:
    """Returns the share of the way from the tree's scores to the ridge's that errs the least.

    `gaps` are the ridge's scores less the tree's, and `errors` the true ones less the tree's. The
    fewer they are, the nearer the share stays to a half.
    """
    if not (weights * gaps).any():
        return 0.0
    weights = weights / weights[weights > 0].mean()
    square, product = weights @ gaps**2, weights @ (gaps * errors)
    noise = np.average((errors - product / square * gaps) ** 2, weights=weights)
    pull = noise / _WEIGHT_DEVIATION**2
    return float(np.clip((product + pull * _USUAL_WEIGHT) / (square + pull), 0, 1))
