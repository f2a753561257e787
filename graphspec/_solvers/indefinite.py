"""Systems whose shift lies within the spectrum, as in inverse iteration.

No bound on their error is needed, since whoever iterates measures the residual. Only an exact
factor solves them, and its signs count the eigenvalues under the shift (Sylvester's law of
inertia).
"""

import functools
from typing import Protocol

import numpy as np

from .._backend import Array
from .._planning import Stages
from .factor import exact, superlu
from .factor.orders import Use
from .goals import Factor
from .systems import Domain, System

MOST_REFINEMENTS = 2
ROUNDING = 3e-14  # of the solution: the residual of a solve that is as good as float64 allows
NEAR_ZERO = 1e-6  # of the entries: so small a shift does no harm to pivots that are sums
_SEED = 0x9B05688C


class Factoring(Protocol):
    """A way to make exact factors, which takes indefinite systems too."""

    NAME: str
    BY_SUMS: bool

    def seconds(self, domain: Domain, use: Use, /) -> float:
        """What the use would take. It may refuse."""

    def search(self, domain: Domain, use: Use, budget: float, /) -> Stages[None]:
        """Find whatever all the domain's factors share."""

    def factorise(self, system: System, /) -> Factor: ...


FACTORINGS: list[Factoring] = [exact, superlu]  # the more accurate first, so that it wins a tie


class IndefiniteSolver:
    """For a domain that the factoring has searched. It raises `Breakdown` at a zero pivot."""

    def __init__(self, system: System, factoring: Factoring) -> None:
        self.system = system
        self._factor = factoring.factorise(system)
        self.is_by_sums = factoring.BY_SUMS and system.ground.scaling is not None
        self.negatives = self._factor.negatives
        self.entries = self._factor.entries

    @functools.cached_property
    def refinements(self) -> int | None:
        """How many a solve needs, since the factor has no pivoting. None if they do not suffice."""
        system = self.system
        if not self.negatives or (self.is_by_sums and abs(system.shift) < NEAR_ZERO * system.unit):
            return 0
        right = np.random.default_rng(_SEED).standard_normal((system.matrix.n, 1))
        system.domain.hold(right)
        for refinements in range(MOST_REFINEMENTS + 1):
            y = self._solve(right, refinements)
            if np.linalg.norm(self._residual(right, y)) <= ROUNDING * np.linalg.norm(y):
                return refinements
        return None

    def solve(self, right: Array) -> Array:
        """A new block, on the domain's engine."""
        refinements = self.refinements
        return self._solve(right, MOST_REFINEMENTS if refinements is None else refinements)

    def _solve(self, right: Array, refinements: int) -> Array:
        y = self.system.engine.empty(right.shape, float)
        self._factor.solve(right, y)
        for _ in range(refinements):
            correction = self._residual(right, y)
            self._factor.solve(correction, correction)
            y += correction
        return y

    def _residual(self, right: Array, y: Array) -> Array:
        residual = self.system.engine.empty(right.shape, float)
        self.system.apply(y, residual)
        self.system.engine.combine(residual, right, 1.0, -1.0)
        return residual
