"""Inputs on which features cross, and a wrong answer is easy to give without noticing."""

import math
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.fft import dctn, idctn
from scipy.sparse.csgraph import laplacian as scipy_laplacian
from scipy.sparse.linalg import splu, spsolve

import graphspec as gs
from benchmarks import data
from graphspec import responses as R
from graphspec import testing
from graphspec._solvers import diagonal
from graphspec._solvers.factor import approximate, exact
from graphspec._solvers.factor.orders import Orders, Use

from . import devices
from .oracles import (
    cloud,
    dense,
    dense_filter,
    dense_laplacian,
    distance,
    noise,
    norm,
    path,
    ring,
    star,
)


def grid_values(*sides):
    lines = [4 * np.sin(np.pi * np.arange(side) / (2 * side)) ** 2 for side in sides]
    return sum(np.ix_(*lines))


def by_dct(g, x, *sides):
    return idctn(g(grid_values(*sides)) * dctn(x.reshape(sides))).ravel()


def test_a_long_rational_series_lets_nothing_grow_in_the_null_space():
    g, x = R.lowpass(0.02, 0.002), noise(20_000)
    for method in "auto", "rational":
        y = gs.apply_filter(g, gs.laplacian(path(20_000)), x, method=method)
        assert distance(y, by_dct(g, x, 20_000)) <= 1e-6 * norm(x)


def test_a_bank_of_the_pseudo_inverse_and_a_step():
    bank, x = [R.power(-1), R.lowpass(1)], noise(196)
    inverse, low = gs.apply_filter(bank, gs.laplacian(data.grid(14)), x)
    assert distance(inverse, by_dct(bank[0], x, 14, 14)) <= 1e-6 * norm(inverse)
    assert distance(low, by_dct(bank[1], x, 14, 14)) <= 1e-6 * norm(x)


def precision_matrix(A, seed):
    """Of a Gaussian field that has been observed at a few nodes."""
    n = A.shape[0]
    K = gs.laplacian(A).tocsr() + 0.05 * sp.eye_array(n)
    return K @ K + sp.diags_array(11.0 * (np.random.default_rng(seed).random(n) < 0.02))


@pytest.mark.parametrize("name", ["neighbours", "New York"])
def test_a_response_that_is_huge_between_the_spectrum_and_its_bounds(name):
    A = (
        data.roads("NY")[:50_000, :50_000]
        if name == "New York"
        else data.nearest_neighbours(12_000, 3)
    )
    P, x = precision_matrix(A, 2), noise(A.shape[0])
    y = gs.apply_filter(lambda lam: lam**-0.5, gs.operator(P), x)
    assert y @ y == pytest.approx(x @ spsolve(P.tocsc(), x), rel=1e-4)


def test_the_variances_of_a_gaussian_field():
    P = precision_matrix(data.nearest_neighbours(12_000, 3), 2)
    nodes = np.arange(0, 12_000, 60)
    expected = splu(P.tocsc()).solve(1.0 * (np.arange(12_000)[:, None] == nodes))[
        nodes, np.arange(200)
    ]
    found = gs.diagonal(R.power(-1), gs.operator(P), tol=0.3)
    assert distance(found.estimate[nodes], expected) <= 3 * norm(found.standard_error[nodes])
    assert distance(found.estimate[nodes], expected) <= 0.5 * norm(expected)


def test_two_threads_that_choose_different_factors(monkeypatch):
    """Each is held inside its factorisation, so that the approximate factor comes last."""
    A, g = sp.block_diag([data.power_law(300) + path(300), path(600)], "lil"), R.power(-1, 1e-4)
    A[299, 300] = A[300, 299] = 1
    H = gs.RationalFilter(g, gs.laplacian(A, device=devices.use("compiled", sparsifying=0)))
    H._form.solvers.clear()  # so that it has no factor yet
    started, finished = threading.Event(), threading.Event()
    factorise = approximate.factorise

    def slowly(*arguments):
        started.set()
        assert finished.wait(60)
        return factorise(*arguments)

    # The first guess keeps the diagonal, so that both threads meet in one solver.
    monkeypatch.setattr(diagonal, "guess_steps", lambda domain, lowest: 0.0)
    monkeypatch.setattr(approximate, "factorise", slowly)
    monkeypatch.setattr(approximate, "estimate", lambda job: 1e-6)
    monkeypatch.setattr(exact, "estimate", lambda job: 1e-7 if started.is_set() else 1e3)
    monkeypatch.setattr(Orders, "seconds", lambda self, use: 0.0)
    monkeypatch.setattr(Use, "affordable", lambda self, budget: (math.inf, math.inf))
    b = noise(900, 32)
    expected = np.linalg.solve(dense_laplacian(A) + 1e-4 * np.eye(900), b)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(H.__matmul__, b[:, :1])
        assert started.wait(60)
        second = H @ b
        finished.set()
    for y in first.result(), second, H @ b:
        assert distance(y, expected[:, : y.shape[1]]) <= 1e-6 * norm(y)


def test_a_pickled_filter_keeps_the_exact_factors_that_outliers_need():
    n, rng = 5000, np.random.default_rng(0)
    A = sp.block_diag([data.undirected(*rng.integers(n, size=(2, 3 * n)), n), np.zeros((2, 2))])
    A = A.tolil()
    A[5, n] = A[n, 5] = 1e-40
    A[n, n + 1] = A[n + 1, n] = 1e-30
    H = gs.prepare_filter(R.tikhonov(1e4), gs.laplacian(A, "random_walk"))
    x = np.append(noise(n), [1, 1])
    y = pickle.loads(pickle.dumps(H)) @ x
    assert_allclose(y[n:], 1, atol=1e-6)  # the two hardly feel the rest
    assert_allclose(y, H @ x, atol=1e-12)


def single_laplacian(A):
    A = A.astype(np.float32)
    return sp.diags_array(A.sum(axis=1)) - A


def uneven(A):
    upper = sp.triu(A, format="csr")
    upper.data = np.random.default_rng(0).uniform(0.2, 1, upper.nnz)
    return upper + upper.T


@pytest.mark.parametrize(
    ("M", "shifts"),
    [
        (single_laplacian(data.grid(30)), np.full(900, 1e-6)),
        (single_laplacian(data.grid(30)), 1e-6 * (np.arange(900) == 400)),
        (single_laplacian(uneven(data.grid(30))), np.full(900, 4e-7)),
        (single_laplacian(0.1 * ring(900)), np.full(900, 1e-7)),
        (gs.laplacian(0.1 * (1 - np.eye(300))).tocsr(), np.full(300, 1e-5)),
        (gs.laplacian(2 * uneven(data.grid(30))).tocsr(), np.full(900, 1e-7)),
    ],
    ids=["grid", "one node", "uneven", "equal weights", "dense, then cast", "uneven, then cast"],
)
def test_a_shift_as_small_as_rounding_is_kept(M, shifts):
    M, n = (M + sp.diags_array(shifts.astype(M.dtype))).astype(np.float32), len(shifts)
    # The solution is all but constant, and the sum of the equations gives that constant.
    expected = n / math.fsum(M.data.tolist())
    assert_allclose(gs.solve(gs.operator(M), np.ones(n)), expected, rtol=1e-3)


@pytest.mark.parametrize("scale", [1, 0.1, 1 / 3, 0.7, 1e5 / 7])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rounding_is_not_taken_for_a_shift(scale, dtype):
    plain = [ring(50), data.cube(6), data.power_law(2000), star(40), 1 - np.eye(30), path(3)]
    for A in map(sp.csr_array, plain):
        for W in A, uneven(A):
            narrow = (scale * W).astype(dtype)
            summed, cast = sp.diags_array(narrow.sum(axis=1)) - narrow, gs.laplacian(W).tocsr()
            for M in summed, (scale * cast).astype(dtype), cast.astype(dtype) * dtype(scale):
                assert gs.operator(M).facts.is_laplacian


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_drift_of_a_long_sum_is_not_taken_for_a_shift(dtype):
    points, rng = np.random.default_rng(0).random((700, 2)), np.random.default_rng(0)
    kernel = np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / 0.01)
    A = data.undirected(*rng.integers(300, size=(2, 9000)), 300)
    for W in kernel, 0.1 * (1 - np.eye(300)), *(weight * A for weight in np.arange(1, 30) / 31):
        W = W.astype(dtype)
        assert gs.operator(scipy_laplacian(W)).facts.is_laplacian
        assert gs.operator(np.diag(dense(W).sum(axis=1)) - dense(W)).facts.is_laplacian


def test_an_outlier_whose_rounding_underflows_is_not_taken_for_a_shift():
    A = uneven(data.grid(9)).tolil()
    A[80] = A[:, 80] = 0
    A[80, :3] = A[:3, 80] = 1e-320
    assert gs.operator(np.diag(dense(A).sum(axis=1)) - dense(A)).facts.is_laplacian


SPIKES = {
    "isclose": lambda lam: np.isclose(lam, 2),
    "narrow": lambda lam: 1.0 * (abs(lam - 2) < 1e-9),
    "notch": lambda lam: np.where(np.isclose(lam, 2), 0, np.exp(-lam)),
    "all but": lambda lam: ~np.isclose(lam, 2),
    "irrational": lambda lam: abs(lam - 4.580793) < 1e-6,
    "one at a time": lambda lam: 1 if math.isclose(lam, 2) else 0,
}


@pytest.mark.parametrize("name", SPIKES)
def test_a_spike_at_an_eigenvalue_of_the_karate_club(name):
    nx = pytest.importorskip("networkx")
    A, g, x = nx.to_numpy_array(nx.karate_club_graph(), weight=None), SPIKES[name], noise(34)
    expected = dense_filter(np.vectorize(g, [float]), dense_laplacian(A), x)
    assert norm(expected) > 0.01
    assert distance(gs.apply_filter(g, gs.laplacian(A), x), expected) <= 1e-6 * norm(x)
    for method in "chebyshev", "rational":
        with pytest.raises(ValueError, match="a jump"):
            gs.apply_filter(g, gs.laplacian(A), x, method=method, max_degree=100)


VALUE = grid_values(12_000)[3777]


@pytest.mark.parametrize(
    "g",
    [
        lambda lam: np.isclose(lam, 2),
        lambda lam: np.isclose(lam, VALUE, rtol=1e-11, atol=0).astype(float),
        lambda lam: np.where(abs(lam - VALUE) < 1e-9, 0, 1),
        lambda lam: (lam > VALUE - 1e-10) & (lam < VALUE + 1e-10),
        lambda lam: math.isclose(lam, 2),
    ],
)
def test_a_spike_on_a_large_graph(g):
    x = noise(12_000)
    expected = by_dct(np.vectorize(g, [float]), x, 12_000)
    assert min(norm(expected), distance(expected, x)) > 0.01
    assert distance(gs.apply_filter(g, gs.laplacian(path(12_000)), x), expected) <= 1e-6 * norm(x)


def test_a_notch_in_a_smooth_response():
    L, value = gs.laplacian(path(300)), grid_values(300)[77]

    def g(lam):
        return np.exp(-lam) * ~np.isclose(lam, value)

    assert distance(gs.apply_filter(g, L, noise(300)), by_dct(g, noise(300), 300)) <= 2e-5
    beyond = gs.EigenFilter(lambda lam: np.exp(-5e3 * lam) + (lam == value), gs.eigenbasis(L, 20))
    assert beyond.error_bound >= 1


def test_a_spike_that_cannot_be_found_is_refused_until_it_has_a_knot():
    L, x = gs.laplacian(path(12_000)), noise(12_000)

    def g(lam):
        return math.isclose(lam, VALUE)

    with pytest.raises(ValueError, match="knots"):
        gs.apply_filter(g, L, x)
    g.knots = [VALUE]
    assert distance(gs.apply_filter(g, L, x), by_dct(np.vectorize(g), x, 12_000)) <= 1e-6 * norm(x)
    with pytest.raises(ValueError, match="clear of the eigenvalues"):
        gs.apply_filter(lambda lam: lam == 1, gs.laplacian(star(30)), noise(30))


def test_a_formula_may_fail_at_a_round_number():
    g, x = np.vectorize(lambda lam: math.sin(lam - 1.5) / (float(lam) - 1.5)), noise(25)
    assert distance(gs.apply_filter(g, gs.laplacian(data.grid(5)), x), by_dct(g, x, 5, 5)) <= 1e-5


def test_a_response_that_really_is_constant_is_not_refused():
    L, x = gs.laplacian(path(12_000)), noise(12_000)
    bank = [lambda lam: lam < 100, lambda lam: lam > 100, np.isfinite, np.zeros_like]
    assert_allclose(gs.apply_filter(bank, L, x), [x, 0 * x, x, 0 * x])


@pytest.mark.parametrize(
    "g", [R.heat(3), R.tikhonov(5), R.highpass(2), R.heat(1e5), lambda lam: lam < 0.03]
)
def test_an_offset_costs_no_accuracy(g):
    x = noise(2500)
    y = gs.apply_filter(g, gs.laplacian(data.grid(50)), 1.7e9 + x)
    assert abs(y - 1.7e9 * g(0.0) - by_dct(g, x, 50, 50)).max() <= 1e-3


@pytest.mark.parametrize("g", [lambda lam: lam > 3.9999, lambda lam: abs(lam - 1.3) < 3e-3])
def test_an_offset_does_not_leak_into_a_few_other_eigenvectors(g):
    x = noise(12_000)
    y = gs.apply_filter(g, gs.laplacian(path(12_000)), 1.7e9 + x)
    assert abs(y - by_dct(g, x, 12_000)).max() <= 1e-3


@pytest.mark.parametrize(
    ("A", "g"),
    [
        (cloud((12, 0)), R.heat(30)),
        (cloud((7, 0)), R.meyer(3, 2)[1]),  # its kinks take a tapered series
        (path(200, np.geomspace(1, 1e-100, 199)), R.heat(30)),  # a series in the walk's powers
    ],
)
def test_a_random_walk_with_weak_ties_keeps_a_constant(A, g):
    H = gs.ChebyshevFilter(g, gs.laplacian(A, "random_walk"))
    assert_allclose(H @ np.ones(A.shape[0]), g(0), rtol=0, atol=1e-12)


@pytest.mark.parametrize(("p", "shift"), [(-10, 1), (-6, 0.5), (-7.5, 1)])
def test_a_steep_power_on_a_high_mode(p, shift):
    wave = np.cos(np.pi * 90 * (np.arange(100) + 0.5) / 100)
    x, value = np.outer(wave, wave).ravel(), grid_values(100, 100)[90, 90]
    y = gs.apply_filter(R.power(p, shift), gs.laplacian(data.grid(100)), x)
    assert distance(y, (value + shift) ** p * x) <= 1e-6 * norm(y)


def test_a_high_positive_power_on_a_low_mode():
    x, g = np.cos(np.pi * (np.arange(3000) + 0.5) / 3000), R.power(30, 4)
    y = gs.apply_filter(g, gs.laplacian(path(3000)), x)
    assert distance(y, g(grid_values(3000)[1]) * x) <= 1e-6 * norm(y)


@pytest.mark.parametrize("kind", ["combinatorial", "normalized", "random_walk"])
@pytest.mark.parametrize("tie", [1e-13, 1e-60])
@pytest.mark.parametrize("closing", [0, 1, -1])  # an edge between the ends can unbalance it
def test_interpolation_across_the_weak_ties_of_a_signed_path(kind, tie, closing):
    rng = np.random.default_rng(0)
    sizes, signs = rng.uniform(0.5, 1, 39), rng.choice([-1, 1], 39)
    sizes[[10, 25]] = tie, 3 * tie
    A = path(40, sizes * signs).tolil()
    A[0, 39] = A[39, 0] = closing
    # Resistors in series, once the signs are moved to the nodes.
    resistance = np.append(0, np.cumsum(1 / sizes))
    expected = np.append(1, np.cumprod(signs)) * (1 + resistance / resistance[-1])
    if kind == "normalized":
        expected *= np.sqrt(abs(A).sum(axis=1))
    y = gs.interpolate(gs.laplacian(A, kind, signed=True), expected, np.arange(40) % 39 == 0)
    assert abs(y - expected).max() <= 1e-6


def path_with_a_triangle(tie, third_side):
    """The triangle at one end unbalances it, and two weak ties leave the rest nearly balanced."""
    weights = np.random.default_rng(0).uniform(0.5, 1, 39)
    weights[[10, 25]] = tie
    A = sp.triu(path(40, weights), format="lil")
    A[0, 2] = third_side
    return A


@pytest.mark.parametrize("kind", ["combinatorial", "normalized"])
def test_a_signed_graph_keeps_the_ties_that_its_degrees_have_lost(kind):
    A, b = path_with_a_triangle(1e-11, -1), noise(40)
    L, mp = gs.laplacian(A + A.T, kind, signed=True), pytest.importorskip("mpmath").mp.clone()
    mp.dps = 50
    W = mp.matrix((A + A.T).toarray().tolist())
    degrees = W.apply(abs) * mp.ones(40, 1)
    scaling = mp.diag([1 / mp.sqrt(d) if kind == "normalized" else 1 for d in degrees])
    matrix = scaling * (mp.diag(degrees) - W) * scaling
    expected = np.array(mp.lu_solve(matrix, b.tolist()).tolist(), float)[:, 0]
    assert distance(gs.solve(L, b), expected) <= 1e-6 * norm(expected)
    least = float(min(mp.eigsy(matrix, eigvals_only=True)))
    assert gs.eigenbasis(L, 1).values[0] == pytest.approx(least, rel=1e-6, abs=0)


def test_phases_give_no_answer_that_depends_on_a_lost_tie():
    L = gs.magnetic_laplacian(path_with_a_triangle(1e-11, 1))
    with pytest.raises(gs.ConvergenceError, match="too weakly"):
        gs.interpolate(L, np.arange(40.0), np.arange(40) % 39 == 0)
    with pytest.raises(gs.ConvergenceError, match="weakest edges"):
        gs.solve(L, noise(40))


def test_a_trace_whose_squares_would_overflow():
    A = sp.block_diag([1 - np.eye(400), data.grid(30)])
    found = gs.trace(np.exp, gs.operator(A))
    assert abs(found.estimate - math.exp(399)) <= 4 * found.standard_error <= 0.01 * math.exp(399)


@pytest.mark.parametrize("gain", [1e250, 1e-250])
@pytest.mark.parametrize("function", [gs.trace, gs.diagonal])
def test_estimates_scale_with_the_response(function, gain):
    L = gs.laplacian(data.grid(40))
    plain = function(lambda lam: np.exp(-lam), L, tol=0.1)
    assert_allclose(
        np.divide(function(lambda lam: gain * np.exp(-lam), L, tol=0.1), gain), plain, 1e-3
    )


@pytest.mark.parametrize("kind", ["combinatorial", "random_walk"])
@pytest.mark.parametrize(
    ("g", "options", "most"),
    [
        (R.heat(1), {"k": 20}, 1.5),
        (R.heat(1000), {"k": 20}, 0.02),
        (R.heat(1e5), {"k": 20}, 2e-6),
        (lambda lam: lam <= 0.01, {"cutoff": 0.01}, 2e-6),
        (R.highpass(1.9), {"k": 20, "which": "highest"}, 1.5),
        (R.bandpass(0.98, 1.02), {"k": 60, "near": 1}, 2e-6),
        (R.bandpass(0.9, 1.1), {"k": 6, "near": 1}, 1.5),
    ],
)
def test_the_bound_of_a_truncated_basis_counts_what_it_leaves_out(kind, g, options, most):
    L = gs.laplacian(path(600), kind)
    H = gs.EigenFilter(g, gs.eigenbasis(L, **options))
    error = np.linalg.norm(H @ np.eye(600) - testing.reference(g, L, np.eye(600)), 2)
    assert error <= H.error_bound <= most


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "i1"])
def test_a_sparse_product_has_the_precision_of_a_dense_one(dtype):
    x = np.eye(5, 2, dtype=dtype)
    for L in gs.laplacian(path(5), "random_walk"), gs.magnetic_laplacian(sp.triu(path(5))):
        assert (L @ sp.csr_array(x)).dtype == (sp.csr_array(x.T) @ L).dtype == (L @ x).dtype
    with pytest.raises(ValueError, match="overflow float32"):
        gs.laplacian(path(5, 1e10)) @ sp.csr_array(np.float32(1e30) * np.eye(5, dtype="f4"))


def test_these_cases_on_every_engine(device):
    M = single_laplacian(uneven(data.grid(6)))
    assert gs.operator(M, device=device).facts.is_laplacian
    shifted = M + sp.eye_array(36, dtype=np.float32) * np.float32(1e-6)
    assert not gs.operator(shifted, device=device).facts.is_laplacian

    A, x, known = path_with_a_triangle(1e-7, -1)[:16, :16], noise(16), np.arange(16) % 15 == 0
    L = gs.laplacian(A + A.T, "random_walk", signed=True, device=device)
    entries = L.tocsr().toarray()
    expected = np.linalg.solve(entries[1:-1, 1:-1], -entries[1:-1, known] @ x[known])
    assert_allclose(gs.interpolate(L, x, known)[1:-1], expected, atol=1e-6)
    assert distance(gs.solve(L, x), y := np.linalg.solve(entries, x)) <= 1e-6 * norm(y)
    assert gs.EigenFilter(R.heat(1), gs.eigenbasis(L, 3)).error_bound > 0.5

    # So much smoothing makes the diagonal's rounding matter. It leaves the known values' mean.
    vertices, faces = data.sphere(0)
    mesh = gs.mesh_laplacian(vertices + 0.5 * noise(12, 3), faces, device=device)
    y = gs.interpolate(mesh, 1 + x[:12], np.arange(12) < 2, tau=1e8)
    assert_allclose(y, np.average(1 + x[:2], weights=mesh.mass[:2]), atol=1e-6)
    magnetic = gs.magnetic_laplacian(sp.triu(ring(12)), 1e-6, device=device)
    with pytest.raises(gs.ConvergenceError, match="too weakly"):
        gs.interpolate(magnetic, 1 + x[:12], np.arange(12) < 2, tau=1e10)

    y = gs.apply_filter(lambda lam: np.isclose(lam, 2), gs.laplacian(path(16), device=device), x)
    assert_allclose(y, by_dct(lambda lam: np.isclose(lam, 2), x, 16), atol=1e-6)


def test_an_eigenvalues_bound_counts_the_rounding_of_long_solves():
    basis = gs.eigenbasis(gs.laplacian(path(20_000, 0.3), "normalized"), 60)
    expected = 2 * np.sin(np.pi * np.arange(60) / 2 / 19_999) ** 2
    assert (abs(basis.values - expected) <= basis.errors).all()
    assert (basis.errors <= 1e-7 * expected).all()


def test_a_lambda_max_that_is_just_too_low_for_a_high_degree():
    L = gs.laplacian(path(3000))
    with pytest.raises(ValueError, match="blows up"):
        gs.ChebyshevFilter.from_coefficients(np.eye(201)[200], L, lambda_max=3.999)
    H = gs.ChebyshevFilter.from_coefficients(np.eye(201)[200], L, lambda_max=3.9999)
    assert 1 < norm(H @ (x := (-1.0) ** np.arange(3000))) / norm(x) < 10


def test_small_weights_with_masses_change_nothing():
    mass, x = 10 ** -np.random.default_rng(0).random(400), noise(400)
    small, usual = (
        gs.apply_filter(lambda lam, s=s: lam > 0.777 * s, gs.laplacian(path(400, s), mass=mass), x)
        for s in (1e-9, 1.0)
    )
    assert_allclose(small, usual, atol=1e-8)


def test_a_rational_filters_bound_counts_the_rounding_of_its_solve():
    n = 100_000
    H, x = gs.RationalFilter(R.tikhonov(1e7), gs.laplacian(path(n)), tol=1e-10), np.arange(n) + 0.5
    x, gain = np.cos(np.pi * x / n), R.tikhonov(1e7)(4 * np.sin(np.pi / (2 * n)) ** 2)
    assert distance(H @ x, gain * x) <= H.error_bound * norm(x) <= 1e-10 * norm(x)


def test_a_very_loose_tolerance_for_a_fractional_power():
    g, L, x = R.power(-0.25, 1), gs.laplacian(path(300)), noise(300)
    expected = gs.testing.reference(g, L, x)
    assert distance(gs.RationalFilter(g, L, tol=0.9) @ x, expected) <= 0.9 * norm(expected)


def test_light_nodes_amplify_the_rounding_of_a_small_graphs_eigenvalues():
    A = np.diag([1, 1e-7, 1, 1e-17, 1e-10], 1)
    order = [1, 5, 2, 3, 4, 0]
    L = gs.laplacian((A + A.T)[order][:, order], "random_walk")
    expected = testing.reference(R.heat(1e7), L, np.eye(6))
    assert_allclose(gs.apply_filter(R.heat(1e7), L, np.eye(6)), expected, atol=1e-6)


def test_a_tiny_graphs_product_with_float32_keeps_its_digits():
    L = gs.laplacian(0.1 * gs.graphs.path(141))
    x = (1000 + np.sin(np.arange(141))).astype(np.float32)
    assert_allclose(L @ x, L.tocsr() @ x.astype(float), atol=1e-7)
