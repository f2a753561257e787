"""A response's slopes and divided differences, from nothing but its samples."""

import numpy as np

from ..._backend import Floats
from ..._solvers.differences import EPS
from ..sampling import Response, sample

LEAST_NOISE = 16 * EPS  # of a response's size
MOST_NOISE = 2e-6  # a step that is larger than single precision's is a jump
CLOSE = 1e-8  # relative: eigenvalues so near each other are taken for one
KINK = 1e-3  # relative: slopes from the two sides that differ by more are different
_SPACINGS = 1e-10, 1e-7, 1e-5


class Slopes:
    """Of a response at some eigenvalues, none of which is negative."""

    def __init__(self, g: Response, lam: Floats, radius: float) -> None:
        self._g, self._lam, self._radius = g, lam, radius
        self._values = sample(g, lam, check=False)
        # A response such as 1 − exp(−λ) is rounded as its larger values are.
        far = np.abs(sample(g, np.array([max(radius, 1.0)]), check=False))[0]
        size = max(np.abs(self._values).max(), min(np.nan_to_num(far, posinf=0), 1.0))
        self._noise = np.maximum(LEAST_NOISE * size, self._measured_noise(MOST_NOISE * size))

        (right, right_doubt), (left, left_doubt) = self._one_sided(1), self._one_sided(-1)
        allowed = KINK * (abs(left) + abs(right)) + 10 * (left_doubt + right_doubt)
        is_kink = np.isfinite(left_doubt) & ~(abs(left - right) <= allowed)
        # NaN where there is none. 0 has only one side.
        self.slopes = np.where(is_kink, np.nan, np.where(left_doubt < right_doubt, left, right))

    def _measured_noise(self, most: float) -> Floats:
        """Fourth differences on a fine grid hold little else, unless it is too fine for any."""
        noise = np.zeros(len(self._lam))
        unit = np.maximum(self._lam, 1e-2 * max(self._radius, 1.0))
        for spacing in _SPACINGS:
            points = self._lam[:, None] + spacing * unit[:, None] * np.arange(1, 25) * 0.6180339887
            values = sample(self._g, points.ravel(), check=False).reshape(points.shape)
            with np.errstate(all="ignore"):
                found = np.abs(np.diff(values, 4)).max(axis=1)
            noise = np.where((noise == 0) & (found <= most), found, noise)
        return noise

    def _one_sided(self, side: int) -> tuple[Floats, Floats]:
        """Second-order differences, and a bound on their rounding.

        Nothing says on what scale g varies. So steps grow from the finest that float64 has, for as
        long as each estimate lies within the rounding of all the finer ones.
        """
        lam, radius = self._lam, self._radius
        step = np.where(lam > 0, 1e-13 * lam, 1e-17 * min(radius or 1.0, 1.0))
        limit = np.full(len(lam), max(radius, 1.0)) if side > 0 else lam / 4
        slope, agreed = np.zeros(len(lam)), np.zeros(len(lam), int)
        doubt, high = np.full((2, len(lam)), np.inf)
        low, going = -high, step <= limit
        with np.errstate(all="ignore"):
            while going.any():
                h = np.where(going, (lam + side * step) - lam, 0)  # which is exact
                near, far = (sample(self._g, lam + k * h, False) - self._values for k in (1, 2))
                estimate = (4 * near - far) / (2 * h)
                rounding = 4 * (self._noise + LEAST_NOISE * lam * abs(estimate)) / abs(h)
                going &= (low <= estimate + rounding) & (estimate - rounding <= high)
                low, high = (
                    np.maximum(low, estimate - rounding),
                    np.minimum(high, estimate + rounding),
                )
                slope, doubt = np.where(going, estimate, slope), np.where(going, rounding, doubt)
                agreed += going
                step = 2 * step
                going &= step <= limit
        # At a jump or a pole, even the finest steps disagree.
        return np.where(agreed > 3, slope, np.nan), doubt

    def divided_differences(self) -> Floats:
        """(g(λᵢ) − g(λⱼ)) / (λᵢ − λⱼ), or the slope where rounding would spoil that.

        A slope that does not exist stands as 0.
        """
        lam, values, slopes = self._lam, self._values, np.nan_to_num(self.slopes)
        rises, runs = values[:, None] - values, lam[:, None] - lam
        means = (slopes[:, None] + slopes) / 2
        is_close = (abs(runs) <= CLOSE * lam) | (abs(means * runs - rises) <= self._noise)
        is_close |= is_close.T
        quotients: Floats = np.where(is_close, means, rises / np.where(is_close, 1, runs))
        return quotients


def require_slopes(slopes: Floats, lam: Floats) -> None:
    """With a row for each band."""
    missing = np.isnan(slopes).any(axis=0)
    if missing.any():
        where = lam[missing.argmax()]
        advice = "Use a response that is smooth there"
        if where == 0:
            advice += ", or leave out the weights of zero that would join two components"
        raise ValueError(
            "the result has no derivative with respect to the edge weights, since the response has "
            f"a jump, a kink or a pole at the eigenvalue {where:.6g}. {advice}"
        )
