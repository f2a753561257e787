"""Positions for the nodes of a graph that has none."""

from __future__ import annotations

import numpy as np
from scipy.sparse.csgraph import connected_components

from .._backend import Array, Floats
from .._errors import one_of
from .._operators import laplacian
from .._spectrum import eigenbasis
from .._types import GraphLike
from ._shared import edges_of

_LAID_OUT_COMPONENTS = 30  # smaller ones are too small to see, and stay circles
_EVENNESS = 0.7  # the share of a coordinate that comes from its rank


def layout(A: GraphLike, dimensions: int = 2, *, symmetrize: str | None = None) -> np.ndarray:
    """Coordinates from the lowest eigenvectors, with the components side by side.

    Eigenvectors crowd most nodes together, so each is moved towards its ranks.

    Parameters
    ----------
    A : sparse or dense array, shape (n, n)
        The graph's adjacency matrix: entry (i, j) is the weight of the edge between i and j.
    dimensions : {2, 3}
        How many coordinates each node gets.
    symmetrize : optional
        How to combine the two directions of an edge, as in `laplacian`.

    Returns
    -------
    ndarray, shape (n, dimensions)
        The positions, for `signal`.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.plot.layout(gs.graphs.ring(20)).shape
    (20, 2)
    """
    one_of("dimensions", str(dimensions), ("2", "3"))
    graph = edges_of(A, symmetrize)
    labels = connected_components(graph)[1]
    sizes = np.bincount(labels)
    members = np.argsort(labels, kind="stable")
    starts = np.cumsum(sizes) - sizes
    by_size = np.argsort(-sizes, kind="stable")

    # Each component starts as a circle in the unit square, and the largest get their eigenvectors.
    coords = np.full((len(labels), dimensions), 0.5)
    angles = 2 * np.pi * (np.argsort(members) - starts[labels]) / sizes[labels]
    radii = np.where(sizes[labels, None] > 1, 0.4, 0.0)
    coords[:, :2] += radii * np.c_[np.cos(angles), np.sin(angles)]
    for component in by_size[:_LAID_OUT_COMPONENTS]:
        nodes = members[starts[component] :][: sizes[component]]
        if len(nodes) > dimensions + 1:
            coords[nodes] = _eigenmap(graph[nodes][:, nodes], dimensions)

    corners = _shelved(np.sqrt(sizes) * 1.1 + 1, by_size, dimensions)
    placed: Floats = corners[labels] + coords * np.sqrt(sizes)[labels, None]
    return placed


def _eigenmap(graph: GraphLike, dimensions: int) -> Array:
    """A connected graph's nodes in the unit square or cube."""
    L = laplacian(graph, "random_walk")
    vectors = eigenbasis(L, dimensions + 1, tol=1e-5).vectors[:, 1:]
    vectors = (vectors - vectors.min(axis=0)) / np.ptp(vectors, axis=0)
    ranks = np.stack([np.searchsorted(np.sort(v), v) for v in vectors.round(9).T], axis=1)
    low, high = np.quantile(vectors, [0.005, 0.995], axis=0, method="nearest")
    vectors = ((vectors - low) / np.maximum(high - low, 1e-9)).clip(0, 1)  # a few stray far
    return _EVENNESS * ranks / len(vectors) + (1 - _EVENNESS) * vectors


def _shelved(sides: Floats, order: Array, dimensions: int) -> Floats:
    """The corners of squares that are packed in rows, in this order, into about a square."""
    corners = np.zeros((len(sides), dimensions))
    width = max(sides.max(), np.sqrt((sides**2).sum()))
    left = top = height = 0.0
    for square in order.tolist():
        if left + sides[square] > width:
            top += height
            left = height = 0.0
        corners[square, :2] = left, top
        left += sides[square]
        height = max(height, sides[square])
    return corners
