from contextlib import suppress

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

import graphspec as gs
from benchmarks import data

from ..nn.test_layers import namespace
from ..oracles import dtypes, graphs, host, noise, path

kinds = st.sampled_from(["combinatorial", "normalized", "random_walk"])


def reference(M, x, known, tau):
    labels = connected_components(M != 0)[1]
    defined, y = np.isin(labels, labels[known]), np.full(len(x), np.nan, np.result_type(x, float))
    system = np.diag(known) + tau * M if tau else np.where(known[:, None], np.eye(len(x)), M)
    y[defined] = np.linalg.solve(system[np.ix_(defined, defined)], np.where(known, x, 0)[defined])
    return y


@pytest.mark.filterwarnings("ignore:.*no known value")
@given(
    A=graphs(24), kind=kinds, tau=st.sampled_from([None, 1e-3, 5]), each=st.booleans(), dtype=dtypes
)
def test_agrees_with_a_dense_solve(device, A, kind, tau, each, dtype):
    n, L = A.shape[0], gs.laplacian(A, kind, device=device)
    known = noise(n, 3, seed=2) > 0.5 if each else noise(n, seed=2) > 0.5
    masks = np.broadcast_to(known.reshape(n, -1), (n, 3))
    x = np.where(masks, noise(n, 3, dtype=dtype), np.nan)
    y = host(gs.interpolate(L, namespace(device).asarray(x), known, tau=tau))
    assert y.dtype == dtype
    for column, given_, mask in zip(y.T, x.T, masks.T):
        scale = abs(given_[mask]).max(initial=0)
        assert_allclose(
            column, reference(L.tocsr().toarray(), given_, mask, tau), rtol=0, atol=1.5e-6 * scale
        )
    if not tau:
        assert_array_equal(y[masks], x[masks])


def test_only_unreachable_nodes_are_undefined(device):
    L, x = gs.laplacian(sp.block_diag([path(3), [[0]]]), device=device), np.array([0, np.inf, 2, 7])
    with pytest.warns(UserWarning, match="1 of 4 nodes"):
        assert_allclose(
            gs.interpolate(L, x, np.array([True, False, True, False])), [0, 1, 2, np.nan]
        )
    assert x[1] == np.inf


@pytest.mark.parametrize(("n", "each"), [(50_000, False), (3000, True)])
def test_error_is_small_on_a_long_path(n, each):
    x, known = np.linspace(0, 1, n)[:, None] * [1, -1e9], np.isin(np.arange(n), [0, n - 1])
    y = gs.interpolate(gs.laplacian(path(n)), x, np.c_[known, known] if each else known)
    assert (abs(y - x).max(axis=0) <= [1e-6, 1e3]).all()


def test_a_weak_link_is_solved_or_refused():
    for weight in 1e-6, 1e-17:
        L = gs.laplacian(path(40, np.where(np.arange(39) == 5, weight, 1)))
        if weight > 1e-10:
            assert_allclose(gs.interpolate(L, np.ones(40), np.arange(40) == 0), 1, atol=1e-6)
        else:
            with pytest.raises(gs.ConvergenceError, match="too weakly"):
                gs.interpolate(L, np.ones(40), np.arange(40) == 0)


def test_new_york_with_one_percent_known():
    L = gs.laplacian(data.roads("NY"))
    x, known = noise(L.shape[0]), np.random.default_rng(0).random(L.shape[0]) < 0.01
    rows = L.tocsr()[~known]
    expected = spsolve(rows[:, ~known].tocsc(), -rows[:, known] @ x[known], "MMD_AT_PLUS_A")
    assert abs(gs.interpolate(L, x, known)[~known] - expected).max() <= 1e-6 * abs(x[known]).max()


def test_molene_temperatures():
    molene = np.load(data.path_of("molene.npz"))
    truth = molene["temperature"]
    hidden = (np.random.default_rng(0).random(truth.shape) < 0.3) & np.isfinite(truth)
    x = np.where(hidden, np.nan, truth)
    y = gs.interpolate(gs.laplacian(gs.graphs.knn(molene["coords"][:, :2], 5)), x, ~np.isnan(x))
    ours, hourly_mean = (
        np.sqrt(np.mean((z - truth)[hidden] ** 2)) for z in (y, np.nanmean(x, axis=0))
    )
    print(f"Molene: {ours:.2f} K against {hourly_mean:.2f} K")
    assert ours < 0.75 * hourly_mean


def test_bad_arguments():
    L, known = gs.laplacian(path(3)), np.array([True, False, True])
    with pytest.raises(TypeError, match="boolean mask"):
        gs.interpolate(L, noise(3), [0, 1, 2])
    for arguments, message in [
        ((L, [np.nan, 0, 0], known), r"\[0\] is nan"),
        ((L, noise(3, 2), np.ones((3, 1), bool)), "must have shape"),
        ((gs.propagator(path(3)), noise(3), known), "needs a Laplacian"),
    ]:
        with pytest.raises(ValueError, match=message):
            gs.interpolate(*arguments)


@pytest.mark.parametrize("tau", [None, 1])
@pytest.mark.parametrize("kind", ["combinatorial", "normalized"])
def test_rounding_never_passes_for_convergence(kind, tau):
    solved = 0
    for weight in [3.3e-16, *np.geomspace(1e-17, 1e-9, 60), *np.linspace(3e-11, 7e-11, 40)]:
        A = path(3, np.array([weight, 1]))
        expected = np.sqrt(A.sum(axis=1) / weight) if kind == "normalized" else np.ones(3)
        with suppress(gs.ConvergenceError):
            y = gs.interpolate(gs.laplacian(A, kind), [1, 0, 0], np.arange(3) == 0, tau=tau)
            assert abs(y - expected).max() <= 1e-6
            solved += 1
    assert solved > 60 or kind == "normalized"


def test_a_weakly_tied_pair_beside_noisy_data(device):
    x, known = noise(12), np.isin(np.arange(12), [0, 2, 4, 6, 9])
    L = gs.laplacian(path(12, np.where(np.arange(11) == 9, 1e-11, 1)), device=device)
    assert_allclose(gs.interpolate(L, x, known)[10:], x[9], atol=1e-6)
