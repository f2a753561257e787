"""A rectangular sparse matrix times a block, for features and for the rows that a loss needs."""

import functools
from typing import Any

import numpy as np
from numba import float64, int64, types, uint32, uint64

from .. import pool, threads
from ..arrays import Array, Csr
from .intrinsics import add_product, store, zeros
from .jit import compile_kernel, kernel, once, vector
from .panels import panels

ENTRIES_PER_TASK = 150_000  # enough to repay handing a task to another thread
LONG_ROW = 40  # entries


class CompiledProduct:
    """outᵢ = Σ data[p]·x[indices[p]] over the entries p of row i, in tasks of equal work."""

    def __init__(self, pattern: Csr) -> None:
        self._pattern = pattern.indptr, pattern.indices.view(np.uint32)
        work = pattern.indptr + np.arange(len(pattern.indptr))
        tasks = 1 + int(work[-1]) // ENTRIES_PER_TASK
        self._cuts = np.searchsorted(work, np.arange(tasks + 1) * work[-1] // tasks).tolist()

    def __call__(self, data: Array, x: Array) -> Array:
        out = np.empty((self._cuts[-1], x.shape[1]), x.dtype)
        plan = _plan(x.shape[1], x.itemsize)

        def task(k: int, _: int) -> None:
            for product, first, last in plan:
                product(*self._pattern, data, x, out, first, last, self._cuts[k], self._cuts[k + 1])

        threads.for_chunks(task, len(self._cuts) - 1, threads.CHUNK_BYTES)
        return out


@functools.lru_cache(maxsize=64)
def _plan(columns: int, itemsize: int) -> list[tuple[Any, int, int]]:
    return [
        (_kernel(itemsize, panel.lanes, panel.vectors), panel.first, panel.last)
        for panel in panels(columns, itemsize)
    ]


@once
def _kernel(itemsize: int, lanes: int, count: int) -> Any:
    def product(
        indptr: Any, indices: Any, data: Any, x: Any, out: Any,
        first: int, last: int, start: int, stop: int,
    ) -> None:  # fmt: skip
        source, target = int64(x.ctypes.data) + first, int64(out.ctypes.data) + first
        stride = x.shape[1] * itemsize
        for i in range(start, stop):
            row = zeros(itemsize, lanes, count)
            for p in range(uint64(indptr[i]), uint64(indptr[i + 1])):
                row = add_product(row, data[p], source + indices[p] * stride, last)
            store(row, target + i * stride, last)

    real = types.float32 if itemsize == 4 else types.float64
    blocks = types.Array(real, 2, "C", readonly=True), real[:, ::1]
    arguments = vector(int64), vector(uint32), vector(real), *blocks, *[int64] * 4
    return compile_kernel(product, arguments, itemsize, lanes, count)


class CompiledTransposedProduct:
    """outⱼ = Σ data[p]·xᵢ over the entries p = (i, j), for float64 blocks, with no transposing.

    One loop runs over all the entries, since the CPU would mispredict the end of each row. Each
    task sums into a block of its own, so there are few tasks unless rows are long.
    """

    def __init__(self, matrix: Csr, rows: Array) -> None:
        tasks = 2 if len(rows) < LONG_ROW * len(matrix.indptr) else 4
        arrays = rows.view(np.uint32), matrix.indices.view(np.uint32), matrix.data
        self._tasks = list(zip(*(np.array_split(array, tasks) for array in arrays)))
        self._pool = pool.shared()

    def __call__(self, x: Array) -> Array:
        parts = [self._pool.empty(x.shape, np.float64) for _ in self._tasks]

        def task(k: int, _: int) -> None:
            _scatter(*self._tasks[k], x.ravel(), parts[k].ravel(), x.shape[1])

        threads.for_chunks(task, len(parts), threads.CHUNK_BYTES)
        for part in parts[1:]:
            parts[0] += part
        return parts[0]


@kernel(vector(uint32), vector(uint32), vector(float64), vector(float64), float64[::1], uint64)
def _scatter(rows: Any, columns: Any, data: Any, x: Any, out: Any, width: int) -> None:
    for i in range(len(out)):
        out[i] = 0
    if width == 1:
        for p in range(len(data)):
            out[columns[p]] += data[p] * x[rows[p]]
        return
    for p in range(len(data)):
        for k in range(width):
            out[columns[p] * width + k] += data[p] * x[rows[p] * width + k]
