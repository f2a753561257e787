"""A method for systems on small graphs: LAPACK's Cholesky factor of a band. It needs no kernel."""

from scipy.linalg import lapack

from ..._backend import Array, Engine
from ..goals import Preconditioner, SystemJob
from .band_order import Band
from .rounding import Cancellation, require_small, with_bound

NAME = "banded factor"


def estimate(job: SystemJob) -> float:
    domain, costs = job.system.domain, job.costs
    require_small(domain)
    width = domain.orders.band.width
    require_small(domain, costs.nodes * width**2 / 2)
    return job.systems * (costs.band_factorisation(width) + job.solves * costs.band_solve(width))


def build(job: SystemJob, budget: float) -> Preconditioner:
    system = job.system
    band = system.domain.orders.band
    packed = band.packed(system.grounded_diagonal, system.unit)
    triangle, failed_pivot = lapack.dpbtrf(packed, lower=True, overwrite_ab=True)
    if failed_pivot:
        raise Cancellation
    return with_bound(system, _Cholesky(triangle, band, system.engine), band.width)


class _Cholesky:
    negatives = 0

    def __init__(self, triangle: Array, band: Band, engine: Engine) -> None:
        self.entries = triangle.size
        self._triangle = triangle
        self._rows = slice(None) if band.order is None else band.order  # of a block, in its order
        if engine.position is not None:
            self._rows = engine.position[self._rows]

    @property
    def pivots(self) -> Array:
        return self._triangle[0] ** 2

    def solve(self, right: Array, out: Array) -> None:
        out[self._rows], _ = lapack.dpbtrs(self._triangle, right[self._rows], lower=True)
