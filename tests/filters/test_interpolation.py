from contextlib import suppress

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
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


@pytest.mark.parametrize("weight", [1e-6, 1e-17, 1e-200])
def test_a_weak_link_is_solved(device, weight):
    L = gs.laplacian(path(40, np.where(np.arange(39) == 5, weight, 1)), device=device)
    assert_allclose(gs.interpolate(L, np.ones(40), np.arange(40) == 0), 1, atol=1e-6)


def test_new_york_with_one_percent_known():
    L = gs.laplacian(data.roads("NY"))
    x, known = noise(L.shape[0]), np.random.default_rng(0).random(L.shape[0]) < 0.01
    rows = L.tocsr()[~known]
    expected = spsolve(rows[:, ~known].tocsc(), -rows[:, known] @ x[known])
    assert abs(gs.interpolate(L, x, known)[~known] - expected).max() <= 1e-6 * abs(x[known]).max()


def test_molene_temperatures():
    molene = np.load(data.path_of("molene.npz"))
    truth = molene["temperature"]
    hidden = (np.random.default_rng(0).random(truth.shape) < 0.3) & np.isfinite(truth)
    x = np.where(hidden, np.nan, truth)
    known, hours, means = ~np.isnan(x), np.arange(x.shape[1]), np.nanmean(x, axis=1, keepdims=True)
    stations = gs.graphs.knn(molene["coords"][:, :2], 5)
    L = gs.laplacian(gs.graphs.product(0.1 * stations, path(len(hours))))
    estimates = (
        gs.interpolate(L, (x - means).ravel(), known.ravel()).reshape(x.shape) + means,
        np.array([np.interp(hours, hours[given], row[given]) for row, given in zip(x, known)]),
        gs.interpolate(gs.laplacian(stations), x, known),
    )
    errors = [np.sqrt(np.mean((y - truth)[hidden] ** 2)) for y in estimates]
    assert_allclose(errors, [0.51, 0.54, 1.03], atol=0.005)


def test_bad_arguments():
    L, known = gs.laplacian(path(3)), np.array([True, False, True])
    with pytest.raises(TypeError, match="boolean mask"):
        gs.interpolate(L, noise(3), [0, 1, 2])
    for arguments, message in [
        ((L, [np.nan, 0, 0], known), r"\[0\] is nan"),
        ((L, noise(3, 2), np.ones((3, 1), bool)), "must have shape"),
        ((gs.operator(path(3) - np.eye(3)), noise(3), known), "needs a Laplacian"),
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


@pytest.mark.parametrize("kind", ["combinatorial", "random_walk"])
def test_a_far_pair_gets_the_mean_of_its_neighbours(kind):
    points = np.append(np.linspace(0, 1, 200), [3, 3.001])
    A, known = gs.graphs.knn(points[:, None]), (np.arange(202) % 10 == 0) & (points < 2)
    x = np.cos(np.outer(points, np.arange(40)))
    y, ties = gs.interpolate(gs.laplacian(A, kind), x, known), A[200:, :200].sum(axis=0)
    assert_allclose(
        y[:200], gs.interpolate(gs.laplacian(A[:200, :200]), x[:200], known[:200]), atol=2e-6
    )
    assert_allclose(y[200:], [ties @ y[:200] / ties.sum()] * 2, atol=1e-9)


def test_weak_ties_with_a_mask_for_each_column_and_a_component_with_none():
    A = sp.block_diag([path(5, [1, 1e-80, 1, 3e-80]), path(2)])
    x = np.full((7, 2), np.nan, np.complex64)
    x[[0, 4], 0], x[3, 1] = [0, 4j], 7
    with pytest.warns(UserWarning, match="2 of 7"):
        y = gs.interpolate(gs.laplacian(A), x, x == x)
    assert_allclose(y[:5], np.transpose([[0, 0, 3j, 3j, 4j], [7] * 5]), atol=1e-5)
    assert np.isnan(y[5:]).all()


@pytest.mark.parametrize("seed", range(6))
def test_a_random_walker_on_an_image_with_sharp_edges(seed):
    v = gaussian_filter(noise(40, 40, seed=seed), 3)
    v = v.clip(*np.percentile(v, [5, 95])).ravel()
    v, A = (v - v.min()) / np.ptp(v), sp.coo_array(gs.graphs.grid(40, 40))
    A.data = np.exp(-5000 * (v[A.row] - v[A.col]) ** 2 / v.std()) + 1e-10
    known = np.pad(np.zeros((38, 38), bool), 1, constant_values=True).ravel()
    x, L = 1.0 * (np.arange(1600) == 820), gs.laplacian(A)
    known[820], M = True, L.tocsr()
    y = gs.interpolate(L, x, known)
    # The stored degrees round these ties, so a plain solve has only about four digits.
    assert_allclose(y[~known], spsolve(M[~known][:, ~known], -M[~known] @ x), atol=1e-4)
    assert_allclose(y + gs.interpolate(L, 1 - x, known), 1, atol=2e-6)


def test_stranded_nodes_are_found_without_iterating(monkeypatch):
    monkeypatch.setattr("graphspec._solvers.cg.Iteration._conjugate_gradients", None)
    L = gs.laplacian(path(40, np.where(np.arange(39) == 5, 1e-30, 1)), "random_walk")
    assert_allclose(gs.interpolate(L, np.ones(40), np.arange(40) == 0), 1, atol=1e-12)


def test_very_strong_smoothing_on_a_mesh_gives_the_mean_of_the_known_values():
    vertices, faces = data.sphere(4)
    L = gs.mesh_laplacian(vertices + 0.01 * noise(*vertices.shape), faces)
    known, x = np.arange(len(vertices)) % 200 == 0, 1 + vertices[:, 0]
    y = gs.interpolate(L, x, known, tau=1e6)
    assert abs(y - np.average(x[known], weights=L.mass[known])).max() <= 1e-6


@pytest.mark.parametrize("dtype", [float, complex])
def test_the_warning_counts_the_columns_that_stay_unknown(dtype):
    known = np.ones((4, 300), bool)
    known[:, [140, 299]] = False
    with pytest.warns(UserWarning, match="4 of 4 nodes, in 2 of 300 columns .* index 140"):
        y = gs.interpolate(gs.laplacian(gs.graphs.path(4)), np.ones(known.shape, dtype), known)
    assert (np.isnan(y) == ~known).all()
