"""Polynomial filters."""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np
from numpy.polynomial.chebyshev import chebval
from numpy.typing import ArrayLike

from .._backend import Array, Floats
from .._errors import integer, positive
from .._operators.core import Operator, require_operator
from .._operators.signals import Space, suits_single
from .._solvers.differences import EPS
from .._solvers.recurrences import Disc
from .fitting import Fit, growth_on
from .frames import Frame, FrameFunction
from .polynomial import Polynomial
from .sampling import Response, Responses, as_bank, require_same_table
from .series import Interval, peaks
from .spikes import with_knots
from .weak_ties import fit_for

SINGLE_TOL, SINGLE_EPS = 1e-4, float(np.finfo(np.float32).eps)
USUAL_MAX_DEGREE, DEGREE_LIMIT = 10_000, 1_000_000
MOST_AMPLIFICATION = 10


class ChebyshevFilter(Polynomial, Frame):
    """A response, or a bank of them, prepared for an operator as a Chebyshev series.

    ``H @ x`` filters a signal of shape (n, ...); a bank returns (bands, n, ...). Unless `degree`
    is given, ‖H @ x − g(L) x‖ ≤ tol · max|g| · ‖x‖ for each band, or the constructor raises.
    For float32 signals `tol` is at least 10⁻⁴. A SciPy sparse signal gives a sparse result.

    Parameters
    ----------
    response : callable or list of callables
        g(λ), real or complex, for an array of eigenvalues.
    L : Operator, shape (n, n)
        The operator, such as a graph's Laplacian.
    tol : float
        The error allowed, relative to max|g| over the spectrum's range.
    degree : int, optional
        Use this degree whatever its error, which `error_bound` then reports.
    max_degree : int
        Refuse a response that needs a higher degree than this.

    Attributes
    ----------
    method : str
        "chebyshev".
    degree : int
        The number of sparse products in one application.
    error_bound : float
        The error in float64, in the units of `tol`. For a bank, that of its worst band.
    coefficients : ndarray, shape (degree + 1,) or (bands, degree + 1)
        As `numpy.polynomial.Chebyshev` takes them, with `interval` as the domain.
    interval : (float, float)
        The range of eigenvalues on which the polynomial was fitted.
    frame_bounds : (float, float)
        The least and the greatest sum of the bands' squares, over the spectrum's range.
    shape, dtype, T, H
        As for a matrix. A bank has shape (bands · n, n).

    See Also
    --------
    prepare_filter : Choose among this method and the others.

    References
    ----------
    Hammond, Vandergheynst and Gribonval (2011). Wavelets on graphs via spectral graph theory.
    Applied and Computational Harmonic Analysis 30, 129–150.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> H = gs.ChebyshevFilter(lambda lam: np.exp(-lam), gs.laplacian([[0, 1], [1, 0]]))
    >>> (H @ [1, 0]).round(4)
    array([0.5677, 0.4323])
    """

    method = "chebyshev"

    def __init__(
        self,
        response: Responses,
        L: Operator,
        *,
        tol: float = 1e-6,
        degree: int | None = None,
        max_degree: int = USUAL_MAX_DEGREE,
    ) -> None:
        def checked() -> tuple[list[Response], bool, float]:
            integer("max_degree", max_degree, 0, DEGREE_LIMIT)
            if degree is not None and integer("degree", degree) > max_degree:
                raise ValueError(
                    f"degree={degree:,} is above max_degree={max_degree:,}; raise that too"
                )
            return *as_bank(response), positive("tol", tol, 1)

        bank, is_bank, tol = require_operator(L).comm.agree(
            "the filter", checked, lambda found: (len(found[0]), *found[1:], degree, max_degree)
        )
        fit = fit_for(L, with_knots(bank, L, L.enclosure()), tol, degree, max_degree)
        self._prepare(L, fit, is_bank, tol, promised=degree is None)

    @classmethod
    def _fitted(
        cls, L: Operator, bank: list[Response], is_bank: bool, tol: float, most: int, *options: bool
    ) -> Self:
        prepared = cls.__new__(cls)
        prepared._prepare(
            L, fit_for(L, bank, tol, None, most, *options), is_bank, tol, promised=True
        )
        return prepared

    @classmethod
    def from_coefficients(
        cls, coefficients: ArrayLike, L: Operator, *, lambda_max: float | None = None
    ) -> Self:
        """The filter Σ θₖ Tₖ(L̃), where L̃ is L with its interval mapped to [−1, 1].

        Parameters
        ----------
        coefficients : array, shape (degree + 1,) or (bands, degree + 1)
            The θₖ, from k = 0. The first is not halved.
        L : Operator, shape (n, n)
            The operator, such as a graph's Laplacian.
        lambda_max : float, optional
            Makes L̃ = 2L / lambda_max − I. By default the interval is ``L.bounds``. A value that
            leaves an eigenvalue so far outside that some Tₖ exceeds 10 there is an error.

        Returns
        -------
        ChebyshevFilter
            The filter with exactly these coefficients.

        Examples
        --------
        >>> import graphspec as gs
        >>> L = gs.laplacian(gs.graphs.path(2))
        >>> H = gs.ChebyshevFilter.from_coefficients([1, 1], L, lambda_max=2)
        >>> H @ [1, 0]
        array([ 1., -1.])
        """

        def checked() -> tuple[Array, bool, float | None]:
            top = None if lambda_max is None else positive("lambda_max", lambda_max)
            return *_read_coefficients(coefficients), top

        table, is_bank, top = require_operator(L).comm.agree(
            "the filter", checked, lambda found: (found[0].shape, *found[1:])
        )
        if top is None:
            interval = L.bounds
        else:
            require_cover(L, interval := (0.0, top), table.shape[1] - 1)
        if interval[0] == interval[1]:  # L̃ is −I in the limit, as for a graph with no edges
            table = table @ (-1.0) ** np.arange(table.shape[1])[:, None]
        growth = growth_on(L, table, interval)
        fit = Fit(table, interval, peaks(table), EPS * growth * L.coordinates.amplification, growth)
        prepared = cls.__new__(cls)
        prepared._prepare(L, fit, is_bank, SINGLE_TOL, promised=False)
        return prepared

    def _prepare(self, L: Operator, fit: Fit, is_bank: bool, tol: float, promised: bool) -> None:
        table = fit.coefficients if fit.powers is None else fit.powers
        if L.comm.is_distributed:
            require_same_table(L.comm, table, 1e-12)
        self._operator, self._fit = L, fit
        room = max(tol, SINGLE_TOL) * fit.scales - (fit.errors if promised else 0)
        growth = fit.growth
        if L.matrix.longest_row > L.backend.piece:
            growth = growth_on(L, fit.coefficients, fit.interval, single=True)
        amplification, (low, high) = L.coordinates.amplification, fit.interval
        single = (
            fit.powers is None
            and bool((SINGLE_EPS * growth <= room / amplification).all())
            and suits_single(high - low, *fit.scales / amplification)
        )
        interval = fit.interval if fit.powers is None else Disc((0.0, 2.0))
        space = Space.of(L.matrix, L.coordinates)
        super().__init__(L.matrix, interval, space, table, is_bank, single)

    @property
    def degree(self) -> int:
        return int(self._table.shape[1]) - 1

    @property
    def error_bound(self) -> float:
        return float((self._fit.errors / np.where(self._fit.scales, self._fit.scales, 1)).max())

    @property
    def coefficients(self) -> np.ndarray:
        return np.array(self._fit.coefficients[slice(None) if self._is_bank else 0])

    @property
    def interval(self) -> Interval:
        return self._fit.interval

    def __repr__(self) -> str:
        bands = f"{len(self._table)} bands, " if self._is_bank else ""
        return f"<ChebyshevFilter: {bands}degree {self.degree}, error {self.error_bound:.1e}>"

    def _values(self, lam: Floats) -> Array:
        low, high = self.interval
        return chebval((2 * lam - low - high) / ((high - low) or 1.0), self._fit.coefficients.T)

    def _frame_function(self) -> FrameFunction:
        return FrameFunction(self._fit.coefficients, self.interval)

    def _reciprocal(self, response: Response, tol: float) -> ChebyshevFilter:
        return ChebyshevFilter(response, self._operator, tol=tol, max_degree=100_000)


def _read_coefficients(coefficients: Any) -> tuple[Array, bool]:
    """A row for each band, and whether they came as a bank."""
    table = np.array(coefficients)
    if table.dtype.kind not in "biufc":
        raise TypeError(f"coefficients must be numbers, not {table.dtype}")
    if table.ndim not in (1, 2) or table.size == 0 or not np.isfinite(table).all():
        raise ValueError(
            "coefficients must be finite, with shape (degree + 1,) or (bands, degree + 1); "
            f"these have shape {table.shape}"
        )
    dtype = complex if table.dtype.kind == "c" else float
    return np.atleast_2d(table).astype(dtype), table.ndim == 2


def require_cover(L: Operator, interval: Interval, degree: int) -> None:
    """Raise if T_degree is large at an eigenvalue outside the interval."""
    if degree == 0:
        return
    margin = interval[1] * (math.cosh(math.acosh(MOST_AMPLIFICATION) / degree) - 1) / 2
    for slack in 0.05, 1e-3:
        low, inner_low, inner_high, high = L.enclosure(slack)
        if inner_high > interval[1] + margin or inner_low < -margin:
            raise ValueError(
                f"lambda_max={interval[1]:g} stands for a spectrum in [0, {interval[1]:g}], but "
                f"this one reaches from {inner_low:.6g} to {inner_high:.6g}, where degree {degree} "
                "blows up. Raise lambda_max, or leave it out to use L.bounds"
            )
        if -margin <= low and high <= interval[1] + margin:
            return
