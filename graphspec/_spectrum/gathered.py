"""A method for eigenpairs under MPI: every rank gathers the matrix, and solves it for itself."""

import dataclasses

from .._backend import require_memory
from .._errors import Refusal
from .._planning import PREFERRED, Plan, Unsuited, finish
from . import dense
from .job import EigenJob, Solution
from .request import Pairs

NAME = "gathered"


def estimate(job: EigenJob) -> float:
    matrix = job.L.matrix
    if not job.L.comm.is_distributed:
        raise Unsuited("the matrix is not distributed")
    if matrix.n <= matrix.policy.rescued_nodes or not matrix.longest_row:
        return PREFERRED  # one process can use factors, and needs no message for each product
    if job.request.near is not None:
        raise Refusal("near= needs one machine, unless the graph is small")
    return job.costs(1).eigh(matrix.n)


def build(job: EigenJob, budget: float) -> Solution:
    L = job.L
    if L.matrix.n <= L.matrix.policy.rescued_nodes:  # so that none has to choose otherwise
        size = dense.BYTES_PER_ENTRY * L.matrix.n**2
        require_memory(L.matrix, size, f"a dense eigendecomposition of {L.matrix.n:,} nodes")
    whole = dataclasses.replace(job, L=L.gathered())
    # Each rank keeps its own rows of its own vectors, so all must have found them in one way.
    (values, errors, vectors), plan = L.comm.agree(
        "the eigensolver", lambda: finish(whole.race()), lambda found: _steps_of(found[1])
    )
    own_rows = vectors[L.backend.xp.asarray(L.matrix.numbers)]
    return Solution(Pairs(values, errors, own_rows), parts=(plan,))


def _steps_of(plan: Plan) -> list[str]:
    return [plan.method, plan.detail, *(step for part in plan.parts for step in _steps_of(part))]
