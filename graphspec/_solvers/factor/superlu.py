"""A method for systems on small graphs: SciPy's sparse factor, SuperLU. It needs no kernel.

Every pivot is taken on the diagonal. So the factor is L D Lᵀ, and the signs in D count the negative
eigenvalues, as those of our own factor do.
"""

import math

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import SuperLU, splu

from ..._backend import Array, Engine
from ..._backend.costs import FactorSize
from ..._planning import Stages
from ..goals import Preconditioner, SystemJob
from ..systems import Domain, System
from .exact import LEAST_PIVOT, use_of
from .orders import Use
from .pattern import Pattern
from .rounding import Cancellation, require_small, with_bound

NAME = "SuperLU factor"
BY_SUMS = False
_OPTIONS = {
    "diag_pivot_thresh": 0.0,
    "relax": 1,  # wider supernodes and panels only slow a small factor
    "panel_size": 1,
    "options": {"SymmetricMode": True, "Equil": False},
}


def estimate(job: SystemJob) -> float:
    return seconds(job.system.domain, use_of(job))


def build(job: SystemJob, budget: float) -> Preconditioner:
    factor = factorise(job.system)
    if factor.negatives:
        raise Cancellation
    return with_bound(job.system, factor, factor.longest_row)


def seconds(domain: Domain, use: Use) -> float:
    """Until a factor is made its size is a guess, since SuperLU gives no order without one."""
    require_small(domain)
    costs, size, ordering = use.costs, domain.orders.pattern.size, 0.0
    if size is None:
        size = costs.factor_within(domain.orders.band.width)
        ordering = costs.superlu_ordering(domain.edges.longest_row)
    require_small(domain, size.work)
    factoring = ordering + use.factorisations * costs.superlu_factorisation(size)
    return factoring + use.solves * costs.superlu_solve(size.entries) + use.other_seconds


def search(domain: Domain, use: Use, budget: float) -> Stages[None]:
    """There is nothing to do, since the first factor finds the order."""
    yield from ()


def factorise(system: System) -> "_Factor":
    """The system may be indefinite, but not singular."""
    orders = system.domain.orders
    pattern = orders.pattern
    matrix = pattern.filled(system.grounded_diagonal, system.unit)
    try:
        lu = splu(matrix, "NATURAL" if pattern.size else "MMD_AT_PLUS_A", **_OPTIONS)
    except RuntimeError:  # it is exactly singular
        raise Cancellation from None
    if (lu.perm_r != lu.perm_c).any():  # a pivot on the diagonal was 0
        raise Cancellation
    upper = lu.U
    if not pattern.size:
        heights = np.bincount(upper.indices).astype(float)
        size = FactorSize(upper.nnz, float((heights**2).sum()) / 2)
        orders.pattern = Pattern(system.domain.edges, lu.perm_c.copy(), size)
    return _Factor(lu, upper, pattern.position, system.engine)


class _Factor:
    def __init__(self, lu: SuperLU, upper: sp.csc_array, position: Array, engine: Engine) -> None:
        """`position` holds each node's row in the matrix that was factorised."""
        self.pivots = pivots = upper.diagonal()
        sizes = np.abs(pivots)
        if not (sizes.min() >= LEAST_PIVOT and sizes.max() < math.inf):
            raise Cancellation
        self.negatives = int(np.count_nonzero(pivots < 0))
        self.entries = upper.nnz
        self.longest_row = int(np.diff(upper.indptr).max())
        self._lu = lu
        self._position = position if engine.order is None else position[engine.order]
        self._order = np.argsort(self._position)

    def solve(self, right: Array, out: Array) -> None:
        out[...] = self._lu.solve(right.take(self._order, axis=0))[self._position]
