"""The kernel's products and activations against NumPy."""

import itertools

import numba
import numpy as np
import pytest
from scipy.stats import norm

from tf_mtree.engine.kernel import arithmetic


def inside(rng, rows, columns):
    """A matrix as a block of a larger one, and that larger one, which is NaN elsewhere."""
    whole = np.full((rows + 2, columns + 5), np.nan, np.float32)
    block = whole[1:-1, 3:-2]
    block[:] = rng.normal(size=block.shape)
    return block, whole


@pytest.mark.parametrize("add", [False, True])
@pytest.mark.parametrize("flip_b", [False, True])
@pytest.mark.parametrize("flip_a", [False, True])
def test_a_product_reads_and_writes_only_its_blocks(flip_a, flip_b, add):
    """The sizes lie on both sides of every limit at which `product` changes its method."""
    rng = np.random.default_rng(0)
    widths = [0, 1, 15, 16, 17, 23, 24, 25, 31, 32, 33, 41, 63, 64, 65, 96, 97]
    sizes = ([0, 1, 4, 6, 7, 48, 49, 256, 257], [0, 1, 9, 96, 97, 193], widths)
    for rows, depth, columns in itertools.product(*sizes):
        a, _ = inside(rng, *((depth, rows) if flip_a else (rows, depth)))
        b, _ = inside(rng, *((columns, depth) if flip_b else (depth, columns)))
        out, whole = inside(rng, rows, columns)
        expected = (a.T if flip_a else a).astype(float) @ (b.T if flip_b else b) + add * out
        if not add:
            out[:] = np.nan
        arithmetic.product(a, b, out, flip_a, flip_b, add)
        assert np.allclose(out, expected, atol=1e-4), (rows, depth, columns)
        assert np.isnan(whole).sum() == whole.size - out.size


@pytest.mark.parametrize("flip_b", [False, True])
def test_an_infinity_reaches_only_its_own_row(flip_b):
    a, b = np.ones((5, 11), np.float32), np.ones((11, 70), np.float32)
    a[4, 5], out = np.inf, np.empty((5, 70), np.float32)
    arithmetic.product(a, b.T.copy() if flip_b else b, out, False, flip_b, False)
    assert (out[:4] == 11).all() and (out[4] == np.inf).all()


def test_activations_are_exact_to_rounding_and_keep_a_nan():
    @numba.njit
    def apply(x, tanh, sigmoid):
        for i in range(len(x)):
            tanh[i], sigmoid[i] = arithmetic.tanh(x[i]), arithmetic.sigmoid(x[i])

    x = np.array([*np.linspace(-30, 30, 6001), 1e-20, 1e30, np.inf, -np.inf, np.nan], np.float32)
    tanh, sigmoid = np.empty_like(x), np.empty_like(x)
    apply(x, tanh, sigmoid)
    np.testing.assert_allclose(tanh, np.tanh(x.astype(float)), rtol=1e-6)
    np.testing.assert_allclose(sigmoid, 0.5 + 0.5 * np.tanh(x.astype(float) / 2), atol=3e-7)


def test_the_exponential_and_gelu_are_exact_to_rounding_and_keep_a_nan():
    @numba.njit
    def apply(x, decay, gelu, slope):
        for i in range(len(x)):
            decay[i] = arithmetic.decay(-abs(x[i]))
            gelu[i], slope[i] = arithmetic.gelu(x[i])

    x = np.array([*np.linspace(-100, 100, 20001), 1e-20, 1e30, -1e30, np.nan], np.float32)
    decay, gelu, slope = (np.empty_like(x) for _ in range(3))
    apply(x, decay, gelu, slope)
    x = x.astype(float)
    np.testing.assert_allclose(decay, np.exp(-np.abs(x)), rtol=3e-7, atol=2e-38)
    np.testing.assert_allclose(gelu, x * norm.cdf(x), rtol=3e-7, atol=3e-7)
    np.testing.assert_allclose(slope, norm.cdf(x) + x * norm.pdf(x), atol=5e-7)
