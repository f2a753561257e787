"""The span of the lowest eigenvectors of a full affinity matrix, by dense algebra alone.

A kernel has no zeros to exploit, and making a sparse operator of it takes longer than this does.
Clusters depend only on the span, so values that are lost in rounding need not be told apart.
"""

import threading
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

from .._backend import Floats
from .._operators.adjacency import require_moderate

THREAD_POOLS = ThreadpoolController()  # which searches the loaded libraries, so it is made once
_LIMITING = threading.Lock()  # a limit on BLAS is the whole process's, so two must not overlap
SHIFT = 1e-8  # makes the Laplacian definite, and is the least gap that is resolved
TIED = 1e-2  # of the first unwanted value: a smaller gap counts as this one
SPARE = 4  # vectors beyond those wanted
FEWEST_BLOCKS, MOST_BLOCKS = 4, 30
DEGREE_RANGE = 1e16  # beyond it, the rounding of heavy rows swamps the light ones


def lowest_span(A: Floats, count: int, tol: float) -> tuple[Floats, Floats] | None:
    """The lowest values of I − D⁻¹A and D-orthonormal vectors, for a symmetric A without loops.

    The result is None for a graph that needs `eigenbasis`: one that is tiny or disconnected, has
    very uneven degrees, or has more values lost in rounding than are wanted.
    """
    blocks = min(MOST_BLOCKS, len(A) // (2 * (count + SPARE)))
    require_moderate(float(A.max()))
    degrees = A.sum(axis=1)
    is_even = degrees.max() / DEGREE_RANGE < degrees.min()
    if blocks < FEWEST_BLOCKS or not (is_even and A.min() >= 0 and _is_connected(A)):
        return None
    roots = np.sqrt(degrees)[:, None]
    shifted = A / -roots
    shifted /= roots.T
    np.fill_diagonal(shifted, 1 + SHIFT)
    factor = cho_factor(shifted.T, overwrite_a=True, check_finite=False)
    # NumPy and SciPy each have a BLAS, whose threads would spin while the other's work.
    with _LIMITING, THREAD_POOLS.limit(limits=1, user_api="blas"):
        return _davidson(A, roots, factor, count, blocks, tol)


def _davidson(
    A: Floats, roots: Floats, factor: Any, count: int, blocks: int, tol: float
) -> tuple[Floats, Floats] | None:
    """On L = I − D^-1/2 A D^-1/2, given D^1/2 as a column and the Cholesky factor of L + SHIFT."""
    n, width = len(A), count + SPARE
    basis = images = np.empty((n, 0))  # the images are L times the basis
    residuals = np.random.default_rng(0).standard_normal((n, width))
    for _ in range(blocks):
        block = cho_solve(factor, residuals, check_finite=False)
        for _ in range(2):  # twice is enough for orthogonality
            block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
        basis = np.hstack([basis, block])
        images = np.hstack([images, block - A @ (block / roots) / roots])
        values, rotation = np.linalg.eigh(basis.T @ images)
        if values[count] < SHIFT:
            return None
        vectors = basis @ rotation[:, :width]
        residuals = images @ rotation[:, :width] - vectors * values[:width]
        # A residual over its gap to the unwanted values bounds the angle from the true span.
        gaps = np.maximum(values[count] - values[:width], TIED * values[count])
        is_separated = _norms(residuals) <= tol * gaps
        # The random walk's coordinates magnify the light rows.
        is_accurate = _norms(residuals / roots) <= tol * _norms(vectors / roots)
        if (is_separated & is_accurate)[:count].all():
            return values[:count], vectors[:, :count] / roots
    return None


def _norms(block: Floats) -> Floats:
    norms: Floats = np.linalg.norm(block, axis=0)
    return norms


def _is_connected(A: Floats) -> bool:
    is_reached = frontier = np.arange(len(A)) == 0
    while frontier.any() and not is_reached.all():
        frontier = A[frontier].any(axis=0) & ~is_reached
        is_reached = is_reached | frontier
    return bool(is_reached.all())
