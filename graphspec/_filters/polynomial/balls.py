"""The part of a graph that each column of a sparse signal can reach."""

from typing import Any

import numpy as np
from numba import float64, int32, int64

from ..._backend.cpu.jit import kernel, vector

_PATTERN = vector(int64), vector(int32)


@kernel(*_PATTERN, vector(float64), vector(int64), vector(int64), int64, int64)
def balls(
    indptr: Any, indices: Any, data: Any, starts: Any, seeds: Any, hops: int, budget: int
) -> Any:
    """The disjoint union of the subgraphs within so many hops of each column's seeds.

    Column k's seeds are `seeds[starts[k]:starts[k + 1]]`, and they come first in its ball. Columns
    are taken until the union has `budget` nodes and entries. Returns where each ball starts, the
    original node at each place, and the union's three arrays.
    """
    n = len(indptr) - 1
    place = np.zeros(n, np.int32)  # counts from 1, so that untouched pages are never cleared
    bounds, nodes = np.zeros(len(starts), np.int64), np.empty(budget + n, np.int64)
    rows = np.zeros(budget + n + 1, np.int64)
    columns, values = np.empty(budget + len(data), np.int32), np.empty(budget + len(data))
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
    return bounds[: taken + 1], nodes[:tail], rows[: tail + 1], columns[:entries], values[:entries]
