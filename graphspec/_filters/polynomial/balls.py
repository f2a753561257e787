"""The part of a graph that each column of a sparse signal can reach."""

from typing import Any

import numpy as np
from numba import float64, int32, int64

from ..._backend import Array, Csr
from ..._backend.cpu.jit import kernel, vector


def balls(
    off: Csr, starts: Array, seeds: Array, hops: int, budget: int
) -> tuple[Array, Array, Csr]:
    """The disjoint union of the subgraphs within so many hops of each column's seeds.

    Column k's seeds are `seeds[starts[k]:starts[k + 1]]`, and they come first in its ball. Columns
    are taken until the union has `budget` nodes and entries. Returns where each ball starts, the
    original node at each place, and the union.
    """
    n, most_entries = len(off.indptr) - 1, budget + len(off.data)
    place = np.zeros(n, np.int32)  # counts from 1, so that untouched pages are never cleared
    bounds, nodes = np.zeros(len(starts), np.int64), np.empty(budget + n, np.int64)
    rows = np.zeros(budget + n + 1, np.int64)
    columns, values = np.empty(most_entries, np.int32), np.empty(most_entries)
    taken = _grow(*off, starts, seeds, hops, budget, place, bounds, nodes, rows, columns, values)
    size = bounds[taken]
    union = Csr(rows[: size + 1], columns[: rows[size]], values[: rows[size]])
    return bounds[: taken + 1], nodes[:size], union


@kernel(
    vector(int64), vector(int32), vector(float64), vector(int64), vector(int64), int64, int64,
    int32[::1], int64[::1], int64[::1], int64[::1], int32[::1], float64[::1],
)  # fmt: skip
def _grow(
    indptr: Any, indices: Any, data: Any, starts: Any, seeds: Any, hops: int, budget: int,
    place: Any, bounds: Any, nodes: Any, rows: Any, columns: Any, values: Any,
) -> int:  # fmt: skip
    """Fill in the union by breadth-first searches, and give how many columns it took."""
    taken = tail = entries = 0
    while taken < len(starts) - 1 and tail + entries < budget:
        first = head = tail
        for seed in seeds[starts[taken] : starts[taken + 1]]:
            nodes[tail], place[seed] = seed, tail + 1
            tail += 1
        for hop in range(hops + 1):
            front = tail
            while head < front:
                for p in range(indptr[nodes[head]], indptr[nodes[head] + 1]):
                    other = indices[p]
                    if place[other] <= first and hop < hops:
                        nodes[tail], place[other] = other, tail + 1
                        tail += 1
                    if place[other] > first:
                        columns[entries], values[entries] = place[other] - 1, data[p]
                        entries += 1
                head += 1
                rows[head] = entries
        taken += 1
        bounds[taken] = tail
    return taken
