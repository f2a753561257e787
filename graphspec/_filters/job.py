"""The job of preparing a filter, as every method sees it."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from .._backend import Floats
from .._backend.costs import Costs
from .._errors import Refusal
from .._operators.bounds import Enclosure
from .._operators.core import Operator
from .._planning import Method, Plan, Stages, least_estimate, race
from .._solvers import solver
from .._solvers.systems import Domain
from ..responses import Power
from .degrees import Degrees
from .form import Form
from .sampling import Response
from .spikes import Knots
from .tails import pole_near_zero

USUAL_COLUMNS = 8  # that a prepared filter is taken to serve in all
USUAL_CALLS = 200  # where the question is whether to make its calls quicker
USUAL_MAX_DEGREE = 150_000
# Work that may only show a method to be too dear counts so many times in its estimate. So a method
# that loses has spent a small share of the winner's time.
RISK = 4
# A job's parts are planned afresh, from estimates that are hopeful at first. So a split must
# promise to be this many times quicker than the best method for the whole.
SPLIT_HANDICAP = 3
# A user's polynomial of up to this degree is always taken. Only a polynomial keeps a sparse signal
# sparse and works in float32, and no other method could be much quicker. The exception is one dense
# signal on a small graph, where the fit takes most of the time.
EASY_DEGREE = 100


class Unfit(Refusal):
    """No function of the method's kind is near enough to the response."""


@dataclasses.dataclass(frozen=True)
class FilterJob:
    L: Operator
    bank: Sequence[Response]
    tol: float
    methods: Sequence[Method[FilterJob, Form]]  # for this job, and for any part of it
    span: Enclosure  # of the spectrum, as far as that is known before a method asks for more
    knots: Knots  # which are sought only for a method that fits
    degrees: Degrees  # the rough ones of polynomials on that span. Jobs on some bands share it.
    domain: Domain  # on which systems are stated. They share that too.
    is_single_use: bool = False
    degree: int | None = None  # of a polynomial, whatever its error
    max_degree: int = USUAL_MAX_DEGREE
    easy_degree: int = EASY_DEGREE
    solvers: solver.Methods = tuple(solver.METHODS)  # for those systems

    def race(self) -> Stages[tuple[Form, Plan]]:
        """The planner's loop over its methods. `finish` runs that to the end."""
        return race(self, self.methods, self.L.device)

    def least_seconds(self) -> float:
        return least_estimate(self, self.methods)

    @property
    def calls(self) -> int:
        return 1 if self.is_single_use else USUAL_CALLS

    @functools.cached_property
    def knotted_bank(self) -> list[Response]:
        """With knots at its spikes, at which every fit is checked."""
        return self.knots.added_to(self.bank)

    @functools.cached_property
    def costs(self) -> Costs:
        return Costs.of(self.L.matrix, self.domain.columns)

    @functools.cached_property
    def powers(self) -> dict[int, Power]:
        """The bands whose error is relative to their own result, by their places."""
        return {k: g for k, g in enumerate(self.bank) if isinstance(g, Power) and g.p}

    @functools.cached_property
    def poles_near_zero(self) -> dict[int, float]:
        """`pole_near_zero` of the bands that have one, by their places."""

        def found() -> dict[int, float]:
            poles = (pole_near_zero(g, self.span.high) for g in self.bank)
            return {k: pole for k, pole in enumerate(poles) if pole is not None}

        # Otherwise 0 does not count in max|g| anyway.
        facts = self.L.facts
        may_reach_zero = facts.null_vector is not None or facts.stated_ends[0] == 0
        return self.L.comm.agree("the response", found) if may_reach_zero else {}

    @property
    def pole(self) -> float:
        """The nearest of those. No eigenvalue far under it needs to be told from 0."""
        return min(self.poles_near_zero.values(), default=0.0)

    def rough_degrees(self, points: int) -> Floats:
        """Of each band, from so many samples. See `Degrees`."""
        bank = self.knotted_bank
        return np.array(self.L.comm.agree("the response", lambda: self.degrees(bank, points)))

    def with_bands(self, bands: Sequence[int]) -> FilterJob:
        return dataclasses.replace(self, bank=[self.bank[k] for k in bands], easy_degree=0)

    def with_operator(self, L: Operator) -> FilterJob:
        span = L.outline()
        degrees = Degrees(L, span, self.tol)
        domain = Domain(L.matrix, L.facts, self.domain.columns, calls=self.domain.calls)
        return dataclasses.replace(
            self, L=L, span=span, degrees=degrees, domain=domain, easy_degree=0
        )
