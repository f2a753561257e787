"""Choosing among a system's diagonal, an approximate factor and an exact one."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from .._backend import Engine, Matrix
from .costs import Costs
from .factors import Factor, Factors, Ground


class Preconditioner(NamedTuple):
    """It never changes, so whatever a solve has concluded from it stays true."""

    factor: Factor | None = None  # None stands for the diagonal
    is_exact: bool = False
    is_direct: bool = False  # exact, and nothing was subtracted in it, so it needs no iteration


DIAGONAL = Preconditioner()


class Choice:
    """It starts as the diagonal, and becomes a factor once that is foreseen to be quicker.

    Threads may share it. A solve reads `current` once, and a change replaces that one reference.
    """

    def __init__(
        self, matrix: Matrix, factors: Factors, ground: Callable[[], Ground], engine: Engine
    ) -> None:
        self._matrix, self._factors, self._engine = matrix, factors, engine
        self._describe = ground
        self.current = DIAGONAL

    @functools.cached_property
    def ground(self) -> Ground:
        return self._describe()

    def reconsider(self, steps: float, columns: int, solves: float) -> None:
        """Take a factor if that pays, now that so many solves would each take so many steps."""
        if self.current.factor or not self._factors.possible:
            return
        costs, policy = Costs.of(self._matrix, columns), self._matrix.policy
        diagonal, sparsified = solves * steps * costs.diagonal_step(), math.inf
        cheapest = costs.start + policy.sparsifying * costs.entries
        if diagonal > cheapest and self.ground.is_dominant:
            sparsified = cheapest + solves * costs.sparsified_solve() * (policy.sparsifying > 0)
        rival = min(diagonal, sparsified)
        if self._factors.exact_cost(costs, solves, rival) < rival:
            self.current = self._exact()
        elif sparsified < diagonal:
            approximate = Preconditioner(self._factors.sparsified(self.ground, self._engine))
            if not self.current.factor:  # another thread may have done better meanwhile
                self.current = approximate

    def insist(self) -> bool:
        """Take an exact factor, however slow it is to make. False if none fits."""
        if not self.current.is_exact:
            if not self._factors.plan(math.inf, math.inf):
                return False
            self.current = self._exact()
        return True

    def _exact(self) -> Preconditioner:
        factor = self._factors.exact(self.ground, self._engine)
        return Preconditioner(factor, is_exact=True, is_direct=self.ground.is_dominant)
