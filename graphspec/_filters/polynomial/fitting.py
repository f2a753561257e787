"""The shortest Chebyshev series that keeps the promise: choosing its interval and its degree."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._backend import Array, Floats, terms_in_a_row
from ..._operators.bounds import Enclosure
from ..._operators.core import Operator
from ..._solvers.differences import EPS
from ..degrees import polynomial_tol
from ..sampling import Response, require_finite, sample
from ..series import FEWEST_POINTS, Interval, Samples, Truncation, fewest_points, rounding_growth
from ..slack import HUGE, SLACKS, VAST, with_stated_ends

CLOSER_DEGREE = 10_000  # a response that seems to be 0 is sampled as closely as for this one


class Target(NamedTuple):
    L: Operator
    bank: Sequence[Response]
    tol: float
    degree: int | None  # to use whatever its error
    max_degree: int
    loosely: bool = False  # whether to start from bounds that cost next to nothing
    min_degree: int = 0  # a lower one would save nothing


class Fit(NamedTuple):
    coefficients: Array  # (bands, degree + 1)
    interval: Interval
    scales: Floats  # max|g| of each band on the spectrum, as far as that is known
    peaks: Floats  # and on the interval
    errors: Floats  # of each band in float64 in the matrix's coordinates, rounding included
    growth: Floats  # each band's rounding error on a symmetric matrix, in machine epsilons
    own_errors: Floats | None = None  # relative, in the user's coordinates, if those are known
    powers: Array = None  # if given, these coefficients of (L − I)ᵏ are applied instead


class Band(NamedTuple):
    series: Truncation
    scale: float
    peak: float
    excess: float = 0.0  # if it misses the tolerance, by what factor


class OutOfReach(NamedTuple):
    """No degree that is allowed will do."""

    bands: list[Band]
    interval: Interval
    share: float  # the tolerance that they were fitted to


class InSlack(NamedTuple):
    """A response can be fitted on the spectrum, but not on the bounds around it."""

    enclosure: Enclosure
    peak: float
    scale: float


def fit_bank(target: Target, margin: float) -> Fit | OutOfReach | InSlack:
    """To tol / margin on the operator's bounds, or on tighter ones if the slack is to blame."""
    L, share = target.L, target.tol / margin
    for slack in (math.inf, *SLACKS) if target.loosely else SLACKS:
        enclosure = L.enclosure(slack)
        is_final = slack == SLACKS[-1] or enclosure.within(SLACKS[-1])
        if is_final:
            enclosure = with_stated_ends(enclosure, L)
        huge = VAST if slack == math.inf else HUGE
        # Tightening communicates, so every process must take the same turn.
        attempt = functools.partial(_fit_bands, target, enclosure, share, is_final, huge)
        bands = L.comm.agree("the response", attempt, _outcome)
        if is_final or not isinstance(bands, InSlack):
            break
    if isinstance(bands, InSlack):
        return bands
    interval = enclosure.low, enclosure.high
    if any(band.excess for band in bands):
        return OutOfReach(bands, interval, share)

    table = side_by_side([band.series.coefficients for band in bands])
    scales, peaks, errors = np.array([(b.scale, b.peak, b.series.error) for b in bands]).T
    growth = growth_on(L, table, interval)
    return Fit(table, interval, scales, peaks, errors + EPS * growth, growth)


def side_by_side(rows: list[Array]) -> Array:
    table = np.zeros((len(rows), max(map(len, rows))), np.result_type(*{row.dtype for row in rows}))
    for place, row in zip(table, rows):
        place[: len(row)] = row
    return table


def growth_on(L: Operator, coefficients: Array, interval: Interval, single: bool = False) -> Floats:
    return rounding_growth(coefficients, interval, terms_in_a_row(L.matrix, single))


def _outcome(bands: list[Band] | InSlack) -> bool | None:
    return None if isinstance(bands, InSlack) else any(band.excess for band in bands)


def _fit_bands(
    target: Target, enclosure: Enclosure, tol: float, is_final: bool, huge: float
) -> list[Band] | InSlack:
    """The bands share the highest degree, so no shorter series is sought for any of them.

    In a shuffled order, few bands need a higher one than those before them.
    """
    bands, degree = {}, 0
    for k in _shuffled(len(target.bank)):
        band = _fit_band(
            target.bank[k], target._replace(min_degree=degree), enclosure, tol, is_final, huge
        )
        if isinstance(band, InSlack):
            return band
        if not band.excess:
            degree = max(degree, len(band.series.coefficients) - 1)
        bands[k] = band
    return [bands[k] for k in sorted(bands)]


@functools.lru_cache(maxsize=16)
def _shuffled(count: int) -> tuple[int, ...]:
    return tuple(np.random.default_rng(0).permutation(count).tolist())


def _fit_band(
    g: Response, target: Target, enclosure: Enclosure, tol: float, is_final: bool, huge: float
) -> Band | InSlack:
    low, inner_low, inner_high, high = enclosure
    # With a degree that the user chose, the series is the plain truncation that they expect.
    has_null = target.degree is None and target.L.facts.null_vector is not None
    fewest = fewest_points(g) if target.degree is None else FEWEST_POINTS
    samples = Samples(g, (low, high), target.degree or target.min_degree, has_null, fewest)
    ends = np.array([inner_low, inner_high])
    at_ends = sample(g, ends, check=False)
    require_finite([g], at_ends, ends)
    if low == high:
        size = float(abs(at_ends[0]))
        return Band(Truncation(at_ends[:1].copy(), 0.0), size, size)

    if not samples.values.any():
        samples = Samples(g, (low, high), max(target.degree or 0, CLOSER_DEGREE), has_null)
    is_inside = (samples.points >= inner_low) & (samples.points <= inner_high)
    require_finite([g], samples.values[is_inside], samples.points[is_inside])
    scale = max(samples.peak(inner_low, inner_high), float(np.abs(at_ends).max()))
    peak = max(samples.peak(low, high), scale) if np.isfinite(samples.values).all() else math.inf
    is_huge = peak > huge * scale
    if peak == math.inf or (is_huge and not is_final):
        return InSlack(enclosure, peak, scale)
    if target.degree is not None:
        return Band(samples.truncated(target.degree), scale or peak, peak)
    if is_huge and peak * EPS > tol * scale:
        return InSlack(enclosure, peak, scale)
    return _within_tol(samples, target, enclosure, tol, Band(Truncation(at_ends, 0), scale, peak))


def _within_tol(
    samples: Samples, target: Target, enclosure: Enclosure, tol: float, sizes: Band
) -> Band | InSlack:
    """`sizes` holds the band's scale and peak."""
    g, L, (_, scale, peak, _) = samples.response, target.L, sizes
    if peak == 0:
        return Band(Truncation(np.zeros(1, samples.values.dtype), 0.0), 0.0, 0.0)
    share = polynomial_tol(g, *samples.interval, tol)
    if not share:
        return Band(samples.truncated(0), scale, peak, math.inf)
    scale *= share / tol  # for a power, this is now the least of its magnitudes
    series, error = shortest(samples, L, tol * scale, target.max_degree, target.min_degree)
    if error <= tol * scale:
        return Band(series, scale, peak)

    if enclosure.slack > 0 and enclosure.inner_low < enclosure.inner_high:
        inner = Samples(g, (enclosure.inner_low, enclosure.inner_high), has_null=samples.has_null)
        require_finite([g], inner.values, inner.points)
        if shortest(inner, L, tol * scale, target.max_degree)[1] <= tol * scale:
            return InSlack(enclosure, peak, scale)
    return Band(series, scale, peak, error / scale / tol)


def shortest(
    samples: Samples, L: Operator, allowed: float, max_degree: int, min_degree: int = 0
) -> tuple[Truncation, float]:
    """The shortest series that leaves room for rounding, and its whole error."""
    room = allowed
    for _ in range(3):  # the rounding depends on the series, so the room is found by trial
        series = samples.shortest(room, max_degree, min_degree)
        rounding = EPS * float(growth_on(L, series.coefficients[None], samples.interval)[0])
        if series.error + rounding <= allowed or series.error > room or 1.1 * rounding >= allowed:
            break
        room = allowed - 1.1 * rounding
    return series, series.error + rounding
