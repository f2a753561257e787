"""A node order in which neighbours are near each other in memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import float64, int64, uint8, uint32, uint64

from .. import threads
from ..arrays import Array, Csr
from ..engine import PIECE
from .intrinsics import AHEAD, prefetch
from .jit import kernel, vector
from .slices import SLICE

WINDOW = 256  # rows are sorted by length only within runs this short, which keeps them near
# A hub has this share of the nodes as neighbours, and at least so many: two hops cross the graph.
HUB_SHARE, LEAST_HUB = 1 / 32, 2048
UNEVEN_SHARE = 1 / 16  # of rows that differ in length from the last: from here on, sorting pays
WIDEST_LEVEL = 1 / 4  # of the nodes: an order with wider levels is not local
SAMPLE_STRIDE = 61  # rows: a prime, so that a sample seldom keeps step with a grid's side
STENCIL_SHARE = 0.75  # of the sample: less than all, since a grid's borders break the pattern

_PATTERN = vector(int64), vector(uint32)


def locality_order(
    off: Csr, searched: Callable[[], tuple[Array, Array]], smallest: int
) -> tuple[Array, Array]:
    """The node at each row, or None if the caller's order is as good; and the levels.

    `searched` gives the result of `search`, if that is needed. A level has `smallest` rows or more.
    """
    lengths = np.diff(off.indptr)
    n = len(lengths)
    # Hubs leave no order local, and a search would only show that slowly.
    if lengths.max() < max(HUB_SHARE * n, LEAST_HUB):
        order, reach = searched()
        levels = levels_of(reach, smallest)
        # Where lengths vary, the CPU mispredicts the end of each row.
        if np.count_nonzero(np.diff(lengths)) < UNEVEN_SHARE * n:
            own_levels = find_levels(off, smallest)
            if typical_width(own_levels) <= 2 * typical_width(levels):
                return None, own_levels
        if typical_width(levels) < WIDEST_LEVEL * n:
            by_length, slots = np.empty_like(order), np.empty(PIECE + 2, np.int64)
            _sort_windows(order, np.minimum(lengths, PIECE), levels, slots, by_length)
            return by_length, levels
    # Hubs side by side at least share cache lines and pages.
    return np.argsort(-lengths, kind="stable").astype(np.uint32), np.array([0, n])


def find_levels(off: Csr, smallest: int) -> Array:
    """Cut the rows into runs that touch only themselves and the runs on either side."""
    reach = np.empty(len(off.indptr) - 1, np.uint32)
    _reach(off.indptr, off.indices.view(np.uint32), reach)
    return levels_of(reach, smallest)


def is_stencil(off: Csr) -> bool:
    """Whether most rows' neighbours follow those of the row before, as on a grid.

    The CPU then sees a few streams, and prefetches them itself.
    """
    rows = np.arange(0, len(off.indptr) - 2, SAMPLE_STRIDE)
    starts, nexts, stops = (off.indptr[rows + k] for k in range(3))
    filled = (starts < nexts) & (nexts < stops)
    follows = off.indices[nexts[filled]] == off.indices[starts[filled]] + 1
    follows &= off.indices[stops[filled] - 1] == off.indices[nexts[filled] - 1] + 1
    return bool(np.count_nonzero(follows) > STENCIL_SHARE * len(rows))


def invert(order: Array) -> Array:
    position = np.empty_like(order)
    position[order] = np.arange(len(order), dtype=order.dtype)
    return position


def renumber(off: Csr, order: Array, position: Array) -> Csr:
    """The matrix in a new order. Each row keeps its entries' order, so sums keep their bits."""
    indptr = np.concatenate([[0], np.cumsum(np.diff(off.indptr)[order])])
    moved = Csr(indptr, np.empty_like(off.indices), np.empty_like(off.data))
    source = off.indptr, off.indices.view(np.uint32), off.data

    def copy(start: int, stop: int) -> None:
        columns, values = moved.indices[indptr[start] :], moved.data[indptr[start] :]
        _copy_rows(*source, order[start:stop], position, columns.view(np.uint32), values)

    threads.for_chunks(copy, len(order), 64)
    return moved


def typical_width(levels: Array) -> float:
    """Σ wᵢ² / Σ wᵢ: the width of the level that a random node is in."""
    widths = np.diff(levels)
    return float(np.average(widths, weights=widths))


def search(off: Csr) -> tuple[Array, Array]:
    """A breadth-first order, and how many nodes had been seen after each one's visit."""
    n = len(off.indptr) - 1
    order, reach = np.zeros(n + 2 * AHEAD, np.uint32), np.empty(n, np.uint32)
    _search(off.indptr, off.indices.view(np.uint32), np.zeros(n, np.uint8), order, reach)
    return order[:n], reach


def levels_of(reach: Array, smallest: int) -> Array:
    """From the last column that each row, or one before it, touches."""
    n, levels, least = len(reach), [0], smallest
    while levels[-1] < n:
        levels.append(min(n, -(-least // SLICE) * SLICE))  # never through a slice
        least = max(reach.item(levels[-1] - 1), levels[-1] + smallest)
    return np.array(levels, np.int64)


# The kernels allocate nothing themselves, which would make them slower to compile.


@kernel(*_PATTERN, uint32[::1])
def _reach(indptr: Any, indices: Any, reach: Any) -> None:
    """The columns that each slice of rows, or one before it, touches. Levels never cut a slice."""
    p, most = 0, 0
    for first in range(0, len(reach), SLICE):
        stop = min(first + SLICE, len(reach))
        for q in range(uint64(p), uint64(indptr[stop])):
            most = max(most, indices[q] + 1)
        for row in range(first, stop):
            reach[row] = most
        p = indptr[stop]


@kernel(*_PATTERN, uint8[::1], uint32[::1], uint32[::1])
def _search(indptr: Any, indices: Any, visits: Any, order: Any, reach: Any) -> None:
    """Each component is searched twice: the second time from its far end, for narrower levels."""
    first = 0
    for seed in range(len(visits)):
        if visits[seed]:
            continue
        root, tail = seed, first
        for search in range(1, 3):
            order[first], visits[root] = root, search
            head, tail = first, first + 1
            while head < tail:
                prefetch(int64(indptr.ctypes.data) + 8 * order[head + 2 * AHEAD])
                prefetch(int64(indices.ctypes.data) + 4 * indptr[order[head + AHEAD]])
                for p in range(uint64(indptr[order[head]]), uint64(indptr[order[head] + 1])):
                    order[uint64(tail)] = indices[p]  # kept only if new, with no branch
                    tail += visits[indices[p]] != search
                    visits[indices[p]] = search
                reach[head] = tail
                head += 1
            root = order[tail - 1]
        first = tail


@kernel(vector(uint32), vector(int64), vector(int64), int64[::1], uint32[::1])
def _sort_windows(order: Any, lengths: Any, levels: Any, slots: Any, out: Any) -> None:
    """A counting sort by row length, within windows that do not cross levels."""
    for level in range(len(levels) - 1):
        for start in range(levels[level], levels[level + 1], WINDOW):
            stop = min(start + WINDOW, levels[level + 1])
            for length in range(len(slots)):
                slots[length] = start if length == 0 else 0
            for i in range(start, stop):
                slots[lengths[order[i]] + 1] += 1
            for length in range(PIECE):
                slots[length + 1] += slots[length]
            for i in range(start, stop):
                out[slots[lengths[order[i]]]] = order[i]
                slots[lengths[order[i]]] += 1


@kernel(
    *_PATTERN, vector(float64), vector(uint32), vector(uint32), vector(uint32, True), float64[::1]
)
def _copy_rows(
    indptr: Any, indices: Any, data: Any, order: Any, position: Any, columns: Any, values: Any
) -> None:
    """Lay the rows of `order` end to end, with each column j renamed `position[j]`."""
    q = 0
    for i, node in enumerate(order):
        if i + 2 * AHEAD < len(order):
            prefetch(int64(indptr.ctypes.data) + 8 * order[i + 2 * AHEAD])
            prefetch(int64(indices.ctypes.data) + 4 * indptr[order[i + AHEAD]])
            prefetch(int64(data.ctypes.data) + 8 * indptr[order[i + AHEAD]])
        for p in range(uint64(indptr[node]), uint64(indptr[node + 1])):
            columns[uint64(q)], values[uint64(q)] = position[indices[p]], data[p]
            q += 1
