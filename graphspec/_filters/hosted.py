"""A method for filters on a GPU: hand the whole job to the host, and bring the result back.

A small job is over there before the card has been told of it, and so is a single solve with a
factor.
"""

import dataclasses
from typing import Any

from .._backend import Array, Backend, Floats
from .._planning import Plan, Stages, Unsuited, as_part
from .form import Form, Wrapped
from .job import FilterJob
from .tabulated import tabulated

NAME = "on the host"


def estimate(job: FilterJob) -> float:
    matrix = job.L.matrix
    if not job.L.may_hand_over:
        raise Unsuited("it is for an operator on a GPU")
    if not job.is_single_use and matrix.n > matrix.policy.small_graph:
        raise Unsuited("a prepared filter keeps its calls on the card")
    # A floor, which needs no copy of a matrix that has never been on the host.
    return _transfers(job) + job.costs.on_host().product(matrix.policy.usual_steps)


def build(job: FilterJob, budget: float) -> Stages[Form]:
    on_host = dataclasses.replace(job, L=job.L.on_host(), domain=job.domain.on_host, easy_degree=0)
    form, plan = yield from as_part(on_host.race(), _transfers(job))
    return Hosted(tabulated(on_host, form), plan, job.L.backend)


def _transfers(job: FilterJob) -> float:
    return (1 + len(job.bank)) / 2 * job.costs.round_trip()


class Hosted(Wrapped):
    def __init__(self, form: Form, plan: Plan, backend: Backend) -> None:
        super().__init__(form)
        self._plan = plan
        self._backend = backend

    def apply(self, table: Floats, columns: Array, dtype: Any, backward: bool) -> Array:
        result = self.form.apply(table, self._backend.download(columns), dtype, backward)
        return self._backend.upload(result)

    def parts(self) -> tuple[Plan, ...]:
        return (self.form.described(self._plan),)
