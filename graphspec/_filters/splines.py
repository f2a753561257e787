"""Splines through Chebyshev series, in the eigenvalue or in a resolvent."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev

from .._backend import Array, Engine, Floats, Step
from .._errors import integer
from .._operators.core import Operator
from .._splines import FEWEST_WEIGHTS, Spline
from ..responses import Response, power
from .apply import prepare_filter
from .sampling import sample
from .series import Interval, Samples

SOLVE_TOL = 1e-9  # a recurrence magnifies the error of each solve


class Resolvent(Engine):
    """σ / (L − base + σ) as the matrix, in the caller's node order. The spectrum is ≥ base."""

    def __init__(self, L: Operator, base: float, shift: float) -> None:
        self._backend = L.backend
        self._inverse = prepare_filter(power(-1, shift - base), L, tol=SOLVE_TOL, method="rational")
        self._shift = shift

    @property
    def xp(self) -> Any:  # a module would keep a layer from being copied
        return self._backend.xp

    def times(self, x: Array) -> Array:
        return self._shift * (self._inverse @ x)

    def step(self, step: Step) -> None:
        out, x, z, a, b, c, d = step
        solved = self._inverse @ x.astype(float, copy=False)
        self.combine(out, solved, float(a) * self._shift, float(c))
        for weight, block in (b, x), (d, z):
            if weight:
                self.combine(out, block, float(weight))


class SplineSeries(NamedTuple):
    """A layer's model: a spline's Chebyshev series of a fixed degree, for a spectrum in `interval`.

    With a scale s the series is in s / (λ − base + s), since no short one in λ could follow it.
    """

    n_weights: int
    domain: Interval
    scale: float | None
    interval: Interval
    degree: int

    @property
    def base(self) -> float:
        return min(self.domain[0], self.interval[0])

    @property
    def range(self) -> Interval:
        """Of the series' variable."""
        if self.scale is None:
            return self.interval
        low, high = (self.scale / (end - self.base + self.scale) for end in self.interval[::-1])
        return low, high

    @property
    def matrix(self) -> Floats:
        """Of shape (degree + 1, n_weights). It takes weights to Chebyshev coefficients."""
        return _matrix(self)

    def response(self, coefficients: Floats) -> Any:
        """The series as a function of λ."""
        if self.scale is None:
            return Chebyshev(coefficients, self.range)
        return Response(_resolvent_series, (self.base, self.scale, *self.range, *coefficients))


def _resolvent_series(
    lam: Any, base: float, scale: float, low: float, high: float, *c: float
) -> Any:
    return Chebyshev(c, (low, high))(scale / (lam - base + scale))


@functools.lru_cache(maxsize=32)
def _matrix(model: SplineSeries) -> Floats:
    def of_the_variable(g: Spline) -> Any:
        scale = model.scale
        return g if scale is None else lambda r: g(model.base + scale / r - scale)

    splines = (Spline(row, model.domain, model.scale) for row in np.eye(model.n_weights))
    samples = (Samples(of_the_variable(g), model.range, model.degree) for g in splines)
    matrix = np.stack([each.truncated(model.degree).coefficients for each in samples], axis=1)
    matrix.flags.writeable = False
    return matrix


def with_width(bounds: Interval) -> Interval:
    low, high = bounds
    return low, high if high > low else low + max(2.0, abs(low))


def spline_start(n_weights: int, domain: Interval, scale: float | None, start: Any) -> Floats:
    """The first weights of a spline that is to be learned: near a response, or else 1."""
    weights = np.ones(integer("n_weights", n_weights, FEWEST_WEIGHTS))
    if start is None:
        return weights
    spline = Spline(weights, domain, scale)
    points = spline._eigenvalues(np.linspace(0, 1, 20 * len(weights)))
    weights[:] = np.linalg.lstsq(spline.basis(points), sample(start, points))[0]
    return weights
