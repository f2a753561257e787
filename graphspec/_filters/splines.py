"""Splines through Chebyshev series, and learning one from examples."""

import functools
from typing import Any

import numpy as np

from .._backend import Floats, namespace
from .._errors import integer, real
from .._operators.core import Operator, require_operator
from .._operators.signals import read_signal, require_finite_signal
from .._splines import FEWEST_WEIGHTS, Spline
from .chebyshev import ChebyshevFilter
from .series import Interval, Samples

BANK_BYTES = 1 << 28  # columns are filtered in groups whose bands take about this much


def basis_functions(n_weights: int, domain: Interval) -> list[Spline]:
    return [Spline(row, domain) for row in np.eye(integer("n_weights", n_weights, FEWEST_WEIGHTS))]


@functools.lru_cache(maxsize=32)
def spline_series(n_weights: int, domain: Interval, interval: Interval, degree: int) -> Floats:
    """The matrix of shape (degree + 1, n_weights) that takes weights to Chebyshev coefficients."""
    series = [
        Samples(g, interval, degree).truncated(degree) for g in basis_functions(n_weights, domain)
    ]
    matrix = np.stack([each.coefficients for each in series], axis=1)
    matrix.flags.writeable = False
    return matrix


def fit_spline(
    L: Operator,
    x: Any,
    y: Any,
    n_weights: int = 16,
    *,
    domain: Interval | None = None,
    smoothness: float = 0.0,
    tol: float = 1e-6,
) -> Spline:
    """The spline response g for which g(L) x is nearest to y, by least squares.

    Weights that the examples do not determine, as where no eigenvalue falls between two knots,
    are interpolated from the others.

    Parameters
    ----------
    L : Operator, shape (n, n)
    x, y : arrays of the same shape (n, ...)
        Example inputs and outputs.
    n_weights : int
        At least 4.
    domain : (float, float), optional
        The default is ``L.bounds``.
    smoothness : float
        Minimise ‖g(L) x − y‖² / ‖x‖² plus this times the sum of the weights' squared second
        differences.
    tol : float
        For the Chebyshev filters that apply the spline's basis functions.

    Returns
    -------
    Spline
        A response, with `weights` of shape (n_weights,).
    """
    nodes = require_operator(L).shape[:1]
    x, y = read_signal(x, nodes), read_signal(y, nodes)
    if x.shape != y.shape or namespace(x) is not namespace(y):
        raise ValueError(f"x and y need the same shape and device, not {x.shape} and {y.shape}")
    smoothness = real("smoothness", smoothness, 0)
    if domain is None:
        low, high = L.bounds
        domain = low, high if high > low else low + max(1.0, abs(low))
    bank = basis_functions(n_weights, domain)
    with L._matrix.backend.active():
        sizes = [require_finite_signal(L._matrix.backend, signal) for signal in (x, y)]
        if sizes[0] == 0:
            raise ValueError("x is all zeros, so it says nothing about the response")
        gram = _gram(ChebyshevFilter(bank, L, tol=tol), L, x, y, sizes[0], sizes[1] or 1.0)
    weights = _least_squares(gram, x.size, smoothness, tol)
    return Spline(weights * (sizes[1] / sizes[0]), domain)


def _gram(W: ChebyshevFilter, L: Operator, x: Any, y: Any, x_size: float, y_size: float) -> Floats:
    """Inner products among the bands of x, and y last, with both scaled to about 1."""
    xp, count = namespace(x), len(W.coefficients)
    x, y = x.reshape(len(x), -1), y.reshape(len(y), -1)
    group, gram = max(1, BANK_BYTES // (8 * len(x) * count)), np.zeros((count + 1, count + 1))
    for start in range(0, x.shape[1], group):
        part, target = (
            signal[:, start : start + group].astype(np.result_type(signal.dtype, np.float64)) / size
            for signal, size in ((x, x_size), (y, y_size))
        )
        rows = xp.concatenate([W @ part, target[None]]).reshape(count + 1, -1)
        gram += L._matrix.backend.to_host((rows.conj() @ rows.T).real)
    return gram


def _least_squares(gram: Floats, samples: int, smoothness: float, tol: float) -> Floats:
    gram = gram / gram[:-1, :-1].sum()  # ‖x‖², since the basis functions sum to 1
    normal, right, energy = gram[:-1, :-1], gram[:-1, -1], gram[-1, -1]
    slopes, bends = (np.diff(np.eye(len(right)), order, axis=0) for order in (1, 2))
    strengths, directions = np.linalg.eigh(normal + smoothness * bends.T @ bends)

    # A direction is determined if it stands above the filters' error, and if the noise leaves it
    # less uncertain than the response's typical size or than a fifth of its own.
    seen = strengths > max(100 * tol**2, 1e-14 * strengths[-1])
    strengths = np.where(seen, strengths, 1.0)
    amounts = seen * (right @ directions) / strengths
    noise = max(0.0, energy - amounts**2 @ strengths) / max(1, samples - seen.sum())
    determined = seen & (noise / strengths <= np.maximum(energy, amounts**2 / 25))
    weights, free = directions @ (amounts * determined), directions[:, ~determined]
    filled: Floats = (
        weights - free @ np.linalg.lstsq(slopes @ free, slopes @ weights, rcond=1e-9)[0]
    )
    return filled
