import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy.linalg import expm

import graphspec as gs
from graphspec import responses

from ..oracles import (
    dense_filter,
    distance,
    dtypes,
    graphs,
    heavy_path,
    kinds,
    noise,
    norm,
    path,
    ring,
    trailing_shapes,
)

BANK = [responses.heat(0.5), responses.spline([1, 0.8, -0.3, 0.1, 0], (0, 6))]


@given(A=graphs(30), kind=kinds, shape=trailing_shapes, dtype=dtypes)
def test_parseval_and_inversion(device, A, kind, shape, dtype):
    basis = gs.eigenbasis(gs.laplacian(A, kind, device=device), A.shape[0])
    x = noise(A.shape[0], *shape, dtype=dtype)
    spectrum, eps = basis.transform(x), 100 * float(np.finfo(dtype).eps)
    assert spectrum.dtype == dtype
    assert norm(spectrum) == pytest.approx(norm(x), rel=eps)
    assert distance(basis.inverse_transform(spectrum), x) <= eps * norm(x)


@given(A=graphs(30), kind=kinds)
def test_truncated_all_pass_is_an_orthogonal_projector(device, A, kind):
    n = A.shape[0]
    basis = gs.eigenbasis(gs.laplacian(A, kind, device=device), 1 + n // 3, whole=True)
    P = gs.EigenFilter(lambda lam: 1, basis) @ np.eye(n)
    assert_allclose(P @ P, P, atol=1e-12)
    assert_allclose(P.T, P, atol=1e-12)
    assert np.trace(P) == pytest.approx(len(basis.values))


def test_ring_has_the_eigenspaces_of_the_dft(device):
    basis, x = gs.eigenbasis(gs.laplacian(ring(12), device=device), 7), noise(12)
    for frequency in range(4):
        value, kept = 2 - 2 * np.cos(np.pi * frequency / 6), np.arange(7) == frequency
        y = gs.EigenFilter(lambda lam, value=value: abs(lam - value) < 1e-6, basis) @ x
        assert_allclose(y, np.fft.irfft(np.fft.rfft(x) * kept), atol=1e-12)


def test_truncated_transform_keeps_a_constant(device):
    basis = gs.eigenbasis(gs.laplacian(path(6), device=device), 2)
    assert_allclose(basis.inverse_transform(basis.transform(np.ones(6))), 1)
    with pytest.raises(ValueError, match="eigenvectors first"):
        basis.inverse_transform(np.ones(6))


def test_cut_basis_is_refused_unless_the_response_is_negligible(device):
    basis = gs.eigenbasis(gs.laplacian(ring(8), device=device), 2)
    for response in lambda lam: 1, [1, 1], [responses.heat(99), responses.heat(1)]:
        with pytest.raises(ValueError, match="k=1 or k=3 or whole=True"):
            gs.EigenFilter(response, basis)
    assert_allclose(gs.EigenFilter(responses.heat(99), basis) @ noise(8), noise(8).mean())


def test_a_jump_never_splits_an_eigenspace():
    basis = gs.eigenbasis(gs.laplacian(ring(40)), 40)
    for value in basis.values:
        kept = gs.EigenFilter(lambda lam, value=value: lam <= value, basis).multipliers.sum()
        assert kept % 2 == 1 or kept == 40


def test_multipliers(device):
    basis, x = gs.eigenbasis(gs.laplacian(path(9), device=device), 4), noise(9, 2)
    table = np.array([g(basis.values) for g in BANK])
    assert_allclose(gs.EigenFilter(table, basis) @ x, gs.EigenFilter(BANK, basis) @ x)
    H = pickle.loads(pickle.dumps(gs.EigenFilter(1j * table[0], basis)))
    assert_allclose(H @ x, 1j * (gs.EigenFilter(BANK[0], basis) @ x))
    for wrong in np.ones(9), [1, 1, 1, np.nan], 2.0:
        with pytest.raises(ValueError, match=r"shape \(4,\)"):
            gs.EigenFilter(wrong, basis)
    with pytest.raises(TypeError, match=r"gs\.eigenbasis"):
        gs.EigenFilter(BANK, gs.laplacian(path(9)))


def test_exact_method_takes_poly1d_and_roots_of_singular_matrices():
    M, x = gs.laplacian(ring(3)).tocsr(), noise(3)
    assert_allclose(
        gs.apply_filter(np.poly1d([1, 0, 0]), gs.operator(M), x, method="exact"), M @ M @ x
    )
    assert_allclose(gs.apply_filter(np.sqrt, gs.operator(M), x, method="exact"), M @ x / np.sqrt(3))


def test_empty_basis_removes_everything():
    basis = gs.eigenbasis(gs.laplacian(path(5)), cutoff=-1)
    with pytest.warns(UserWarning, match="holds none"):
        assert not (gs.EigenFilter(np.cos, basis) @ noise(5)).any()
    assert basis.inverse_transform(basis.transform(noise(5))).shape == (5,)


def test_a_basis_that_holds_none_of_the_response_warns():
    basis = gs.eigenbasis(gs.laplacian(path(200)), 5)
    for response in responses.highpass(1), [responses.bandpass(2, 3), lambda lam: lam > 1]:
        with pytest.warns(UserWarning, match="holds none"):
            gs.EigenFilter(response, basis)
    with warnings.catch_warnings(action="error"):
        gs.EigenFilter([responses.highpass(1), responses.lowpass(1)], basis)


@pytest.mark.parametrize("weight", [1e10, 1e11, 1e14])
def test_exact_method_beside_a_heavy_edge(weight):
    # The edge welds its ends into one node of mass 2, but for an error of 1 / weight.
    x, weld = noise(300), np.eye(299)[np.arange(300) - (np.arange(300) > 100)]
    mass, M = weld.sum(axis=0)[:, None], gs.laplacian(path(299)).tocsr().toarray()
    expected = weld @ expm(-5 * M / mass) @ (weld.T / mass) @ x
    y = gs.apply_filter(responses.heat(5), gs.laplacian(heavy_path(300, weight)), x, method="exact")
    assert distance(y, expected) <= 1e-8 * norm(x)


@pytest.mark.parametrize("g", [lambda lam: lam <= 2, lambda lam: 1 / (lam - 2 + 1e-14)])
def test_a_jump_or_a_pole_at_an_eigenvalue_is_refused(g):
    L, x = gs.laplacian(ring(12)), noise(12)
    with pytest.raises(ValueError, match="clear of the eigenvalues"):
        gs.apply_filter(g, L, x, method="exact")
    y = gs.apply_filter(lambda lam: g(lam - 1e-3), L, x, method="exact")
    assert_allclose(y, dense_filter(lambda lam: g(lam - 1e-3), L.tocsr(), x), atol=1e-6)


def test_pseudo_inverse_by_a_jump_at_zero():
    L, x = gs.laplacian(ring(12)), noise(12)
    for operator in L, gs.operator(L.tocsr()):
        y = gs.apply_filter(lambda lam: np.where(lam > 0, 1 / lam, 0), operator, x, method="exact")
        assert_allclose(y, np.linalg.pinv(L.tocsr().toarray(), hermitian=True) @ x)
