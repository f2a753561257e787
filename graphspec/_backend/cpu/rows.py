"""One step on a run of rows. The sweep kernel inlines these.

A step is the addresses (out, x, old, z) and the weights (a, b, c, d) of
out ← a·(M x) + b·x + c·old + d·z.
"""

from typing import Any

from numba import int64, njit, uint64

from ..engine import PIECE
from ..machine import LINE
from .intrinsics import (
    add,
    add_product,
    filled,
    gather,
    index_at,
    load,
    multiply_add,
    prefetch,
    prefetch_once,
    prefetch_to_write,
    rolled,
    scale,
    store,
    zeros,
)  # fmt: skip
from .slices import BY_ROWS, IN_RUNS, SLICE

LINES_AHEAD = 80  # how many cache lines of neighbours to keep on their way from memory
STREAM = 1024  # how many bytes ahead to ask for what is read in order

# What to prefetch. The streams are the matrix, z and out. They matter where x is read at random:
# the CPU then loses track of them, they push x out of the cache, and other cores hold out's lines.
NOTHING, NEIGHBOURS, STREAMS = range(3)


@njit(inline="always")
def advance_rows(
    itemsize: int, lanes: int, count: int, prefetching: int, stride: int, last: int,
    matrix: Any, step: Any, low: int, high: int,
) -> None:  # fmt: skip
    """Row by row, with the columns side by side in vectors."""
    (indptr, indices, data, diagonal), (out, x, old, z, a, b, c, d) = matrix, step
    empty, start = zeros(itemsize, lanes, count), indptr[low]
    for i in range(low, high):
        stop, at = indptr[uint64(i + 1)], i * stride
        if prefetching == STREAMS:
            prefetch_once(int64(indices.ctypes.data) + stop * 4 + STREAM)
            prefetch_once(int64(data.ctypes.data) + stop * itemsize + STREAM)
            for line in range(0, count * LINE, LINE):
                prefetch_once(z + at + STREAM + line)
                prefetch_to_write(out + at + STREAM + line)
        if stop - start <= PIECE:
            row = _sum(empty, count, prefetching, indices, data, x, stride, last, start, stop)
        else:
            total = zeros(8, lanes, count)
            for first in range(start, stop, PIECE):
                end = min(stop, first + PIECE)
                row = _sum(empty, count, prefetching, indices, data, x, stride, last, first, end)
                total = add(total, row)
            row = add(empty, total)
        row, start, own = scale(row, a), stop, a * diagonal[uint64(i)] + b
        if own != 0:  # it is 0 for a normalized Laplacian on [0, 2]
            row = add_product(row, own, x + at, last)
        row = add_product(row, c, old + at, last)
        store(add_product(row, d, z + at, last), out + at, last)


@njit(forceinline=True)
def _sum(
    row: Any, count: int, prefetching: int, indices: Any, data: Any,
    x: int, stride: int, last: int, start: int, stop: int,
) -> Any:  # fmt: skip
    p = start
    while p < stop:
        if prefetching >= NEIGHBOURS:
            for k in range(count):
                prefetch(x + indices[uint64(p + LINES_AHEAD // count)] * stride + k * LINE)
        row = add_product(row, data[uint64(p)], x + indices[uint64(p)] * stride, last)
        p = rolled(p + 1)
    return row


@njit(inline="always")
def advance_slices(
    itemsize: int, prefetching: int, matrix: Any, slices: Any, step: Any, low: int, high: int
) -> None:
    """For one column: a slice of rows at a time, one in each lane. The sums have the same bits."""
    (table, columns, values), (out, x, old, z, a, b, c, d) = slices, step
    empty = zeros(itemsize, SLICE, 1)
    for first in range(low, high, SLICE):
        k, at = first // SLICE * 4, first * itemsize
        length, kind = table[uint64(k + 2)], table[uint64(k + 3)]
        if kind == BY_ROWS:
            stop = min(high, first + SLICE)
            advance_rows(itemsize, 1, 1, NOTHING, itemsize, 0, matrix, step, first, stop)
            continue
        if prefetching == STREAMS:
            for line in range(0, SLICE * itemsize, LINE):
                prefetch_to_write(out + at + STREAM + line)
        indices = int64(columns.ctypes.data) + table[uint64(k)] * 4
        diagonal = int64(values.ctypes.data) + table[uint64(k + 1)] * itemsize
        entries = kind, indices, diagonal + SLICE * itemsize
        if length <= PIECE:
            row = _sum_lanes(empty, itemsize, prefetching, entries, x, 0, length)
        else:
            total = zeros(8, SLICE, 1)
            for j in range(0, length, PIECE):
                end = min(length, j + PIECE)
                total = add(total, _sum_lanes(empty, itemsize, prefetching, entries, x, j, end))
            row = add(empty, total)
        own = add_product(filled(row, b), a, diagonal, 0)
        row = add_product(multiply_add(scale(row, a), own, load(row, x + at)), c, old + at, 0)
        store(add_product(row, d, z + at, 0), out + at, 0)


@njit(forceinline=True)
def _sum_lanes(
    row: Any, itemsize: int, prefetching: int, entries: Any, x: int, j: int, stop: int
) -> Any:
    kind, columns, values = entries
    while j < stop:
        weights = values + j * SLICE * itemsize
        if kind == IN_RUNS:
            neighbours = load(row, x + index_at(columns + 4 * j) * itemsize)
        else:
            neighbours = gather(row, x, columns + 4 * j * SLICE)
        if prefetching == STREAMS:
            prefetch_once(columns + 4 * j * SLICE + STREAM)
            for line in range(0, SLICE * itemsize, LINE):
                prefetch_once(weights + STREAM + line)
        row, j = multiply_add(row, load(row, weights), neighbours), rolled(j + 1)
    return row
