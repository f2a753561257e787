"""Responses: functions of the eigenvalue λ. Any callable will do; these are the common ones.

None depends on the operator or its bounds, and all can be pickled.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr

from ._errors import integer, positive, real
from ._masked import unmasked
from ._splines import Spline

__all__ = [
    "Power",
    "Response",
    "Spline",
    "bandpass",
    "half_cosine",
    "heat",
    "highpass",
    "itersine",
    "lowpass",
    "mexican_hat",
    "meyer",
    "pagerank",
    "power",
    "spline",
    "tikhonov",
    "wave",
]


@dataclass(frozen=True)
class Response:
    """A formula with its parameters. Call it on eigenvalues of any shape.

    Parameters
    ----------
    formula : callable
        It is called as ``formula(lam, *parameters)``.
    parameters : tuple of float
        The formula's further arguments.
    knots : tuple of float
        Places where it changes quickly, at which a fitted polynomial is always checked.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> def bump(lam, centre):
    ...     return np.exp(-100 * (lam - centre) ** 2)
    >>> g = gs.responses.Response(bump, (1.0,), knots=(1.0,))
    >>> g, float(g(1))
    (bump(1), 1.0)
    """

    formula: Callable[..., Any]
    parameters: tuple[float, ...]
    knots: tuple[float, ...] = ()

    def __call__(self, lam: ArrayLike) -> np.ndarray:
        lam = np.asarray(unmasked(lam), complex if np.iscomplexobj(lam) else float)
        values: NDArray[Any] = self.formula(lam, *self.parameters)
        return values

    def __repr__(self) -> str:
        arguments = ", ".join(f"{parameter:g}" for parameter in self.parameters)
        return f"{self.formula.__name__.lstrip('_')}({arguments})"


def heat(t: float) -> Response:
    """exp(−tλ), which lets a signal diffuse along the edges.

    Parameters
    ----------
    t : float
        The time, which is 0 or more. A longer time smooths more.

    Returns
    -------
    Response
        The function of λ.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.responses.heat(2)([0, 1]).round(4)
    array([1.    , 0.1353])
    """
    return Response(_heat, (real("t", t, 0),))


def _heat(lam: Any, t: float) -> Any:
    return np.exp(-t * lam)


def tikhonov(tau: float) -> Response:
    """1 / (1 + τλ), which gives the y that minimises ‖y − x‖² + τ yᵀLy.

    On an operator with a mass, or the random walk's, both terms weigh each node by its mass.

    Parameters
    ----------
    tau : float
        The price τ of roughness, which is 0 or more. A higher price smooths more.

    Returns
    -------
    Response
        The function of λ.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.responses.tikhonov(3)([0, 1])
    array([1.  , 0.25])
    """
    return Response(_tikhonov, (real("tau", tau, 0),))


def _tikhonov(lam: Any, tau: float) -> Any:
    return 1 / (1 + tau * lam)


def wave(t: float) -> Response:
    """cos(t√λ): a wave released from rest, after a time t.

    Parameters
    ----------
    t : float
        The time since the release.

    Returns
    -------
    Response
        The function of λ.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> gs.responses.wave(np.pi)([0, 1, 4])
    array([ 1., -1.,  1.])
    """
    return Response(_wave, (real("t", t),))


def _wave(lam: Any, t: float) -> Any:
    return np.cos(t * np.sqrt(lam + 0j)).real  # smooth below 0 too, where bounds may reach


def pagerank(alpha: float) -> Response:
    """α / (α + (1 − α)λ): personalized PageRank.

    On the random-walk Laplacian, the filter's transpose ``H.T`` takes the restart distribution to
    the PageRank scores. On the normalized one it is the symmetric form
    α (I − (1 − α) D^-1/2 A D^-1/2)⁻¹ that APPNP uses, whose result is not a distribution. A walker
    on a node without edges stays there, whereas NetworkX's restarts.

    Parameters
    ----------
    alpha : float in (0, 1]
        The probability of a restart, typically 0.1 or 0.15. NetworkX's alpha is 1 minus this.

    Returns
    -------
    Response
        The function of λ.

    References
    ----------
    Gasteiger, Bojchevski and Günnemann (2019). Predict then propagate: graph neural networks meet
    personalized PageRank. arXiv:1810.05997.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> L = gs.laplacian(gs.graphs.path(3), "random_walk")
    >>> H = gs.prepare_filter(gs.responses.pagerank(0.15), L)
    >>> (H.T @ np.full(3, 1 / 3)).round(3)
    array([0.257, 0.486, 0.257])
    """
    return Response(_pagerank, (positive("alpha", alpha, 1),))


def _pagerank(lam: Any, alpha: float) -> Any:
    return alpha / (alpha + (1 - alpha) * lam)


def _resolvent_shift(g: object) -> float | None:
    """σ, for a response that is known to be σ / (λ + σ)."""
    if not isinstance(g, Response):
        return None
    if g.formula is _tikhonov and (tau := g.parameters[0]) > 0:
        return 1 / tau
    if g.formula is _pagerank and (alpha := g.parameters[0]) < 1:
        return alpha / (1 - alpha)
    return None


def _steepness(g: object) -> float:
    """A bound on |g′| / g for λ ≥ 0, which is infinite unless the formula is known to have one."""
    if isinstance(g, Response) and g.formula is _heat:
        return g.parameters[0]
    shift = _resolvent_shift(g)
    return 1 / shift if shift else np.inf


class Power(Response):
    """What `power` gives. Filters know it, and keep its error small beside the result itself.

    Attributes
    ----------
    p : float
        The exponent.
    shift : float
        What is added to each eigenvalue.

    Examples
    --------
    >>> import graphspec as gs
    >>> g = gs.responses.power(-0.5, shift=2)
    >>> g.p, g.shift
    (-0.5, 2.0)
    """

    @property
    def p(self) -> float:
        """The exponent."""
        return self.parameters[0]

    @property
    def shift(self) -> float:
        """What is added to each eigenvalue."""
        return self.parameters[1]


def power(p: float, shift: float = 0.0) -> Power:
    """(λ + shift)^p, and 0 on the null space where that would be infinite.

    It gives the pseudo-inverse (p = −1), fractional Laplacians, and Matérn fields (p = −ν/2 with a
    shift). A filter's `tol` is then relative to the result's own norm, and not to max|g|.

    Parameters
    ----------
    p : float
        The exponent, from −100 to 100.
    shift : float
        Added to each eigenvalue. Unless p is a positive integer, none may become negative.

    Returns
    -------
    Power
        The function of λ.

    References
    ----------
    Borovitskiy, Azangulov, Terenin, Mostowsky, Deisenroth and Durrande (2021). Matérn Gaussian
    processes on graphs. AISTATS.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.responses.power(-0.5)([0, 4, 16])
    array([0.  , 0.5 , 0.25])
    """
    return Power(_power, (real("p", p, -100, 100), real("shift", shift)))


def _power(lam: Any, p: float, shift: float) -> Any:
    mu = lam + shift
    if p >= 0:
        return mu**p
    return np.power(mu, p, out=np.zeros_like(mu), where=mu != 0)


def spline(weights: ArrayLike, domain: tuple[float, float], scale: float | None = None) -> Spline:
    """A clamped cubic B-spline, which levels off within one knot span beyond its domain.

    It is twice differentiable everywhere, and linear in the weights.

    Parameters
    ----------
    weights : array, shape (n_weights,)
        At least four. The response starts at the first, ends at the last, and follows the others.
    domain : (float, float)
        The range of eigenvalues that it covers.
    scale : float, optional
        With a scale s the knots are even in μ / (μ + s), for μ = λ − domain[0], so about half of
        them lie within s of the low end. By default they are even in λ.

    Returns
    -------
    Spline
        The function of λ.

    References
    ----------
    Bruna, Zaremba, Szlam and LeCun (2013). Spectral networks and locally connected networks on
    graphs. arXiv:1312.6203.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.responses.spline([1, 0.8, 0.3, 0.1, 0], domain=(0, 2))([0, 1, 2])
    array([1.   , 0.375, 0.   ])
    >>> gs.responses.spline([1, 0.8, 0.3, 0.1, 0], (0, 2), scale=1e-4)([0, 1e-4, 2]).round(3)
    array([1.   , 0.375, 0.   ])
    """
    return Spline(weights, domain, scale)


def lowpass(cutoff: float, width: float | None = None) -> Response:
    """1 below the cutoff, ½ at it and 0 above, with a smooth transition.

    Parameters
    ----------
    cutoff : float
        The eigenvalue at which the response is ½.
    width : float, optional
        The whole transition: at cutoff ± width / 2 the response is within 0.14% of 0 and 1. The
        default is half the cutoff. The degree grows as 1 / width.

    Returns
    -------
    Response
        The function of λ.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.responses.lowpass(1)([0.5, 1, 1.5]).round(3)
    array([1. , 0.5, 0. ])
    """
    return _transition(_lowpass, cutoff, width)


def _lowpass(lam: Any, cutoff: float, width: float) -> Any:
    return ndtr(6 * (cutoff - lam) / width)  # the transition spans ±3 standard deviations


def highpass(cutoff: float, width: float | None = None) -> Response:
    """0 below the cutoff, ½ at it and 1 above. It is 1 minus `lowpass`.

    Parameters
    ----------
    cutoff : float
        The eigenvalue at which the response is ½.
    width : float, optional
        The width of the whole transition, as in `lowpass`.

    Returns
    -------
    Response
        The function of λ.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.responses.highpass(1)([0.5, 1, 1.5]).round(3)
    array([0. , 0.5, 1. ])
    """
    return _transition(_highpass, cutoff, width)


def _highpass(lam: Any, cutoff: float, width: float) -> Any:
    return ndtr(6 * (lam - cutoff) / width)


def _transition(formula: Callable[..., Any], cutoff: float, width: float | None) -> Response:
    if width is None:
        width = positive("cutoff (without a width)", cutoff) / 2
    cutoff = real("cutoff", cutoff)
    return Response(formula, (cutoff, positive("width", width)), (cutoff,))


def bandpass(low: float, high: float, width: float | None = None) -> Response:
    """1 between two cutoffs and 0 outside: `lowpass` at `high` minus `lowpass` at `low`.

    Parameters
    ----------
    low, high : float
        The eigenvalues at which the band begins and ends.
    width : float, optional
        Of each transition, as in `lowpass`. The default is half the band.

    Returns
    -------
    Response
        The function of λ.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.responses.bandpass(1, 2)([0, 1.5, 3]).round(3)
    array([0., 1., 0.])
    """
    low, high = real("low", low), real("high", high)
    if low >= high:
        raise ValueError(f"low must be less than high, but they are {low:g} and {high:g}")
    width = (high - low) / 2 if width is None else positive("width", width)
    return Response(_bandpass, (low, high, width), (low, (low + high) / 2, high))


def _bandpass(lam: Any, low: float, high: float, width: float) -> Any:
    # By symmetry about the centre, both tails are differences of small numbers and not of ones.
    mirrored = np.maximum(lam, low + high - lam)
    return _lowpass(mirrored, high, width) - _lowpass(mirrored, low, width)


def meyer(n_bands: int, lambda_max: float) -> list[Response]:
    """Meyer's wavelets: a low-pass band, then octaves up to `lambda_max`. The squares sum to 1.

    Parameters
    ----------
    n_bands : int
        How many responses the bank has, which is at least 2.
    lambda_max : float
        The top of the spectrum, as from `lambda_max`.

    Returns
    -------
    list of Response
        The bank, from low to high.

    References
    ----------
    Leonardi and Van De Ville (2013). Tight wavelet frames on multislice graphs. IEEE Transactions
    on Signal Processing 61, 3357–3367.

    Examples
    --------
    >>> import graphspec as gs
    >>> sum(g(1.7) ** 2 for g in gs.responses.meyer(6, 4)).round(12)
    np.float64(1.0)
    """
    top = positive("lambda_max", lambda_max)
    count = integer("n_bands", n_bands, 2, 1000)  # more octaves would leave float64's range
    centres = [top / 2**k for k in reversed(range(count - 1))]
    low = Response(_meyer_low, (centres[0],), (centres[0] / 2, centres[0]))
    return [low, *(Response(_meyer_band, (c,), (c / 2, c, 2 * c)) for c in centres)]


def _meyer_rise(lam: Any, end: Any) -> Any:
    """From 0 at end / 2 to 1 at `end`, three times differentiable."""
    u = np.clip(2 * lam / end - 1, 0, 1)
    return (u * u) ** 2 * (35 + u * (-84 + u * (70 - 20 * u)))


def _meyer_low(lam: Any, end: float) -> Any:
    return np.sin(np.pi / 2 * (1 - _meyer_rise(lam, end)))


def _meyer_band(lam: Any, centre: float) -> Any:
    # It rises over the octave below its centre, and falls over the one above.
    is_falling = lam > centre
    rise = _meyer_rise(lam, np.where(is_falling, 2 * centre, centre))
    return np.sin(np.pi / 2 * np.where(is_falling, 1 - rise, rise))


def mexican_hat(n_bands: int, lambda_max: float) -> list[Response]:
    """A low-pass band, then the wavelets tλ·exp(−tλ) at scales t in equal ratios.

    The scales run from 40 / lambda_max to 1 / lambda_max. The sum of the squares is not constant,
    so invert the bank with its filter's ``solve``.

    Parameters
    ----------
    n_bands : int
        How many responses the bank has, which is at least 2.
    lambda_max : float
        The top of the spectrum, as from `lambda_max`.

    Returns
    -------
    list of Response
        The bank, from low to high.

    References
    ----------
    Hammond, Vandergheynst and Gribonval (2011). Wavelets on graphs via spectral graph theory.
    Applied and Computational Harmonic Analysis 30, 129–150.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.responses.mexican_hat(3, lambda_max=4)[-1]([0, 4]).round(3)
    array([0.   , 0.368])
    """
    top = positive("lambda_max", lambda_max)
    count = integer("n_bands", n_bands, 2)
    scales = np.geomspace(40 / top, 1 / top, count - 1).tolist()
    return [Response(_hat_low, (top / 50,)), *(Response(_hat_band, (t,)) for t in scales)]


def _hat_low(lam: Any, width: float) -> Any:
    return 1.2 * np.exp(-1 - np.square(lam / width) ** 2)


def _hat_band(lam: Any, t: float) -> Any:
    return t * lam * np.exp(-t * lam)


def itersine(n_bands: int, lambda_max: float) -> list[Response]:
    """Evenly spaced iterated sines from 0 to `lambda_max`, two deep. The squares sum to 1.

    Parameters
    ----------
    n_bands : int
        How many responses the bank has, which is at least 2.
    lambda_max : float
        The top of the spectrum, as from `lambda_max`.

    Returns
    -------
    list of Response
        The bank, from low to high.

    Examples
    --------
    >>> import graphspec as gs
    >>> [float(g(1).round(3)) for g in gs.responses.itersine(3, lambda_max=4)]
    [0.707, 0.707, 0.0]
    """
    step = positive("lambda_max", lambda_max) / (integer("n_bands", n_bands, 2) - 1)
    return [_window(_itersine, k * step, step) for k in range(n_bands)]


def _itersine(lam: Any, centre: float, reach: float) -> Any:
    return np.sin(np.pi / 2 * _half_cosine(lam, centre, reach))


def half_cosine(n_bands: int, lambda_max: float) -> list[Response]:
    """Evenly spaced Hann windows from 0 to `lambda_max`, three deep. The squares sum to 9/8.

    Parameters
    ----------
    n_bands : int
        How many responses the bank has, which is at least 3.
    lambda_max : float
        The top of the spectrum, as from `lambda_max`.

    Returns
    -------
    list of Response
        The bank, from low to high.

    References
    ----------
    Shuman, Wiesmeyr, Holighaus and Vandergheynst (2015). Spectrum-adapted tight graph wavelet and
    vertex-frequency frames. IEEE Transactions on Signal Processing 63, 4223–4235.

    Examples
    --------
    >>> import graphspec as gs
    >>> float(sum(g(1.7) ** 2 for g in gs.responses.half_cosine(5, lambda_max=4)).round(6))
    1.125
    """
    step = positive("lambda_max", lambda_max) / (integer("n_bands", n_bands, 3) - 2)
    return [_window(_half_cosine, (k - 0.5) * step, 1.5 * step) for k in range(n_bands)]


def _half_cosine(lam: Any, centre: float, reach: float) -> Any:
    return np.sin(np.pi / 2 * np.maximum(1 - abs(lam - centre) / reach, 0)) ** 2


def _window(formula: Callable[..., Any], centre: float, reach: float) -> Response:
    return Response(formula, (centre, reach), (centre - reach, centre, centre + reach))
