import io
import itertools
import pickle
import re
from functools import partial, reduce

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import LinearOperator, eigsh

import graphspec as gs
from benchmarks import data
from graphspec import _progress
from graphspec._backend import machine
from graphspec._planning import LAST_RESORT
from graphspec._spectrum import (
    accelerators,
    finding,
    folded,
    spectrum_walk,
    subspace,
    subspace_iteration,
)
from graphspec._spectrum import dense as whole_matrix
from graphspec._spectrum.request import eigenspace_ends

from .. import devices
from ..oracles import (
    cloud,
    dense,
    dense_filter,
    dense_laplacian,
    graphs,
    heavy_path,
    host,
    kinds,
    noise,
    path,
    product,
    ring,
    star,
)


def cube(dimensions):
    return reduce(product, [path(2)] * dimensions)


def check(basis, M, expected=None, tol=1e-8):
    """The basis holds the lowest eigenpairs of M."""
    V, k = host(basis.vectors), len(basis.values)
    if expected is None:
        expected = np.linalg.eigvalsh(dense(M))
    radius = abs(expected).max() or 1
    assert_allclose(basis.values, np.sort(expected)[:k], rtol=0, atol=1e-11 * radius)
    assert (abs(basis.values - np.sort(expected)[:k]) <= basis.errors + 1e-14 * radius).all()
    assert_allclose(V.T @ V, np.eye(k), atol=1e-12)
    assert_allclose(
        basis.residuals, np.linalg.norm(M @ V - V * basis.values, axis=0), atol=1e-13 * radius
    )
    assert basis.residuals.max(initial=0) <= tol * radius
    assert (np.diff(basis.values) >= 0).all()


def blocks_only(**changes):
    return devices.use("compiled", dense_nodes=0, rescued_nodes=0, **{"dense_share": 0.9} | changes)


METHODS = {
    "polynomial": {"most_work": 0, "hub_spread": np.inf},
    "preconditioned": {"most_work": 0, "hub_spread": 0},
    "sliced": {"flat_nodes": 0, "flatness": np.inf},
}


@pytest.fixture(params=METHODS)
def iterative(request, monkeypatch, dense_last):
    """A device that takes small graphs through each iterative method, and no other."""
    calls, owners = (
        set(),
        (accelerators.Polynomial, accelerators.Preconditioned, spectrum_walk.SpectrumWalk),
    )
    for method, owner, name in zip(METHODS, owners, ["apply", "apply", "pairs"]):
        original = getattr(owner, name)

        def spy(*arguments, method=method, real=original):
            result = real(*arguments)
            calls.update([method] * (result is not None))
            return result

        monkeypatch.setattr(owner, name, spy)
    if request.param == "sliced":
        for rival in subspace, folded:
            monkeypatch.setattr(rival, "estimate", lambda job: 2 * LAST_RESORT)
    yield blocks_only(**METHODS[request.param])
    assert calls <= {request.param, "polynomial" if request.param == "preconditioned" else None}


@given(A=graphs(), kind=kinds, share=st.floats(0, 0.4), whole=st.booleans())
def test_random_graphs(dense_last, device, A, kind, share, whole):
    device = devices.changed(device, dense_nodes=0, dense_share=0.5)
    k = 1 + int(share**2 * A.shape[0])
    basis = gs.eigenbasis(gs.laplacian(A, kind, device=device), k, whole=whole)
    check(basis, dense_laplacian(A, kind))
    assert (not basis.cut and len(basis.values) >= k) if whole else len(basis.values) == k


def chained_grids():
    A = sp.block_diag([product(path(5), path(5))] * 30, "lil")
    for joint in range(25, 750, 25):
        A[joint - 1, joint] = A[joint, joint - 1] = 1e-8
    return A.tocsr()


def noisy_cube():
    upper = sp.triu(cube(9), format="csr")
    upper.data *= 1 + 1e-3 * noise(upper.nnz)
    return upper + upper.T


HARD = {
    "path and an isolated node": (lambda: sp.block_diag([path(100), [[0]]]), 4),
    "ten paths": (lambda: sp.block_diag([path(n) for n in range(20, 30)]), 10),
    "ten paths and more": (lambda: sp.block_diag([path(n) for n in range(20, 30)]), 13),
    "10-cube": (lambda: cube(10), 11),
    "10-cube, cut": (lambda: cube(10), 14),
    "torus": (lambda: product(ring(40), ring(40)), 64),
    "chained grids, within": (chained_grids, 5),
    "chained grids, beyond": (chained_grids, 32),
    "noisy cube": (noisy_cube, 12),
    "star": (lambda: star(600), 3),
    "complete": (lambda: 1 - np.eye(200), 3),
    "hubs": (lambda: data.power_law(1200), 20),
}


@pytest.mark.parametrize("kind", ["combinatorial", "normalized"])
@pytest.mark.parametrize("name", HARD)
def test_no_eigenvalue_is_lost(iterative, name, kind):
    make, k = HARD[name]
    M = dense_laplacian(make(), kind)
    values, basis = (
        np.linalg.eigvalsh(M),
        gs.eigenbasis(gs.laplacian(make(), kind, device=iterative), k),
    )
    check(basis, M, values)
    assert basis.cut == (values[k] - values[k - 1] < 1e-13 * values[-1])


@pytest.mark.parametrize("name", ["10-cube", "noisy cube", "star", "ten paths and more"])
@pytest.mark.parametrize("where", ["highest", 0.01, 0.41])
def test_the_highest_and_the_nearest(iterative, name, where):
    (make, k), options = HARD[name], {"which": where} if where == "highest" else {"near": where}
    M = dense_laplacian(make(), "normalized")
    values = np.linalg.eigvalsh(M)
    keys = np.sort(-values if where == "highest" else abs(values - where))
    basis = gs.eigenbasis(gs.laplacian(make(), "normalized", device=iterative), k, **options)
    found, V = basis.values, basis.vectors
    assert_allclose(
        np.sort(-found if where == "highest" else abs(found - where)), keys[:k], atol=1e-10
    )
    assert (np.diff(found) >= 0).all()
    assert_allclose(M @ V, V * found, atol=2e-8)
    assert_allclose(V.T @ V, np.eye(k), atol=1e-11)
    assert basis.cut == (keys[k] - keys[k - 1] < 1e-12)


@pytest.mark.parametrize("n", [40, 700])
def test_both_edges_of_a_basis_can_be_cut(n):
    L, x = gs.laplacian(ring(n)), noise(n)
    values = 2 - 2 * np.cos(2 * np.pi * np.arange(n // 2 + 1) / n)
    middle = (values[9] + values[10]) / 2
    for options, harmless in ({"which": "highest"}, 4), ({"near": middle + 1e-9}, values[10]):
        basis = gs.eigenbasis(L, 3 + ("which" in options), **options)
        assert basis.cut
        with pytest.raises(ValueError, match="whole=True"):
            gs.EigenFilter(np.cos, basis)
        H = gs.EigenFilter(lambda lam, at=harmless: abs(lam - at) < 1e-7, basis)
        expected = dense_filter(lambda lam, at=harmless: abs(lam - at) < 1e-7, L.tocsr(), x)
        assert_allclose(H @ x, expected, atol=1e-6)
        assert not gs.eigenbasis(L, len(basis.values), whole=True, **options).cut
    assert len(gs.eigenbasis(L, near=middle, cutoff=1.01 * (middle - values[9])).values) == 4
    assert len(gs.eigenbasis(L, which="highest", cutoff=values[-2] - 1e-9).values) == 3


def test_a_batch_of_molecules_is_solved_piece_by_piece(monkeypatch):
    sizes = np.random.default_rng(0).integers(1, 30, 150)
    A = sp.block_diag(
        [path(n, 1 + noise(n - 1, seed=k) ** 2) if n > 1 else [[0]] for k, n in enumerate(sizes)],
        "csr",
    )
    order = np.random.default_rng(1).permutation(A.shape[0])
    L = gs.laplacian(A[order][:, order])
    check(basis := gs.eigenbasis(L, 400), L.tocsr())
    assert (basis.plan.method, basis.plan.parts) == ("components", ())
    assert_allclose(
        gs.eigenbasis(L, 9, which="highest").values, np.linalg.eigvalsh(dense(L.tocsr()))[-9:]
    )


def test_many_slices_are_orthogonal_and_complete():
    line = 2 - 2 * np.cos(np.pi * np.arange(80) / 80)
    L = gs.laplacian(data.grid(80))
    check(gs.eigenbasis(L, 300), L.tocsr(), (line[:, None] + line).ravel())


def test_values_over_a_hundred_decades_in_a_large_graph():
    ties = 10.0 ** -np.arange(20, 101, 10)
    A = sp.block_diag([data.grid(75), sp.csr_array((9, 9))], "lil")
    for k, tie in enumerate(ties):
        A[5625 + k, 600 * k] = A[600 * k, 5625 + k] = tie
    basis = gs.eigenbasis(gs.laplacian(A), 11)
    assert_allclose(basis.values[1:10], ties[::-1], rtol=1e-3)
    assert (basis.errors <= 1e-6 * basis.values).all()


def test_a_cluster_far_below_the_tolerance_is_resolved(iterative):
    values = gs.eigenbasis(gs.laplacian(chained_grids(), device=iterative), 5).values
    assert_allclose(values, 1e-8 / 25 * (2 - 2 * np.cos(np.pi * np.arange(5) / 30)), rtol=1e-3)


@pytest.mark.parametrize(
    ("A", "expected"),
    [
        (sp.block_diag([path(100), [[0]]]), [0, 0, 9.86879e-4, 3.946543e-3]),
        (ring(10, 1e4).astype(np.float32), [0, 3819.660, 3819.660]),
        (path(60, np.logspace(-4, 4, 59)), [0, 1.218445e-5, 5.869484e-5]),
        (path(3), [0, 1, 3]),
    ],
)
def test_known_values(device, A, expected):
    basis = gs.eigenbasis(gs.laplacian(A, device=device), len(expected))
    assert_allclose(basis.values, expected, rtol=1e-6)
    assert not basis.cut


@pytest.mark.parametrize(("name", "components"), [("cora", 78), ("citeseer", 438)])
def test_citation_graphs(name, components):
    A = data.stored(name)
    L, M = gs.laplacian(A, "normalized"), sp.csr_array(dense_laplacian(A, "normalized"))
    expected = np.linalg.eigvalsh(M.toarray())
    # Each component has an exact zero, which LAPACK misses by more than our error bounds allow.
    assert_allclose(expected[:components], 0, atol=1e-12)
    expected[:components] = 0
    for k in 10, components + 20:
        basis = gs.eigenbasis(L, k)
        check(basis, M, expected)
        assert np.count_nonzero(basis.values == 0) == min(k, components)


def test_large_graphs_against_closed_forms():
    line = 2 - 2 * np.cos(np.pi * np.arange(150) / 150)
    L = gs.laplacian(data.grid(150))
    check(gs.eigenbasis(L, 20), L.tocsr(), (line[:, None] + line).ravel())
    values = gs.eigenbasis(gs.laplacian(path(100_000)), 5).values
    assert_allclose(values, 4 * np.sin(np.pi * np.arange(5) / 200_000) ** 2, rtol=1e-6)


@pytest.mark.parametrize("scale", [1, 1e-150, 1e150])
def test_any_operator(iterative, scale):
    M = sp.csr_array(data.nearest_neighbours(300) - sp.diags_array(noise(300)))
    basis = gs.eigenbasis(gs.operator(M * scale, device=iterative), 7)
    assert_allclose(basis.values / scale, np.linalg.eigvalsh(M.toarray())[:7], rtol=1e-10)


@pytest.mark.parametrize(
    ("cutoff", "count"), [(-1, 0), (0, 1), (1.9, 1), (2, 10), (4, 46), (99, 512)]
)
def test_cutoff_includes_whole_eigenspaces(iterative, cutoff, count):
    basis = gs.eigenbasis(gs.laplacian(cube(9), device=iterative), cutoff=cutoff)
    assert (len(basis.values), basis.cut) == (count, False)


def test_whole_extends_to_the_end_of_the_eigenspace(iterative):
    assert len(gs.eigenbasis(gs.laplacian(cube(9), device=iterative), 11, whole=True).values) == 46


def test_cutoff_below_the_tolerance_keeps_the_block_narrow(monkeypatch):
    monkeypatch.setattr(whole_matrix, "build", None)
    L = gs.laplacian(
        path(6000, np.logspace(-3, 3, 5999)), device=devices.use("scipy", dense_share=0.04)
    )
    lowest = gs.eigenbasis(L, 4).values
    assert_allclose(gs.eigenbasis(L, cutoff=lowest[2:].mean()).values, lowest[:3], rtol=1e-4)


def test_large_diagonal_operator():
    basis = gs.eigenbasis(gs.operator(sp.diags_array(np.arange(1e5)[::-1] // 2)), 3)
    assert (basis.values.tolist(), basis.cut, basis.vectors[-2, 0]) == ([0, 0, 1], True, 1)


def test_calls_repeat_exactly(iterative):
    L = gs.laplacian(ring(120), device=iterative)
    first = gs.eigenbasis(L, 2)
    for again in gs.eigenbasis(L, 2), gs.eigenbasis(gs.laplacian(ring(120), device=iterative), 2):
        assert_array_equal(again.vectors, first.vectors)
    assert_array_equal(pickle.loads(pickle.dumps(first)).vectors, first.vectors)


def test_signs_do_not_depend_on_the_solver(iterative):
    V = gs.eigenbasis(gs.laplacian(path(120), device=iterative), 3).vectors
    cosines = np.cos(np.pi * np.outer(np.arange(120) + 0.5, np.arange(3)) / 120)
    assert_allclose(V, cosines / np.linalg.norm(cosines, axis=0), atol=1e-5)


def test_many_components_cost_no_wide_block():
    L = gs.laplacian(sp.kron(sp.eye_array(100_000), path(3)), "normalized")
    basis = gs.eigenbasis(L, 4)
    assert (basis.cut, basis.values.tolist(), basis.vectors.shape) == (True, [0] * 4, (300_000, 4))
    with pytest.raises(MemoryError, match="100,000 null vectors"):
        gs.eigenbasis(L, 4, whole=True)


def test_running_out_of_passes_raises(monkeypatch):
    monkeypatch.setattr(subspace_iteration, "MOST_PASSES", 2)
    monkeypatch.setattr(finding, "METHODS", finding.METHODS._replace(solvers=[subspace]))
    with pytest.raises(gs.ConvergenceError, match="larger tol"):
        gs.eigenbasis(
            gs.laplacian(data.nearest_neighbours(600), device=blocks_only(most_work=0)), 5
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [({"k": 4}, "more than the 3"), ({"k": 0}, "at least 1"), ({}, "either"),
     ({"k": 1, "cutoff": 1}, "either"), ({"k": 1, "tol": 0}, "tol")],
)  # fmt: skip
def test_bad_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        gs.eigenbasis(gs.laplacian(path(3)), **options)


@pytest.mark.parametrize(("terminal", "wanted"), list(itertools.product([True, False], repeat=2)))
def test_progress_shows_only_on_a_terminal(monkeypatch, terminal, wanted):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", screen)
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    gs.eigenbasis(gs.laplacian(data.nearest_neighbours(600)), 3, progress=wanted)
    assert ("eigenbasis [" in screen.getvalue()) == (terminal and wanted)


@pytest.mark.parametrize("weight", [1e6, 1e11, 1e15, 1e30])
def test_values_far_below_a_heavy_edge(weight):
    # The edge welds its ends into one node of mass 2, but for an error of 1 / weight.
    mass, M = np.where(np.arange(699) == 233, 2.0, 1.0), dense_laplacian(path(699))
    expected = np.linalg.eigvalsh(M / np.sqrt(mass * mass[:, None]))[1:4]
    L = gs.laplacian(heavy_path(700, weight))
    for operator in L, gs.operator(L.tocsr()):
        assert_allclose(gs.eigenbasis(operator, 4).values, [0, *expected], rtol=1e-6)


@pytest.mark.parametrize(
    ("weight", "request_"),
    [(1e7, {"k": 4}), (1e11, {"k": 4}), (1e15, {"k": 4}), (1e9, {"cutoff": 5e-6})],
)
def test_a_heavy_edge_in_a_graph_too_large_for_the_dense_solver(weight, request_):
    n, A = 5200, heavy_path(5200, weight)

    def pseudo_inverse(x):  # on a path, flows and then potentials are running sums
        potentials = np.append(0, np.cumsum(-np.cumsum(x - x.mean())[:-1] / A.diagonal(1)))
        return potentials - potentials.mean()

    inverse = LinearOperator((n, n), pseudo_inverse, dtype=float)
    expected = np.append(0, np.sort(1 / eigsh(inverse, 3, v0=noise(n))[0]))
    basis = gs.eigenbasis(gs.laplacian(A), **request_)
    assert (abs(basis.values - expected) <= basis.errors + 1e-13 * expected).all()
    assert (basis.errors <= 1e-6 * expected).all()
    assert_allclose(basis.vectors.T @ basis.vectors, np.eye(4), atol=1e-12)


def test_heavy_edges_in_several_components_with_cycles():
    parts = [product(heavy_path(rows, 1e12), path(17)) for rows in (19, 23)]
    A = sp.block_diag([*parts, sp.csr_array((1, 1))])
    expected = gs.eigenbasis(gs.laplacian(A), A.shape[0]).values[:9]
    basis = gs.eigenbasis(gs.laplacian(A, device=blocks_only(dense_share=0.2)), 9)
    assert_allclose(basis.values, expected, rtol=1e-6)
    assert (basis.errors <= 1e-6 * expected).all()


def test_a_heavy_edge_with_no_factor_is_refused_before_the_passes_run_out(monkeypatch):
    monkeypatch.setattr(subspace_iteration, "MOST_PASSES", 20)
    laplacian = partial(gs.laplacian, device=blocks_only(dense_share=0.2, most_work=0))
    A = sp.csr_array(product(heavy_path(25, 1e18), path(25)))
    with pytest.raises(gs.ConvergenceError, match="capping the heaviest"):
        gs.eigenbasis(laplacian(A), 4)
    assert gs.eigenbasis(laplacian(A.minimum(100)), 4).values[1] > 0


@pytest.mark.parametrize("rescued", [0, 4000])
def test_values_that_are_lost_in_rounding_raise(rescued):
    device = devices.use("scipy", rescued_nodes=rescued, most_work=0)
    L = gs.laplacian(heavy_path(600, 1e30), device=device)
    for operator in L, gs.operator(L.tocsr(), device=device):
        with pytest.raises(gs.ConvergenceError, match="heaviest"):
            gs.eigenbasis(operator, 4)


def test_outliers_give_tiny_values_and_no_false_zero(iterative):
    A = cloud((12, 0), (0, -12), (-30, 0))
    basis, degrees = gs.eigenbasis(gs.laplacian(A, device=iterative), 8), np.sort(A.sum(axis=1))[:3]
    assert (basis.values[0], basis.errors[0]) == (0, 0)
    assert (basis.values[1:] > 0).all()
    assert (abs(basis.values[1:4] - degrees) <= basis.errors[1:4] + degrees / 100).all()
    assert basis.errors[1:4].max() < 1e-18
    assert len(gs.eigenbasis(gs.laplacian(A, device=iterative), cutoff=0).values) == 1


def test_closeness_never_chains():
    values = np.array([0, 1, 2, 3.1, 3.1, 4.2, 5.2, 9])
    assert eigenspace_ends(values, np.full(8, 0.6)) == [0, 1, 3, 5, 7]


@pytest.mark.parametrize(
    ("make", "request_"),
    [(lambda: data.grid(316), {"cutoff": 4}), (lambda: star(100_000), {"k": 2, "whole": True})],
)
def test_a_request_that_cannot_fit_is_refused_before_the_block_grows(monkeypatch, make, request_):
    widen = subspace_iteration.SubspaceIteration._widen

    def stay_narrow(self, width):
        assert width <= 16
        return widen(self, width)

    monkeypatch.setattr(subspace_iteration.SubspaceIteration, "_widen", stay_narrow)
    monkeypatch.setattr(machine, "memory", lambda: 32 << 30)
    with pytest.raises(MemoryError):
        gs.eigenbasis(gs.laplacian(make()), **request_)


@pytest.mark.parametrize("options", [{"near": 3.3}, {"which": "highest"}])
def test_one_light_node_does_not_stall_the_search(dense_last, monkeypatch, options):
    monkeypatch.setattr(whole_matrix, "build", None)
    A, mass = gs.graphs.grid(26, 27), np.where(np.arange(702) == 300, 1e-9, 1)
    values = np.linalg.eigvalsh(dense_laplacian(A) / np.sqrt(mass * mass[:, None]))
    keys = abs(values - 3.3) if "near" in options else -values
    L = gs.laplacian(A, mass=mass, device=devices.use("scipy", rescued_nodes=0))
    assert_allclose(
        gs.eigenbasis(L, 3, **options).values, np.sort(values[np.argsort(keys)[:3]]), rtol=1e-5
    )


def with_isolated_nodes(A, count):
    return sp.block_diag([A, sp.csr_array((count, count))], "csr")


def test_an_isolated_nodes_value_joins_the_eigenspace_that_it_lies_in():
    L = gs.operator(with_isolated_nodes(data.grid(30), 3))
    assert len(gs.eigenbasis(L, 1, near=0, whole=True).values) == 33
    assert gs.eigenbasis(L, 3, near=0).cut


def test_a_zero_that_ties_in_distance_splits_no_eigenspace():
    L = gs.laplacian(1 - np.eye(10))
    assert_allclose(gs.eigenbasis(L, 2, near=5, whole=True).values, [0] + 9 * [10])
    assert gs.eigenbasis(gs.laplacian(cube(7)), 3, near=1).cut


@pytest.mark.parametrize("k", [1, 2, 3, 5])
def test_a_complex_operator_with_small_components_and_a_cut(k):
    for A, near in (with_isolated_nodes(data.grid(20), 1), 2), (sp.block_diag([path(3)] * 100), 1):
        L = gs.magnetic_laplacian(sp.triu(A, format="csr"))
        distances = np.sort(abs(np.linalg.eigvalsh(L.tocsr().toarray()) - near))[:k]
        found = gs.eigenbasis(L, k, near=near).values
        assert_allclose(np.sort(abs(found - near)), distances, atol=1e-10)


def test_the_zeros_of_an_adjacency_take_a_factor_and_nothing_else(monkeypatch):
    for method in whole_matrix, folded:
        monkeypatch.setattr(method, "build", None)
    basis = gs.eigenbasis(gs.operator(data.grid(80)), 5, near=0)
    assert (basis.values.tolist(), basis.cut) == ([0] * 5, True)


@pytest.mark.parametrize(
    ("kind", "copies", "size"), [("combinatorial", 1, 1500), ("normalized", 2, 480)]
)
def test_rounding_around_a_hub_does_not_split_an_eigenspace(kind, copies, size):
    L = gs.laplacian(sp.block_diag([star(size)] * copies), kind)
    basis = gs.eigenbasis(L, cutoff=1)
    assert len(basis.values) == copies * (size - 1)
    assert (abs(basis.values[copies:] - 1) <= basis.errors[copies:]).all()


@pytest.mark.parametrize("n", [600, 930, 1470])
def test_a_cutoff_on_an_eigenvalue_of_a_matrix_with_no_diagonal(n):
    L = gs.operator(gs.graphs.ring(n))
    assert_allclose(gs.eigenbasis(L, cutoff=2, which="highest").values, [2])
    assert_allclose(gs.eigenbasis(L, cutoff=-2).values, [-2])


def test_one_eigenspace_at_the_value_of_the_diagonal():
    basis = gs.eigenbasis(gs.laplacian(data.grid(72)), near=4, cutoff=0)
    assert_allclose(basis.values, np.full(71, 4.0))  # the waves (j, 72 − j)
    assert basis.plan.method == "shift and invert"


@pytest.mark.parametrize("request_", [{"k": 12}, {"cutoff": 1 + 2e-5}, {"k": 12, "near": 0.5}])
def test_a_crowd_far_from_the_shift_is_found_whole(request_):
    n = 3000
    values = 3 - 2 * np.cos(np.pi * np.arange(n) / n)  # of the path, with the identity added
    basis = gs.eigenbasis(gs.operator(gs.laplacian(path(n)).tocsr() + sp.eye_array(n)), **request_)
    count = request_.get("k") or np.count_nonzero(values <= request_["cutoff"])
    assert_allclose(basis.values, values[:count], rtol=1e-12)


@pytest.mark.parametrize("near", [15, 20, 24.2])
def test_a_shift_that_has_moved_onto_a_repeated_value_spoils_no_farther_pair(near):
    parts = data.power_law(150), 10 * star(22)
    L = gs.laplacian(sp.csr_array(product(*parts)))
    spectra = (np.linalg.eigvalsh(gs.laplacian(part).tocsr().toarray()) for part in parts)
    values = np.add.outer(*spectra).ravel()
    basis = gs.eigenbasis(L, 70, near=near, tol=1e-12)
    assert_allclose(np.sort(abs(basis.values - near)), np.sort(abs(values - near))[:70], atol=1e-10)
    assert basis.residuals.max() <= 1.01e-12 * values.max()


def test_the_count_at_a_cutoff_is_not_made_again():
    waves = 2 - 2 * np.cos(np.pi * np.arange(80) / 80)
    values = np.sort(np.add.outer(waves, waves).ravel())
    basis = gs.eigenbasis(gs.laplacian(data.grid(80)), cutoff=0.03)
    assert_allclose(basis.values, values[values <= 0.03], atol=1e-13)
    assert basis.plan.detail == "2 factors"


def test_the_numbers_of_pairs_that_an_error_advises_cut_nothing():
    L = gs.laplacian(gs.graphs.grid(48, 48, periodic=True))
    for k in 14, 15, 22:
        with pytest.raises(ValueError, match="cuts through") as error:
            gs.EigenFilter(np.ones(k), gs.eigenbasis(L, k))
        for advised in re.findall(r"k=(\d+)", str(error.value))[1:]:
            assert not gs.eigenbasis(L, int(advised)).cut


@pytest.mark.parametrize("seed", range(8))
def test_errors_count_a_cluster_that_is_wider_than_the_block(monkeypatch, seed):
    monkeypatch.setattr(finding, "METHODS", finding.METHODS._replace(solvers=[subspace]))
    shifts = np.repeat([0, 2e-11, 2e-9], 6)
    rotation = np.linalg.qr(np.random.default_rng(seed).standard_normal((18, 18)))[0]
    cluster = (rotation * shifts) @ rotation.T
    graph = -sp.csr_array(data.power_law(200) + gs.graphs.ring(200))
    basis = gs.eigenbasis(gs.operator(sp.kronsum(graph, (cluster + cluster.T) / 2)), k=5)
    assert (abs(basis.values - np.linalg.eigvalsh(graph.toarray())[0]) <= basis.errors).all()
