"""An exact sparse factor, whose size and work are known before it starts.

A usual factorisation finds each pivot by subtracting from a degree, in which a weak edge has been
rounded away. Given a vector s and the matrix's product with it, a pivot is instead a sum over the
node's remaining edges, and keeps its digits (Grassmann, Taksar and Heyman, 1985).

With edges wᵢⱼ = −mᵢⱼ and the product r = M s, eliminating node k takes the pivot
pₖ = (rₖ + Σᵢ wᵢₖ sᵢ) / sₖ, and then adds wᵢₖ wⱼₖ / pₖ to each wᵢⱼ, and wᵢₖ rₖ / pₖ to each rᵢ.

Threads claim *runs* of panels in order. Each panel gathers from its sources in a fixed order, and
waits for any that is not finished. So the bits are the same on any number of threads.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import float64, int64, uint32, uint64

from ..._backend import threads
from ..._backend.arrays import Array, Csr
from ..._backend.costs import FactorSize
from ..._backend.cpu.intrinsics import (
    add_product,
    atomic_increment,
    atomic_read,
    prefetch,
    store,
    zeros,
)
from ..._backend.cpu.jit import inlined, kernel, vector
from ..._backend.pool import aligned
from .amalgamation import amalgamated
from .layout import GRAPH_TYPES, LAYOUT_TYPES, NARROW, PART, PART_VECTORS, WIDTH, Structure
from .substitution import Factor, Sweeps
from .tree import Tree, schedule

# A thread returns to Python this often, to answer Ctrl-C and to yield a contended CPU.
WORK_AT_ONCE, SPINS_AT_ONCE = 2_000_000_000, 100_000
PREFETCHED = 2048  # bytes: a large source comes from memory
RUN, PANEL, CURSOR = range(3)  # a thread's state: where it is among its panel's sources


class Elimination:
    """What the factors of all the matrices with one pattern share."""

    def __init__(self, off: Csr, tree: Tree) -> None:
        self.structure = Structure(off, schedule(amalgamated(tree)))
        self.size = FactorSize(self.structure.entries, self.structure.work)
        self._sweeps: Sweeps | None = None

    def factorise(
        self, data: Array, unit: float, own: Array, level: Array, report: Callable[[float], None]
    ) -> Factor:
        """Of the matrix with `data / unit` off the diagonal.

        `own` is its product with `level`, which has no zero; or its diagonal, if that is None.
        """
        structure, cuts = self.structure, self.structure.runs
        (layout, sources), order = structure.listed(), structure.order
        values = np.zeros(layout.offsets[-1] + WIDTH)
        pivots, inverses = np.empty(len(order)), np.empty(len(order))
        given = own[order], np.empty(0) if level is None else level[order]
        runs = np.repeat(np.arange(len(cuts) - 1, dtype=np.uint32), np.diff(cuts))
        counters = np.zeros(len(cuts), np.int64)  # whether each run is done, and then the next one
        abandoned: list[bool] = []

        def work() -> None:
            state, slots = np.array([-1, 0, -1]), np.empty(len(order), np.uint32)
            scratch = aligned(8 * WIDTH * (WIDTH + 1)).view(np.float64)
            while not abandoned and not _factorise(
                *structure.graph, data, -1 / unit, *layout, *sources, values, pivots, inverses,
                *given, cuts, runs, counters, state, slots, scratch,
            ):  # fmt: skip
                threads.give_way()
                if not threads.number():
                    report(structure.works[: state[PANEL]].sum() / structure.work)

        team = min(threads.get_num_threads(), len(cuts) - 1)
        threads.together(work, lambda: abandoned.append(True), team)
        if self._sweeps is None:
            self._sweeps = Sweeps(layout, structure.rounds, structure)
        return Factor(order, self._sweeps, values, pivots)


@kernel(
    *GRAPH_TYPES, vector(float64), float64, *LAYOUT_TYPES, vector(int64), vector(int64),
    float64[::1], float64[::1], float64[::1], float64[::1], vector(float64),
    vector(int64), vector(uint32), int64[::1], int64[::1], uint32[::1], float64[::1],
)  # fmt: skip
def _factorise(
    indptr: Any, indices: Any, order: Any, position: Any, data: Any, gain: float,
    firsts: Any, starts: Any, offsets: Any, rows: Any, source_starts: Any, sources: Any,
    values: Any, pivots: Any, inverses: Any, own: Any, level: Any,
    cuts: Any, runs: Any, counters: Any, state: Any, slots: Any, scratch: Any,
) -> bool:  # fmt: skip
    """Each panel gathers the edges that the earlier ones gave it. True if no run is left."""
    run, panel, cursor = state[RUN], state[PANEL], state[CURSOR]
    done, work, spins = int64(counters.ctypes.data), 0, 0
    while work < WORK_AT_ONCE and spins < SPINS_AT_ONCE:
        if run < 0 or panel == cuts[run + 1]:
            if run >= 0:
                atomic_increment(done + 8 * run)
            run = atomic_increment(done + 8 * (len(cuts) - 1))
            if run >= len(cuts) - 1:
                return True
            panel = cuts[run]
        first, start, stop, here = firsts[panel], starts[panel], starts[panel + 1], offsets[panel]
        width = firsts[panel + 1] - first
        if cursor < 0:
            cursor = source_starts[panel]
            for q in range(start, stop):
                slots[rows[uint64(q)]] = (q - start) * width
            for k in range(width):
                node = order[uint64(first + k)]
                for p in range(uint64(indptr[node]), uint64(indptr[node + 1])):
                    if position[indices[p]] > first + k:
                        values[uint64(here + slots[position[indices[p]]] + k)] = gain * data[p]

        while cursor < source_starts[panel + 1] and spins < SPINS_AT_ONCE:
            source, skipped = sources[uint64(cursor)] >> 32, sources[uint64(cursor)] & 0xFFFFFFFF
            if source < cuts[run] and not atomic_read(done + 8 * runs[uint64(source)]):
                spins += 1
                continue
            depth = firsts[uint64(source + 1)] - firsts[uint64(source)]
            top, bottom = starts[uint64(source)] + skipped, starts[uint64(source + 1)]
            there = offsets[uint64(source)] + skipped * depth
            _gather(
                first, width, here, firsts[uint64(source)], depth, there, top, bottom,
                rows, slots, values, inverses, own, len(level) > 0, scratch,
            )  # fmt: skip
            work += (bottom - top) * depth * WIDTH
            cursor += 1
        if cursor == source_starts[panel + 1]:
            _finish(
                first, width, start, stop - start, here, rows,
                values, pivots, own, level, scratch, slots,
            )  # fmt: skip
            for k in range(first, first + width):
                inverses[uint64(k)] = 1 / pivots[uint64(k)]
            panel, cursor = panel + 1, -1
    state[RUN], state[PANEL], state[CURSOR] = run, panel, cursor
    return False


@inlined
def _gather(
    first: int, width: int, here: int, its_first: int, depth: int, there: int, top: int,
    bottom: int, rows: Any, slots: Any, values: Any, inverses: Any, own: Any, by_sums: bool,
    scratch: Any,
) -> None:  # fmt: skip
    """Add what one source gives to a panel. Its rows from `top` to `bottom` start at `there`."""
    for k in range(depth if width >= NARROW else 0):
        store(zeros(8, 8, 2), int64(scratch.ctypes.data) + 8 * WIDTH * k, 64)
    for j in range(bottom - top):
        column = rows[uint64(top + j)] - first
        if column >= width:
            break
        given = 0.0
        for k in range(depth):
            share = values[uint64(there + j * depth + k)] * inverses[uint64(its_first + k)]
            given += share * own[uint64(its_first + k)]
            scratch[uint64(k * WIDTH + column)] = share
        if by_sums:
            own[uint64(first + column)] += given
        for k in range(depth if width < NARROW else 0):
            share = scratch[uint64(k * WIDTH + column)]
            for i in range(j, bottom - top):
                target = uint64(here + slots[rows[uint64(top + i)]] + column)
                values[target] += share * values[uint64(there + i * depth + k)]
    if width >= NARROW:
        _add_rows(values, here, width, there, depth, top, bottom, rows, slots, scratch)


@inlined
def _add_rows(
    values: Any, here: int, width: int, there: int, depth: int, top: int, bottom: int,
    rows: Any, slots: Any, table: Any,
) -> None:  # fmt: skip
    """Add each row times the table. Its spare columns are zero, so running over does no harm.

    Four rows go at a time, so that each load of the table serves four sums. The last columns go
    first, since a panel may add to its own rows, by a table that is an upper triangle.
    """
    for i in range(top, bottom, 4):
        a, last = there + (i - top) * depth, bottom - 1 - i
        b, c, d = a + min(1, last) * depth, a + min(2, last) * depth, a + min(3, last) * depth
        for column in range((width - 1) // PART * PART, -1, -PART):
            one = two = three = four = zeros(8, 8, PART_VECTORS)
            for k in range(depth):
                line = int64(table.ctypes.data) + 8 * (WIDTH * k + column)
                prefetch(int64(values.ctypes.data) + 8 * (a + 4 * k) + PREFETCHED)
                one = add_product(one, values[uint64(a + k)], line, 64)
                two = add_product(two, values[uint64(b + k)], line, 64)
                three = add_product(three, values[uint64(c + k)], line, 64)
                four = add_product(four, values[uint64(d + k)], line, 64)
            for j, row in enumerate((one, two, three, four)):
                if j <= last:
                    place = here + slots[rows[uint64(i + j)]] + column
                    at = int64(values.ctypes.data) + 8 * place
                    store(add_product(row, 1, at, 64), at, 64)


@inlined
def _finish(
    first: int, width: int, start: int, height: int, here: int, rows: Any,
    values: Any, pivots: Any, own: Any, level: Any, scratch: Any, slots: Any,
) -> None:  # fmt: skip
    """Eliminate a panel's own nodes."""
    near, sums = height if width < NARROW else width, WIDTH * WIDTH
    far_sums = zeros(8, 8, 2)  # the far rows' sum stands for them all
    for i in range(near, height if len(level) else 0):
        row = int64(values.ctypes.data) + 8 * (here + i * width)
        far_sums = add_product(far_sums, level[rows[uint64(start + i)]], row, 64)
    store(far_sums, int64(scratch.ctypes.data) + 8 * sums, 64)
    for k in range(width):
        given, far = own[uint64(first + k)], scratch[uint64(sums + k)]
        pivot = given - values[uint64(here + k * width + k)]
        if len(level):
            pivot = given + far
            for i in range(k + 1, near):
                pivot += values[uint64(here + i * width + k)] * level[rows[uint64(start + i)]]
            pivot /= level[uint64(first + k)]
        pivots[uint64(first + k)] = pivot
        for j in range(k + 1, width):
            share = values[uint64(here + j * width + k)] / pivot
            if len(level):
                own[uint64(first + j)] += share * given
                scratch[uint64(sums + j)] += share * far
            for i in range(j, near):
                row = here + i * width
                values[uint64(row + j)] += share * values[uint64(row + k)]
    if near == height:
        return
    # The far rows are multiplied by the inverse of the triangle, less its diagonal of ones.
    for k in range(width - 1, -1, -1):
        for j in range(WIDTH):
            scratch[uint64(k * WIDTH + j)] = 0
        for j in range(k + 1, width):
            share = values[uint64(here + j * width + k)] / pivots[uint64(first + k)]
            scratch[uint64(k * WIDTH + j)] += share
            for m in range(j + 1, width):
                scratch[uint64(k * WIDTH + m)] += share * scratch[uint64(j * WIDTH + m)]
    there = here + near * width
    top, bottom = start + near, start + height
    _add_rows(values, here, width, there, width, top, bottom, rows, slots, scratch)
