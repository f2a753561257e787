import math
import re

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.polynomial import Chebyshev
from numpy.testing import assert_allclose
from scipy.special import ive

import graphspec as gs
from graphspec import responses

from ..oracles import dense_filter, distance, noise, norm, path, product

POINTS = np.concatenate([np.linspace(0, 1, 20_001), np.geomspace(1e-12, 1e-3, 2000)])


@pytest.fixture(scope="module")
def unit():
    return gs.operator(sp.diags_array([0, 0.5, 1]))


@pytest.fixture(scope="module")
def mesh():
    """Positive semidefinite, but not provably so from its entries."""
    L = gs.laplacian(product(path(25), path(25))).tocsr()
    return L @ L / 8


def worst_error(H, g):
    return (
        abs(Chebyshev(H.coefficients, H.interval)(POINTS) - g(POINTS)).max() / abs(g(POINTS)).max()
    )


@pytest.mark.parametrize(
    "g",
    [
        responses.heat(1e4),
        responses.tikhonov(1e4),
        responses.bandpass(0.3, 0.32),
        lambda lam: 1e6 * lam * np.exp(-1e6 * lam),
        lambda lam: 1 + np.exp(-(((lam - 0.3717) / 1e-3) ** 2)),
        lambda lam: abs(lam - 0.4) ** 3,
        lambda lam: 1e-200 * np.cos(300 * lam),
    ],
)
def test_error_bound_is_true_and_within_tolerance(unit, g):
    H = gs.ChebyshevFilter(g, unit)
    assert worst_error(H, g) <= H.error_bound <= 1e-6


def test_degree_is_the_least_and_coefficients_are_the_series(unit):
    g = responses.heat(40)
    H = gs.ChebyshevFilter(g, unit)
    assert worst_error(gs.ChebyshevFilter(g, unit, degree=H.degree - 1), g) > 0.98e-6
    k = np.arange(H.degree + 1)
    assert_allclose(H.coefficients, (2 - (k == 0)) * (-1) ** k * ive(k, 20), atol=1e-14)


def test_explicit_degree_reports_its_error(unit):
    for g in responses.heat(40), lambda lam: 100.0 * (lam < 0.3):
        H = gs.ChebyshevFilter(g, unit, degree=5)
        assert H.degree == 5
        assert H.error_bound == pytest.approx(worst_error(H, g), rel=0.03)


def test_bank_scales_each_band_by_itself(unit):
    bank = [responses.heat(1), lambda lam: 1e-12 * np.cos(50 * lam), lambda lam: 0]
    W = gs.ChebyshevFilter(bank, unit)
    assert_allclose(Chebyshev(W.coefficients[1], W.interval)(POINTS), bank[1](POINTS), atol=1e-18)
    assert not W.coefficients[2].any()


@pytest.mark.parametrize(
    "g",
    [
        lambda lam: lam < 0.3,
        lambda lam: lam > 0,
        lambda lam: abs(lam - 0.50009) < 2e-5,
        np.sqrt,
        lambda lam: 1 / (lam - 0.3001),
        lambda lam: 1 + 1e13 * lam * np.exp(-1e13 * lam),
        responses.bandpass(0.3, 0.3 + 1e-9),
    ],
)
def test_what_no_polynomial_fits_is_refused(unit, g):
    with pytest.raises(ValueError, match=r"reachable.*degree=.*eigenbasis.*exact"):
        gs.ChebyshevFilter(g, unit)


@pytest.mark.parametrize(("g", "tol"), [(np.sqrt, 1e-6), (responses.heat(100), 1e-16)])
def test_the_tolerance_that_a_refusal_offers_is_reachable(unit, g, tol):
    with pytest.raises(ValueError, match="is reachable") as refusal:
        gs.ChebyshevFilter(g, unit, tol=tol)
    offered = float(re.search(r"tol=(\S+) is reachable", str(refusal.value))[1])
    assert worst_error(gs.ChebyshevFilter(g, unit, tol=offered), g) <= offered


def test_pole_at_zero():
    with pytest.raises(ValueError, match="inf at λ = 0"):
        gs.ChebyshevFilter(lambda lam: 1 / lam, gs.laplacian(path(100)))


@pytest.mark.parametrize("g", [responses.heat(50), responses.heat(2000), responses.tikhonov(100)])
def test_trouble_in_the_slack_tightens_the_bounds(mesh, g):
    M, x = gs.operator(mesh), noise(625)
    assert M.bounds[0] < -0.05
    assert distance(gs.apply_filter(g, M, x), dense_filter(g, mesh, x)) <= 1e-6 * norm(x)


def test_trouble_that_tightening_cannot_cure_names_bounds(mesh):
    def g(lam):
        return np.where(lam < -1e-9, np.nan, np.exp(-lam))

    with pytest.raises(ValueError, match="bounds="):
        gs.ChebyshevFilter(g, gs.operator(mesh))
    assert gs.ChebyshevFilter(g, gs.operator(mesh, bounds=(0, None))).error_bound <= 1e-6


def test_responses_written_for_one_number_or_in_place(unit):
    expected = gs.ChebyshevFilter(responses.heat(1), unit).coefficients
    for g in lambda lam: math.exp(-lam), lambda lam: np.exp(np.negative(lam, out=lam)):
        assert_allclose(gs.ChebyshevFilter(g, unit).coefficients, expected, atol=1e-15)


@pytest.mark.parametrize(
    ("response", "options", "error", "message"),
    [
        (np.ones(3), {}, TypeError, "function of the eigenvalue"),
        ([], {}, ValueError, "at least one"),
        (lambda lam: [lam, lam], {}, ValueError, "one value for each"),
        (lambda lam: None, {}, TypeError, "numbers"),
        (np.cos, {"tol": 0}, ValueError, "tol"),
        (np.cos, {"degree": 2.5}, TypeError, "integer"),
        (np.cos, {"degree": 10**9}, ValueError, "max_degree"),
        (responses.heat(100), {"max_degree": 5}, ValueError, "max_degree=5"),
    ],
)
def test_bad_arguments(unit, response, options, error, message):
    with pytest.raises(error, match=message):
        gs.ChebyshevFilter(response, unit, **options)


@pytest.mark.parametrize("method", ["chebyshev", "exact"])
def test_a_response_that_sums_over_its_own_terms(method):
    L, x = gs.laplacian(path(3)), noise(3)
    expected = sum(dense_filter(responses.heat(t), L.tocsr(), x) for t in (1, 2, 3)) / 3
    for g in (
        lambda lam: np.mean([np.exp(-t * lam) for t in (1, 2, 3)]),
        lambda lam: np.exp(-np.arange(1, 4) * lam).sum() / 3,
    ):
        assert distance(gs.apply_filter(g, L, x, method=method), expected) <= 1e-6 * norm(x)


@pytest.mark.parametrize("method", ["auto", "chebyshev", "rational", "exact"])
@pytest.mark.parametrize(
    "g",
    [
        lambda lam: np.exp(-5 * lam / lam.max()),
        lambda lam: np.exp(-lam) / np.exp(-lam).sum(),
        lambda lam: np.exp(-np.arange(len(lam))),
        lambda lam: np.exp(-lam / lam[1]),
        lambda lam: lam - lam.mean(),
        lambda lam: np.random.default_rng().random(lam.shape),
        lambda lam: np.random.default_rng().random(),
        np.cumsum,
        np.flip,
    ],
)
def test_a_response_must_be_a_function_of_each_eigenvalue_alone(g, method):
    with pytest.raises(ValueError, match="not a function of one eigenvalue"):
        gs.apply_filter(g, gs.laplacian(path(30)), noise(30), method=method)


@pytest.mark.parametrize(("power", "tol"), [(1, 1e-3), (0.5, 3e-2), (1.5, 1e-5)])
def test_a_kink_between_sample_points_is_within_tolerance(power, tol):
    L = gs.laplacian(path(200))
    values, vectors = np.linalg.eigh(L.tocsr().toarray())
    for value, x in zip(values[7::19], vectors.T[7::19]):
        y = gs.apply_filter(lambda lam, at=value: 1 / (1 + abs(lam - at) ** power), L, x, tol=tol)
        assert distance(y, x) <= tol


@pytest.mark.parametrize("kind", ["combinatorial", "normalized"])
def test_a_laplacian_that_comes_ready_built_takes_a_stiff_response(kind):
    L, g = gs.laplacian(path(20_000), kind), responses.heat(1e5)
    H, x = gs.ChebyshevFilter(g, gs.operator(L.tocsr(), bounds=(0, None))), noise(20_000)
    built = gs.ChebyshevFilter(g, L)
    # Only where the constant is a null vector is the response known to reach g(0).
    assert H.degree == pytest.approx(built.degree, rel=0.01 if kind == "combinatorial" else 0.05)
    assert distance(H @ x, built @ x) <= 2e-6 * norm(x)
