"""The factors that a matrix can have when its diagonal is raised, and which are worth making."""

import functools
import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._backend import Array, Engine, Floats, Matrix
from .._backend.threads import loading_kernels
from .._progress import Progress
from .costs import PER_MULTIPLICATION, Costs

LEAST_PIVOT = 1e-290  # below this, sums have lost terms to underflow
MEMORY_SHARE, BYTES_PER_ENTRY = 0.25, 9


class Breakdown(Exception):
    """The matrix is not positive definite, at least as it is stored."""


class Factor(Protocol):
    entries: int
    negatives: int  # pivots, and so eigenvalues

    def solve(self, right: Array, out: Array) -> None:
        """On an engine's float64 blocks, which may be the same."""


class Ground(NamedTuple):
    """The diagonal of a system whose other entries are the matrix's, divided by `unit`."""

    unit: float
    own: Floats  # the system's product with `level`; or, if that is None, its diagonal
    level: Floats | None
    is_dominant: bool  # no entry of `own` is negative, nor any off the diagonal positive


class Factors:
    """What the factors of one matrix share. Only one process on the CPU can have any."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix, self._policy = matrix, matrix.policy
        self.possible = matrix.backend.name == "cpu" and not matrix.comm.is_distributed
        self.room = MEMORY_SHARE * matrix.backend.memory() / BYTES_PER_ENTRY if self.possible else 0
        self._plan: Any = None
        self._refused = 0.0, 0.0  # limits on entries and work that no order meets

    @functools.cached_property
    def _width(self) -> float:
        """Of a typical level of a breadth-first search."""
        with loading_kernels():
            from .._backend.cpu import ordering
        return float(ordering.typical_width(ordering.levels_of(self._matrix.search[1], 64)))

    @property
    def is_flat(self) -> bool:
        """Whether the graph is like a road map. A factor is dense on the levels that cut it."""
        matrix = self._matrix
        if not self.possible or matrix.n <= self._policy.flat_nodes:
            return False
        return self._width**2 <= self._policy.flatness * matrix.n

    @property
    def is_promising(self) -> bool:
        """On any other graph, the search for an order is likely to be wasted."""
        small = self._matrix.entries < max(self._policy.small_factor, 3.5 * self._matrix.n)
        return self.possible and (small or self.is_flat)

    def diagonal_steps(self, least: float) -> float:
        """A guess for conjugate gradients on the diagonal alone, from a floor on the spectrum."""
        matrix = self._matrix
        total = matrix.comm.sum(np.array(float(abs(matrix.diagonal / matrix.n).sum())))
        steps = min(
            matrix.n, 7 * math.sqrt(1 + 2 * float(total) / least) if least > 0 else math.inf
        )
        if self.possible and matrix.entries >= self._policy.large_graph and steps > 50:
            thin = self._width < 128  # a level is never counted as narrower than 64
            steps = min(steps, 3.5 * matrix.n / (1 if thin else self._width) + 12)
        return steps

    def exact_cost(self, costs: Costs, solves: float, rival: float) -> float:
        """Of a factor and so many solves. It is infinite if the rival's cost is sure to be less."""
        hopeful = rival > costs.ordering() + 0.8 * costs.factorisation(*costs.flat_factor())
        if self._plan is None and hopeful and (self.is_promising or rival > 30 * costs.ordering()):
            self.plan(self._policy.most_fill * self._matrix.entries, rival / PER_MULTIPLICATION)
        if self._plan is None:
            return math.inf
        entries, work = self._plan.entries, self._plan.work
        return costs.factorisation(entries, work) + solves * costs.substitution(entries)

    def plan_if_promising(self) -> bool:
        return self.is_promising and self.plan(
            self._policy.most_fill * self._matrix.entries * 3, math.inf
        )

    def plan(self, most_entries: float, most_work: float) -> bool:
        """Whether an exact factor can be made. Nothing larger than these is planned."""
        limits = min(most_entries, self.room), min(most_work, self._policy.most_work)
        hopeful = any(limit > 2 * refused for limit, refused in zip(limits, self._refused))
        if self._plan is None and self.possible and hopeful and min(limits) > 0:
            # A refusal must not undo the plan that another thread has found meanwhile.
            with loading_kernels():
                from .factor.elimination import plan
            if found := plan(self._matrix.off, *limits):
                self._plan = found
            self._refused = limits
        return self._plan is not None

    def exact(self, ground: Ground, engine: Engine, definite: bool = True) -> Factor:
        with Progress("factorising") as bar:
            factor = self._plan.factorise(self._matrix.off.data, *ground[:3], bar.show)
        return _checked(factor, engine, definite)

    def sparsified(self, ground: Ground, engine: Engine) -> Factor:
        """An approximate factor, for a dominant system."""
        with loading_kernels():
            from .factor.sparsified import sparsified as approximate
        visits = np.arange(self._matrix.n, dtype="u4") if engine.order is None else engine.order
        return _checked(approximate(self._matrix.off, *ground[:3], visits.astype("u4")), engine)


def _checked(factor: Any, engine: Engine, definite: bool = True) -> Factor:
    sizes = factor.pivots if definite else np.abs(factor.pivots)
    if not (sizes.min() >= LEAST_PIVOT and sizes.max() < math.inf):
        raise Breakdown
    factor.renumber(engine.position)
    checked: Factor = factor
    return checked
