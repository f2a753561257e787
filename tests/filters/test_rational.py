"""Rational filters, `solve`, and the choice of a method."""

import functools

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.fft import dctn, idctn
from scipy.sparse.linalg import spsolve

import graphspec as gs
from benchmarks import data
from graphspec.responses import heat, lowpass, mexican_hat, power, tikhonov

from .. import devices
from ..oracles import dense_laplacian, distance, graphs, heavy_path, noise, norm, path

PIECES = sp.block_diag([data.grid(9), data.power_law(120), [[0]], path(15)], "csr")
SOLVERS = {
    "diagonal": {"most_work": 0, "sparsifying": np.inf},
    "sparsified": {"most_work": 0, "sparsifying": 0, "long_job": 0},
    "exact": {"sparsifying": np.inf, "long_job": 0},
}


def on(solver, engine="blocked"):
    return devices.changed(devices.use(engine), **SOLVERS[solver])


def by_eigh(bank, A, kind, x):
    values, vectors = np.linalg.eigh(dense_laplacian(A, kind))
    values[values < 1e-12] = 0
    with np.errstate(all="ignore"):
        table = np.array([g(values) * 1.0 for g in bank])
    return np.einsum("ik,bk,k...->bi...", vectors, table, vectors.T @ x), abs(table).max(axis=1)


RESPONSES = {
    "tikhonov": (tikhonov(1e6), 1),
    "heat": (heat(1e3), 14),
    "long heat": (heat(1e12), 14),
    "complex": (lambda lam: np.exp(-(300 + 200j) * lam), 30),
    "root": (np.sqrt, 17),
    "logarithm": (lambda lam: np.log(lam + 1e-6), 40),
    "thresholded": (lambda lam: np.where(lam > 1e-9, lam**-0.5, 0), 40),
    "constant": (lambda lam: 0 * lam + 2, 0),
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("name", RESPONSES)
def test_the_promise_with_each_solver(solver, name):
    (g, most), x = RESPONSES[name], noise(PIECES.shape[0], 3)
    H = gs.RationalFilter(g, gs.laplacian(PIECES, device=on(solver)))
    (expected,), (peak,) = by_eigh([g], PIECES, "combinatorial", x)
    assert distance(H @ x, expected) <= (H.error_bound + 1e-12) * peak * norm(x)
    assert H.error_bound <= 1e-6
    assert H.solves <= most


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize(("p", "shift"), [(-1, 0), (-3, 0), (-0.5, 0), (-1.25, 1e-4), (2.5, 0)])
def test_a_power_is_right_beside_its_own_result(solver, p, shift):
    L = gs.laplacian(PIECES, "normalized", device=on(solver))
    x = L @ (L @ noise(PIECES.shape[0], 2))  # rough, so that max|g| says little
    (expected,), _ = by_eigh([power(p, shift)], PIECES, "normalized", x)
    H = gs.RationalFilter(power(p, shift), L)
    assert distance(H @ x, expected) <= 1e-6 * norm(expected)
    assert len(H.shifts) <= 17


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_bank_has_one_shift_and_an_inverse(solver):
    L, x = gs.laplacian(PIECES, device=on(solver)), noise(PIECES.shape[0], 2)
    W = gs.RationalFilter(bank := [heat(10), heat(100), lambda lam: 1 - heat(30)(lam)], L)
    assert len(W.shifts) == 1
    assert_allclose(W @ x, by_eigh(bank, PIECES, "combinatorial", x)[0], atol=1e-5)
    assert_allclose(
        W.T @ (W @ x),
        by_eigh([lambda lam: sum(g(lam) ** 2 for g in bank)], PIECES, "combinatorial", x)[0][0],
        atol=1e-4,
    )
    assert_allclose(W.solve(W @ x, tol=1e-4), x, atol=1e-3)


def test_a_narrow_band_far_from_the_shift_is_not_missed():
    def g(lam):
        return heat(1e6)(lam) + np.exp(-(((lam - 1) / 0.01) ** 2))

    x = noise(2000)
    expected = idctn(g(2 - 2 * np.cos(np.pi * np.arange(2000) / 2000)) * dctn(x))
    assert distance(gs.apply_filter(g, gs.laplacian(path(2000)), x), expected) <= 1e-6 * norm(x)


def test_each_column_may_have_its_own_extreme_scale():
    L, x = gs.laplacian(data.grid(20)), noise(400, 2)
    H = gs.RationalFilter(heat(99), L)
    for weight, size in (1e200, [1e150, 1]), (1e-200, [1, 1e-250]):
        scaled = gs.laplacian(data.grid(20) * weight)
        assert_allclose(gs.solve(scaled, x * size) / size * weight, gs.solve(L, x), atol=1e-5)
        assert_allclose(gs.RationalFilter(heat(99 / weight), scaled) @ x, H @ x, atol=1e-5)


@given(A=graphs(), kind=st.sampled_from(["combinatorial", "normalized", "random_walk"]))
def test_roots_and_the_pseudo_inverse(A, kind):
    L, x = gs.laplacian(A, kind), noise(A.shape[0])
    root, y = gs.prepare_filter(power(0.5), L, tol=1e-8), L @ x
    assert distance(root @ (root @ x), y) <= 1e-6 * norm(y)
    assert distance(L @ gs.solve(L, y, tol=1e-9), y) <= 1e-6 * norm(y)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_slow_mode_that_the_right_side_hardly_shows(solver):
    A = sp.block_diag([data.power_law(300) + path(300)] * 2, "lil")
    A[0, 300] = A[300, 0] = 1e-7
    L, x = gs.laplacian(A, device=on(solver)), noise(600) + (np.arange(600) < 300)
    assert distance(gs.solve(L, L @ x, tol=1e-5), x - x.mean()) <= 1e-5 * norm(x)


def test_ties_of_1e_minus_100_on_cuda():
    L = gs.laplacian(heavy_path(400, 1e-100), device=devices.use("cuda"))
    y = gs.solve(L, np.eye(400)[0] - np.eye(400)[399])
    assert y[0] - y[-1] == pytest.approx(1e100)


def test_ties_of_1e_minus_100():
    b, A = np.eye(400)[0] - np.eye(400)[399], heavy_path(400, 1e-100)
    y = gs.solve(gs.laplacian(A), b)
    assert y[0] - y[-1] == pytest.approx(1e100)
    for device in on("diagonal"), on("sparsified"):
        with pytest.raises(gs.ConvergenceError, match="weakest edges"):
            gs.solve(gs.laplacian(A[120:150, 120:150], device=device), noise(30))


@pytest.mark.parametrize("solver", ["diagonal", "exact"])
def test_general_matrices(solver):
    M, b = gs.laplacian(data.grid(12), "normalized").tocsr(), noise(144)
    build = functools.partial(gs.operator, device=on(solver))
    for K in M @ M + 1e-5 * sp.eye_array(144), M + sp.diags_array(np.eye(144)[0]):
        expected = np.linalg.solve(K.toarray(), b)
        assert distance(gs.solve(build(K), b), expected) <= 1e-6 * norm(expected)
        root = gs.RationalFilter(power(-0.5), build(K))
        assert distance(root @ (root @ b), expected) <= 1e-5 * norm(expected)
    expected = by_eigh([lambda lam: heat(1e5)(lam**2)], data.grid(12), "normalized", b)[0][0]
    assert distance(gs.RationalFilter(heat(1e5), build(M @ M)) @ b, expected) <= 1e-6 * norm(b)
    for K in M @ M, M - 0.5 * sp.eye_array(144), -M:
        with pytest.raises(ValueError, match="not positive definite"):
            gs.solve(build(K), K @ b)


@pytest.mark.parametrize("p", [-2, -1, -0.5, 0.5])
def test_a_power_is_zero_on_a_graph_with_no_edges(p):
    assert not gs.apply_filter(power(p), gs.laplacian(np.zeros((3, 3))), noise(3)).any()


def test_bad_arguments():
    L = gs.laplacian(path(5))
    for call, message in [
        (lambda: gs.solve(L, np.ones(5), shift=-1), "negative"),
        (lambda: gs.solve(L, np.ones(4)), "must begin with 5"),
        (lambda: gs.prepare_filter(heat(1), L, method="rational", degree=3), "leave out degree"),
        (lambda: gs.prepare_filter(lambda lam: 1 / lam, L), "responses.power"),
        (lambda: gs.ChebyshevFilter(power(-1), L), "prepare_filter"),
        (lambda: gs.RationalFilter(lambda lam: lam < 1, L), "method=.exact"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    ("n", "g", "method"),
    [
        (20_000, heat(3), "chebyshev"),
        (20_000, power(-0.5, 1), "chebyshev"),
        (20_000, power(2), "chebyshev"),
        (20_000, mexican_hat(5, 4), "chebyshev"),
        (20_000, heat(1e7), "rational"),
        (20_000, lowpass(1e-5), "rational"),
        (20_000, np.sqrt, "rational"),
        (20_000, lambda lam: np.where(lam > 1e-10, 1 / lam, 0), "rational"),
        (20_000, lambda lam: lam < 1e-5, "exact"),
        (20_000, [lambda lam: lam > 1e-5, lambda lam: abs(lam - 1e-5) < 5e-6], "exact"),
        (20_000, lambda lam: abs(lam - 1.3) < 3e-3, "exact"),
        (20_000, lambda lam: lam > 3.9999, "exact"),
        (400, lambda lam: lam < 1.001, "exact"),
        (40, lambda lam: 1 / (lam - 1), "exact"),
    ],
)
def test_the_choice(n, g, method):
    H, x = gs.prepare_filter(g, gs.laplacian(path(n))), noise(n)
    assert H.method == method
    values = 4 * np.sin(np.pi * np.arange(n) / (2 * n)) ** 2
    for band, y in zip(g if isinstance(g, list) else [g], (H @ x).reshape(-1, n)):
        with np.errstate(divide="ignore"):
            row = band(values)
        assert distance(y, idctn(row * dctn(x))) <= 1e-6 * abs(row).max() * norm(x)


def test_an_ideal_high_pass_on_a_random_walk():
    A, g = data.nearest_neighbours(2500), lambda lam: lam > 0.05
    H, x = gs.prepare_filter(g, L := gs.laplacian(A, "random_walk")), noise(2500)
    assert len(H.multipliers) < 100
    low = gs.EigenFilter(lambda lam: lam <= 0.05, gs.eigenbasis(L, cutoff=0.05))
    assert_allclose(H @ x, x - low @ x, atol=1e-5)
    assert_allclose(H.T @ x, x - low.T @ x, atol=1e-5)


def test_a_million_nodes_against_the_cosine_transform():
    L, x = gs.laplacian(data.grid(1000)), noise(1000, 1000)
    line = 4 * np.sin(np.pi * np.arange(1000) / 2000) ** 2
    values, spectrum = line + line[:, None], dctn(x)
    expected = idctn(power(-1)(values) * spectrum).ravel()
    assert distance(gs.solve(L, x.ravel()), expected) <= 1e-6 * norm(expected)
    expected = idctn(heat(1e5)(values) * spectrum).ravel()
    assert distance(gs.apply_filter(heat(1e5), L, x.ravel()), expected) <= 1e-6 * norm(x)


@pytest.mark.parametrize("name", ["New York", "as20graph"])
def test_strong_smoothing_of_real_graphs(name):
    if name == "New York":
        A, tau = data.roads("NY"), 1e6
    else:
        pytest.importorskip("pandas")
        A, tau = gs.io.read_graph(data.path_of("formats/as20graph.txt"))[0], 1e4
    L, x = gs.laplacian(A), noise(A.shape[0])
    expected = spsolve((sp.eye_array(len(x)) + tau * L.tocsr()).tocsc(), x)
    y = gs.apply_filter(tikhonov(tau), L, x)
    assert distance(y, expected) <= 1e-6 * norm(x)
    assert_array_equal(gs.apply_filter(tikhonov(tau), L, x), y)


@pytest.mark.parametrize("kind", ["combinatorial", "normalized"])
def test_the_null_space_does_not_take_a_matern_fields_budget(kind):
    A = data.stored("cora")
    L, x = gs.laplacian(A, kind), noise(2708)
    values, vectors = np.linalg.eigh(L.tocsr().toarray())
    rest = vectors[:, values > 1e-9]
    expected = rest @ ((1e-3 + values[values > 1e-9]) ** -4 * (rest.T @ x))
    y = gs.apply_filter(power(-4, 1e-3), L, x)
    assert distance(rest @ (rest.T @ y), expected) <= 1e-6 * norm(expected)


def test_a_large_mean_leaves_nothing_behind():
    n = 300_000
    b, expected = np.zeros(n), np.clip(np.arange(n), 100_000, 100_009) * -1.0
    b[[100_000, 100_009]] = 1, -1
    y = gs.solve(gs.laplacian(path(n)), b + 1.125)
    assert distance(y, expected - expected.mean()) <= 1e-5 * norm(expected - expected.mean())


@pytest.mark.parametrize("k", [40, 77, 101, 150, 222])
def test_a_narrow_ideal_band_is_found(k):
    value, x = 4 * np.sin(np.pi * k / 600) ** 2, np.cos(np.pi * k * (np.arange(300) + 0.5) / 300)
    y = gs.apply_filter(lambda lam: abs(lam - value) < 1e-4, gs.laplacian(path(300)), x)
    assert_allclose(y, x, atol=1e-6)


def test_a_bank_with_the_pseudo_inverse_is_a_frame():
    W, x = gs.RationalFilter([power(-1), heat(1)], gs.laplacian(path(5))), noise(5)
    assert_allclose(W.solve(W @ x), x, atol=1e-5)


def test_a_shift_near_the_limits_of_float64():
    L, b = gs.laplacian(path(3000)), noise(3000)
    assert_allclose(gs.solve(L, b, shift=1e-300) * 1e-300, b.mean())
