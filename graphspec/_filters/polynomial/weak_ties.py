"""Fitting for an operator with masses, which can amplify errors (see `certificate.py`).

Where no series is close enough for the worst case, one is fitted with a smaller *margin* beyond
`tol`, and its error is measured. If that is too large, the margin grows.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ..._backend import Array
from ..._planning import Stages
from ..certificate import measured
from ..degrees import FINEST
from ..series import Interval, Samples, exact_at_zero
from .fitting import Fit, InSlack, OutOfReach, Target, fit_bank
from .form import Series
from .walk_series import fit_powers

MOST_FITS = 7
FIRST_MARGIN = 300.0
FIRST_MARGIN_WITH_KINK = 2.0  # with a kink, each further digit multiplies the degree
ONE_DIGIT = 10.0
KINK_GROWTH = 1.4  # of the degree, for one digit more. A smooth response needs far less.


class Amplified(NamedTuple):
    """A series fits a symmetric operator, but none survives this one's weak ties."""

    symmetric: Fit


def fit_for(
    target: Target, measuring_seconds: Callable[[int], float] = lambda degree: 0.0
) -> Stages[Fit | OutOfReach | InSlack | Amplified]:
    """A fit that keeps the promise in the user's own coordinates, or why there is none.

    Measuring a series takes far longer than applying it, so each measurement is a stage.
    """
    amplification = target.L.coordinates.amplification
    if amplification == 1 or target.degree is not None:
        return fit_bank(target, amplification)
    if fit := _with_margin(target, amplification):
        return fit
    plain = fit_bank(target, 1.0)
    if not isinstance(plain, Fit):
        return plain
    fit = yield from _by_measuring(target, plain, measuring_seconds)
    return fit or fit_powers(target, plain) or Amplified(plain)


def _with_margin(target: Target, margin: float) -> Fit | None:
    if target.tol / margin < FINEST and margin > ONE_DIGIT:
        return None
    fit = fit_bank(target, margin)
    return fit if isinstance(fit, Fit) else None


def _by_measuring(
    target: Target, plain: Fit, seconds: Callable[[int], float]
) -> Stages[Fit | None]:
    tol = target.tol
    closer = _with_margin(target, ONE_DIGIT)
    size = plain.coefficients.size
    has_kink = not closer or closer.coefficients.size > KINK_GROWTH * size > 40
    margin = FIRST_MARGIN_WITH_KINK if has_kink else FIRST_MARGIN
    too_small, too_large = 1.0, target.L.coordinates.amplification
    for _ in range(MOST_FITS):
        if not margin < too_large:
            margin = math.sqrt(too_small * min(too_large, tol / FINEST))
        if margin < 1.5 * too_small:
            break
        fit = _with_margin(target, margin)
        if not fit:
            too_large = margin
            continue
        degree = fit.coefficients.shape[1] - 1
        if has_kink and 0 < degree <= target.max_degree // 2:
            fit = fit._replace(coefficients=_tapered(target, fit.interval, degree))
        yield seconds(fit.coefficients.shape[1] - 1)
        errors = _measured_errors(target, fit)
        if errors.max() <= tol:
            return fit._replace(own_errors=errors)
        too_small, margin = margin, margin * 4 * errors.max() / tol
    return None


def _tapered(target: Target, interval: Interval, degree: int) -> Array:
    """Each series whole up to a degree, and fading out by twice that.

    What is amplified is the error's derivatives. An abrupt end spreads those over the whole
    interval, while a smooth one keeps them near the response's kinks.
    """
    L, bank = target.L, target.bank
    points = max(2 * degree, 1500) + 64  # never the grid that the plain series came from
    rows = L.comm.together(
        lambda: [Samples(g, interval, points).truncated(2 * degree).coefficients for g in bank]
    )
    table = np.stack(rows) * ndtr(14 * (1.5 - np.arange(2 * degree + 1) / degree))
    if L.facts.null_vector is None:
        return table
    return np.stack([exact_at_zero(row, g, interval) for row, g in zip(table, bank)])


def _measured_errors(target: Target, fit: Fit) -> Array:
    """Against a much longer series.

    That comes from other sample points, so the two round differently, and rounding is measured too.
    """
    terms = fit.coefficients.shape[1]
    longer = fit._replace(coefficients=_tapered(target, fit.interval, terms + terms // 2))
    ours, better = (Series(target.L, each, target.tol, False, calls=1) for each in (fit, longer))
    return measured(target.L, ours, better, fit.scales, target.tol).errors
