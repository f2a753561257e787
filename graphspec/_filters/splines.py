"""Splines through Chebyshev series."""

import functools
from typing import Any

import numpy as np

from .._backend import Floats
from .._errors import integer
from .._splines import FEWEST_WEIGHTS, Spline
from .sampling import sample
from .series import Interval, Samples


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


def with_width(bounds: Interval) -> Interval:
    low, high = bounds
    return low, high if high > low else low + max(2.0, abs(low))


def spline_start(n_weights: int, domain: Interval, start: Any) -> Floats:
    """The first weights of a spline that is to be learned: near a response, or else 1."""
    weights = np.ones(integer("n_weights", n_weights, FEWEST_WEIGHTS))
    if start is None:
        return weights
    points = np.linspace(*domain, 20 * n_weights)
    values = sample(start, points)
    weights[:] = np.linalg.lstsq(Spline(weights, domain).basis(points), values)[0]
    return weights
