"""Fitting responses by Chebyshev series in σ / (μ + σ), for one shift σ or for several.

μ is the eigenvalue less a base, which is at most the lowest eigenvalue. The series for one shift is
the method of van den Eshof and Hochbruck (2006), with coefficients in the place of Lanczos.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebval, chebvander
from scipy.fft import dct
from scipy.linalg import lstsq

from ..._backend import Array, Floats
from ..._solvers.differences import EPS
from ..series import Interval, rounding_growth, unit_grid
from ..survey import DEEPEST, Survey

BETWEEN_POINTS = 1.2  # how far an error may rise between the points at which it is checked
SERIES_POINTS = 64, 256, 2048  # each serves for degrees up to half of itself
MOST_ROUNDS = 18  # of closing in on a shift. So many find a rational response's own pole.
MOST_TERMS = 600  # in a sum over several shifts
SHIFTS = {1: 0.4, 8: 0.14}  # to begin with at each degree, for a decade of μ and a digit
ROW_LENGTH = 256  # a solve is taken to round as a product with such rows does
PLAIN = -1.0, 1.0  # as an interval, this leaves u = σ / (μ + σ) as it is


class Fraction(NamedTuple):
    """Σⱼ Σₖ cⱼₖ Tₖ(uⱼ), where uⱼ = σⱼ / (μ + σⱼ) is mapped from its interval to [−1, 1]."""

    shifts: Floats
    intervals: list[Interval]
    coefficients: Array  # (bands, shifts, degree + 1)
    errors: Floats  # of each band, in units of the error allowed

    @property
    def solves(self) -> int:
        return len(self.shifts) * (int(self.coefficients.shape[2]) - 1)

    def __call__(self, mu: Floats) -> Array:
        terms = zip(self.shifts, self.intervals, self.coefficients.transpose(1, 2, 0))
        return sum(chebval(_mapped(mu, shift, interval), c) for shift, interval, c in terms)


def constant(values: Array, errors: Floats) -> Fraction:
    return Fraction(np.ones(1), [PLAIN], values[:, None, None], errors)


def _mapped(mu: Floats, shift: float, interval: Interval) -> Floats:
    low, high = interval
    return (2 * (shift / (mu + shift)) - (low + high)) / (high - low)


def _intervals(survey: Survey, shifts: Floats) -> list[Interval]:
    return [(s / (survey.high + s), s / (survey.low + s)) for s in shifts.tolist()]


def _checked(survey: Survey, fit: Fraction, allowed: Array) -> Fraction | None:
    """With its errors on all the survey's points, rounding included. None if they are too large."""
    rounding = np.zeros((len(survey.values), len(survey.points)))
    for shift, interval, rows in zip(fit.shifts, fit.intervals, fit.coefficients.swapaxes(0, 1)):
        if interval == PLAIN:
            u = shift / (survey.points + shift)
            rounding += EPS * (8 * u * abs(rows[:, -1:]) + abs(rows[:, :1]))
        else:
            rounding += EPS * rounding_growth(rows, interval, ROW_LENGTH)[:, None]
    misses = BETWEEN_POINTS * abs(fit(survey.points) - survey.values) + rounding
    errors = np.nan_to_num((misses / allowed).max(axis=1), nan=np.inf)
    return fit._replace(errors=errors) if (errors <= 1).all() else None


def _as_constant(survey: Survey, allowed: Floats) -> Fraction | None:
    errors = BETWEEN_POINTS * abs(survey.values - survey.values[:, :1]).max(axis=1) / allowed
    return constant(survey.values[:, 0], errors) if (errors <= 1).all() else None


# One shift.


def fit_series(
    survey: Survey, allowed: Floats, points: int, shift_factor: float
) -> Fraction | None:
    """From so many points, with the shift that needs the lowest degree, times `shift_factor`."""
    moving = survey.moving(allowed[:, None] / BETWEEN_POINTS)
    if not moving:
        return _as_constant(survey, allowed)
    first, last = survey.points[list(moving)]
    high = math.log(min(3 * last, survey.high))
    low = min(math.log(max(first / 3, DEEPEST * survey.high)), high)
    logs = np.linspace(low, high, min(64, 3 + int(high - low)))
    for _ in range(MOST_ROUNDS):
        degrees = _degrees(survey, np.exp(logs), allowed, points)[0]
        best, least = logs[degrees.argmin()], degrees.min()
        is_settled = np.ptp(degrees) < 0.04 * math.sqrt(least)
        if is_settled or not 0.7 < least < points / 2:
            break
        logs = best + (logs[1] - logs[0]) * np.arange(-8, 9) / 8

    shifts = np.array([shift_factor * math.exp(best)])
    (degree,), table = _degrees(survey, shifts, allowed, points)
    if not degree <= points / 2:
        return None
    table = table[:, :, : 1 + max(1, math.ceil(degree))]
    fit = Fraction(shifts, _intervals(survey, shifts), table, np.zeros(0))
    return _checked(survey, fit, allowed[:, None])


def _degrees(survey: Survey, shifts: Floats, allowed: Floats, size: int) -> tuple[Floats, Array]:
    """For each shift, the degree needed, with a fraction to show how narrowly; and the series."""
    ends = np.array(_intervals(survey, shifts))[:, :, None]
    # At Chebyshev points of u, this is μ = σ/u − σ, in a form that keeps the digits of a small μ.
    of_high, of_low = ends[:, 0] * unit_grid(size)[::-1], ends[:, 1] * unit_grid(size)
    values = survey.at((of_high * survey.high + of_low * survey.low) / (of_high + of_low))
    table = dct(values / size, type=1)
    table[..., [0, -1]] /= 2
    with np.errstate(all="ignore"):
        sizes = np.abs(table[..., :0:-1]) / allowed[:, None, None]
        # The logarithm of the error at each degree, in the worst band, with a margin.
        tails = np.log(1.3 * np.cumsum(sizes, axis=2)[..., ::-1].max(axis=0) + 1e-300)
        first = np.argmax(tails <= 0, axis=1).clip(1)
        before = tails[np.arange(len(shifts)), first - 1]
        after = tails[np.arange(len(shifts)), first]
        degrees = first - 1 + (before / (before - after)).clip(0, 1)
    # A narrow band can fall between the points.
    is_seen = np.abs(values).max(axis=2) + allowed[:, None] >= survey.peaks[:, None] / 2
    return np.where((after <= 0) & is_seen.all(axis=0) & (degrees >= 0), degrees, size), table


# Several shifts.


class _Spread(NamedTuple):
    """Shifts placed nearly as Zolotarev's, which are best for μ^-1/2 between two ends."""

    low: float
    high: float
    offset: float  # from 0 to 1. Another offset suits another power.
    size: int

    def shifts(self) -> Floats:
        length = math.log(4) + (math.log(self.high) - math.log(self.low)) / 2
        places = (np.arange(self.size) + self.offset) * length / self.size
        nearer = np.sinh(np.minimum(places, length - places)) ** 2
        shifts: Floats = np.where(places < length / 2, self.low * nearer, self.high / nearer)
        return shifts

    def neighbours(self) -> list["_Spread"]:
        lows = [self.low * factor for factor in (0.3, 5) if self.low * factor < self.high]
        offsets = self.offset * 0.7, 1 - (1 - self.offset) * 0.7
        moved = [self._replace(low=low) for low in lows]
        return moved + [self._replace(offset=offset) for offset in offsets]


def fit_sum(survey: Survey, allowed: Array, degree: int, shift_factor: float) -> Fraction | None:
    """By least squares, on as few shifts as will do. `allowed` may vary with μ."""
    moving = survey.moving(allowed / BETWEEN_POINTS)
    if not moving and (fit := _as_constant(survey, allowed.min(axis=1))):
        return fit
    first, high = survey.points[list(moving or (0, -1))].tolist()
    low = first if first > 2 * survey.low else survey.low
    low = min(high / 2, max(low, DEEPEST * high))
    digits = 1 + math.log10(float((np.abs(survey.values) / allowed).max()) + 10)
    decades = 1.2 + math.log10(high) - math.log10(low)
    count = 2 + math.ceil(decades * digits * SHIFTS[degree])
    if count * degree > MOST_TERMS:
        return None

    problem = _LeastSquares(survey, allowed, degree, low, count)
    found = _fewest_shifts(problem, _Spread(low * shift_factor, high * shift_factor, 0.5, count))
    checked = (_checked(survey, fit, allowed) for fit in found[:-5:-1])
    return next(filter(None, checked), None)


def _fewest_shifts(problem: "_LeastSquares", spread: _Spread) -> list[Fraction]:
    """Take away shifts while it fits, and move the rest when it does not. The shortest is last."""
    found = []
    fit = problem.solve(spread.shifts())
    while True:
        error = fit.errors.max()
        if error <= 1:
            found.append(fit)
            spare = max(1, int(spread.size * -math.log10(error + 1e-3) / 12))
            if spread.size <= spare:
                return found
            spread = spread._replace(size=spread.size - spare)
            fit = problem.solve(spread.shifts())
        else:
            trials = [(problem.solve(other.shifts()), other) for other in spread.neighbours()]
            fit, spread = min(trials, key=lambda trial: trial[0].errors.max())
            if not fit.errors.max() < 0.8 * error:
                return found


class _LeastSquares:
    """On a few of the survey's points, each weighted by the error that is allowed there."""

    def __init__(self, survey: Survey, allowed: Array, degree: int, low: float, count: int) -> None:
        self._survey = survey
        self._degree = degree
        logarithmic = np.geomspace(low / 100, survey.high, 60 + 8 * count * degree)
        even = survey.low + (survey.high - survey.low) * unit_grid(48)
        rows = np.searchsorted(survey.points, np.append(logarithmic, even))
        rows = np.unique(rows.clip(0, len(survey.points) - 1))
        allowed = np.broadcast_to(allowed, survey.values.shape)[:, rows]
        self._mu = survey.points[rows]
        self._units = allowed.max(axis=1, keepdims=True)
        self._weights = (self._units / allowed).max(axis=0)[:, None]
        self._targets = (survey.values[:, rows] / self._units).T * self._weights
        # Where small μ must be the most accurate, the terms are 1 − u, which keeps its digits.
        self._is_rising = degree == 1 and self._weights[0, 0] > self._weights[-1, 0]

    def solve(self, shifts: Floats) -> Fraction:
        mu, degree, targets = self._mu, self._degree, self._targets
        # Plain fractions keep their relative precision, which powers need.
        intervals = _intervals(self._survey, shifts) if degree > 1 else [PLAIN] * len(shifts)
        if self._is_rising:
            terms = [(mu / (mu + shift))[:, None] for shift in shifts]
        else:
            places = (_mapped(mu, shift, interval) for shift, interval in zip(shifts, intervals))
            terms = [chebvander(u, degree)[:, 1:] for u in places]
        basis = np.hstack([np.ones((len(mu), 1)), *terms]) * self._weights
        norms = np.abs(basis).max(axis=0)
        basis /= norms

        # A ridge keeps the terms from being large and cancelling.
        ridge = np.eye(len(norms)) * 1e-3 / max(1, np.abs(targets).max())
        padded = np.pad(targets, [(0, len(norms)), (0, 0)])
        solution = lstsq(np.vstack([basis, ridge]), padded, 1e-16, lapack_driver="gelsy")[0]
        errors = 1.1 * BETWEEN_POINTS * np.abs(basis @ solution - targets).max(axis=0)

        solution = solution.T / norms * self._units
        table = np.zeros((len(solution), len(shifts), degree + 1), solution.dtype)
        table[:, 0, 0] = solution[:, 0]
        table[:, :, 1:] = solution[:, 1:].reshape(-1, len(shifts), degree)
        if self._is_rising:  # from 1 − u back to u
            table[:, 0, 0] += table[:, :, 1].sum(axis=1)
            table[:, :, 1] *= -1
        return Fraction(shifts, intervals, table, errors)
