"""Polynomial filters."""

import copy
import math
from typing import Any, Self

import numpy as np

from .._backend import Array, Floats
from .._errors import integer, positive
from .._operators.core import Operator, require_operator
from .._operators.scaling import scale_in, scale_out
from .._operators.signals import read_own_rows, suits_single
from . import recurrences
from .base import Filter
from .fitting import EPS, Fit, fit_bank, growth_on
from .frames import FrameFunction, require_frame
from .impulses import local_pieces
from .sampling import Responses, as_bank
from .series import Interval, peaks

SINGLE_TOL, SINGLE_EPS = 1e-4, float(np.finfo(np.float32).eps)
DEGREE_LIMIT = 1_000_000
MOST_AMPLIFICATION = 10
FRAME_SLACK = 2e-3


class ChebyshevFilter(Filter):
    """A response, or a bank of them, prepared for an operator as a Chebyshev series.

    ``H @ x`` filters a signal of shape (n, ...); a bank returns (bands, n, ...). Unless `degree`
    is given, ‖H @ x − g(L) x‖ ≤ tol · max|g| · ‖x‖ for each band, or the constructor raises.
    For float32 signals `tol` is at least 10⁻⁴. A SciPy sparse signal gives a sparse result.

    Parameters
    ----------
    response : callable or list of callables
        g(λ), real or complex, for an array of eigenvalues.
    L : Operator, shape (n, n)
    tol : float
        The error allowed, relative to max|g| over the spectrum's range.
    degree : int, optional
        Use this degree whatever its error, which `error_bound` then reports.
    max_degree : int
        Refuse a response that needs a higher degree than this.

    Attributes
    ----------
    degree : int
        The number of sparse products in one application.
    error_bound : float
        The error in float64, in the units of `tol`. For a bank, that of its worst band.
    coefficients : ndarray, shape (degree + 1,) or (bands, degree + 1)
        As `numpy.polynomial.Chebyshev` takes them, with `interval` as the domain.
    interval : (float, float)

    Examples
    --------
    >>> from graphspec import laplacian
    >>> H = ChebyshevFilter(lambda lam: np.exp(-lam), laplacian([[0, 1], [1, 0]]))
    >>> (H @ [1, 0]).round(4)
    array([0.5677, 0.4323])
    """

    def __init__(
        self,
        response: Responses,
        L: Operator,
        *,
        tol: float = 1e-6,
        degree: int | None = None,
        max_degree: int = 10_000,
    ) -> None:
        backend = require_operator(L)._matrix.backend
        with backend.collectively():
            bank, is_bank = as_bank(response)
            tol = positive("tol", tol, 1)
            max_degree = integer("max_degree", max_degree, 0, DEGREE_LIMIT)
            if degree is not None and integer("degree", degree) > max_degree:
                raise ValueError(
                    f"degree={degree:,} is above max_degree={max_degree:,}; raise that too"
                )
        fit = fit_bank(bank, L, tol, degree, max_degree)
        self._prepare(L, fit, is_bank, tol, promised=degree is None)

    @classmethod
    def from_coefficients(
        cls, coefficients: Any, L: Operator, *, lambda_max: float | None = None
    ) -> Self:
        """The filter Σ θₖ Tₖ(L̃), where L̃ is L with its interval mapped to [−1, 1].

        Parameters
        ----------
        coefficients : array, shape (degree + 1,) or (bands, degree + 1)
        L : Operator, shape (n, n)
        lambda_max : float, optional
            Makes L̃ = 2L / lambda_max − I. By default the interval is ``L.bounds``. A value that
            leaves an eigenvalue so far outside that some Tₖ exceeds 10 there is an error.
        """
        L, table = require_operator(L), np.array(coefficients)
        if table.dtype.kind not in "biufc":
            raise TypeError(f"coefficients must be numbers, not {table.dtype}")
        if table.ndim not in (1, 2) or table.size == 0 or not np.isfinite(table).all():
            raise ValueError(
                "coefficients must be finite, with shape (degree + 1,) or (bands, degree + 1); "
                f"these have shape {table.shape}"
            )
        is_bank = table.ndim == 2
        table = np.atleast_2d(table).astype(complex if table.dtype.kind == "c" else float)
        if lambda_max is None:
            interval = L.bounds
        else:
            interval = 0.0, positive("lambda_max", lambda_max)
            require_cover(L, interval, table.shape[1] - 1)
        if interval[0] == interval[1]:  # L̃ is −I in the limit, as for a graph with no edges
            table = table @ (-1.0) ** np.arange(table.shape[1])[:, None]
        scales = peaks(table) * (L._scaling.smallest if L._scaling else 1)
        fit = Fit(table, interval, scales, np.zeros(len(table)), growth_on(L, table, interval))
        prepared = cls.__new__(cls)
        prepared._prepare(L, fit, is_bank, SINGLE_TOL, promised=False)
        return prepared

    def _prepare(self, L: Operator, fit: Fit, is_bank: bool, tol: float, promised: bool) -> None:
        super().__init__(L._matrix.backend, L._matrix.rows, fit.coefficients, is_bank)
        summary = fit.coefficients.shape, f"{np.abs(fit.coefficients).sum():.6e}"
        self._backend.require_same("the filter", summary)
        self._operator, self._fit = L, fit
        self._inverses: dict[float, ChebyshevFilter] = {}
        room = max(tol, SINGLE_TOL) * fit.scales - (fit.errors if promised else 0)
        growth = fit.growth
        if L._matrix.longest_row > L._matrix.backend.piece:
            growth = growth_on(L, fit.coefficients, fit.interval, single=True)
        self._single_is_enough = bool((SINGLE_EPS * growth <= room).all()) and suits_single(
            fit.interval[1] - fit.interval[0], *fit.scales
        )

    @property
    def degree(self) -> int:
        return int(self._table.shape[1]) - 1

    @property
    def error_bound(self) -> float:
        fit = self._fit
        return float(((fit.errors + EPS * fit.growth) / np.where(fit.scales, fit.scales, 1)).max())

    @property
    def coefficients(self) -> Array:
        return (self._table if self._is_bank else self._table[0]).copy()

    @property
    def interval(self) -> Interval:
        return self._fit.interval

    def __repr__(self) -> str:
        bands = f"{len(self._table)} bands, " if self._is_bank else ""
        return f"<ChebyshevFilter: {bands}degree {self.degree}, error {self.error_bound:.1e}>"

    @property
    def frame_bounds(self) -> tuple[float, float]:
        """The least and greatest Σ |pⱼ(λ)|² of the polynomials, over the spectrum's range."""
        return self._extremes(FrameFunction(self._table, self.interval))

    def _extremes(self, function: FrameFunction) -> tuple[float, float]:
        enclosure = self._operator._enclosure(FRAME_SLACK)
        return function.extremes(enclosure.inner_low, enclosure.inner_high)

    def solve(self, bands: Any, *, tol: float = 1e-6) -> Array:
        """The signal whose bands are nearest to these, by least squares: the inverse of ``@``.

        Parameters
        ----------
        bands : array, shape (bands, n, ...), or (n, ...) for a single filter
        tol : float
            Relative to the signal's norm. For the random-walk Laplacian, "nearest" weights each
            node by its degree.

        Returns
        -------
        array, shape (n, ...)

        Raises
        ------
        ValueError
            If the bank is not a frame: together its bands miss some part of the spectrum.
        """
        L = self._operator
        if tol not in self._inverses:
            function = FrameFunction(self._table, self.interval)
            lower, upper = self._extremes(function)
            require_frame(lower, upper, self.error_bound)
            share = positive("tol", tol, 1) * lower / upper
            self._inverses[tol] = ChebyshevFilter(
                lambda lam: 1 / function(lam), L, tol=share, max_degree=100_000
            )
        y = read_own_rows(
            self._backend,
            bands,
            (len(self._table), self._nodes) if self._is_bank else (self._nodes,),
        )
        # The inverse amplifies the synthesis's rounding, so that is done in double precision.
        synthesis = copy.copy(self)
        synthesis._operator = L.T
        with self._backend.active():
            x = self._inverses[tol] @ (
                synthesis.H @ y.astype(np.result_type(y.dtype, float), copy=False)
            )
            return x.astype(np.result_type(y.dtype, 1j if x.dtype.kind == "c" else 1), copy=False)

    def _sparse_pieces(self, x: Any, apply: Any) -> Any:
        return local_pieces(self, x, apply)

    def _analyse(self, table: Floats, columns: Array, peak: float) -> Array:
        scaling = self._operator._scaling
        if len(table) == 1:
            return self._run(recurrences.clenshaw, table[0], columns, peak, scaling)[None]
        return self._run(recurrences.analyse, table, columns, peak, scaling)

    def _synthesise(self, table: Floats, columns: Array, peak: float) -> Array:
        scaling = self._operator.T._scaling
        if len(table) == 1:
            return self._run(recurrences.clenshaw, table[0], columns[0], peak, scaling)
        return self._run(recurrences.synthesise, table, columns, peak, scaling)

    def _run(self, recurrence: Any, c: Floats, columns: Array, peak: float, scaling: Any) -> Array:
        largest = peak * float(self._fit.growth.max()) * max(1, self._operator._largest_entry)
        if largest > 1e300:
            raise ValueError(
                f"filtering a signal as large as {peak:g} would overflow; scale it down"
            )
        dtype = columns.dtype if self._single_is_enough and suits_single(peak) else np.float64
        engine = self._operator._matrix.engine(columns.shape[-1], self.degree)
        interval = self.interval
        if self.degree == 0:  # the interval may have no width; with a weight of 0 any will do
            c, interval = np.stack([c[..., 0], 0 * c[..., 0]], axis=-1), (0.0, 1.0)
        y = recurrence(engine, interval, c, scale_in(scaling, columns, dtype), dtype)
        return scale_out(scaling, y).astype(columns.dtype, copy=False)


def require_cover(L: Operator, interval: Interval, degree: int) -> None:
    """Raise if T_degree is large at an eigenvalue outside the interval."""
    if degree == 0:
        return
    reach = interval[1] * (math.cosh(math.acosh(MOST_AMPLIFICATION) / degree) - 1) / 2
    for slack in 0.05, 1e-3:
        low, inner_low, inner_high, high = L._enclosure(slack)
        if inner_high > interval[1] + reach or inner_low < -reach:
            raise ValueError(
                f"lambda_max={interval[1]:g} stands for a spectrum in [0, {interval[1]:g}], but "
                f"this one reaches from {inner_low:.6g} to {inner_high:.6g}, where degree {degree} "
                "blows up. Raise lambda_max, or leave it out to use L.bounds"
            )
        if -reach <= low and high <= interval[1] + reach:
            return
