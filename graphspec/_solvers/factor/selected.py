"""Selected inversion: the entries of Z = K⁻¹ that lie in its factor's pattern.

With the shares uᵢₖ = Wᵢₖ / Pₖ of a factor (substitution.py), the columns follow from the last one
backwards (Takahashi, Fagan and Chen, 1973):

    Zᵢₖ = Σⱼ Zᵢⱼ uⱼₖ   and   Zₖₖ = 1 / Pₖ + Σᵢ Zᵢₖ uᵢₖ,   over the rows i, j > k of column k.

If no edge repels, no term is negative, and every entry keeps its digits.

A resistance Rᵢₖ = Zᵢᵢ + Zₖₖ − 2 Zᵢₖ would lose them beside a weak edge. But a Laplacian's shares
sum to 1, so the same recurrence holds for −R / 2, if Zₖₖ / 2 is taken from each column once it is
found. By the triangle inequality, that cancels no more than a factor of the column's height.
"""

from typing import Any

import numpy as np
from numba import float64, int64, uint32, uint64

from ..._backend import threads
from ..._backend.arrays import Array, Floats
from ..._backend.cpu.intrinsics import add_product, load, prefetch, store, zeros
from ..._backend.cpu.jit import inlined, kernel, vector
from ..._backend.pool import aligned
from .layout import LAYOUT_TYPES, PART, PART_VECTORS, WIDTH, for_tasks
from .substitution import Factor

WORK_AT_ONCE = 5e8  # multiplications: short enough to answer Ctrl-C
ROW = 8 * WIDTH  # bytes in a row of U or Y
ROWS_AT_ONCE = 32  # of Z, U and Y, so that they stay in the first cache


class SelectedInverse:
    """Of the factorised matrix; or with `as_resistances`, −R / 2 in the place of Z.

    For that, only the last node of each component may be tied to the ground.
    """

    def __init__(self, factor: Factor, as_resistances: bool = False) -> None:
        structure = factor.sweeps.structure
        assert structure is not None
        self._structure = structure
        self._layout = structure.listed()[0]
        self._entries = np.zeros(len(factor.values))
        arrays = *self._layout, structure.owners, factor.values, factor.inverses, self._entries
        tallest, works = int(structure.heights.max()), np.cumsum(structure.works)

        def invert(begin: int, end: int) -> None:
            room = aligned(16 * WIDTH * tallest).view(np.float64), np.empty(tallest, np.int64)
            while end > begin:
                start = np.searchsorted(works, works[end - 1] - WORK_AT_ONCE).clip(begin, end - 1)
                _invert(*arrays, *room, as_resistances, start, end)
                end = start

        for cuts in reversed(structure.rounds):
            for_tasks(cuts, invert)

    def diagonal(self) -> Floats:
        structure, columns = self._structure, np.arange(len(self._structure.order))
        owners = structure.owners
        within = (columns - self._layout.firsts[owners]) * (structure.widths[owners] + 1)
        diagonal: Floats = self._entries[self._layout.offsets[owners] + within][structure.position]
        return diagonal

    def at_edges(self, first: Array, second: Array) -> Floats:
        """For pairs of nodes that an edge joins."""
        found, structure = np.empty(len(first)), self._structure
        first, second = (ends.astype(np.uint32, copy=False) for ends in (first, second))

        def look_up(start: int, stop: int) -> None:
            _look_up(
                *self._layout, structure.owners, self._entries, structure.position,
                first[start:stop], second[start:stop], found[start:stop],
            )  # fmt: skip

        threads.for_chunks(look_up, len(found), 32)
        return found


@kernel(
    *LAYOUT_TYPES, vector(uint32), vector(float64), vector(float64), float64[::1],
    float64[::1], int64[::1], int64, int64, int64,
)  # fmt: skip
def _invert(
    firsts: Any, starts: Any, offsets: Any, rows: Any, owners: Any, values: Any, inverses: Any,
    Z: Any, room: Any, places: Any, as_resistances: bool, begin: int, end: int,
) -> None:  # fmt: skip
    """`U` holds a panel's shares, and `Y` gathers Z·U over the rows below its own."""
    U, Y = room[: len(room) // 2], room[len(room) // 2 :]
    for panel in range(end - 1, begin - 1, -1):
        first, start, here = firsts[uint64(panel)], starts[uint64(panel)], offsets[uint64(panel)]
        width, height = firsts[uint64(panel + 1)] - first, starts[uint64(panel + 1)] - start
        for i in range(height):
            store(zeros(8, 8, 2), int64(U.ctypes.data) + ROW * i, 64)
            store(zeros(8, 8, 2), int64(Y.ctypes.data) + ROW * i, 64)
            for k in range(min(i, width)):
                share = values[uint64(here + i * width + k)] * inverses[uint64(first + k)]
                U[uint64(i * WIDTH + k)] = share
        _multiply(firsts, starts, offsets, rows, owners, Z, U, Y, places, start, width, height)

        for k in range(width - 1, -1, -1):
            for i in range(k + 1, height):
                total = Y[uint64(i * WIDTH + k)]
                for j in range(k + 1, width):
                    at = here + max(i, j) * width + min(i, j)
                    total += Z[uint64(at)] * U[uint64(j * WIDTH + k)]
                Z[uint64(here + i * width + k)] = total
            own = inverses[uint64(first + k)]
            for i in range(k + 1, height):
                own += Z[uint64(here + i * width + k)] * U[uint64(i * WIDTH + k)]
            Z[uint64(here + k * width + k)] = 0 if as_resistances else own
            for i in range(k + 1, height if as_resistances else 0):
                Z[uint64(here + i * width + k)] -= own / 2
            if k:  # this column is a row for those before it
                sums = zeros(8, 8, 2)
                for i in range(width, height):
                    shares = int64(U.ctypes.data) + ROW * i
                    sums = add_product(sums, Z[uint64(here + i * width + k)], shares, 64)
                store(sums, int64(Y.ctypes.data) + ROW * k, 64)


@inlined
def _multiply(
    firsts: Any, starts: Any, offsets: Any, rows: Any, owners: Any, Z: Any, U: Any, Y: Any,
    places: Any, start: int, width: int, height: int,
) -> None:  # fmt: skip
    """Y ← Z·U on the rows from `width` on. Each column of that part of Z lies in a later panel."""
    shares, sums = int64(U.ctypes.data), int64(Y.ctypes.data)
    left = width
    while left < height:
        # The columns from `left` to `right` lie in one panel, and so share their places in Z.
        owner = int64(owners[rows[uint64(start + left)]])
        first, after = firsts[owner], firsts[owner + 1]
        begin, stop = starts[owner], starts[owner + 1]
        q, right = begin + rows[uint64(start + left)] - first, left
        for i in range(left, height):
            q = _find(rows, q, stop, rows[uint64(start + i)])
            places[uint64(i)] = offsets[owner] + (q - begin) * (after - first) - first
            right += rows[uint64(start + i)] < after
            q += 1

        fours = left + (right - left) // 4 * 4
        for j in range(left, right):
            bottom = right if j < fours else height
            _add_column(Z, places, rows[uint64(start + j)], shares, sums, j, bottom)
        for top in range(right, height if fours > left else 0, ROWS_AT_ONCE):
            bottom = min(height, top + ROWS_AT_ONCE)
            for j in range(left, fours, 4):
                columns = rows[start + j : start + j + 4]
                for part in range(0, 8 * width, 8 * PART):
                    _add_four_columns(
                        Z, places, columns, shares + part, sums + part, j, top, bottom
                    )
        left = right


@inlined
def _add_column(
    Z: Any, places: Any, column: int, shares: int, sums: int, j: int, stop: int
) -> None:
    """Yⱼ += Zᵢⱼ Uᵢ and, off the diagonal, Yᵢ += Zᵢⱼ Uⱼ, for j ≤ i < stop."""
    own_shares, own_sums, like = shares + ROW * j, sums + ROW * j, zeros(8, 8, 2)
    total = add_product(load(like, own_sums), Z[uint64(places[uint64(j)] + column)], own_shares, 64)
    for i in range(j + 1, stop):
        z, at = Z[uint64(places[uint64(i)] + column)], sums + ROW * i
        total = add_product(total, z, shares + ROW * i, 64)
        store(add_product(load(like, at), z, own_shares, 64), at, 64)
    store(total, own_sums, 64)


@inlined
def _add_four_columns(
    Z: Any, places: Any, columns: Any, shares: int, sums: int, j: int, top: int, bottom: int
) -> None:
    """The same for the columns from j to j + 3, on rows below them all, and on a part of each."""
    own_shares, own_sums, like = shares + ROW * j, sums + ROW * j, zeros(8, 8, PART_VECTORS)
    one, two = load(like, own_sums), load(like, own_sums + ROW)
    three, four = load(like, own_sums + 2 * ROW), load(like, own_sums + 3 * ROW)
    first, second, third, fourth = columns[0], columns[1], columns[2], columns[3]
    for i in range(top, bottom):
        place, theirs, at = places[uint64(i)], shares + ROW * i, sums + ROW * i
        prefetch(int64(Z.ctypes.data) + 8 * (place + first) + ROW * ROWS_AT_ONCE)
        a, b = Z[uint64(place + first)], Z[uint64(place + second)]
        c, d = Z[uint64(place + third)], Z[uint64(place + fourth)]
        one, two = add_product(one, a, theirs, 64), add_product(two, b, theirs, 64)
        three, four = add_product(three, c, theirs, 64), add_product(four, d, theirs, 64)
        row = add_product(load(like, at), a, own_shares, 64)
        row = add_product(row, b, own_shares + ROW, 64)
        row = add_product(row, c, own_shares + 2 * ROW, 64)
        store(add_product(row, d, own_shares + 3 * ROW, 64), at, 64)
    for k, total in enumerate((one, two, three, four)):
        store(total, own_sums + k * ROW, 64)


@inlined
def _find(rows: Any, low: int, high: int, row: int) -> int:
    """The place of a row that lies in this sorted range, and is often its first."""
    span = high - low if rows[uint64(low)] != row else 1
    while span > 1:
        low += span // 2 if rows[uint64(low + span // 2)] <= row else 0
        span -= span // 2
    return low


@kernel(
    *LAYOUT_TYPES, vector(uint32), vector(float64), vector(uint32),
    vector(uint32), vector(uint32), float64[::1],
)  # fmt: skip
def _look_up(
    firsts: Any, starts: Any, offsets: Any, rows: Any, owners: Any, Z: Any, position: Any,
    first: Any, second: Any, found: Any,
) -> None:  # fmt: skip
    for k in range(len(found)):
        row = max(position[first[k]], position[second[k]])
        column = min(position[first[k]], position[second[k]])
        panel = int64(owners[column])
        place = _find(rows, starts[panel], starts[panel + 1], row) - starts[panel]
        width = firsts[panel + 1] - firsts[panel]
        found[k] = Z[offsets[panel] + place * width + column - firsts[panel]]
