"""A method for eigenpairs on a GPU: find them on the host, and bring them back."""

import dataclasses

from .._planning import PREFERRED, Stages, Unsuited, as_part, finish
from .job import ITERATION_CALLS, EigenJob, Solution

NAME = "on the host"


def estimate(job: EigenJob) -> float:
    matrix = job.L.matrix
    if not job.L.may_hand_over:
        raise Unsuited("it is for an operator on a GPU")
    if matrix.n <= matrix.policy.small_graph:
        return PREFERRED
    on_host = job.costs(job.count).on_host()
    return ITERATION_CALLS * on_host.rates.call + on_host.passes(25) + on_host.ordering()


def build(job: EigenJob, budget: float) -> Stages[Solution]:
    stages = dataclasses.replace(job, L=job.L.on_host()).race()
    if job.L.matrix.n <= job.L.matrix.policy.small_graph:
        pairs, plan = finish(stages)
    else:
        pairs, plan = yield from as_part(stages, job.costs(job.count).round_trip() / 2)
    return Solution(pairs._replace(vectors=job.L.backend.xp.asarray(pairs.vectors)), parts=(plan,))
