"""The small dense problems of a block solver, in float64 on the host."""

import numpy as np
from scipy.linalg import lapack

from .._backend import Floats
from .._errors import ConvergenceError

UNTHREADED_EIGH = 64  # rows


def small_eigh(matrix: Floats) -> tuple[Floats, Floats]:
    """It reads the lower triangle. SciPy's `eigh` takes longer to check a tiny matrix than this."""
    # The usual driver wakes BLAS's threads even for a tiny matrix, and they then spin beside ours.
    driver = lapack.dsyev if len(matrix) <= UNTHREADED_EIGH else lapack.dsyevd
    values, vectors, failed = driver(np.asarray_chkfinite(matrix), lower=True)
    if failed:
        raise ConvergenceError("LAPACK could not diagonalise a small matrix")
    return values, vectors


def whitening(gram: Floats, removed: Floats) -> tuple[Floats, float]:
    """A matrix that makes a block with this Gram matrix orthonormal, and the condition number.

    Directions lost to rounding come back as amplified noise, which the next round cleans up.
    """
    scale = 1 / np.sqrt(np.maximum(gram.diagonal(), 1e-300))
    sizes, directions = small_eigh(gram * scale * scale[:, None])
    sizes = np.maximum(sizes, 1e-16 * sizes[-1])
    shrunk = 1 + float((removed * scale**2).max())  # a projection that took much left errors
    return scale[:, None] * directions / np.sqrt(sizes), shrunk * sizes[-1] / sizes[0]


def lowest_in_span(gram: Floats, energies: Floats, count: int) -> tuple[Floats, Floats, float]:
    """Ritz values and coefficients from a basis, and how much they can magnify its errors."""
    scale = 1 / np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))
    sizes, directions = small_eigh(gram * scale * scale[:, None])
    keep = sizes > 1e-10 * sizes[-1]
    whiten = scale[:, None] * directions[:, keep] / np.sqrt(sizes[keep])
    values, rotation = small_eigh(whiten.T @ (energies + energies.T) @ whiten / 2)
    mixing = rotation[:, :count].T @ whiten.T
    return values[:count], mixing.T, float((mixing**2 @ gram.diagonal()).max())


def value_errors(values: Floats, residuals: Floats, floors: Floats) -> Floats:
    """How far each Ritz value may be from its eigenvalue, given a floor under each eigenvalue.

    The error is at most the residual. Given a gap above some group of the lowest pairs, it is of
    second order: the group's worst residual squared, over the distance to the far side of the gap.
    """
    worst, errors = np.maximum.accumulate(residuals)[:-1], residuals.copy()
    for start in range(0, len(values) - 1, 256):
        part = slice(start, start + 256)
        distances = np.triu(floors[1:] - values[part, None], start)
        with np.errstate(all="ignore"):
            bounds = np.where(distances > 0, worst * (worst / distances), np.inf)
        errors[part] = np.minimum(residuals[part], bounds.min(axis=1))
    return errors
