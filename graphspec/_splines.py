"""Cubic splines as responses."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy  # which loads its slow parts on first use
from numpy.typing import ArrayLike, NDArray

from ._errors import positive, real
from ._masked import unmasked
from ._planning import Plan

FEWEST_WEIGHTS = 4


class Spline:
    """A cubic spline response, as `spline` and `fit_spline` give. Call it on eigenvalues.

    Parameters
    ----------
    weights : array, shape (n_weights,)
        At least four numbers, which the response follows from one end of the domain to the other.
    domain : (float, float)
        The range of eigenvalues that it covers.
    scale : float, optional
        Knots crowd within about this distance of the domain's low end, as in `spline`.

    Attributes
    ----------
    weights : ndarray, shape (n_weights,)
        The weights that were given.
    domain : (float, float)
        The range that was given.
    scale : float or None
        The scale that was given, or that `fit_spline` found. None means even knots.
    knots : ndarray
        Where the pieces meet, and where it becomes constant beyond each end. With a small scale it
        only tends to a constant beyond the high end.
    residual : float or None
        From `fit_spline`, ‖g(L) x − y‖ / ‖y‖ on the examples. It may overstate by about 10⁻⁴.
    plan : Plan or None
        From `fit_spline`, the method by which it read the examples.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.responses.Spline([1, 1, 0, 0], domain=(0, 2))([0, 1, 2])
    array([1. , 0.5, 0. ])
    """

    scale: float | None = None
    residual: float | None = None
    plan: Plan | None = None

    def __init__(
        self, weights: ArrayLike, domain: tuple[float, float], scale: float | None = None
    ) -> None:
        given = np.asarray(unmasked(weights))
        if given.dtype.kind not in "biuf":
            raise TypeError(f"spline weights must be real numbers, not {given.dtype}")
        if given.ndim != 1 or len(given) < FEWEST_WEIGHTS or not np.isfinite(given).all():
            raise ValueError(
                f"a cubic spline needs a list of at least {FEWEST_WEIGHTS} finite weights; "
                f"these have shape {given.shape}"
            )
        self.weights = given.astype(np.float64)
        self.domain = read_domain(domain)
        self.scale = read_scale(scale)
        self.knots = self._eigenvalues(np.arange(-1, len(given) - 1) / (len(given) - 3))

    def __call__(self, lam: ArrayLike) -> np.ndarray:
        return _evaluate(self.weights, self._places(lam))

    def basis(self, lam: ArrayLike) -> np.ndarray:
        """The matrix that takes the weights to the response's values.

        Parameters
        ----------
        lam : array
            The eigenvalues.

        Returns
        -------
        ndarray, with the shape of `lam` and a last axis of length n_weights
            The share of each weight in each value.

        Examples
        --------
        >>> import graphspec as gs
        >>> gs.responses.spline([1, 1, 0, 0], domain=(0, 2)).basis(1)
        array([0.125, 0.375, 0.375, 0.125])
        """
        return _evaluate(np.eye(len(self.weights)), self._places(lam))

    def __repr__(self) -> str:
        scale = "" if self.scale is None else f", scale={self.scale!r}"
        return f"spline({self.weights.round(4).tolist()}, domain={self.domain}{scale})"

    def _places(self, lam: ArrayLike) -> NDArray[np.float64]:
        """On the axis where the knots are even, and the domain runs from 0 to 1."""
        low, high = self.domain
        share = (np.asarray(unmasked(lam), np.float64) - low) / (high - low)
        if self.scale is None:
            return share
        s = self.scale / (high - low)
        # Beyond these shares nothing changes. The lower is at the place −1, short of the pole.
        share = share.clip(-s / (2 + s), 1e17 * s)
        return share / (share + s) * (1 + s)

    def _eigenvalues(self, places: NDArray[np.float64]) -> NDArray[np.float64]:
        """The inverse of `_places`, without those that no eigenvalue reaches."""
        low, high = self.domain
        if self.scale is None:
            return low + (high - low) * places
        s = self.scale / (high - low)
        places = places[places - 1 < s]
        return low + self.scale * places / (1 - places + s)


def read_scale(scale: Any) -> float | None:
    return None if scale is None else positive("scale", scale)


def read_domain(domain: Any) -> tuple[float, float]:
    if np.shape(domain) != (2,):
        raise TypeError(f"domain must be a pair such as (0, 2), not {domain!r}")
    low, high = (real("each end of the domain", end) for end in domain)
    if low >= high:
        raise ValueError(f"domain must be (low, high) with low < high, not ({low:g}, {high:g})")
    return low, high


def _evaluate(weights: Any, places: NDArray[np.float64]) -> NDArray[np.float64]:
    """Σⱼ weights[j] · Bⱼ(u), for the clamped cubic B-splines Bⱼ and u = the place in knot spans."""
    spans = len(weights) - 3
    knots = np.arange(-3.0, spans + 4).clip(0, spans)
    curve = scipy.interpolate.BSpline.construct_fast(knots, weights, 3)
    u = np.asarray(places * spans)
    values: NDArray[np.float64] = curve(u.clip(0, spans))
    # Over one more span the slope follows Hermite's cubic down to 0, and the curvature with it.
    for end, outwards, beyond in (0, -1, u < 0), (spans, 1, u > spans):
        if beyond.any():
            s = np.minimum(abs(u[beyond] - end), 1)
            values[beyond] += np.multiply.outer(s - s**3 + s**4 / 2, outwards * curve(end, 1))
            values[beyond] += np.multiply.outer(s**2 / 2 - 2 * s**3 / 3 + s**4 / 4, curve(end, 2))
    return values
