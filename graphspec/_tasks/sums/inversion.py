"""A method for sums: the diagonals of a few inverses, by selected inversion of exact factors."""

import math

import numpy as np

from ..._backend import Floats
from ..._errors import Refusal
from ..._filters.job import RISK
from ..._filters.rational.method import SUM_SAMPLES, USUAL_SHIFTS
from ..._planning import Stages, Unsuited
from ..._progress import Progress
from ..._solvers.differences import EPS
from ..._solvers.factor import exact
from ..._solvers.factor.orders import Use
from ..._solvers.systems import Breakdown, Domain, System
from .job import SumJob, Sums, rounding_by_repeats
from .poles import Poles, closed_form, fitted, order_of

NAME = "selected inversion"
FIT_SHARE = 1 / 10  # of the goal


def estimate(job: SumJob) -> float:
    orders = [order_of(g, job.L) for g in job.bank]
    poles = sum(order or USUAL_SHIFTS for order in orders)
    fitting = RISK * orders.count(0) * job.costs().sampling(SUM_SAMPLES)
    return fitting + exact.seconds(job.domain, _use(job, poles))


def build(job: SumJob, budget: float) -> Stages[Sums]:
    L = job.L
    orders = [order_of(g, L) for g in job.bank]
    tol = FIT_SHARE * job.goal
    fits = {k: fitted(g, L, tol) for k, g in enumerate(job.bank) if not orders[k]}
    use = _use(job, sum(orders) + sum(len(fit.shifts) for fit in fits.values()))
    budget = yield exact.seconds(job.domain, use)
    yield from exact.search(job.domain, use, budget)

    bands = [fits.get(k) or closed_form(g, job.domain) for k, g in enumerate(job.bank)]
    shifts = np.unique(np.concatenate([band.shifts for band in bands])).tolist()
    if job.domain.null.size and min(shifts, default=0) < 0:
        raise Unsuited("the shift is negative")
    sums = _summed(job, bands, shifts)
    if job.is_trace:
        sums = Sums(*(part.sum(axis=1, keepdims=True) for part in sums[:2]))
    if not job.is_met_by(sums):
        raise Refusal("rounding leaves too few digits in the inverses")
    detail = "1 factor" if len(shifts) == 1 else f"{len(shifts)} factors"
    return sums._replace(detail=detail, device="cpu")


def _use(job: SumJob, poles: int) -> Use:
    repeats = 1 if job.L.facts.attracts else 2
    return Use(job.costs().on_host(), repeats * poles * exact.WITH_INVERSION, 0)


@np.errstate(all="ignore")  # the result is checked
def _summed(job: SumJob, bands: list[Poles], shifts: list[float]) -> Sums:
    n = job.L.matrix.n
    dtype = np.result_type(*(band.residues for band in bands), *(band.constant for band in bands))
    values, errors = np.zeros((len(bands), n), dtype), np.zeros((len(bands), n))
    with Progress("inverting") as bar:
        for done, shift in enumerate(shifts):
            diagonal, rounding = _inverses_diagonal(job.domain, shift)
            for k, band in enumerate(bands):
                residue = band.residues[band.shifts == shift].sum()
                values[k] += residue * diagonal
                errors[k] += abs(residue) * rounding
            bar.show((done + 1) / len(shifts))
    for k, band in enumerate(bands):
        values[k] += band.constant
        errors[k] += band.relative * abs(values[k]) + band.absolute
    return Sums(values, errors)


def _inverses_diagonal(domain: Domain, shift: float) -> tuple[Floats, Floats]:
    """And a bound on each entry's rounding."""
    system = System(domain, shift)

    def in_unit(change: float) -> Floats:
        return _diagonal(System(domain, shift, unit=change * system.unit))[0]

    diagonal, terms = _diagonal(system)
    rounding = 8 * math.sqrt(len(diagonal)) * EPS * terms
    if not (system.ground.is_dominant and domain.facts.is_graph):
        rounding += rounding_by_repeats(diagonal, in_unit)
    return diagonal, rounding


def _diagonal(system: System) -> tuple[Floats, Floats]:
    """Of the inverse or the pseudo-inverse; and the magnitudes of its terms."""
    try:
        factor = exact.factorise(system)
    except Breakdown:
        raise Unsuited("a shifted matrix is singular") from None
    if factor.negatives:
        raise Unsuited("a shifted matrix is not positive definite")
    inverse = exact.selected_inverse(factor).diagonal() / system.unit
    if not system.is_tied:
        return inverse, inverse

    # The pseudo-inverse is (I − vvᵀ) Z (I − vvᵀ) in each component, for the null vector v.
    null, engine = system.domain.null, system.engine
    vectors = null.sparse_vectors()
    v = vectors @ np.ones(null.size)
    image = system.domain.block(v[:, None]).copy()
    factor.solve(image, image)
    cross = v * engine.leave(image)[:, 0] / system.unit
    whole = v**2 * ((vectors != 0) @ ((vectors != 0).T @ cross))
    at_null = v**2 / system.shift if system.shift else 0.0
    return inverse - 2 * cross + whole + at_null, inverse + abs(whole) + at_null
