"""The compiled engine against its SciPy twin."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import graphspec as gs
from benchmarks import data
from graphspec._backend import Step, machine, threads
from graphspec._backend.cpu import ordering, panels, schedule
from graphspec._backend.cpu.engine import CompiledEngine
from graphspec._backend.host import ScipyEngine

from ..oracles import graphs, noise, path, product, ring, seeds, star


def compiled(matrix, reorder=True):
    return CompiledEngine(matrix.diagonal, matrix.off, reorder)


def run(engine, blocks, program):
    """The blocks after a sweep whose steps name them by number."""
    inside = [engine.enter(b, b.dtype, out=engine.empty(b.shape, b.dtype)) for b in blocks]
    engine.sweep([Step(*(inside[k] for k in which), *weights) for which, weights in program])
    return np.stack([engine.leave(block) for block in inside])


def random_program(steps, seed):
    rng = np.random.default_rng(seed)
    weights = rng.uniform(-0.5, 0.5, (steps, 4)) * (rng.random((steps, 4)) < 0.8)
    return [(rng.permutation(4)[:3], w) for w in weights]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_width(dtype):
    matrix = gs.laplacian(star(200) + ring(200), "normalized")._matrix
    program = random_program(3, 0)
    for width in [*range(1, 70), 100, 129, 257]:
        blocks = noise(4, 200, width, dtype=dtype)
        expected = run(ScipyEngine(matrix), blocks, program)
        assert_allclose(
            run(compiled(matrix), blocks, program), expected, atol=30 * np.finfo(dtype).eps
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("A", [data.grid(61), data.power_law(3001), data.nearest_neighbours(999)])
def test_slices_give_the_same_bits_as_rows(A, dtype):
    matrix, program = gs.laplacian(A, "normalized")._matrix, random_program(5, 0)
    blocks = noise(4, matrix.n, 1, dtype=dtype)
    assert_array_equal(
        run(compiled(matrix), blocks, program), run(compiled(matrix, False), blocks, program)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", range(1, 7))
def test_mix_in_place(count, dtype):
    stack, weights = noise(6, 67, 3, dtype=dtype), noise(count, 5)
    expected = np.tensordot(weights, stack[:5], 1) + stack[-count:]
    compiled(gs.laplacian(ring(67))._matrix).mix(weights, stack[:5], stack[-count:], add=True)
    assert_allclose(stack[-count:], expected, atol=50 * np.finfo(dtype).eps)


def test_variants_are_bounded():
    shapes = {
        (size, *p[:2]) for size in (4, 8) for w in range(1, 2000) for p in panels.panels(w, size)
    }
    assert len(shapes) == 20


def test_output_is_not_read_when_its_weight_is_zero():
    engine, out = compiled(gs.laplacian(ring(9))._matrix), np.full((9, 3), np.nan)
    engine.step(Step(out, np.ones((9, 3))))
    assert not out.any()


def test_bad_blocks_never_reach_the_kernel():
    engine, x = compiled(gs.laplacian(ring(9))._matrix), np.ones((9, 2))
    for out in x, np.ones((8, 2)), np.ones((9, 2), np.float32), np.ones((9, 4))[:, ::2]:
        with pytest.raises(ValueError, match="blocks"):
            engine.step(Step(out, x))


@given(
    A=graphs(),
    side=st.integers(1, 90),
    cpus=st.integers(1, 9),
    steps=st.integers(1, 40),
    seed=seeds,
)
def test_every_schedule_and_order_gives_the_same_bits(A, side, cpus, steps, seed):
    matrix = gs.laplacian(product(A[:7, :7], path(3 * side)), "normalized")._matrix
    blocks, program = (
        noise(4, matrix.n, 1 + seed % 2, dtype=["f4", "f8"][seed // 2 % 2]),
        random_program(steps, seed),
    )
    expected = run(compiled(matrix, reorder=False), blocks, program)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(threads, "get_num_threads", lambda: cpus)
        patch.setattr(threads, "_pool", threads.ThreadPoolExecutor(cpus))
        patch.setattr(machine, "cache_per_thread", lambda _: 4000 * (1 + seed % 8))
        patch.setattr(ordering, "SMALLEST_LEVEL", 1)
        patch.setattr(schedule, "SMALLEST_TASK", 1)
        patch.setattr(schedule, "SMALLEST_JOB", 1)
        for reorder in False, True:
            assert_array_equal(run(compiled(matrix, reorder), blocks, program), expected)


@pytest.mark.parametrize("cpus", [1, 2, 16, 64])
def test_a_grid_is_blocked_with_work_for_every_thread(cpus):
    engine = compiled(gs.laplacian(data.grid(1000))._matrix)
    plan = schedule.plan(engine._work, engine._levels, 64, 30, cpus, 4 << 20)
    assert plan.depth > 1
    assert np.count_nonzero(plan.tasks[:, 3] == 0) >= cpus


def test_tasks_are_balanced_by_entries():
    engine = compiled(gs.laplacian(data.power_law(50_000))._matrix)
    plan = schedule.plan(engine._work, engine._levels, 64, 30, 4, 4 << 20)
    work = np.diff(engine._work[plan.levels])
    assert len(work) >= 4
    assert work.max() < work.sum() / 4 / 2  # well under one thread's share, hubs and all


def test_order_is_used_only_where_it_helps():
    A, shuffle = data.grid(200), np.random.default_rng(0).permutation(40_000)
    assert compiled(gs.laplacian(A)._matrix).order is None
    L = gs.laplacian(A[shuffle][:, shuffle])
    assert L._matrix.engine(columns=16, steps=1).order is None
    order = L._matrix.engine(columns=16, steps=30).order
    edges = L.tocsr()[order][:, order].tocoo()
    assert abs(edges.row - edges.col).max() < 1000
