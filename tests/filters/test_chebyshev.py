import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.polynomial import Chebyshev
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import cg, lsqr

import graphspec as gs
from benchmarks import data
from graphspec import responses
from graphspec._backend.host import ScipyEngine

from ..oracles import (
    dense_filter,
    dense_laplacian,
    distance,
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


@pytest.mark.parametrize("method", ["chebyshev", "exact"])
def test_no_edges(device, method):
    L = gs.laplacian(np.zeros((5, 5)), device=device)
    assert_allclose(gs.apply_filter(lambda lam: 3 + lam, L, noise(5), method=method), 3 * noise(5))
    bands = gs.apply_filter([np.cos, np.sin], L, noise(5), method=method)
    assert_allclose(bands, [noise(5), np.zeros(5)])


@pytest.mark.parametrize("method", ["chebyshev", "exact"])
def test_complex_signal(L, method):
    y = gs.apply_filter(HEAT, L, [1j, 0, 0], method=method)
    assert_allclose(y, 1j * np.array([0.5255709, 0.3167376, 0.1576915]), atol=1e-6)


def test_scalar_response(L):
    H, x = gs.ChebyshevFilter(lambda lam: 1, L), noise(3)
    assert_array_equal(H.coefficients, [1])
    assert_array_equal(H @ x, x)
    assert not np.shares_memory(H @ x, x)


@pytest.mark.parametrize("method", ["chebyshev", "exact"])
@pytest.mark.parametrize("trailing", [(), (1,), (2,), (3, 1), (0,)])
def test_shapes_are_never_guessed(L, method, trailing):
    x = noise(3, *trailing)
    assert gs.apply_filter(HEAT, L, x, method=method).shape == x.shape
    assert gs.apply_filter([HEAT], L, x, method=method).shape == (1, *x.shape)
    assert gs.apply_filter([HEAT, np.cos], L, x, method=method).shape == (2, *x.shape)


@pytest.mark.parametrize(
    ("given", "real", "complex_"),
    [("f4", "f4", "c8"), ("f2", "f4", "c8"), (">f8", "f8", "c16"), ("i1", "f8", "c16"),
     ("?", "f8", "c16"), ("c8", "c8", "c8")],
)  # fmt: skip
def test_result_follows_the_signals_precision(L, given, real, complex_):
    x = np.array([1, 0, 0], given)
    assert (L @ x).dtype == real
    for method in "chebyshev", "exact":
        assert gs.apply_filter(HEAT, L, x, method=method).dtype == real
        assert gs.apply_filter(lambda lam: np.exp(1j * lam), L, x, method=method).dtype == complex_


def test_layouts_agree_and_signals_are_untouched(device):
    H, x = gs.ChebyshevFilter(HEAT, gs.laplacian(ring(40), device=device)), noise(40, 6)
    unaligned = np.frombuffer(b"." + x.tobytes(), offset=1).reshape(x.shape)
    expected = H @ x
    for same in (
        x,
        np.asfortranarray(x),
        np.repeat(x, 2, axis=1)[:, ::2],
        x[::-1].copy()[::-1],
        unaligned,
    ):
        same.flags.writeable = False
        assert_array_equal(H @ same, expected)
        assert_array_equal(same, noise(40, 6))


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        ([0, np.nan, np.nan], ValueError, r"\[1\] is nan.*interpolate"),
        ([[0, 0], [0, 0], [0, -np.inf]], ValueError, r"\[2, 1\] is -inf"),
        (np.ones((2, 3)), ValueError, "nodes first"),
        (1.0, ValueError, "nodes first"),
        (["a", "b", "c"], TypeError, "numbers"),
        (np.ma.masked_equal([1, 0, 2], 0), TypeError, "masked"),
    ],
)
def test_bad_signal(L, x, error, message):
    with pytest.raises(error, match=message):
        gs.apply_filter(HEAT, L, x)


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


@pytest.mark.parametrize(("weight", "size"), [(1e-50, 1), (1e50, 1), (1, 1e38), (1, 1e-37)])
def test_float32_near_its_limits(device, weight, size):
    x = np.float32(size) * np.sign(noise(20, dtype=np.float32))
    y = gs.apply_filter(
        responses.heat(4 / weight), gs.laplacian(ring(20, weight), device=device), x
    )
    expected = dense_filter(responses.heat(4), dense_laplacian(ring(20)), x.astype(float))
    assert distance(y, expected) <= 1e-4 * size * np.sqrt(20)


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


def test_scipy_solvers(device):
    L, x = gs.laplacian(ring(12), device=device), noise(12)
    H = gs.ChebyshevFilter(responses.tikhonov(1), L)
    assert_allclose(cg(H.aslinearoperator(), H @ x, rtol=1e-10)[0], x, atol=1e-8)
    W = gs.ChebyshevFilter([HEAT, lambda lam: np.exp(1j * lam)], L)
    solved = lsqr(W.aslinearoperator(), (W @ x).ravel(), atol=1e-12, btol=1e-12)[0]
    assert_allclose(solved, x, atol=1e-8)


def test_filter_pickles_even_with_a_lambda(L):
    W = gs.ChebyshevFilter([lambda lam: np.cos(lam), HEAT], L)
    W.coefficients[:] = 0
    bands = W @ noise(3)
    assert bands.all()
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


@pytest.mark.parametrize(
    ("weight", "gain", "size"),
    [
        (1e-200, 1, 1e-150),
        (1e200, 1, 1e150),
        (1e-250, 1e-250, 1e100),
        (1, 1e250, 1e-300),
        (1, 1, 1e307),
    ],
)
@pytest.mark.parametrize("kind", ["combinatorial", "random_walk"])
def test_extreme_scales_change_nothing(device, kind, weight, gain, size):
    x, unit = noise(40), weight if kind == "combinatorial" else 1
    expected = gs.apply_filter(responses.heat(5), gs.laplacian(path(40), kind), x)
    L = gs.laplacian(path(40, weight), kind, device=device)
    for method in "chebyshev", "exact":
        y = gs.apply_filter(
            lambda lam: gain * np.exp(-5 * (lam / unit)), L, size * x, method=method
        )
        assert distance(y / size / gain, expected) <= 2e-6 * np.linalg.norm(x)


@pytest.mark.parametrize(("dtype", "size"), [(np.float32, 1e30), (np.float64, 1e300)])
def test_a_result_that_overflows_raises(device, dtype, size):
    L, x = gs.laplacian(path(3, 1e10), device=device), np.array([size, 0, 0], dtype)
    for call in (
        lambda: L @ x,
        lambda: gs.apply_filter(lambda lam: lam, L, x),
        lambda: gs.apply_filter(lambda lam: lam, L, x, method="exact"),
    ):
        with pytest.raises(ValueError, match="overflow"):
            call()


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


def test_a_first_call_of_modest_size_does_not_load_numba():
    code = """
        import sys, numpy as np, graphspec as gs
        L = gs.laplacian(gs.graphs.grid(300, 300))
        for _ in range(2):
            gs.apply_filter(gs.responses.heat(5), L, np.ones(90_000))
            print("numba" in sys.modules)
    """
    assert run_python(code).split() == ["False", "True"]
