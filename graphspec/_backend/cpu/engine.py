"""The engine that runs the compiled kernels on threads."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import pool, threads
from ..arrays import Array, Csr, Floats
from ..engine import Step
from ..host_engines import HostEngine
from ..machine import LINE
from ..seam import Matrix
from . import ordering, schedule, slices, sweep
from .blocks import mix, take
from .columns import combine, dot, suits
from .panels import Panel, panels
from .rows import LINES_AHEAD, NEIGHBOURS, NOTHING, STREAMS
from .strips import Strips

STEPS_TO_TILE = 12  # fewer do not repay copying the tiles in and out


def _read_only(*arrays: Array) -> tuple[Array, ...]:
    """Views of one exact Numba type, which a tuple of arguments needs."""
    views = tuple(array.view() for array in arrays)
    for view in views:
        view.flags.writeable = False
    return views


_NO_SLICES = {
    size: _read_only(*(np.zeros(0, kind) for kind in ("i8", "u4", f"f{size}"))) for size in (4, 8)
}


def _addresses(steps: Sequence[Step], shape: tuple[int, int], dtype: Any) -> dict[int, int]:
    """Where each of the steps' blocks is, by its `id`. Each is checked once."""
    blocks = {id(block): block for step in steps for block in step[:3] if block is not None}
    for block in blocks.values():
        if (block.shape, block.dtype) != (shape, dtype) or not block.flags.c_contiguous:
            raise ValueError(f"blocks must be row-major {dtype} arrays of shape {shape}")
    return {key: block.ctypes.data for key, block in blocks.items()}


class CompiledEngine(HostEngine):
    """Its layouts are made on first use, and kept by the bytes in a number: 4 or 8."""

    def __init__(self, matrix: Matrix, reorder: bool) -> None:
        diagonal, off = matrix.diagonal, matrix.off
        self._policy = matrix.policy
        self._found_levels: Array = None
        self._found_strips: Strips | None = None
        if reorder:
            least = self._policy.smallest_level
            found = ordering.locality_order(off, lambda: matrix.search, least)
            self.order, self._found_levels = found
        if self.order is not None:
            self.position = ordering.invert(self.order)
            diagonal, off = diagonal[self.order], ordering.renumber(off, self.order, self.position)
        # The kernel looks this far past the last entry, for rows to prefetch.
        indices = np.concatenate([off.indices, np.zeros(LINES_AHEAD, np.int32)]).view(np.uint32)
        self._matrices = {8: _read_only(off.indptr, indices, off.data, diagonal)}
        self._slices: dict[int, tuple[Array, ...]] = {}
        self._worth_slicing = reorder
        self._work = off.indptr + np.arange(len(off.indptr))  # the entries before each row
        self._schedules: dict[tuple[int, int, int], schedule.Schedule] = {}
        self._scattered = not ordering.is_stencil(off)
        self._pool = pool.shared()

    # Not `cached_property`, which turns a Ctrl-C during this import into a RuntimeError.
    @property
    def _levels(self) -> Array:
        """A solve with a factor may never need them."""
        if self._found_levels is None:
            off = Csr(*self._matrices[8][:3])
            self._found_levels = ordering.find_levels(off, self._policy.smallest_level)
        return self._found_levels

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return self._pool.empty(shape, dtype)

    def tile_width(self, columns: int, dtype: Any, steps: int) -> int:
        lanes: int = LINE // np.dtype(dtype).itemsize
        if columns < 2 * lanes or steps < STEPS_TO_TILE:
            return columns
        lines = schedule.lines_to_a_tile(self._work, self._levels, self._policy)
        if columns < 2 * lines * lanes:  # three tiles and a result must fit in three blocks' room
            return columns
        tiles = -(-columns // (lines * lanes))
        return lanes * -(-columns // (tiles * lanes))

    def step(self, step: Step) -> None:
        self.sweep([step])

    def sweep(self, steps: Sequence[Step]) -> None:
        first = steps[0].out
        blocks, weights = self._tabulate(steps)
        matrix = self._matrix(first.dtype), self._sliced(first.dtype, first.shape[1])
        for panel in panels(first.shape[1], first.itemsize):
            program = blocks + panel.first, weights, first.shape[1] * first.itemsize, panel.last
            self._run(panel, first.itemsize, matrix + program, steps)

    def _matrix(self, dtype: Any) -> tuple[Array, ...]:
        if dtype.itemsize not in self._matrices:
            *pattern, data, diagonal = self._matrices[8]
            self._matrices[4] = _read_only(*pattern, data.astype(dtype), diagonal.astype(dtype))
        return self._matrices[dtype.itemsize]

    def _sliced(self, dtype: Any, columns: int) -> tuple[Array, ...]:
        """The layout for one column, or else empty arrays of its types."""
        if columns > 1 or not self._worth_slicing:
            return _NO_SLICES[dtype.itemsize]
        if dtype.itemsize not in self._slices:
            *pattern, values = slices.slice_rows(*self._matrices[8])
            self._slices[dtype.itemsize] = _read_only(*pattern, values.astype(dtype, copy=False))
        return self._slices[dtype.itemsize]

    def _tabulate(self, steps: Sequence[Step]) -> tuple[Array, Array]:
        """Each step's addresses and weights. The kernel trusts these, so check them here."""
        shape, dtype = (len(self._work) - 1, steps[0].out.shape[1]), steps[0].out.dtype
        if dtype not in (np.float32, np.float64):
            raise ValueError("a step needs float32 or float64 blocks")
        address = _addresses(steps, shape, dtype)
        # A term whose weight is 0 reads x instead: it is at hand, and it is never uninitialised.
        blocks = np.array(
            [
                [address[id(block)] for block in (out, x, out if c else x, z if d else x)]
                for out, x, z, _, _, c, d in steps
            ]
        )
        if (blocks[:, 0] == blocks[:, 1]).any():
            raise ValueError("a step needs distinct blocks for out and x")
        return blocks, np.array([step[3:] for step in steps], dtype)

    def _run(
        self, panel: Panel, itemsize: int, arguments: tuple[Any, ...], steps: Sequence[Step]
    ) -> None:
        slice_table = arguments[1][0]
        sliced = len(slice_table) > 0
        prefetching = self._prefetching(panel.lanes * itemsize, sliced)
        kernel = sweep.sweep_kernel(itemsize, panel.lanes, panel.vectors, sliced, prefetching)
        n_threads = threads.get_num_threads()
        job = panel.last + panel.lanes * itemsize, len(steps), n_threads
        if job not in self._schedules:
            self._schedules[job] = self._plan(*job)
        plan = self._schedules[job]
        team = plan.tasks.shape[1]
        counters = np.zeros((1 + team, sweep.APART // 8), np.int64)

        def work(keep_alive: object = steps) -> None:
            while not kernel(*arguments, *plan, counters.ctypes.data, threads.number()):
                threads.give_way()

        def abandon() -> None:
            counters[0, 0] = 2**52  # as if every task had finished

        threads.together(work, abandon, team)

    @property
    def _strips(self) -> Strips:
        if self._found_strips is None:
            self._found_strips = Strips(self._matrices[8][0], self._matrices[8][1], self._policy)
        return self._found_strips

    def _plan(self, row_bytes: int, steps: int, n_threads: int) -> schedule.Schedule:
        in_strips = self._plan_strips(row_bytes, steps, n_threads)
        if in_strips is not None:
            return in_strips
        return schedule.plan(self._work, self._levels, row_bytes, steps, n_threads, self._policy)

    def _plan_strips(self, row_bytes: int, steps: int, n_threads: int) -> schedule.Schedule | None:
        if self._scattered:  # only on a grid do cuts move slowly enough
            return None
        if row_bytes <= 8:  # one column goes by slices, which must be whole
            return None
        if steps < STEPS_TO_TILE:
            return None
        work, policy = self._work, self._policy
        count = schedule.strips_wanted(work, self._levels, row_bytes, n_threads, policy)
        if count <= 1:
            return None
        plan = schedule.plan(work, self._strips.levels, row_bytes, steps, n_threads, policy, count)
        cuts = self._strips.cuts(count, plan.depth) if plan.depth > 1 else None
        return None if cuts is None else plan._replace(strips=cuts)

    def _prefetching(self, vector_bytes: int, sliced: bool) -> int:
        # Narrow rows share their cache lines, so asking for each costs more than it saves.
        wide = vector_bytes >= LINE // 2
        outgrows_cache = schedule.ENTRY_BYTES * self._work[-1] > self._policy.cache_per_thread(1)
        if (wide or sliced) and outgrows_cache and len(self._levels) == 2:  # no order is local
            return STREAMS
        return NEIGHBOURS if wide and self._scattered else NOTHING

    def dot(self, u: Array, v: Array, rows: Array = None) -> Array:
        return dot(u, v, rows) if suits(u, v, rows) else super().dot(u, v, rows)

    def inner(self, u: Array, v: Array) -> Array:
        if u.shape[1:] == v.shape[1:] == (1,):
            return self.dot(u, v)[None]
        return super().inner(u, v)

    def combine(self, out: Array, x: Array, a: Any, c: Any = 1.0, rows: Array = None) -> None:
        if suits(out, x, rows):
            combine(out, x, a, c, rows)
        else:
            super().combine(out, x, a, c, rows)

    def take(self, source: Array, rows: Array, out: Array) -> None:
        def chunk(start: int, stop: int) -> None:
            if rows is None and source.flags.c_contiguous:
                out[start:stop] = source[start:stop]
                return
            these = np.arange(start, stop, dtype=np.uint32) if rows is None else rows[start:stop]
            if source.dtype == out.dtype and source.strides[1] == out.strides[1] == out.itemsize:
                take(source, these, out[start:stop])
            else:
                out[start:stop] = source[these]

        threads.for_chunks(chunk, len(out), max(32, out[:1].nbytes))

    def mix(self, weights: Floats, sources: Array, targets: Array, add: bool = False) -> None:
        padded = -(-len(targets) // 4) * 4  # the kernel takes four targets at a time
        table = np.zeros((len(sources), padded), sources.dtype)
        table[:, : len(targets)] = weights.T
        sources, targets = sources.reshape(len(sources), -1), targets.reshape(len(targets), -1)
        threads.for_chunks(
            lambda start, stop: mix(table, sources, targets, start, stop, add),
            sources.shape[1],
            sources.itemsize * 4,
        )
