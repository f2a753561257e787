"""Families of responses, each with one feature that can be put anywhere in a spectrum."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import responses
from .._backend import Array
from .._filters.sampling import untruncated
from ..responses import Response

Function = Callable[[Any], Any]


def _damped_wave(lam: Array, t: float) -> Array:
    return np.exp(-t * (1 + 2j) * lam)


def _bump(lam: Array, centre: float, width: float) -> Array:
    return np.exp(-(((lam - centre) / width) ** 2))


def _logarithm(lam: Array, shift: float) -> Array:
    return np.log1p(lam / shift)


def _ramp(lam: Array, end: float) -> Array:
    return np.maximum(1 - lam / end, 0)


def _ideal_lowpass(lam: Array, cutoff: float) -> Array:
    return lam < cutoff


def _ideal_highpass(lam: Array, cutoff: float) -> Array:
    return lam > cutoff


def _ideal_bandpass(lam: Array, low: float, high: float) -> Array:
    return (low < lam) & (lam < high)


# Each takes the eigenvalue at which it changes. The lower that is, the stiffer the response.
SMOOTH: dict[str, Callable[[float], Function]] = {
    "heat": lambda at: responses.heat(1 / at),
    "tikhonov": lambda at: responses.tikhonov(1 / at),
    "lowpass": responses.lowpass,
    "highpass": responses.highpass,
    "bandpass": lambda at: responses.bandpass(at / 2, at),
    "complex": lambda at: Response(_damped_wave, (1 / at,)),
    "logarithm": lambda at: Response(_logarithm, (at,)),
    "inverse": lambda at: responses.power(-1, at),
    "matern": lambda at: responses.power(-1.25, at),
    "steep power": lambda at: responses.power(-6, at),
    "root": lambda at: responses.power(0.5, at),
    "spline": lambda at: responses.spline([1, 0.2, 0.9, -0.4, 0.3, 0], (0, at)),
    "scaled spline": lambda at: responses.spline([1, 0.2, 0.9, -0.4, 0], (0, 1e3 * at), at),
    "narrow step": lambda at: responses.lowpass(at, at / 10),
    "narrow band": lambda at: Response(_bump, (at, at / 20), knots=(at,)),
}
SHARP: dict[str, Callable[[float], Function]] = {
    "ramp": lambda at: Response(_ramp, (at,), knots=(at,)),
    "ideal lowpass": lambda at: Response(_ideal_lowpass, (at,), knots=(at,)),
    "ideal highpass": lambda at: Response(_ideal_highpass, (at,), knots=(at,)),
    "ideal bandpass": lambda at: Response(_ideal_bandpass, (at / 2, at), knots=(0.75 * at,)),
}


@dataclass(frozen=True)
class Moved:
    """g(λ − origin): a response for a spectrum that does not start at 0."""

    g: Function
    origin: float

    def __call__(self, lam: Array) -> Array:
        return self.g(lam - self.origin)

    @property
    def knots(self) -> Array:
        return np.add(getattr(self.g, "knots", ()), self.origin)


def placed(family: str, place: float, low: float, high: float) -> Function:
    """A response that changes at this share of the way from `low` to `high`."""
    g = (SMOOTH | SHARP)[family](place * ((high - low) or 1.0))
    if low == 0:
        return g
    if isinstance(g, responses.Power):  # it must stay a power, which has a promise of its own
        return responses.power(g.p, g.shift - low)
    return Moved(g, low)


def values_of(g: Function, lam: Array) -> Array:
    """The response at each eigenvalue, whether it was written for arrays or for one number."""
    g = untruncated(g)
    with np.errstate(all="ignore"):
        try:
            values = np.asarray(g(lam.ravel().copy()))
        except (TypeError, ValueError):
            values = np.zeros(())
        if values.ndim == 0:
            values = np.array([g(value) for value in lam.ravel()])
    return values.astype(np.result_type(values, float)).reshape(lam.shape)


def points_between(g: Function, values: Array) -> Array:
    """From the least to the greatest of these values, on even and on logarithmic scales."""
    low, high = float(values.min()), float(values.max())
    points = [values.ravel()]
    if low < high:
        gap = float(values[values > low].min()) - low
        points.append(np.linspace(low, high, 4001))
        points.append(low + np.geomspace(gap / 1000, high - low, 4001))
        points.append(np.ravel(getattr(g, "knots", ())))
    return np.concatenate(points).clip(low, high)


def peak(g: Function, values: Array) -> float:
    """The max|g| of the accuracy promise, on a spectrum with these eigenvalues."""
    # A power's error is relative to its result, so nothing between the eigenvalues counts.
    points = values if isinstance(g, responses.Power) else points_between(g, values)
    sizes = np.abs(values_of(g, points))
    return float(sizes[np.isfinite(sizes)].max(initial=0))
