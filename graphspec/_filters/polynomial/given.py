"""A series from coefficients that the user gives."""

import math
from typing import Any

import numpy as np

from ..._backend import Array
from ..._backend.exchange import to_host
from ..._errors import positive
from ..._operators.core import Operator
from ..._solvers.differences import EPS
from ..sampling import require_same_table
from ..series import BETWEEN_POINTS, Interval, peaks
from .fitting import Fit, growth_on
from .form import SINGLE_TOL, Series

MOST_GROWTH = 10  # of a Chebyshev polynomial, at an eigenvalue outside its interval


def given_series(coefficients: Any, L: Operator, lambda_max: float | None) -> tuple[Series, bool]:
    """The series, and whether it came as a bank."""

    def checked() -> tuple[Array, bool, float | None]:
        top = None if lambda_max is None else positive("lambda_max", lambda_max)
        return *_read_coefficients(coefficients), top

    table, is_bank, top = L.comm.agree(
        "the filter", checked, lambda found: (found[0].shape, *found[1:])
    )
    if L.comm.is_distributed:
        require_same_table(L.comm, table, 1e-12)
    interval = L.bounds if top is None else (0.0, top)
    beyond = 1.0 if top is None else require_cover(L, interval, table.shape[1] - 1)
    if interval[0] == interval[1]:  # L̃ is −I in the limit, as for a graph with no edges
        table = table @ (-1.0) ** np.arange(table.shape[1])[:, None]
    scales = peaks(table)
    # By Chebyshev's own inequality, no polynomial grows faster beyond the interval than Tₖ does.
    ceilings = BETWEEN_POINTS * scales * beyond
    growth = growth_on(L, table, interval)
    fit = Fit(table, interval, scales, ceilings, EPS * growth, growth)
    return Series(L, fit, SINGLE_TOL, is_promised=False), is_bank


def _read_coefficients(coefficients: Any) -> tuple[Array, bool]:
    """A row for each band, and whether they came as a bank."""
    table = np.array(to_host(coefficients))
    if table.dtype.kind not in "biufc":
        raise TypeError(f"coefficients must be numbers, not {table.dtype}")
    if table.ndim not in (1, 2) or table.size == 0 or not np.isfinite(table).all():
        raise ValueError(
            "coefficients must be finite, with shape (degree + 1,) or (bands, degree + 1); "
            f"these have shape {table.shape}"
        )
    dtype = complex if table.dtype.kind == "c" else float
    return np.atleast_2d(table).astype(dtype), table.ndim == 2


def require_cover(L: Operator, interval: Interval, degree: int) -> float:
    """Raise if T_degree is large at an eigenvalue outside [0, top]. Else give a bound on it."""
    top = interval[1]
    if degree == 0:
        return 1.0
    margin = top * (math.cosh(math.acosh(MOST_GROWTH) / degree) - 1) / 2
    for slack in 0.05, 1e-3, min(1e-3, margin / top / 2):
        low, inner_low, inner_high, high = L.enclosure(slack)
        if inner_high > top + margin or inner_low < -margin:
            raise ValueError(
                f"lambda_max={top:g} stands for a spectrum in [0, {top:g}], but "
                f"this one reaches from {inner_low:.6g} to {inner_high:.6g}, where degree {degree} "
                "blows up. Raise lambda_max, or leave it out to use L.bounds"
            )
        outside = max(0.0, -low, high - top)
        if outside <= margin:
            break
    return math.cosh(min(700.0, degree * math.acosh(1 + 2 * outside / top)))
