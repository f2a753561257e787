"""A response as c + Σⱼ rⱼ / (λ + σⱼ), whose diagonal is a sum of those of inverses."""

import math
from typing import NamedTuple

import numpy as np

from ..._backend import Array, Floats
from ..._filters.job import Unfit
from ..._filters.rational.fitting import fit_sum
from ..._filters.sampling import Response
from ..._filters.spikes import Knots
from ..._filters.survey import Survey
from ..._operators.core import Operator
from ..._solvers.differences import EPS
from ..._solvers.solver import EXACT_METHODS, Solver, job_for
from ..._solvers.systems import Domain, System
from ...responses import Power, _resolvent_shift
from .job import ROUNDING_MARGIN

HIGHEST_ORDER = 4  # of a repeated pole: beyond it, differences leave too few digits
INVERSES_ERROR = 1e-13  # a usual one, which sets how near to each other such poles are put
WORST_INVERSES_ERROR = 1e-7


class Poles(NamedTuple):
    """It misses the response by at most `relative` times that, plus `absolute`."""

    shifts: Floats
    residues: Array
    constant: complex = 0.0
    relative: float = 0.0
    absolute: float = 0.0


def order_of(g: Response, L: Operator) -> int:
    """Of the one pole of a resolvent, or of its first few powers. It is 0 for other responses."""
    if _resolvent_shift(g):
        return 1
    if not isinstance(g, Power) or g.p not in range(-HIGHEST_ORDER, 0):
        return 0
    is_on_null_space = g.shift <= 0 and L.facts.null_vector is not None
    return 0 if g.p < -1 and is_on_null_space else round(-g.p)


def closed_form(g: Response, domain: Domain) -> Poles:
    """For a response that has an order."""
    if shift := _resolvent_shift(g):
        return Poles(np.array([shift]), np.array([shift]))
    assert isinstance(g, Power)
    if g.p == -1:
        return Poles(np.array([g.shift]), np.ones(1))
    # With the poles a little apart, 1 / Πⱼ (λ + σⱼ) has partial fractions.
    order = round(-g.p)
    system = System(domain, g.shift)
    distance = _distance_to_spectrum(system)
    error = _inverses_error(system, distance)
    offsets = error ** (1 / (order + 1)) * (np.arange(order) - (order - 1) / 2)
    shifts = g.shift + distance * offsets
    gaps = shifts - shifts[:, None] + np.eye(order)
    with np.errstate(all="ignore"):  # the result is checked
        return Poles(shifts, 1 / gaps.prod(axis=1), relative=float(offsets @ offsets))


def _distance_to_spectrum(system: System) -> float:
    """A close floor under λ_min + shift. With a loose one, the fractions cancel needlessly."""
    domain = system.domain
    if domain.facts.is_laplacian:
        return system.shift
    # Rows that sum to 0 give the eigenvalue 0, which a solver leaves out. It need not be the least.
    to_zero = system.shift if domain.null.size else math.inf
    gap = Solver(job_for(system, 2), EXACT_METHODS).gap(closely=True)
    return min(to_zero, system.unit * gap.floor)


def _inverses_error(system: System, distance: float) -> float:
    """About how much of an inverse is rounding. It only spaces the poles, and bounds nothing."""
    ground, domain = system.ground, system.domain
    if ground.is_dominant or (domain.facts.is_laplacian and ground.scaling is not None):
        return INVERSES_ERROR  # the pivots are sums, which keep the least eigenvalue whole
    rounding = ROUNDING_MARGIN * EPS * (domain.mean_diagonal + abs(system.shift)) / distance
    return float(np.clip(rounding, INVERSES_ERROR, WORST_INVERSES_ERROR))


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
