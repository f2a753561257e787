"""The job of finding a trace or a diagonal, as every method sees it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._backend import Array, Floats
from ..._backend.costs import Costs
from ..._filters.job import FilterJob
from ..._filters.methods import state_job
from ..._filters.sampling import Response
from ..._operators.core import Operator
from ..._solvers.systems import Domain
from ..._types import Rng
from ...responses import Power

PROBES_AT_ONCE = 8
# Units in which every entry rounds differently. Results that agree to d are right to about d.
OTHER_UNITS, ROUNDING_MARGIN = (1.3183, 1.7071, 1.1447), 30
SLIGHT = 1e-11  # of a result: so small a difference is no mere luck


class Sums(NamedTuple):
    """With a row for each band. A trace has one column, and a diagonal one for each node."""

    values: Array
    errors: Floats
    detail: str = ""  # for the plan
    device: str = ""  # where it was found, if that need not be the operator's


@dataclasses.dataclass(frozen=True)
class SumJob:
    L: Operator  # in plain coordinates
    bank: Sequence[Response]
    goal: float  # for each band's standard error, relative to its norm
    is_trace: bool
    rng: Rng
    worth: float  # an exact result may take so many times as long as an estimate
    are_variances: bool = False  # of which each is wanted to many digits, whatever the goal

    @functools.cached_property
    def domain(self) -> Domain:
        """For factors, which are made on the host."""
        return Domain(self.L.matrix, self.L.facts, 1).on_host

    @property
    def has_pole(self) -> bool:
        """Whether a band is a negative power, which is 0 only on a null space that is known."""
        return any(isinstance(g, Power) and g.p < 0 for g in self.bank)

    def costs(self, columns: int = 1) -> Costs:
        return Costs.of(self.L.matrix, columns)

    def filter_job(self, tol: float, columns: int) -> FilterJob:
        job = state_job(self.bank, self.L, tol, columns=columns)
        job.domain.share_orders(self.domain)
        return job

    def is_met_by(self, sums: Sums) -> bool:
        """It is not, by a result that has overflowed."""
        with np.errstate(all="ignore"):
            units = abs(sums.values).max(axis=1, keepdims=True).clip(1e-300)
            errors = np.linalg.norm(sums.errors / units, axis=1)
            sizes = np.linalg.norm(sums.values / units, axis=1)
        return bool((errors <= self.goal * sizes).all())


def rounding_by_repeats(values: Array, in_unit: Callable[[float], Array]) -> Array:
    """The rounding in a result from a factor that subtracts, by repeats in other units."""
    differences = np.zeros(np.shape(values))
    for change in OTHER_UNITS:
        differences = np.maximum(differences, abs(values - in_unit(change)))
        if (differences <= SLIGHT * abs(values)).all():
            break
    return ROUNDING_MARGIN * differences
