import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

import graphspec as gs
from benchmarks import data


def by_a_dense_solve(A, damping, restart):
    degrees = A.sum(axis=1, keepdims=True)
    restart = restart / restart.sum()
    walk = np.where(degrees > 0, A / np.where(degrees > 0, degrees, 1), restart)
    return np.linalg.solve(np.eye(len(A)) - damping * walk.T, (1 - damping) * restart)


@pytest.mark.parametrize("seed", range(60))
def test_random_directed_graphs(seed):
    rng = np.random.default_rng(seed)
    n, damping = int(rng.integers(1, 80)), rng.choice([0, 0.5, 0.85, 0.99, 0.9999])
    A = (rng.random((n, n)) < rng.uniform(0, 3) / n) * 10 ** rng.uniform(-8, 8, (n, n))
    restarts = rng.random((n, 3)) ** 8 * (rng.random((n, 3)) < 0.3)
    restarts[0] += 1e-3
    tol = 10.0 ** -rng.integers(3, 10)
    found = gs.pagerank(sp.coo_array(A), damping, restarts, tol=tol)
    expected = np.transpose([by_a_dense_solve(A, damping, restart) for restart in restarts.T])
    assert (abs(found - expected).sum(axis=0) <= tol).all()
    assert found.min() >= 0
    assert_allclose(found.sum(axis=0), 1, rtol=1e-13)


@pytest.mark.parametrize("locality", [0, 0.95])
def test_networkx_has_the_same_values(locality):
    nx = pytest.importorskip("networkx")
    A = data.links(6000, 8, locality)
    G, restart = nx.from_scipy_sparse_array(A, create_using=nx.DiGraph), np.arange(6000) % 7
    for weights in None, restart:
        chosen = None if weights is None else dict(enumerate(weights))
        expected = nx.pagerank(G, personalization=chosen, tol=1e-15, max_iter=1000)
        assert abs(gs.pagerank(G, restart=weights) - [*expected.values()]).sum() <= 1e-6


def test_a_cycle_decays_geometrically_and_the_input_is_left_alone():
    A = sp.csr_array((np.full(500, 3.0), (np.arange(500), np.roll(np.arange(500), -1))))
    expected = 0.999 ** np.arange(500)
    found = gs.pagerank(A, 0.999, np.arange(500) == 0)
    assert abs(found - expected / expected.sum()).sum() <= 1e-6
    assert_array_equal(A.data, 3)


def test_a_block_agrees_with_its_columns_on_any_number_of_threads():
    A, restarts = data.links(20_000, 6, 0.9), np.eye(20_000, 3) + np.array([0, 0, 1])
    together = gs.pagerank(A, restart=sp.csc_array(restarts))
    try:
        gs.set_num_threads(1)
        assert_array_equal(gs.pagerank(A, restart=restarts), together)
    finally:
        gs.set_num_threads(None)
    for column, restart in zip(together.T, restarts.T):
        assert abs(gs.pagerank(A, restart=restart) - column).sum() <= 2e-6


def test_only_the_ratios_of_a_nodes_weights_matter():
    A = np.array([[0, 1, 3], [2, 0, 0], [1, 1, 0.0]])
    assert_allclose(gs.pagerank(A * [[1e-310], [1e200], [1]]), gs.pagerank(A), atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"damping": 1}, "damping must be between"),
        ({"restart": [0, 0]}, "positive entry"),
        ({"restart": [1, -1]}, "not negative"),
        ({"restart": [1, np.nan]}, "finite"),
        ({"restart": [1, 1, 1]}, "shape"),
        ({"restart": {7: 1}}, "no node has such a name"),
        ({"tol": 1e-16}, "finer than float64"),
        ({"A": [[0, -1], [1, 0]]}, "negative weight"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gs.pagerank(**{"A": [[0, 1], [1, 0]]} | options)
