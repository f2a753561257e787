"""Which components of a signed or directed graph have a null vector.

Each edge turns a signal by a whole number of steps. A component is *balanced* if every cycle in it
makes whole turns. Its nodes then have angles that agree along every edge.
"""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import breadth_first_order, connected_components

from .._backend import Array, Csr, Floats, as_scipy


def balance(pattern: Csr, steps: Array, step: float) -> tuple[Floats, Array]:
    """Each node's angle in turns, and whether its component is balanced. Others get the angle 0.

    `steps` holds the integer −1, 0 or 1 for each entry of a symmetric pattern, from its column to
    its row. `step` is in turns.
    """
    n = len(pattern.indptr) - 1
    row_lengths = np.diff(pattern.indptr)
    parents = _spanning_forest(as_scipy(pattern))

    # A node's height is the sum of the steps from its root, found by pointer jumping.
    is_child = parents >= 0
    heights = np.zeros(n, np.int32)
    heights[is_child] = steps[pattern.indices == parents.repeat(row_lengths)]
    roots = np.where(is_child, parents, np.arange(n))
    while is_child[roots].any():
        heights += heights[roots]
        roots = roots[roots]

    # Each edge closes a cycle with the forest, and those cycles generate all others.
    windings = np.abs(heights.take(pattern.indices) - heights.repeat(row_lengths) + steps)
    turns = step * np.arange(windings.max(initial=0) + 1)
    is_fractional = np.abs(turns - np.round(turns)) > 1e-15 * np.abs(turns)
    filled = np.flatnonzero(row_lengths)  # `reduceat` would misread an empty row
    is_frustrated = np.logical_or.reduceat(is_fractional.take(windings), pattern.indptr[filled])
    balanced = np.ones(n, bool)
    balanced[roots[filled[is_frustrated]]] = False
    balanced = balanced[roots]
    return np.where(balanced, step * heights % 1, 0), balanced


def _spanning_forest(graph: sp.csr_array) -> Array:
    """Each node's parent in a tree of its component. A root's is negative."""
    # Labelling components takes longer than a search, and one of them usually holds most nodes.
    row_lengths = np.diff(graph.indptr)
    reached, parents = breadth_first_order(graph, row_lengths.argmax())
    is_left = row_lengths > 0
    is_left[reached] = False
    left = np.flatnonzero(is_left)
    if len(left):
        among_left = _search_every_component(graph[left][:, left])
        parents[left] = np.append(left, -1)[among_left]
    return parents


def _search_every_component(graph: sp.csr_array) -> Array:
    """Each node's parent. A root's is one more node, which joins them so that one search does."""
    n = graph.shape[0]
    # For a symmetric pattern strong components are the same, and need no transpose.
    count, labels = connected_components(graph, connection="strong")
    roots = np.empty(count, np.int32)
    roots[labels] = np.arange(n)
    indices = np.concatenate([graph.indices, roots])
    joined = Csr(np.append(graph.indptr, len(indices)), indices, np.ones(len(indices)))
    return breadth_first_order(as_scipy(joined), n)[1][:n]
