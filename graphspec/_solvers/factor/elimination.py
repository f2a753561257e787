"""An exact sparse factor, whose size and work are known before it starts.

A usual factorisation finds each pivot by subtracting from a degree, in which a weak edge has been
rounded away. Given a vector s and the matrix's product with it, a pivot is instead a sum over the
node's remaining edges, and keeps its digits (Grassmann, Taksar and Heyman, 1985).

With edges wᵢⱼ = −mᵢⱼ and the product r = M s, eliminating node k takes the pivot
pₖ = (rₖ + Σᵢ wᵢₖ sᵢ) / sₖ, and then adds wᵢₖ wⱼₖ / pₖ to each wᵢⱼ, and wᵢₖ rₖ / pₖ to each rᵢ.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import float64, int32, int64, types, uint32, uint64

from ..._backend.arrays import Array, Csr
from ..._backend.cpu.intrinsics import add_product, store, zeros
from ..._backend.cpu.jit import inlined, kernel, vector
from ..._backend.cpu.ordering import invert
from ..._backend.pool import aligned
from .minimum_degree import minimum_degree
from .substitution import WIDTH, Factor, Layout

NARROW = 4  # a panel with fewer columns is not worth vector instructions
WORK_AT_ONCE = 2e9  # multiplications: short enough to answer Ctrl-C

_GRAPH = vector(int64), vector(uint32), vector(uint32), vector(uint32)
_LAYOUT = vector(int64), vector(int64), vector(int64), vector(uint32)


class Elimination:
    """The layout of the factor of every matrix with one pattern."""

    def __init__(self, off: Csr, order: Array, sizes: Array) -> None:
        """`sizes` are of the groups of columns that share their rows. Each is cut into panels."""
        pieces = -(-sizes // WIDTH)
        widths = np.full(pieces.sum(), WIDTH)
        widths[np.cumsum(pieces) - 1] = sizes - WIDTH * (pieces - 1)
        self._order = order
        self._firsts = np.append(0, np.cumsum(widths))
        self._graph = off.indptr, off.indices.view(np.uint32), order, invert(order)
        self._owners = np.repeat(np.arange(len(widths), dtype=np.uint32), widths)
        self._heights = heights = np.zeros(len(widths), np.int64)
        self._walk(heights, np.empty(0, np.uint32))
        self._works = np.cumsum(widths * (heights - widths / 2) ** 2 / 2)
        self.entries, self.work = int(widths @ heights), float(self._works[-1])
        self.bytes = 8 * self.entries + 4 * int(heights.sum())
        self._layout: Layout | None = None

    def _walk(self, places: Array, rows: Array) -> None:
        parents, visited = np.full((2, len(places)), -1, np.int32)
        _find_rows(*self._graph, self._owners, places, rows, parents, visited)

    def _laid_out(self) -> Layout:
        if self._layout is None:
            starts = np.append(0, np.cumsum(self._heights))
            offsets = np.append(0, np.cumsum(self._heights * np.diff(self._firsts)))
            rows = np.empty(starts[-1], np.uint32)
            self._walk(starts[:-1].copy(), rows)
            self._layout = Layout(self._firsts, starts, offsets, rows)
        return self._layout

    def factorise(
        self, data: Array, unit: float, own: Array, level: Array, report: Callable[[float], None]
    ) -> Factor:
        """Of the matrix with `data / unit` off the diagonal.

        `own` is its product with `level`, which has no zero; or its diagonal, if that is None.
        """
        layout, order, panels = self._laid_out(), self._order, len(self._heights)
        values = np.zeros(self.entries + WIDTH)  # `_add_row` may run over the end
        pivots = own[order]
        level = np.empty(0) if level is None else level[order]
        queues, slots = np.full((3, panels), -1, np.int64), np.empty(len(order), np.uint32)
        scratch = aligned(8 * WIDTH * (WIDTH + 1)).view(np.float64)
        cuts = np.searchsorted(self._works, np.arange(0, self.work, WORK_AT_ONCE)[1:]).tolist()
        for start, stop in zip([0, *cuts], [*cuts, panels]):
            _factorise(
                *self._graph, data, -1 / unit, *layout, self._owners, values, pivots, level,
                *queues, slots, scratch, start, stop,
            )  # fmt: skip
            report(self._works[stop - 1] / self.work)
        return Factor(order, layout, values, pivots)


def plan_elimination(off: Csr, most_entries: float, most_work: float) -> Elimination | None:
    """None if the factor would have more entries, or take more multiplications."""
    found = minimum_degree(off, most_entries, most_work)
    if found is None:
        return None
    planned = Elimination(off, *found)
    if planned.entries > most_entries or planned.work > most_work:
        return None
    return planned


@kernel(*_GRAPH, vector(uint32), int64[::1], uint32[::1], int32[::1], int32[::1])
def _find_rows(
    indptr: Any, indices: Any, order: Any, position: Any, owners: Any,
    places: Any, rows: Any, parents: Any, visited: Any,
) -> None:  # fmt: skip
    """A row lies in each panel on the tree's paths from its neighbours. With no `rows`, count."""
    for row in range(len(order)):
        own = owners[row]
        if len(rows):
            rows[places[own]] = row
        places[own] += 1
        for p in range(uint64(indptr[order[row]]), uint64(indptr[order[row] + 1])):
            panel = owners[position[indices[p]]]
            while panel < own and visited[panel] != row:
                if len(rows):
                    rows[uint64(places[panel])] = row
                places[panel] += 1
                visited[panel] = row
                if parents[panel] < 0:
                    parents[panel] = own
                panel = uint32(parents[panel])


@kernel(
    *_GRAPH, vector(float64), float64, *_LAYOUT, vector(uint32), float64[::1], float64[::1],
    vector(float64), *[types.int64[::1]] * 3, uint32[::1], float64[::1], int64, int64,
)  # fmt: skip
def _factorise(
    indptr: Any, indices: Any, order: Any, position: Any, data: Any, gain: float,
    firsts: Any, starts: Any, offsets: Any, rows: Any, owners: Any,
    values: Any, pivots: Any, level: Any,
    waiting: Any, after: Any, cursors: Any, slots: Any, scratch: Any, begin: int, end: int,
) -> None:  # fmt: skip
    """Each panel gathers the edges that the earlier ones gave it. Those wait in a list for it."""
    for panel in range(begin, end):
        first, start, stop, here = firsts[panel], starts[panel], starts[panel + 1], offsets[panel]
        width = firsts[panel + 1] - first
        for q in range(start, stop):
            slots[rows[uint64(q)]] = (q - start) * width
        for k in range(width):
            node = order[uint64(first + k)]
            for p in range(uint64(indptr[node]), uint64(indptr[node + 1])):
                if position[indices[p]] > first + k:
                    values[uint64(here + slots[position[indices[p]]] + k)] = gain * data[p]
        source = waiting[panel]
        while source >= 0:
            following, top, bottom = after[source], cursors[source], starts[source + 1]
            past = top + 1
            while past < bottom and rows[uint64(past)] < first + width:
                past += 1
            depth = firsts[source + 1] - firsts[source]
            there = offsets[source] + (top - starts[source]) * depth
            if width >= NARROW:
                for q in range(depth * WIDTH):
                    scratch[uint64(q)] = 0
            for k in range(depth):
                pivot = pivots[uint64(firsts[source] + k)]
                for j in range(past - top):
                    share = values[uint64(there + j * depth + k)] / pivot
                    column = rows[uint64(top + j)] - first
                    if width >= NARROW:
                        scratch[uint64(k * WIDTH + column)] = share
                        continue
                    for i in range(j, bottom - top):
                        target = uint64(here + slots[rows[uint64(top + i)]] + column)
                        values[target] += share * values[uint64(there + i * depth + k)]
            if width >= NARROW:
                for i in range(bottom - top):
                    target = uint64(here + slots[rows[uint64(top + i)]])
                    _add_row(values, target, there + i * depth, depth, scratch)
            _wait(source, past, bottom, rows, owners, waiting, after, cursors)
            source = following
        _finish(first, width, start, stop - start, here, rows, values, pivots, level, scratch)
        _wait(panel, start + width, stop, rows, owners, waiting, after, cursors)


@inlined
def _wait(
    panel: int, cursor: int, stop: int, rows: Any, owners: Any,
    waiting: Any, after: Any, cursors: Any,
) -> None:  # fmt: skip
    """Put a panel in the list of the next one that it has rows in, if there is one."""
    if cursor < stop:
        owner = owners[rows[uint64(cursor)]]
        cursors[panel], after[panel], waiting[owner] = cursor, waiting[owner], panel


@inlined
def _add_row(values: Any, target: int, source: int, depth: int, table: Any) -> None:
    """Add a row times the table. Its spare columns are zero, so running over does no harm."""
    row, address = zeros(8, 8, 2), int64(values.ctypes.data) + 8 * int64(target)
    for k in range(depth):
        line = int64(table.ctypes.data) + 8 * WIDTH * k
        row = add_product(row, values[uint64(source + k)], line, 64)
    store(add_product(row, 1, address, 64), address, 64)


@inlined
def _finish(
    first: int, width: int, start: int, height: int, here: int, rows: Any,
    values: Any, pivots: Any, level: Any, scratch: Any,
) -> None:  # fmt: skip
    """Eliminate a panel's own nodes. Until then `pivots` holds what `factorise` was given."""
    near, sums = height if width < NARROW else width, WIDTH * WIDTH
    for k in range(width):
        scratch[uint64(sums + k)] = 0  # the far rows' sum stands for them all
    for i in range(near, height if len(level) else 0):
        for k in range(width):
            weight = values[uint64(here + i * width + k)]
            scratch[uint64(sums + k)] += weight * level[rows[uint64(start + i)]]
    for k in range(width):
        own, far = pivots[uint64(first + k)], scratch[uint64(sums + k)]
        pivot = own - values[uint64(here + k * width + k)]
        if len(level):
            pivot = own + far
            for i in range(k + 1, near):
                pivot += values[uint64(here + i * width + k)] * level[rows[uint64(start + i)]]
            pivot /= level[uint64(first + k)]
            for i in range(k + 1, near):
                pivots[rows[uint64(start + i)]] += (
                    values[uint64(here + i * width + k)] / pivot * own
                )
        pivots[uint64(first + k)] = pivot
        for j in range(k + 1, width):
            share = values[uint64(here + j * width + k)] / pivot
            scratch[uint64(sums + j)] += share * far
            for i in range(j, near):
                row = here + i * width
                values[uint64(row + j)] += share * values[uint64(row + k)]
        scratch[uint64(sums + k)] = own / pivot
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
    for i in range(near, height):
        row, passed = here + i * width, 0.0
        _add_row(values, uint64(row), row, width, scratch)
        for k in range(width if len(level) else 0):
            passed += values[uint64(row + k)] * scratch[uint64(sums + k)]
        pivots[rows[uint64(start + i)]] += passed
