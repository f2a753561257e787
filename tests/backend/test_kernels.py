"""The compiled engine against its SciPy twin."""

import itertools
import os

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import graphspec as gs
from benchmarks import data
from graphspec._backend import Step, tall, threads
from graphspec._backend.cpu import dense, panels, rows, schedule, slices
from graphspec._backend.cpu.engine import CompiledEngine
from graphspec._backend.engine import PIECE
from graphspec._backend.host import HostBackend, ScipyEngine
from graphspec._backend.policy import Policy

from .. import devices
from ..oracles import graphs, noise, path, product, ring, seeds, star

BAND = sp.diags_array([1.0] * 40, offsets=range(1, 41), shape=(2000, 2000))
SLICED = {
    "grid": data.grid(61),
    "band": BAND + BAND.T,
    "power law": data.power_law(3001),
    "nearest neighbours": data.nearest_neighbours(999),
    "mostly isolated": sp.block_diag([star(40), sp.csr_array((70, 70))]),
}


def compiled(matrix, reorder=True, **policy):
    backend = HostBackend(Policy(**policy))
    return CompiledEngine(backend.matrix(matrix.diagonal, matrix.off), reorder)


def run(engine, blocks, program):
    """The blocks after a sweep whose steps name them by number."""
    inside = [engine.enter(b, b.dtype, out=engine.empty(b.shape, b.dtype)) for b in blocks]
    engine.sweep([Step(*(inside[k] for k in which), *weights) for which, weights in program])
    return np.stack([engine.leave(block) for block in inside])


def pretend(patch, cpus, cache):
    """So many CPUs, and a policy by which even a small graph is cut into levels and tasks."""
    patch.setattr(os, "cpu_count", lambda: cpus)
    patch.setattr(threads, "get_num_threads", lambda: cpus)
    patch.setattr(threads, "_pool", threads._Pool())
    return {"cache": cache, "smallest_level": 1, "smallest_task": 1, "smallest_job": 1}


def random_program(steps, seed):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(-0.5, 0.5, (steps, 4)) * (rng.random((steps, 4)) < 0.8)
    return [(rng.permutation(4)[:3], w) for w in weights]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_width(dtype):
    matrix = gs.laplacian(star(200) + ring(200), "normalized").matrix
    program = random_program(3, 0)
    for width in [*range(1, 70), 100, 129, 257]:
        blocks = noise(4, 200, width, dtype=dtype)
        expected = run(ScipyEngine(matrix), blocks, program)
        assert_allclose(
            run(compiled(matrix), blocks, program), expected, atol=30 * np.finfo(dtype).eps
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", ["combinatorial", "normalized"])
@pytest.mark.parametrize("A", SLICED.values(), ids=SLICED)
def test_slices_give_the_same_bits_as_rows(A, kind, dtype):
    matrix, program = gs.laplacian(A, kind).matrix, random_program(5, 0)
    blocks = noise(4, matrix.n, 1, dtype=dtype)
    by_rows = run(compiled(matrix, False), blocks, program)
    assert_array_equal(run(compiled(matrix), blocks, program), by_rows)
    expected = run(ScipyEngine(matrix), blocks, program)
    assert_allclose(by_rows, expected, atol=30 * np.finfo(dtype).eps * abs(expected).max())


def test_those_graphs_reach_every_kind_of_slice():
    reached = set()
    for A in SLICED.values():
        table = compiled(gs.laplacian(A).matrix)._sliced(np.dtype(float), 1)[0].reshape(-1, 4)
        reached |= {(kind, length > PIECE) for _, _, length, kind in table.tolist()}
    kinds = itertools.product((slices.GATHERED, slices.IN_RUNS), (False, True))
    assert reached == {(slices.BY_ROWS, False), *kinds}


@pytest.mark.parametrize("A", [data.grid(300), data.nearest_neighbours(9000)])
def test_slices_share_equal_weights(A):
    values = compiled(gs.laplacian(A).matrix)._sliced(np.dtype(float), 1)[2]
    assert len(values) < (0.2 if A.shape[0] > 9000 else 0.9) * A.nnz


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 16])
def test_a_diagonal_that_cancels_in_some_rows(width, dtype):
    matrix = gs.laplacian(sp.block_diag([ring(50), sp.csr_array((3, 3))]), "normalized").matrix
    blocks, program = noise(3, 53, width, dtype=dtype), [((0, 1, 2), (2.0, -2.0, -1.0, 0.5))]
    expected = run(ScipyEngine(matrix), blocks, program)
    assert_allclose(run(compiled(matrix), blocks, program), expected, atol=30 * np.finfo(dtype).eps)


@given(
    A=graphs(),
    columns=st.integers(1, 200),
    lines=st.sampled_from([1, 2, 4]),
    dtype=st.sampled_from(["f4", "f8"]),
    engine=st.sampled_from(["compiled", "blocked"]),
    t=st.sampled_from([3, 3000]),  # the second needs float64 inside
)
def test_tiles_give_the_same_bits(A, columns, lines, dtype, engine, t):
    x = noise(A.shape[0], columns, dtype=dtype)
    operators = (
        gs.laplacian(A, "normalized", device=devices.use(engine, tile_lines=k))
        for k in (columns, lines)
    )
    assert_array_equal(*(gs.apply_filter(gs.responses.heat(t), L, x) for L in operators))


def test_tiles_give_the_same_eigenbasis():
    A, found = data.nearest_neighbours(600), []
    for lines in 100, 1, 2:  # 40 columns, so that the last tile of two lines overlaps
        found.append(
            gs.eigenbasis(gs.laplacian(A, device=devices.use("blocked", tile_lines=lines)), 26)
        )
        assert_array_equal(found[-1].vectors, found[0].vectors)
    assert_allclose(
        found[0].values, np.linalg.eigvalsh(gs.laplacian(A).tocsr().toarray())[:26], atol=1e-10
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_take_between_parts_of_wider_arrays(dtype):
    engine, source = compiled(gs.laplacian(ring(50)).matrix), noise(50, 45, dtype=dtype)
    order = np.random.default_rng(0).permutation(50).astype(np.uint32)
    for width in range(1, 41):
        out, expected = np.zeros((2, 50, 44), dtype)
        expected[:, 1 : 1 + width] = source[order, 2 : 2 + width]
        engine.take(source[:, 2 : 2 + width], order, out[:, 1 : 1 + width])
        assert_array_equal(out, expected)


@pytest.mark.parametrize(
    ("A", "cache", "columns", "prefetching"),
    [
        (data.grid(100), 4096, 16, rows.NOTHING),
        (data.nearest_neighbours(5000), 4096, 16, rows.NEIGHBOURS),
        (data.nearest_neighbours(5000), 4096, 1, rows.NOTHING),
        (data.power_law(5000), 1 << 30, 16, rows.NEIGHBOURS),
        (data.power_law(5000), 4096, 16, rows.STREAMS),
        (data.power_law(5000), 4096, 1, rows.STREAMS),
    ],
)
def test_each_way_to_prefetch(A, cache, columns, prefetching):
    matrix, program = gs.laplacian(A, "normalized").matrix, random_program(3, 0)
    engine, blocks = compiled(matrix, cache=cache), noise(4, matrix.n, columns, dtype="f4")
    assert engine._prefetching(4 * columns, sliced=columns == 1) == prefetching
    expected = run(ScipyEngine(matrix), blocks, program)
    assert_allclose(run(engine, blocks, program), expected, atol=30 * np.finfo("f4").eps)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", range(1, 7))
def test_mix_in_place(count, dtype):
    stack, weights = noise(6, 67, 3, dtype=dtype), noise(count, 5)
    expected = np.tensordot(weights, stack[:5], 1) + stack[-count:]
    compiled(gs.laplacian(ring(67)).matrix).mix(weights, stack[:5], stack[-count:], add=True)
    assert_allclose(stack[-count:], expected, atol=50 * np.finfo(dtype).eps)


def test_variants_are_bounded():
    shapes = {
        (size, *p[:2]) for size in (4, 8) for w in range(1, 2000) for p in panels.panels(w, size)
    }
    assert len(shapes) == 20


@pytest.mark.parametrize("most", [1, 2, 3, 4])
def test_panels_cover_a_row_once_and_stay_within_it(most):
    for width in range(1, 100):
        covered = []
        for lanes, vectors, first, last in panels.panels(width, 8, most):
            assert vectors > 1 or last == 0  # a kernel ignores `last` for a lone vector
            covered += range(first // 8, (first + last) // 8 + lanes)
        assert covered == [*range(width)]


@pytest.mark.parametrize("tile", [1, 3])
def test_tall_products_of_every_width_with_any_cpus_tile(tile, monkeypatch):
    monkeypatch.setattr(dense, "TILE_VECTORS", tile)
    u = noise(tall.TALL + 3, 5)
    for width in range(1, 35):
        v, matrix = noise(len(u), width), noise(5, width)
        assert_allclose(tall.inner(u, v), u.T @ v, atol=1e-9)
        tall.times(u, matrix, out := v.copy(), add=True)
        assert_allclose(out, v + u @ matrix, atol=1e-12)


def test_output_is_not_read_when_its_weight_is_zero():
    engine, out = compiled(gs.laplacian(ring(9)).matrix), np.full((9, 3), np.nan)
    engine.step(Step(out, np.ones((9, 3))))
    assert not out.any()


def test_bad_blocks_never_reach_the_kernel():
    engine, x = compiled(gs.laplacian(ring(9)).matrix), np.ones((9, 2))
    for out in x, np.ones((8, 2)), np.ones((9, 2), np.float32), np.ones((9, 4))[:, ::2]:
        with pytest.raises(ValueError, match="blocks"):
            engine.step(Step(out, x))


@given(
    A=graphs(),
    side=st.integers(1, 90),
    cpus=st.integers(1, 9),
    steps=st.integers(1, 40),
    columns=st.sampled_from([1, 2, 16]),
    seed=seeds,
)
@settings(max_examples=60)
def test_every_schedule_and_order_gives_the_same_bits(A, side, cpus, steps, columns, seed):
    matrix = gs.laplacian(product(A[:7, :7], path(3 * side)), "normalized").matrix
    blocks, program = (
        noise(4, matrix.n, columns, dtype=["f4", "f8"][seed % 2]),
        random_program(steps, seed),
    )
    expected = run(compiled(matrix, reorder=False), blocks, program)
    with pytest.MonkeyPatch.context() as patch:
        policy = pretend(patch, cpus, cache=4000 * columns * (1 + seed // 2 % 8))
        for reorder in False, True:
            assert_array_equal(run(compiled(matrix, reorder, **policy), blocks, program), expected)


@pytest.mark.parametrize("columns", [1, 16])
@pytest.mark.parametrize(
    ("cpus", "largest", "shape"),
    [(1, 10**9, (1, 1, 1)), (1, 10**5, (2, 1, 2)), (2, 10**9, (2, 2, 4)), (16, 10**9, (2, 16, 1))],
)
def test_each_shape_of_blocked_schedule(cpus, largest, shape, columns, monkeypatch):
    matrix = gs.laplacian(product(path(700), ring(16)), "normalized").matrix
    blocks, program = noise(4, matrix.n, columns, dtype="f4"), random_program(17, 0)
    expected = run(compiled(matrix), blocks, program)
    policy = pretend(monkeypatch, cpus, cache=1 << 17)
    engine = compiled(matrix, deepest=6, largest_task=largest, **policy)
    assert_array_equal(run(engine, blocks, program), expected)
    [plan] = engine._schedules.values()
    assert (plan.depth, plan.tasks.shape[:3]) == (6, shape)


@pytest.mark.parametrize("cpus", [1, 2, 3])
@pytest.mark.parametrize("flaw", ["none", "holes", "diagonals", "wraps"])
def test_strips_give_the_same_bits(cpus, flaw, monkeypatch):
    A = gs.graphs.grid(40, 45, 23, periodic=flaw == "wraps")
    if flaw == "holes":
        kept = np.random.default_rng(0).random(A.shape[0]) > 0.002
        A = A[kept][:, kept]
    elif flaw == "diagonals":
        A = A + sp.kron(sp.kron(path(40), path(45)), sp.eye_array(23))
    matrix = gs.laplacian(A, "normalized").matrix
    blocks, program = noise(4, matrix.n, 16, dtype="f4"), random_program(19, cpus)
    expected = run(compiled(matrix, reorder=False), blocks, program)
    engine = compiled(matrix, False, deepest=8, **pretend(monkeypatch, cpus, cache=1 << 20))
    assert_array_equal(run(engine, blocks, program), expected)
    [plan] = engine._schedules.values()
    assert len(plan.strips) > 2 or flaw != "none"


@given(
    widths=st.lists(st.integers(1, 3), min_size=40, max_size=400),
    cpus=st.integers(1, 8),
    steps=st.integers(2, 40),
    cache=st.integers(3, 30),
)
@settings(max_examples=100)
def test_tasks_that_may_run_together_share_no_level(widths, cpus, steps, cache):
    """Races are too rare to catch by running, so this follows the schedule on paper."""
    levels = np.cumsum([0, *widths])
    policy = Policy(cache=500 * cache, smallest_task=1, smallest_job=1)
    plan = schedule.plan(np.arange(levels[-1] + 1), levels, 64, steps, cpus, policy)
    assume(plan.depth > 1)
    owner = np.full((plan.depth, len(widths)), -1)
    per_phase = plan.tasks[0].size // 2
    for task, (low, high) in enumerate(plan.tasks.reshape(-1, 2)):
        slope = 1 if task < per_phase else -1
        for k, row in enumerate(owner):
            mine = slice(low + k * slope * (low > 0), high - k * slope * (high < len(widths)))
            assert (row[mine] == -1).all()
            row[mine] = task
    assert (owner >= 0).all()
    for shift in -1, 0, 1:  # a step reads, or may overwrite, what the one before had around it
        before = owner[:-1, np.clip(np.arange(len(widths)) + shift, 0, len(widths) - 1)]
        assert ((before == owner[1:]) | (before // per_phase < owner[1:] // per_phase)).all()


@pytest.mark.parametrize("cpus", [1, 2, 16, 64])
@pytest.mark.parametrize("row_bytes", [64, 256])
def test_a_grid_is_blocked_with_work_for_every_thread(cpus, row_bytes):
    engine = compiled(gs.laplacian(data.grid(1000)).matrix)
    plan = schedule.plan(engine._work, engine._levels, row_bytes, 30, cpus, Policy(cache=4 << 20))
    assert plan.depth > 1
    assert plan.tasks.shape[1] == cpus
    widths = np.diff(plan.tasks)[..., 0]  # in levels, which on a grid have equal work
    if cpus > 1:
        halfway = np.stack([widths[0] - plan.depth, widths[1] + plan.depth])
        assert np.ptp(halfway.ravel()[1:-1]) <= 3  # the outer two move at one end only


def test_tasks_are_balanced_by_entries():
    engine = compiled(gs.laplacian(data.power_law(50_000)).matrix)
    plan = schedule.plan(engine._work, engine._levels, 64, 30, 4, Policy())
    work = np.diff(engine._work[plan.levels])
    assert len(work) >= 4
    assert work.max() < work.sum() / 4 / 2  # well under one thread's share, hubs and all


def test_order_is_used_only_where_it_helps():
    A, shuffle = data.grid(200), np.random.default_rng(0).permutation(40_000)
    assert compiled(gs.laplacian(A).matrix).order is None
    L = gs.laplacian(A[shuffle][:, shuffle])
    assert L.matrix.engine(columns=16, steps=1).order is None
    order = L.matrix.engine(columns=16, steps=30).order
    edges = L.tocsr()[order][:, order].tocoo()
    assert abs(edges.row - edges.col).max() < 1000
