"""`TreeClassifier` and `TreeRegressor` among scikit-learn's own parts."""

import pickle

import keras
import numpy as np
import pytest
from sklearn import config_context
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

import tf_mtree as mt
from tests.samples import TINY, sentences

pytestmark = pytest.mark.slow

TREES = [tree.replace(label=None) for tree in sentences(240)]
Y = np.array(["pos" if "good" in tree.tokens else "neg" for tree in TREES])
FAST = TINY | {"epochs": 10, "learning_rate": 0.05, "dropout": 0.0}

# The others fit on arrays of numbers.
CHECKS = [
    "check_do_not_raise_errors_in_init_or_set_params",
    "check_estimator_cloneable",
    "check_estimator_repr",
    "check_estimator_tags_renamed",
    "check_estimators_unfitted",
    "check_get_params_invariance",
    "check_mixin_order",
    "check_no_attributes_set_in_init",
    "check_parameters_default_constructible",
    "check_requires_y_none",
    "check_set_params",
    "check_valid_tag_types",
]


@pytest.mark.parametrize("kind", ["TreeClassifier", "TreeRegressor"])
@pytest.mark.parametrize("check", CHECKS)
def test_scikit_learns_own_checks(kind, check):
    getattr(estimator_checks, check)(kind, getattr(mt, kind)())


def test_settings_are_parameters():
    estimator = clone(mt.TreeClassifier(units=8).set_params(hidden=4, recipe="paper"))
    assert is_classifier(estimator) and is_regressor(mt.TreeRegressor())
    assert estimator.get_params().items() >= {"units": 8, "hidden": 4, "recipe": "paper"}.items()
    with pytest.raises(ValueError, match="unit"):
        estimator.set_params(unit=3)
    with pytest.raises(NotFittedError):
        estimator.predict(TREES)


def test_a_clone_keeps_metadata_requests_and_shares_a_cell():
    cell = mt.cells.ChildSumCell(4)
    with config_context(enable_metadata_routing=True):
        first = mt.TreeClassifier(cell=cell).set_fit_request(sample_weight="weights")
        second = clone(first)
        assert second.get_metadata_routing().fit.requests == {"sample_weight": "weights"}
        second.set_fit_request(sample_weight=False)
        assert first.get_metadata_routing().fit.requests == {"sample_weight": "weights"}
    assert second.get_params() == first.get_params() and second.cell is cell


@pytest.mark.parametrize("pairs", [False, True])
def test_set_output_gives_a_frame_with_named_columns(pairs):
    pytest.importorskip("pandas")
    x = [mt.Pair(tree, tree) if pairs else tree for tree in TREES[:40]]
    pipeline = make_pipeline(mt.TreeClassifier(**TINY, epochs=1)).set_output(transform="pandas")
    with pytest.raises(NotFittedError):
        pipeline[0].get_feature_names_out()
    frame = clone(pipeline).fit_transform(x, Y[:40])
    assert len(frame) == 40 and frame.columns[-1] == f"treeclassifier{frame.shape[1] - 1}"


def test_a_grid_search_picks_the_rate_that_learns():
    folds = [(np.arange(160), np.arange(160, 240))]
    search = GridSearchCV(mt.TreeClassifier(**FAST), {"learning_rate": [1e-7, 0.05]}, cv=folds)
    best = search.fit(TREES, Y).best_estimator_
    assert search.best_params_ == {"learning_rate": 0.05} and search.best_score_ > 0.9
    assert best.classes_.tolist() == ["neg", "pos"] and best.score(TREES, Y) > 0.9
    again = pickle.loads(pickle.dumps(best))
    np.testing.assert_allclose(again.predict_proba(TREES), best.predict_proba(TREES), atol=1e-6)


def test_the_regressor_cross_validates():
    scores = 100 + 10 * (Y == "pos")
    before = np.random.get_state()[1].copy()
    assert cross_val_score(mt.TreeRegressor(**FAST), TREES, scores, cv=2).min() > 0.7
    assert (np.random.get_state()[1] == before).all()  # Or a `ShuffleSplit` would repeat its fold.


def test_a_pipeline_from_text_through_the_vectors():
    texts = ["( " + " ".join(tree.tokens) + " . )" for tree in TREES]
    parse = FunctionTransformer(lambda lines: mt.loads("\n".join(lines), "brackets"))
    pipeline = make_pipeline(parse, mt.TreeClassifier(**FAST), LogisticRegression())
    assert pipeline.fit(texts[:180], Y[:180]).score(texts[180:], Y[180:]) > 0.9


def test_weights_of_zero_hide_wrong_labels_of_several():
    rows = np.array(
        [[word in tree.tokens for word in ("good", "none", "bad")] for tree in TREES], int
    )
    both, weights = np.concatenate([rows, 1 - rows]), np.repeat([1.0, 0.0], len(rows))
    estimator = mt.TreeClassifier(**FAST, head="sets").fit(TREES * 2, both, weights)
    assert (estimator.predict(TREES) == rows).mean() > 0.9


def test_each_example_trains_with_its_own_weight():
    history, wrong = keras.callbacks.History(), np.where(Y == "pos", "neg", "pos")
    estimator = mt.TreeClassifier(**FAST, callbacks=[history])
    estimator.fit(TREES * 2, [*Y, *wrong], np.repeat([1.0, 1e-6], len(Y)))
    assert history.history["loss"][-1] < 0.1  # With equal weights it stays at log 2.
