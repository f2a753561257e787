"""A method for eigenpairs: shift and invert with exact factors, one slice at a time."""

import math

from .._errors import ConvergenceError
from .._planning import Provisional, Stages
from .._solvers.factor.orders import Use
from .._solvers.indefinite import IndefiniteSolver
from .._solvers.systems import Breakdown, System
from .job import BLOCK_COLUMNS, EigenJob, Solution
from .spectrum_walk import SLICE, SpectrumWalk

NAME = "shift and invert"


def estimate(job: EigenJob) -> float:
    job.require_iterable()
    return job.domain.orders.seconds(_use(job, job.count))


def build(job: EigenJob, budget: float) -> Stages[Solution]:
    yield from job.domain.orders.search(_use(job, job.count), budget)
    ascending = job.ascending
    domain = ascending.domain
    domain.orders.found = job.domain.orders.found  # a matrix and its negative have one pattern

    def solver_at(place: float) -> IndefiniteSolver:
        return IndefiniteSolver(System(domain, -place, unit=domain.matrix.largest_entry))

    walk = SpectrumWalk(ascending, solver_at)
    try:
        for pairs_to_come in walk.run():
            # A walk that has stalled may take as long again as it has taken.
            factoring = Use(job.costs(1), walk.factors, 0, walk.seconds)
            spent = job.domain.orders.seconds(factoring)
            yield max(spent, job.domain.orders.seconds(_use(job, pairs_to_come)))
    except Breakdown:
        raise ConvergenceError("rounding in the factors stops it") from None
    pairs = job.restored(walk.pairs())
    if not job.is_sharp(pairs):  # a dense solver can sharpen them, if the graph is small
        yield Provisional(job.costs(1).eigh(job.L.matrix.policy.rescued_nodes))
    return Solution(pairs, f"{walk.factors} factors")


def _use(job: EigenJob, count: float) -> Use:
    """Each slice takes a run of block Lanczos, and a factor that counts it."""
    costs = job.costs(BLOCK_COLUMNS)
    slices = math.ceil(count / SLICE)
    vectors = 2.5 * min(count, SLICE) + 30  # in a run's Krylov basis
    steps = slices * vectors / BLOCK_COLUMNS
    orthogonalising = steps * (costs.projection(vectors) + costs.passes(25))
    factors = 1 + slices if job.request.near is None else 1 + 2 * slices
    return Use(costs, factors, steps, orthogonalising)
