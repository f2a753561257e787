"""A method for eigenpairs: diagonalise the whole matrix, as a dense one."""

import numpy as np

from .._backend import from_gpu, require_memory
from .._errors import ConvergenceError
from .._planning import PREFERRED, Provisional, Stages, Unsuited
from .job import ITERATION_CALLS, EigenJob, Solution
from .pieces import LIFT
from .request import ROUNDING, Pairs, dense_rounding
from .residuals import residuals_of
from .sharpening import is_blurred, sharpen

NAME = "dense"
BYTES_PER_ENTRY = 40  # the matrix, its eigenvectors, and LAPACK's room to work
SHARPNESS_WORTH = 4  # times its own time, for a method that may give more digits


def estimate(job: EigenJob) -> float:
    if job.L.comm.is_distributed:
        raise Unsuited("the matrix is distributed")
    if job.L.matrix.n > job.most_pairs:
        raise Unsuited("it would find too many pairs")
    costs = job.costs(1)
    seconds = costs.eigh(costs.nodes)
    return PREFERRED if seconds <= ITERATION_CALLS * costs.rates.call else seconds


def build(job: EigenJob, budget: float) -> Stages[Solution]:
    L, null = job.L, job.null
    n, xp = L.matrix.n, L.backend.xp
    require_memory(L.matrix, BYTES_PER_ENTRY * n * n, f"a dense eigendecomposition of {n:,} nodes")
    matrix = L.matrix.to_dense()
    null_vectors = xp.asarray(null.vectors(null.size))
    if null.size:  # lifting it above the rest keeps nearly null vectors from mixing with it
        matrix += (LIFT * L.outline().high * null_vectors) @ null_vectors.T
    values, vectors = xp.linalg.eigh(matrix)

    # cuSOLVER fails without a word, and leaves NaN or whatever it had got to.
    values, squares = from_gpu(values), float(L.backend.sum_of_squares(vectors))
    if not (np.isfinite(values).all() and abs(squares - n) < 1e-6):
        raise ConvergenceError(
            f"the dense eigensolver failed on {L.device}; build the operator on another device"
        )

    values = np.concatenate([np.zeros(null.size), values[: n - null.size]])
    vectors = xp.concatenate([null_vectors, vectors[:, : n - null.size]], axis=1)
    radius = float(np.abs(values).max())
    errors = np.full(n, dense_rounding(n) * radius)
    if n > L.matrix.policy.dense_nodes:  # that bound is then mostly far above the residuals
        errors = np.maximum(ROUNDING * radius, 2 * residuals_of(L, values, vectors))
    errors[: null.size] = 0
    pairs = Pairs(values, errors, vectors)
    others = pairs.part(slice(null.size, None))
    if len(others.values) and is_blurred(others.values[0], radius):
        sharpen(L, others, others.errors / 2, others.errors.copy(), radius)
    if not job.is_sharp(pairs, floor=0.0):  # a factor can resolve values that are smaller still
        worth = SHARPNESS_WORTH * job.costs(1).eigh(max(n, L.matrix.policy.dense_nodes))
        yield Provisional(job.costs(1).loading() + worth)
    return Solution(pairs)
