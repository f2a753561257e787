"""The sum of a bank's squares, S(λ) = Σ |gⱼ(λ)|². Its extremes are the frame bounds."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
import scipy  # which loads its slow parts on first use
from scipy.fft import next_fast_len

from .._backend import Array, Floats
from .._operators.core import Operator
from .series import FEWEST_POINTS, Interval, unit_grid, values_on_grid

FRAME_SLACK = 2e-3  # of the spectrum's width: how closely its ends are found
POINTS_PER_DEGREE = 32


class Squares(Protocol):
    def __call__(self, lam: Array) -> Array: ...

    def extremes(self, L: Operator | None) -> tuple[float, float]:
        """Over the operator's spectrum. A filter on a user's basis has no operator."""


def _spectrum_range(L: Operator | None) -> Interval:
    assert L is not None
    enclosure = L.enclosure(FRAME_SLACK)
    return enclosure.inner_low, enclosure.inner_high


def squares_of(bands: Callable[[Floats], Array]) -> Callable[[Floats], Floats]:
    return lambda lam: (np.abs(bands(lam)) ** 2).sum(axis=0)


class SampledSquares:
    """For a sum that is cheap to evaluate, but may change on any scale near the low end.

    Elsewhere it changes no faster than a polynomial of the `degree`. `eigenvalues` are any known.
    """

    def __init__(
        self, function: Callable[[Floats], Floats], eigenvalues: Floats, degree: int
    ) -> None:
        self._function = function
        self._eigenvalues = eigenvalues
        self._size = max(FEWEST_POINTS, POINTS_PER_DEGREE * degree)

    def __call__(self, lam: Array) -> Array:
        return self._function(lam)

    def extremes(self, L: Operator | None) -> tuple[float, float]:
        low, high = _spectrum_range(L)
        shares = np.append(unit_grid(self._size), np.geomspace(1e-30, 1, 4 * FEWEST_POINTS))
        points = np.unique(np.append(low + (high - low) * shares, self._eigenvalues))
        values = self(points)
        # The least value lies between two points, and a zero there decides whether it is a frame.
        k = int(values.argmin())
        closer = self(np.linspace(points[max(0, k - 1)], points[min(k + 1, len(points) - 1)], 1001))
        return float(min(values[k], closer.min())), float(values.max())


class ListedSquares:
    """For bands whose values on the spectrum are all listed in a table."""

    def __init__(self, bands: Callable[[Floats], Array], table: Array) -> None:
        self._function = squares_of(bands)
        self._squares = (np.abs(table) ** 2).sum(axis=0)

    def __call__(self, lam: Array) -> Array:
        return self._function(lam)

    def extremes(self, L: Operator | None) -> tuple[float, float]:
        return float(self._squares.min()), float(self._squares.max())


class SeriesSquares:
    """Tabulated on a fine grid of angles, since summing long series at many points is slow."""

    def __init__(self, coefficients: Array, interval: Interval) -> None:
        self._interval = interval
        size = max(
            FEWEST_POINTS, next_fast_len(POINTS_PER_DEGREE * coefficients.shape[1], real=True)
        )
        self._spacing = np.pi / size
        table = sum(np.abs(values_on_grid(row, size)) ** 2 for row in coefficients)
        even = [(1, 0.0), (3, 0.0), (5, 0.0)]  # as a function of the angle, at both ends
        self._spline = scipy.interpolate.make_interp_spline(
            np.arange(size + 1.0), table, 7, bc_type=(even, even)
        )

    def __call__(self, lam: Array) -> Array:
        return self._spline(self._place(lam))

    def extremes(self, L: Operator | None) -> tuple[float, float]:
        stop, start = self._place(np.array(_spectrum_range(L)))
        return self._extreme(start, stop, +1), self._extreme(start, stop, -1)

    def _extreme(self, start: float, stop: float, sign: int) -> float:
        """The least for +1, and the greatest for −1."""
        places = np.concatenate([[start], np.arange(np.ceil(start), stop), [stop]])
        values = sign * self._spline(places)
        best = places[np.argmin(values)]
        # The extreme lies between grid points, and a zero there decides whether it is a frame.
        refined = scipy.optimize.minimize_scalar(
            lambda offset: sign * self._spline(best + offset),
            bounds=(max(start - best, -1), min(stop - best, 1)),
            options={"xatol": 1e-9},
        )
        return max(0.0, sign * min(float(refined.fun), float(values.min())))

    def _place(self, lam: Array) -> Floats:
        low, high = self._interval
        unit = np.clip((lam - low) / ((high - low) or 1.0), 0, 1)
        places: Floats = 2 * np.arctan2(np.sqrt(1 - unit), np.sqrt(unit)) / self._spacing
        return places
