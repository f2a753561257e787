"""Fitting responses by Chebyshev series in σ / (μ + σ), for one shift σ or for several.

μ is the eigenvalue less a base, which is at most the lowest eigenvalue.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebval, chebvander
from scipy.fft import dct
from scipy.linalg import lstsq

from .._backend import Array, Floats
from .._operators.bounds import Enclosure
from .._solvers.differences import EPS
from .sampling import Response, require_finite, sample
from .series import Interval, Samples, rounding_growth, unit_grid

BETWEEN_POINTS = 1.2  # how far an error may rise between the points at which it is checked
CLOSER = 20_000  # a second look is as close as for a polynomial of this degree
DEEPEST = 1e-280  # of the spectrum's width: no shift is smaller
MOST_TERMS = 600  # in a sum over several shifts
SHIFTS = {1: 0.4, 8: 0.14}  # to begin with at each degree, for a decade of μ and a digit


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


class Spread(NamedTuple):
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

    def neighbours(self) -> list["Spread"]:
        lows = [self.low * factor for factor in (0.3, 5) if self.low * factor < self.high]
        offsets = self.offset * 0.7, 1 - (1 - self.offset) * 0.7
        moved = [self._replace(low=low) for low in lows]
        return moved + [self._replace(offset=offset) for offset in offsets]


def constant(values: Array, errors: Floats) -> Fraction:
    return Fraction(np.ones(1), [(-1.0, 1.0)], values[:, None, None], errors)


def _mapped(mu: Floats, shift: float, interval: Interval) -> Floats:
    low, high = interval
    return (2 * (shift / (mu + shift)) - (low + high)) / (high - low)


class Survey:
    """A bank's values all over a range of eigenvalues, on even and on logarithmic scales."""

    def __init__(
        self, bank: list[Response], span: Enclosure, base: float, closely: bool = False
    ) -> None:
        self._bank, self.span, self.base = bank, span, base
        self.low, self.high = span.low - base, span.high - base
        least = max(self.low, DEEPEST * self.high, 1e-300)
        deep = np.geomspace(least, max(least, self.high), 4000)
        values = self._at(np.append(self.low, deep))
        with np.errstate(all="ignore"):
            sizes = np.nan_to_num(np.abs(values), posinf=0).max(axis=1, keepdims=True)
            moved = (~(np.abs(values[:, 1:] - values[:, :1]) <= 1e-14 * sizes)).any(axis=0)
        points = [np.geomspace(deep[max(0, moved.argmax() - 1)], deep[-1], 4000) + base]
        # Look harder before believing that a band is flat.
        degree = CLOSER if closely or (values == values[:, :1]).all(axis=1).any() else 0
        points += [Samples(g, (span.low, span.high), degree).points for g in bank]
        lam = np.unique(np.concatenate([*points, span]).clip(span.low, span.high))
        self.points, self.values = lam - base, np.stack([sample(g, lam) for g in bank])
        inside = (lam >= span.inner_low) & (lam <= span.inner_high)
        for row in self.values:
            require_finite(row[inside], lam[inside])
        self.scales: Floats = np.abs(self.values[:, inside]).max(axis=1)
        self.peaks: Floats = np.abs(self.values).max(axis=1)

    def _at(self, mu: Floats) -> Array:
        lam = (mu.ravel() + self.base).clip(self.span.low, self.span.high)
        return np.stack([sample(g, lam, check=False).reshape(mu.shape) for g in self._bank])

    def moving(self, allowed: Array) -> Interval | None:
        """Beyond this range of μ, every band stays at its end's value. None if all are constant."""
        left, right = ((abs(self.values - self.values[:, [k]]) > allowed).any(0) for k in (0, -1))
        if not (left.any() and right.any()):
            return None
        last = len(right) - right[::-1].argmax()
        return float(self.points[left.argmax()]), float(self.points[last])

    def series(self, allowed: Floats, most_degree: int, detune: float = 1.0) -> Fraction | None:
        """With the one shift that needs the lowest degree, or that shift times `detune`."""
        if not (moving := self.moving(allowed[:, None] / BETWEEN_POINTS)):
            errors = BETWEEN_POINTS * abs(self.values - self.values[:, :1]).max(axis=1) / allowed
            return constant(self.values[:, 0], errors) if (errors <= 1).all() else None
        low, high = np.log([max(moving[0] / 3, DEEPEST * self.high), min(3 * moving[1], self.high)])
        for size in 64, 256, 2048:
            logs = np.linspace(min(low, high), high, min(64, 3 + int(abs(high - low))))
            for _ in range(18):  # closing in finds a rational response's own pole
                degrees = self._degrees(np.exp(logs), allowed, size)[0]
                best, step = logs[degrees.argmin()], logs[1] - logs[0]
                if (
                    not 0.7 < degrees.min() < size / 2
                    or np.ptp(degrees) < 0.04 * degrees.min() ** 0.5
                ):
                    break
                logs = best + step * np.arange(-8, 9) / 8
            shifts = np.array([detune * math.exp(best)])
            degree, table = self._degrees(shifts, allowed, size)
            if degree[0] <= min(size / 2, most_degree):
                table = table[:, :, : 1 + max(1, math.ceil(degree[0]))]
                fit = self._checked(shifts, self._intervals(shifts), table, allowed[:, None])
                if (fit.errors <= 1).all():
                    return fit
            if most_degree <= size / 2:
                break
        return None

    def _intervals(self, shifts: Floats) -> list[Interval]:
        return [(s / (self.high + s), s / (self.low + s)) for s in shifts.tolist()]

    def _degrees(self, shifts: Floats, allowed: Floats, size: int) -> tuple[Floats, Array]:
        """For each shift, the degree needed, with a fraction that shows how narrowly."""
        ends, share = np.array(self._intervals(shifts))[:, :, None], unit_grid(size)
        # This is σ/u − σ, in a form that keeps the digits of a small μ.
        weights = ends[:, 0] * unit_grid(size)[::-1], ends[:, 1] * share
        values = self._at((weights[0] * self.high + weights[1] * self.low) / sum(weights))
        table = dct(values / size, type=1)
        table[..., [0, -1]] /= 2
        with np.errstate(all="ignore"):
            sizes = np.abs(table[..., :0:-1]) / allowed[:, None, None]
            tails = np.log(1.3 * np.cumsum(sizes, axis=2)[..., ::-1].max(axis=0) + 1e-300)
            first = np.argmax(tails <= 0, axis=1).clip(1)
            before, after = (tails[np.arange(len(shifts)), first - k] for k in (1, 0))
            degrees = first - 1 + (before / (before - after)).clip(0, 1)
        # A narrow band can fall between the points.
        seen = np.abs(values).max(axis=2) + allowed[:, None] >= self.peaks[:, None] / 2
        return np.where((after <= 0) & seen.all(axis=0) & (degrees >= 0), degrees, size), table

    def _checked(
        self, shifts: Floats, intervals: list[Interval], table: Array, allowed: Array
    ) -> Fraction:
        fit = Fraction(shifts, intervals, table, np.zeros(0))
        rounding = 0 * self.points
        for shift, (low, high), rows in zip(shifts, intervals, table.transpose(1, 0, 2)):
            growth = rounding_growth(rows, (low, high), 256)[:, None]
            plain = shift / (self.points + shift) * 8 * abs(rows[:, -1:]) + abs(rows[:, :1])
            rounding = rounding + EPS * (plain if low < 0 else growth)
        misses = BETWEEN_POINTS * abs(fit(self.points) - self.values) + rounding
        return fit._replace(errors=np.nan_to_num((misses / allowed).max(axis=1), nan=np.inf))

    def sum(self, allowed: Array, degree: int, detune: float = 1.0) -> Fraction | None:
        """By least squares, on as few shifts as will do. `allowed` may vary with μ."""
        if not (moving := self.moving(allowed / BETWEEN_POINTS)):
            return self.series(allowed.min(axis=1), 0)
        high = moving[1]
        low = min(high / 2, max(self.low, moving[0] * (moving[0] > 2 * self.low), DEEPEST * high))
        digits = 1 + math.log10(float((np.abs(self.values) / allowed).max()) + 10)
        count = 2 + math.ceil((1.2 + math.log10(high) - math.log10(low)) * digits * SHIFTS[degree])
        if count * degree > MOST_TERMS:
            return None
        targets = np.geomspace(low / 100, self.high, 60 + 8 * count * degree)
        targets = np.append(targets, self.low + (self.high - self.low) * unit_grid(48))
        rows = np.unique(np.searchsorted(self.points, targets).clip(0, len(self.points) - 1))
        attempt = self._least_squares(rows, np.broadcast_to(allowed, self.values.shape), degree)

        # Take away shifts while it fits, and move the others when it does not.
        spread, found = Spread(low * detune, high * detune, 0.5, count), []
        fit = attempt(spread.shifts())
        while spread.size:
            if (error := fit.errors.max()) <= 1:
                found.append(fit)
                spare = max(1, int(spread.size * -math.log10(error + 1e-3) / 12))
                spread = spread._replace(size=spread.size - spare)
                fit = attempt(spread.shifts()) if spread.size else fit
                continue
            trials = [(attempt(other.shifts()), other) for other in spread.neighbours()]
            fit, spread = min(trials, key=lambda trial: trial[0].errors.max())
            if not fit.errors.max() < 0.8 * error:
                break
        checked = (self._checked(*fit[:3], allowed) for fit in found[:-5:-1])
        return next((fit for fit in checked if (fit.errors <= 1).all()), None)

    def _least_squares(
        self, rows: Array, allowed: Array, degree: int
    ) -> Callable[[Floats], Fraction]:
        mu, sizes = self.points[rows], allowed[:, rows].max(axis=1, keepdims=True)
        weights = (sizes / allowed[:, rows]).max(axis=0)[:, None]
        targets = (self.values[:, rows] / sizes).T * weights
        rising = degree == 1 and weights[0, 0] > weights[-1, 0]

        def attempt(shifts: Floats) -> Fraction:
            # Plain fractions keep their relative precision, which powers need.
            intervals = self._intervals(shifts) if degree > 1 else [(-1.0, 1.0)] * len(shifts)
            terms = [chebvander(_mapped(mu, *pair), degree) for pair in zip(shifts, intervals)]
            if rising:  # 1 − u keeps the digits of a small μ
                terms = [np.column_stack([mu**0, mu / (mu + shift)]) for shift in shifts]
            basis = np.hstack([terms[0][:, :1], *(term[:, 1:] for term in terms)]) * weights
            basis /= (norms := np.abs(basis).max(axis=0))
            # A ridge keeps the terms from being large and cancelling.
            ridge = np.eye(len(norms)) * 1e-3 / max(1, np.abs(targets).max())
            padded = np.pad(targets, [(0, len(norms)), (0, 0)])
            solution = lstsq(np.vstack([basis, ridge]), padded, 1e-16, lapack_driver="gelsy")[0]
            errors = 1.1 * BETWEEN_POINTS * np.abs(basis @ solution - targets).max(axis=0)
            solution = solution.T / norms * sizes
            table = np.zeros((len(sizes), len(shifts), degree + 1), solution.dtype)
            table[:, 0, 0], table[:, :, 1:] = (
                solution[:, 0],
                solution[:, 1:].reshape(-1, len(shifts), degree),
            )
            if rising:
                table[:, 0, 0] += table[:, :, 1].sum(axis=1)
                table[:, :, 1] *= -1
            return Fraction(shifts, intervals, table, errors)

        return attempt
