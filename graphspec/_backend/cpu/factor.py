"""A sparse LDLᵀ factorisation whose size is known before it starts, and solves on whole blocks."""

import functools
from typing import Any

import numpy as np
import scipy.sparse as sp
from numba import float64, int64, uint32, uint64
from scipy.sparse.linalg import spilu, splu

from .. import machine, threads
from ..seam import Array
from .intrinsics import add_product, store, zeros
from .jit import compile_kernel, kernel, vector
from .panels import panels

BYTES_PER_ENTRY = 64  # SuperLU's two triangles as they grow, and our two copies
MEMORY_SHARE = 0.25
_SYMMETRIC = {"diag_pivot_thresh": 0.0, "options": {"SymmetricMode": True}}


class Factor:
    def __init__(self, lower: sp.csc_array, pivots: Array, rows: Array, entries: int) -> None:
        """`lower` is L without its diagonal, and its row i is row `rows[i]` of a block."""
        self.cost, rows = 2 * (lower.nnz + len(rows)) / entries + 3, rows.astype(np.uint32)
        self._passes = [
            (part.indptr.astype(np.int64), rows[part.indices], -part.data, scales, rows, backwards)
            for part, scales, backwards in [
                (lower.tocsr(), np.ones(len(rows)), False),
                (lower, 1 / pivots, True),  # the columns of L are the rows of Lᵀ
            ]
        ]

    def solve(self, block: Array) -> None:
        parts = panels(block.shape[1], 8, most=3)

        def substitute(index: int, _: int) -> None:
            lanes, vectors, first, last = parts[index]
            for triangle in self._passes:
                address = block.ctypes.data + first
                _substitution(lanes, vectors)(*triangle, address, block.strides[0], last)

        threads.for_chunks(substitute, len(parts), threads.CHUNK_BYTES)


def factorise(matrix: sp.csr_array, position: Array, most_fill: float) -> Factor | None:
    """Factorise a positive definite matrix, unless that would take too much memory or time."""
    if not (plan := elimination_order(matrix, most_fill)):
        return None
    order, entries = plan[0], matrix.nnz
    lu = splu(sp.csc_array(matrix)[order][:, order], permc_spec="NATURAL", **_SYMMETRIC)
    order, pivots = order[np.argsort(lu.perm_c)], lu.U.diagonal()
    if not ((pivots > 0).all() and (lu.perm_r == lu.perm_c).all()):
        raise RuntimeError("the matrix is singular to working precision")  # as SuperLU does
    lower = sp.csc_array(lu.L)
    del lu
    lower.setdiag(0)
    lower.eliminate_zeros()
    return Factor(lower, pivots, order if position is None else position[order], entries)


def elimination_order(matrix: sp.csr_array, most_fill: float) -> tuple[Array, int] | None:
    """For a matrix that is not singular: the order and its factor's entries, if those will fit."""
    matrix = sp.csc_array(matrix)
    # SciPy gives SuperLU's minimum-degree order only with a factorisation, so drop all of one.
    order = np.argsort(spilu(matrix, 1e300, 1, permc_spec="MMD_AT_PLUS_A", **_SYMMETRIC).perm_c)
    matrix, room = matrix[order][:, order], MEMORY_SHARE * machine.memory() / BYTES_PER_ENTRY
    limit = int(min(most_fill * matrix.nnz, room, 2**29))
    fill = count_fill(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32), limit)
    return (order, fill) if fill <= limit else None


@kernel(vector(int64), vector(uint32), int64)
def count_fill(indptr: Any, indices: Any, limit: int) -> int:
    """The entries below the factor's diagonal, by walking the elimination tree, up to a limit."""
    n = len(indptr) - 1
    parent, visited = np.full(n, -1), np.full(n, -1)
    count = 0
    for row in range(n):
        for p in range(indptr[row], indptr[row + 1]):
            node = int64(indices[p])
            while node < row and visited[node] != row:
                visited[node] = row
                count += 1
                if parent[node] < 0:
                    parent[node] = row
                node = parent[node]
        if count > limit:
            break
    return count


@functools.cache
def _substitution(lanes: int, count: int) -> Any:
    def substitute(
        indptr: Any, indices: Any, data: Any, scales: Any, rows: Any, backwards: bool,
        block: int, stride: int, last: int,
    ) -> None:  # fmt: skip
        for k in range(len(rows)):
            i = len(rows) - 1 - k if backwards else k
            own = block + rows[i] * stride
            row = add_product(zeros(8, lanes, count), scales[i], own, last)
            for p in range(uint64(indptr[i]), uint64(indptr[i + 1])):
                row = add_product(row, data[p], block + indices[p] * stride, last)
            store(row, own, last)

    triangle = vector(int64), vector(uint32), vector(float64), vector(float64), vector(uint32)
    return compile_kernel(substitute, (*triangle, *[int64] * 4), lanes, count)
