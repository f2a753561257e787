"""Facts about operators and polynomials, on random graphs and on every engine."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path

import graphspec as gs
from graphspec import responses

from .oracles import (
    dense_filter,
    dense_laplacian,
    distance,
    graphs,
    kinds,
    noise,
    norm,
    seeds,
)


@given(A=graphs(), seed=seeds, tol=st.sampled_from([1e-2, 1e-6, 1e-10]))
def test_signed_operator_keeps_the_promise(device, A, seed, tol):
    n = A.shape[0]
    signs = np.sign(noise(n, n, seed=seed))
    M = A.toarray() * signs * signs.T + np.diag(noise(n, seed=seed))
    x, g = noise(n), responses.heat(0.4)
    y = gs.apply_filter(g, gs.operator(M, device=device), x, tol=tol)
    scale = g(np.linalg.eigvalsh(M)[0])
    assert distance(y, dense_filter(g, M, x)) <= tol * scale * norm(x)


@given(A=graphs(), kind=kinds, seed=seeds)
def test_renumbering_the_graph_renumbers_its_laplacian(device, A, kind, seed):
    order = np.random.default_rng(seed).permutation(A.shape[0])
    L, moved = (gs.laplacian(W, kind, device=device) for W in (A, A[order][:, order]))
    assert abs(moved.tocsr() - L.renumbered(order).tocsr()).max() <= 1e-13
    assert abs(moved.tocsr() - L.tocsr()[order][:, order]).max() <= 1e-13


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
