import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from numpy.polynomial import Chebyshev
from numpy.testing import assert_allclose, assert_array_equal

import graphspec as gs
from benchmarks import data
from graphspec import responses
from graphspec._backend.host import ScipyEngine

from ..oracles import (
    dense_filter,
    dense_laplacian,
    distance,
    graphs,
    kinds,
    noise,
    norm,
    path,
    product,
    ring,
    run_python,
    star,
)

HEAT = responses.heat(1)


@pytest.fixture
def L(device):
    return gs.laplacian(path(3), device=device)


def test_star_keeps_a_constant():
    y = gs.apply_filter(responses.heat(10), gs.laplacian(star(1000)), np.ones(1000))
    assert distance(y, np.ones(1000)) <= 1e-6 * np.sqrt(1000)


def test_long_diffusion_on_one_edge(device):
    y = gs.apply_filter(responses.heat(500), gs.laplacian(path(2), device=device), [1, 0])
    assert_allclose(y, [0.5, 0.5], atol=1e-6)


def test_scalar_response(L):
    H, x = gs.ChebyshevFilter(lambda lam: 1, L), noise(3)
    H.coefficients[:] = 0  # it is a copy
    assert_array_equal(H.coefficients, [1])
    assert_array_equal(H @ x, x)
    assert not np.shares_memory(H @ x, x)


@pytest.mark.parametrize("t", [5, 40, 300, 5000])
def test_float32_on_a_smooth_signal(device, t):
    A = ring(60, 1 + noise(60) ** 2)
    y = gs.apply_filter(responses.heat(t), gs.laplacian(A, device=device), np.ones(60, np.float32))
    assert distance(y, np.ones(60)) <= 1e-4 * np.sqrt(60)


def test_float32_on_a_huge_hub():
    A = star(1_000_000)
    x = np.sqrt(A.sum(axis=1)).astype(np.float32)  # the null vector
    L = gs.laplacian(A, "normalized")
    assert distance(gs.apply_filter(responses.heat(3), L, x), x) <= 1e-5 * norm(x)


@pytest.mark.parametrize("degree", [0, 1, 2, 3, 7, 8, 9, 20])
def test_given_coefficients(device, degree):
    A, theta, x = product(path(4), ring(5)), noise(3, degree + 1), noise(20, 2)
    L = gs.laplacian(A, "normalized", device=device)
    for top in None, 2.5:
        domain = (0, top) if top else L.bounds
        expected = [dense_filter(Chebyshev(c, domain), L.tocsr(), x) for c in theta]
        W = gs.ChebyshevFilter.from_coefficients(theta, L, lambda_max=top)
        H = gs.ChebyshevFilter.from_coefficients(theta[0], L, lambda_max=top)
        assert (H.degree, H.interval) == (degree, domain)
        assert_allclose(W @ x, expected, atol=1e-11)
        assert_allclose(H @ x, expected[0], atol=1e-11)
        assert_allclose(W.T @ np.stack([x, x, x]), sum(expected), atol=1e-11)


def test_lambda_max_too_low_for_the_degree():
    L = gs.laplacian(ring(500))
    assert gs.ChebyshevFilter.from_coefficients(np.ones(4), L, lambda_max=3.9).degree == 3
    with pytest.raises(ValueError, match="Raise lambda_max"):
        gs.ChebyshevFilter.from_coefficients(np.ones(301), L, lambda_max=3.9)


def test_one_product_for_each_degree_even_in_a_bank(monkeypatch):
    L, steps, step = gs.laplacian(star(1001)), [], ScipyEngine.step
    H, W = gs.ChebyshevFilter(HEAT, L, degree=2), gs.ChebyshevFilter([HEAT] * 3, L, degree=20)
    monkeypatch.setattr(ScipyEngine, "step", lambda self, s: steps.append(step(self, s)))
    H @ noise(1001)
    assert len(steps) == 2
    W.T @ (W @ noise(1001))
    assert len(steps) == 2 + 20 + 20


@given(A=graphs(), kind=kinds)
def test_a_polynomial_is_linear_and_has_its_adjoint_to_rounding(device, A, kind):
    W = gs.ChebyshevFilter(
        [HEAT, lambda lam: np.exp(1j * lam)], gs.laplacian(A, kind, device=device)
    )
    x, y = bands = noise(2, A.shape[0])
    assert distance(W @ (2 * x - 3 * y), 2 * (W @ x) - 3 * (W @ y)) <= 1e-12 * norm(bands)
    assert distance((W @ x) @ y, (W @ y) @ x) <= 1e-12 * norm(bands) ** 2
    assert abs(np.vdot(W @ x, bands) - np.vdot(x, W.H @ bands)) <= 1e-12 * norm(bands) ** 2


def test_a_pickled_polynomial_gives_the_same_bits(L):
    L = pickle.loads(pickle.dumps(L))  # with the usual engine, which is what a pickle opens on
    W = gs.ChebyshevFilter([lambda lam: np.cos(lam), HEAT], L)
    bands = W @ noise(3)
    assert_array_equal(pickle.loads(pickle.dumps(W)) @ noise(3), bands)
    assert_array_equal(pickle.loads(pickle.dumps(W.T)) @ bands, W.T @ bands)


def test_exact_has_exact_zeros_and_a_limit(device):
    A = sp.block_diag([path(5), ring(7), path(9)])
    L, x = gs.laplacian(A, device=device), noise(21)
    root = gs.apply_filter(np.sqrt, L, x, method="exact")
    assert_allclose(
        gs.apply_filter(np.sqrt, L, root, method="exact"), dense_laplacian(A) @ x, atol=1e-13
    )
    means = gs.apply_filter(lambda lam: lam == 0, L, x, method="exact")
    assert_allclose(means[:5], x[:5].mean())
    with pytest.raises(ValueError, match="inf at λ = 0"):
        gs.apply_filter(lambda lam: 1 / lam, L, x, method="exact")
    with pytest.raises(ValueError, match="10,000 nodes"):
        gs.apply_filter(HEAT, gs.laplacian(path(10_001)), np.ones(10_001), method="exact")


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_dense_graph_goes_through_blas(dtype):
    W, x = abs(noise(300, 300)), noise(300, 20, dtype=dtype)
    L = gs.laplacian(W + W.T, "normalized")
    assert type(L.matrix.engine(20)).__name__ == "DenseEngine"
    expected = dense_filter(gs.responses.heat(3), L.tocsr(), x)
    error = distance(gs.apply_filter(gs.responses.heat(3), L, x), expected)
    assert error <= (1e-6 if dtype is np.float64 else 1e-4) * norm(x)


@pytest.mark.parametrize("make", [data.nearest_neighbours, data.power_law])
def test_one_call_runs_no_lanczos_and_ignores_bounds_that_were_read(monkeypatch, make):
    A, x, g = make(400), noise(400), gs.responses.heat(0.1)
    L = gs.laplacian(A)
    assert L.bounds[1] <= 1.06 * gs.lambda_max(L) <= 1.06 * L.enclosure(np.inf).high
    monkeypatch.setattr("graphspec._operators.core.enclose", None)
    y = gs.apply_filter(g, gs.laplacian(A), x)
    assert np.array_equal(gs.apply_filter(g, L, x), y)
    assert distance(y, dense_filter(g, L.tocsr(), x)) <= 1e-6 * norm(x)


def test_a_first_call_gives_the_same_bits_as_a_second():
    code = """
        import numpy as np, graphspec as gs
        A, x = gs.graphs.grid(300, 300), np.cos(np.arange(90_000))
        first, second = (gs.apply_filter(gs.responses.heat(5), gs.laplacian(A), x) for _ in "12")
        print(np.array_equal(first, second))
    """
    assert run_python(code).split() == ["True"]
