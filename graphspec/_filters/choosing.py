"""Choosing the cheapest method that keeps the promise."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.fft import dct

from .._errors import ConvergenceError
from .._operators.core import Operator, on_its_device
from .._solvers.costs import Costs
from ..responses import Power
from .chebyshev import ChebyshevFilter
from .eigen import EigenFilter
from .exact import FINEST_EXACT, on_few, on_whole_basis
from .fitting import ADVISED_DEGREE, polynomial_tol
from .rational import USUAL_COLUMNS, RationalFilter
from .rational_design import Designer
from .refusals import MAX_EXACT_NODES, Unfit
from .sampling import Response, sample
from .series import unit_grid
from .spikes import with_knots

Filter: TypeAlias = ChebyshevFilter | RationalFilter | EigenFilter
EASY_DEGREE = 100  # no other method can beat this by much
BOUNDS_STEPS = 100  # what tight bounds cost, in products on one column
CHOOSING = 5e6  # nanoseconds: a polynomial that takes less is not worth a second thought


@on_its_device
def cheapest(
    L: Operator,
    bank: list[Response],
    is_bank: bool,
    tol: float,
    max_degree: int | None,
    columns: int | None,
) -> Filter:
    """For one signal of so many columns, or with None for many."""
    once, columns = columns is not None, columns or USUAL_COLUMNS
    outline, most = L.outline(), ADVISED_DEGREE if max_degree is None else max_degree
    bank = with_knots(bank, L, outline)
    response, costs = bank if is_bank else bank[0], Costs.of(L.matrix, columns)
    degree = L.comm.agree(
        "the response", lambda: rough_degree(bank, outline.low, outline.high, tol, L)
    )
    # The outline is up to twice as wide as the spectrum, and a degree grows with the root of that.
    saving, bounds = (
        0.2 * degree * costs.product(),
        BOUNDS_STEPS * costs._replace(columns=1).product(),
    )
    loosely, cost = once and saving < bounds, degree * costs.product() + min(0, bounds - saving)

    def polynomial(advise: bool = False) -> Filter:
        return ChebyshevFilter._fitted(L, bank, is_bank, tol, most, advise, loosely and not advise)

    if easy := degree <= EASY_DEGREE or cost <= CHOOSING:
        try:
            return polynomial()
        except ValueError:
            pass
    options: list[tuple[float, Callable[[], Filter]]] = [] if easy else [(cost, polynomial)]
    designer = Designer(bank, L, tol, columns)
    designer.closely = easy  # the polynomial has met something that the estimate missed
    failures: list[Exception] = []
    by_basis = tol >= FINEST_EXACT
    if (
        by_basis
        and L.matrix.n <= MAX_EXACT_NODES
        and all(g.p > 0 for g in designer.powers.values())
    ):
        dense = math.inf if designer.powers else costs.dense() * (not easy or L.matrix.n > 2000)
        options.append((dense, lambda: on_whole_basis(response, L, tol)))
    try:
        quick = designer.quick()
        rational = designer.cost(quick) + designer.cost(None) * bool(quick and designer.powers)
        if by_basis and not quick and not designer.powers:
            options.append((rational, lambda: on_few(response, L, tol, designer.overview())))
        options.append((rational, lambda: RationalFilter._designed(designer, quick, is_bank, tol)))
    except ValueError as error:  # a pole between two eigenvalues is still open to a basis
        designer.require_defined_at_zero()
        failures.append(error)

    for _, prepare in sorted(options, key=lambda option: option[0]):
        if prepare is polynomial and degree == math.inf:
            continue
        try:
            return prepare()
        except (ValueError, ConvergenceError, MemoryError) as error:
            failures.append(error)
    # A method that gave up for a cause of its own has more to say than one that could not fit.
    cause = next((error for error in failures if not isinstance(error, Unfit)), None)
    if (
        designer.powers
        and degree == math.inf
        and not all(g.shift for g in designer.powers.values())
    ):
        raise cause or failures[0]
    cause = cause or (failures[0] if designer.powers else None)
    try:
        return polynomial(advise=not cause)
    except ValueError as error:
        raise cause or error from None


def rough_degree(bank: list[Response], low: float, high: float, tol: float, L: Operator) -> float:
    """About the degree that a polynomial needs, or infinity if that is over about 3,000.

    The few points can miss a narrow feature, which only makes the choice a slower one.
    """
    degree, margin = 0, min(L.coordinates.amplification, 1e3)
    for g in bank:
        if isinstance(g, Power) and (g.p < 0 or g.p % 1) and low <= -g.shift < high:
            return math.inf
        if not (share := polynomial_tol(g, low, high, tol) / margin):
            return math.inf
        for size in 256, 4096:
            knots = np.clip(np.asarray(getattr(g, "knots", ()), float).ravel(), low, high)
            values = sample(g, np.append(low + (high - low) * unit_grid(size), knots), check=False)
            if not np.isfinite(values).all():
                return math.inf
            if not (peak := np.abs(values).max()):
                continue
            tails = np.cumsum(np.abs(dct(values[: size + 1] / peak / size, type=1))[:0:-1])[::-1]
            seen = np.abs(values[: size + 1]).max() >= peak / 2
            if seen and tails[size * 3 // 4] <= max(share, 1e-14):
                degree = max(degree, int(np.argmax(tails <= max(share, 1e-14))))
                break
        else:
            if peak:
                return math.inf
    return degree
