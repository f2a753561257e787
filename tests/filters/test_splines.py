import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import BSpline

import graphspec as gs
import graphspec.testing
from benchmarks import data
from graphspec._filters.splines import SplineSeries
from graphspec._tasks.splines import fit
from graphspec.responses import spline

from ..oracles import (
    dense_filter,
    dense_laplacian,
    distance,
    host,
    noise,
    norm,
    path,
    ring,
    seeds,
    star,
)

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
        SplineSeries(count, g.domain, None, H.interval, 12).matrix @ weights,
        H.coefficients,
        atol=1e-12,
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


@given(count=counts, seed=seeds, scale=st.sampled_from([1e-9, 0.01, 1, 50]))
def test_a_scaled_spline_is_an_even_one_of_the_resolvent(count, seed, scale):
    weights, mu = noise(count, seed=seed), np.append(0, np.geomspace(1e-12, 2, 80))
    g = pickle.loads(pickle.dumps(spline(weights, (0, 2), scale)))
    even = spline(weights, (0, 2 / (2 + scale)))
    assert_allclose(g(mu), even(mu / (mu + scale)), atol=1e-11)
    assert_allclose(g.basis(mu) @ weights, g(mu), atol=1e-12)
    assert_allclose(g.knots / (g.knots + scale), even.knots[: len(g.knots)], atol=1e-12)
    assert_allclose(g([-scale, -1e9, np.inf]), even([-1e9, -1e9, 1]), atol=1e-11)
    assert_allclose(spline(weights, (0, 2), 1e12)(mu), spline(weights, (0, 2))(mu), atol=1e-9)


def test_a_scaled_spline_takes_one_factor_however_stiff_it_is():
    L = gs.laplacian(path(30_000))
    H = gs.prepare_filter(spline([1, 0.5, 0.2, 0.1, 0], L.bounds, scale=1e-6), L)
    assert (H.method, len(H.shifts)) == ("rational", 1)
    assert H.solves < 100


@pytest.fixture(params=fit.METHODS, ids=lambda method: method.NAME)
def method(request, monkeypatch):
    monkeypatch.setattr(fit, "METHODS", [request.param])
    return request.param.NAME


STIFF = {
    "heat": lambda at: gs.responses.heat(1 / at),
    "tikhonov": lambda at: gs.responses.tikhonov(1 / at),
    "bump": lambda at: lambda lam: (lam / at) ** 2 * np.exp(-2 * lam / at),
}


@pytest.mark.parametrize("at", [1, 1e-2, 1e-4])
@pytest.mark.parametrize("family", STIFF)
def test_each_method_finds_the_scale(method, family, at):
    L, g = gs.laplacian(path(400)), STIFF[family](at)
    x, fresh, errors = noise(3, 400, 4)
    y, expected = (dense_filter(g, L.tocsr(), signal) for signal in (x, fresh))
    for level, allowed in (0, 0.01), (0.1, 0.05):
        noisy = y + level * norm(y) / norm(errors) * errors
        fitted = gs.fit_spline(L, x, noisy)
        assert fitted.plan.method == method
        assert distance(dense_filter(fitted, L.tocsr(), fresh), expected) < allowed * norm(expected)
        residual = distance(dense_filter(fitted, L.tocsr(), x), noisy) / norm(noisy)
        assert fitted.residual == pytest.approx(residual, abs=1e-4)


@pytest.mark.parametrize("kind", ["combinatorial", "random_walk", "signed", "magnetic", "operator"])
def test_each_method_is_least_squares_on_every_kind(device, method, kind):
    A = sp.block_diag([data.power_law(30), path(9), [[0]]], "csr")
    if kind == "magnetic":
        L = gs.magnetic_laplacian(sp.triu(A), 0.1, device=device)
    elif kind == "operator":
        L = gs.operator(A, device=device)
    elif kind == "signed":
        L = gs.laplacian(-A, signed=True, device=device)
    else:
        L = gs.laplacian(A, kind, device=device)
    x, y = noise(2, 40, 2, dtype=complex)
    y = x + 0.1 * y
    roots = np.sqrt(np.ones(40) if L.mass is None else host(L.mass))[:, None]
    bank = [spline(row, L.bounds, 2.0) for row in np.eye(5)]
    design = (roots * gs.testing.reference(bank, L, x)).view(float).reshape(5, -1)
    expected = np.linalg.lstsq(design.T, (roots * y).view(float).ravel())[0]
    assert_allclose(gs.fit_spline(L, x, y, 5, scale=2.0).weights, expected, atol=1e-4)


def test_even_knots_stay_where_they_fit_or_are_asked_for():
    L, x = gs.laplacian(path(400)), noise(400, 4)
    gentle, stiff = (dense_filter(gs.responses.heat(t), L.tocsr(), x) for t in (1, 1000))
    assert gs.fit_spline(L, x, gentle).scale is None
    assert gs.fit_spline(L, x, noise(400, 4, seed=1)).scale is None
    assert gs.fit_spline(L, x, stiff, scale=None).residual > 0.5
    assert gs.fit_spline(L, x, stiff, scale=0.003).scale == 0.003
    for bad in 0, -1, "log", np.nan:
        with pytest.raises((ValueError, TypeError), match="scale"):
            gs.fit_spline(L, x, stiff, scale=bad)


def test_a_faint_narrow_feature_is_not_taken_for_noise():
    L, x = gs.laplacian(path(5000)), noise(5000)
    y = x + gs.apply_filter(gs.responses.heat(1e5), L, x)
    assert gs.fit_spline(L, x, y).residual < 1e-3 < distance(y, x) / norm(y) / 10


@pytest.mark.parametrize("kind", ["combinatorial", "random_walk", "magnetic"])
def test_on_an_eigenbasis(device, kind):
    A, x = data.nearest_neighbours(60), noise(60, 3)
    if kind == "magnetic":
        L = gs.magnetic_laplacian(sp.triu(A), 0.1, device=device)
    else:
        L = gs.laplacian(A, kind, device=device)
    basis = gs.eigenbasis(L, 25)
    planted = spline(noise(6), tuple(basis.values[[0, -1]]))
    fitted = gs.fit_spline(basis, x, gs.EigenFilter(planted, basis) @ x, 6)
    assert_allclose(fitted.weights, planted.weights, atol=1e-7)
    assert fitted.residual < 1e-6
    assert gs.fit_spline(basis, x, x).residual > 0.5  # the basis lacks most of x


def test_a_constant_input_tells_only_of_zero():
    fitted = gs.fit_spline(gs.laplacian(ring(9)), np.ones(9), np.full(9, 3.0))
    assert_allclose(fitted.weights, 3)


def test_a_scaled_layer_follows_a_stiff_response_and_can_be_saved(tmp_path):
    L, g, x = gs.laplacian(path(300)), gs.responses.heat(1000), noise(300, 8, 1)
    layer = gs.nn.SplineConv(L, 16, 20, start=g, scale=3e-3)
    assert_allclose(layer(x)[..., 0], dense_filter(g, L.tocsr(), x[..., 0]), atol=1e-4)
    assert_allclose(layer.response([0, 1e-3, 1]), g([0, 1e-3, 1]), atol=1e-3)
    net = gs.nn.Sequential(layer, gs.nn.Flatten(), gs.nn.Dense(300, 2))
    clf = gs.nn.SignalClassifier(net, epochs=1).fit(x, np.arange(8) % 2)
    clf.save(tmp_path / "model")
    assert_allclose(
        gs.nn.load(tmp_path / "model").predict_proba(x), clf.predict_proba(x), atol=1e-5
    )
