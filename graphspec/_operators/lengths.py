"""A check on every call of a filter: in the operator's own norm, ‖g(L) x‖ ≤ max|g| · ‖x‖.

A result that is longer can only come from a fault of ours, such as a recurrence that has diverged.
"""

import math

import numpy as np

from .._backend import Array, Floats, largest_magnitude
from .signals import Space

# Ceilings come from samples, and lengths may be summed in float32. Faults are far larger than this.
SLACK = 1.05
_TINY = {np.dtype(kind).itemsize: float(np.finfo(kind).tiny) for kind in (np.float32, np.float64)}
_SAFE_SQUARES = 1e-25, 1e35  # a sum in this range has lost nothing to underflow or overflow


def require_short(
    space: Space, ceilings: Floats, x: Array, length: float | None, y: Array, backward: bool
) -> None:
    """x and y are blocks in the matrix's coordinates. One of the two is a stack, with the bands.

    `length` is at least that of x in the user's coordinates, if it is known.
    """
    results = [y] if backward else [y[band] for band in range(len(y))]
    if length is not None and not (backward or space.coordinates.is_scaled):
        lengths, before = _lengths(space, results), [length] * len(results)
    elif backward:
        *before, after = _lengths(space, [*x, y])
        lengths = [after]
    else:
        length, *lengths = _lengths(space, [x, *results])
        before = [length] * len(results)
    allowed = [ceiling * size if size else 0.0 for ceiling, size in zip(ceilings.tolist(), before)]
    if backward:
        allowed = [sum(allowed)]

    least = _TINY[y.itemsize] * space.n  # nothing is promised below this
    if any(size > SLACK * most + least for size, most in zip(lengths, allowed)):
        raise RuntimeError(
            "the filter's result is longer than its response allows, so it is wrong and is not "
            "returned. This is a fault in graphspec. Please report it, with the filter's plan; "
            "meanwhile another method= should work"
        )


def _lengths(space: Space, blocks: list[Array]) -> list[float]:
    """The Euclidean length of each whole block."""
    sums = space.comm.sum(space.backend.sums_of_squares(blocks)).tolist()
    low, high = _SAFE_SQUARES
    return [
        math.sqrt(squares) if low < squares < high else _scaled_length(space, block)
        for squares, block in zip(sums, blocks)
    ]


def _scaled_length(space: Space, block: Array) -> float:
    """For a block of extreme size. It is infinite if an entry is NaN."""
    block = block.astype(np.float64)
    own_peak = largest_magnitude(space.backend, block) if block.size else 0.0
    peak = space.comm.largest(np.array(math.inf if math.isnan(own_peak) else own_peak))
    if not 0 < peak < math.inf:
        return peak
    squares = space.comm.sum(np.array(float(space.backend.sum_of_squares(block / peak))))
    return peak * math.sqrt(squares)
