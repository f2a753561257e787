"""A method for systems on small graphs: SciPy's sparse factor, SuperLU. It needs no kernel.

Every pivot is taken on the diagonal. So the factor is L D Lᵀ, and the signs in D count the negative
eigenvalues, as those of our own factor do.
"""

import math

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from ..._backend import Array, Engine, as_scipy
from ..._planning import Stages
from ..goals import Preconditioner, SystemJob
from ..systems import Domain, System
from .exact import LEAST_PIVOT, use_of
from .orders import Use
from .rounding import Cancellation, require_small, with_bound

NAME = "SuperLU factor"
BY_SUMS = False
_OPTIONS = {
    "permc_spec": "MMD_AT_PLUS_A",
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
    """From a guess at the factor's size, since SuperLU cannot be asked for its order alone."""
    require_small(domain)
    costs = use.costs
    size = costs.factor_within(domain.orders.band.width)
    require_small(domain, size.work)
    factoring = use.factorisations * costs.superlu_factorisation(size)
    return factoring + use.solves * costs.superlu_solve(size.entries) + use.other_seconds


def search(domain: Domain, use: Use, budget: float) -> Stages[None]:
    """There is nothing to do, since each factor finds its own order."""
    yield from ()


def factorise(system: System) -> "_Factor":
    """The system may be indefinite, but not singular."""
    off = system.domain.edges.off
    edges = as_scipy(off._replace(data=off.data / system.unit))
    matrix = edges + sp.diags_array(system.grounded_diagonal, format="csr")
    return _Factor(matrix.T, system.engine)  # which is the same matrix, stored by columns


class _Factor:
    def __init__(self, matrix: sp.csc_array, engine: Engine) -> None:
        self._engine = engine
        try:
            self._lu = splu(matrix, **_OPTIONS)
        except RuntimeError:  # it is exactly singular
            raise Cancellation from None
        if (self._lu.perm_r != self._lu.perm_c).any():  # a pivot on the diagonal was 0
            raise Cancellation
        upper = self._lu.U
        pivots = upper.diagonal()
        sizes = np.abs(pivots)
        if not (sizes.min() >= LEAST_PIVOT and sizes.max() < math.inf):
            raise Cancellation
        self.negatives = int(np.count_nonzero(pivots < 0))
        self.entries = upper.nnz
        self.longest_row = int(np.diff(upper.indptr).max())

    def solve(self, right: Array, out: Array) -> None:
        solution = self._lu.solve(self._engine.leave(right))
        self._engine.enter(solution, np.float64, out=out)
