"""A method for eigenpairs near a value σ that needs no factor: the lowest pairs of (M − σI)².

Values on both sides of σ fold onto one another there, so M itself is then diagonalised in their
span.
"""

import dataclasses
import math

import numpy as np
import scipy.sparse as sp

from .._backend import from_gpu, require_memory
from .._operators.build import operator
from .._operators.coordinates import PLAIN
from .._planning import Stages, Unsuited
from .job import EigenJob, Solution
from .request import FINEST_TOL, ROUNDING, Pairs, Request
from .ritz import small_eigh
from .subspace_iteration import SubspaceIteration, width_for

NAME = "folded spectrum"
DEGREE_PER_SHARE = 10  # to part a share of the spectrum from the rest takes this over that share
BYTES_PER_TERM = 40  # of the sparse product, while it is formed


def estimate(job: EigenJob) -> float:
    if job.request.near is None:
        raise Unsuited("it is only for near=")
    if job.L.comm.is_distributed:
        raise Unsuited("the matrix is distributed")
    job.require_iterable()
    width = width_for(job.count + 2)
    costs = job.costs(width)
    row_length = costs.entries / costs.nodes  # by which the square has more entries
    return DEGREE_PER_SHARE * costs.nodes / width * row_length * costs.product()


def build(job: EigenJob, budget: float) -> Stages[Solution]:
    L, (k, cutoff, _, _, near) = job.L, job.request
    assert near is not None
    unit, xp = L.matrix.largest_entry, L.backend.xp
    moved = (L.matrix.to_scipy() - near * sp.eye_array(L.matrix.n)) / unit
    terms = int((np.diff(moved.indptr).astype(np.int64) ** 2).sum())
    costs = job.costs(1)
    yield estimate(job) * terms * costs.nodes / costs.entries**2  # hubs make it denser still
    require_memory(L.matrix, BYTES_PER_TERM * terms, "the matrix's square")
    square = operator(moved @ moved, (0, None), symmetrize="mean", device=L.backend)  # type: ignore[arg-type]

    request = Request(k and k + 1, cutoff and (cutoff / unit) ** 2, whole=True)
    iteration = SubspaceIteration(
        dataclasses.replace(job, L=square, request=request, tol=FINEST_TOL)
    )
    pairs = yield from iteration.run()

    vectors = xp.ascontiguousarray(pairs.vectors[:, :-1])
    image = L.seen_through(PLAIN) @ vectors
    values, rotation = small_eigh(from_gpu(vectors.T @ image))
    vectors = vectors @ xp.asarray(rotation)
    image = image @ xp.asarray(rotation)
    residuals = from_gpu(xp.linalg.norm(image - vectors * xp.asarray(values), axis=0))
    beyond = near + unit * math.sqrt(pairs.values[-1])  # only its distance matters
    errors = np.append(residuals, 0) + ROUNDING * unit
    detail = f"{iteration.products:,.0f} products"
    return Solution(Pairs(np.append(values, beyond), errors, vectors), detail)
