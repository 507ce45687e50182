"""The margins of intervals, on numbers alone."""

import math

import numpy as np
import pytest

from tf_mtree.heads.conformal import conformal_quantile, fit_margins, parts_of, rows_needed


def drawn(rng, count, noisy=True):
    """Vectors of which one number in 30 tells how large the error is, and the errors."""
    vectors = rng.normal(size=(count, 30))
    return vectors, abs(rng.normal(size=count)) * np.where(noisy & (vectors[:, 0] > 0), 5, 1)


def margins_for(vectors, fitted):
    return np.clip(vectors @ fitted.kernel + fitted.bias, fitted.least, fitted.most)


@pytest.mark.parametrize(("coverage", "count"), [(0.9, 9), (0.8, 4), (0.95, 19), (0.99, 99)])
def test_one_row_fewer_than_needed_gives_no_margins(coverage, count):
    vectors, errors = drawn(np.random.default_rng(0), count)
    parts = parts_of(range(count))
    assert rows_needed(coverage) == count
    assert conformal_quantile(errors, coverage) == errors.max()
    assert conformal_quantile(errors[1:], coverage) == math.inf
    assert fit_margins(vectors, errors, parts, coverage)
    assert fit_margins(vectors[1:], errors[1:], parts[1:], coverage) is None


@pytest.mark.parametrize("count", [20, 200])
def test_margins_hold_the_asked_share_of_new_errors(count):
    rng, held = np.random.default_rng(0), []
    for _ in range(2000 // (count + 50)):
        fitted = fit_margins(*drawn(rng, count), parts_of(range(count)), 0.8)
        vectors, errors = drawn(rng, 1000)
        held.append(np.mean(errors <= margins_for(vectors, fitted)))
    assert np.mean(held) == pytest.approx(0.81, abs=0.035)


@pytest.mark.parametrize("noisy", [True, False])
def test_margins_follow_the_errors_only_where_the_vectors_tell_them(noisy):
    rng = np.random.default_rng(0)
    fitted = fit_margins(*drawn(rng, 1000, noisy), parts_of(range(1000)), 0.9)
    vectors, _ = drawn(rng, 1000)
    margins, is_noisy = margins_for(vectors, fitted), vectors[:, 0] > 0
    ratio = margins[is_noisy].mean() / margins[~is_noisy].mean()
    assert ratio > 2 if noisy else ratio == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_a_few_wild_errors_make_margins_no_wider_than_one_width(seed):
    rng = np.random.default_rng(seed)
    vectors = rng.normal(size=(2000, 5))
    errors = abs(rng.normal(size=2000)) * np.where(vectors[:, 0] > 1.6, 30, 1)
    fitted = fit_margins(vectors, errors, parts_of(range(2000)), 0.9)
    assert margins_for(vectors, fitted).mean() < 1.01 * conformal_quantile(errors, 0.9)


def test_a_group_stays_in_one_part():
    parts = parts_of([row // 3 for row in range(30)]).reshape(10, 3)
    assert (parts == parts[:, :1]).all() and set(parts[:, 0]) == set(range(5))
