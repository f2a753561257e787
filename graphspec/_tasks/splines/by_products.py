"""A method for reading examples: Lanczos's process on the operator itself."""

import math

from ..._planning import Stages
from . import krylov
from .job import FitJob, Found

NAME = "Lanczos"
USUAL_STAGES = 3
STEPS_FOR_A_SCALE = 6  # times √(the domain's width / the scale)


def estimate(job: FitJob) -> float:
    scale = job.regression.scale
    steps = _steps(job, None if isinstance(scale, str) else scale)
    return _seconds(job, steps) + USUAL_STAGES * 2 * job.seconds_to_fit


def build(job: FitJob, budget: float) -> Stages[Found]:
    matrix, regression, old = job.L.matrix, job.regression, None
    unit = matrix.largest_entry or 1.0
    for readings in krylov.stages(job, matrix.engine(job.x.shape[1]), unit):
        new = regression.fit(readings._replace(eigenvalues=unit * readings.eigenvalues))
        taken = len(readings.inputs)
        if krylov.has_settled(regression, new, old):
            break
        old = new
        yield _seconds(job, max(taken, _steps(job, new.spline.scale) - taken))
    return Found(new, f"{taken:,} products")


def _steps(job: FitJob, scale: float | None) -> float:
    low, high = job.regression.domain
    usual = krylov.FIRST_STEPS * job.regression.n_weights * krylov.GROWTH ** (USUAL_STAGES - 1)
    return max(usual, STEPS_FOR_A_SCALE * math.sqrt((high - low) / scale)) if scale else usual


def _seconds(job: FitJob, steps: float) -> float:
    costs = job.costs
    return steps * (costs.cg_step() + costs.passes(2) + 3 * costs.rates.wait)
