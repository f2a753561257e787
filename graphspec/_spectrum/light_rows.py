"""Eigenvectors of the random-walk Laplacian that are right on its lightest nodes too.

They are the normalized Laplacian's divided by √degree, which turns a solver's noise into 10³⁰ on an
outlier. So such entries are solved for again, from their neighbours'.
"""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import norm
from scipy.sparse.linalg import splu

from .._backend import Array, Floats, from_gpu
from .._operators.coordinates import PLAIN
from .._operators.core import Operator

LIGHT = 1e-2  # a node is light if it magnifies the noise in a vector by more than 1 / this
MOST_ROUNDS = 60


def unscale(
    L: Operator, values: Floats, vectors: Floats, noise: Floats, tol: float
) -> tuple[Array, ...]:
    """From the symmetric matrix's vectors and residuals: the user's vectors, each one's
    ‖Lv − λv‖ / ‖v‖, and the error that each brings to a projection, relative to the signal."""
    factors, unit = from_gpu(L.coordinates.after), L.matrix.largest_entry or 1.0
    if L.comm.is_distributed:
        return _divided(L, values, vectors, noise)
    matrix = L.matrix.to_scipy()
    matrix.data = matrix.data / factors.repeat(np.diff(matrix.indptr)) * factors[matrix.indices]
    matrix, values, noise = matrix / unit, values / unit, noise / unit
    unscaled, (residuals, doubts) = vectors / factors[:, None], np.empty((2, len(values)))
    for k, value in enumerate(values):
        u, shift = unscaled[:, k].copy(), tol / 50
        for _ in range(MOST_ROUNDS):
            size = norm(u)
            residual = norm(matrix @ (u / size) - value * (u / size))
            light = np.flatnonzero(factors * size < LIGHT)
            if residual <= tol / 10 or not len(light):
                break
            # A step of inverse iteration on those rows. The shift keeps what belongs to λ itself.
            rows, old = matrix[light], u[light]
            u[light] = 0
            system = rows[:, light] - (value - shift) * sp.eye_array(len(light))
            u[light] = splu(sp.csc_array(system)).solve(shift * old - rows @ u)
        moved = norm(factors * u - vectors[:, k])
        unscaled[:, k], residuals[k] = u / L.coordinates.size, unit * residual
        doubts[k] = size * (noise[k] + moved + 1e-15)
    return unscaled, residuals, doubts


def _divided(L: Operator, values: Floats, vectors: Floats, noise: Floats) -> tuple[Array, ...]:
    """With no repair, which needs a factor. The residuals show whether that was enough."""
    factors = from_gpu(L.coordinates.after)[:, None]
    misses = (L.seen_through(PLAIN) @ vectors - vectors * values) / factors
    size, residual = (
        np.sqrt(L.comm.sum((part**2).sum(axis=0))) for part in (vectors / factors, misses)
    )
    doubts = size * (noise / (L.matrix.largest_entry or 1.0) + 1e-15)
    return vectors / factors / L.coordinates.size, residual / size, doubts
