"""The frame function S(λ) = Σ |pⱼ(λ)|² of a bank of polynomials."""

import numpy as np
from scipy.fft import next_fast_len
from scipy.interpolate import make_interp_spline
from scipy.optimize import minimize_scalar

from .._backend import Array, Floats
from .series import FEWEST_POINTS, Interval, values_on_grid

WORST_CONDITION = 1e8


class FrameFunction:
    """Tabulated on a fine grid of angles, since summing long series at many points is slow."""

    def __init__(self, coefficients: Array, interval: Interval) -> None:
        self._interval = interval
        size = max(FEWEST_POINTS, next_fast_len(32 * coefficients.shape[1], real=True))
        self._angles = np.linspace(0, np.pi, size + 1)
        self._table = sum(np.abs(values_on_grid(row, size)) ** 2 for row in coefficients)
        even = [(1, 0.0), (3, 0.0), (5, 0.0)]  # as a function of the angle, at both ends
        self._spline = make_interp_spline(
            np.arange(size + 1.0), self._table, 7, bc_type=(even, even)
        )

    def __call__(self, lam: Array) -> Array:
        return self._spline(self._place(lam))

    def extremes(self, low: float, high: float) -> tuple[float, float]:
        start, stop = self._place(np.array([high, low]))
        places = np.concatenate([[start], np.arange(np.ceil(start), stop), [stop]])
        values, found = self._spline(places), []
        for sign in 1, -1:
            # The extreme lies between grid points, and a zero there decides whether it is a frame.
            best = places[np.argmin(sign * values)]
            near = max(start - best, -1), min(stop - best, 1)
            refined = minimize_scalar(
                lambda d, at=best, s=sign: s * self._spline(at + d),
                bounds=near,
                options={"xatol": 1e-9},
            )
            found.append(max(0.0, sign * min(float(refined.fun), float((sign * values).min()))))
        return found[0], found[1]

    def _place(self, lam: Array) -> Floats:
        low, high = self._interval
        unit = np.clip((lam - low) / ((high - low) or 1.0), 0, 1)
        places: Floats = 2 * np.arctan2(np.sqrt(1 - unit), np.sqrt(unit)) / self._angles[1]
        return places


def require_frame(lower: float, upper: float, error: float = 0.0) -> None:
    """`error` is the polynomials' own: a bank can seem to cover a gap by that much."""
    if lower <= upper * max(1 / WORST_CONDITION, min(error, 1e-3) ** 2 * 100):
        raise ValueError(
            f"the bank is not a frame: the sum of its squared responses falls to {lower:.1e}, "
            f"against a peak of {upper:.1e}, so part of the spectrum is lost. Add a band that "
            "covers the gap, and check that the bank was made for this operator's λ_max"
        )
