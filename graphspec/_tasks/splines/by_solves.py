"""A method for reading examples: Lanczos's process on σ / (μ + σ), for a stiff response.

μ is the eigenvalue less the lowest. A spline whose scale is near σ has even knots in this variable.
"""

from ..._filters.splines import Resolvent
from ..._planning import Stages
from ..._solvers import solver
from ..._solvers.systems import Domain, System
from . import krylov
from .job import FitJob, Found

NAME = "Lanczos with solves"
FIRST_SHIFT = 1e-3  # of the domain's width, if no scale is given. Products suit gentler responses.
TOO_FAR = 30  # a scale so many times under the shift is worth a new start
USUAL_SOLVES = 72
PASSES_AROUND_A_SOLVE = 8


def estimate(job: FitJob) -> float:
    return _seconds(job, _first_shift(job), USUAL_SOLVES)


def build(job: FitJob, budget: float) -> Stages[Found]:
    return (yield from _with_shift(job, _first_shift(job)))


def _with_shift(job: FitJob, shift: float) -> Stages[Found]:
    L, regression, old = job.L, job.regression, None
    base = 0.0 if L.facts.is_positive else L.bounds[0]
    least = shift / (L.outline().high - base + shift)
    for readings in krylov.stages(job, Resolvent(L, base, shift), 1.0):
        mu = shift / readings.eigenvalues.clip(least, 1) - shift
        new, taken = regression.fit(readings._replace(eigenvalues=base + mu)), len(mu)
        if krylov.has_settled(regression, new, old):
            break
        if (scale := new.spline.scale) and TOO_FAR * scale < shift:
            yield _seconds(job, scale, USUAL_SOLVES)
            return (yield from _with_shift(job, scale))
        old = new
        if taken >= USUAL_SOLVES:
            yield _seconds(job, shift, taken)
    return Found(new, f"{taken:,} solves")


def _first_shift(job: FitJob) -> float:
    low, high = job.regression.domain
    scale = job.regression.scale
    if scale is None:
        return high - low
    return FIRST_SHIFT * (high - low) if isinstance(scale, str) else scale


def _seconds(job: FitJob, shift: float, solves: float) -> float:
    domain = Domain(job.L.matrix, job.L.facts, job.x.shape[1])
    solving = solver.estimate(solver.job_for(System(domain, shift, shift), solves))
    return solving + solves * job.costs.passes(krylov.PASSES_IN_A_STEP + PASSES_AROUND_A_SOLVE)
