"""The accuracy promise: choosing an interval and a degree, or refusing."""

import math
from typing import NamedTuple

import numpy as np

from .._backend import Array, Floats
from .._operators.bounds import Enclosure
from .._operators.core import USUAL_SLACK, Operator
from .sampling import Response, require_finite, sample
from .series import Interval, Samples, Series, rounding_growth

EPS = float(np.finfo(np.float64).eps)
SLACKS = USUAL_SLACK, 2e-3, 5e-5  # each takes about five times the Lanczos steps of the last
HUGE = 10  # times its size on the spectrum: a response this large in the slack wastes degree


class Fit(NamedTuple):
    coefficients: Array  # (bands, degree + 1)
    interval: Interval
    scales: Floats  # max|g| of each band on the spectrum
    errors: Floats  # of each band's polynomial, in absolute terms
    growth: Floats  # each band's rounding error, in machine epsilons


class _SlackError(ValueError):
    """The response can be fitted on the spectrum, but not on the bounds around it."""


def fit_bank(
    bank: list[Response], L: Operator, tol: float, degree: int | None, max_degree: int
) -> Fit:
    """Fit on the operator's bounds, and on tighter ones if the trouble lies only in the slack."""
    for slack in SLACKS:
        enclosure = L._enclosure(slack)
        final = slack == SLACKS[-1] or enclosure.within(SLACKS[-1])
        # Tightening communicates, so every process must take the same turn.
        backend, bands = L._matrix.backend, None
        with backend.collectively():
            try:
                bands = [_fit(g, L, enclosure, tol, degree, max_degree, final) for g in bank]
            except _SlackError as error:
                if final:
                    raise ValueError(str(error)) from None
        backend.require_same("the response", bands is None)
        if bands:
            break
    assert bands
    length = max(len(series.coefficients) for series, _ in bands)
    table = np.stack([np.pad(s.coefficients, (0, length - len(s.coefficients))) for s, _ in bands])
    interval = enclosure.low, enclosure.high
    scales, errors = np.array([(scale, series.error) for series, scale in bands]).T
    return Fit(table, interval, scales, errors, growth_on(L, table, interval))


def growth_on(L: Operator, coefficients: Array, interval: Interval, single: bool = False) -> Floats:
    """A long row is summed in pieces, and the pieces are summed in float64."""
    longest, piece = L._matrix.longest_row, L._matrix.backend.piece
    terms = min(longest, piece) + (0 if single else longest // piece)
    return rounding_growth(coefficients, interval, terms)


def _fit(
    response: Response,
    L: Operator,
    enclosure: Enclosure,
    tol: float,
    degree: int | None,
    max_degree: int,
    final: bool,
) -> tuple[Series, float]:
    """One band's series and scale."""
    low, inner_low, inner_high, high = enclosure
    inner = np.array([inner_low, inner_high])
    at_ends = sample(response, inner)
    require_finite(at_ends, inner)
    if low == high:
        return Series(at_ends[:1].copy(), 0.0), float(abs(at_ends[0]))

    samples = Samples(response, (low, high), degree or 0)
    if not samples.values.any():  # look harder before believing that
        samples = Samples(response, (low, high), max(degree or 0, 10_000))
    inside = (samples.points >= inner_low) & (samples.points <= inner_high)
    require_finite(samples.values[inside], samples.points[inside])
    scale = max(samples.peak(inner_low, inner_high), float(np.abs(at_ends).max()))
    outside = samples.peak(low, high)
    in_slack = _SlackError(
        f"the response cannot be fitted to tol={tol:g} on the operator's bounds "
        f"[{low:.6g}, {high:.6g}]: it reaches {outside:.3g} there, against {scale:.3g} on the "
        f"spectrum as far as it is known, [{inner_low:.6g}, {inner_high:.6g}]. If you know an end "
        "of the spectrum, state it, as in gs.operator(M, bounds=(0, None)); or use method='exact'"
    )
    if not math.isfinite(outside) or (outside > HUGE * scale and not final):
        raise in_slack
    shrink = L._scaling.smallest if L._scaling else 1.0  # the scaling will amplify every error
    if degree is not None:
        return samples.truncated(degree), shrink * (scale or outside)
    if outside == 0:
        return Series(np.zeros(1, samples.values.dtype), 0.0), 0.0
    if outside * EPS > tol * scale and outside > HUGE * scale:
        raise in_slack

    scale *= shrink
    series, reached = _shortest(samples, L, tol * scale, max_degree)
    if reached <= tol * scale:
        return series, scale
    if enclosure.slack > 0 and inner_low < inner_high:
        on_spectrum = Samples(response, (inner_low, inner_high))
        require_finite(on_spectrum.values, on_spectrum.points)
        if _shortest(on_spectrum, L, tol * scale, max_degree)[1] <= tol * scale:
            raise in_slack
    reachable = 2 * reached / scale
    best = f"tol={reachable:.1e} is reachable" if reachable < 1 else "no useful tol is reachable"
    cause = (
        "it has a jump, a kink, a pole or a feature too narrow for that degree"
        if series.error > reached / 2 and series.error > 1e3 * EPS * scale
        else "rounding in float64 alone is larger"
    )
    if shrink < 1:
        cause += f" (the random-walk Laplacian amplifies errors {1 / shrink:.2g} times)"
    raise ValueError(
        f"no polynomial up to max_degree={max_degree:,} fits the response to tol={tol:g} on "
        f"[{low:.6g}, {high:.6g}]: {cause}; {best}. Use a smooth response such as "
        "responses.lowpass, an eigenbasis, method='exact' on a small graph, a larger tol or "
        "max_degree, or degree= to accept whatever error that degree gives"
    )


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
