"""Choosing among a system's diagonal, an approximate factor and an exact one."""

import functools
import math
from collections.abc import Callable

from .._backend import Engine, Matrix
from .costs import Costs
from .factors import Factor, Factors, Ground


class Preconditioner:
    """It starts as the diagonal, and becomes a factor once that is foreseen to be quicker."""

    def __init__(
        self, matrix: Matrix, factors: Factors, ground: Callable[[], Ground], engine: Engine
    ) -> None:
        self._matrix, self._factors, self._engine = matrix, factors, engine
        self._describe = ground
        self.factor: Factor | None = None
        self.is_exact = False

    @functools.cached_property
    def ground(self) -> Ground:
        return self._describe()

    @property
    def is_direct(self) -> bool:
        """Whether it is an exact factor in which nothing was subtracted, so needs no iteration."""
        return self.is_exact and self.ground.is_dominant

    def reconsider(self, steps: float, columns: int, solves: float) -> bool:
        """Whether it changed, on learning that so many solves would each take so many steps."""
        if self.factor or not self._factors.possible:
            return False
        costs, policy = Costs.of(self._matrix, columns), self._matrix.policy
        diagonal, sparsified = solves * steps * costs.diagonal_step(), math.inf
        cheapest = costs.start + policy.sparsifying * costs.entries
        if diagonal > cheapest and self.ground.is_dominant:
            sparsified = cheapest + solves * costs.sparsified_solve() * (policy.sparsifying > 0)
        rival = min(diagonal, sparsified)
        if self._factors.exact_cost(costs, solves, rival) < rival:
            self.factor, self.is_exact = self._factors.exact(self.ground, self._engine), True
        elif sparsified < diagonal:
            self.factor = self._factors.sparsified(self.ground, self._engine)
        return self.factor is not None

    def insist(self) -> bool:
        """Whether it changed to an exact factor, at any cost that the policy and memory allow."""
        if self.is_exact or not self._factors.plan(math.inf, math.inf):
            return False
        self.factor = None  # its memory is free first
        self.factor, self.is_exact = self._factors.exact(self.ground, self._engine), True
        return True
