"""The compiled kernels. Python validates and allocates; these get flat arrays and addresses."""

import functools
from itertools import pairwise
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import int64, types, uint32, uint64

from ..seam import PIECE
from .intrinsics import (
    AHEAD,
    add,
    add_product,
    atomic_claim,
    atomic_increment,
    atomic_read,
    prefetch,
    scale,
    store,
    zeros,
)
from .jit import compile_kernel, vector

LINE, MOST_VECTORS = 64, 4  # the bytes of a cache line and of our widest vector; vectors to a row
# Where the queue's two counters are, in bytes: on lines of their own.
CLAIMED, FINISHED = 0, 128
# A thread returns to Python this often, to answer Ctrl-C and to yield a contended CPU.
ENTRIES_PER_CALL, SPINS_PER_CALL = 10_000_000, 200_000


class Panel(NamedTuple):
    """Adjacent columns that are held in registers together."""

    lanes: int
    vectors: int
    first: int  # the first column, in bytes
    last: int  # where the last vector starts, in bytes from `first`


def panels(columns: int, itemsize: int, most: int = MOST_VECTORS) -> list[Panel]:
    """Cover a row. There are 11 shapes of panel in float32 and 9 in float64, for all widths."""
    lanes = min(LINE // itemsize, 1 << columns.bit_length() - 1)
    vectors = -(-columns // lanes)
    count = -(-vectors // most)
    cuts = [vectors * k // count for k in range(count + 1)]
    return [
        Panel(
            lanes,
            b - a,
            a * lanes * itemsize,
            (min(b * lanes, columns) - (a + 1) * lanes) * itemsize,
        )
        for a, b in pairwise(cuts)
    ]


@functools.cache
def sweep_kernel(itemsize: int, lanes: int, count: int) -> Any:
    """The function that each thread calls until it returns True. See `schedule` for the tasks."""

    def sweep(
        indptr: Any, indices: Any, data: Any, diagonal: Any,
        blocks: Any, weights: Any, stride: int, last: int,
        levels: Any, tasks: Any, depth: int, queue: int,
    ) -> bool:  # fmt: skip
        if count == 1:
            stride = lanes * itemsize  # a constant, which saves a multiplication for each entry
        n_tickets = (len(blocks) + depth - 1) // depth * len(tasks)
        entries = spins = 0
        while entries < ENTRIES_PER_CALL and spins < SPINS_PER_CALL:
            ticket = atomic_read(queue + CLAIMED)
            if ticket >= n_tickets:
                return True
            round_, task = divmod(ticket, len(tasks))
            low, high, slope = tasks[task, 0], tasks[task, 1], tasks[task, 2]
            low_slope, high_slope = slope * (low > 0), slope * (high < len(levels) - 1)
            ready = atomic_read(queue + FINISHED) >= round_ * len(tasks) + tasks[task, 3]
            if not (ready and atomic_claim(queue + CLAIMED, ticket)):
                spins += 1
                continue

            n_steps = min(depth, len(blocks) - round_ * depth)
            for front in range(low, high + 2 * n_steps):
                for lag in range(n_steps):
                    level, step = front - lag, round_ * depth + lag
                    if not low + lag * low_slope <= level < high - lag * high_slope:
                        continue
                    out, x, old, z = (
                        blocks[step, 0],
                        blocks[step, 1],
                        blocks[step, 2],
                        blocks[step, 3],
                    )
                    a, b, c, d = (
                        weights[step, 0],
                        weights[step, 1],
                        weights[step, 2],
                        weights[step, 3],
                    )
                    start = indptr[levels[level]]
                    entries += indptr[levels[level + 1]] - start + levels[level + 1] - levels[level]
                    for i in range(levels[level], levels[level + 1]):
                        stop, row = indptr[uint64(i + 1)], zeros(itemsize, lanes, count)
                        if stop - start > PIECE:
                            total = zeros(8, lanes, count)
                            while stop - start > PIECE:
                                piece = zeros(itemsize, lanes, count)
                                for p in range(uint64(start), uint64(start + PIECE)):
                                    piece = add_product(
                                        piece, data[p], x + indices[p] * stride, last
                                    )
                                total, start = add(total, piece), start + PIECE
                            row = add(row, total)
                        for p in range(uint64(start), uint64(stop)):
                            row = add_product(row, data[p], x + indices[p] * stride, last)
                        at, start = i * stride, stop
                        row = add_product(scale(row, a), a * diagonal[uint64(i)] + b, x + at, last)
                        row = add_product(row, c, old + at, last)
                        store(add_product(row, d, z + at, last), out + at, last)
            atomic_increment(queue + FINISHED)
        return False

    real = types.float32 if itemsize == 4 else types.float64
    matrix = vector(int64), vector(uint32), vector(real), vector(real)
    steps = int64[:, ::1], real[:, ::1], int64, int64
    schedule = vector(int64), int64[:, ::1], int64, int64
    return compile_kernel(sweep, matrix + steps + schedule, itemsize, lanes, count)


@functools.cache
def take_kernel(itemsize: int) -> Any:
    def take(source: Any, rows: Any, out: Any) -> None:
        width, base = out.shape[1], int64(source.ctypes.data)
        for i in range(len(rows)):
            if i + AHEAD < len(rows):
                for offset in range(0, min(width * itemsize, 4 * LINE), LINE):
                    prefetch(base + rows[i + AHEAD] * width * itemsize + offset)
            for j in range(width):
                out[i, j] = source[rows[i], j]

    real = types.float32 if itemsize == 4 else types.float64
    source = types.Array(real, 2, "C", readonly=True)
    return compile_kernel(take, (source, vector(uint32), real[:, ::1]), itemsize)


@functools.cache
def mix_kernel(itemsize: int) -> Any:
    def mix(weights: Any, sources: Any, targets: Any, start: int, stop: int, adding: bool) -> None:
        span = 4 * LINE // itemsize
        source, target = int64(sources.ctypes.data), int64(targets.ctypes.data)
        pitch, last = sources.shape[1] * itemsize, 3 * LINE
        whole = stop - (stop - start) % span
        for at in range(start * itemsize, whole * itemsize, 4 * LINE):
            for i in range(len(targets)):
                row = zeros(itemsize, lanes, 4)
                if adding:
                    row = add_product(row, 1, target + i * pitch + at, last)
                for j in range(len(sources)):
                    row = add_product(row, weights[i, j], source + j * pitch + at, last)
                store(row, target + i * pitch + at, last)
        for at in range(whole, stop):
            for i in range(len(targets)):
                if not adding:
                    targets[i, at] = 0
                for j in range(len(sources)):
                    targets[i, at] += weights[i, j] * sources[j, at]

    lanes = LINE // itemsize
    table = numba.from_dtype(np.dtype(f"f{itemsize}"))[:, ::1]
    return compile_kernel(mix, (table, table, table, int64, int64, types.boolean), itemsize)
