"""Dense products with tall, narrow blocks, on our own threads.

After a threaded product, BLAS's workers spin for a tenth of a second, and the sparse kernels that
follow run several times slower. BLAS does not thread small products, so these are cut into slices.
"""

import numpy as np

from . import threads
from .arrays import Array
from .threads import loading_kernels

UNTHREADED = 1 << 18  # multiplications in a product that OpenBLAS keeps on the calling thread
# Our own kernels save BLAS's copy of each block, which matters from so many rows up to so many
# columns.
TALL, NARROW = 8000, 128
FEWEST_ROWS = 16  # thinner slices are slower than a threaded BLAS


def inner(u: Array, v: Array) -> Array:
    """uᵀv. Here and in `times`, u may be a stack of blocks, which stand side by side."""
    if _suits_kernels(u, v):
        with loading_kernels():
            from .cpu import dense
        return dense.inner(u if u.ndim == 3 else u[None], v)
    u = _side_by_side(u)
    size = _slice_rows(u, v.shape[1])
    if not size:
        return u.T @ v
    sums = {}

    def chunk(start: int, stop: int) -> None:
        pairs = zip(_sliced(u[start:stop], size), _sliced(v[start:stop], size))
        sums[start] = sum((a.swapaxes(1, 2) @ b).sum(axis=0) for a, b in pairs)

    threads.for_chunks(chunk, len(u), u[0].nbytes + v[0].nbytes)
    return sum(sums[start] for start in sorted(sums))


def times(u: Array, matrix: Array, out: Array, add: bool) -> None:
    """out ← u @ matrix, or += with `add`."""
    if _suits_kernels(u, out) and matrix.dtype == np.float64:
        with loading_kernels():
            from .cpu import dense
        dense.times(u if u.ndim == 3 else u[None], matrix, out, add)
        return
    u = _side_by_side(u)
    size = _slice_rows(u, matrix.shape[1])

    def multiply(a: Array, target: Array) -> None:
        if add:
            target += a * matrix if len(matrix) == 1 else a @ matrix
        else:
            np.matmul(a, matrix, out=target)

    def chunk(start: int, stop: int) -> None:
        for a, target in zip(_sliced(u[start:stop], size), _sliced(out[start:stop], size)):
            multiply(a, target)

    if size:
        threads.for_chunks(chunk, len(u), u[0].nbytes + out[0].nbytes)
    else:
        multiply(u, out)


def empty_stack(count: int, rows: int, width: int) -> Array:
    """Room for a stack of blocks. A short one is stored by columns, so BLAS needs no copy."""
    if rows >= TALL:
        return np.empty((count, rows, width))
    return np.empty((count, width, rows)).swapaxes(1, 2)


def _suits_kernels(u: Array, other: Array) -> bool:
    if len(other) < TALL or (other.shape[1] > NARROW and u.ndim < 3):
        return False
    parts = u, other
    return all(part.dtype == np.float64 and part.strides[-1] == 8 and part.size for part in parts)


def _side_by_side(u: Array) -> Array:
    return u if u.ndim == 2 else u.swapaxes(0, 1).reshape(u.shape[1], len(u) * u.shape[2])


def _slice_rows(u: Array, columns: int) -> int:
    """The rows in a slice, or 0 to take the product whole."""
    rows = UNTHREADED // max(1, u.shape[1] * columns)
    return rows if FEWEST_ROWS <= rows < len(u) and u.size and columns else 0


def _sliced(block: Array, rows: int) -> tuple[Array, Array]:
    """Views of the whole slices as a stack, and of the rest as a stack of one."""
    count = len(block) // rows
    return block[: count * rows].reshape(count, rows, block.shape[1]), block[None, count * rows :]
