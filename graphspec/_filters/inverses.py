"""The least-squares inverse of a bank W: x = S⁻¹ Wᴴ y, where S = WᴴW is a filter too."""

import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Engine, Floats, Step
from .._errors import Refusal
from .._operators.core import Operator
from .._solvers import recurrences
from .._spectrum.request import ROUNDING
from .basis.form import Diagonalised
from .combined import Combined
from .form import Certificate, Form, Wrapped
from .frames import Squares
from .methods import prepare
from .series import Interval, Samples
from .spikes import Knotted

WORST_CONDITION = 1e8  # of S
MOST_DEGREE = 100_000
MOST_ROUNDS = 20_000  # of a whole analysis and synthesis each
BOUNDS_MARGIN = 1.1  # frame bounds come from samples


class Inverse(NamedTuple):
    table: Array  # with which the bank's own form sums the bands
    reciprocal: Form | None  # S⁻¹, unless that table has taken it in


def inverse_of(form: Form, L: Operator | None, tol: float) -> Inverse:
    squares = form.squares()
    lower, upper = squares.extremes(L)
    if isinstance(_innermost(form), Diagonalised):
        _require_frame(lower, upper, 0.0)
        # Dividing by the bands undoes them exactly, but magnifies the rounding of the products.
        reachable = ROUNDING * math.sqrt(upper / lower)
        if tol < reachable:
            raise _too_fine(tol, 2 * reachable)
        return Inverse(form.table.conj() / (np.abs(form.table) ** 2).sum(axis=0), None)

    assert L is not None
    _require_frame(lower, upper, float(form.certificate.errors.max()))
    for offered in tol, *(looser for looser in (1e-9, 1e-6, 1e-3) if looser > tol):
        if reciprocal := _reciprocal(form, L, squares, (lower, upper), offered):
            if offered > tol:
                raise _too_fine(tol, offered)
            return Inverse(form.table.conj(), reciprocal)
    raise ValueError(
        f"the bank cannot be inverted: the sum of its squares runs from {lower:.1e} to "
        f"{upper:.1e}. Use a smoother, tighter frame, on a symmetric operator"
    )


def _reciprocal(
    form: Form, L: Operator, squares: Squares, bounds: Interval, tol: float
) -> Form | None:
    """S⁻¹ as a filter. An error in it is multiplied by S, and so by up to the condition number."""
    lower, upper = bounds
    share = tol * lower / upper
    methods = {"chebyshev": ["chebyshev"], "rational": ["rational", "chebyshev"]}.get(
        form.method, []
    )
    is_combined = isinstance(_innermost(form), Combined)
    if is_combined:  # S may have jumps, which no fit could follow
        is_small = L.matrix.n <= L.matrix.policy.rescued_nodes
        methods = ["exact"] if is_small and share >= ROUNDING else []
    response = Knotted(lambda lam: 1 / squares(lam), np.empty(0))
    for method in methods:
        with suppress(Refusal):
            return prepare(response, L, share, method, max_degree=MOST_DEGREE)[0]
    if is_combined:
        with suppress(Refusal):
            return _Iterated(form, L, lower, upper, share)
    return None


def _innermost(form: Form) -> Form:
    return _innermost(form.form) if isinstance(form, Wrapped) else form


def _too_fine(tol: float, reachable: float) -> ValueError:
    return ValueError(f"the bank's inverse cannot reach tol={tol:g}; ask for {reachable:.0e}")


def _require_frame(lower: float, upper: float, error: float) -> None:
    """`error` is the bands' own: they can seem to cover a gap by that much."""
    if lower <= upper * max(1 / WORST_CONDITION, min(error, 1e-3) ** 2 * 100):
        raise ValueError(
            f"the bank is not a frame: the sum of its squared responses falls to {lower:.1e}, "
            f"against a peak of {upper:.1e}, so part of the spectrum is lost. Add a band that "
            "covers the gap, and check that the bank was made for this operator's λ_max"
        )


class _Iterated(Form):
    """S⁻¹ as a Chebyshev series in S itself, whose spectrum lies between the frame bounds."""

    def __init__(self, form: Form, L: Operator, lower: float, upper: float, tol: float) -> None:
        self.method = form.method
        self._bank = form
        self._backend = L.backend
        self._bounds = lower / BOUNDS_MARGIN, upper * BOUNDS_MARGIN
        series = Samples(np.reciprocal, self._bounds).shortest(tol / lower / 2, MOST_ROUNDS)
        if series.error > tol / lower / 2:
            raise Refusal("the frame bounds are too far apart")
        self.table = series.coefficients[None]
        self.certificate = Certificate(np.array([tol]), np.array([1 / self._bounds[0]]))

    def apply(self, table: Floats, columns: Array, dtype: Any, backward: bool) -> Array:
        engine = _FrameOperator(self._bank, self._backend.xp)
        coefficients = np.append(table[0], 0.0)  # the recurrence needs a degree of at least 1
        return recurrences.clenshaw(engine, self._bounds, coefficients, columns, np.float64)[None]

    def values(self, lam: Floats) -> Array:
        return 1 / self._bank.squares()(lam)[None]

    def summary(self) -> str:
        return f"{self.table.shape[1]} rounds"


class _FrameOperator(Engine):
    """S as the matrix. With complex bands it sums the squares of both their parts."""

    def __init__(self, form: Form, xp: Any) -> None:
        self.xp = xp
        self._form = form
        self._table = np.concatenate([form.table.real, form.table.imag])
        self._table = self._table[self._table.any(axis=1)]

    def step(self, step: Step) -> None:
        out, x, z, a, b, c, d = step
        bands = self._form.apply(self._table, x, np.float64, False)
        self.combine(out, x, float(b), float(c))
        self.combine(out, self._form.apply(self._table, bands, np.float64, True), float(a))
        if d:
            self.combine(out, z, float(d))
