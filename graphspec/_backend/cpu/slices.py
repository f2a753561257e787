"""A second layout, for signals of one column: 16 rows side by side (sliced ELLPACK).

A slice's columns and values are interleaved, with one row in each lane, and padded to its longest
row. Its values begin with the diagonal. Two things shrink it:

- Where each lane's neighbour follows that of the lane before, as on a grid, the slice is *in runs*.
  Only the first lane's columns are kept, and one load fetches every lane's neighbour.
- A slice with the same values as the one before shares them. That drops nearly all the values on
  a regular mesh, and many of an unweighted graph's combinatorial Laplacian.
"""

from typing import Any

import numpy as np
from numba import float64, int64, uint32, uint64

from ..arrays import Array
from .jit import kernel, vector

SLICE = 16  # rows: a cache line of float32
# A row of the table is: where the slice's columns and values start, its length, and its kind.
BY_ROWS, GATHERED, IN_RUNS = range(3)


def slice_rows(
    indptr: Array, indices: Array, data: Array, diagonal: Array
) -> tuple[Array, Array, Array]:
    """The table, flattened, and the columns and values.

    A slice that is incomplete, or would be mostly padding, is left to go by rows.
    """
    whole = indptr[: len(diagonal) - len(diagonal) % SLICE + 1]
    lengths = np.diff(whole).reshape(-1, SLICE).max(axis=1)
    kept = np.flatnonzero(SLICE * lengths <= 2 * np.diff(whole[::SLICE]))
    table = np.full((len(lengths) + 1, 4), BY_ROWS, np.int64)
    table[kept, 2] = lengths[kept]
    size = SLICE * int(table[:, 2].sum())
    columns, values = np.empty(size, np.uint32), np.empty(size + SLICE * len(kept))
    used = _interleave(indptr, indices, data, diagonal, kept, table, columns, values)
    columns.resize(used[0], refcheck=False)
    values.resize(used[1], refcheck=False)
    return table.reshape(-1), columns, values


@kernel(
    vector(int64), vector(uint32), vector(float64), vector(float64), vector(int64),
    int64[:, ::1], uint32[::1], float64[::1],
)  # fmt: skip
def _interleave(
    indptr: Any, indices: Any, data: Any, diagonal: Any, kept: Any,
    table: Any, columns: Any, values: Any,
) -> tuple[int, int]:  # fmt: skip
    """Fill in the kept slices, and give how many columns and values they took."""
    c = v = previous = 0  # the columns and values used, and where the last values start
    for k in kept:
        length = table[k, 2]
        for lane in range(SLICE):
            row = k * SLICE + lane
            values[v + lane] = diagonal[row]
            for j in range(length):
                p, at = uint64(indptr[row] + j), j * SLICE + lane
                inside = p < indptr[row + 1]  # padding reads the row's own value, with weight 0
                columns[uint64(c + at)] = indices[p] if inside else row
                values[uint64(v + SLICE + at)] = data[p] if inside else 0.0

        size = SLICE * (length + 1)
        in_runs, repeats = True, v - previous == size
        for at in range(c, c + SLICE * length):
            in_runs &= (at - c) % SLICE == 0 or columns[at] == columns[at - 1] + 1
            if not in_runs:
                break
        for at in range(size):
            repeats = repeats and values[previous + at] == values[v + at]
            if not repeats:
                previous, v = v, v + size
                break
        table[k, 0], table[k, 1], table[k, 3] = c, previous, IN_RUNS if in_runs else GATHERED
        for j in range(length if in_runs else 0):
            columns[c + j] = columns[c + j * SLICE]
        c += length if in_runs else SLICE * length
    return c, v
