"""Rational filters."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Self

import numpy as np

from .._backend import Array, Floats
from .._errors import positive
from .._operators.core import Operator, require_operator
from .frames import Frame, SampledFrameFunction
from .rational_design import FINEST, FIT_SHARE, Design, Designer, Part, must_measure
from .refusals import Unfit
from .resolvents import Resolvents
from .sampling import Response, Responses, as_bank, require_same_table
from .spikes import with_knots
from .weak_ties import measured_norm

USUAL_COLUMNS = 8  # that a prepared filter is taken to serve in all
DETUNING = 1.2  # of the shifts of a second filter, against which the first is measured


class RationalFilter(Resolvents, Frame):
    """A response, or a bank of them, prepared for an operator as a rational function.

    It applies a few solves with L + σI, where a polynomial would take thousands of products. That
    suits responses that change at the very low end of the spectrum, such as long diffusion. It
    keeps the promise of `ChebyshevFilter`, and `prepare_filter` chooses between the two for you.

    Parameters
    ----------
    response : callable or list of callables
        g(λ), real or complex, for an array of eigenvalues.
    L : Operator, shape (n, n)
        The operator whose eigenvalues the response takes.
    tol : float
        The error allowed, relative to max|g| over the spectrum's range. For `responses.power` it is
        relative to the result's own norm.

    Attributes
    ----------
    method : str
        "rational".
    solves : int
        The number of linear solves in one application.
    shifts : ndarray
        The σ of each system that is solved.
    error_bound : float
        The error in float64, in the units of `tol`. For a bank, that of its worst band.
    frame_bounds : (float, float)
        The least and the greatest sum of the bands' squares, over the spectrum's range.
    shape, dtype, T, H
        As for a matrix. A bank has shape (bands · n, n).

    References
    ----------
    van den Eshof and Hochbruck (2006). Preconditioning Lanczos approximations to the matrix
    exponential. SIAM Journal on Scientific Computing 27, 1438–1457.

    Examples
    --------
    >>> import numpy as np
    >>> import graphspec as gs
    >>> H = gs.RationalFilter(gs.responses.tikhonov(1e6), gs.laplacian(gs.graphs.path(2000)))
    >>> H.solves, (H @ np.arange(2000))[[0, -1]].round(1)
    (1, array([ 761.1, 1237.9]))
    """

    method = "rational"

    def __init__(self, response: Responses, L: Operator, *, tol: float = 1e-6) -> None:
        bank, is_bank, tol = require_operator(L).comm.agree(
            "the filter",
            lambda: (*as_bank(response), positive("tol", tol, 1)),
            lambda found: (len(found[0]), *found[1:]),
        )
        with L.backend.active():
            designer = Designer(with_knots(bank, L, L.outline()), L, tol, USUAL_COLUMNS)
            self._prepare(designer, designer.quick(), is_bank, tol)

    @classmethod
    def _designed(cls, designer: Designer, quick: Part | None, is_bank: bool, tol: float) -> Self:
        prepared = cls.__new__(cls)
        prepared._prepare(designer, quick, is_bank, tol)
        return prepared

    def _prepare(self, designer: Designer, quick: Part | None, is_bank: bool, tol: float) -> None:
        L, self._tol, self._measured = designer.L, tol, 0.0
        if not designer.is_measured:
            super().__init__(L, designer.design(quick), is_bank, designer.solvers, designer.made)
            if L.comm.is_distributed:
                require_same_table(L.comm, self._fingerprint(), tol)
            return
        # The worst case is useless, so the error is measured. That needs exact factors.
        for finest in FINEST if designer.solvers.insist() else ():
            with suppress(Unfit):
                designer.tol = min(tol, finest)
                design = designer.design(designer.quick())
                super().__init__(L, design, is_bank, designer.solvers, designer.made)
                self._measured = self._error_beside(
                    designer.design(designer.quick(DETUNING), DETUNING)
                )
                if self._measured <= tol:
                    return
        raise Unfit(
            "along weak ties the operator amplifies this response's errors beyond tol, since its "
            f"degrees or masses span {2 * np.log10(L.coordinates.amplification):.0f} decades. "
            "Use the normalized Laplacian, or a graph without the weakest edges"
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An error that was measured with exact factors holds only with exact factors."""
        vars(self).update(state)
        self._shared.insists = must_measure(self._operator, self._tol)

    def _error_beside(self, design: Design) -> float:
        """The distance to a filter that shares no shift with this one."""
        if not any(part.fraction.solves for part in design.parts):
            return design.tol
        L, scales = self._operator, np.where(design.scales > 0, design.scales, 1)
        other = Resolvents(L, design, self._is_bank, self._shared, self._kept)
        tables = [H._table / scales[:, None] for H in (self, other)]
        if self._table.dtype.kind == "c":
            tables = [np.concatenate([table.real, table.imag]) for table in tables]

        def difference(x: Array, forward: bool) -> Array:
            ours, theirs = (
                H._on_blocks(table, x, float, not forward)
                for H, table in zip((self, other), tables)
            )
            return ours - theirs

        return measured_norm(L, difference, self._tol)

    def _mark(self) -> str:
        return f"{super()._mark()} at {self.shifts.sum():.5g}"

    @property
    def solves(self) -> int:
        return sum(part.solves for part in self._design.parts)

    @property
    def shifts(self) -> np.ndarray:
        parts = self._design.parts
        shifts = [part.fraction.shifts - part.base for part in parts if part.fraction.solves]
        return np.unique(np.concatenate([*shifts, [-p.base for p in parts if p.whole < 0]]))

    @property
    def error_bound(self) -> float:
        parts = self._design.parts
        direct = all(solver.choice.current.is_direct for solver in self._kept.values())
        if any(part.power for part in parts) or not direct:
            return self._tol  # a solver may use all that the fit has left
        fitted = FIT_SHARE * self._tol * max(float(part.fraction.errors.max()) for part in parts)
        return self._measured or (fitted if self._kept or not self.solves else self._tol)

    def __repr__(self) -> str:
        bands = f"{len(self._table)} bands, " if self._is_bank else ""
        return f"<RationalFilter: {bands}{self.solves} solves, error {self.error_bound:.1e}>"

    def _values(self, lam: Floats) -> Array:
        """Each band as it is applied. Where there is no eigenvalue, it takes the nearest value."""
        values = np.zeros((len(self._table), len(lam)), self._table.dtype)
        for part in self._design.parts:
            mu = lam - part.base
            mu = mu.clip(part.low, part.high) if part.fraction.solves else mu
            if part.whole < 0 and not part.low:
                with self._space.backend.active():
                    solver = self._solver(part, 0.0)
                    mu = mu.clip(solver.unit * solver.gap(closely=True).floor)
            with np.errstate(all="ignore"):
                values[part.bands] = part.fraction(mu) * (mu / part.norm) ** part.whole
        if self._operator.facts.null_vector is not None:
            values[:, lam == 0] = self._design.at_null[:, None]
        return values

    def _fingerprint(self) -> Array:
        """Values of the bands that would differ if the responses did."""
        rows = [
            part.fraction(np.append(part.high, part.fraction.shifts)) for part in self._design.parts
        ]
        return np.concatenate([self._design.at_null, *(row.ravel() for row in rows)])[None]

    def _frame_function(self) -> SampledFrameFunction:
        return SampledFrameFunction(self._values)

    def _reciprocal(self, response: Response, tol: float) -> RationalFilter:
        return RationalFilter(response, self._operator, tol=tol)
