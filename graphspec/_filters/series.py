"""Chebyshev series of one response on an interval, with their error measured and not guessed."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dct, next_fast_len

from .._backend import Array, Floats
from .._solvers.recurrences import Interval as Interval
from .sampling import Response, is_built_in, knots_of, sample

# Never fewer points than this, whatever the degree: a coarse grid can miss a narrow peak entirely.
FEWEST_POINTS = 1 << 13
FEWEST_FOR_BUILT_IN = 1 << 9  # our own formulas have no such peak, but at a knot or an end
# At 8 points to a degree, a polynomial between the points exceeds its samples by at most 2%.
OVERSAMPLING, BETWEEN_POINTS = 8, 1.02
_TOWARDS_END = 0.5 ** np.arange(2, 100, 2)
MOST_TABULATED = 512  # terms
_EIGHTH_DIFFERENCE = np.array([1, -8, 28, -56, 70, -56, 28, -8, 1]) / 256  # so that none overflows
NEAR_ENOUGH = 0.01  # of a degree: finding a lower one would cost more than it saves
MOST_CORNERS = 256  # kinks, at each of which the error is measured


class Truncation(NamedTuple):
    coefficients: Array
    error: float  # the largest difference from the response on the interval


class Samples:
    """A response on Chebyshev points, near both ends of the interval, and at its own knots."""

    def __init__(
        self,
        response: Response,
        interval: Interval,
        degree: int = 0,
        has_null: bool = False,
        fewest: int = FEWEST_POINTS,
    ) -> None:
        """If the operator has a null space, each series is made exact at 0."""
        low, high = interval
        self.response = response
        self.interval = interval
        self.has_null = has_null
        self.size = _grid_size(degree, fewest)
        knots = knots_of(response)
        knots = knots[(knots >= low) & (knots <= high)]
        self.points = np.concatenate([sample_points(interval, degree, fewest), knots])
        self.values = sample(response, self.points)
        self._extra_terms = np.empty((0, 0))

    def peak(self, low: float, high: float) -> float:
        """The largest magnitude between two points; not finite if some value there isn't."""
        return float(
            np.abs(self.values[(self.points >= low) & (self.points <= high)]).max(initial=0)
        )

    def truncated(self, degree: int) -> Truncation:
        coefficients = self._coefficients[: degree + 1].copy()
        if self.has_null:
            coefficients = exact_at_zero(coefficients, self.response, self.interval)
        on_grid, extra = slice(self.size + 1), slice(self.size + 1, None)
        off_grid = self._at_extra_points(coefficients)
        error = max(
            np.abs(values_on_grid(coefficients, self.size) - self.values[on_grid]).max(),
            _largest_miss(off_grid, self.values[extra]),
        )
        # The worst error may be at a kink that is off the grid, and is not among the knots.
        if not is_built_in(self.response) and self._roughness.max() > 0.05 * error:
            roughness, points, values = self._corners
            sharp = roughness > 0.05 * error
            at_kinks = _summed(coefficients, self._angles(points[sharp]))
            error = max(error, _largest_miss(at_kinks, values[sharp]))
        return Truncation(coefficients, BETWEEN_POINTS * float(error))

    def _angles(self, points: Floats) -> Floats:
        """θ, for which Tₖ is cos kθ."""
        low, high = self.interval
        angles: Floats = 2 * np.arccos(np.sqrt((points - low) / ((high - low) or 1.0)).clip(0, 1))
        return angles

    def _at_extra_points(self, coefficients: Array) -> Array:
        """A series at the points off the grid. The search for a degree shares one table of Tₖ."""
        terms = len(coefficients)
        if terms > self._extra_terms.shape[1]:
            angles = self._angles(self.points[self.size + 1 :])
            if terms > MOST_TABULATED:
                return _summed(coefficients, angles)
            self._extra_terms = np.cos(angles[:, None] * np.arange(terms))
        return self._extra_terms[:, :terms] @ coefficients

    @functools.cached_property
    def _roughness(self) -> Floats:
        """Eighth differences along the grid, which all but vanish where the response is smooth."""
        values = self.values[: self.size + 1]
        reflected = np.concatenate([values[4:0:-1], values, values[-2:-6:-1]])
        sizes = np.abs(np.convolve(reflected, _EIGHTH_DIFFERENCE, "valid"))
        return np.where(sizes > 1e-14 * np.abs(values).max(), 256 * sizes, 0)

    @functools.cached_property
    def _corners(self) -> tuple[Floats, Floats, Array]:
        """The roughness, places and values of the sharpest kinks, found by closing in on each."""
        rough = self._roughness
        spots = np.flatnonzero(rough)
        spots = spots[rough[spots] == sliding_window_view(np.pad(rough, 2), 5)[spots].max(axis=1)]
        spots = spots[np.argsort(-rough[spots])[:MOST_CORNERS]]
        starts, stops = (self.points[(spots + side).clip(0, self.size)] for side in (-4, 4))
        rows = np.arange(len(spots))
        for _ in range(14):
            points = np.linspace(starts, stops, 65, axis=1).clip(*self.interval)
            values = sample(self.response, points.ravel(), check=False).reshape(points.shape)
            with np.errstate(all="ignore"):
                sharpest = 2 + np.abs(np.diff(values, 4)).argmax(axis=1)
            starts, stops = (points[rows, (sharpest + side).clip(0, 64)] for side in (-4, 4))
        return rough[spots], points[rows, sharpest], values[rows, sharpest]

    def shortest(self, allowed: float, max_degree: int, min_degree: int = 0) -> Truncation:
        """The shortest series within the allowed error, or else the longest one permitted.

        Any series up to `min_degree` counts as short enough.
        """
        most = min(max_degree, self.size // OVERSAMPLING)
        with np.errstate(all="ignore"):
            sizes = np.minimum(np.abs(self._coefficients[::-1]) / allowed, 1e100)
        # What is dropped makes an error between its root mean square and its sum.
        mean_square = np.append(np.cumsum(sizes**2)[-2::-1] / 2, 0)
        total = np.append(np.cumsum(sizes)[-2::-1] * BETWEEN_POINTS, 0)
        if self.has_null:  # the correction is no larger than the error that it corrects
            total *= 2
        too_short = max(min(most, int(np.argmax(mean_square <= 1))), min_degree) - 1
        if mean_square[most] > 1 and most < max_degree and (finer := self._finer(max_degree)):
            return finer.shortest(allowed, max_degree, min_degree)
        best = self.truncated(min(most, int(np.argmax(total <= 1))))
        if best.error > allowed and len(best.coefficients) <= most:
            best = self.truncated(most)
        if best.error > allowed:
            finer = self._finer(max_degree) if most < max_degree else None
            return finer.shortest(allowed, max_degree, min_degree) if finer else best
        while len(best.coefficients) - too_short > 2 + int(NEAR_ENOUGH * max(0, too_short)):
            degree = (too_short + len(best.coefficients) - 1) // 2
            if max(0, too_short) < min_degree:  # which is the likeliest to do
                degree = min_degree
            trial = self.truncated(degree)
            if trial.error <= allowed:
                best = trial
            else:
                too_short = degree
        return best

    def _finer(self, max_degree: int) -> "Samples | None":
        """For four times the degree, unless the response is not finite on them."""
        degree = min(max_degree, 4 * (self.size // OVERSAMPLING))
        finer = Samples(self.response, self.interval, degree, self.has_null, self.size)
        return finer if np.isfinite(finer.values).all() else None

    @functools.cached_property
    def _coefficients(self) -> Array:
        """Of the polynomial through all the values on the grid."""
        coefficients = dct(self.values[: self.size + 1] / self.size, type=1)
        coefficients[[0, -1]] /= 2
        return coefficients


def _summed(coefficients: Array, angles: Floats) -> Array:
    """Σ cₖ cos kθ. With k = a + b, the addition formula needs the cosines of few angles."""
    side = math.isqrt(len(coefficients)) + 1
    square = np.pad(coefficients, (0, side**2 - len(coefficients))).reshape(side, side)
    fine = angles[:, None] * np.arange(side)
    coarse = angles[:, None] * (side * np.arange(side))
    cosines, sines = (np.einsum("ab,ib->ia", square, wave(fine)) for wave in (np.cos, np.sin))
    return (np.cos(coarse) * cosines - np.sin(coarse) * sines).sum(axis=1)


def _largest_miss(series: Array, values: Array) -> float:
    miss = float(abs(series - values).max())
    return math.inf if math.isnan(miss) else miss


def fewest_points(response: Response) -> int:
    return FEWEST_FOR_BUILT_IN if is_built_in(response) else FEWEST_POINTS


def _grid_size(degree: int, fewest: int) -> int:
    return max(fewest, int(next_fast_len(OVERSAMPLING * degree, real=True)))


def sample_points(interval: Interval, degree: int, fewest: int = FEWEST_POINTS) -> Floats:
    """A Chebyshev grid that is fine enough for the degree, and then points towards both ends."""
    low, high = interval
    near = (high - low) * _TOWARDS_END
    grid = low + (high - low) * unit_grid(_grid_size(degree, fewest))
    return np.concatenate([grid, low + near, high - near]).clip(low, high)


def exact_at_zero(coefficients: Array, response: Response, interval: Interval) -> Array:
    """The nearest series that takes the response's own value at 0, so passes a null space exactly.

    It adds a multiple of the Dirichlet kernel Σ′ Tₖ(0̃) Tₖ, which is small away from 0. That raises
    the largest error by about 6%, where adding a constant would double it.
    """
    low, high = interval
    if not (low <= 0 <= high and low < high):
        return coefficients
    angle = 2 * math.acos(math.sqrt(-low / (high - low)))
    terms = np.cos(angle * np.arange(len(coefficients)))
    kernel = np.append(terms[0] / 2, terms[1:])
    miss = sample(response, np.zeros(1), check=False)[0] - coefficients @ terms
    return coefficients + miss / (kernel @ terms) * kernel


@functools.lru_cache(maxsize=8)
def unit_grid(size: int) -> Floats:
    """Chebyshev points from 1 down to 0. As sin², those near 0 keep their relative precision."""
    return np.sin(np.linspace(np.pi / 2, 0, size + 1)) ** 2


def values_on_grid(coefficients: Array, size: int) -> Array:
    """Series on the last axis, evaluated at cos(πj / size) for j = 0 … size."""
    return (dct(coefficients, type=1, n=size + 1) + coefficients[..., :1]) / 2


def peaks(coefficients: Array) -> Floats:
    """The largest magnitude of each series on its interval, to within 2%."""
    size = next_fast_len(OVERSAMPLING * coefficients.shape[-1], real=True)
    return np.array([np.abs(values_on_grid(row, size)).max() for row in coefficients])


def rounding_growth(coefficients: Array, interval: Interval, row_length: int) -> Floats:
    """For each series, how many times the machine epsilon its recurrence may be off by.

    Rounding the matrix moves each eigenvalue, which the slope of the series turns into an error.
    The slope is also what the recurrence's own partial sums grow with.
    """
    low, high = interval
    k = np.arange(coefficients.shape[1])
    # The derivative's coefficient at k sums 2j·cⱼ over j = k + 1, k + 3, …
    slopes = np.zeros_like(coefficients)
    for parity in 0, 1:
        terms = (2 * k * coefficients)[:, parity + 1 :: 2]
        slopes[:, parity:-1:2] = np.cumsum(terms[:, ::-1], axis=1)[:, ::-1]
    slopes[:, 0] /= 2
    stretch = 2 * max(-low, high) / (high - low) if high > low else 0.0
    growth: Floats = (1 + row_length / 16) * stretch * peaks(slopes)
    growth += np.abs(coefficients) @ np.sqrt(k + 1)
    return growth
