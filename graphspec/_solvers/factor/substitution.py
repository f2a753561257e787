"""A matrix as (P − W) P⁻¹ (P − W)ᵀ, for pivots P and a lower triangle W; and solves on blocks."""

import functools
from itertools import pairwise
from typing import Any

import numpy as np
from numba import float64, int64, uint32, uint64

from ..._backend import pool, threads
from ..._backend.arrays import Array
from ..._backend.cpu.intrinsics import (
    AHEAD,
    add_lanes,
    add_product,
    load,
    multiply_add,
    prefetch,
    prefetch_to_write,
    scale,
    store,
    zeros,
)
from ..._backend.cpu.jit import compile_kernel, once, vector
from ..._backend.cpu.panels import panels
from .layout import LAYOUT_TYPES, PART_VECTORS, WIDTH, Layout, Rounds, Structure, for_tasks

FORWARDS, BACKWARDS = range(2)


class Sweeps:
    """A layout whose tasks can run side by side.

    Two tasks of a round may both add to a later row. So each has *ghosts* of such rows, at the end
    of the block that it works on. They are summed in a fixed order once the round is over.
    """

    def __init__(self, layout: Layout, rounds: Rounds, structure: Structure | None = None) -> None:
        """Only an exact factor has a structure."""
        self.structure = structure
        self.layout = layout
        self.rounds = rounds

    @functools.cached_property
    def with_ghosts(self) -> tuple[Layout, list[list[tuple[slice, Array]]], int]:
        """The layout; for each round, each task's ghosts and their true rows; and all the rows."""
        firsts, starts, _, rows = self.layout
        n = end = int(firsts[-1])
        ghosts: list[list[tuple[slice, Array]]] = [[] for _ in self.rounds]
        if any(len(cuts) > 2 for cuts in self.rounds):
            rows = rows.copy()
        for cuts, of_round in zip(self.rounds, ghosts):
            later = int(firsts[cuts[-1]])
            for begin, stop in pairwise(cuts[1:]):  # the first task can have the true rows
                own = rows[starts[begin] : starts[stop]]
                (places,) = (own >= later).nonzero()
                is_reached = np.zeros(n - later, bool)
                is_reached[own[places] - later] = True
                own[places] = np.cumsum(is_reached)[own[places] - later] + (end - 1)
                reached = later + np.flatnonzero(is_reached)
                of_round.append((slice(end, end + len(reached)), reached))
                end += len(reached)
        return self.layout._replace(rows=rows), ghosts, end


class Factor:
    def __init__(self, order: Array, sweeps: Sweeps, values: Array, pivots: Array) -> None:
        """Column k is that of node `order[k]`."""
        self.order, self.values, self.pivots = order, values, pivots
        self.entries = len(values)
        with np.errstate(all="ignore"):  # callers check the pivots
            self.inverses = 1 / pivots
        self.negatives = int(np.count_nonzero(pivots < 0))
        self.sweeps = sweeps
        self._pool = pool.shared()

    def renumber(self, position: Array) -> None:
        """For blocks in an engine's order."""
        if position is not None:
            self.order = position[self.order].astype(np.uint32)

    def solve(self, right: Array, out: Array, gain: float = 1.0) -> None:
        """out ← gain·(P − W)⁻ᵀ P (P − W)⁻¹ right, on row-major float64 blocks. They may be one."""
        columns = right.shape[1]
        # If neither the tree nor wide parts give the threads work, they take a few columns each.
        has_work = len(self.sweeps.rounds[0]) > 2 or columns > 16
        parts = panels(columns, 8, most=PART_VECTORS if has_work else 1)

        def solve_part(index: int, _: int) -> None:
            lanes, vectors, first, last = parts[index]
            blocks = right.ctypes.data + first, out.ctypes.data + first, 8 * columns, last
            self._sweep(_substitution(lanes, vectors), lanes * vectors, blocks, gain)

        threads.for_chunks(solve_part, len(parts), threads.CHUNK_BYTES)

    def _sweep(self, kernel: Any, width: int, blocks: tuple[int, ...], gain: float) -> None:
        """The work is done on a copy in the factor's own order, where it is local."""
        (layout, ghosts, rows), rounds = self.sweeps.with_ghosts, self.sweeps.rounds
        work = self._pool.empty((rows + WIDTH, width), np.float64)
        later = layout.firsts[rounds[0][-1]]  # these rows are added to before their own turn
        work[later:] = 0
        arguments = *layout, self.values, self.inverses, self.order, work, later, gain, *blocks
        for cuts, of_round in zip(rounds, ghosts):
            for_tasks(cuts, functools.partial(kernel, *arguments, FORWARDS))
            for own, true in of_round:
                work[true] += work[own]
        for cuts, of_round in zip(rounds[::-1], ghosts[::-1]):
            for own, true in of_round:
                work[own] = work[true]
            for_tasks(cuts, functools.partial(kernel, *arguments, BACKWARDS))


@once
def _substitution(lanes: int, count: int) -> Any:
    def substitute(
        firsts: Any, starts: Any, offsets: Any, rows: Any, values: Any, inverses: Any,
        order: Any, block: Any, later: int, gain: float,
        right: int, out: int, stride: int, last: int, direction: int, begin: int, stop: int,
    ) -> None:  # fmt: skip
        empty, line, n = zeros(8, lanes, count), zeros(8, 8, 2), len(order)
        work, table = int64(block.ctypes.data), int64(values.ctypes.data)
        if direction == FORWARDS:  # yᵢ = (bᵢ + Σₖ Wᵢₖ yₖ) / Pᵢ over k < i
            for k in range(firsts[begin], firsts[stop]):
                prefetch(right + order[uint64(min(k + AHEAD, n - 1))] * stride)
                row = load(empty, work + k * pitch) if k >= later else empty
                row = add_product(row, gain, right + order[uint64(k)] * stride, last)
                store(row, work + k * pitch, end)
            for panel in range(uint64(begin), uint64(stop)):
                first, start, p = firsts[panel], starts[panel], offsets[panel]
                width, height = firsts[panel + 1] - first, starts[panel + 1] - start
                own = work + first * pitch
                if width == 1:
                    row = scale(load(empty, own), inverses[uint64(first)])
                    store(row, own, end)
                    for q in range(1, height):
                        there = work + rows[uint64(start + q)] * pitch
                        store(
                            add_product(scale(row, values[uint64(p + q)]), 1, there, end),
                            there,
                            end,
                        )
                    continue
                for i in range(width):
                    row = load(empty, own + i * pitch)
                    for k in range(i):
                        row = add_product(
                            row, values[uint64(p + i * width + k)], own + k * pitch, end
                        )
                    store(scale(row, inverses[uint64(first + i)]), own + i * pitch, end)
                if pitch == 8 and width == WIDTH:  # one column fills a vector along the panel
                    y = load(line, own)
                    for i in range(width, height):
                        terms = multiply_add(line, y, load(line, table + 8 * (p + i * WIDTH)))
                        block[rows[uint64(start + i)], 0] += add_lanes(terms)
                    continue
                # Four rows at a time, so that each load serves four sums.
                for i in range(width, height, 4):
                    a, left = p + i * width, height - 1 - i
                    b, c, d = (
                        a + min(1, left) * width,
                        a + min(2, left) * width,
                        a + min(3, left) * width,
                    )
                    one = two = three = four = empty
                    for k in range(width):
                        one = add_product(one, values[uint64(a + k)], own + k * pitch, end)
                        two = add_product(two, values[uint64(b + k)], own + k * pitch, end)
                        three = add_product(three, values[uint64(c + k)], own + k * pitch, end)
                        four = add_product(four, values[uint64(d + k)], own + k * pitch, end)
                    for j, row in enumerate((one, two, three, four)):
                        if j <= left:
                            there = work + rows[uint64(start + i + j)] * pitch
                            store(add_product(row, 1, there, end), there, end)
            return

        # xₖ = yₖ + Σᵢ Wᵢₖ xᵢ / Pₖ over i > k
        for panel in range(stop - 1, begin - 1, -1):
            first, start, p = firsts[uint64(panel)], starts[uint64(panel)], offsets[uint64(panel)]
            width, height = firsts[uint64(panel + 1)] - first, starts[uint64(panel + 1)] - start
            own, alone = work + first * pitch, width % 4
            if width == 1:
                row = empty
                for q in range(1, height):
                    there = work + rows[uint64(start + q)] * pitch
                    row = add_product(row, values[uint64(p + q)], there, end)
                store(add_product(scale(row, inverses[uint64(first)]), 1, own, end), own, end)
                continue
            if pitch == 8 and width == WIDTH:
                sums = line
                for i in range(height - 1, width - 1, -1):
                    x = block[rows[uint64(start + i)], 0]
                    sums = add_product(sums, x, table + 8 * (p + i * WIDTH), 64)
                shares = load(line, int64(inverses.ctypes.data) + 8 * first)
                store(multiply_add(load(line, own), sums, shares), own, 64)
            else:
                # Four columns at a time, so that each row is loaded once for four sums.
                for k in range(alone, width, 4):
                    one = two = three = four = empty
                    for i in range(width, height):
                        there, at = work + rows[uint64(start + i)] * pitch, p + i * width + k
                        one = add_product(one, values[uint64(at)], there, end)
                        two = add_product(two, values[uint64(at + 1)], there, end)
                        three = add_product(three, values[uint64(at + 2)], there, end)
                        four = add_product(four, values[uint64(at + 3)], there, end)
                    for j, row in enumerate((one, two, three, four)):
                        here, share = own + (k + j) * pitch, inverses[uint64(first + k + j)]
                        store(add_product(scale(row, share), 1, here, end), here, end)
            for k in range(width - 1, -1, -1):
                row = empty
                for i in range(k + 1, height if k < alone else width):
                    there = work + rows[uint64(start + i)] * pitch
                    row = add_product(row, values[uint64(p + i * width + k)], there, end)
                row = add_product(scale(row, inverses[uint64(first + k)]), 1, own + k * pitch, end)
                store(row, own + k * pitch, end)
        for k in range(firsts[begin], firsts[stop]):
            prefetch_to_write(out + order[uint64(min(k + AHEAD, n - 1))] * stride)
            store(load(empty, work + k * pitch), out + order[uint64(k)] * stride, last)

    pitch, end = 8 * lanes * count, 8 * lanes * (count - 1)
    factor = *LAYOUT_TYPES, vector(float64), vector(float64), vector(uint32)
    arguments = *factor, float64[:, ::1], int64, float64, *[int64] * 7
    return compile_kernel(substitute, arguments, lanes, count)
