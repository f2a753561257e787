"""Checking in one pass that a large matrix needs no repair."""

from typing import Any, NamedTuple

import numpy as np
from numba import float64, int64, uint32, uint64

from .. import threads
from ..arrays import Csr
from .jit import inlined, kernel, vector


class Findings(NamedTuple):
    is_tidy: bool  # symmetric, with sorted rows of valid entries
    has_loops: bool


def inspect(csr: Csr, signed: bool) -> Findings:
    """Look at every entry once, in the order of memory.

    A transpose would read memory at random. In its place each entry adds a 64-bit hash of its edge
    and its value to a sum, from which its mirror image takes the same away.
    """
    indptr, n = csr.indptr, len(csr.indptr) - 1
    if indptr[0] != 0 or indptr[-1] != len(csr.data) or (indptr[1:] < indptr[:-1]).any():
        return Findings(is_tidy=False, has_loops=False)
    parts = indptr, csr.indices.view(np.uint32), csr.data, csr.data.view(np.uint64)
    row_bytes = (csr.indices.itemsize + csr.data.itemsize) * (1 + len(csr.data) // n)
    scans = []
    threads.for_chunks(
        lambda start, stop: scans.append(_scan(*parts, start, stop, signed)), n, row_bytes
    )
    valid, loops, hashes = zip(*scans)
    is_symmetric = sum(hashes) % 2**64 == 0
    return Findings(is_tidy=all(valid) and is_symmetric, has_loops=any(loops))


@kernel(vector(int64), vector(uint32), vector(float64), vector(uint64), int64, int64, int64)
def _scan(
    indptr: Any, indices: Any, data: Any, bits: Any, start: int, stop: int, signed: bool
) -> tuple[bool, bool, int]:
    """For some rows: whether they are valid, whether they have loops, and their sum of hashes."""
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
