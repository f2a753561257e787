"""A response as c + Σⱼ rⱼ / (λ + σⱼ), whose diagonal is a sum of those of inverses."""

from typing import NamedTuple

import numpy as np

from ..._backend import Array, Floats
from ..._filters.job import Unfit
from ..._filters.rational.fitting import fit_sum
from ..._filters.sampling import Response
from ..._filters.spikes import Knots
from ..._filters.survey import Survey
from ..._operators.core import Operator
from ...responses import Power, _resolvent_shift

HIGHEST_ORDER = 4  # of a repeated pole: beyond it, differences leave too few digits
INVERSES_ERROR = 1e-13  # a usual one, which sets how near to each other such poles are put


class Poles(NamedTuple):
    """It misses the response by at most `relative` times that, plus `absolute`."""

    shifts: Floats
    residues: Array
    constant: complex = 0.0
    relative: float = 0.0
    absolute: float = 0.0


def closed_form(g: Response, L: Operator) -> Poles | None:
    """For a resolvent, and for its first few powers."""
    if shift := _resolvent_shift(g):
        return Poles(np.array([shift]), np.array([shift]))
    if not isinstance(g, Power):
        return None
    if g.p == -1:
        return Poles(np.array([g.shift]), np.ones(1))
    if g.p not in range(-HIGHEST_ORDER, 0):
        return None
    distance = g.shift + (0.0 if L.facts.is_positive else L.outline().low)  # to the spectrum
    if not distance > 0:
        return None
    # With the poles a little apart, 1 / Πⱼ (λ + σⱼ) has partial fractions.
    order = round(-g.p)
    offsets = INVERSES_ERROR ** (1 / (order + 1)) * (np.arange(order) - (order - 1) / 2)
    shifts = g.shift + distance * offsets
    gaps = shifts - shifts[:, None] + np.eye(order)
    with np.errstate(all="ignore"):  # the result is checked
        return Poles(shifts, 1 / gaps.prod(axis=1), relative=float(offsets @ offsets))


def fitted(g: Response, L: Operator, tol: float) -> Poles:
    """To within `tol` of a typical entry of the diagonal, which is at least max g / n if g ≥ 0."""
    span = L.outline()
    survey = Survey(Knots(L, span).added_to([g]), span, span.low)
    values, absolute = survey.values, tol * float(survey.scales[0]) / L.matrix.n
    relative = tol if values.dtype.kind == "f" and (values >= 0).all() else 0.0
    fraction = None
    if np.isfinite(values).all() and absolute:
        fraction = fit_sum(survey, relative * abs(values) + absolute, 1, 1.0)
    if not fraction:
        raise Unfit("the response is no short sum of poles")
    (terms,), share = fraction.coefficients, float(fraction.errors[0])
    shifts = fraction.shifts[: fraction.solves]
    residues = terms[: len(shifts), -1] * shifts
    return Poles(shifts - span.low, residues, terms[:, 0].sum(), share * relative, share * absolute)
