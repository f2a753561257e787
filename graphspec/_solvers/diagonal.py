"""A method for systems: conjugate gradients, scaled by the diagonal. It runs on any device."""

import math

from .goals import Preconditioner, SystemJob
from .systems import Domain

NAME = "conjugate gradients"
STEPS_PER_ROOT = 7  # of the condition number, for six digits
SHORT_ITERATION = 50  # steps: a look at the graph's shape would cost more than it could tell


def estimate(job: SystemJob) -> float:
    return job.systems * job.solves * job.steps * job.costs.cg_step()


def build(job: SystemJob, budget: float) -> Preconditioner:
    return Preconditioner()


def guess_steps(domain: Domain, lowest: float) -> float:
    """For one solve, from the system's lowest eigenvalue, or from 0 if that is not known."""
    steps = float(domain.matrix.n)
    if lowest > 0:
        condition = 1 + 2 * domain.mean_diagonal / lowest
        steps = min(steps, STEPS_PER_ROOT * math.sqrt(condition))
    if steps > SHORT_ITERATION:
        # With even weights, a solve is done when it has crossed the graph a few times.
        steps = min(steps, 3.5 * domain.on_host.orders.diameter + 12)
    return steps
