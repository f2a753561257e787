"""The solver layer by itself, on matrices and engines."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.polynomial.chebyshev import chebval
from numpy.testing import assert_allclose
from scipy.sparse.linalg import splu

import graphspec as gs
from benchmarks import data
from graphspec._backend import machine
from graphspec._backend.costs import Costs
from graphspec._solvers.cg import OVERSTATEMENT
from graphspec._solvers.factor import approximate, exact
from graphspec._solvers.factor.elimination import plan_elimination
from graphspec._solvers.factor.orders import Orders, Use
from graphspec._solvers.facts import Facts
from graphspec._solvers.goals import Goal
from graphspec._solvers.recurrences import forward
from graphspec._solvers.solver import Solver, job_for
from graphspec._solvers.systems import Breakdown, Domain, System

from .oracles import noise, path


@pytest.mark.parametrize("blocks", [2, 3, 5])
def test_the_forward_recurrence_in_a_ring_of_any_length(blocks):
    L = gs.laplacian(data.grid(4))
    (values, vectors), ring = np.linalg.eigh(L.tocsr().toarray()), [*noise(blocks, 16, 16)]
    ring[0][:] = vectors
    L.matrix.engine(16, 7).sweep(forward((0, 8), range(1, 8), ring))
    assert_allclose(ring[7 % blocks], vectors * chebval(values / 4 - 1, np.eye(8)[7]), atol=1e-12)


def ordered(matrix, facts):
    domain = Domain(matrix, facts, 1)
    domain.orders.try_within(Use(Costs.of(matrix, 1), 1, 1), np.inf)
    return domain


def awkward_graphs():
    yield sp.csr_array((1, 1))
    yield sp.csr_array(np.ones((40, 40)) - np.eye(40))
    yield data.undirected(np.zeros(300, int), np.arange(1, 301), 305)  # a hub, and lone nodes
    yield sp.block_diag([data.rough_grid(23), data.power_law(500), data.cube(7)], "csr")
    for seed in range(6):
        yield data.undirected(*np.random.default_rng(seed).integers(90, size=(2, 60 << seed)), 90)


@pytest.mark.parametrize("A", [*awkward_graphs()], ids=lambda A: f"{A.shape[0]}-{A.nnz}")
@pytest.mark.parametrize("by_sums", [True, False])
def test_an_exact_factor_solves_blocks_of_any_width(A, by_sums):
    L, n = gs.laplacian(A, "normalized"), A.shape[0]
    K = L.tocsr().toarray() + 0.01 * np.eye(n)
    facts = L.facts if by_sums else Facts(null_vector=np.zeros(n))
    system = System(ordered(L.matrix, facts), 0.01, unit=1)
    assert (system.ground.scaling is not None) == by_sums
    factor = exact.factorise(system)
    for columns in 1, 2, 3, 7, 9, 16, 21, 40:
        factor.solve(y := (b := noise(n, columns)).copy(), y)
        assert_allclose(y, np.linalg.solve(K, b), atol=1e-10)


def test_the_order_is_as_sparse_as_superlus():
    K = gs.laplacian(data.grid(60)).tocsr() + sp.eye_array(3600)
    options = {"diag_pivot_thresh": 0.0, "options": {"SymmetricMode": True}}
    theirs = splu(K.tocsc(), permc_spec="MMD_AT_PLUS_A", **options).L.nnz
    off = gs.operator(K).matrix.off
    assert plan_elimination(off, 1.35 * theirs, np.inf)  # panels are whole rectangles
    assert not plan_elimination(off, 0.7 * theirs, np.inf)


@pytest.mark.parametrize("A", [*awkward_graphs()], ids=lambda A: f"{A.shape[0]}-{A.nnz}")
def test_an_approximate_factor_is_sparse_and_spectrally_near(A):
    L, n = gs.laplacian(A, "normalized"), A.shape[0]
    K = L.tocsr().toarray() + 1e-6 * np.eye(n)
    system = System(Domain(L.matrix, L.facts, 1), 1e-6, unit=1)
    factor = approximate.factorise(system, L.matrix.engine(1, 1))
    factor.solve(inverse := np.eye(n), inverse)
    ratios = np.linalg.eigvals(inverse @ K).real
    assert 10 / OVERSTATEMENT < ratios.min() <= ratios.max() < 20
    assert factor.entries <= 2 * A.nnz + n


def test_flatness_is_a_property_of_the_graph():
    shuffle = np.random.default_rng(0).permutation(22_500)
    assert Orders(gs.laplacian(data.grid(150)[shuffle][:, shuffle]).matrix).is_flat
    assert not Orders(gs.laplacian(data.power_law(22_500)).matrix).is_flat


@pytest.mark.parametrize(
    ("make", "columns", "expected"),
    [
        (lambda: data.rough_grid(150), 1, "exact factor"),
        (lambda: data.power_law(30_000), 1, "conjugate gradients"),
        (lambda: data.cube(40), 32, "approximate factor"),
    ],
)
def test_each_kind_of_graph_gets_its_method(make, columns, expected):
    L = gs.laplacian(make())
    domain = Domain(L.matrix, L.facts, columns)
    solver = Solver(job_for(System(domain, 1e-6, 1e-6), 1))
    domain.project(b := noise(L.shape[0], columns))
    solver.solve(b, Goal(0.0, 1e-6))
    assert solver.plan.method == expected


def test_no_factor_starts_that_would_not_fit(monkeypatch):
    L = gs.laplacian(data.grid(100))
    monkeypatch.setattr(machine, "memory", lambda: 4_000_000)
    assert not ordered(L.matrix, L.facts).orders.found
    b = L @ (x := noise(10_000))
    assert_allclose(gs.solve(L, b), x - x.mean(), atol=1e-5)


def test_a_singular_system_has_no_factor():
    L = gs.laplacian(path(5))
    system = System(ordered(L.matrix, Facts()))  # which does not know the null space
    with pytest.raises(Breakdown):
        exact.factorise(system)
