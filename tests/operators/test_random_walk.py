import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy.linalg import expm

import graphspec as gs

from ..oracles import dense_laplacian, distance, dtypes, graphs, host, noise, norm, star


def random_walk(A):
    degree = A.sum(axis=1)
    return dense_laplacian(A) / np.where(degree > 0, degree, 1)[:, None]


@given(A=graphs(30), dtype=dtypes)
def test_filters_and_their_true_transposes(device, A, dtype):
    L, M, x = (
        gs.laplacian(A, "random_walk", device=device),
        random_walk(A),
        noise(A.shape[0], 2, dtype=dtype),
    )
    tol = (1e-6 if np.finfo(dtype).bits == 64 else 1e-4) * norm(x)
    assert_allclose(L.tocsr().toarray(), M, atol=1e-14)
    assert (
        max(distance(L @ x, M @ x), distance(L.T @ x, M.T @ x), distance(x.T @ L, x.T @ M)) <= tol
    )
    bank, exact = [gs.responses.heat(3), gs.responses.heat(0)], expm(-3 * M)
    for W in gs.ChebyshevFilter(bank, L), gs.EigenFilter(bank, gs.eigenbasis(L, len(x))):
        assert distance(W @ x, np.stack([exact @ x, x])) <= tol
        assert distance(W.T @ np.stack([x, 0 * x]), exact.T @ x) <= tol
        assert distance(W.solve(W @ x), x) <= 3 * tol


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
