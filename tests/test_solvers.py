"""The solver layer by itself, on matrices and engines."""

from concurrent.futures import ThreadPoolExecutor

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
from graphspec._planning import finish
from graphspec._solvers.cg import OVERSTATEMENT
from graphspec._solvers.factor import approximate, banded, exact, superlu
from graphspec._solvers.factor.amalgamation import amalgamated
from graphspec._solvers.factor.elimination import Elimination
from graphspec._solvers.factor.layout import NARROW, Structure
from graphspec._solvers.factor.minimum_degree import minimum_degree
from graphspec._solvers.factor.orders import Orders, Use
from graphspec._solvers.factor.rounding import Cancellation
from graphspec._solvers.factor.tree import schedule
from graphspec._solvers.facts import Facts
from graphspec._solvers.goals import Goal
from graphspec._solvers.indefinite import FACTORINGS, IndefiniteSolver
from graphspec._solvers.recurrences import forward
from graphspec._solvers.solver import Solver, job_for
from graphspec._solvers.systems import Breakdown, Domain, System

from . import devices
from .oracles import noise, path, product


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


@pytest.mark.parametrize("A", [*awkward_graphs()], ids=lambda A: f"{A.shape[0]}-{A.nnz}")
@pytest.mark.parametrize("method", [banded, superlu])
@pytest.mark.parametrize("engine", ["scipy", "minimal"])
@pytest.mark.parametrize("sign", [1, -1])
def test_scipys_factors_stay_within_their_own_bounds(A, method, engine, sign):
    n = A.shape[0]
    K = np.diag(A.sum(axis=1) + 0.01) - sign * A
    L = gs.operator(K, device=devices.use(engine, small_graph=n))
    system = System(Domain(L.matrix, Facts(), 1), unit=1)
    preconditioner = method.build(job_for(system, 1), np.inf)
    assert preconditioner.error < 1e-3
    for columns in 1, 7:
        x = np.round(8 * noise(n, columns))
        y = system.domain.block(K @ x).copy()
        preconditioner.factor.solve(y, y)
        errors = np.linalg.norm(system.engine.leave(y) - x, axis=0)
        assert (errors <= preconditioner.error * np.linalg.norm(x, axis=0)).all()


def binary_tree(n):
    return data.undirected(np.arange(1, n), np.arange(n - 1) // 2, n)


def dumbbell(weight):
    """Two grids of 100 nodes, with one edge between them."""
    A = sp.block_diag([data.grid(10)] * 2, "lil", float)
    A[99, 100] = A[100, 99] = weight
    return A.tocsr()


@pytest.mark.parametrize("method", [banded, superlu])
@pytest.mark.parametrize("shift", [0, 1e-30])
def test_scipys_factors_give_way_where_an_edge_is_lost(method, shift):
    L = gs.laplacian(dumbbell(1e-40), "normalized")
    with pytest.raises(Cancellation):
        method.build(job_for(System(Domain(L.matrix, L.facts, 1), shift, shift), 1), np.inf)


@pytest.mark.parametrize("weight", [1, 1e-4, 1e-7, 1e-9, 1e-11, 1e-14, 1e-17, 1e-40])
def test_a_bridge_of_any_weight_keeps_its_resistance(weight):
    L = gs.laplacian(dumbbell(weight))
    current = np.zeros(200)
    current[[99, 100]] = 1, -1
    expected = np.repeat([0.5, -0.5], 100) / weight
    assert np.linalg.norm(gs.solve(L, current, tol=1e-9) - expected) <= 1e-9 * 50**0.5 / weight
    assert_allclose(gs.effective_resistance(L, [[99, 100]]), 1 / weight, rtol=1e-6)


@pytest.mark.parametrize("weight", [1e-10, 1e-16, 1e-25, 1e-60])
def test_a_weak_bridge_keeps_its_eigenvalue(weight):
    """To first order, the vector is constant on each side."""
    assert_allclose(gs.eigenbasis(gs.laplacian(dumbbell(weight)), 4).values[1], weight / 50, 1e-6)


@pytest.mark.parametrize("factoring", FACTORINGS)
@pytest.mark.parametrize("A", [*awkward_graphs()], ids=lambda A: f"{A.shape[0]}-{A.nnz}")
def test_negative_pivots_count_the_eigenvalues_under_the_shift(factoring, A):
    L = gs.laplacian(A, "normalized")
    values, domain = np.linalg.eigvalsh(L.tocsr().toarray()), ordered(L.matrix, L.facts)
    for place in 0.0123, 0.618, 1.01, 1.77:
        solver = IndefiniteSolver(System(domain, -place), factoring)
        assert solver.negatives == np.count_nonzero(values < place)


def test_superlu_never_pivots_off_the_diagonal():
    """That would spoil the count."""
    L = gs.operator(np.array([[0.0, 1], [1, 0]]))
    with pytest.raises(Breakdown):
        superlu.factorise(System(Domain(L.matrix, L.facts, 1)))


def test_superlus_factor_outlives_the_thread_that_made_it():
    L, b = gs.laplacian(data.grid(20)), noise(400, 1)
    system = System(Domain(L.matrix, L.facts, 1), 0.5, unit=1)
    with ThreadPoolExecutor(1) as pool:
        factor = pool.submit(superlu.factorise, system).result()
    factor.solve(b, y := np.empty_like(b))
    assert_allclose(L @ y + 0.5 * y, b, atol=1e-12)


def test_the_order_is_as_sparse_as_superlus():
    K = gs.laplacian(data.grid(60)).tocsr() + sp.eye_array(3600)
    options = {"diag_pivot_thresh": 0.0, "options": {"SymmetricMode": True}}
    theirs = splu(K.tocsc(), permc_spec="MMD_AT_PLUS_A", **options).L.nnz
    off = gs.operator(K).matrix.off
    ours = Elimination(off, minimum_degree(off, 2 * theirs, np.inf)).size.entries
    assert ours <= 1.35 * theirs  # panels are whole rectangles
    assert not minimum_degree(off, 0.7 * theirs, np.inf)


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
        (lambda: data.grid(20), 1, "banded factor"),
        (lambda: binary_tree(2000), 1, "SuperLU factor"),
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


def large_graphs():
    yield data.rough_grid(170)  # which is ordered in regions
    yield data.cube(22)
    yield sp.block_diag([data.power_law(4000), data.grid(100), path(30_000)], "csr")


@pytest.mark.parametrize("A", [*large_graphs()], ids=["flat", "solid", "mixed"])
def test_a_factor_of_many_tasks_has_the_same_bits_on_any_number_of_threads(A):
    L, b, results = gs.laplacian(A), noise(A.shape[0], 21), []
    try:
        for threads in None, 1:
            gs.set_num_threads(threads)
            factor = exact.factorise(System(ordered(L.matrix, L.facts), 0.01, unit=1))
            assert len(factor.sweeps.rounds[0]) > 3
            for columns in 1, 21:
                factor.solve(y := b[:, :columns].copy(), y)
                assert_allclose(L @ y + 0.01 * y, b[:, :columns], atol=1e-9)
                results.append(y.tobytes())
    finally:
        gs.set_num_threads(None)
    assert results[:2] == results[2:]


def test_thin_groups_join_into_wide_panels_for_few_more_entries():
    L = gs.laplacian(sp.csr_array(product(data.power_law(400), path(10))))
    tree = minimum_degree(L.matrix.off, 1e8, np.inf)
    before, after = (Structure(L.matrix.off, schedule(each)) for each in (tree, amalgamated(tree)))
    assert np.array_equal(np.sort(after.order), np.arange(4000))
    assert after.entries < 1.05 * before.entries

    def thin_rows(structure):
        return structure.heights[(structure.widths < NARROW) & (structure.heights > 200)].sum()

    assert thin_rows(after) < thin_rows(before) / 2


def test_nested_dissection_is_taken_where_it_repays_its_time():
    pytest.importorskip("pymetis")
    L = gs.laplacian(sp.block_diag([data.cube(24), path(3), [[0]]]))
    domain = ordered(L.matrix, L.facts)
    by_degree, costs = domain.orders.found, Costs.of(L.matrix, 1)
    finish(domain.orders.search(Use(costs, 1, 1), np.inf))
    assert domain.orders.found is by_degree
    finish(domain.orders.search(Use(costs, 100, 100), np.inf))
    assert domain.orders.found.size.work < 0.7 * by_degree.size.work
    exact.factorise(System(domain, 0.01, unit=1)).solve(y := (b := noise(L.shape[0], 1)).copy(), y)
    assert_allclose(L @ y + 0.01 * y, b, atol=1e-11)


def test_a_solver_that_is_used_again_and_again_moves_to_an_exact_factor():
    L = gs.laplacian(data.cube(28))
    domain, methods = Domain(L.matrix, L.facts, 1), []
    solver = Solver(job_for(System(domain, 1e-3, 1e-3, unit=1), 1))
    domain.project(b := noise(L.shape[0], 1))
    for _ in range(40):
        y = domain.engine.leave(solver.solve(b, Goal(0.0, 1e-8)))
        assert_allclose(L @ y + 1e-3 * y, domain.engine.leave(b), atol=1e-6)
        methods.append(solver.plan.method)
    assert methods[0] != "exact factor" == methods[-1]


def test_threads_may_make_the_first_factors_in_one_order_together():
    L = gs.laplacian(data.cube(20))
    pivots = exact.factorise(System(ordered(L.matrix, L.facts), 0.01)).pivots
    with ThreadPoolExecutor(4) as pool:
        for _ in range(15):
            system = System(ordered(L.matrix, L.facts), 0.01)
            assert all(
                (each.pivots == pivots).all() for each in pool.map(exact.factorise, [system] * 4)
            )
