"""Graphs from points."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._backend import Array, Floats
from .._backend.exchange import to_host
from .._errors import integer, one_of, positive, real
from .._operators.named import numbers_of
from ._search import distances, nearest_others, pairs_within

# Weights are kept above this, so that an outlier keeps its edges and its normalized row.
_LEAST_WEIGHT = 1e-100
MOST_DENSE_NUMBERS = 250_000_000


def knn(
    points: ArrayLike,
    k: int = 10,
    *,
    sigma: float | str | None = None,
    metric: str = "euclidean",
    alpha: float = 0.0,
    symmetrize: str = "max",
    approximate: bool = False,
) -> sp.csr_array:
    """Join each point to its k nearest others, with weights exp(−d² / σ²).

    Parameters
    ----------
    points : array, table or sparse matrix, shape (n, dimensions)
        Duplicates are joined with weight 1, and no point is joined to itself. Sparse rows are
        searched as dense ones, up to 250 million numbers.
    k : int
        How many neighbours each point chooses.
    sigma : float or "adaptive", optional
        The default is the mean distance from a point to each neighbour that it chose, leaving out
        distances of 0. With "adaptive" each point has its own σ, the distance to its k-th
        neighbour, and σ² is the product of the two ends'.
    metric : {"euclidean", "cosine"}
        The cosine distance is 1 minus the cosine of the angle between two points.
    alpha : float from 0 to 1
        Each weight is divided by this power of both ends' densities, which are 1 plus their
        degrees. Diffusion maps use 1 to lessen the effect of uneven sampling.
    symmetrize : {"max", "mean"}
        "max" keeps an edge that either end chose; "mean" halves it unless both did.
    approximate : bool
        Search with Faiss, from the ``approximate`` extra. It misses some neighbours, and can differ
        from call to call. It pays from several hundred thousand points in many dimensions.

    Returns
    -------
    csr_array, shape (n, n)
        The symmetric adjacency matrix.

    Notes
    -----
    Ties are broken the same way on every call. Where dozens of neighbours are equally far to 13
    digits, they count as tied.

    References
    ----------
    Zelnik-Manor and Perona (2004). Self-tuning spectral clustering. NeurIPS 17.

    Coifman and Lafon (2006). Diffusion maps. Applied and Computational Harmonic Analysis 21, 5–30.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.graphs.knn([[0], [1], [3]], k=1, sigma=1).toarray().round(3)
    array([[0.   , 0.368, 0.   ],
           [0.368, 0.   , 0.018],
           [0.   , 0.018, 0.   ]])
    """
    one_of("metric", metric, ("euclidean", "cosine"))
    sigma, alpha = _read_weighting(sigma, alpha, symmetrize)
    points, unit = _read_points(points)
    n, k = len(points), integer("k", k, 1)
    if k >= n:
        raise ValueError(f"k={k} needs more than {k} points, and there are {n}")
    if metric == "cosine":
        points = _directions(points)
    first = np.repeat(np.arange(n, dtype=np.int32), k)
    second = np.sort(nearest_others(points, k, approximate)).ravel()  # quicker than SciPy's sort
    lengths = distances(points, first, second)
    if metric == "cosine":  # 1 − cos θ = |x − y|² / 2 for unit vectors, with no cancellation
        lengths = np.where(lengths > 1e-15, lengths**2 / 2, 0)
        unit = 1.0
    return _joined(_weighted(n, first, second, lengths, sigma, unit), alpha, symmetrize)


def from_neighbours(
    indices: ArrayLike,
    distances: ArrayLike,
    *,
    sigma: float | str | None = None,
    alpha: float = 0.0,
    symmetrize: str = "max",
) -> sp.csr_array:
    """The graph of `knn`, from neighbours that another library found.

    Parameters
    ----------
    indices : array of int, shape (n, k)
        Each point's neighbours. The point itself is ignored, and so is a missing neighbour: one
        with the index −1 or an infinite distance.
    distances : array, shape (n, k)
        How far each is. Some libraries give squares, whose roots you must take first.
    sigma, alpha, symmetrize : optional
        How distances become weights, as in `knn`.

    Returns
    -------
    csr_array, shape (n, n)
        The symmetric adjacency matrix.

    Examples
    --------
    >>> from scipy.spatial import KDTree
    >>> import numpy as np
    >>> import graphspec as gs
    >>> points = np.random.default_rng(0).random((50, 2))
    >>> distances, indices = KDTree(points).query(points, 6)
    >>> A = gs.graphs.from_neighbours(indices, distances)
    >>> bool(abs(A - gs.graphs.knn(points, 5)).max() < 1e-12)
    True
    """
    sigma, alpha = _read_weighting(sigma, alpha, symmetrize)
    indices, lengths = np.asarray(to_host(indices)), np.asarray(to_host(distances))
    if indices.dtype.kind not in "iu" or lengths.dtype.kind not in "iuf":
        raise TypeError("indices must be integers and distances real numbers, in that order")
    if indices.ndim != 2 or indices.shape != lengths.shape or not indices.size:
        raise ValueError(
            f"indices and distances need one shape (n, k), not {indices.shape} and {lengths.shape}"
        )
    n = len(indices)
    first = np.indices(indices.shape)[0]
    kept = (indices != -1) & (lengths != np.inf) & (indices != first)
    # A cosine distance of 0 often comes out a little below it.
    wrong = kept & ~((indices >= 0) & (indices < n) & (lengths > -1e-6))
    if wrong.any():
        i, j = np.unravel_index(wrong.argmax(), wrong.shape)
        raise ValueError(
            f"point {i} has the neighbour {indices[i, j]} at the distance {lengths[i, j]}; "
            f"neighbours are numbered from 0 to {n - 1}, and distances are 0 or more"
        )
    edges = first[kept], indices[kept], lengths[kept].astype(float, copy=False).clip(0)
    in_order = np.sort(indices, axis=1)
    if ((in_order[:, 1:] == in_order[:, :-1]) & (in_order[:, 1:] != -1)).any():
        # A neighbour that is listed twice counts once.
        once = np.unique(edges[0] * n + edges[1].astype(np.int64), return_index=True)[1]
        edges = edges[0][once], edges[1][once], edges[2][once]
    return _joined(_weighted(n, *edges, sigma, 1.0), alpha, symmetrize)


def radius(points: ArrayLike, r: float, *, sigma: float | None = None) -> sp.csr_array:
    """Join points that are at most r apart, with weights exp(−d² / σ²).

    Parameters
    ----------
    points : array, shape (n, dimensions)
        One row for each point.
    r : float
        The greatest length of an edge.
    sigma : float, optional
        The σ of the weights. The default is the mean length of the edges that have a length.

    Returns
    -------
    csr_array, shape (n, n)
        The symmetric adjacency matrix.

    Notes
    -----
    Where dozens of a point's neighbours are r away to 13 digits, they may count as within r.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.graphs.radius([[0], [1], [3]], r=1.5, sigma=1).toarray().round(3)
    array([[0.   , 0.368, 0.   ],
           [0.368, 0.   , 0.   ],
           [0.   , 0.   , 0.   ]])
    """
    points, unit = _read_points(points)
    sigma = None if sigma is None else positive("sigma", sigma)
    A = _weighted(len(points), *pairs_within(points, positive("r", r) / unit), sigma, unit)
    return A + A.T


def _read_points(points: Any) -> tuple[Floats, float]:
    """The points in units of a power of two, so that squares neither overflow nor vanish."""
    points = to_host(points)
    given = _used_columns(points) if sp.issparse(points) else numbers_of(points)
    if given.dtype.kind not in "biuf":
        raise TypeError("points must be an array or a table of real numbers")
    if given.ndim != 2 or given.size == 0:
        raise ValueError(f"points must have shape (n, dimensions), not {given.shape}")
    finite = np.isfinite(given)
    if not finite.all():
        point = finite.all(axis=1).argmin()
        raise ValueError(f"point {point} is not finite; remove it or fill it in")
    scaled = given.astype(np.float64, order="C")
    unit = 2.0 ** (math.frexp(np.abs(scaled).max())[1] - 1)
    scaled /= unit
    return scaled, unit


def _used_columns(points: Any) -> Array:
    """Sparse rows as dense ones, without the columns of zeros, which add to no distance."""
    points = sp.csr_array(points)
    used = np.union1d(points.indices, [0])
    if points.shape[0] * len(used) > MOST_DENSE_NUMBERS:
        raise ValueError(
            f"sparse points are searched as dense ones, up to {MOST_DENSE_NUMBERS:,} numbers, and "
            f"these are {points.shape[0]:,} × {len(used):,}. Reduce their dimension first, as "
            "scikit-learn's TruncatedSVD does"
        )
    return points[:, used].toarray()


def _directions(points: Floats) -> Floats:
    sizes = np.abs(points).max(axis=1, keepdims=True)
    if not sizes.all():
        raise ValueError(f"point {sizes.argmin()} is all zeros, so it has no angle; remove it")
    points = points / sizes
    directions: Floats = points / np.linalg.norm(points, axis=1, keepdims=True)
    return directions


def _read_weighting(
    sigma: float | str | None, alpha: float, symmetrize: str
) -> tuple[float | str | None, float]:
    one_of("symmetrize", symmetrize, ("max", "mean"))
    if isinstance(sigma, str):
        one_of("sigma, if it is not a number,", sigma, ("adaptive",))
    elif sigma is not None:
        sigma = positive("sigma", sigma)
    return sigma, real("alpha", alpha, 0, 1)


def _joined(A: sp.csr_array, alpha: float, symmetrize: str) -> sp.csr_array:
    A = A.maximum(A.T) if symmetrize == "max" else (A + A.T) / 2
    if alpha:
        # A point counts in its own density, or an outlier's edges would outweigh all others.
        densities = (1 + A.sum(axis=1)) ** alpha
        A.data /= densities[A.indices] * densities.repeat(np.diff(A.indptr))
    return A


def _weighted(
    n: int, first: Array, second: Array, lengths: Floats, sigma: Any, unit: float
) -> sp.csr_array:
    """exp(−(d / σ)²) on each edge. Lengths are in `unit`s, and a number for σ is not."""
    width: Any
    if sigma is None:
        width = float(lengths.sum() / np.count_nonzero(lengths)) if lengths.any() else 1.0
    elif sigma == "adaptive":
        reach = np.zeros(n)
        np.maximum.at(reach, first, lengths)
        # A point among k duplicates has no scale of its own, so it takes the other end's.
        ours, theirs = np.sqrt(reach[first]), np.sqrt(reach[second])
        width = np.where(ours > 0, ours * np.where(theirs > 0, theirs, ours), 1.0)
    else:
        width = sigma / unit
    ratios = np.minimum(lengths / width, 99)  # so that their squares cannot overflow
    weights = np.maximum(np.exp(-(ratios**2)), _LEAST_WEIGHT)
    ends = first.astype(np.int32, copy=False), second.astype(np.int32, copy=False)
    return sp.csr_array((weights, ends), shape=(n, n))
