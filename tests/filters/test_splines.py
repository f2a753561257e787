import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

import graphspec as gs
from benchmarks import data
from graphspec._filters.splines import spline_series
from graphspec.responses import spline

from ..oracles import dense_filter, dense_laplacian, distance, noise, norm, path, ring, seeds, star

counts = st.integers(4, 20)


@given(count=counts, seed=seeds)
def test_spline_is_scipys_inside_and_levels_off_smoothly_outside(count, seed):
    weights, inside, span = noise(count, seed=seed), np.linspace(1, 3, 50), 2 / (count - 3)
    g = pickle.loads(pickle.dumps(spline(weights, (1, 3))))
    knots = np.r_[[1] * 3, np.linspace(1, 3, count - 2), [3] * 3]
    assert_allclose(g(inside), BSpline(knots, weights, 3)(inside), atol=1e-12)
    assert_allclose(g([3 + span, 1 - span]), g([1e9, -1e9]), atol=1e-12)
    h = 1e-4 * span
    for joint in g.knots:
        bends = np.diff(g(joint + h * np.arange(-3, 4)), 2) * (span / h) ** 2
        assert np.ptp(bends) < 0.05 * abs(weights).max()


@given(count=counts, seed=seeds)
def test_spline_is_linear_in_its_weights(count, seed):
    weights, points = noise(count, seed=seed), np.linspace(-3, 5, 70).reshape(7, 10)
    g = spline(weights, (0, 2))
    assert_allclose(g.basis(points) @ weights, g(points), atol=1e-12)
    assert_allclose(spline(np.full(count, 0.7), (0, 2))(points), 0.7)
    H = gs.ChebyshevFilter(g, gs.laplacian(ring(6)), degree=12)
    assert_allclose(
        spline_series(count, g.domain, H.interval, 12) @ weights, H.coefficients, atol=1e-12
    )


def test_spline_on_a_small_part_of_the_spectrum():
    g, x = spline(np.linspace(1, 0, 16) ** 2, (0, 0.1)), noise(300)
    y = gs.apply_filter(g, gs.laplacian(path(300), "normalized"), x)
    assert distance(y, dense_filter(g, dense_laplacian(path(300), "normalized"), x)) <= 1e-6 * norm(
        x
    )


@pytest.mark.parametrize(
    ("weights", "domain"), [([1, 2, 3], (0, 1)), ([1, 2, 3, np.nan], (0, 1)), ([1] * 4, (1, 1))]
)
def test_bad_splines(weights, domain):
    with pytest.raises(ValueError, match=r"weights|domain"):
        spline(weights, domain)


@pytest.mark.parametrize("dtype", [np.float64, np.complex128])
def test_planted_spline_is_recovered(device, dtype):
    L, x = gs.laplacian(path(40), device=device), 1e-9 * noise(40, 2, dtype=dtype)
    planted = spline(noise(5), L.bounds)
    fitted = gs.fit_spline(L, x, dense_filter(planted, L.tocsr(), x), 5)
    assert_allclose(fitted.weights, planted.weights, atol=1e-5)


def test_noisy_fit_is_least_squares_and_smoothness_smooths():
    L, x = gs.laplacian(data.grid(15)), noise(225, 3)
    y = dense_filter(gs.responses.heat(1), L.tocsr(), x) + 0.3 * noise(225, 3, seed=1)
    design = [dense_filter(spline(row, (0, 8)), L.tocsr(), x).ravel() for row in np.eye(12)]
    plain, smooth = (gs.fit_spline(L, x, y, 12, domain=(0, 8), smoothness=s) for s in (0, 0.1))
    assert_allclose(plain.weights, np.linalg.lstsq(np.transpose(design), y.ravel())[0], atol=1e-4)
    assert norm(np.diff(smooth.weights, 2)) < norm(np.diff(plain.weights, 2)) / 2


@pytest.mark.parametrize("sigma", [0, 0.1])
@pytest.mark.parametrize("A", [star(50), ring(7), path(12), np.zeros((9, 9))])
def test_fit_stays_sane_between_eigenvalues(A, sigma):
    L, x, g = gs.laplacian(A), noise(A.shape[0], 8), gs.responses.tikhonov(1)
    y = dense_filter(g, L.tocsr(), x) + sigma * noise(*x.shape, seed=1)
    fitted, values = gs.fit_spline(L, x, y, 16), np.linalg.eigvalsh(L.tocsr().toarray())
    assert_allclose(fitted(values), g(values), atol=1e-4 + 2 * sigma)
    assert abs(fitted(np.linspace(*L.bounds, 500)) - 0.5).max() < 0.8


def test_a_large_mean_or_penalty_does_not_hide_the_rest():
    L, x = gs.laplacian(path(300)), noise(300) + 1e5
    planted = spline(noise(16), L.bounds)
    fitted = gs.fit_spline(L, x, dense_filter(planted, L.tocsr(), x))
    assert_allclose(fitted.weights, planted.weights, atol=1e-4)
    assert_allclose(
        gs.fit_spline(L, noise(300), 2 * noise(300), smoothness=1e12).weights, 2, atol=1e-5
    )


def test_bad_examples():
    L, x = gs.laplacian(ring(9)), noise(9)
    for given_x, y, message in [
        (x, x[:, None], "same shape"),
        (0 * x, x, "zeros"),
        (x, x * np.nan, "nan"),
    ]:
        with pytest.raises(ValueError, match=message):
            gs.fit_spline(L, given_x, y, 5)
