"""When to give up on products, and factorise."""

from collections.abc import Callable
from typing import Protocol

import scipy.sparse as sp

from .._backend import Array, Engine, Matrix, compiled


class Inverse(Protocol):
    cost: float  # of a solve, in sparse products

    def solve(self, block: Array) -> None:
        """Overwrite a float64 block with the solution."""


def is_flat(matrix: Matrix) -> bool:
    """Whether the graph is like a road map. A factor is dense on the levels that separate it."""
    if not _can_factorise(matrix) or matrix.n <= matrix.policy.flat_nodes:
        return False
    ordering = compiled("ordering")
    levels = ordering.breadth_first(matrix.off, matrix.policy.smallest_level)[1]
    return bool(ordering.typical_width(levels) ** 2 <= matrix.policy.flatness * matrix.n)


def may_factorise(matrix: Matrix, effort: float = 1) -> bool:
    """On any other graph, even the search for an elimination order could take minutes."""
    small = matrix.entries < max(effort * matrix.policy.small_factor, 3.5 * matrix.n)
    return _can_factorise(matrix) and (small or is_flat(matrix))


def _can_factorise(matrix: Matrix) -> bool:
    return matrix.backend.name == "cpu" and not matrix.comm.is_distributed


class LateFactor:
    """A factor of a positive definite `system` on a matrix's graph, for one engine's blocks.

    It is made once the products spent exceed the patience, unless it would be too large.
    """

    def __init__(self, matrix: Matrix, engine: Engine, patience: float) -> None:
        self._matrix, self._position, self._patience = matrix, engine.position, patience
        self._tried = self.is_singular = False  # as stored, with weak ties rounded away
        self.inverse: Inverse | None = None

    def arrives(self, products: float, system: Callable[[], sp.csr_array]) -> Inverse | None:
        """`inverse`, on the one call that makes it."""
        if self._tried or products < self._patience:
            return None
        self._tried, matrix, policy = True, self._matrix, self._matrix.policy
        if may_factorise(matrix):
            factorise = compiled("factor").factorise
            try:
                self.inverse = factorise(system(), self._position, policy.most_fill)
            except RuntimeError:
                self.is_singular = True
        return self.inverse
