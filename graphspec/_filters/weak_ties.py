"""Fitting for the random-walk Laplacian, which is not symmetric and so can amplify errors.

It does so by at most √(d_max / d_min), which one outlier makes 10⁵⁰. The true figure is nearly
always modest, so where that bound is useless the filter's error is measured instead.
"""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy.special import chdtri, ndtr

from .._backend import Array
from .._operators.core import Operator, on_its_device
from .._solvers import recurrences
from .._solvers.lanczos import FAILURE_PROBABILITY
from .fitting import ADVISED_DEGREE, FINEST, Fit, fit_bank
from .refusals import Unfit
from .sampling import Response
from .series import Interval, Samples, exact_at_zero
from .walk_series import fit_powers

PROBES, MOST_PASSES, MOST_FITS = 8, 8, 7
# How much more closely than `tol` to fit at first. With a kink, each digit multiplies the degree.
FIRST_MARGIN, FIRST_MARGIN_WITH_KINK = 300.0, 2.0
_SEED = 0x510E527F


@on_its_device
def fit_for(
    L: Operator,
    bank: list[Response],
    tol: float,
    degree: int | None,
    max_degree: int,
    advise: bool = True,
    loosely: bool = False,
) -> Fit:
    """A fit that keeps the promise in the user's own coordinates, for any operator."""
    if L.coordinates.amplification == 1 or degree is not None:
        return fit_bank(
            bank, L, tol, degree, max_degree, L.coordinates.amplification, advise, loosely
        )
    if fit := _any_fit(bank, L, tol, max_degree, loosely):
        return fit
    if not advise:
        raise Unfit
    symmetric = fit_bank(bank, L, tol, None, max_degree, 1.0)  # which raises if it too must
    ways = ["the normalized Laplacian", "a graph without the weakest edges"]
    if fit := fit_powers(bank, L, symmetric, tol, ADVISED_DEGREE):
        ways.insert(0, f"max_degree={fit.powers.shape[1]}")
    elif looser := next(
        (t for t in (1e-6, 1e-3) if t > tol and _any_fit(bank, L, t, max_degree)), 0
    ):
        ways.insert(0, f"tol={looser:g}")
    raise Unfit(
        f"no polynomial up to max_degree={max_degree:,} reaches tol={tol:g}: the degrees span a "
        f"factor of 1e{2 * math.log10(L.coordinates.amplification):.0f}, and along the weak ties "
        f"the random-walk Laplacian amplifies this response's errors. Use {', or '.join(ways)}"
    )


def _any_fit(
    bank: list[Response], L: Operator, tol: float, max_degree: int, loosely: bool = False
) -> Fit | None:
    def with_margin(margin: float) -> Fit | None:
        with suppress(Unfit):
            if tol / margin >= FINEST or margin <= 10:
                return fit_bank(bank, L, tol, None, max_degree, margin, False, loosely)
        return None

    if proven := with_margin(L.coordinates.amplification):
        return proven
    if not (plain := with_margin(1.0)):
        return None
    closer = with_margin(10.0)
    kinked = not closer or closer.coefficients.size > 1.4 * plain.coefficients.size > 40
    margin = FIRST_MARGIN_WITH_KINK if kinked else FIRST_MARGIN
    too_small, too_large = 1.0, L.coordinates.amplification
    for _ in range(MOST_FITS):
        if not margin < too_large:
            margin = math.sqrt(too_small * min(too_large, tol / FINEST))
        if margin < 1.5 * too_small:
            break
        if not (fit := with_margin(margin)):
            too_large = margin
            continue
        degree = fit.coefficients.shape[1] - 1
        if kinked and 0 < degree <= max_degree // 2:
            fit = fit._replace(coefficients=_tapered(bank, L, fit.interval, degree))
        if (error := _measured_error(bank, L, fit, tol)) <= tol:
            return fit._replace(errors=error * fit.scales)
        too_small, margin = margin, margin * 4 * error / tol
    return fit_powers(bank, L, plain, tol, max_degree)


def _tapered(bank: list[Response], L: Operator, interval: Interval, degree: int) -> Array:
    """Each series whole up to a degree, and fading out by twice that.

    What is amplified is the error's derivatives. An abrupt end spreads those over the whole
    interval, while a smooth one keeps them near the response's kinks.
    """
    points = max(2 * degree, 1500) + 64  # never the grid that the plain series came from
    rows = L.comm.together(
        lambda: [Samples(g, interval, points).truncated(2 * degree).coefficients for g in bank]
    )
    table = np.stack(rows) * ndtr(14 * (1.5 - np.arange(2 * degree + 1) / degree))
    if L.facts.null_vector is None:
        return table
    return np.stack([exact_at_zero(row, g, interval) for row, g in zip(table, bank)])


def _measured_error(bank: list[Response], L: Operator, fit: Fit, tol: float) -> float:
    """Against a much longer series.

    That comes from other sample points, so the two round differently, and rounding is measured too.
    """
    matrix, degree = L.matrix, fit.coefficients.shape[1]
    longer = _tapered(bank, L, fit.interval, degree + degree // 2)
    scales = np.where(fit.scales > 0, fit.scales, 1)[:, None]
    tables = [table / scales for table in (fit.coefficients, longer)]
    if np.iscomplexobj(fit.coefficients):
        tables = [np.concatenate([table.real, table.imag]) for table in tables]

    engine = matrix.engine(PROBES, 4 * degree)

    def difference(x: Array, forward: bool) -> Array:
        recurrence = recurrences.analyse if forward else recurrences.synthesise
        ours, better = (recurrence(engine, fit.interval, c, x, np.float64) for c in tables)
        return ours - better

    return measured_norm(L, difference, tol)


def measured_norm(L: Operator, difference: Callable[[Array, bool], Array], tol: float) -> float:
    """A bound on the distance between two banks, over all signals, by power steps from noise.

    `difference` applies it or its transpose, in the matrix's coordinates.
    """
    matrix, engine = L.matrix, L.matrix.engine(PROBES, 1)
    with np.errstate(all="ignore"):
        x = matrix.random_block(np.random.default_rng(_SEED).standard_normal, PROBES)
        size = math.sqrt(float(engine.dot(x, x).sum()))
        # With that probability of failure, the worst signal has at least this share in the noise.
        logs = math.log(size) - math.log(chdtri(PROBES, 1 - FAILURE_PROBABILITY)) / 2
        for passes in range(1, MOST_PASSES + 1):
            forward = passes % 2 == 1
            coordinates = L.coordinates if forward else L.coordinates.adjoint()
            x = coordinates.out_of(difference(coordinates.into(x / size, np.float64), forward))
            blocks = x if forward else x[None]
            size = math.sqrt(sum(float(engine.dot(block, block).sum()) for block in blocks))
            if not 0 < size < math.inf:
                return 0.0 if size == 0 else math.inf
            logs += math.log(size)
            bound = 2 * math.exp(logs / passes)  # the second bank has an error of its own
            if bound <= tol or (passes > 1 and 4 * size > tol):
                break
    return bound
