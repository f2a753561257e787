"""A method for systems: conjugate gradients with an approximate factor of a Laplacian.

The factor is about as sparse as the graph, and the steps hardly depend on its size or its weights.
"""

import numpy as np

from ..._backend import Engine
from ..._backend.costs import SERIAL, Costs
from ..._backend.rates import NANOSECOND
from ..._backend.threads import loading_kernels
from ..._errors import Refusal
from ..._planning import Unsuited
from ..goals import Factor, Preconditioner, SystemJob
from ..systems import Breakdown, System
from .exact import for_engine

NAME = "approximate factor"
STEPS = 30  # in a solve
FILL = 1.2  # its entries, for each of the matrix's


def estimate(job: SystemJob) -> float:
    domain, costs = job.system.domain, job.costs
    domain.orders.require_possible()
    if domain.facts.null_vector is not None and not domain.facts.attracts:
        raise Unsuited("some edges repel")
    making = costs.loading() + domain.matrix.policy.sparsifying * NANOSECOND * costs.entries
    return job.systems * (making + job.solves * STEPS * step_seconds(costs))


def step_seconds(costs: Costs) -> float:
    return costs.cg_step() + SERIAL * costs.substitution(FILL * costs.entries)


def build(job: SystemJob, budget: float) -> Preconditioner:
    return Preconditioner(factorise(job.system, job.system.engine))


def factorise(system: System, engine: Engine) -> Factor:
    unit, excess, scaling, is_dominant = system.ground
    if not is_dominant:
        raise Unsuited("the system is not a Laplacian plus a diagonal")
    with loading_kernels():
        from .sparsified import sparsified
    visits = np.arange(system.matrix.n) if engine.order is None else engine.order
    factor = sparsified(system.domain.edges.off, unit, excess, scaling, visits.astype(np.uint32))
    try:
        return for_engine(factor, engine)
    except Breakdown:
        raise Refusal("a pivot of the approximate factor vanishes") from None
