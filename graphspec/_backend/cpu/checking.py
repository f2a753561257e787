"""Checking in one pass that a large matrix needs no repair."""

from typing import Any

import numpy as np
from numba import float64, int64, uint32, uint64

from .. import threads
from ..arrays import Csr
from .jit import inlined, kernel, vector


def inspect(csr: Csr, signed: bool) -> tuple[bool, bool]:
    """Whether it is symmetric, with sorted rows of valid entries; and whether it has loops.

    A transpose would read memory at random. In its place each entry adds a 64-bit hash of its edge
    and its value to a sum, from which its mirror image takes the same away.
    """
    indptr, n, sums = csr.indptr, len(csr.indptr) - 1, []
    if indptr[0] != 0 or indptr[-1] != len(csr.data) or (indptr[1:] < indptr[:-1]).any():
        return False, False
    parts = indptr, csr.indices.view(np.uint32), csr.data, csr.data.view(np.uint64)
    threads.for_chunks(
        lambda start, stop: sums.append(_scan(*parts, start, stop, signed)),
        n,
        12 * (1 + len(csr.data) // n),
    )
    fine, loops, totals = zip(*sums)
    return all(fine) and sum(totals) % 2**64 == 0, any(loops)


@kernel(vector(int64), vector(uint32), vector(float64), vector(uint64), int64, int64, int64)
def _scan(
    indptr: Any, indices: Any, data: Any, bits: Any, start: int, stop: int, signed: bool
) -> tuple[bool, bool, int]:
    fine, loops, total = True, False, uint64(0)
    for i in range(start, stop):
        before = -1
        for p in range(uint64(indptr[i]), uint64(indptr[i + 1])):
            j, size = int64(indices[p]), abs(data[p]) if signed else data[p]
            fine &= (j > before) & (size > 0) & (size < np.inf)
            edge = uint64(min(i, j)) << uint64(32) | uint64(max(i, j))
            total += _mixed(_mixed(edge) + bits[p]) * uint64(int64(j > i) - int64(j < i))
            before, loops = j, loops | (i == j)
        fine &= before < len(indptr) - 1
    return fine, loops, total


@inlined
def _mixed(word: Any) -> Any:
    """SplitMix64's finaliser."""
    word = (word ^ word >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> uint64(27)) * uint64(0x94D049BB133111EB)
    return word ^ word >> uint64(31)
