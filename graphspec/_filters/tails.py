"""Responses that fall like a power from a narrow peak, as ``np.where(lam > 1e-10, 1 / lam, 0)``.

The whole tail is then within tol · max|g| of nothing. But if no eigenvalue lies near the peak, the
tail is the whole result. So such a peak sets the error allowed only as far as eigenvalues reach it.
"""

import numpy as np

from .sampling import Response, is_built_in, sample

# With each doubling of the distance, a power's logarithm falls by the same amount, and an
# exponential's by twice the last.
STEEPENING = 1.4
WOBBLE = 3.0  # in the logarithm, for a tail that swings
NARROW = 1e-4  # of the top of the spectrum
_DOUBLINGS = np.array([1.0, 2.0, 4.0])
_DECADES = 10.0 ** np.arange(-30, 1)


def _falls_like_a_power(g: Response, start: float, wobble: float) -> bool:
    """Over two doublings of λ from this start."""
    values = sample(g, start * _DOUBLINGS, check=False)
    with np.errstate(all="ignore"):
        first, second = -np.diff(np.log(abs(values)))
        return bool(second < STEEPENING * first + wobble)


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
    # A pole that is damped further out shows only near its peak. An exponential has then fallen
    # too little for any wobble to be allowed.
    is_a_power_nearby = _falls_like_a_power(g, 10 * width, wobble=0.0)
    if not (is_a_power_nearby or _falls_like_a_power(g, 100 * width, WOBBLE)):
        return None
    if not is_high[0]:
        return 0.0
    return None if np.isclose(sizes[0], 1) else width
