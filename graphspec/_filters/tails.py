"""Responses that fall like a power from a narrow peak, as ``np.where(lam > 1e-10, 1 / lam, 0)``.

The whole tail is then within tol · max|g| of nothing. But if no eigenvalue lies near the peak, the
tail is the whole result. So such a peak sets the error allowed only as far as eigenvalues reach it.
"""

import numpy as np

from .sampling import Response, is_built_in, sample

STEP = 4  # times as far from the peak
MOST_FALL = 1e4  # over that step. A sixth power falls by less, and an exponential by far more.
NARROW = 1e-4  # of the top of the spectrum
_DECADES = 10.0 ** np.arange(-30, 1)


def tail_at(g: Response, peak: float, place: float, level: complex = 0.0) -> float:
    """|g − level| at this place, or 0 if it dies away from there faster than a power."""
    points = np.array([place, peak + STEP * (place - peak)])
    here, further = abs(sample(g, points, check=False) - level)
    return float(here) if here < MOST_FALL * further else 0.0


def has_pole_near_zero(g: Response, top: float) -> bool:
    """Whether it falls like a power from a narrow peak there. Its value at 0 may be anything."""
    if is_built_in(g):  # each is scaled to a peak of about 1, or is a `Power`
        return False
    points = top * _DECADES
    sizes = np.nan_to_num(abs(sample(g, points, check=False)))
    width = points[sizes >= sizes.max() / 2][-1]
    return bool(width <= NARROW * top) and tail_at(g, 0.0, 100 * width) > 0
