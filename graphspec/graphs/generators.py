"""Graphs from points, and regular graphs."""

import math
from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.spatial import KDTree

from .._backend import Array, Floats, from_gpu, get_num_threads
from .._errors import integer, one_of, positive

TREE_DIMENSIONS = 12  # above this a tree visits most points anyway, and dense products are faster
_DISTANCES_AT_ONCE = 1 << 22
# Weights are kept above this, so that an outlier keeps its edges and its normalized row.
_LEAST_WEIGHT = 1e-100


def knn(
    points: Any, k: int = 10, *, sigma: float | None = None, symmetrize: str = "max"
) -> sp.csr_array:
    """Join each point to its k nearest others, with weights exp(−d² / σ²).

    Parameters
    ----------
    points : array, shape (n, dimensions)
        Duplicates are joined with weight 1, and no point is joined to itself.
    k : int
    sigma : float, optional
        The default is the mean length of the edges that have a length.
    symmetrize : {"max", "mean"}
        "max" keeps an edge that either end chose; "mean" halves it unless both did.

    Returns
    -------
    csr_array, shape (n, n)
    """
    one_of("symmetrize", symmetrize, ("max", "mean"))
    points, unit = _read_points(points)
    n = len(points)
    if integer("k", k, 1) >= n:
        raise ValueError(f"k={k} needs more than {k} points, and there are {n}")
    # Trees slow to a crawl on many equal points, and no point needs more than k + 1 of them.
    _, group, counts = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    by_group = np.argsort(group.ravel(), kind="stable")
    kept = np.sort(by_group[np.arange(n) - np.repeat(np.cumsum(counts) - counts, counts) <= k])
    if points.shape[1] <= TREE_DIMENSIONS:
        nearest = KDTree(points[kept]).query(points, k + 1, workers=get_num_threads())[1]
    else:
        nearest = np.concatenate(
            [_nearest(*part, points[kept], k + 1) for part in _estimates(points, points[kept])]
        )
    nearest = kept[nearest]
    # A point need not be first among its duplicates, nor be listed at all.
    own = nearest == np.arange(n)[:, None]
    own[:, -1] |= ~own.any(axis=1)
    A = _weighted(points, np.repeat(np.arange(n), k), nearest[~own], sigma, unit)
    return A.maximum(A.T) if symmetrize == "max" else (A + A.T) / 2


def radius(points: Any, r: float, *, sigma: float | None = None) -> sp.csr_array:
    """Join points that are at most r apart, with weights exp(−d² / σ²).

    Parameters
    ----------
    points : array, shape (n, dimensions)
    r : float
    sigma : float, optional
        As in `knn`.

    Returns
    -------
    csr_array, shape (n, n)
    """
    points, unit = _read_points(points)
    r = positive("r", r) / unit
    if points.shape[1] <= TREE_DIMENSIONS:
        first, second = KDTree(points).query_pairs(r, output_type="ndarray").T
    else:
        near = [
            sp.coo_array(squares <= r * r + slack)
            for _, squares, slack in _estimates(points, points)
        ]
        first, second = sp.triu(sp.vstack(near), 1).coords
        close = _distances(points, points, first, second) <= r
        first, second = first[close], second[close]
    A = _weighted(points, first, second, sigma, unit)
    return A + A.T


def path(n: int) -> sp.csr_array:
    """The path on n nodes, with unit weights, as a CSR array of shape (n, n)."""
    half = sp.eye_array(integer("n", n, 1), k=1, format="csr")
    return half + half.T


def ring(n: int) -> sp.csr_array:
    """The cycle on n ≥ 3 nodes, with unit weights, as a CSR array of shape (n, n)."""
    return path(integer("n", n, 3)) + sp.eye_array(n, k=n - 1) + sp.eye_array(n, k=1 - n)


def grid(*sides: int, periodic: bool = False) -> sp.csr_array:
    """A grid with unit weights, numbered as ``image.ravel()`` numbers pixels.

    Parameters
    ----------
    *sides : int
        One for each dimension, as in ``grid(rows, columns)``. Give at least two.
    periodic : bool
        Wrap around, to make a torus.

    Returns
    -------
    csr_array, shape (n, n), where n is the product of the sides
    """
    if len(sides) < 2:
        raise ValueError("give a side for each dimension, as in grid(30, 30); a line is path(n)")
    lines = map(ring if periodic else path, sides)
    return sp.csr_array(reduce(lambda A, line: sp.kronsum(line, A, "csr"), lines))


def _read_points(points: Any) -> tuple[Floats, float]:
    """The points in units of a power of two, so that squares neither overflow nor vanish."""
    given = np.asarray(from_gpu(points))
    if given.dtype.kind not in "biuf" or np.ma.is_masked(points):
        raise TypeError("points must be a dense array of real numbers")
    if given.ndim != 2 or given.size == 0:
        raise ValueError(f"points must have shape (n, dimensions), not {given.shape}")
    if not (finite := np.isfinite(given).all(axis=1)).all():
        raise ValueError(f"point {finite.argmin()} is not finite; remove it or fill it in")
    scaled = given.astype(np.float64)
    unit = 2.0 ** (math.frexp(np.abs(scaled).max())[1] - 1)
    scaled /= unit
    return scaled, unit


def _estimates(points: Floats, others: Floats) -> Iterator[tuple[Floats, Floats, Floats]]:
    """Runs of points, their squared distances by a dense product, and a bound on its rounding."""
    centre = np.median(others[:: 1 + len(others) // 1000], axis=0)
    others = others - centre
    norms, size = (others**2).sum(axis=1), max(1, _DISTANCES_AT_ONCE // len(others))
    for start in range(0, len(points), size):
        part = points[start : start + size] - centre
        own = (part**2).sum(axis=1, keepdims=True)
        squares = own + norms - 2 * part @ others.T
        yield points[start : start + size], squares, 1e-15 * (points.shape[1] + 4) * (own + norms)


def _nearest(part: Floats, squares: Floats, slack: Floats, others: Floats, count: int) -> Array:
    """Exact distances decide among all that rounding leaves in the running."""
    farthest = np.partition(squares + slack, count - 1)[:, count - 1 : count]
    rows, columns = np.nonzero(squares - slack <= farthest)
    ranked = columns[np.lexsort((_distances(part, others, rows, columns), rows))]
    return ranked[np.searchsorted(rows, np.arange(len(part)))[:, None] + np.arange(count)]


def _distances(points: Floats, others: Floats, first: Array, second: Array) -> Floats:
    parts = 1 + len(first) * points.shape[1] // _DISTANCES_AT_ONCE
    pairs = zip(np.array_split(first, parts), np.array_split(second, parts))
    return np.concatenate([np.linalg.norm(points[i] - others[j], axis=1) for i, j in pairs])


def _weighted(
    points: Floats, first: Array, second: Array, sigma: float | None, unit: float
) -> sp.csr_array:
    lengths = _distances(points, points, first, second)
    if sigma is not None:
        width = positive("sigma", sigma) / unit
    else:
        width = float(lengths.sum() / np.count_nonzero(lengths)) if lengths.any() else 1.0
    weights = np.maximum(np.exp(-(np.minimum(lengths / width, 99) ** 2)), _LEAST_WEIGHT)
    ends = first.astype(np.int32), second.astype(np.int32)
    return sp.csr_array((weights, ends), shape=(len(points), len(points)))
