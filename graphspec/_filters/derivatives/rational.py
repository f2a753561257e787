"""The derivative of a rational form, off the null space and across to it."""

import numpy as np

from ..._backend import Array, Floats
from ...responses import power
from ..methods import prepare
from ..rational.design import Part
from ..rational.fitting import PLAIN
from ..rational.form import Resolvents
from . import Pairs
from .series import Variable, of_series


def off_null(form: Resolvents, u: Array, vs: Array) -> Pairs:
    xp = form.L.backend.xp
    u, vs = form.off_null(u), xp.stack([*map(form.off_null, vs)])
    for part in form.design.parts:
        yield from _of_part(form, part, u, vs[xp.asarray(part.bands)])


def _of_part(form: Resolvents, part: Part, u: Array, vs: Array) -> Pairs:
    """It is a fraction times the whole power of one factor, so the product rule applies."""
    if part.whole < 0:
        X, line = Variable(form.inverse(part, 0.0, part.norm), part.norm), np.array([[0.0, 1.0]])
    else:
        X = Variable.of(form.L.matrix, u.shape[1], part.whole)
        line = np.array([[-part.base, 1.0]]) / part.norm
    powers = [u]
    for _ in range(abs(part.whole)):
        powers.append(line[0, 1] * X.times(powers[-1]) + line[0, 0] * powers[-1])

    fraction, last = part.fraction, powers.pop()
    v: Array = 0.0
    for j, (shift, interval) in enumerate(zip(fraction.shifts.tolist(), fraction.intervals)):
        resolvent = Variable(form.inverse(part, shift, shift), shift, form.off_null)
        v = v + (yield from of_series(resolvent, interval, fraction.coefficients[:, j], last, vs))
    while powers:
        v = yield from of_series(X, PLAIN, line, powers.pop(), v[None])


def across_null(form: Resolvents, slopes: Floats, u: Array, vs: Array) -> Pairs:
    """For changes that move the null space. Between 0 and λ, the weight is (g(λ) − g(0)) / λ."""
    L, xp = form.L, form.L.backend.xp
    inverse, _ = prepare(power(-1), L, form.design.tol, "rational", columns=u.shape[1])

    def divided(block: Array) -> Array:
        return inverse.apply(inverse.table, block, np.float64, False)[0]

    table = form.table.copy()
    at_null, table[:, 0] = xp.asarray(table[:, 0].copy()), 0
    u_null, vs_null = u - form.off_null(u), xp.stack([v - form.off_null(v) for v in vs])
    filtered = form.apply(table, u, np.float64, False)
    for v_null, band, value in zip(vs_null, filtered, at_null):
        yield v_null, divided(band - value * u)
    summed = form.apply(table, vs, np.float64, True) - xp.tensordot(at_null, vs, 1)
    yield divided(summed) + xp.tensordot(xp.asarray(slopes), vs_null, 1), u_null
