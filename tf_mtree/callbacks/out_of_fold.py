"""Answers each training example of a model in folds by the parts that never learned from it."""

from typing import Any

import numpy as np

from tf_mtree.data.packing import Packed
from tf_mtree.data.pipeline import batches

_BATCH_SIZE = 256


def own_fold_outputs(model: Any, dev: Packed) -> np.ndarray:
    """Returns the uncalibrated output of each example's own fold, a row for each label."""
    assert dev.folds is not None
    per_node = model.network.per_node
    rows = model.stage_runner("fold_uncalibrated").rows(dev, per_node)
    folds = dev.folds.repeat(dev.longest) if per_node else dev.folds
    return rows.reshape(len(rows), model.network.folds, -1)[np.arange(len(rows)), folds]


def own_fold_bag_scores(model: Any, dev: Packed) -> np.ndarray:
    """Returns each example's scores under a bag that is fitted to the other folds."""
    if not model.has_bag:
        return np.zeros((len(dev.truth()[0]), 1))
    blend, data = model.network.blend, batches(dev, _BATCH_SIZE, None, False, None)
    counts, truth, weights = model.run_labelled("bag counts", blend.count, data)
    weights = weights * (1 if model.class_weights is None else model.class_weights[truth])
    return blend.scores_out_of_fold(counts, truth, weights, dev.folds)
