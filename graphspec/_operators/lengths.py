"""A check on every call of a filter: in the operator's own norm, ‖g(L) x‖ ≤ max|g| · ‖x‖.

A result that is longer can only come from a fault of ours, such as a recurrence that has diverged.
"""

import math

import numpy as np

from .._backend import Array, Floats, from_gpu
from .signals import Space

# Ceilings come from samples, and lengths may be summed in float32. Faults are far larger than this.
SLACK = 1.05
_SAFE_SQUARES = 1e-25, 1e35  # a sum in this range has lost nothing to underflow or overflow


def require_short(space: Space, ceilings: Floats, x: Array, y: Array, backward: bool) -> None:
    """x and y are blocks in the matrix's coordinates. One of the two is a stack, with the bands."""
    if not np.isfinite(ceilings).any():
        return
    signals, results = (list(x), [y]) if backward else ([x], list(y))
    before, lengths = np.split(_lengths(space, signals + results), [len(signals)])
    with np.errstate(over="ignore"):
        allowed = np.where(before > 0, ceilings, 0) * before
    if backward:
        allowed = allowed.sum(keepdims=True)
    # Nothing is promised below the smallest number, and an overflow has an error of its own.
    allowed = SLACK * allowed + np.finfo(y.dtype).tiny * space.n
    if not (lengths <= allowed).all():
        raise RuntimeError(
            "the filter's result is longer than its response allows, so it is wrong and is not "
            "returned. This is a fault in graphspec. Please report it, with the filter's plan; "
            "meanwhile another method= should work"
        )


def _lengths(space: Space, blocks: list[Array]) -> Floats:
    """The Euclidean length of each whole block."""
    backend, comm = space.backend, space.comm
    on_device = backend.xp.stack([backend.sum_of_squares(block) for block in blocks])
    squares = comm.sum(from_gpu(on_device).astype(np.float64))  # the one wait for a GPU
    lengths: Floats = np.sqrt(squares)
    low, high = _SAFE_SQUARES
    for k in np.flatnonzero(~((low < squares) & (squares < high))).tolist():
        block = blocks[k].astype(np.float64)
        peak = comm.largest(abs(block))
        if 0 < peak < math.inf:
            scaled = comm.sum(np.array(float(backend.sum_of_squares(block / peak))))
            lengths[k] = peak * math.sqrt(scaled)
    return lengths
