"""Operators, filters and transposes as matrices; and a new kind of operator."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from scipy.linalg import eigh, expm
from scipy.sparse.linalg import cg, eigsh, gmres

import graphspec as gs
from benchmarks import data

from ..oracles import dense, dense_laplacian, host, noise

A, N = data.nearest_neighbours(90), 90


def turning(lam):
    return np.exp(1j * lam)


@pytest.mark.parametrize("kind", ["combinatorial", "random_walk"])
@pytest.mark.parametrize("g", [None, np.cos, turning, [np.cos, turning]])
@pytest.mark.parametrize("exact", [False, True])
def test_every_chain_of_transposes_is_the_matrixs(kind, g, exact):
    H = L = gs.laplacian(A, kind)
    if g:
        H = gs.EigenFilter(g, gs.eigenbasis(L, 12)) if exact else gs.ChebyshevFilter(g, L)
    M = (H @ np.eye(N)).reshape(-1, N)
    for ours, theirs in [
        (H, M), (H.T, M.T), (H.H, M.conj().T), (H.T.T, M), (H.H.H, M), (H.T.H, M.conj()),
        (H.H.T, M.conj()), (H.T.H.T, M.conj().T),
    ]:  # fmt: skip
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        x, y = noise(theirs.shape[1], dtype=complex), noise(len(theirs), 2)
        assert_allclose(ours.matvec(x), theirs @ x, atol=1e-10)
        assert_allclose(ours.aslinearoperator().H @ y, theirs.conj().T @ y, atol=1e-10)
        if not isinstance(g, list):
            assert_allclose(y.T @ ours, y.T @ theirs, atol=1e-10)


@pytest.mark.parametrize("g", [np.cos, [np.cos, turning]])
def test_stacked_products_take_sparse_signals_and_no_columns(g):
    H, x = gs.ChebyshevFilter(g, gs.laplacian(A, "random_walk")), sp.eye_array(N, 3, format="csr")
    stacked = H.aslinearoperator()
    assert_allclose((stacked @ x).toarray(), stacked @ x.toarray())
    assert (stacked.H @ (stacked @ np.zeros((N, 0)))).shape == (N, 0)


def test_a_sparse_signal_on_the_left():
    L, x = gs.laplacian(A, "random_walk"), sp.eye_array(3, N, format="csr")
    for H in L, gs.ChebyshevFilter(turning, L):
        assert_allclose((x @ H).toarray(), x.toarray() @ H, atol=1e-12)


@pytest.mark.parametrize("name", ["kind", "device", "shape", "dtype", "bounds"])
def test_an_operators_attributes_are_read_only(name):
    with pytest.raises(AttributeError):
        setattr(gs.laplacian(A), name, None)


def test_a_transpose_does_not_enclose_the_spectrum_again():
    L = gs.laplacian(A, "random_walk")
    assert L.T.enclosure() is L.enclosure()


def test_scipys_solvers_take_them_as_they_are():
    L, M, b = gs.laplacian(A), dense_laplacian(A), noise(N) - noise(N).mean()
    H, values = gs.ChebyshevFilter(gs.responses.heat(0.1), L), np.linalg.eigvalsh(M)
    assert_allclose(eigsh(L, 3)[0], values[-3:])
    assert_allclose(eigsh(H.T, 3)[0], np.exp(-0.1 * values[2::-1]), atol=2e-6)
    assert_allclose(M @ cg(L, b, rtol=1e-10)[0], b, atol=1e-8)
    assert_allclose(cg(H, b, rtol=1e-10)[0], expm(0.1 * M) @ b, atol=1e-4)
    walk = gs.ChebyshevFilter(lambda lam: 1 + lam, gs.laplacian(A, "random_walk"))
    assert_allclose(walk @ gmres(walk, b, rtol=1e-10)[0], b, atol=1e-8)


def test_a_laplacian_with_a_mass(device):
    mass, S, x = 1e-3 * np.exp(noise(N)), dense_laplacian(A), noise(N, 2)
    L, M, (values, _) = (
        gs.laplacian(A, mass=mass, device=device),
        S / mass[:, None],
        eigh(S, np.diag(mass)),
    )
    assert_allclose(dense(L.tocsr()), M)
    assert_allclose(L.T @ x, M.T @ x)
    assert gs.lambda_max(L) == pytest.approx(values[-1], rel=1e-3)
    for method in "chebyshev", "exact":
        y = gs.apply_filter(gs.responses.heat(1e-3), L, x, method=method)
        assert_allclose(y, expm(-1e-3 * M) @ x, atol=1e-5)
    basis = gs.eigenbasis(L, 5)
    assert_allclose(basis.values, values[:5], atol=1e-8)
    assert_allclose(host(basis.vectors).T * mass @ host(basis.vectors), np.eye(5), atol=1e-9)
    assert gs.count_eigenvalues(L, -1, 0) == (1, 0)
    y = gs.interpolate(L, x, np.arange(N) < 9)
    assert_allclose(y[9:], np.linalg.solve(S[9:, 9:], -S[9:, :9] @ x[:9]), atol=1e-5)
