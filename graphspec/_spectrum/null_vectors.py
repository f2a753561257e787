"""A method for eigenpairs: a Laplacian's zeros, read off its components."""

import numpy as np

from .._planning import PREFERRED, Unsuited
from .job import EigenJob, Solution
from .request import Pairs

NAME = "null space"


def estimate(job: EigenJob) -> float:
    request = job.request
    may_be_zeros = request.is_lowest and request.last_key <= 0
    if not (may_be_zeros and job.null.size >= (request.k or 1)):
        raise Unsuited("other pairs are wanted")
    return PREFERRED


def build(job: EigenJob, budget: float) -> Solution:
    values = np.zeros(job.null.size)
    errors = np.zeros(job.null.size)
    if job.null.size < job.L.matrix.n:  # all that matters of the next value is that it is positive
        values, errors = np.append(values, 1.0), np.append(errors, 0.5)
    count = job.request.size(values, errors)
    job.require_memory(count, "null vectors")
    return Solution(Pairs(values, errors, job.L.backend.xp.asarray(job.null.vectors(count))))
