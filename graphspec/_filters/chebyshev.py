"""Polynomial filters."""

import copy
import math
from contextlib import suppress
from typing import Any, Self

import numpy as np

from .._backend import Array, Backend, Floats
from .._errors import integer, positive
from .._operators.core import Operator, require_operator
from .._operators.differences import EPS
from .._operators.scaling import scale_in, scale_out
from .._operators.signals import read_own_rows, suits_single
from . import recurrences
from .base import Filter
from .fitting import Fit, growth_on
from .frames import FrameFunction, require_frame
from .impulses import local_pieces
from .refusals import Unfit
from .sampling import Responses, as_bank
from .series import Interval, peaks
from .weak_ties import fit_for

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
        backend.require_same("the filter", (len(bank), is_bank, tol, degree, max_degree))
        fit = fit_for(bank, L, tol, degree, max_degree)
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
        backend = require_operator(L)._matrix.backend
        with backend.collectively():
            table, is_bank = _read_coefficients(coefficients)
            top = None if lambda_max is None else positive("lambda_max", lambda_max)
        backend.require_same("the filter", (table.shape, is_bank, top))
        if top is None:
            interval = L.bounds
        else:
            require_cover(L, interval := (0.0, top), table.shape[1] - 1)
        if interval[0] == interval[1]:  # L̃ is −I in the limit, as for a graph with no edges
            table = table @ (-1.0) ** np.arange(table.shape[1])[:, None]
        growth = growth_on(L, table, interval)
        fit = Fit(table, interval, peaks(table), EPS * growth * L._amplification, growth)
        prepared = cls.__new__(cls)
        prepared._prepare(L, fit, is_bank, SINGLE_TOL, promised=False)
        return prepared

    def _prepare(self, L: Operator, fit: Fit, is_bank: bool, tol: float, promised: bool) -> None:
        table = fit.coefficients if fit.powers is None else fit.powers
        super().__init__(L._matrix.backend, L._matrix.rows, table, is_bank)
        if self._backend.is_distributed:
            _require_same_table(self._backend, table)
        self._operator, self._fit, self._largest_entry = L, fit, L._largest_entry
        self._inverses: dict[float, ChebyshevFilter] = {}
        room = max(tol, SINGLE_TOL) * fit.scales - (fit.errors if promised else 0)
        growth = fit.growth
        if L._matrix.longest_row > L._matrix.backend.piece:
            growth = growth_on(L, fit.coefficients, fit.interval, single=True)
        self._single_is_enough = (
            fit.powers is None
            and bool((SINGLE_EPS * growth <= room / L._amplification).all())
            and suits_single(fit.interval[1] - fit.interval[0], *fit.scales / L._amplification)
        )

    @property
    def degree(self) -> int:
        return int(self._table.shape[1]) - 1

    @property
    def error_bound(self) -> float:
        return float((self._fit.errors / np.where(self._fit.scales, self._fit.scales, 1)).max())

    @property
    def coefficients(self) -> Array:
        return self._fit.coefficients[slice(None) if self._is_bank else 0].copy()

    @property
    def interval(self) -> Interval:
        return self._fit.interval

    def __repr__(self) -> str:
        bands = f"{len(self._table)} bands, " if self._is_bank else ""
        return f"<ChebyshevFilter: {bands}degree {self.degree}, error {self.error_bound:.1e}>"

    @property
    def frame_bounds(self) -> tuple[float, float]:
        """The least and greatest Σ |pⱼ(λ)|² of the polynomials, over the spectrum's range."""
        return self._extremes(FrameFunction(self._fit.coefficients, self.interval))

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
        with self._backend.collectively():
            tol = positive("tol", tol, 1)
        self._backend.require_same("tol", tol)
        if tol not in self._inverses:
            self._inverses[tol] = self._inverse(tol)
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

    def _inverse(self, tol: float) -> "ChebyshevFilter":
        function = FrameFunction(self._fit.coefficients, self.interval)
        lower, upper = self._extremes(function)
        require_frame(lower, upper, self.error_bound)
        for offered in tol, *(looser for looser in (1e-9, 1e-6, 1e-3) if looser > tol):
            with suppress(Unfit):
                inverse = ChebyshevFilter(
                    lambda lam: 1 / function(lam),
                    self._operator,
                    tol=offered * lower / upper,
                    max_degree=100_000,
                )
                if offered == tol:
                    return inverse
                raise ValueError(
                    f"the bank's inverse cannot reach tol={tol:g}; ask for {offered:g}"
                )
        raise ValueError(
            f"the bank cannot be inverted: the sum of its squares runs from {lower:.1e} to "
            f"{upper:.1e}. Use a smoother, tighter frame, on a symmetric operator"
        )

    def _sparse_pieces(self, x: Any, apply: Any) -> Any:
        return local_pieces(self, x, apply)

    def _analyse(self, table: Floats, columns: Array) -> Array:
        scaling = self._operator._scaling
        if len(table) == 1:
            return self._run(recurrences.clenshaw, table[0], columns, scaling)[None]
        return self._run(recurrences.analyse, table, columns, scaling)

    def _synthesise(self, table: Floats, columns: Array) -> Array:
        scaling = self._operator.T._scaling
        if len(table) == 1:
            return self._run(recurrences.clenshaw, table[0], columns[0], scaling)
        return self._run(recurrences.synthesise, table, columns, scaling)

    def _run(self, recurrence: Any, c: Floats, columns: Array, scaling: Any) -> Array:
        dtype = columns.dtype if self._single_is_enough else np.float64
        engine = self._operator._matrix.engine(columns.shape[-1], self.degree)
        interval = self.interval if self._fit.powers is None else recurrences.Disc((0.0, 2.0))
        if self.degree == 0:  # the interval may have no width; with a weight of 0 any will do
            c, interval = np.stack([c[..., 0], 0 * c[..., 0]], axis=-1), (0.0, 1.0)
        y = recurrence(engine, interval, c, scale_in(scaling, columns, dtype), dtype)
        return scale_out(scaling, y)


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


def _require_same_table(backend: Backend, table: Array) -> None:
    """To within rounding, since machines may differ in their last bits."""
    backend.require_same("the filter", (table.shape, table.dtype))
    parts = np.hstack([table.real, table.imag])
    most, least = backend.allmax(parts), -backend.allmax(-parts)
    if (most - least > 1e-12 * np.abs(most).max(axis=1, keepdims=True)).any():
        raise ValueError("the filter differs between ranks; give each the same response")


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
