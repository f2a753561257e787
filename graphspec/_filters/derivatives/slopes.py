"""A response's slopes and divided differences, from nothing but its samples."""

import numpy as np

from ..._backend import Floats
from ..._solvers.differences import EPS
from ..sampling import Response, sample

NOISE = 16 * EPS  # of a response's size
CLOSE = 1e-8  # relative: eigenvalues so near each other are taken for one
KINK = 1e-3  # relative: slopes from the two sides that differ by more are different


def slopes_at(g: Response, lam: Floats, radius: float) -> Floats:
    """NaN where there is none. The spectrum is not negative, so 0 has only one side."""
    size = float(np.abs(sample(g, lam, check=False)).max())
    right, right_doubt = _one_sided(g, lam, radius, size, 1)
    left, left_doubt = _one_sided(g, lam, radius, size, -1)
    has_left = np.isfinite(left_doubt)
    allowed = KINK * (abs(left) + abs(right)) + 10 * (left_doubt + right_doubt)
    is_kink = has_left & ~(abs(left - right) <= allowed)
    return np.where(is_kink, np.nan, np.where(left_doubt < right_doubt, left, right))


def _one_sided(
    g: Response, lam: Floats, radius: float, size: float, side: int
) -> tuple[Floats, Floats]:
    """Second-order differences, and a bound on their rounding.

    Nothing says on what scale g varies. So steps grow from the finest that float64 has, for as long
    as each estimate lies within the rounding of all the finer ones.
    """
    step = np.where(lam > 0, 1e-13 * lam, 1e-17 * min(radius or 1.0, 1.0))
    limit = np.full(len(lam), max(radius, 1.0)) if side > 0 else lam / 4
    here = sample(g, lam, check=False)
    # A response such as 1 − exp(−λ) is rounded as its larger values are.
    far = np.abs(sample(g, np.array([max(radius, 1.0)]), check=False))
    size = max(size, min(float(np.nan_to_num(far[0], posinf=0)), 1.0))

    slope, doubt, agreed = np.zeros(len(lam)), np.full(len(lam), np.inf), np.zeros(len(lam), int)
    low, high = np.full(len(lam), -np.inf), np.full(len(lam), np.inf)
    going = step <= limit
    with np.errstate(all="ignore"):
        while going.any():
            h = np.where(going, (lam + side * step) - lam, 0)  # which is exact
            near, beyond = (sample(g, lam + k * h, check=False) - here for k in (1, 2))
            estimate = (4 * near - beyond) / (2 * h)
            rounding = 4 * NOISE * (size + lam * abs(estimate)) / abs(h)
            going &= (low <= estimate + rounding) & (estimate - rounding <= high)
            low, high = np.maximum(low, estimate - rounding), np.minimum(high, estimate + rounding)
            slope, doubt = np.where(going, estimate, slope), np.where(going, rounding, doubt)
            agreed += going
            step = 2 * step
            going &= step <= limit
    # At a jump or a pole, even the finest steps disagree.
    return np.where(agreed > 3, slope, np.nan), doubt


def divided_differences(g: Response, lam: Floats, slopes: Floats) -> Floats:
    """(g(λᵢ) − g(λⱼ)) / (λᵢ − λⱼ), or the slope where rounding would spoil that."""
    values = sample(g, lam, check=False)
    rises, runs = values[:, None] - values, lam[:, None] - lam
    means = (slopes[:, None] + slopes) / 2
    is_close = abs(runs) <= CLOSE * lam
    is_close |= is_close.T
    is_close |= abs(means * runs - rises) <= NOISE * abs(values).max()
    return np.where(is_close, means, rises / np.where(is_close, 1, runs))
