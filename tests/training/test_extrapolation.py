"""A score that rose with a number in training goes on rising past its range."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf

import tf_mtree as mt
from tf_mtree.model.prepared import prepare

RATES = {"scan": 1.0, "sort": 10.0}


def steps(rng, score):
    """Each step has a `size` from 1 to 1,000, and a `noise` that tells nothing."""
    count = rng.randint(1, 6)
    sizes = [10 ** rng.uniform(0, 3) for _ in range(count)]
    fields = {"size": sizes, "noise": [rng.uniform(0, 100) for _ in sizes]}
    label = score(np.array(sizes)) + rng.gauss(0, 0.01)
    return mt.Tree(parents=range(-1, count - 1), fields=fields, label=float(label))


def trends(trees, **options):
    fields = prepare("regress", needs_dev=False, train=trees, keep_fields="*", **options)
    return {f.name: (f.trend, f.slope) for f in fields.training_data.fields if f.trend}


@pytest.mark.parametrize(
    ("score", "head", "form", "slope"),
    [
        (lambda sizes: 3 * sizes.sum(), "scores", "sum", 3),
        (lambda sizes: 50 - 2 * sizes.mean(), "scores", "mean", -2),
        (lambda sizes: 4 * np.log(sizes.mean()), "scores", "log", 4),
        (lambda sizes: sizes.sum() ** 2, "log-scores", "power", 2),
    ],
)
def test_the_trend_has_the_form_and_the_slope_of_the_rule(score, head, form, slope):
    trees = [steps(random.Random(seed), score) for seed in range(150)]
    assert trends(trees, head=head) == {"size": (form, pytest.approx(slope, rel=0.02))}


def test_a_score_that_follows_only_the_tree_s_size_has_no_trend():
    assert trends([steps(random.Random(seed), len) for seed in range(150)]) == {}


def test_a_scale_has_ends_and_does_not_extrapolate():
    trees = [steps(random.Random(seed), lambda x: np.log10(x.mean())) for seed in range(60)]
    assert trends(trees, head="scale") == {}
    with pytest.raises(mt.InputError, match="extrapolate needs single trees, and head=scores"):
        mt.TreeModel.from_examples(trees, "regress", head="scale", extrapolate=True)


def plan(scanned, sorted_rows):
    fields = {"op": ["sort", "scan"], "rows": [sorted_rows, scanned]}
    return mt.Tree(parents=[-1, 0], fields=fields, label=10 * sorted_rows + scanned)


@pytest.fixture(scope="module")
def timed():
    """Scans have up to 1,000 rows. One sort has a million, which must not hide a large scan."""
    rng = random.Random(0)
    rows = [10 ** rng.uniform(0, 3) for _ in range(300)]
    trees = [plan(n, n * rng.uniform(0.01, 0.1)) for n in rows] + [plan(1000, 10**6)]
    model = mt.TreeModel.from_examples(trees, "regress", keep_fields="rows", seed=0)
    model.fit(trees, epochs=20, verbose=0)
    return model, trees


@pytest.mark.slow
def test_the_default_s_time_goes_on_rising(timed):
    model, _ = timed
    larger = [plan(10**power, 50) for power in (3, 4, 5, 6, 9)]
    times, truth = model.predict(larger)[:, 0], np.array([tree.label for tree in larger])
    assert (np.diff(times) > 0).all() and abs(np.log(times / truth)).max() < np.log(5)
    shares = model.shares(larger[-1])
    assert shares.sum() == pytest.approx(times[-1], rel=1e-4) and shares[1] > 0.99 * times[-1]
    assert np.isfinite(model.predict([plan(1e300, 1), plan(-1e300, 1)])).all()


@pytest.mark.slow
def test_within_the_range_it_changes_nothing(timed):
    model, trees = timed
    plain = mt.TreeModel.from_examples(trees, "regress", keep_fields="rows", extrapolate=False)
    plain.set_weights(model.get_weights())
    np.testing.assert_allclose(plain.predict(trees), model.predict(trees), rtol=1e-6)
    # Past the range, the plain model has only its rates, which go on in proportion.
    far = [plan(1e9, 50), plan(1e12, 50)]
    (near, further), with_trend = plain.predict(far)[:, 0], model.predict(far)[:, 0]
    assert further / near == pytest.approx(1000, rel=0.05)
    assert further != pytest.approx(with_trend[1], rel=0.01)


@pytest.mark.slow
def test_a_saved_model_and_an_export_go_on_rising_too(timed, tmp_path):
    model, larger = timed[0], [plan(500, 20), plan(1e9, 50), plan(1e-3, 1e8)]
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    version = loaded.export(tmp_path / "export")
    inputs = mt.Client(version).rest_body(larger)["inputs"]
    served = tf.saved_model.load(str(version))
    scores = served.signatures["serving_default"](**{k: tf.constant(x) for k, x in inputs.items()})
    np.testing.assert_allclose(scores["score"], model.predict(larger)[:, 0], rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("per_node", [False, True])
def test_a_plain_score_goes_on_in_a_line(per_node):
    def tree(*lengths):
        labels = {"node_labels": [2 * x for x in lengths]} if per_node else {}
        labels = labels or {"label": 2 * sum(lengths)}
        return mt.Tree(parents=range(-1, len(lengths) - 1), fields={"length": lengths}, **labels)

    rng = random.Random(0)
    trees = [tree(*(rng.uniform(0, 10) for _ in range(rng.randint(2, 4)))) for _ in range(200)]
    model = mt.TreeModel.from_examples(trees, "regress", keep_fields="length", seed=0)
    model.fit(trees, epochs=15, verbose=0)
    found = [np.sum(row) for row in model.predict([tree(5, x, 5) for x in (-500, 100, 1000)])]
    np.testing.assert_allclose(found, [-980, 220, 2020], rtol=0.05)
