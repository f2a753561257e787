"""A bank as Chebyshev series Σ cₖ Tₖ(M̃), where M̃ has the matrix's interval mapped to [−1, 1]."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.polynomial.chebyshev import chebval

from ..._backend import Array, Floats
from ..._operators.core import Operator
from ..._operators.linear_map import LinearMap
from ..._operators.signals import suits_single
from ..._solvers.recurrences import Disc
from ..certificate import proven
from ..form import Form
from ..frames import SeriesSquares, Squares
from ..job import USUAL_CALLS
from ..series import Interval
from .fitting import Fit, growth_on
from .recurrence import apply_series
from .sparse_signals import on_balls

SINGLE_TOL = 1e-4  # the least that is promised for a float32 signal
SINGLE_EPS = float(np.finfo(np.float32).eps)


class Series(Form):
    """The table holds each band's coefficients."""

    method = "chebyshev"
    interval: Interval

    def __init__(
        self, L: Operator, fit: Fit, tol: float, is_promised: bool, calls: int = USUAL_CALLS
    ) -> None:
        """If `tol` is not promised, it only limits the rounding."""
        self.L = L
        self._matrix = L.matrix
        self._calls = calls
        self.coefficients = fit.coefficients
        self.interval = fit.interval
        if fit.powers is None:
            self.table, self._terms_on = fit.coefficients, fit.interval
        else:
            self.table, self._terms_on = fit.powers, Disc((0.0, 2.0))
        self.degree = self.table.shape[1] - 1

        errors = fit.errors / np.where(fit.scales > 0, fit.scales, 1)
        self.certificate = proven(L, errors, fit.peaks + fit.errors)
        if fit.own_errors is not None:
            self.certificate = self.certificate._replace(errors=fit.own_errors)
        room = max(tol, SINGLE_TOL) - (self.certificate.errors if is_promised else 0)
        self.suits_single = fit.powers is None and _suits_single(L, fit, room * fit.scales)

    def apply(self, table: Floats, columns: Array, dtype: Any, backward: bool) -> Array:
        return apply_series(
            self._matrix, self._terms_on, table, columns, dtype, backward, self._calls
        )

    def values(self, lam: Floats) -> Array:
        low, high = self.interval
        unit = (2 * lam.clip(low, high) - low - high) / ((high - low) or 1.0)
        return chebval(unit, self.coefficients.T)

    def summary(self) -> str:
        return f"degree {self.degree}"

    def squares(self) -> Squares:
        return SeriesSquares(self.coefficients, self.interval)

    def sparse_pieces(self, view: LinearMap, x: sp.csc_array) -> Iterator[list[sp.csc_array]]:
        return on_balls(self._matrix, self._terms_on, view, x)


def _suits_single(L: Operator, fit: Fit, room: Floats) -> bool:
    """Whether the rounding of float32 fits in the room that each band has left."""
    growth = fit.growth
    if L.matrix.longest_row > L.backend.piece:
        growth = growth_on(L, fit.coefficients, fit.interval, single=True)
    amplification = L.coordinates.amplification
    low, high = fit.interval
    is_accurate = bool((SINGLE_EPS * growth <= room / amplification).all())
    return is_accurate and suits_single(high - low, *fit.scales / amplification)
