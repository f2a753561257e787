"""A method for systems: an exact sparse factor, K = L D Lᵀ."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ..._backend import Engine
from ..._backend.threads import loading_kernels
from ..._planning import Stages
from ..._progress import Progress
from ..goals import Preconditioner, SystemJob
from ..systems import Breakdown, Domain, System
from .orders import Use

if TYPE_CHECKING:
    from . import substitution
    from .selected import SelectedInverse

NAME = "exact factor"
BY_SUMS = True  # whether a Laplacian's pivots are sums, in which weak edges keep their digits
WITH_INVERSION = 3  # a factor and its selected inverse take as long as so many factors
LEAST_PIVOT = 1e-290  # below this, sums have lost terms to underflow


def estimate(job: SystemJob) -> float:
    return seconds(job.system.domain, use_of(job))


def build(job: SystemJob, budget: float) -> Stages[Preconditioner]:
    """It raises `Breakdown` if the system is not positive definite."""
    system = job.system
    yield from search(system.domain, use_of(job), budget)
    factor = factorise(system)
    if factor.negatives:
        raise Breakdown
    return Preconditioner(factor, is_exact=True, is_direct=system.ground.is_dominant)


def use_of(job: SystemJob) -> Use:
    return Use(job.costs, job.systems, job.systems * job.solves)


def seconds(domain: Domain, use: Use) -> float:
    return domain.orders.seconds(use)


def search(domain: Domain, use: Use, budget: float) -> Stages[None]:
    return domain.orders.search(use, budget)


def factorise(system: System) -> substitution.Factor:
    """In the order that its domain has found. The system may be indefinite, but not singular."""
    edges, elimination = system.domain.edges, system.domain.orders.found
    assert elimination is not None
    unit, excess, scaling, _ = system.ground
    with Progress("factorising") as bar:
        factor = elimination.factorise(edges.off.data, unit, excess, scaling, bar.show)
    return for_engine(factor, system.engine)


def selected_inverse(factor: substitution.Factor, as_resistances: bool = False) -> SelectedInverse:
    with loading_kernels():
        from .selected import SelectedInverse
    return SelectedInverse(factor, as_resistances)


def for_engine(factor: substitution.Factor, engine: Engine) -> substitution.Factor:
    """Check the pivots, and take blocks in the engine's node order."""
    sizes = np.abs(factor.pivots)
    if not (sizes.min() >= LEAST_PIVOT and sizes.max() < math.inf):
        raise Breakdown
    factor.renumber(engine.position)
    return factor
