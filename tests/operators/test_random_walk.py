import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy.linalg import expm

import graphspec as gs

from ..oracles import cloud, distance, dtypes, graphs, host, noise, norm, path, star, walk


def random_walk(A):
    return np.eye(A.shape[0]) - walk(A)


@given(A=graphs(30), dtype=dtypes)
def test_products_and_their_true_transposes(device, A, dtype):
    L, M = gs.laplacian(A, "random_walk", device=device), random_walk(A)
    x = noise(A.shape[0], 2, dtype=dtype)
    assert_allclose(L.tocsr().toarray(), M, atol=1e-14)
    for found, expected in (L @ x, M @ x), (L.T @ x, M.T @ x), (x.T @ L, x.T @ M):
        assert distance(found, expected) <= 100 * np.finfo(dtype).eps * norm(x)


@given(A=graphs(30))
def test_eigenvectors_are_orthonormal_in_the_degrees(device, A):
    A = A + 0.1 * np.eye(A.shape[0])
    basis, x = gs.eigenbasis(gs.laplacian(A, "random_walk", device=device), len(A)), noise(len(A))
    V = host(basis.vectors)
    assert_allclose(V.T * A.sum(axis=1) @ V, np.eye(len(A)), atol=1e-12)
    assert_allclose(random_walk(A) @ V, V * basis.values, atol=1e-11)
    assert_allclose(basis.inverse_transform(basis.transform(x)), x, atol=1e-11)


def test_the_promise_survives_a_hub():
    n, x = 100_000, np.eye(1, 100_000)[0]
    y = gs.apply_filter(gs.responses.heat(5), gs.laplacian(star(n), "random_walk"), x)
    assert distance(y, 0.5 + np.exp(-10) * (x - 0.5)) <= 1e-6


def test_what_needs_symmetry_says_so():
    with pytest.raises(ValueError, match="normalized one"):
        gs.nn.SplineConv(gs.laplacian(star(4), "random_walk"))


WEAK = {
    "outlier": lambda: cloud((12, 0)),
    "far pair": lambda: cloud((40, 0), (40.1, 0), (0, 9), (0, 14), (0, 22)),
    "heavy tails": lambda: gs.graphs.knn(np.random.default_rng(1).standard_t(2, (550, 3))),
    "one-way chain": lambda: path(60, np.logspace(0, -100, 59)),
}


@pytest.mark.parametrize("name", WEAK)
def test_filters_work_on_weak_ties(name):
    A = WEAK[name]()
    L, P, identity = gs.laplacian(A, "random_walk"), walk(A), np.eye(A.shape[0])
    for g, expected in [
        (gs.responses.heat(3), expm(3 * (P - identity))),
        (gs.responses.heat(60), expm(60 * (P - identity))),
        (gs.responses.tikhonov(30), np.linalg.inv(identity + 30 * (identity - P))),
        (lambda lam: (1 - lam) ** 3, P @ P @ P),
    ]:
        H = gs.ChebyshevFilter(g, L)
        for found, right in (H @ identity, expected), (H.T @ identity, expected.T):
            assert np.linalg.norm(found - right, 2) - 1e-13 <= H.error_bound <= 1e-6


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("A", [path(9, np.logspace(0, -90, 8)), path(40, np.logspace(0, -99, 39))])
def test_banks_on_weak_ties_on_every_engine(device, A, dtype):
    M, x = random_walk(A), noise(A.shape[0], 2, dtype=dtype)
    bank = [gs.responses.heat(40), lambda lam: np.exp(-1j * lam)]
    W = gs.ChebyshevFilter(bank, gs.laplacian(A, "random_walk", device=device))
    bands, tol = np.stack([expm(-40 * M), expm(-1j * M)]), 1e-5 * norm(x)
    assert distance(W @ x, bands @ x) <= tol
    assert distance(W.T @ np.stack([x, x]), bands.sum(axis=0).T @ x) <= tol


def test_a_bank_with_kinks_is_inverted_on_an_outlier():
    L, x = gs.laplacian(cloud((12, 0)), "random_walk"), noise(600)
    W = gs.ChebyshevFilter([gs.responses.spline(w, (0, 2)) for w in np.eye(4)], L)
    assert distance((W @ x).sum(axis=0), x) <= 4e-6 * norm(x)
    assert distance(W.solve(W @ x), x) <= 1e-6 * norm(x)


@pytest.mark.parametrize("k", [6, 40])
@pytest.mark.parametrize("name", WEAK)
def test_every_row_of_an_eigenvector_is_right(name, k):
    A = WEAK[name]()
    basis = gs.eigenbasis(gs.laplacian(A, "random_walk"), k)
    V = basis.vectors
    residuals = np.linalg.norm(random_walk(A) @ V - V * basis.values, axis=0)
    assert (residuals <= 2e-8 * np.linalg.norm(V, axis=0)).all()
    assert_allclose(basis.residuals, residuals / np.linalg.norm(V, axis=0), atol=1e-14)
    assert_allclose(V.T * A.sum(axis=1) @ V, np.eye(k), atol=1e-8)


def test_a_basis_serves_an_outlier_but_refuses_a_vector_that_lives_on_it():
    A, x = cloud((12, 0)), noise(600)
    L, P = gs.laplacian(A, "random_walk"), walk(A)
    basis, expected = gs.eigenbasis(L, 30), expm(200 * (P - np.eye(600))) @ x
    assert distance(gs.EigenFilter(gs.responses.heat(200), basis) @ x, expected) <= 1e-6 * norm(x)
    assert abs(basis.inverse_transform(basis.transform(x))).max() < abs(x).max()

    whole = gs.eigenbasis(L, 600)
    with pytest.raises(ValueError, match="ChebyshevFilter"):
        gs.EigenFilter(gs.responses.heat(1), whole)
    with pytest.raises(ValueError, match="ChebyshevFilter"):
        whole.inverse_transform(whole.transform(x))
    assert_allclose(whole.inverse_transform(np.eye(600)), whole.vectors)


def test_exact_method_on_a_weak_leaf():
    A = np.zeros((4, 4))
    A[[0, 2, 0, 0], [2, 3, 3, 1]] = 1, 2, 3, 1e-100
    L, x = gs.laplacian(A + A.T, "random_walk"), np.arange(1.0, 5)
    y = gs.apply_filter(gs.responses.heat(1), L, x, method="exact")
    assert distance(y, expm(-random_walk(A + A.T)) @ x) <= 1e-6 * norm(x)


def test_pagerank_is_the_transpose():
    H = gs.ChebyshevFilter(gs.responses.pagerank(0.15), gs.laplacian(star(5), "random_walk"))
    hub = (0.03 + 0.85) / 1.85
    assert_allclose(H.T @ np.full(5, 0.2), [hub, *[(1 - hub) / 4] * 4], atol=1e-6)
