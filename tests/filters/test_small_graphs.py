"""Small graphs and unions of them, which take dense algebra: the promise holds there too."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.linalg import norm
from numpy.testing import assert_allclose
from scipy.fft import dct, idct
from scipy.sparse.csgraph import connected_components

import graphspec as gs
from graphspec import responses as R
from graphspec import testing
from graphspec.graphs import path

KINDS = "combinatorial", "normalized", "random_walk"


def molecules(count, seed=0):
    rng = np.random.default_rng(seed)
    return [gs.graphs.knn(rng.random((n, 2)), 2) for n in rng.integers(4, 40, count)]


def two_paths(tie, n=20):
    weights = np.ones(n - 1)
    weights[n // 2 - 1] = tie
    return sp.diags_array([weights, weights], offsets=[-1, 1]).tocsr()


def is_multiplied_out(H):
    return "a dense matrix" in str(H.plan)


@pytest.mark.parametrize("kind", KINDS)
def test_a_filter_that_is_multiplied_out_is_still_its_polynomial(kind):
    L = gs.laplacian(gs.graphs.grid(6, 7), kind)
    W = gs.prepare_filter([R.heat(0.2), R.heat(0.5)], L)
    assert W.method == "chebyshev"
    assert is_multiplied_out(W)
    plain = gs.ChebyshevFilter.from_coefficients(W.coefficients, L, lambda_max=W.interval[1])
    assert not is_multiplied_out(plain)
    x = np.random.default_rng(0).standard_normal((42, 3))
    assert_allclose(W @ x, plain @ x, atol=1e-13)
    assert_allclose(W.T @ (W @ x), plain.T @ (W @ x), atol=1e-13)
    assert_allclose(W.solve(W @ x), x, atol=1e-5)


def test_a_filter_that_is_multiplied_out_stays_local():
    H = gs.prepare_filter(R.heat(0.1), gs.laplacian(path(100)))
    assert is_multiplied_out(H)
    assert np.flatnonzero(H @ np.eye(100)[0]).max() == H.degree


@pytest.mark.parametrize("p", [-3, -1, -0.5, 0.5, 2])
@pytest.mark.parametrize("shift", [0, 1e-9, 0.3])
@pytest.mark.parametrize("n", [8, 40, 200])
def test_a_power_is_right_beside_its_own_result_on_every_mode(n, shift, p):
    """The exception is what rounding the signal causes, since a mode is not exact in float64."""
    L, g = gs.laplacian(path(n)), R.power(p, shift)
    gains = g(4 * np.sin(np.pi * np.arange(n) / (2 * n)) ** 2)
    modes = idct(np.eye(n), axis=0, norm="ortho")[:, [1, n // 2, n - 1]]
    expected = idct(gains[:, None] * dct(modes, axis=0), axis=0)
    allowed = 1e-6 * norm(expected, axis=0) + 1e-14 * gains.max()
    for y in gs.apply_filter(g, L, modes), gs.prepare_filter(g, L) @ modes:
        assert (norm(y - expected, axis=0) <= allowed).all()


@pytest.mark.parametrize("tie", [1, 1e-4, 1e-8, 1e-13, 1e-30])
def test_a_small_solve_keeps_a_weak_edge(tie):
    L, b = gs.laplacian(two_paths(tie)), np.eye(20)[0] - np.eye(20)[-1]
    for y in gs.solve(L, b), gs.prepare_filter(R.power(-1), L) @ b:
        assert y[0] - y[-1] == pytest.approx(18 + 1 / tie, rel=1e-6)  # resistors in series


@pytest.mark.parametrize("tie", [1e-4, 1e-13, 1e-30])
def test_small_filters_and_traces_keep_a_weak_edge(tie):
    L, g, x = gs.laplacian(two_paths(tie)), R.heat(5 / tie), np.repeat([1.0, -1.0], 10)
    expected = testing.reference(g, L, x)
    assert norm(expected) == pytest.approx(np.exp(-1) * norm(x), rel=0.01)
    assert norm(gs.apply_filter(g, L, x) - expected) <= 1e-6 * norm(x)
    assert gs.trace(g, L).estimate == pytest.approx(1 + np.exp(-1), rel=1e-3)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("g", [R.heat(40), R.power(-1, 0.1), lambda lam: lam < 0.777])
def test_a_union_gives_what_its_graphs_give_alone(kind, g):
    graphs = molecules(30)
    operators = [gs.laplacian(A, kind) for A in graphs]
    matrices = [testing.reference(g, L, np.eye(L.shape[0])) for L in operators]
    order = np.random.default_rng(1).permutation(sum(map(len, matrices)))
    expected = sp.block_diag(matrices).toarray()[order][:, order]
    L = gs.laplacian(sp.csr_array(sp.block_diag(graphs))[order][:, order], kind)
    x = np.cos(np.arange(len(order)))
    assert norm(gs.apply_filter(g, L, x) - expected @ x) <= 1e-6 * norm(expected @ x)
    assert gs.trace(g, L).estimate == pytest.approx(expected.trace(), rel=1e-9)
    assert_allclose(gs.diagonal([g, g], L).estimate[1], expected.diagonal(), atol=1e-9)


def test_a_complex_operator_has_one_multiplier_for_each_node():
    L = gs.magnetic_laplacian(sp.triu(gs.graphs.ring(9)), 0.1)
    H = gs.prepare_filter(lambda lam: lam < 0.777, L)
    assert np.array_equal(H.multipliers, np.linalg.eigvalsh(L.tocsr().toarray()) < 0.777)


@pytest.mark.parametrize("g", [R.tikhonov(100), R.tikhonov(1e12), R.pagerank(1e-3)])
def test_a_resolvent_takes_one_solve_at_its_own_pole(g):
    H, x = gs.RationalFilter(g, gs.laplacian(path(900))), np.cos(np.arange(900) ** 2)
    assert H.solves == 1
    assert g(H.shifts[0]) == pytest.approx(0.5, rel=1e-14)
    expected = idct(g(4 * np.sin(np.pi * np.arange(900) / 1800) ** 2) * dct(x))
    assert norm(H @ x - expected) <= H.error_bound * norm(x)


@pytest.mark.parametrize("seed", range(5))
def test_components_of_tiny_graphs_are_in_the_order_of_their_first_nodes(seed):
    A = sp.random_array((40, 40), density=0.02, rng=seed)
    count, labels = gs.laplacian(A + A.T).matrix.components
    expected = connected_components(A, directed=False)
    assert count == expected[0]
    assert np.array_equal(labels, expected[1])


@pytest.mark.parametrize(
    "options", [{"k": 120}, {"k": 9, "which": "highest"}, {"k": 5, "near": 1.3}, {"cutoff": 0.01}]
)
def test_the_basis_of_a_union_has_the_signs_and_residuals_of_any_other(options):
    A = sp.block_diag([*molecules(40), [[0]]], "csr")
    L = gs.laplacian(A)
    basis, M = gs.eigenbasis(L, **options), L.tocsr().toarray()
    assert basis.plan.method == "components"
    V = basis.vectors
    assert_allclose(V.T @ V, np.eye(V.shape[1]), atol=1e-12)
    assert_allclose(norm(M @ V - V * basis.values, axis=0), basis.residuals, atol=1e-14)
    assert basis.residuals.max() < 1e-13
    # Masses of 1 change nothing, but those vectors are checked as dense ones.
    dense = gs.eigenbasis(gs.laplacian(A, mass=np.ones(len(M))), **options)
    assert_allclose(V, dense.vectors, atol=1e-12)


def test_a_union_may_have_no_pair_in_a_range():
    L = gs.laplacian(sp.block_diag(molecules(40), "csr"))
    assert gs.eigenbasis(L, cutoff=1e3, which="highest").vectors.shape == (L.shape[0], 0)


@pytest.mark.parametrize("method", ["auto", "exact"])
def test_an_offset_does_not_leak_onto_the_lightest_nodes(method):
    rng = np.random.default_rng(0)
    A = sp.block_diag([path(12)] * 40)
    L = gs.laplacian(A * 1e-9, mass=10 ** rng.uniform(-9, -1, 480))
    H = gs.prepare_filter(lambda lam: lam > 1e-12, L, method=method)
    assert H.method == "exact"
    assert abs(H @ np.ones(480)).max() < 1e-14
