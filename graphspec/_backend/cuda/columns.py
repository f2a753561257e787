"""The vector work of an iteration on a GPU. Its scalars stay there, one for each column."""

from typing import Any

import cupy

from ..arrays import Array
from .launcher import DOUBLE, THREADS, WARP_BITS, launch

# Each block of a step adds up all the blocks' shares of an inner product, so they must be few.
MOST_BLOCKS, ROWS_TO_A_THREAD = 512, 4


def suits(block: Array, *others: Array) -> bool:
    """Whether these are row-major float64 arrays, or None, and the first is not empty."""
    given = (other for other in (block, *others) if other is not None)
    return block.size > 0 and all(x.dtype == DOUBLE and x.flags.c_contiguous for x in given)


def combine(out: Array, x: Array, a: Any, c: Any, rows: Array) -> None:
    """As `Engine.combine`."""
    width = out.shape[1]
    _require_fitting(out, x, rows)
    arrays = [_for_each_column(weight, width) for weight in (a, c)]
    numbers = (float(weight) if array is None else 0.0 for weight, array in zip((a, c), arrays))
    sizes = out.size, width, len(x), _spread(rows)
    launch("combine", (-(-out.size // THREADS),), *sizes, rows, *arrays, *numbers, x, out)


def partial_dots(u: Array, v: Array, rows: Array) -> Array:
    """A row for each block of threads."""
    _require_alike(u, v)
    _require_fitting(u, u, rows)
    grid, sizes = _shared_out(u)
    partial = cupy.empty((grid[0], u.shape[1]))
    launch("partial_dots", grid, *sizes, _spread(rows), rows, u, v, partial)
    return partial


def turn(p: Array, z: Array, rows: Array, rz: Array, record: Array) -> None:
    _require_alike(p, z)
    _require_fitting(p, z, rows)
    grid, sizes = _shared_out(p)
    launch("turn", grid, *sizes, _spread(rows), rows, rz, record, z, p)


def descend(y: Array, r: Array, p: Array, Kp: Array, rz: Array, pKp: Array, record: Array) -> None:
    _require_alike(y, r, p, Kp)
    grid, sizes = _shared_out(y)
    launch("descend", grid, *sizes, rz, pKp, record, p, Kp, y, r)


def _shared_out(block: Array) -> tuple[tuple[int, int], tuple[int, ...]]:
    """The grid, and the sizes with which each of these kernels begins."""
    rows, width = block.shape
    column_bits = min(WARP_BITS, (width - 1).bit_length())
    panels = -(-width >> column_bits)
    blocks = (rows << column_bits) // (THREADS * ROWS_TO_A_THREAD)
    blocks = max(1, min(blocks, MOST_BLOCKS // panels))
    return (blocks, panels), (rows, width, column_bits, blocks)


def _spread(rows: Array) -> int:
    return 1 if rows is None else int(rows.shape[1])


def _for_each_column(weight: Any, width: int) -> Array:
    """None for a plain number."""
    if not isinstance(weight, cupy.ndarray):
        return None
    if weight.shape == (width,) and suits(weight):
        return weight
    return cupy.ascontiguousarray(cupy.broadcast_to(weight, (width,)), DOUBLE)


def _require_alike(block: Array, *others: Array) -> None:
    if any(other.shape != block.shape for other in others) or not suits(block, *others):
        raise ValueError("the kernel needs float64 blocks of one shape")


def _require_fitting(out: Array, x: Array, rows: Array) -> None:
    n, width = out.shape
    is_weighted_right = rows is None or (rows.shape in ((n, 1), (n, width)) and suits(out, rows))
    if x.shape not in ((n, width), (1, width)) or not is_weighted_right:
        raise ValueError(f"the kernel's other blocks do not fit one of shape {out.shape}")
