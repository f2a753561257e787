"""Graphs from points, and regular graphs."""

import math
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Floats, from_gpu
from .._errors import integer, one_of, positive
from ._search import distances, nearest_others, pairs_within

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

    Notes
    -----
    Ties are broken the same way on every call. Where dozens of neighbours are equally far to 13
    digits, they count as tied.
    """
    one_of("symmetrize", symmetrize, ("max", "mean"))
    points, unit = _read_points(points)
    n = len(points)
    if integer("k", k, 1) >= n:
        raise ValueError(f"k={k} needs more than {k} points, and there are {n}")
    first, second = np.repeat(np.arange(n), k), nearest_others(points, k).ravel()
    A = _weighted(n, first, second, distances(points, first, second), sigma, unit)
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

    Notes
    -----
    Where dozens of a point's neighbours are r away to 13 digits, they may count as within r.
    """
    points, unit = _read_points(points)
    A = _weighted(len(points), *pairs_within(points, positive("r", r) / unit), sigma, unit)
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
    scaled = given.astype(np.float64, order="C")
    unit = 2.0 ** (math.frexp(np.abs(scaled).max())[1] - 1)
    scaled /= unit
    return scaled, unit


def _weighted(
    n: int, first: Array, second: Array, lengths: Floats, sigma: float | None, unit: float
) -> sp.csr_array:
    if sigma is not None:
        width = positive("sigma", sigma) / unit
    else:
        width = float(lengths.sum() / np.count_nonzero(lengths)) if lengths.any() else 1.0
    weights = np.maximum(np.exp(-(np.minimum(lengths / width, 99) ** 2)), _LEAST_WEIGHT)
    ends = first.astype(np.int32), second.astype(np.int32)
    return sp.csr_array((weights, ends), shape=(n, n))
