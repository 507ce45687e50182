"""Fits scikit-learn's gradient boosting on one thread, within a budget of time."""

import logging
import time
from typing import Any

from tqdm import tqdm

from tf_mtree.heads.base import Counted

log = logging.getLogger(__name__)

BUDGET = 60.0  # Seconds.


def boosted_outputs(model: Any, train: Counted, rows: Any, share: float = 1.0) -> Any:
    """Fits a `HistGradientBoosting` model, and returns its scores or probabilities for `rows`.

    It stops early if its `share` of `BUDGET` runs out. It takes one thread, since several wait for
    each other at every split, which on a busy machine is far slower.
    """
    from threadpoolctl import threadpool_limits

    rounds, deadline, calls = model.max_iter, time.monotonic() + share * BUDGET, 0
    hidden = None if log.isEnabledFor(logging.INFO) else True
    bar = tqdm(desc="Boosting", total=rounds, leave=False, disable=hidden, delay=1)

    def score(*_: Any, **__: Any) -> int:
        """Early stopping calls this at the start and after each round, and ends when it falls."""
        nonlocal calls
        bar.update(bool(calls))
        calls += 1
        return calls if time.monotonic() < deadline else -calls

    # Fitting a few rounds at a time would draw the same subsets of features in each call.
    stopping = {"early_stopping": True, "validation_fraction": None, "n_iter_no_change": 1}
    with threadpool_limits(1), bar:
        model.set_params(scoring=score, **stopping).fit(*train)
        outputs = getattr(model, "predict_proba", model.predict)(rows)
    if model.n_iter_ < rounds:
        log.warning(f"Boosting ran out of time, and has {model.n_iter_} of its {rounds} rounds.")
    return outputs
