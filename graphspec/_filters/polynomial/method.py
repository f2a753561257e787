"""A method for filters: a Chebyshev series. It takes one sparse product for each degree."""

import functools
import math

from ..._operators.core import USUAL_SLACK
from ..._planning import LAST_RESORT, PREFERRED, Stages
from ..certificate import MEASURED_COLUMNS, matrix_tol
from ..degrees import FINEST, HOPELESS, POINTS, RESOLVED, UNRESOLVED
from ..job import RISK, FilterJob
from ..sampling import require_same_table
from ..series import FEWEST_POINTS, OVERSAMPLING, fewest_points
from .advice import no_polynomial
from .fitting import Fit, Target
from .form import Series
from .weak_ties import fit_for

NAME = "chebyshev"
BOUNDS_STEPS = 100  # what tight bounds on the spectrum cost, in products on one column
LOOSENESS = 0.2  # of the degree: what they save, since the outline is up to twice as wide
FIT_PASSES = 5  # over the samples, to find the shortest series. Further bands take half.
CALLS_FOR_A_BAND = 30  # Python's time, whatever the samples
SAMPLES_PER_DEGREE = 5 * OVERSAMPLING  # a grid is finer than it need be, and ends are costly


def estimate(job: FilterJob) -> float:
    if job.degree is not None:
        return _seconds(job, job.degree)
    if _fit_dominates(job):  # so a rival may well win before the response has even been sampled
        return _fitting_seconds(job, 0)
    return _seconds_as_seen(job, POINTS[0])


def build(job: FilterJob, budget: float) -> Stages[Series]:
    # More samples tell a high degree from one that is out of reach. With no rival, fitting does.
    points = POINTS[0]
    if _fit_dominates(job) and job.degree is None:
        budget = yield _seconds_as_seen(job, points)
    while budget < math.inf and points < POINTS[-1] and _degree(job, points) == UNRESOLVED:
        points = POINTS[POINTS.index(points) + 1]
        budget = yield _seconds_as_seen(job, points)

    loosely = _suits_loose_bounds(job, points)
    if not loosely and job.degree is None:
        bounds = job.L.enclosure()
        budget = yield _seconds_as_seen(job, points, bounds.high - bounds.low)

    # The estimate may have missed a narrow feature, so a fit goes no higher than is affordable.
    while True:
        most = _affordable_degree(job, budget)
        target = Target(job.L, job.knotted_bank, job.tol, job.degree, most, loosely)
        fit = yield from fit_for(target, functools.partial(_measured_seconds, job))
        if isinstance(fit, Fit):
            break
        if most == job.max_degree:
            raise no_polynomial(target, fit)
        budget = yield _seconds(job, 2 * most) + RISK * _fitting_seconds(job, 2 * most)

    series = Series(job.L, fit, job.tol, is_promised=job.degree is None, calls=job.calls)
    if job.L.comm.is_distributed:
        require_same_table(job.L.comm, series.table, 1e-12)
    if series.degree > job.easy_degree:
        yield _seconds(job, series.degree)
    return series


def _fit_dominates(job: FilterJob) -> bool:
    return not job.easy_degree and job.L.matrix.n <= job.L.matrix.policy.small_graph


def _degree(job: FilterJob, points: int) -> float:
    degrees = job.rough_degrees(points)
    return HOPELESS if (degrees == HOPELESS).any() else float(degrees.max())


def _seconds_as_seen(job: FilterJob, points: int, width: float | None = None) -> float:
    """With the fit, and the least that it could be if so many samples do not show the degree.

    `width` is that of tight bounds on the spectrum, once they are known.
    """
    degree = _degree(job, points)
    if degree == HOPELESS or (degree == UNRESOLVED and points == POINTS[-1]):
        return LAST_RESORT
    if degree <= job.easy_degree:
        return PREFERRED
    looking = 0.0
    if degree == UNRESOLVED:
        degree = RESOLVED * points
        looking = RISK * len(job.bank) * job.costs.sampling(POINTS[POINTS.index(points) + 1])
    span = job.span
    width = span.inner_high - span.inner_low if width is None else width
    degree *= math.sqrt(min(1, width / ((span.high - span.low) or 1)))
    if degree > 2 * job.max_degree:  # a rough degree can be too high, but not by more
        return LAST_RESORT
    is_measured = matrix_tol(job.L, job.tol) < FINEST < job.tol
    applying = (_measured_seconds if is_measured else _seconds)(job, degree)
    return looking + _fitting_seconds(job, degree) + applying


def _measured_seconds(job: FilterJob, degree: float) -> float:
    """Of one application, after a measurement against a series of three times the degree."""
    if degree <= job.easy_degree:  # which is always taken
        return PREFERRED
    costs = job.costs.with_columns(MEASURED_COLUMNS)
    step = costs.product(degree) + costs.mixing(len(job.bank))
    return 2 * degree * step + _seconds(job, degree)


def _seconds(job: FilterJob, degree: float) -> float:
    """Of one application."""
    return degree * (job.costs.product(degree) + job.costs.mixing(len(job.bank)))


def _fitting_seconds(job: FilterJob, degree: float) -> float:
    points = max(map(fewest_points, job.bank)) + SAMPLES_PER_DEGREE * degree
    fitting = (1 + len(job.bank)) / 2 * FIT_PASSES * job.costs.sampling(points)
    return fitting + CALLS_FOR_A_BAND * len(job.bank) * job.costs.rates.call


def _affordable_degree(job: FilterJob, budget: float) -> int:
    if job.degree is not None or budget >= LAST_RESORT:
        return job.max_degree
    degree = FEWEST_POINTS // OVERSAMPLING  # the least samples serve for this one anyway
    while degree < job.max_degree and _seconds(job, degree) <= budget:
        degree *= 2
    return min(degree, job.max_degree)


def _suits_loose_bounds(job: FilterJob, points: int) -> bool:
    """Whether a single use is too short to repay tighter bounds than the job has."""
    if not job.is_single_use or job.degree is not None or job.span.within(USUAL_SLACK):
        return False
    saving = LOOSENESS * _degree(job, points) * job.costs.product()
    return 0 <= saving < BOUNDS_STEPS * job.costs.with_columns(1).product()
