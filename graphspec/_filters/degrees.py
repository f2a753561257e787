"""About what degree a polynomial needs for a response. That is also a measure of its stiffness."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.fft import dct

from .._operators.bounds import Enclosure
from .._operators.core import Operator
from ..responses import Power
from .sampling import Response, knots_of, sample
from .series import unit_grid

# Each number of samples resolves degrees up to this share of itself.
POINTS = 256, 4096, 32_768, 262_144
RESOLVED = 0.75
UNRESOLVED = math.inf  # more samples may tell
HOPELESS = -1.0  # none will: the response is not finite, or rounding rules a polynomial out

FINEST = 1e-13  # no series is fitted more closely than this, unless that is asked for
MOST_MARGIN = 1e3  # masses may amplify an error by any factor, but nearly always by less than this


class Degrees:
    """Few samples can miss a narrow feature. That only misleads an estimate, and never a fit."""

    def __init__(self, L: Operator, span: Enclosure, tol: float) -> None:
        self._low, self._high = span.low, span.high
        self._tol = tol
        self._margin = min(L.coordinates.amplification, MOST_MARGIN)
        self._known: dict[tuple[int, int], float] = {}

    def __call__(self, bank: Sequence[Response], points: int) -> list[float]:
        """For each band, from as few samples as will do, up to `points`."""
        return [self._of(g, points) for g in bank]

    def _of(self, g: Response, most_points: int) -> float:
        degree = UNRESOLVED
        for points in POINTS:
            if degree == UNRESOLVED and points <= most_points:
                if (id(g), points) not in self._known:
                    self._known[id(g), points] = self._measured(g, points)
                degree = self._known[id(g), points]
        return degree

    def _measured(self, g: Response, size: int) -> float:
        """The first degree beyond which the Chebyshev coefficients sum to under the tolerance."""
        low, high = self._low, self._high
        share = polynomial_tol(g, low, high, self._tol) / self._margin
        if not share or has_singularity(g, low, high):
            return HOPELESS
        knots = np.clip(knots_of(g), low, high)
        values = sample(g, np.append(low + (high - low) * unit_grid(size), knots), check=False)
        if not np.isfinite(values).all():
            return HOPELESS
        peak = np.abs(values).max()
        if peak == 0:
            return 0.0
        on_grid = values[: size + 1] / peak
        if np.abs(on_grid).max() < 0.5:  # the peak lies between the points
            return UNRESOLVED
        coefficients = np.abs(dct(on_grid / size, type=1))
        is_enough = np.cumsum(coefficients[:0:-1])[::-1] <= max(share, 1e-14)
        return float(np.argmax(is_enough)) if is_enough[int(RESOLVED * size)] else UNRESOLVED


def has_singularity(g: Response, low: float, high: float) -> bool:
    """Whether it is a power with a pole or a branch point in the interval."""
    return isinstance(g, Power) and bool(g.p < 0 or g.p % 1) and low <= -g.shift < high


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
