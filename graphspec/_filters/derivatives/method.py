"""Choosing how to differentiate a filter.

A fit that is near to a response need not have a slope that is near. So a response is fitted again,
more finely, by those of the planner's methods that have a derivative.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebfit, chebint

from ..._backend import Array
from ..._errors import ConvergenceError, Refusal
from ..._operators import Operator
from ..._operators.coordinates import PLAIN
from ..._planning import Plan, Unsuited, cheapest
from ..._spectrum import Eigenbasis, eigenbasis
from ..basis import dense
from ..form import Form, Wrapped
from ..job import USUAL_COLUMNS, FilterJob
from ..methods import NAMED, prepare, state_job
from ..polynomial.form import Series
from ..rational.form import Resolvents
from ..sampling import Response, Responses, as_bank, knots_of, sample
from ..series import unit_grid
from ..spikes import Knotted
from . import Derivative, Freedom, Pairs, rational
from .series import Variable, of_series
from .slopes import Slopes, require_slopes

FINER = 1000  # than the filter's own tolerance
FINEST_TOL = 1e-10  # unless the filter's own is finer
MOST_AMPLIFICATION = 1e6  # of the coordinates, by which they magnify the fit's errors
FLAT = 0.01  # of its size: a response that varies less is nearly constant
SHORT = 8  # products or solves: so short a form may have missed its response's slope


def differentiable(
    response: Responses,
    L: Operator,
    tol: float,
    method: str,
    degree: int | None,
    max_degree: int | None,
) -> tuple[Form, Plan]:
    """`prepare`, and the derivative too if the weights are being learned.

    That is made at once, since a response may depend on a variable that changes later.
    """
    form, plan = prepare(response, L, tol, method, degree, max_degree)
    if L.learned and degree is None:
        form.derivative = functools.partial(_refuse, "the filter was prepared under no_grad")
        if L.learned.is_wanted():
            try:
                with L.backend.active():
                    form.derivative = derivative_of(form, L, as_bank(response)[0], tol, method)
            except (Refusal, ConvergenceError) as error:  # which matters only to a backward pass
                form.derivative = functools.partial(_refuse, str(error))
    return form, plan


def _refuse(reason: str, *_: Any) -> Pairs:
    raise Refusal(f"the edge weights can get no gradient: {reason}")


def derivative_of(
    form: Form, L: Operator, bank: Sequence[Response], tol: float, method: str
) -> Derivative:
    """In the matrix's coordinates. For a complex form, the imaginary parts' vⱼ follow the rest."""
    if L.coordinates.amplification > MOST_AMPLIFICATION:
        raise Refusal(
            "the degrees or masses are too uneven for an accurate one. Use the normalized "
            "Laplacian, or give each node a small self-loop"
        )
    is_complex = form.table.dtype.kind == "c"
    bank = _real_bank(bank) if is_complex else bank
    tol = min(tol, max(tol / FINER / L.coordinates.amplification, FINEST_TOL))
    plain = L.seen_through(PLAIN)

    fit: Any = _unwrapped(form)
    if not (isinstance(fit, Resolvents) and fit.is_exact and fit.L is L and not is_complex):
        fit = _planned(bank, plain, tol, method)
    if isinstance(fit, Eigenbasis):
        return _by_eigenvectors(fit, bank)
    # The fit's error is relative to the response's values, so it can hide all of a slight slope.
    if _is_flat(fit, plain, FLAT if isinstance(fit, Series) else math.sqrt(tol)):
        return _by_slopes(plain, bank)
    if isinstance(fit, Series):
        return of_polynomial(fit)

    zero = np.zeros(1)
    at_zero = np.array([Slopes(g, zero, L.outline().high).slopes for g in bank])

    def of_resolvents(freedom: Freedom, u: Array, vs: Array) -> Pairs:
        if freedom.shrink:
            require_slopes(at_zero, zero)
        yield from rational.off_null(fit, u, vs)
        if any(freedom) and L.facts.null_vector is not None:
            slopes = at_zero[:, 0] if freedom.shrink else np.zeros(len(bank))
            yield from rational.across_null(fit, slopes, u, vs)

    return of_resolvents


def _by_slopes(L: Operator, bank: Sequence[Response]) -> Derivative:
    """The integral of a short series through the response's own slopes."""
    high, grid = L.outline().high, unit_grid(2 * SHORT)
    slopes = np.array([Slopes(g, high * grid, high).slopes for g in bank])
    series = chebfit(2 * grid - 1, np.nan_to_num(slopes.T), SHORT if high else 0)
    width = high or 1.0
    c: Array = chebint(series, scl=width / 2).T

    def derivative(freedom: Freedom, u: Array, vs: Array) -> Pairs:
        require_slopes(slopes, high * grid)
        return of_series(Variable.of(L.matrix, u.shape[1], SHORT), (0.0, width), c, u, vs)

    return derivative


def _unwrapped(form: Form) -> Form:
    return _unwrapped(form.form) if isinstance(form, Wrapped) else form


def _planned(bank: Sequence[Response], L: Operator, tol: float, method: str) -> Any:
    """By the method that the user named, if that can be fine enough."""
    methods: dict[str, Any] = NAMED | {"exact": _Dense}
    job = state_job(bank, L, tol, columns=3 * USUAL_COLUMNS)

    def best_of(*chosen: Any) -> Any:
        return cheapest(dataclasses.replace(job, methods=chosen), chosen, L.device)[0]

    if method in methods:
        with suppress(Refusal):
            return best_of(methods[method])
    try:
        return best_of(*methods.values())
    except Refusal as error:
        raise Refusal(
            "it needs a smooth response, or a graph that is small enough for all its eigenpairs, "
            f"and {error}"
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


def _by_eigenvectors(basis: Eigenbasis, bank: Sequence[Response]) -> Derivative:
    """The formula of Daleckii and Krein, which holds for repeated eigenvalues too."""
    lam, V, xp = basis.values, basis.vectors, basis._backend.xp
    bands = [Slopes(g, lam, float(lam[-1])) for g in bank]

    def derivative(freedom: Freedom, u: Array, vs: Array) -> Pairs:
        can_move = (lam != 0) | freedom.shrink
        require_slopes(np.array([band.slopes[can_move] for band in bands]), lam[can_move])
        spectrum, total = V.T @ u, 0.0
        for band, v in zip(bands, vs):
            total = total + xp.asarray(band.divided_differences()) * (V.T @ v @ spectrum.T)
        yield V @ total, V

    return derivative


def of_polynomial(form: Form) -> Derivative:
    series = _unwrapped(form)
    assert isinstance(series, Series)
    c = series.coefficients
    c = np.vstack([c.real, c.imag]) if c.dtype.kind == "c" else c

    def derivative(freedom: Freedom, u: Array, vs: Array) -> Pairs:
        X = Variable.of(series.L.matrix, u.shape[1], c.shape[1] - 1)
        return of_series(X, series.interval, c, u, vs)

    return derivative


def _is_flat(form: Form, L: Operator, share: float) -> bool:
    """As when all the weights are tiny."""
    if form.degree + form.solves > SHORT:
        return False
    values = form.values(L.outline().high * unit_grid(4 * SHORT))
    return bool((np.ptp(values, axis=1) <= share * abs(values).max(axis=1)).all())


def _real_bank(bank: Sequence[Response]) -> list[Response]:
    def part_of(g: Response, take: Any) -> Response:
        knots = knots_of(g)
        return Knotted(lambda lam: take(sample(g, np.atleast_1d(lam), check=False)), knots)

    return [part_of(g, take) for take in (np.real, np.imag) for g in bank]
