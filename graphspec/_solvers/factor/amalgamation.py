"""Joining groups of an elimination tree whose columns have nearly the same rows.

A tall panel of one column is read and written for a single product in each entry. A few stored
zeros make it part of a wide one, which is many times quicker (Ashcraft and Grimes, 1989).
"""

from typing import Any

import numpy as np
from numba import float64, int64, uint32

from ..._backend.cpu.jit import kernel, vector
from .tree import Tree

PADDING = 1 / 32  # of its rows: a group takes so many zeros in each column to join its parent


def amalgamated(tree: Tree) -> Tree:
    """A group that joins its parent moves up to just before it."""
    count = len(tree.sizes)
    sizes, heights = tree.sizes.copy(), tree.heights.copy()
    heads, depths = np.arange(count + 1, dtype=np.uint32), np.zeros(count, np.int64)
    _join(tree.parents, PADDING, sizes, heights, heads, depths)

    is_kept = heads[:-1] == np.arange(count)
    ends = np.cumsum(sizes * is_kept)[heads[:-1]] - depths
    moves = ends - np.cumsum(tree.sizes)
    order = np.empty_like(tree.order)
    order[np.arange(len(order)) + np.repeat(moves, tree.sizes)] = tree.order

    numbers = np.append(0, np.cumsum(is_kept)).astype(np.uint32)
    parents = numbers[heads[tree.parents[is_kept]]]
    return Tree(order, sizes[is_kept], heights[is_kept], parents)


@kernel(vector(uint32), float64, int64[::1], int64[::1], uint32[::1], int64[::1])
def _join(parents: Any, padding: float, sizes: Any, heights: Any, heads: Any, depths: Any) -> None:
    """A group's *head* is the highest that it has joined, and its *depth* the columns after it."""
    count = len(parents)
    for group in range(count):
        parent = parents[group]
        if parent == count:
            continue
        zeros = sizes[group] + heights[parent] - heights[group]
        if zeros <= padding * (heights[group] - sizes[group]):
            heads[group], depths[group] = parent, sizes[parent]
            sizes[parent] += sizes[group]
            heights[parent] += sizes[group]
    for group in range(count - 1, -1, -1):
        if heads[group] != group:
            depths[group] += depths[heads[group]]
            heads[group] = heads[heads[group]]
