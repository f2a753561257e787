"""A method for sums: Σₖ g(λₖ) or Σₖ g(λₖ) vₖ² from all the eigenpairs of small components."""

import numpy as np

from ..._backend import from_gpu
from ..._filters.basis.blocks import diagonalised, seconds_to_diagonalise
from ..._filters.basis.sensitivity import FINEST_TOL, multipliers
from ..._planning import PREFERRED, Unsuited
from ..._spectrum.pieces import Components
from .job import SumJob, Sums

NAME = "eigenvalues"
QUICK = 1e-3  # seconds: no other method could be set up in less


def estimate(job: SumJob) -> float:
    sizes = Components(job.L).sizes
    if sizes.max() > job.L.matrix.policy.plain_nodes:
        raise Unsuited("a component is too large for dense algebra")
    seconds = seconds_to_diagonalise(job.costs(), sizes)
    return PREFERRED if seconds < QUICK else seconds


def build(job: SumJob, budget: float) -> Sums:
    L, components = job.L, Components(job.L)
    everything = np.ones(components.count, bool)
    spectrum, batches = diagonalised(L, components, everything, with_vectors=not job.is_trace)
    if job.has_pole and spectrum.errors[spectrum.values == 0].any():
        raise Unsuited("an eigenvalue is lost in rounding")
    table = multipliers(job.bank, spectrum, FINEST_TOL)
    errors = FINEST_TOL * abs(table).max(axis=1, keepdims=True)
    with np.errstate(over="ignore", invalid="ignore"):  # the caller checks
        if job.is_trace:
            return Sums(table.sum(axis=1, keepdims=True), errors * L.matrix.n)
        diagonals = np.empty(table.shape, table.dtype)
        for rows, vectors, places in batches:
            sums = from_gpu(vectors) ** 2 @ table.T[places]
            diagonals.T[from_gpu(rows)] = sums
    return Sums(diagonals, errors.repeat(L.matrix.n, axis=1))
