"""Cubic splines as responses."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy  # which loads its slow parts on first use
from numpy.typing import ArrayLike, NDArray

from ._errors import real

FEWEST_WEIGHTS = 4


class Spline:
    """A cubic spline response, as `spline` and `fit_spline` give. Call it on eigenvalues.

    Parameters
    ----------
    weights : array, shape (n_weights,)
        At least four numbers, which the response follows from one end of the domain to the other.
    domain : (float, float)
        The range of eigenvalues that it covers.

    Attributes
    ----------
    weights : ndarray, shape (n_weights,)
        The weights that were given.
    domain : (float, float)
        The range that was given.
    knots : ndarray, shape (n_weights,)
        Where the pieces meet, including one span beyond each end, from where it is constant.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.responses.Spline([1, 1, 0, 0], domain=(0, 2))([0, 1, 2])
    array([1. , 0.5, 0. ])
    """

    def __init__(self, weights: ArrayLike, domain: tuple[float, float]) -> None:
        given = np.asarray(weights)
        if given.dtype.kind not in "biuf":
            raise TypeError(f"spline weights must be real numbers, not {given.dtype}")
        if given.ndim != 1 or len(given) < FEWEST_WEIGHTS or not np.isfinite(given).all():
            raise ValueError(
                f"a cubic spline needs a list of at least {FEWEST_WEIGHTS} finite weights; "
                f"these have shape {given.shape}"
            )
        self.weights = given.astype(np.float64)
        self.domain = read_domain(domain)
        low, high = self.domain
        self.knots = low + (high - low) * np.arange(-1, len(given) - 1) / (len(given) - 3)

    def __call__(self, lam: ArrayLike) -> np.ndarray:
        return _evaluate(self.weights, self.domain, lam)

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
        return _evaluate(np.eye(len(self.weights)), self.domain, lam)

    def __repr__(self) -> str:
        return f"spline({self.weights.round(4).tolist()}, domain={self.domain})"


def read_domain(domain: Any) -> tuple[float, float]:
    if np.shape(domain) != (2,):
        raise TypeError(f"domain must be a pair such as (0, 2), not {domain!r}")
    low, high = (real("each end of the domain", end) for end in domain)
    if low >= high:
        raise ValueError(f"domain must be (low, high) with low < high, not ({low:g}, {high:g})")
    return low, high


def _evaluate(weights: Any, domain: tuple[float, float], lam: ArrayLike) -> NDArray[np.float64]:
    """Σⱼ weights[j] · Bⱼ(u), for the clamped cubic B-splines Bⱼ and u = λ in knot spans."""
    spans = len(weights) - 3
    knots = np.arange(-3.0, spans + 4).clip(0, spans)
    curve = scipy.interpolate.BSpline.construct_fast(knots, weights, 3)
    u = (np.asarray(lam, np.float64) - domain[0]) * (spans / (domain[1] - domain[0]))
    values: NDArray[np.float64] = curve(u.clip(0, spans))
    # Over one more span the slope follows Hermite's cubic down to 0, and the curvature with it.
    for end, outwards, beyond in (0, -1, u < 0), (spans, 1, u > spans):
        if beyond.any():
            s = np.minimum(abs(u[beyond] - end), 1)
            values[beyond] += np.multiply.outer(s - s**3 + s**4 / 2, outwards * curve(end, 1))
            values[beyond] += np.multiply.outer(s**2 / 2 - 2 * s**3 / 3 + s**4 / 4, curve(end, 2))
    return values
