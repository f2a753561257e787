"""Responses that fall like a power from a narrow peak, as ``np.where(lam > 1e-10, 1 / lam, 0)``.

The whole tail is then within tol · max|g| of nothing. But if no eigenvalue lies near the peak, the
tail is the whole result. So such a peak sets the error allowed only as far as eigenvalues reach it.
"""

import numpy as np

from .._backend import Array
from .sampling import Response, is_built_in, sample

# With each doubling of the distance, a power's logarithm falls by the same amount, and an
# exponential's by twice the last.
STEEPENING = 1.4
WOBBLE = 3.0  # in the logarithm, for a tail that swings
NARROW = 1e-4  # of the top of the spectrum
STEP_BACK = 0.95  # of the distance from a peak, for a slope
_DOUBLINGS = np.array([1.0, 2.0, 4.0])
_DECADES = 10.0 ** np.arange(-30, 1)


def has_tail(g: Response, peak: float, place: float, ends: tuple[float, float]) -> bool:
    """Whether g settles no faster than a power, beyond this place.

    It goes by g's slopes, since the level at which g would settle is not known. g need not be
    defined beyond the spectrum's `ends`.
    """
    farthest = np.clip(peak + 4 * (place - peak), *ends)
    distances = (farthest - peak) / 4 * _DOUBLINGS
    outer = sample(g, (peak + distances).clip(*ends), check=False)
    inner = sample(g, peak + STEP_BACK * distances, check=False)
    with np.errstate(invalid="ignore"):
        return _is_like_a_power(outer - inner)


def _is_like_a_power(values: Array) -> bool:
    """For three values, each twice as far from a peak as the last."""
    with np.errstate(all="ignore"):
        first, second = -np.diff(np.log(abs(values)))
        return bool(second < STEEPENING * first + WOBBLE)


def pole_near_zero(g: Response, top: float) -> float | None:
    """About σ, if g falls from a narrow peak as a power of λ + σ does, and otherwise None.

    It is 0 where g(0) is not that peak, as in a pseudo-inverse. A response that passes the null
    space unchanged has no pole: it smooths, and its error is rightly a share of the signal.
    """
    if is_built_in(g):  # each is scaled to a peak of about 1, or is a `Power`
        return None
    points = np.append(0, top * _DECADES)
    sizes = np.nan_to_num(abs(sample(g, points, check=False)))
    is_high = sizes >= sizes.max() / 2
    width = float(points[is_high][-1])
    if not 0 < width <= NARROW * top:
        return None
    if not _is_like_a_power(sample(g, 100 * width * _DOUBLINGS, check=False)):
        return None
    if not is_high[0]:
        return 0.0
    return None if np.isclose(sizes[0], 1) else width
