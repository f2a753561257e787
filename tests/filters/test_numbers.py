"""Traces, diagonals, resistances and sparse matrices of g(L)."""

import functools

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

import graphspec as gs
from benchmarks import data
from graphspec.responses import heat

from ..oracles import dense, dense_filter, dense_laplacian, distance, norm, path, ring


@functools.cache
def spectrum(name):
    A = data.stored(name).astype(float)
    values, vectors = np.linalg.eigh(dense_laplacian(A, "normalized"))
    return gs.laplacian(A, "normalized"), values * (values > 1e-12), vectors**2


@pytest.mark.parametrize("name", ["cora", "minnesota"])
@pytest.mark.parametrize("t", [0.01, 1, 10, 100])
def test_heat_traces_and_signatures(name, t):
    L, values, squares = spectrum(name)
    assert gs.trace(heat(t), L).estimate == pytest.approx(heat(t)(values).sum(), rel=0.01)
    (found, errors), expected = gs.diagonal(heat(t), L), squares @ heat(t)(values)
    assert distance(found, expected) <= 0.05 * norm(expected)
    assert (abs(found - expected) <= 2 * errors + 1e-8).mean() > 0.9


def test_two_standard_errors_cover_the_truth():
    line = 2 - 2 * np.cos(np.pi * np.arange(25) / 25)
    L, bank = gs.laplacian(data.grid(25)), [heat(0.1), heat(3), lambda lam: np.log(lam + 0.1)]
    truth = [g(line + line[:, None]).sum() for g in bank]
    runs = np.array([gs.trace(bank, L, tol=0.1, rng=seed) for seed in range(100)])
    assert ((abs(runs[:, 0] - truth) <= 2 * runs[:, 1]).mean(axis=0) >= 0.9).all()
    assert (runs[:, 1].mean(axis=0) <= 1.5 * runs[:, 0].std(axis=0) + 1e-3 * np.abs(truth)).all()


def test_on_every_engine(device):
    A = sp.block_diag([data.grid(21), path(20)], "csr")
    L, M = gs.laplacian(A, "random_walk", device=device), dense_laplacian(A, "normalized")
    expected = dense_filter(heat(0.1), M, np.eye(461)).diagonal()
    assert gs.trace(heat(0.1), L).estimate == pytest.approx(expected.sum(), rel=0.01)
    assert distance(gs.diagonal(heat(0.1), L).estimate, expected) <= 0.05 * norm(expected)
    L = gs.laplacian(sp.block_diag([ring(4), path(3)]), "normalized", device=device)
    found = gs.effective_resistance(L, [[0, 2], [4, 6], [1, 1], [0, 5]])
    assert_allclose(found, [1, 2, 0, np.inf], rtol=1e-6)


def test_a_pseudo_determinant_counts_spanning_trees_and_a_complex_trace_is_single():
    found = gs.trace(lambda lam: np.log(np.where(lam > 0, lam, 1)), gs.laplacian(ring(50)))
    assert found.estimate == pytest.approx(np.log(50 * 50), rel=1e-4)
    L = gs.magnetic_laplacian(np.roll(np.eye(9), 1, axis=1))
    assert gs.trace(lambda lam: lam, L).estimate == pytest.approx(9)
    assert_allclose(gs.diagonal(lambda lam: lam, L).estimate, np.ones(9))


def test_resistances_of_minnesota():
    A = data.stored("minnesota").astype(float)
    L, pairs = gs.laplacian(A), np.random.default_rng(0).integers(A.shape[0], size=(300, 2))
    G, (i, j), labels = (
        np.linalg.pinv(dense_laplacian(A), hermitian=True),
        pairs.T,
        L.matrix.components[1],
    )
    expected = np.where(labels[i] == labels[j], G[i, i] + G[j, j] - 2 * G[i, j], np.inf)
    assert_allclose(gs.effective_resistance(L, pairs), expected, rtol=1e-6)
    with pytest.raises(ValueError, match="pair 1 is"):
        gs.effective_resistance(L, [[0, 1], [0, -1]])


@pytest.mark.parametrize("method", ["chebyshev", "rational", "exact"])
def test_a_filter_as_a_sparse_matrix(method):
    L = gs.laplacian(data.grid(14), "random_walk")
    W = gs.prepare_filter([heat(1), heat(3)], L, method=method)
    whole = (W @ np.eye(196)).reshape(392, 196)
    assert_allclose(dense(W.tocsr(threshold=1e-3)), whole * (abs(whole) >= 1e-3), atol=1e-6)
    assert W.T.tocsr(threshold=1e-3).shape == (196, 392)
    assert W.tocsr(1e-3).nnz == np.count_nonzero(abs(whole) >= 1e-3)


@pytest.mark.parametrize("n", [10, 500])
def test_error_bars_hold_beside_much_larger_entries(n):
    L = gs.operator(sp.block_diag([1 - np.eye(25), ring(n)]))
    found, errors = gs.diagonal(np.exp, L)
    expected = np.exp(2 * np.cos(2 * np.pi * np.arange(n) / n)).mean()
    assert (abs(found - expected) <= 2 * errors)[25:].mean() > 0.9
    assert n > 10 or abs(found[-1] - expected) < 1e-4
    found, error = gs.trace(lambda lam: lam * np.exp(-2 * lam), gs.laplacian(1 - np.eye(20)))
    assert abs(found - 380 * np.exp(-40)) <= 2 * error < 1e-9


@pytest.mark.parametrize("sides", [(60, 60), (3, 900)])
def test_a_few_plain_probes_know_their_own_error(monkeypatch, sides):
    monkeypatch.setattr("graphspec._tasks.sums.probing._Prober", None)
    L, bank = gs.laplacian(gs.graphs.grid(*sides)), [gs.responses.heat(0.3), lambda lam: 1j + lam]
    lines = [4 * np.sin(np.pi * np.arange(side) / (2 * side)) ** 2 for side in sides]
    exact = [g(np.add.outer(*lines)).sum() for g in bank]
    estimates, errors = np.stack([gs.trace(bank, L, rng=seed) for seed in range(100)], axis=1)
    assert (4 * errors.real <= 0.01 * abs(estimates)).all()
    scores = np.sqrt((abs((estimates - exact) / errors) ** 2).mean(axis=0))
    assert_allclose(scores, 1, atol=0.25)
