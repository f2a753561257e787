"""A method for eigenpairs: shift and invert with exact factors, one slice at a time."""

import math

from .._errors import ConvergenceError
from .._planning import Method, Provisional, Stages, least_estimate, race
from .._solvers.factor.orders import Use
from .._solvers.indefinite import FACTORINGS, Factoring, IndefiniteSolver
from .._solvers.systems import Breakdown, System
from .job import BLOCK_COLUMNS, DENSE_FLOOR, ITERATION_CALLS, EigenJob, Solution
from .spectrum_walk import SLICE, SpectrumWalk

NAME = "shift and invert"
# On a graph of small diameter even the lowest eigenvalues crowd, and Lanczos needs more vectors.
CROWDED = 2.5
SHIFTS_TO_A_CROWD = 2  # the factors that it takes to bring the shift near to such values


def estimate(job: EigenJob) -> float:
    job.require_iterable()
    job.domain.orders.require_possible()
    return least_estimate(job, _WALKS)


def build(job: EigenJob, budget: float) -> Stages[Solution]:
    solution, _ = yield from race(job, _WALKS, job.L.device)
    return solution


class _Walk:
    """The method with one kind of factor. The kinds race each other."""

    def __init__(self, factoring: Factoring) -> None:
        self.NAME = factoring.NAME
        self._factoring = factoring

    def estimate(self, job: EigenJob) -> float:
        return self._factoring.seconds(job.domain, _use(job, job.count))

    def build(self, job: EigenJob, budget: float) -> Stages[Solution]:
        factoring, ascending = self._factoring, job.ascending
        yield from factoring.search(job.domain, _use(job, job.count), budget)
        domain = ascending.domain
        domain.orders.found = job.domain.orders.found  # a matrix and its negative have one pattern

        def solver_at(place: float) -> IndefiniteSolver:
            system = System(domain, -place, unit=domain.matrix.largest_entry)
            return IndefiniteSolver(system, factoring)

        walk = SpectrumWalk(ascending, solver_at)
        try:
            for pairs_to_come in walk.run():
                # A walk that has stalled may take as long again as it has taken.
                so_far = Use(job.costs(1), walk.factors, 0, walk.seconds)
                spent = factoring.seconds(job.domain, so_far)
                yield max(spent, factoring.seconds(job.domain, _use(job, pairs_to_come)))
        except Breakdown:
            raise ConvergenceError("rounding in the factors stops it") from None
        pairs = job.restored(walk.pairs())
        # A dense solver can sharpen values down to its floor, and pivots that are sums go further.
        if not job.is_sharp(pairs, DENSE_FLOOR if factoring.BY_SUMS else 0.0):
            yield Provisional(job.costs(1).eigh(job.L.matrix.policy.rescued_nodes))
        return Solution(pairs, f"{walk.factors} factors")


_WALKS: list[Method[EigenJob, Solution]] = [_Walk(factoring) for factoring in FACTORINGS]


def _use(job: EigenJob, count: float) -> Use:
    """Each slice takes a run of block Lanczos, and a factor that counts it."""
    costs = job.costs(BLOCK_COLUMNS)
    slices = math.ceil(count / SLICE)
    vectors = 2.5 * min(count, SLICE) + 30  # in a run's Krylov basis
    orders = job.domain.orders
    factors = 1 + slices if job.request.near is None else 1 + 2 * slices
    if job.request.near is None and not (orders.is_small or orders.is_flat):
        vectors *= CROWDED
        factors += SHIFTS_TO_A_CROWD
    steps = slices * vectors / BLOCK_COLUMNS
    orthogonalising = steps * (costs.projection(vectors) + costs.passes(25))
    return Use(costs, factors, steps, orthogonalising + ITERATION_CALLS * costs.rates.call)
