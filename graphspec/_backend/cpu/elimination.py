"""A Laplacian's factor from its weights, with no subtraction (Grassmann, Taksar and Heyman, 1985).

A usual factorisation finds each pivot by subtracting from a degree, in which a weak edge has been
rounded away. Here a pivot is the sum of the node's remaining edges, so each keeps its digits.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numba import float64, int64, uint32

from ..seam import Array
from .factor import Factor, elimination_order
from .jit import kernel, vector

LEAST_PIVOT = 1e-290  # below this, sums have lost terms to underflow


def eliminate(weights: sp.csr_array, ground: Array, most_fill: float) -> Factor | None:
    """The factor of D − W + diag(ground), for entries from 0 to about 1; or None if too large."""
    n, pattern = len(ground), (weights != 0).astype(float)
    stand_in = sp.diags_array(pattern.sum(axis=1) + 1) - pattern
    if not (plan := elimination_order(stand_in, most_fill)):
        return None
    order, fill = plan
    weights, ground, pivots = weights[order][:, order], ground[order], np.empty(n)
    matrix = weights.indptr.astype(np.int64), weights.indices.astype(np.uint32)
    starts, rows, shares = np.zeros(n + 1, np.int64), np.empty(fill, np.uint32), np.empty(fill)
    _pattern(*matrix, starts, rows)
    _values(*matrix, weights.data, ground, starts, rows, shares, pivots)
    if not pivots.min() >= LEAST_PIVOT:
        return None
    return Factor(sp.csc_array((-shares, rows, starts), shape=(n, n)), pivots, order, stand_in.nnz)


@kernel(vector(int64), vector(uint32), int64[::1], uint32[::1])
def _pattern(indptr: Any, indices: Any, starts: Any, rows: Any) -> None:
    """The factor's columns: one walk up the elimination tree counts, and a second fills."""
    n = len(indptr) - 1
    parent, filled = np.full(n, -1), np.zeros(n, np.int64)
    for walk in range(2):
        visited = np.full(n, -1)
        for row in range(n):
            for p in range(indptr[row], indptr[row + 1]):
                node = int64(indices[p])
                while node < row and visited[node] != row:
                    visited[node] = row
                    if walk:
                        rows[starts[node] + filled[node]] = row
                    filled[node] += 1
                    if parent[node] < 0:
                        parent[node] = row
                    node = parent[node]
        for node in range(n):
            starts[node + 1], filled[node] = starts[node] + filled[node], 0


@kernel(
    vector(int64), vector(uint32), vector(float64), float64[::1],
    vector(int64), vector(uint32), float64[::1], float64[::1],
)  # fmt: skip
def _values(
    indptr: Any, indices: Any, weights: Any, ground: Any,
    starts: Any, rows: Any, shares: Any, pivots: Any,
) -> None:  # fmt: skip
    """Each node gathers the edges that eliminating earlier ones gave it, as shares of its pivot."""
    n = len(ground)
    edges, place = np.zeros(n), starts[:n].copy()
    first, after = np.full(n, -1), np.full(n, -1)  # lists of the columns that each row waits for
    for node in range(n):
        for p in range(indptr[node], indptr[node + 1]):
            edges[indices[p]] = weights[p]
        earlier, after[node] = first[node], -1
        while earlier >= 0:
            here, following = place[earlier], after[earlier]
            ground[node] += shares[here] * ground[earlier]
            weight = shares[here] * pivots[earlier]
            for p in range(here + 1, starts[earlier + 1]):
                edges[rows[p]] += weight * shares[p]
            place[earlier] = here + 1
            if here + 1 < starts[earlier + 1]:
                after[earlier], first[rows[here + 1]] = first[rows[here + 1]], earlier
            earlier = following
        pivots[node] = ground[node]
        for p in range(starts[node], starts[node + 1]):
            pivots[node] += edges[rows[p]]
        for p in range(starts[node], starts[node + 1]):
            shares[p], edges[rows[p]] = edges[rows[p]] / max(pivots[node], 1e-300), 0.0
        if starts[node] < starts[node + 1]:
            after[node], first[rows[starts[node]]] = first[rows[starts[node]]], node
