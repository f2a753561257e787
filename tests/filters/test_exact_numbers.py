"""Log-determinants, variances and resistances from factors."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu
from scipy.spatial import Delaunay

import graphspec as gs
from benchmarks import data
from graphspec import responses as R
from graphspec import testing
from graphspec._backend.host import HostBackend
from graphspec._backend.policy import Policy

from ..oracles import dense_laplacian, graphs, path, ring, run_python

# It takes small graphs to our own factor.
FACTORING = HostBackend(Policy(small_graph=0, plain_nodes=0, long_job=0, short_job=0))
DIGITS = {-2: 1e-6, -3: 1e-4, -4: 1e-3}  # of the diagonals of these powers, as the manual says


def grid_spectrum(side):
    """The eigenvalues, and the squares of the path's eigenvectors."""
    k = np.arange(side)
    line = 4 * np.sin(np.pi * k / (2 * side)) ** 2
    squares = np.cos(np.pi * np.outer(k + 0.5, k) / side) ** 2 * np.where(k, 2, 1) / side
    return line + line[:, None], squares


def with_outliers(side, weak):
    """A grid whose halves hang together by weak edges."""
    upper = sp.triu(data.grid(side), format="coo")
    upper.data[(upper.row < side**2 // 2) & (upper.col >= side**2 // 2)] = weak
    return sp.csr_array(upper + upper.T)


@given(L=testing.operators(), margin=st.floats(1e-3, 10))
def test_logdet_of_every_kind_of_operator(L, margin):
    M = L.tocsr().toarray()
    if L.mass is not None:
        M = np.sqrt(L.mass)[:, None] * M / np.sqrt(L.mass)
    values = np.linalg.eigvalsh(M)
    shift = max(0, -values[0]) + margin * (abs(values).max() or 1)
    expected = np.linalg.slogdet(M + shift * np.eye(len(M)))[1]
    assert gs.logdet(L, shift).estimate == pytest.approx(expected, rel=1e-9, abs=1e-9 * len(M))


@pytest.mark.parametrize("kind", ["combinatorial", "normalized", "random_walk"])
@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(("side", "device"), [(12, FACTORING), (27, "cpu")])
def test_logdet_by_each_factor(kind, signed, side, device):
    upper = sp.triu(
        sp.block_diag([data.rough_grid(side).sqrt(), path(3), ring(5), [[0]]]), format="csr"
    )
    if signed:
        upper.data[::7] *= -1
    L = gs.laplacian(upper + upper.T, kind, signed=signed, device=device)
    M, root = L.tocsr().toarray(), np.sqrt(np.ones(L.shape[0]) if L.mass is None else L.mass)
    values = np.linalg.eigvalsh(root[:, None] * M / root)
    for shift in 0, 0.01:
        found = gs.logdet(L, shift)
        assert found.method.endswith("factor")
        terms = values + shift
        assert found.estimate == pytest.approx(np.log(terms[terms > 1e-11]).sum(), abs=1e-8)


@pytest.mark.parametrize("device", ["cpu", FACTORING])
@pytest.mark.parametrize("weak", [1, 1e-12, 1e-100])
def test_the_matrix_tree_theorem(device, weak):
    """Cayley counts the trees of each clique, and every tree holds the bridge."""
    A = sp.block_diag([1 - np.eye(30), 1 - np.eye(7)]).tolil()
    A[0, 36] = A[36, 0] = weak
    expected = np.log(37) + 28 * np.log(30) + 5 * np.log(7) + np.log(weak)
    found = gs.logdet(gs.laplacian(A, device=device))
    assert found.estimate == pytest.approx(expected, abs=1e-9)
    assert abs(found.estimate - expected) <= found.standard_error


@pytest.mark.parametrize("weak", [1e-10, 1e-60])
def test_logdet_of_a_signed_ring_that_only_a_weak_edge_unbalances(weak):
    A = path(50).tolil()
    A[0, 49] = A[49, 0] = -weak
    assert gs.logdet(gs.laplacian(A, signed=True)).estimate == pytest.approx(
        np.log(4 * weak), 1e-10
    )


@pytest.mark.parametrize("n", [5, 900, 4000])
def test_logdet_raises_for_any_other_term_that_is_not_positive(n):
    L = gs.laplacian(path(n))
    twice_singular = gs.operator(sp.block_diag([L.tocsr() @ L.tocsr(), [[0]], [[1]]]))
    for operator, shift in (L, -1e-9), (gs.operator(path(n)), 1.5), (twice_singular, 0):
        with pytest.raises(ValueError, match="has no logarithm"):
            gs.logdet(operator, shift)


def test_logdet_on_every_engine(device):
    found = gs.logdet(gs.laplacian(data.grid(30), device=device), 0.1)
    assert (
        abs(found.estimate - np.log(grid_spectrum(30)[0] + 0.1).sum()) <= 4 * found.standard_error
    )
    assert 4 * found.standard_error <= 0.01 * found.estimate


def test_an_estimate_says_how_it_was_found_and_is_still_a_pair():
    expander = gs.laplacian(data.power_law(30_000))
    found = gs.logdet(expander, 10)
    assert (found.method, gs.logdet(gs.laplacian(data.grid(80))).method) == (
        "probing",
        "exact factor",
    )
    assert "not exact factor" in str(found.plan)
    value, error = again = pickle.loads(pickle.dumps(found))
    assert (value, error, again.plan) == (*found, found.plan)


@pytest.mark.parametrize(
    ("g", "tol", "rtol"),
    [
        (R.power(-1, 1e-3), 0.05, 1e-11),
        (R.power(-1), 0.05, 1e-10),
        (R.tikhonov(1e4), 0.05, 1e-11),
        (R.pagerank(1e-3), 0.05, 1e-11),
        (R.power(-2, 1e-2), 0.05, 1e-7),
        (R.power(-3, 1e-2), 0.05, 1e-5),
        (R.power(-1.5, 1e-2), 1e-4, 1e-4),
        (lambda lam: 1 / (lam + 0.01) - 2j / (lam + 0.5), 1e-4, 1e-4),
    ],
)
def test_variances_on_a_grid(g, tol, rtol):
    values, squares = grid_spectrum(150)
    expected = (squares @ g(values) @ squares.T).ravel()
    found = gs.diagonal(g, gs.laplacian(data.grid(150)), tol=tol)
    assert found.method == "selected inversion"
    assert_allclose(found.estimate, expected, rtol=rtol)
    assert (abs(found.estimate - expected) <= found.standard_error).all()


@pytest.mark.parametrize("seed", range(12))
def test_variances_of_every_kind_of_operator(seed):
    problem = testing.large_problem(seed, min_nodes=2600, max_nodes=3000)
    L, (low, high) = problem.operator, problem.values[[0, -1]]
    g = R.power(-1, 1e-4 * (high - low) - min(low, 0))
    nodes = np.arange(0, L.shape[0], 97)
    expected = problem.reference(g, np.eye(L.shape[0])[:, nodes])[nodes, np.arange(len(nodes))]
    found = gs.diagonal(g, L, tol=1e-6)
    assert_allclose(found.estimate[nodes], expected.real, rtol=1e-6)


@pytest.mark.parametrize(("p", "rtol"), [(-2, 1e-6), (-3, 1e-4)])  # as the manual says
@pytest.mark.parametrize(("diagonal", "shift"), [(4, 1e-8), (4, 0), (0, 4), (0, 3.98), (1, 3.1)])
def test_powers_keep_their_digits_however_loose_the_spectrums_bound_is(p, rtol, diagonal, shift):
    M = diagonal * sp.eye_array(900) - data.grid(30)
    found = gs.diagonal(R.power(p, shift), gs.operator(M, device=FACTORING))
    expected = np.linalg.matrix_power(M.toarray() + shift * np.eye(900), p).diagonal()
    assert found.method == "selected inversion"
    assert_allclose(found.estimate, expected, rtol=rtol)
    assert (abs(found.estimate - expected) <= found.standard_error).all()


@pytest.mark.parametrize("seed", range(24))
def test_powers_of_a_matrix_whose_rows_sum_to_zero_whatever_its_least_eigenvalue(seed):
    """A few edges repel. If they are strong, 0 is an eigenvalue but not the least."""
    rng = np.random.default_rng(seed)
    upper = sp.triu(data.grid(26).astype(float), format="csr")
    upper.data[rng.integers(upper.nnz, size=3)] = -0.1 if seed % 2 else -3
    A = upper + upper.T
    M = sp.diags_array(A.sum(axis=1)) - A
    values, vectors = np.linalg.eigh(M.toarray())
    g = R.power(-2 - seed % 3, 10 ** rng.uniform(-3, 1) - values[0])
    expected = vectors**2 @ g(values)
    found = gs.diagonal(g, gs.operator(M, device=FACTORING))
    assert found.method == "selected inversion"
    assert (abs(found.estimate - expected) <= found.standard_error).all()
    assert abs(found.estimate - expected).max() <= DIGITS[g.p] * expected.max()


@pytest.mark.parametrize("p", DIGITS)
def test_powers_keep_their_digits_on_a_mesh_with_slivers(p):
    points = np.random.default_rng(0).random((600, 2))
    L = gs.mesh_laplacian(points, Delaunay(points).simplices, device=FACTORING)
    root = np.sqrt(L.mass)
    values, vectors = np.linalg.eigh(L.stiffness.toarray() / np.outer(root, root))
    expected = vectors**2 @ (values + 1) ** p
    assert_allclose(gs.diagonal(R.power(p, 1), L).estimate, expected, rtol=DIGITS[p] / 10)


@pytest.mark.parametrize("device", [FACTORING, "cpu"], ids=["inverted", "impulses"])
def test_the_standard_error_covers_a_power_beside_its_pole(device):
    angles = np.pi * np.arange(1, 31) / 31
    waves, squares = 2 - 2 * np.cos(angles), np.sin(np.outer(np.arange(1, 31), angles)) ** 2 / 15.5
    g = R.power(-4, 1e-4 - 2 * waves[0])
    expected = (squares @ g(np.add.outer(waves, waves)) @ squares.T).ravel()
    found = gs.diagonal(g, gs.operator(4 * sp.eye_array(900) - data.grid(30), device=device))
    assert found.method == ("impulses" if device == "cpu" else "selected inversion")
    assert (abs(found.estimate - expected) <= found.standard_error).all()
    assert np.linalg.norm(found.standard_error) < 0.01 * np.linalg.norm(expected)


def test_variances_keep_their_digits_across_a_weak_edge():
    """With a tiny shift σ, all the variance is that of the two halves' means."""
    side, weak, shift = 60, 1e-40, 1e-41
    found = gs.diagonal(R.power(-1, shift), gs.laplacian(with_outliers(side, weak)))
    expected = (1 / shift + 1 / (shift + 4 * weak / side)) / side**2
    assert_allclose(found.estimate, expected, rtol=1e-10)


@given(A=graphs())
def test_fosters_theorem_and_the_pseudo_inverse(A):
    A = sp.csr_array(A - sp.diags_array(A.diagonal()))
    G = np.linalg.pinv(dense_laplacian(A), hermitian=True)
    expected = (G.diagonal() + G.diagonal()[:, None] - 2 * G) * (A.toarray() != 0)
    for device in "cpu", FACTORING:
        found = gs.effective_resistance(gs.laplacian(A, "normalized", device=device))
        assert_allclose(found.toarray(), expected, rtol=1e-6)
        assert (found * A).sum() / 2 == pytest.approx(A.shape[0] - connected_components(A)[0])


@pytest.mark.parametrize("weak", [1, 1e-14, 1e-200])
def test_every_resistance_keeps_its_digits_across_weak_edges(weak):
    side = 160
    hubs = data.undirected(np.repeat([0, 2000], 1999), np.r_[1:2000, 2001:4000], 4000)
    A = sp.block_diag([with_outliers(side, weak), hubs], "csr")
    L = gs.laplacian(A)
    found = gs.effective_resistance(L)
    assert (found != found.T).nnz == 0
    assert (found * A).sum() / 2 == pytest.approx(A.shape[0] - 3, rel=1e-12)
    pairs = np.transpose(A.nonzero())[::9973]
    assert_allclose(found[*pairs.T], gs.effective_resistance(L, pairs), rtol=1e-6)
    if weak < 1:
        assert found[side**2 // 2 - 1, side**2 // 2 - 1 + side] == pytest.approx(1 / (side * weak))


def test_resistances_of_a_graded_ring_are_those_of_exact_arithmetic():
    weights = 10.0 ** np.random.default_rng(0).integers(-60, 60, 3000)
    wires = [1 / Fraction(weight) for weight in weights]
    total = sum(wires)
    half = sp.csr_array((weights, (np.arange(3000), np.roll(np.arange(3000), -1))))
    found = gs.effective_resistance(gs.laplacian(half + half.T), np.transpose(half.nonzero()))
    assert_allclose(found, [float(wire * (total - wire) / total) for wire in wires], rtol=1e-10)


def test_resistances_of_a_mesh_with_obtuse_angles():
    vertices, faces = data.sphere(5)
    L = gs.mesh_laplacian(vertices * [1, 1, 6], faces)
    stiffness = sp.diags_array(L.mass) @ L.tocsr()
    assert (sp.triu(stiffness, 1).data > 0).any()
    assert -(gs.effective_resistance(L) * stiffness).sum() / 2 == pytest.approx(len(vertices) - 1)


def test_a_mixture_of_edges_and_other_pairs():
    pairs = np.array([[k, k + 1 + k % 2 * 5] for k in range(2900)] + [[3, 3], [0, 3000]])
    found = gs.effective_resistance(gs.laplacian(sp.block_diag([path(3000), [[0]]])), pairs)
    assert_allclose(found, [*np.diff(pairs[:-1])[:, 0], np.inf])


@pytest.mark.parametrize("side", [20, 70])
@pytest.mark.parametrize("kind", ["combinatorial", "random_walk"])
def test_a_factor_gives_tiny_entries_as_splu_does(side, kind):
    L, impulse = gs.laplacian(data.grid(side), kind), np.eye(side**2, 1)
    expected = splu(sp.csc_array(L.tocsr() + 3 * sp.eye_array(side**2))).solve(impulse)
    assert 0 < expected.min() < 1e-20
    assert_allclose(gs.solve(L, impulse, shift=3, method="factor"), expected, rtol=1e-10)
    assert_allclose(gs.solve(L, impulse, method="factor"), gs.solve(L, impulse), atol=1e-6)


def test_solve_says_why_it_has_no_factor():
    L = gs.laplacian(data.grid(60), device=HostBackend(Policy(most_work=10)))
    with pytest.raises(ValueError, match=r"^an exact factor would take too much"):
        gs.solve(L, np.ones(3600), shift=1, method="factor")
    with pytest.raises(ValueError, match="method must be one of"):
        gs.solve(L, np.ones(3600), method="exact")


@pytest.mark.parametrize("penalty", [1e13, 1e15, 1e30])
def test_variances_of_a_path_that_a_penalty_holds_at_one_end(penalty):
    K = gs.operator(gs.laplacian(path(50)).tocsr() + sp.diags_array(penalty * np.eye(50)[0]))
    assert_allclose(gs.diagonal(R.power(-1), K).estimate, np.arange(50), atol=1e-6)
    assert gs.trace(R.power(-1), K).estimate == pytest.approx(1225)


def test_the_standard_error_of_a_steep_power_is_in_proportion():
    value, error = gs.trace(R.power(-2), gs.laplacian(ring(600)))
    assert abs(value - (600**2 - 1) * (600**2 + 11) / 720) <= 4 * error <= 0.01 * value


def test_variances_on_a_small_graph_are_exact_and_load_no_kernels():
    script = """
import sys, graphspec as gs
for A in gs.graphs.path(1500), gs.graphs.grid(30, 30), gs.graphs.grid(36, 36):
    print(gs.diagonal(gs.responses.power(-1, 0.01), gs.laplacian(A)).method, end=" ")
print("numba" in sys.modules)"""
    assert run_python(script) == "impulses impulses impulses False"


def test_logdet_sees_at_once_that_an_expander_is_indefinite():
    with pytest.raises(ValueError, match="has no logarithm"):
        gs.logdet(gs.operator(data.power_law(30_000)), 3)
