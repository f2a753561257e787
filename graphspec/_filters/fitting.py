"""The accuracy promise: choosing an interval and a degree, or refusing."""

import math
from typing import NamedTuple

import numpy as np

from .._backend import Array, Floats, terms_in_a_row
from .._operators.bounds import Enclosure
from .._operators.core import USUAL_SLACK, Operator
from .._solvers.differences import EPS
from ..responses import Power
from . import refusals
from .refusals import Unfit
from .sampling import Response, require_finite, sample
from .series import Interval, Samples, Series, rounding_growth

SLACKS = USUAL_SLACK, 2e-3, 5e-5  # each takes about five times the Lanczos steps of the last
HUGE = 10  # times its size on the spectrum: a response this large in the slack wastes degree
FINEST = 1e-13  # no series is fitted more closely than this, unless that is asked for
ADVISED_DEGREE = 150_000  # a refusal looks this far for a degree that would do


class Fit(NamedTuple):
    coefficients: Array  # (bands, degree + 1)
    interval: Interval
    scales: Floats  # max|g| of each band on the spectrum
    errors: Floats  # of each band in float64, rounding included, in absolute terms
    growth: Floats  # each band's rounding error on a symmetric matrix, in machine epsilons
    powers: Array = None  # if given, these coefficients of (L − I)ᵏ are applied instead


class _Band(NamedTuple):
    series: Series
    scale: float
    excess: float = 0.0  # if it misses the tolerance, by what factor


class _InSlack(Exception):
    """The response can be fitted on the spectrum, but not on the bounds around it."""


def fit_bank(
    bank: list[Response],
    L: Operator,
    tol: float,
    degree: int | None,
    max_degree: int,
    amplification: float,
    advise: bool = True,
    loosely: bool = False,
) -> Fit:
    """Fit on the operator's bounds, and on tighter ones if the trouble lies only in the slack.

    The operator is taken to amplify errors by so much. Finding advice for a refusal takes time.
    `loosely` starts from bounds that cost next to nothing, for work that would not repay better.
    """
    share = tol / amplification

    def attempt() -> list[_Band] | _InSlack:
        try:
            return [_fit(g, L, enclosure, share, degree, max_degree, final) for g in bank]
        except _InSlack as trouble:
            return trouble

    def outcome(found: list[_Band] | _InSlack) -> bool | None:
        return any(band.excess for band in found) if isinstance(found, list) else None

    for slack in (math.inf, *SLACKS)[not loosely :]:
        enclosure = L.enclosure(slack)
        if final := slack == SLACKS[-1] or enclosure.within(SLACKS[-1]):
            enclosure = with_stated_ends(enclosure, L)
        # Tightening communicates, so every process must take the same turn.
        if isinstance(bands := L.comm.agree("the response", attempt, outcome), list) or final:
            break
    if isinstance(bands, _InSlack):
        raise refusals.beyond_the_spectrum(L, enclosure, *bands.args)
    interval = enclosure.low, enclosure.high
    if any(band.excess for band in bands):
        raise _refusal(bank, bands, L, interval, tol, share, max_degree) if advise else Unfit()
    table = side_by_side([band.series.coefficients for band in bands])
    scales, errors = np.array([(band.scale, band.series.error) for band in bands]).T
    growth = growth_on(L, table, interval)
    with np.errstate(over="ignore"):
        return Fit(table, interval, scales, amplification * (errors + EPS * growth), growth)


def polynomial_tol(response: Response, low: float, high: float, tol: float) -> float:
    """The error allowed, relative to max|g|. It is 0 if rounding rules out every polynomial.

    A power's `tol` is relative to its result, and so to min|g| at worst.
    """
    if not isinstance(response, Power) or response.p == 0:
        return tol
    sizes = np.abs(sample(response, np.clip([low, -response.shift, high], low, high), check=False))
    with np.errstate(all="ignore"):
        needed = float(np.nan_to_num(tol * (sizes.min() / sizes.max())))
    if needed >= FINEST:
        return needed
    # A positive fractional power is promised no more than this, and an exact series needs no more.
    is_fractional = response.p > 0 and response.p % 1
    return min(tol, FINEST) if is_fractional or _keeps_every_term(response, low, high) else 0.0


def _keeps_every_term(g: Power, low: float, high: float) -> bool:
    """Whether a whole power's last Chebyshev coefficient is too large for any fit to drop it."""
    reach = max(abs(low + g.shift), abs(high + g.shift))
    return g.p > 0 and (low == high or 2 * ((high - low) / 4 / reach) ** g.p > 10 * FINEST)


def side_by_side(rows: list[Array]) -> Array:
    length = max(map(len, rows))
    return np.stack([np.pad(row, (0, length - len(row))) for row in rows])


def growth_on(L: Operator, coefficients: Array, interval: Interval, single: bool = False) -> Floats:
    return rounding_growth(coefficients, interval, terms_in_a_row(L.matrix, single))


def with_stated_ends(enclosure: Enclosure, L: Operator) -> Enclosure:
    """The spectrum reaches an end that the user stated, if Lanczos cannot tell the two apart."""
    low, inner_low, inner_high, high = enclosure
    at_low, at_high = low == L.facts.stated_ends[0], high == L.facts.stated_ends[1]
    return Enclosure(low, low if at_low else inner_low, high if at_high else inner_high, high)


def _fit(
    response: Response,
    L: Operator,
    enclosure: Enclosure,
    tol: float,
    degree: int | None,
    max_degree: int,
    final: bool,
) -> _Band:
    low, inner_low, inner_high, high = enclosure
    # With a degree that the user chose, the series is the plain truncation that they expect.
    has_null = degree is None and L.facts.null_vector is not None
    samples = Samples(response, (low, high), degree or 0, has_null)
    inner = np.array([inner_low, inner_high])
    at_ends = sample(response, inner, check=False)
    require_finite(at_ends, inner)
    if low == high:
        return _Band(Series(at_ends[:1].copy(), 0.0), float(abs(at_ends[0])))

    if not samples.values.any():  # look harder before believing that
        samples = Samples(response, (low, high), max(degree or 0, 10_000), has_null)
    inside = (samples.points >= inner_low) & (samples.points <= inner_high)
    require_finite(samples.values[inside], samples.points[inside])
    scale = max(samples.peak(inner_low, inner_high), float(np.abs(at_ends).max()))
    outside = samples.peak(low, high)
    if not math.isfinite(outside) or (outside > HUGE * scale and not final):
        raise _InSlack(outside, scale)
    if degree is not None:
        return _Band(samples.truncated(degree), scale or outside)
    if outside == 0:
        return _Band(Series(np.zeros(1, samples.values.dtype), 0.0), 0.0)
    if outside * EPS > tol * scale and outside > HUGE * scale:
        raise _InSlack(outside, scale)

    if not (share := polynomial_tol(response, low, high, tol)):
        return _Band(samples.truncated(0), scale, math.inf)
    scale *= share / tol
    series, reached = _shortest(samples, L, tol * scale, max_degree)
    if reached <= tol * scale:
        return _Band(series, scale)
    if enclosure.slack > 0 and inner_low < inner_high:
        on_spectrum = Samples(response, (inner_low, inner_high), has_null=has_null)
        require_finite(on_spectrum.values, on_spectrum.points)
        if _shortest(on_spectrum, L, tol * scale, max_degree)[1] <= tol * scale:
            raise _InSlack(outside, scale)
    return _Band(series, scale, reached / scale / tol)


def _refusal(
    bank: list[Response],
    bands: list[_Band],
    L: Operator,
    interval: Interval,
    tol: float,
    share: float,
    max_degree: int,
) -> Unfit:
    """What it offers holds for every band, and for the proven amplification."""
    missed = [(g, band) for g, band in zip(bank, bands) if band.excess]
    if powers := [g for g, _ in missed if isinstance(g, Power)]:
        return Unfit(
            f"no polynomial up to max_degree={max_degree:,} fits {powers[0]} to tol={tol:g} of its "
            "own value on this spectrum. gs.prepare_filter also tries a rational function"
        )
    reachable = 2 * share * max(band.excess for band in bands) * L.coordinates.amplification
    by_rounding = all(
        band.series.error / band.scale <= max(band.excess * share / 2, 1e3 * EPS)
        for _, band in missed
    )
    degree = 0
    for g, band in [] if by_rounding else missed:
        allowed = tol / L.coordinates.amplification * band.scale
        samples = Samples(g, interval, has_null=L.facts.null_vector is not None)
        series, reached = _shortest(samples, L, allowed, ADVISED_DEGREE)
        if not reached <= allowed or len(series.coefficients) <= max_degree:
            degree = 0
            break
        degree = max(degree, math.ceil(1.1 * len(series.coefficients)))
    return refusals.no_polynomial(L, interval, tol, max_degree, reachable, by_rounding, degree)


def _shortest(
    samples: Samples, L: Operator, allowed: float, max_degree: int
) -> tuple[Series, float]:
    """The shortest series that leaves room for rounding, and its whole error."""
    room = allowed
    for _ in range(3):
        series = samples.shortest(room, max_degree)
        rounding = EPS * float(growth_on(L, series.coefficients[None], samples.interval)[0])
        if series.error + rounding <= allowed or series.error > room or 1.1 * rounding >= allowed:
            break
        room = allowed - 1.1 * rounding
    return series, series.error + rounding
