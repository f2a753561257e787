"""The one solver of positive definite systems: it solves K y = b to a stated error, or raises.

It plans a preconditioner from `METHODS`, solves with it, bounds the error, and refines the result
if rounding may have spoilt it. It plans again if an iteration proves slow or is used again
and again, and if any method breaks down.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from .._backend import Array, Floats
from .._errors import ConvergenceError, Refusal
from .._planning import LAST_RESORT, Method, Plan, Unsuited, cheapest, least_estimate
from . import diagonal
from .cg import Iteration, Pace
from .differences import EPS
from .factor import approximate, banded, cover, exact, superlu
from .factor.rounding import Cancellation
from .from_host import FromHost
from .gap_bound import PROBES, Gap, GapBound
from .goals import Goal, Norm, Preconditioner, SystemJob
from .systems import Breakdown, System
from .walk_bound import WalkBound

T = TypeVar("T")
Methods = Sequence[Method[SystemJob, Preconditioner]]

# From the least robust to the most. After one breaks down, only those that follow it are tried.
METHODS: list[Method[SystemJob, Preconditioner]] = [
    diagonal,  # "conjugate gradients": any device; hubs, small diameters and large shifts
    approximate,  # "approximate factor": conjugate gradients on other large Laplacians
    banded,  # "banded factor": small graphs that are long and thin
    superlu,  # "SuperLU factor": other small graphs
    exact,  # "exact factor": flat graphs, and edges that are lost in a degree
    cover,  # "factor of the double cover": such edges in a signed graph
]
EXACT_METHODS: list[Method[SystemJob, Preconditioner]] = [exact, cover]  # which keep weak edges
FACTORS: list[Method[SystemJob, Preconditioner]] = [banded, superlu, *EXACT_METHODS]
MOST_REFINEMENTS = 12
FUTURE_USE = (
    3  # a solver that has outlived its job is expected to serve so many times as long again
)


class Singular(Refusal):
    """A system has no solution that float64 can find."""


class TooWeak(ConvergenceError):
    """A system has a solution, but rounding hides it."""

    excess = math.inf  # if it is known, how many times too fine the goal was


class _Superseded(Exception):
    """A better preconditioner is ready. Starting over with it gives what a later call would."""


class _Choice(NamedTuple):
    """All that changes when a solver moves to another method."""

    preconditioner: Preconditioner
    plan: Plan
    bound: GapBound | WalkBound
    stronger: Methods  # what is left if this breaks down


class _Staying:
    """The iteration that is in use, as a method. Whatever it needed is paid for."""

    def __init__(self, choice: _Choice) -> None:
        self.NAME = choice.plan.method
        self._preconditioner = choice.preconditioner

    def estimate(self, job: SystemJob) -> float:
        if not self._preconditioner.factor:
            return diagonal.estimate(job)
        return job.systems * job.solves * job.steps * approximate.step_seconds(job.costs)

    def build(self, job: SystemJob, budget: float) -> Preconditioner:
        return self._preconditioner


def job_for(
    system: System, solves: float, systems: int = 1, lowest: float | None = None
) -> SystemJob:
    """`lowest` is a guess at the lowest eigenvalue, if there is a better one than the floor."""
    lowest = system.floor * system.unit if lowest is None else lowest
    steps = diagonal.guess_steps(system.domain, lowest)
    if not lowest:  # with no factor, the probes for the gap take a solve of their own
        steps *= 1 + PROBES / system.domain.columns / solves
    return SystemJob(system, system.domain.columns, solves, steps, systems)


def estimate(job: SystemJob, methods: Methods = METHODS) -> float:
    """The seconds that all the job's solves would take, with their preparation."""
    return least_estimate(job, _placed(job, methods))


def _placed(job: SystemJob, methods: Methods) -> Methods:
    """On a GPU, each factor comes from the host."""
    if job.system.on_host is job.system:
        return methods
    return [
        FromHost(each) if each in METHODS and each is not diagonal else each for each in methods
    ]


def try_an_order(job: SystemJob, methods: Methods, budget: float) -> bool:
    """Search for an order of elimination, if the job's estimate rests on a guess at one.

    It says whether it has searched, and so whether the estimate may have changed.
    """
    orders = job.system.domain.on_host.orders
    iterating = estimate(job, [method for method in methods if method not in EXACT_METHODS])
    budget = min(budget, iterating)
    if orders.found or not estimate(job, [exact]) < min(budget, LAST_RESORT):
        return False
    orders.try_within(exact.use_of(job.on_host), budget)
    return True


class Solver:
    """Threads may share it. Each solve keeps one `_Choice` throughout, and a change swaps that.

    Errors are Euclidean lengths. With a block of `scales`, they are the largest |eᵢ| / scaleᵢ.
    """

    def __init__(self, job: SystemJob, methods: Methods = METHODS, scales: Array = None) -> None:
        self.system = job.system
        self._job = job
        self._methods = methods
        self._norm = Norm(job.system, scales)
        self._served = 0  # solves
        self._choice = self._choose(job, methods)

    @property
    def preconditioner(self) -> Preconditioner:
        return self._choice.preconditioner

    @property
    def plan(self) -> Plan:
        return self._choice.plan

    def solve(self, right: Array, goal: Goal) -> Array:
        """A new block. `right` lies in the domain, and its norms are not extreme."""
        self._served += 1
        return self._attempt(functools.partial(self._solve, right, goal))

    def gap(self, closely: bool = False) -> Gap:
        """Around K's least eigenvalue. It raises if K is not positive definite."""

        def find(iteration: Iteration, bound: GapBound | WalkBound) -> Gap:
            assert isinstance(bound, GapBound)
            return bound.gap(iteration, closely)

        return self._attempt(find)

    # Choosing a method, and moving to another.

    def _choose(self, job: SystemJob, methods: Methods, excess: float = math.inf) -> _Choice:
        try:
            preconditioner, plan = cheapest(
                job, _placed(job, methods), job.system.matrix.backend.name
            )
        except Refusal as refusal:
            raise self._unsolvable(refusal, excess) from None
        except Cancellation:
            return self._choose(job, [each for each in methods if each in EXACT_METHODS], excess)
        except Breakdown:  # only an exact factor raises this as it is built, at a pivot ≤ 0
            if exact not in methods:
                raise self._unsolvable(None, excess) from None
            return self._choose(job, methods[methods.index(exact) + 1 :], excess)
        if preconditioner.factor:
            detail = f"{preconditioner.factor.entries:,} entries{preconditioner.whereabouts}"
            plan = dataclasses.replace(plan, detail=detail)
        names = [method.NAME for method in methods]
        stronger = methods[names.index(plan.method) + 1 :]
        return _Choice(preconditioner, plan, self._new_bound(), stronger)

    def _new_bound(self) -> GapBound | WalkBound:
        if self._norm.scales is not None and self.system.domain.has_walk:
            return WalkBound(self.system, self._norm)
        return GapBound(self.system, self._norm)

    def _attempt(self, work: Callable[[Iteration, GapBound | WalkBound], T]) -> T:
        while True:
            choice = self._choice
            watch = functools.partial(self._reconsider, choice)
            try:
                return work(Iteration(self.system, choice.preconditioner, watch), choice.bound)
            except _Superseded:
                pass
            except Breakdown as breakdown:
                if not choice.stronger:
                    raise self._unsolvable(None, breakdown.excess) from None
                following = self._choose(self._job, choice.stronger, breakdown.excess)
                failure = choice.plan.method, "it broke down in rounding"
                plan = dataclasses.replace(following.plan, rivals=(failure, *following.plan.rivals))
                self._swap(choice, following._replace(plan=plan))

    def _reconsider(self, choice: _Choice, pace: Pace) -> None:
        """Plan again, now that the iteration has shown its pace, and the caller its needs."""
        if self._choice is choice:
            solves = max(self._job.solves, FUTURE_USE * (self._served - self._job.solves))
            # Later solves need all their steps, and this one only those that are still to come.
            steps = pace.steps_to_come + pace.steps_taken * (1 - 1 / solves)
            job = self._job._replace(columns=pace.columns, solves=solves, steps=steps)
            following = self._choose(job, [_Staying(choice), *choice.stronger])
            if following.preconditioner is not choice.preconditioner:
                self._swap(choice, following._replace(bound=choice.bound))
        if self._choice is not choice:
            raise _Superseded

    def _swap(self, old: _Choice, new: _Choice) -> None:
        if self._choice is old:  # or else another thread has moved on meanwhile
            self._choice = new

    # Solving with one method.

    def _solve(
        self, right: Array, goal: Goal, iteration: Iteration, bound: GapBound | WalkBound
    ) -> Array:
        if iteration.preconditioner.is_direct and self.system.domain.facts.is_graph:
            return self._substitute(right, goal, iteration)
        y, allowed, rounding = self._solve_once(right, goal, iteration, bound)
        if (rounding <= allowed / 2).all():
            return y
        if goal.relative:  # no more is promised than the right side's last digit allows
            allowed += bound.sensitivity(iteration, right)
        terms = self._refine(right, y, allowed, iteration, bound)
        if terms is None:
            raise Breakdown(_excess(4 * rounding, allowed))
        doubt = bound.doubt(iteration, y, terms, allowed / 2)
        if not (doubt <= allowed / 2).all():
            self._give_way(_excess(4 * doubt, allowed))
        return y

    def _solve_once(
        self, right: Array, goal: Goal, iteration: Iteration, bound: GapBound | WalkBound
    ) -> tuple[Array, Floats, Floats]:
        """A solution; and for each column the error allowed, and a bound on its rounding."""
        error = iteration.preconditioner.error
        if error == math.inf:
            y = bound.solve(iteration, right, goal)
            allowed = self._allowed(goal, y)
            return y, allowed, bound.rounding(iteration, right, y, allowed / 2)
        y = iteration.precondition(right)
        lengths = self.system.lengths(y)  # with its null part, which is rounded too
        self.system.domain.projector.remove(y)
        return y, self._allowed(goal, y), goal.margin * self._norm.stretch * error * lengths

    def _allowed(self, goal: Goal, y: Array) -> Floats:
        allowed = np.full(y.shape[1], goal.absolute)
        if goal.relative:
            allowed += goal.relative * self._norm(y)
        return allowed

    def _substitute(self, right: Array, goal: Goal, iteration: Iteration) -> Array:
        """With a factor in which nothing cancels, which needs no bound and no refinement."""
        y = iteration.precondition(right)
        self.system.domain.projector.remove(y)
        if self._norm.scales is not None:
            # An entry's rounding is in proportion to the solution for the magnitudes of b.
            magnitudes = iteration.precondition(abs(right).max(axis=1, keepdims=True))
            size = np.maximum(self._norm(magnitudes), self._norm(y))
            rounding = 8 * math.sqrt(len(y)) * EPS * size
            if not (rounding <= goal.absolute).all():
                raise self._unsolvable(None, _excess(2 * rounding, goal.absolute))
        return y

    def _refine(
        self,
        right: Array,
        y: Array,
        allowed: Floats,
        iteration: Iteration,
        bound: GapBound | WalkBound,
    ) -> Array:
        """Correct y in place, from residuals in which nothing cancels.

        It gives the magnitudes of the last residual's terms, or None if it does not converge.
        """
        before = math.inf
        for _ in range(MOST_REFINEMENTS):
            residual, terms = self.system.residual(right, y)
            correction = bound.solve(iteration, residual, Goal(allowed / 4, 0.01))
            y += correction
            excess = _excess(self._norm(correction), allowed)
            if excess <= 0.5:
                return terms
            if not excess < before / 2:
                break
            before = excess
        return None

    def _give_way(self, excess: float) -> None:
        """After a doubt that refinement cannot lessen. Only a factor without cancellation can."""
        if not self.system.domain.loses_weak_edges:
            raise Breakdown(excess)
        error = TooWeak(
            "the operator is so nearly singular that the rounding of its degrees in float64 would "
            "show in the result. Remove the weakest edges, or use a larger tol, a larger shift "
            "or a gentler response"
        )
        error.excess = excess
        raise error

    def _unsolvable(self, refusal: Refusal | None, excess: float) -> Exception:
        """`refusal` says why no stronger method could be built, if any was left."""
        facts, shift = self.system.domain.facts, self.system.shift
        if refusal and not isinstance(refusal, Unsuited) and diagonal not in self._methods:
            return refusal  # only a factor would do
        if not (facts.is_laplacian or (facts.is_positive and shift >= 0)):
            shifted = f" plus {shift:g}·I" if shift else ""
            return Singular(
                f"the operator{shifted} is not positive definite, or too nearly singular for "
                "float64, and its null space is not known. Use a larger shift, or build a "
                "graph's Laplacian with gs.laplacian, which knows its null space"
            )
        cause = "parts of the graph are tied together too weakly for float64"
        if refusal and not isinstance(refusal, Unsuited):
            cause += f", and {refusal}"
        error = TooWeak(
            f"{cause}. Remove the weakest edges, or use a larger shift or a gentler response"
        )
        error.excess = excess
        return error


def _excess(errors: Floats, allowed: Floats | float) -> float:
    return float((errors / np.maximum(allowed, 1e-300)).max())
