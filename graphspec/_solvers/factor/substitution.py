"""A matrix as (P − W) P⁻¹ (P − W)ᵀ, for pivots P and a lower triangle W; and solves on blocks."""

from typing import Any, NamedTuple

import numpy as np
from numba import float64, int64, uint32, uint64

from ..._backend import pool, threads
from ..._backend.arrays import Array
from ..._backend.cpu.intrinsics import (
    AHEAD,
    add_product,
    load,
    prefetch,
    prefetch_to_write,
    scale,
    store,
    zeros,
)
from ..._backend.cpu.jit import compile_kernel, once, vector
from ..._backend.cpu.panels import panels

WIDTH = 16  # the most columns in a panel: two cache lines of float64, which stay in registers


class Layout(NamedTuple):
    """W in *panels*: row-major blocks of adjacent columns that have entries in the same rows.

    A panel's first rows are those of its own columns.
    """

    firsts: Array  # each panel's first column
    starts: Array  # where its part of `rows` starts
    offsets: Array  # and where its values do
    rows: Array


class Factor:
    def __init__(self, order: Array, layout: Layout, values: Array, pivots: Array) -> None:
        """Column k is that of node `order[k]`."""
        self.order, self.pivots = order, pivots
        self.entries = len(values)
        with np.errstate(all="ignore"):  # callers check the pivots
            self._parts = *layout, values, 1 / pivots
        self.negatives = int(np.count_nonzero(pivots < 0))
        self._pool = pool.shared()

    def renumber(self, position: Array) -> None:
        """For blocks in an engine's order."""
        if position is not None:
            self.order = position[self.order].astype(np.uint32)

    def solve(self, right: Array, out: Array) -> None:
        """out ← (P − W)⁻ᵀ P (P − W)⁻¹ right, on row-major float64 blocks that may be the same."""
        n, columns = right.shape
        shares = -(-columns // (8 * threads.get_num_threads()))  # of cache lines, for each thread
        has_a_thread_for_each_line = shares == 1 and columns // 8 > 1
        parts = panels(columns, 8, most=1 if has_a_thread_for_each_line else 2)
        if right is out and columns % parts[0].lanes:  # the last part overlaps the one before
            right = right.copy()

        def substitute(index: int, _: int) -> None:
            lanes, vectors, first, last = parts[index]
            if vectors == 1:  # a lone vector that would run over starts earlier
                first += last
            work = self._pool.empty((n, lanes * vectors), np.float64)
            blocks = right.ctypes.data + first, out.ctypes.data + first, 8 * columns, last
            _substitution(lanes, vectors)(*self._parts, self.order, work.ctypes.data, *blocks)

        threads.for_chunks(substitute, len(parts), threads.CHUNK_BYTES)


@once
def _substitution(lanes: int, count: int) -> Any:
    """The work is done on a copy in the factor's own order, where it is local."""

    def substitute(
        firsts: Any, starts: Any, offsets: Any, rows: Any, values: Any, inverses: Any,
        order: Any, work: int, right: int, out: int, stride: int, last: int,
    ) -> None:  # fmt: skip
        empty, n = zeros(8, lanes, count), len(order)
        for k in range(n):
            prefetch(right + order[min(k + AHEAD, n - 1)] * stride)
            store(add_product(empty, 1, right + order[k] * stride, last), work + k * pitch, end)

        # Forwards: yᵢ = (bᵢ + Σₖ Wᵢₖ yₖ) / Pᵢ over k < i.
        for panel in range(len(firsts) - 1):
            first, start, stop = firsts[panel], starts[panel], starts[panel + 1]
            width, own, p = firsts[panel + 1] - first, work + first * pitch, offsets[panel]
            if width == 1:
                row = scale(load(empty, own), inverses[uint64(first)])
                store(row, own, end)
                for q in range(1, stop - start):
                    there, weight = work + rows[uint64(start + q)] * pitch, values[uint64(p + q)]
                    store(add_product(scale(row, weight), 1, there, end), there, end)
                continue
            for i in range(stop - start):
                there = work + rows[uint64(start + i)] * pitch
                row = load(empty, there)
                for k in range(min(i, width)):
                    row = add_product(row, values[uint64(p + i * width + k)], own + k * pitch, end)
                store(scale(row, inverses[uint64(first + i)]) if i < width else row, there, end)

        # Backwards: xₖ = yₖ + Σᵢ Wᵢₖ xᵢ / Pₖ over i > k.
        for panel in range(len(firsts) - 2, -1, -1):
            first, start, stop = firsts[panel], starts[panel], starts[panel + 1]
            width, own, p = firsts[panel + 1] - first, work + first * pitch, offsets[panel]
            if width == 1:
                row = empty
                for q in range(1, stop - start):
                    there = work + rows[uint64(start + q)] * pitch
                    row = add_product(row, values[uint64(p + q)], there, end)
                store(add_product(scale(row, inverses[uint64(first)]), 1, own, end), own, end)
                continue
            # Four columns at a time, so that each row is loaded once for four sums.
            for k in range(width % 4, width, 4):
                one = two = three = four = empty
                for i in range(width, stop - start):
                    there, at = work + rows[uint64(start + i)] * pitch, p + i * width + k
                    one = add_product(one, values[uint64(at)], there, end)
                    two = add_product(two, values[uint64(at + 1)], there, end)
                    three = add_product(three, values[uint64(at + 2)], there, end)
                    four = add_product(four, values[uint64(at + 3)], there, end)
                for j, row in enumerate((one, two, three, four)):
                    here, row = own + (k + j) * pitch, scale(row, inverses[uint64(first + k + j)])
                    store(add_product(row, 1, here, end), here, end)
            for k in range(width - 1, -1, -1):
                row = empty
                for i in range(k + 1, stop - start if k < width % 4 else width):
                    there = work + rows[uint64(start + i)] * pitch
                    row = add_product(row, values[uint64(p + i * width + k)], there, end)
                row = add_product(scale(row, inverses[uint64(first + k)]), 1, own + k * pitch, end)
                store(row, own + k * pitch, end)

        for k in range(n):
            prefetch_to_write(out + order[min(k + AHEAD, n - 1)] * stride)
            store(load(empty, work + k * pitch), out + order[k] * stride, last)

    pitch, end = 8 * lanes * count, 8 * lanes * (count - 1)
    layout = *[vector(int64)] * 3, vector(uint32), vector(float64), vector(float64)
    return compile_kernel(substitute, (*layout, vector(uint32), *[int64] * 5), lanes, count)
