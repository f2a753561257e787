"""Exact nearest neighbours in many dimensions.

Products in float32 give a lower bound on each squared distance. Only a pair whose bound beats the
worst neighbour so far is measured, in float64 and from its differences.
"""

import functools
from typing import Any

import numpy as np
from numba import float32, float64, int64, uint64

from .._backend import threads
from .._backend.arrays import Array, Floats
from .._backend.cpu.intrinsics import add_product, any_under, store, zeros
from .._backend.cpu.jit import compile_kernel, inlined, vector
from .._backend.pool import aligned

PANEL, QUERIES = 32, 256  # candidates side by side; and points that share one pass over them all


def nearest_kept(points: Floats, asked: Array, kept: Array, count: int) -> tuple[Array, Array]:
    """The nearest kept points to each asked one; and which of those met too many ties to finish."""
    kept = np.random.default_rng(0).permutation(kept)  # in sorted data, each would beat the last
    centred = points - np.median(points[kept[:200]], axis=0)
    dimensions, squares = points.shape[1], np.einsum("ij,ij->i", centred, centred)
    squares *= 1 - 2.5e-7 * (dimensions + 4)  # for all the rounding in float32
    squares -= 1e-35  # and for its underflow
    candidates = np.full((-(-len(kept) // PANEL) * PANEL, dimensions + 1), 1e30, np.float32)
    candidates[:, :-1] = 0
    candidates[: len(kept)] = np.column_stack([-2 * centred[kept], squares[kept]])
    table = aligned(candidates.nbytes).view(np.float32).reshape(-1, dimensions + 1, PANEL)
    table[...] = candidates.reshape(-1, PANEL, dimensions + 1).swapaxes(1, 2)
    found, budgets = np.zeros((len(asked), count), np.int64), np.empty(len(asked), np.int64)
    budgets[:] = 30 * count + len(kept) // 50

    def chunk(start: int, stop: int) -> None:
        rows = asked[start:stop]
        queries = np.ones((len(rows) + 3, dimensions + 1), np.float32)
        queries[: len(rows), :-1], limits = centred[rows], np.full(len(rows) + 3, -np.inf, "f")
        limits[: len(rows)], best = np.inf, np.full((len(rows), count), np.inf)
        state = limits, best, found[start:stop], budgets[start:stop], np.empty(PANEL, np.float32)
        _search()(points, squares, rows, kept, queries, table, *state)

    threads.for_chunks(chunk, len(asked), threads.CHUNK_BYTES // QUERIES)
    return found, budgets < 0


@functools.cache
def _search() -> Any:
    def search(
        points: Any, squares: Any, rows: Any, kept: Any, queries: Any, table: Any,
        limits: Any, best: Any, found: Any, budgets: Any, lanes: Any,
    ) -> None:  # fmt: skip
        for panel in range(len(table)):
            start = int64(table.ctypes.data) + panel * table.strides[0]
            for i in range(0, len(rows), 4):
                one = two = three = four = zeros(4, 16, 2)
                for k in range(uint64(queries.shape[1])):
                    line = start + 4 * PANEL * int64(k)
                    one = add_product(one, queries[uint64(i), k], line, 64)
                    two = add_product(two, queries[uint64(i + 1), k], line, 64)
                    three = add_product(three, queries[uint64(i + 2), k], line, 64)
                    four = add_product(four, queries[uint64(i + 3), k], line, 64)
                hit = any_under(one, limits[i]) | any_under(two, limits[i + 1])
                if not hit | any_under(three, limits[i + 2]) | any_under(four, limits[i + 3]):
                    continue
                for j, row in enumerate((one, two, three, four)):
                    store(row, int64(lanes.ctypes.data), 64)
                    for lane in range(min(PANEL, len(kept) - panel * PANEL)):
                        if lanes[lane] <= limits[i + j]:
                            own, other, square = rows[i + j], kept[panel * PANEL + lane], 0.0
                            for k in range(points.shape[1]):
                                square += (points[own, k] - points[other, k]) ** 2
                            worst = _insert(best, found, i + j, square, other)
                            budgets[i + j] -= 1
                            limit = worst * (1 + 1e-6) - squares[own]
                            limits[i + j] = limit if budgets[i + j] >= 0 else -np.inf

    arguments = float64[:, ::1], vector(float64), vector(int64), vector(int64), float32[:, ::1]
    state = float32[::1], float64[:, ::1], int64[:, ::1], int64[::1], float32[::1]
    return compile_kernel(search, (*arguments, float32[:, :, ::1], *state), reorder_sums=True)


@inlined
def _insert(best: Any, found: Any, row: int, square: float, other: int) -> Any:
    """Keep a row sorted by distance and then by index, and give its worst distance."""
    place = best.shape[1]
    while place and (square, other) < (best[row, place - 1], found[row, place - 1]):
        if place < best.shape[1]:
            best[row, place], found[row, place] = best[row, place - 1], found[row, place - 1]
        place -= 1
    if place < best.shape[1]:
        best[row, place], found[row, place] = square, other
    return best[row, -1]
