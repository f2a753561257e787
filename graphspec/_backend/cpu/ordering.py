"""A node order in which neighbours are near each other in memory."""

from typing import Any

import numpy as np
from numba import float64, int64, uint32

from ..seam import PIECE, Array, Csr
from .jit import kernel, vector

SMALLEST_LEVEL = 256
WINDOW = 1024  # rows are sorted by length only within runs this short, which keeps them near

_PATTERN = vector(int64), vector(uint32)


def locality_order(off: Csr) -> tuple[Array, Array]:
    """The node at each row, or None if the caller's order is as good; and the levels."""
    indptr, indices = off.indptr, off.indices.view(np.uint32)
    n = len(indptr) - 1
    natural = np.arange(n, dtype=np.uint32)
    own_levels = find_levels(off)
    order = _breadth_first(indptr, indices)
    levels = _levels(indptr, indices, order, invert(order), SMALLEST_LEVEL)

    # Where lengths vary, the CPU mispredicts the end of each row.
    lengths = np.diff(indptr)
    regular = np.count_nonzero(np.diff(lengths)) < n / 16
    if regular and _typical_width(own_levels) <= 2 * _typical_width(levels):
        return None, own_levels
    if _typical_width(levels) > n / 4:
        # No order is local. Hubs side by side at least share cache lines and pages.
        return natural[np.argsort(-lengths, kind="stable")], np.array([0, n])
    return _sort_windows(order, np.minimum(lengths, PIECE), levels, WINDOW), levels


def find_levels(off: Csr) -> Array:
    """Cut the rows into runs that touch only themselves and the runs on either side."""
    natural = np.arange(len(off.indptr) - 1, dtype=np.uint32)
    return _levels(off.indptr, off.indices.view(np.uint32), natural, natural, SMALLEST_LEVEL)


def invert(order: Array) -> Array:
    position = np.empty_like(order)
    position[order] = np.arange(len(order), dtype=order.dtype)
    return position


def renumber(off: Csr, order: Array, position: Array) -> Csr:
    """The matrix in a new order. Each row keeps its entries' order, so sums keep their bits."""
    indptr = np.concatenate([[0], np.cumsum(np.diff(off.indptr)[order])])
    moved = Csr(indptr, np.empty_like(off.indices), np.empty_like(off.data))
    source = off.indptr, off.indices.view(np.uint32), off.data
    _copy_rows(*source, order, position, moved.indices.view(np.uint32), moved.data)
    return moved


def _typical_width(levels: Array) -> float:
    widths = np.diff(levels)
    return float(np.average(widths, weights=widths))


@kernel(*_PATTERN)
def _breadth_first(indptr: Any, indices: Any) -> Any:
    """Search each component twice: the second time from the far end, for narrower levels."""
    n = len(indptr) - 1
    order, visits = np.empty(n + 1, np.uint32), np.zeros(n, np.uint8)
    first = 0
    for seed in range(n):
        if visits[seed]:
            continue
        root, tail = seed, first
        for search in range(1, 3):
            order[first], visits[root] = root, search
            head, tail = first, first + 1
            while head < tail:
                for p in range(indptr[order[head]], indptr[order[head] + 1]):
                    order[tail] = indices[p]  # kept only if new, without a branch to mispredict
                    tail += visits[indices[p]] != search
                    visits[indices[p]] = search
                head += 1
            root = order[tail - 1]
        first = tail
    return order[:n]


@kernel(*_PATTERN, vector(uint32), vector(uint32), int64)
def _levels(indptr: Any, indices: Any, order: Any, position: Any, smallest: int) -> Any:
    n = len(order)
    levels = np.zeros(n // smallest + 2, np.int64)
    count, reach = 0, 0
    while levels[count] < n:
        levels[count + 1] = min(n, max(reach + 1, levels[count] + smallest))
        for i in range(levels[count], levels[count + 1]):
            for p in range(indptr[order[i]], indptr[order[i] + 1]):
                reach = max(reach, position[indices[p]])
        count += 1
    return levels[: count + 1]


@kernel(vector(uint32), vector(int64), vector(int64), int64)
def _sort_windows(order: Any, lengths: Any, levels: Any, window: int) -> Any:
    """A counting sort by row length, within windows that do not cross levels."""
    out, slots = np.empty(len(order), np.uint32), np.empty(PIECE + 2, np.int64)
    for level in range(len(levels) - 1):
        for start in range(levels[level], levels[level + 1], window):
            stop = min(start + window, levels[level + 1])
            slots[:] = 0
            slots[0] = start
            for i in range(start, stop):
                slots[lengths[order[i]] + 1] += 1
            for length in range(PIECE):
                slots[length + 1] += slots[length]
            for i in range(start, stop):
                out[slots[lengths[order[i]]]] = order[i]
                slots[lengths[order[i]]] += 1
    return out


@kernel(
    *_PATTERN, vector(float64), vector(uint32), vector(uint32), vector(uint32, True), float64[::1]
)
def _copy_rows(
    indptr: Any, indices: Any, data: Any, order: Any, position: Any, columns: Any, values: Any
) -> None:
    q = 0
    for node in order:
        for p in range(indptr[node], indptr[node + 1]):
            columns[q], values[q] = position[indices[p]], data[p]
            q += 1
