"""Choosing how to differentiate a filter.

A fit that is near to a response need not have a slope that is near. So a response is fitted again,
more finely, by those of the planner's methods that have a derivative.
"""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._backend import Array, Floats
from ..._errors import Refusal
from ..._operators import Operator
from ..._operators.coordinates import PLAIN
from ..._planning import Unsuited, cheapest
from ..._spectrum import Eigenbasis, eigenbasis
from ..basis import dense
from ..form import Form, Origin, Wrapped
from ..job import FilterJob
from ..methods import state_job
from ..polynomial import method as polynomial
from ..polynomial.form import Series
from ..rational import method as rational_method
from ..rational.form import Resolvents
from ..sampling import Response, sample
from ..series import unit_grid
from ..spikes import Knotted
from . import rational
from .series import Variable, of_series
from .slopes import divided_differences, slopes_at

FINER = 1000  # than the filter's own tolerance
FINEST_TOL = 1e-10  # unless the filter's own is finer
MOST_AMPLIFICATION = 1e6  # of the coordinates, by which they magnify the fit's errors
SHORT = 8  # products or solves: so short a form may have missed its response's slope


class Freedom(NamedTuple):
    """What the changes of the matrix that matter can do to its null space."""

    turn: bool
    shrink: bool  # as an edge does that joins two components


def outer_products(
    form: Form, L: Operator, freedom: Freedom, u: Array, vs: Array
) -> Iterator[tuple[Array, Array]]:
    """In the matrix's coordinates. For a complex form, the imaginary parts' vⱼ follow the rest."""
    origin, is_complex = form.origin, form.table.dtype.kind == "c"
    while isinstance(form, Wrapped):
        form = form.form
    if origin is None:  # the polynomial is itself what the user asked for
        assert isinstance(form, Series)
        c = form.coefficients
        yield from _of_polynomial(form, np.vstack([c.real, c.imag]) if is_complex else c, u, vs)
        return
    if L.coordinates.amplification > MOST_AMPLIFICATION:
        raise Refusal(
            "the degrees or masses are too uneven for an accurate gradient to the edge weights. "
            "Use the normalized Laplacian, or give each node a small self-loop"
        )
    bank = _real_bank(origin.bank) if is_complex else origin.bank
    plain = L.seen_through(PLAIN)
    tol = min(origin.tol, max(origin.tol / FINER / L.coordinates.amplification, FINEST_TOL))
    is_exact = isinstance(form, Resolvents) and form.is_exact and form.L is L and not is_complex
    built: Any = form if is_exact else _planned(origin, bank, plain, tol, u.shape[1])

    if isinstance(built, Eigenbasis):
        yield from _by_eigenvectors(built, bank, freedom, u, vs)
    elif _is_flat(built, plain, math.sqrt(tol)):
        yield L.backend.xp.tensordot(L.backend.xp.asarray(_at_zero(bank, plain)), vs, 1), u
    elif isinstance(built, Series):
        yield from _of_polynomial(built, built.coefficients, u, vs)
    else:
        yield from rational.off_null(built, u, vs)
        if any(freedom) and L.facts.null_vector is not None:
            slopes = _at_zero(bank, plain) if freedom.shrink else np.zeros(len(bank))
            yield from rational.across_null(built, slopes, u, vs)


def _planned(
    origin: Origin, bank: Sequence[Response], L: Operator, tol: float, columns: int
) -> Any:
    methods: dict[str, Any] = {
        "chebyshev": polynomial,
        "rational": rational_method,
        "exact": _Dense,
    }
    chosen = [*methods.values()] if origin.method == "auto" else [methods[origin.method]]
    job = state_job(bank, L, tol, origin.method, None, origin.max_degree, 3 * columns)
    try:
        return cheapest(dataclasses.replace(job, methods=chosen), chosen, L.device)[0]
    except Refusal as error:
        raise Refusal(
            "the edge weights can get no gradient, which needs a smooth response or a graph that "
            f"is small enough for all its eigenpairs: {error}"
        ) from None


class _Dense:
    NAME = dense.NAME

    @staticmethod
    def estimate(job: FilterJob) -> float:
        if job.L.matrix.n > dense.MOST_ROWS:
            raise Unsuited(f"a whole eigenbasis is limited to {dense.MOST_ROWS:,} nodes")
        return 2 * job.costs.eigh(job.L.matrix.n) + 2000 * job.costs.rates.call * len(job.bank)

    @staticmethod
    def build(job: FilterJob, budget: float) -> Eigenbasis:
        return eigenbasis(job.L, job.L.matrix.n)


def _by_eigenvectors(
    basis: Eigenbasis, bank: Sequence[Response], freedom: Freedom, u: Array, vs: Array
) -> Iterator[tuple[Array, Array]]:
    """The formula of Daleckii and Krein, which holds for repeated eigenvalues too."""
    lam, V, xp = basis.values, basis.vectors, basis._backend.xp
    spectrum, total = V.T @ u, 0.0
    for g, v in zip(bank, vs):
        slopes = slopes_at(g, lam, float(lam[-1]))
        if not freedom.shrink:  # those eigenvalues stay at 0
            slopes[(lam == 0) & np.isnan(slopes)] = 0
        _require_slopes(slopes, lam)
        total = total + xp.asarray(divided_differences(g, lam, slopes)) * (V.T @ v @ spectrum.T)
    yield V @ total, V


def _of_polynomial(form: Series, c: Floats, u: Array, vs: Array) -> Iterator[tuple[Array, Array]]:
    X = Variable.of(form.L.matrix, u.shape[1], c.shape[1] - 1)
    yield from of_series(X, form.interval, c, u, vs)


def _is_flat(form: Form, L: Operator, share: float) -> bool:
    """As when all the weights are tiny. The response is then a straight line on the spectrum."""
    if form.degree + form.solves > SHORT:
        return False
    values = form.values(L.outline().high * unit_grid(4 * SHORT))
    return bool((np.ptp(values, axis=1) <= share * abs(values).max(axis=1)).all())


def _at_zero(bank: Sequence[Response], L: Operator) -> Floats:
    zero = np.zeros(1)
    slopes = np.concatenate([slopes_at(g, zero, L.outline().high) for g in bank])
    _require_slopes(slopes, np.zeros(len(bank)))
    return slopes


def _require_slopes(slopes: Floats, lam: Floats) -> None:
    if np.isnan(slopes).any():
        where = lam[np.isnan(slopes).argmax()]
        advice = "Use a response that is smooth there"
        if where == 0:
            advice += ", or leave out the weights of zero that would join two components"
        raise ValueError(
            "the result has no derivative with respect to the edge weights, since the response has "
            f"a jump, a kink or a pole at the eigenvalue {where:.6g}. {advice}"
        )


def _real_bank(bank: Sequence[Response]) -> list[Response]:
    def part_of(g: Response, take: Any) -> Response:
        knots = np.asarray(getattr(g, "knots", ()))
        return Knotted(lambda lam: take(sample(g, np.atleast_1d(lam), check=False)), knots)

    return [part_of(g, take) for take in (np.real, np.imag) for g in bank]
