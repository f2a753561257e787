"""One step on a run of rows. The sweep kernel inlines these.

A step is the addresses (out, x, old, z) and the weights (a, b, c, d) of
out ← a·(M x) + b·x + c·old + d·z.
"""

from typing import Any

from numba import int64, njit, uint64

from ..seam import PIECE
from .intrinsics import (
    add,
    add_product,
    filled,
    gather,
    load,
    multiply_add,
    prefetch,
    scale,
    store,
    zeros,
)  # fmt: skip
from .panels import LINE
from .slices import SLICE

LINES_AHEAD = 80  # how many cache lines of neighbours to keep on their way from memory
STREAM = 2048  # how many bytes ahead to ask for the blocks that are read in order


@njit(inline="always")
def advance_rows(
    itemsize: int, lanes: int, count: int, stride: int, last: int,
    matrix: Any, step: Any, low: int, high: int,
) -> None:  # fmt: skip
    """Row by row, with the columns side by side in vectors."""
    (indptr, indices, data, diagonal), (out, x, old, z, a, b, c, d) = matrix, step
    start, ahead = indptr[low], uint64(LINES_AHEAD // count)
    for i in range(low, high):
        stop, row = indptr[uint64(i + 1)], zeros(itemsize, lanes, count)
        if stop - start > PIECE:
            total = zeros(8, lanes, count)
            while stop - start > PIECE:
                piece = zeros(itemsize, lanes, count)
                for p in range(uint64(start), uint64(start + PIECE)):
                    _request(itemsize, lanes, count, x + indices[p + ahead] * stride)
                    piece = add_product(piece, data[p], x + indices[p] * stride, last)
                total, start = add(total, piece), start + PIECE
            row = add(row, total)
        for p in range(uint64(start), uint64(stop)):
            _request(itemsize, lanes, count, x + indices[p + ahead] * stride)
            row = add_product(row, data[p], x + indices[p] * stride, last)
        at, start = i * stride, stop
        _request(itemsize, lanes, count, old + at + STREAM)
        _request(itemsize, lanes, count, z + at + STREAM)
        row = add_product(scale(row, a), a * diagonal[uint64(i)] + b, x + at, last)
        row = add_product(row, c, old + at, last)
        store(add_product(row, d, z + at, last), out + at, last)


@njit(inline="always")
def _request(itemsize: int, lanes: int, count: int, address: int) -> None:
    if lanes * itemsize >= LINE // 2:
        for k in range(count):
            prefetch(address + k * LINE)


@njit(inline="always")
def advance_slices(itemsize: int, matrix: Any, slices: Any, step: Any, low: int, high: int) -> None:
    """For one column: eight rows at a time, one in each lane. The sums have the same bits."""
    (starts, in_runs, columns, values), (out, x, old, z, a, b, c, d) = slices, step
    columns, values = int64(columns.ctypes.data), int64(values.ctypes.data)
    diagonal = int64(matrix[3].ctypes.data)
    for first in range(low, high, SLICE):
        k, at, row = uint64(first // SLICE), first * itemsize, zeros(itemsize, SLICE, 1)
        start, stop = starts[k], starts[k + uint64(1)]
        if start == stop:
            advance_rows(itemsize, 1, 1, itemsize, 0, matrix, step, first, min(high, first + SLICE))
            continue
        if in_runs[k]:
            for p in range(start, stop, SLICE):
                neighbours = load(row, x + slices[2][uint64(p)] * itemsize)
                row = multiply_add(row, load(row, values + p * itemsize), neighbours)
        else:
            for p in range(start, stop, SLICE):
                neighbours = gather(row, x, columns + p * 4)
                row = multiply_add(row, load(row, values + p * itemsize), neighbours)
        own = add_product(filled(row, b), a, diagonal + at, 0)
        row = add_product(multiply_add(scale(row, a), own, load(row, x + at)), c, old + at, 0)
        store(add_product(row, d, z + at, 0), out + at, 0)
