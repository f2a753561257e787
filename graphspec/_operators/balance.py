"""Which components of a signed or directed graph have a null vector.

Each edge turns a signal by a whole number of steps. A component is *balanced* if every cycle in it
makes whole turns. Its nodes then have angles that agree along every edge.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order, connected_components

from .._backend import HOST, Array, Csr, Floats, as_scipy


def balance(pattern: Csr, steps: Array, step: float) -> tuple[Floats, Array]:
    """Each node's angle in turns, and whether its component is balanced. Others get the angle 0.

    `steps` holds −1, 0 or 1 for each entry, from its column to its row. `step` is in turns.
    """
    n = len(pattern.indptr) - 1
    graph = as_scipy(pattern._replace(data=steps + 2.0))  # shifted, as a zero would be no edge
    count, labels = connected_components(graph, directed=False)
    roots = np.empty(count, np.int64)
    roots[labels] = np.arange(n)
    # One more node joins the components, so that one search finds a tree in each.
    hooks = sp.csr_array((np.ones(count), (np.zeros_like(roots), roots)), shape=(1, n + 1))
    joined = sp.vstack([as_scipy(pattern._replace(data=graph.data), n + 1), hooks], "csr")
    parents = np.append(breadth_first_order(joined, n)[1][:n], n)

    # A node's height is the sum of the steps from its root, found by pointer jumping.
    heights = np.zeros(n + 1)
    children = np.flatnonzero(parents < n)
    if len(children):
        heights[children] = graph[children, parents[children]] - 2
    while (parents < n).any():
        heights = heights + heights[parents]
        parents = parents[parents]

    # Each edge closes a cycle with the tree, and those cycles generate all others.
    rows = HOST.rows(pattern)
    turns = step * (steps + heights[pattern.indices] - heights[rows])
    is_whole = np.abs(turns - np.round(turns)) <= 1e-15 * np.abs(turns)
    frustrated_edges = np.bincount(labels[rows[~is_whole]], minlength=count)
    balanced = (frustrated_edges == 0)[labels]
    return np.where(balanced, step * heights[:n] % 1, 0), balanced
