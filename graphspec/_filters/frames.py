"""The frame function S(λ) = Σ |pⱼ(λ)|² of a bank, and the inverse that it gives."""

from __future__ import annotations

import functools
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import scipy  # which loads its slow parts on first use
from numpy.typing import ArrayLike
from scipy.fft import next_fast_len

from .._backend import Array, Floats
from .._errors import positive
from .._operators.core import Operator
from .._operators.linear_map import LinearMap, View
from .._types import DeviceArray
from .refusals import Unfit
from .sampling import Response
from .series import FEWEST_POINTS, Interval, unit_grid, values_on_grid

WORST_CONDITION, FRAME_SLACK = 1e8, 2e-3


class Frame(LinearMap):
    """A bank that is fitted over its operator's whole spectrum, and so can be inverted."""

    _operator: Operator

    @property
    @abstractmethod
    def error_bound(self) -> float: ...

    @abstractmethod
    def _values(self, lam: Floats) -> Array:
        """Each band as it is applied."""

    @abstractmethod
    def _frame_function(self) -> FrameFunction | SampledFrameFunction: ...

    @abstractmethod
    def _reciprocal(self, response: Response, tol: float) -> LinearMap:
        """A filter of the same kind."""

    @functools.cached_property
    def _inverses(self) -> dict[float, LinearMap]:
        return {}

    @property
    def frame_bounds(self) -> tuple[float, float]:
        """The least and the greatest sum of the bands' squares, over the spectrum's range."""
        return self._extremes(self._frame_function())

    def _extremes(self, function: FrameFunction | SampledFrameFunction) -> tuple[float, float]:
        enclosure = self._operator.enclosure(FRAME_SLACK)
        return function.extremes(enclosure.inner_low, enclosure.inner_high)

    def solve(self, bands: ArrayLike, *, tol: float = 1e-6) -> DeviceArray:
        """The signal whose bands are nearest to these, by least squares: the inverse of ``@``.

        Parameters
        ----------
        bands : array, shape (bands, n, ...), or (n, ...) for a single filter
            What ``@`` gave, perhaps changed since.
        tol : float
            The error allowed, relative to the signal's norm. For the random-walk Laplacian,
            "nearest" weights each node by its degree.

        Returns
        -------
        array, shape (n, ...)
            The signal.

        Raises
        ------
        ValueError
            If the bank is not a frame: together its bands miss some part of the spectrum.

        Examples
        --------
        >>> import graphspec as gs
        >>> W = gs.ChebyshevFilter(gs.responses.mexican_hat(4, 3), gs.laplacian(gs.graphs.path(3)))
        >>> W.solve(W @ [1, 2, 4]).round(4)
        array([1., 2., 4.])
        """
        tol = self._space.comm.agree("tol", lambda: positive("tol", tol, 1))
        if tol not in self._inverses:
            self._inverses[tol] = self._inverse(tol)
        y = self._space.read(bands, (len(self._table), self._space.rows)[1 - self._is_bank :])
        # The adjoint in the operator's own inner product keeps its coordinates.
        adjoint = View(self, self._space, self._table.conj(), backward=True)
        with self._space.backend.active():
            # The inverse amplifies the synthesis's rounding, so that is done in double precision.
            double = y.astype(np.result_type(y.dtype, float), copy=False)
            x = self._inverses[tol] @ (adjoint @ double)
            return x.astype(np.result_type(y.dtype, 1j if x.dtype.kind == "c" else 1), copy=False)

    def _inverse(self, tol: float) -> LinearMap:
        function = self._frame_function()
        lower, upper = self._extremes(function)
        require_frame(lower, upper, self.error_bound)
        for offered in tol, *(looser for looser in (1e-9, 1e-6, 1e-3) if looser > tol):
            with suppress(Unfit):
                inverse = self._reciprocal(lambda lam: 1 / function(lam), offered * lower / upper)
                if offered == tol:
                    return inverse
                raise ValueError(
                    f"the bank's inverse cannot reach tol={tol:g}; ask for {offered:g}"
                )
        raise ValueError(
            f"the bank cannot be inverted: the sum of its squares runs from {lower:.1e} to "
            f"{upper:.1e}. Use a smoother, tighter frame, on a symmetric operator"
        )


class SampledFrameFunction:
    """For bands that are cheap to evaluate, but may change on any scale near the low end."""

    def __init__(self, bands: Callable[[Floats], Array]) -> None:
        self._bands = bands

    def __call__(self, lam: Array) -> Array:
        return (np.abs(self._bands(lam)) ** 2).sum(axis=0)

    def extremes(self, low: float, high: float) -> tuple[float, float]:
        shares = np.append(unit_grid(FEWEST_POINTS), np.geomspace(1e-30, 1, 4 * FEWEST_POINTS))
        values = self(low + (high - low) * shares)
        return float(values.min()), float(values.max())


class FrameFunction:
    """Tabulated on a fine grid of angles, since summing long series at many points is slow."""

    def __init__(self, coefficients: Array, interval: Interval) -> None:
        self._interval = interval
        size = max(FEWEST_POINTS, next_fast_len(32 * coefficients.shape[1], real=True))
        self._angles = np.linspace(0, np.pi, size + 1)
        self._table = sum(np.abs(values_on_grid(row, size)) ** 2 for row in coefficients)
        even = [(1, 0.0), (3, 0.0), (5, 0.0)]  # as a function of the angle, at both ends
        self._spline = scipy.interpolate.make_interp_spline(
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
            refined = scipy.optimize.minimize_scalar(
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
