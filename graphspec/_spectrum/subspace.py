"""A method for eigenpairs: subspace iteration. It needs only products, so it runs on any device."""

import functools
from contextlib import suppress

from .._backend import Engine
from .._errors import Refusal
from .._planning import Provisional, Stages, Unsuited
from .._solvers.diagonal import guess_steps
from .._solvers.factor import approximate
from .._solvers.goals import Factor
from .._solvers.systems import System
from .job import DENSE_FLOOR, ITERATION_CALLS, EigenJob, Solution
from .subspace_iteration import SubspaceIteration, pass_seconds, width_for

NAME = "subspace iteration"
USUAL_PASSES = 6
LEAST_PRODUCTS = 200  # which is what a graph of small diameter takes


def estimate(job: EigenJob) -> float:
    if job.request.near is not None:
        raise Unsuited("it finds only the ends of a spectrum")
    job.require_iterable()
    costs = job.costs(width_for(job.count + 1))
    # Low eigenvectors are smooth, so a polynomial has to cross the graph, as a solve does.
    products = max(LEAST_PRODUCTS, guess_steps(job.domain, 0.0))
    steps = costs.policy.usual_steps  # that its engine is chosen for
    seconds = products * costs.product(steps) + USUAL_PASSES * pass_seconds(costs)
    if costs.is_compiled(steps):
        seconds += costs.loading()
    return seconds + ITERATION_CALLS * costs.rates.call


def build(job: EigenJob, budget: float) -> Stages[Solution]:
    ascending = job.ascending
    iteration = SubspaceIteration(ascending, functools.partial(_approximate_factor, ascending))
    pairs = job.restored((yield from iteration.run()))
    # On a small graph a factor always fits, so even the tiniest values are owed their digits.
    floor = 0.0 if job.domain.orders.is_small else DENSE_FLOOR
    if not job.is_sharp(pairs, floor):
        # A factor finds small values to digits of their own, and is worth whatever it may take.
        costs = job.costs(1)
        yield Provisional(costs.rates.multiplication * job.L.matrix.policy.most_work)
    return Solution(pairs, f"{iteration.products:,.0f} products")


def _approximate_factor(job: EigenJob, shift: float, unit: float, engine: Engine) -> Factor | None:
    """Of (M + shift·I) / unit, if the operator has one."""
    if job.domain.orders.is_possible and job.L.facts.attracts:
        with suppress(Refusal):
            return approximate.factorise(System(job.domain, shift, unit=unit), engine)
    return None
