"""Spectral identities on random graphs, on every engine."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components, shortest_path

import graphspec as gs
from graphspec import responses

from .oracles import (
    dense_filter,
    dense_laplacian,
    distance,
    dtypes,
    graphs,
    kinds,
    noise,
    norm,
    seeds,
    trailing_shapes,
)

# Each has max|g| = 1, at λ = 0.
RESPONSES = [
    responses.heat(0.7),
    responses.tikhonov(2),
    responses.wave(3),
    responses.pagerank(0.3),
    responses.lowpass(3, width=3),
    lambda lam: np.exp(-0.5j * lam),
]
smooth = st.sampled_from(RESPONSES)


@given(A=graphs(), kind=kinds, g=smooth, shape=trailing_shapes, dtype=dtypes)
def test_filter_keeps_the_promise(device, A, kind, g, shape, dtype):
    x = noise(A.shape[0], *shape, dtype=dtype)
    y = gs.apply_filter(g, gs.laplacian(A, kind, device=device), x)
    tol = 1e-6 if np.finfo(dtype).bits == 64 else 1e-4
    assert distance(y, dense_filter(g, dense_laplacian(A, kind), x)) <= tol * norm(x)
    assert np.finfo(y.dtype).bits == np.finfo(dtype).bits


@given(A=graphs(), kind=kinds, bank=st.lists(smooth, min_size=1, max_size=3), dtype=dtypes)
def test_bank_keeps_the_promise_and_has_its_adjoint(device, A, kind, bank, dtype):
    n, tol = A.shape[0], 1e-6 if np.finfo(dtype).bits == 64 else 1e-4
    W = gs.ChebyshevFilter(bank, gs.laplacian(A, kind, device=device))
    x, y = noise(n, 2, dtype=dtype), noise(len(bank), n, 2, dtype=dtype, seed=1)
    bands, slack = W @ x, tol / 100 * norm(x) * norm(y)
    for g, band in zip(bank, bands, strict=True):
        assert distance(band, dense_filter(g, dense_laplacian(A, kind), x)) <= tol * norm(x)
    assert abs(np.sum(bands * y) - np.sum(x * (W.T @ y))) <= slack
    assert abs(np.vdot(bands, y) - np.vdot(x, W.H @ y)) <= slack


@given(A=graphs(), seed=seeds, tol=st.sampled_from([1e-2, 1e-6, 1e-10]))
def test_signed_operator_keeps_the_promise(device, A, seed, tol):
    n = A.shape[0]
    signs = np.sign(noise(n, n, seed=seed))
    M = A.toarray() * signs * signs.T + np.diag(noise(n, seed=seed))
    x, g = noise(n), responses.heat(0.4)
    y = gs.apply_filter(g, gs.operator(M, device=device), x, tol=tol)
    scale = g(np.linalg.eigvalsh(M)[0])
    assert distance(y, dense_filter(g, M, x)) <= tol * scale * norm(x)


@given(A=graphs(), kind=kinds, g=smooth)
def test_filter_is_linear_and_self_adjoint(device, A, kind, g):
    H = gs.ChebyshevFilter(g, gs.laplacian(A, kind, device=device))
    x, y = noise(2, A.shape[0])
    Hx, Hy = H @ x, H @ y
    assert distance(H @ (2 * x - 3 * y), 2 * Hx - 3 * Hy) <= 1e-12 * (norm(x) + norm(y))
    assert abs(y @ Hx - x @ Hy) <= 1e-12 * norm(x) * norm(y)


@given(A=graphs(), kind=kinds, g=smooth, seed=seeds)
def test_renumbering_the_nodes_renumbers_the_result(device, A, kind, g, seed):
    order, x = np.random.default_rng(seed).permutation(A.shape[0]), noise(A.shape[0], 2)
    y = gs.apply_filter(g, gs.laplacian(A, kind, device=device), x)
    moved = gs.apply_filter(g, gs.laplacian(A[order][:, order], kind, device=device), x[order])
    assert distance(moved, y[order]) <= 2e-6 * norm(x)


@given(A=graphs(), kind=kinds, g=smooth, h=smooth)
def test_filters_compose_as_their_responses_multiply(device, A, kind, g, h):
    L, x = gs.laplacian(A, kind, device=device), noise(A.shape[0])
    both = gs.apply_filter(lambda lam: g(lam) * h(lam), L, x)
    assert distance(gs.apply_filter(g, L, gs.apply_filter(h, L, x)), both) <= 3.1e-6 * norm(x)


@given(A=graphs(), s=st.floats(0, 3), t=st.floats(0, 3))
def test_heat_is_a_semigroup_that_conserves_each_components_mass(device, A, s, t):
    L, x = gs.laplacian(A, device=device), noise(A.shape[0])
    later = gs.apply_filter(responses.heat(s), L, gs.apply_filter(responses.heat(t), L, x))
    assert distance(later, gs.apply_filter(responses.heat(s + t), L, x)) <= 3.1e-6 * norm(x)
    component = connected_components(A)[1]
    lost = np.bincount(component, later - x) / np.sqrt(np.bincount(component))
    assert norm(lost) <= 2.1e-6 * norm(x)


@given(A=graphs(), kind=kinds, degree=st.integers(0, 6))
def test_degree_k_reaches_exactly_k_hops(device, A, kind, degree):
    impulse = np.eye(A.shape[0])[0]
    L = gs.laplacian(A, kind, device=device)
    y = gs.apply_filter(responses.tikhonov(5), L, impulse, degree=degree)
    hops = shortest_path(A, unweighted=True, indices=0)
    assert not y[hops > degree].any()
    assert y[hops == degree].all()


@given(A=graphs())
def test_quadratic_form_is_the_sum_over_edges(device, A):
    x, edges = noise(A.shape[0]), A.tocoo()
    expected = edges.data @ (x[edges.row] - x[edges.col]) ** 2 / 2
    assert x @ gs.laplacian(A, device=device) @ x == pytest.approx(expected, rel=1e-11, abs=1e-13)


@given(A=graphs(), kind=kinds, shift=st.sampled_from([0, -3, 100]))
def test_bounds_hold_the_spectrum_and_lambda_max_is_its_top(device, A, kind, shift):
    exact = dense_laplacian(A, kind)
    shifted = exact + shift * np.eye(len(exact))
    for L, M in [
        (gs.laplacian(A, kind, device=device), exact),
        (gs.operator(shifted, device=device), shifted),
    ]:
        values = np.linalg.eigvalsh(M)
        (low, high), radius = L.bounds, abs(values).max()
        rounding = 1e-14 * max(radius, 1)  # of the reference
        assert low <= values[0] + rounding
        assert values[-1] - rounding <= high
        assert high - low <= 1.11 * np.ptp(values) + 100 * rounding
        assert -rounding <= values[-1] - gs.lambda_max(L) <= 1e-3 * radius + rounding


@given(A=graphs())
def test_propagator_is_the_identity_minus_a_laplacian(device, A):
    identity = sp.eye_array(A.shape[0])
    S, L = gs.propagator(A, device=device), gs.laplacian(A + identity, "normalized", device=device)
    assert abs(S.tocsr() + L.tocsr() - identity).max() < 1e-15
    values = np.linalg.eigvalsh(S.tocsr().toarray())
    assert S.bounds[0] - 1e-14 <= values[0] <= values[-1] <= S.bounds[1] + 1e-14
