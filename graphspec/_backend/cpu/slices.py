"""A second layout, for signals of one column: eight rows side by side (sliced ELLPACK)."""

from typing import Any

import numpy as np
from numba import float64, int64, uint32

from ..seam import PIECE, Array
from .jit import kernel, vector

SLICE = 8


def slice_rows(indptr: Array, indices: Array, data: Array) -> tuple[Array, Array, Array, Array]:
    """Where each slice starts, whether it is in runs, and the interleaved columns and values.

    In runs, each lane's neighbour follows that of the lane before, as on a grid, so one load
    fetches eight. A slice that has a long row, or would be mostly padding, is left empty and goes
    row by row.
    """
    n = len(indptr) - 1
    whole = indptr[: n - n % SLICE + 1]
    longest = np.maximum.reduce([np.diff(whole)[lane::SLICE] for lane in range(SLICE)])
    sizes = SLICE * longest
    sizes[(longest > PIECE) | (sizes > 2 * np.diff(whole[::SLICE]))] = 0
    starts = np.cumsum(np.concatenate([[0], sizes, [0]]))
    in_runs, columns, values = (
        np.zeros(len(starts), np.uint32),
        np.empty(starts[-1], np.uint32),
        np.zeros(starts[-1]),
    )
    _interleave(indptr, indices, data, starts, in_runs, columns, values)
    return starts, in_runs, columns, values


@kernel(
    vector(int64),
    vector(uint32),
    vector(float64),
    vector(int64),
    uint32[::1],
    uint32[::1],
    float64[::1],
)
def _interleave(
    indptr: Any, indices: Any, data: Any, starts: Any, in_runs: Any, columns: Any, values: Any
) -> None:
    for k in range(len(starts) - 1):
        runs = True
        for place in range(starts[k + 1] - starts[k]):
            row, at = k * SLICE + place % SLICE, starts[k] + place
            p = indptr[row] + place // SLICE
            columns[at] = row  # padding reads the row's own value, with a weight of 0
            if p < indptr[row + 1]:
                columns[at], values[at] = indices[p], data[p]
            runs &= place % SLICE == 0 or columns[at] == columns[at - 1] + 1
        in_runs[k] = runs
