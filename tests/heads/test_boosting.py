"""The boosting baseline keeps to one thread and to its budget."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_info, threadpool_limits

from tf_mtree.heads import Classes, Scores, Sets, boosting
from tf_mtree.heads.base import Counted

ROWS = np.random.default_rng(0).normal(size=(60, 6))
WEIGHTS, SCORES = np.linspace(0.5, 1.5, 60), ROWS[:, 0] * ROWS[:, 1] + ROWS[:, 2]
OPTIONS = {"max_iter": 40, "min_samples_leaf": 3, "max_features": 0.3, "random_state": 0}


def test_it_predicts_as_one_plain_fit():
    classes = np.digitize(SCORES, [-0.5, 0.5])
    with threadpool_limits(1):
        regressor = HistGradientBoostingRegressor(**OPTIONS).fit(ROWS, SCORES, WEIGHTS)
        classifier = HistGradientBoostingClassifier(**OPTIONS).fit(ROWS, classes, WEIGHTS)
    found = Scores().boosted(Counted(ROWS, SCORES, WEIGHTS), ROWS, **OPTIONS)
    np.testing.assert_array_equal(found[:, 0], regressor.predict(ROWS))
    found = Classes([0, 1, 2]).boosted(Counted(ROWS, classes, WEIGHTS), ROWS, **OPTIONS)
    np.testing.assert_array_equal(found, classifier.predict_proba(ROWS))


@pytest.mark.parametrize("method", ["fit", "predict"])
def test_it_takes_one_thread(method, monkeypatch):
    own, threads = getattr(HistGradientBoostingRegressor, method), set()

    def spy(*arguments):
        threads.update(x["num_threads"] for x in threadpool_info() if x["user_api"] == "openmp")
        return own(*arguments)

    monkeypatch.setattr(HistGradientBoostingRegressor, method, spy)
    with threadpool_limits(2):
        Scores().boosted(Counted(ROWS, SCORES, WEIGHTS), ROWS, **OPTIONS)
    assert threads == {1}


def test_without_time_it_stops_after_a_round_and_says_so(monkeypatch, caplog):
    monkeypatch.setattr(boosting, "BUDGET", 0)
    train = Counted(ROWS, (ROWS[:, :2] > 0).astype(float), WEIGHTS)
    assert Sets(["a", "b"]).boosted(train, ROWS, **OPTIONS).shape == (60, 2)
    assert caplog.text.count("has 1 of its 40 rounds") == 2
