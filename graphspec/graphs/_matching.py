"""Greedy pairing of nodes, for coarsening. It runs in Python as it is, or compiled."""

from typing import Any

# The kinds of merge, best first.
NEIGHBOURS, THIRD, SIBLINGS, STRANGERS = range(4)


def match(
    indptr: Any, indices: Any, data: Any, degree: Any, order: Any,
    leader: Any, kind: Any, strength: Any, size: Any, waiting: Any,
) -> None:  # fmt: skip
    """For each node, write the node that it would join, the kind of merge, and its strength.

    The rows have no diagonal, and `leader` starts at −1. A node that is joined never joins another.

    The last two arrays are room to work. `size` starts at 1, and holds that of the group that a
    node leads, or 0 if it follows. `waiting` starts at −1, and holds a lone node next to each node,
    and then one for strangers.
    """
    n = len(order)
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
