"""Greedy pairing of nodes, for coarsening."""

from typing import Any

import numpy as np
from numba import float64, int32, int64

from .._backend.cpu.jit import kernel, vector

# The kinds of merge, best first.
NEIGHBOURS, THIRD, SIBLINGS, STRANGERS = range(4)


@kernel(vector(int64), vector(int32), vector(float64), vector(float64), vector(int64))
def match(indptr: Any, indices: Any, data: Any, degree: Any, order: Any) -> Any:
    """For each node: the node that it would join or −1, the kind of merge, and its strength.

    The rows have no diagonal. A node that is joined never joins another.
    """
    n = len(order)
    leader, kind, strength = np.full(n, -1), np.zeros(n, np.int64), np.zeros(n)
    size = np.ones(n, np.int64)  # of the group that a node leads; 0 if it follows
    waiting = np.full(n + 1, -1)  # a lone node next to each node; the last is for strangers
    for stage in range(STRANGERS + 1):
        for node in order:
            if size[node] != 1:
                continue
            best, score = n if stage == STRANGERS else -1, -1.0
            for p in range(indptr[node], indptr[node] if stage == STRANGERS else indptr[node + 1]):
                other = indices[p] if leader[indices[p]] < 0 else leader[indices[p]]
                # The normalized cut's measure (Dhillon, Guan and Kulis), which favours even sizes.
                tie = data[p] / degree[node] + data[p] / degree[indices[p]]
                if tie > score and (stage == SIBLINGS or size[other] == stage + 1):
                    best, score = other, tie
            if best >= 0 and stage >= SIBLINGS:
                sibling = waiting[best]
                waiting[best], best = node if sibling < 0 else -1, sibling
            if best >= 0:
                leader[node], kind[node], strength[node] = best, stage, score
                size[node], size[best] = 0, size[best] + 1
    return leader, kind, strength
