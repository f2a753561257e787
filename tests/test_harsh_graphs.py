"""The promise on weights that span many decades, against arithmetic in 250 digits."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import graphspec as gs
from graphspec._spectrum import subspace_iteration

from . import devices
from .oracles import Precise, harsh_graphs, noise, walk

KINDS = ["combinatorial", "normalized", "random_walk"]


@pytest.mark.parametrize("kind", [*KINDS, "general"])
@given(A=harsh_graphs(), t=st.sampled_from([0.5, 30, 1e4, 1e13]), smooth=st.booleans())
def test_a_filter_is_right_or_refused_by_each_method(kind, A, t, smooth):
    laplacian = "normalized" if kind == "general" else kind
    L, precise = gs.laplacian(A, laplacian), Precise(A, laplacian)
    L, top = gs.operator(L.tocsr()) if kind == "general" else L, precise.values[-1]

    def g(library, lam):
        return library.exp(-t * (lam / top)) if smooth else 1 / (1 + t * (lam / top))

    expected, identity = precise.filter(g), np.eye(A.shape[0])
    for method in "chebyshev", "exact", "rational", "auto":
        may_refuse = t > 30 and (method == "chebyshev" or kind != "combinatorial")
        may_refuse &= method in ("chebyshev", "exact") or kind != "normalized"
        with suppress(
            *[ValueError] * (may_refuse or (kind, method) == ("random_walk", "rational"))
        ):
            found = gs.apply_filter(lambda lam: g(np, lam), L, identity, method=method)
            assert np.linalg.norm(found - expected, 2) <= 1e-6


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("iterative", [False, True])
@given(A=harsh_graphs(), k=st.integers(2, 12))
def test_eigenvalues_are_within_their_errors(request, monkeypatch, kind, iterative, A, k):
    if iterative:
        request.getfixturevalue("dense_last")
    device = devices.use(
        "scipy", **{"dense_nodes": 0, "rescued_nodes": 0, "dense_share": 2} if iterative else {}
    )
    monkeypatch.setattr(subspace_iteration, "width_for", lambda wanted: wanted + 4)
    k = min(k, A.shape[0] - 6 if iterative else A.shape[0])
    expected = Precise(A, kind).values
    try:
        basis = gs.eigenbasis(gs.laplacian(A, kind, device=device), max(k, 1))
    except gs.ConvergenceError:
        assert expected[k - 1] < (1e-10 if iterative else 1e-20) * expected[-1]
        return
    misses = abs(basis.values - expected[: len(basis.values)])
    assert (misses <= basis.errors).all()
    allowed = np.maximum(1e-6 * basis.values, (1e-16 if iterative else 1e-24) * expected[-1])
    assert (misses <= allowed).all()
    assert np.count_nonzero(basis.values == 0) == 1
    if kind == "random_walk":
        V = basis.vectors / abs(basis.vectors).max(axis=0)
        assert abs(walk(A) @ V - V * (1 - basis.values)).max() <= 1e-7


@pytest.mark.parametrize("tau", [None, 0.3])
@given(A=harsh_graphs(), kind=st.sampled_from(["combinatorial", "random_walk"]))
def test_interpolation_is_right(A, kind, tau):
    n, mp, A = A.shape[0], Precise(A[:1, :1], kind).mp, A / A.max()
    x, W, known = noise(n), mp.matrix(A.toarray().tolist()), np.arange(n) < 2
    system = mp.diag(known.astype(int).tolist())
    for row in range(0 if tau else 2, n):
        degree = mp.fsum(W[row, :])
        weight = (tau or 1) / (degree if kind == "random_walk" or not tau else mp.one)
        system[row, :] -= weight * W[row, :]
        system[row, row] += weight * degree
    expected = np.array(mp.lu_solve(system, (x * known).tolist()).tolist(), float)
    y = gs.interpolate(gs.laplacian(A, kind), x, known, tau=tau)
    assert abs(y - expected[:, 0]).max() <= 1e-6 * abs(x[:2]).max()


@pytest.mark.parametrize("kind", KINDS)
@given(A=harsh_graphs(), p=st.sampled_from([-1, -0.5, 0.5, 0.9]), shift=st.sampled_from([0, 1e-12]))
def test_powers_are_right_beside_their_own_size(kind, A, p, shift):
    precise, x = Precise(A / A.max(), kind), noise(A.shape[0], 2)
    expected = (
        precise.filter(
            lambda _, lam: (lam * (lam > 1e-220) + shift) ** p if lam + shift > 1e-220 else 0
        )
        @ x
    )
    with suppress(*[ValueError] * (kind == "random_walk" and p != -1)):
        y = gs.RationalFilter(gs.responses.power(p, shift), gs.laplacian(A / A.max(), kind)) @ x
        assert (
            np.linalg.norm(y - expected, axis=0) <= 1e-6 * np.linalg.norm(expected, axis=0)
        ).all()
