"""Filters that amplify the low end of a block: polynomials in M, or in its inverse."""

import math
from collections.abc import Callable

import numpy as np

from .._backend import Array, Engine, Step
from .._solvers.factors import Factor
from .._solvers.recurrences import forward

Projection = Callable[[Array], object]

# A block keeps its digits while no wanted direction outgrows another by more than this.
LOG_SPREAD = math.log(1e8)
# Rounding reintroduces directions that were projected out. They may grow by this much.
LOG_HIDDEN = math.log(1e18)


class Polynomial:
    """The Chebyshev polynomial that stays within ±1 from a cut up to `top`, and grows below it."""

    cost = 1.0  # of one degree, in sparse products

    def __init__(self, engine: Engine, low: float, top: float) -> None:
        self._engine, self._low, self._top = engine, low, top

    def variable(self, value: float) -> float:
        """The increasing function of the eigenvalue in which the filter is a polynomial."""
        return value

    def rate(self, value: float, cut: float) -> float:
        """The logarithm of the gain at an eigenvalue, for each degree. `cut` is a `variable`."""
        return math.acosh(1 + 2 * max(0.0, cut - self.variable(value)) / (self._top - cut))

    def cut(self, wanted: float, last: float, degree: int) -> float:
        """The block's last value, unless a repeated eigenvalue puts that too near to gain."""
        wanted, last = self.variable(wanted), self.variable(last)
        room = self._top - wanted
        return min(max(last, wanted + room * min(0.5, 4 / degree**2)), self._top - 1e-3 * room)

    def safe_degree(self, active: float, locked: float, cut: float) -> float:
        """The highest degree that is safe for the lowest active and locked eigenvalues."""
        return min(
            LOG_SPREAD / max(self.rate(min(active, locked), cut), 1e-30),
            LOG_HIDDEN / max(self.rate(self._low, cut), 1e-30),
        )

    def apply(
        self, newer: Array, older: Array, cut: float, degree: int, project: Projection
    ) -> tuple[Array, Array]:
        """Filter a block with the help of a spare one, and return the two in those roles."""
        engine, (nodes, columns) = self._engine, newer.shape
        interval, ks = (cut, self._top), range(1, degree + 1)
        width = engine.tile_width(columns, np.float64, degree)
        if width == columns:
            engine.sweep(steps := forward(interval, ks, (newer, older)))
            return steps[-1].out, steps[-1].x
        one, other = older.reshape(-1)[: 2 * nodes * width].reshape(2, nodes, width)
        engine.sweep_tiles(forward(interval, ks, (one, other)), newer, newer, inside=True)
        return newer, older


class Rational(Polynomial):
    """The same in −(M − shift·I)⁻¹, which pulls apart the eigenvalues just above the shift."""

    def __init__(
        self, engine: Engine, inverse: Factor, cost: float, shift: float, radius: float
    ) -> None:
        super().__init__(engine, shift, 0.0)
        self._inverse, self.cost, self._least = inverse, cost, max(1e-20 * radius, 1e-300)

    def variable(self, value: float) -> float:
        return -1 / max(value - self._low, self._least)

    def safe_degree(self, active: float, locked: float, cut: float) -> float:
        return LOG_SPREAD / max(self.rate(active, cut), 1e-30)  # each solve is projected

    def apply(
        self, newer: Array, older: Array, cut: float, degree: int, project: Projection
    ) -> tuple[Array, Array]:
        solved = self._engine.empty(newer.shape, np.float64)
        for out, x, _, a, b, c, _ in forward((cut, self._top), range(1, degree), (newer, older)):
            self._inverse.solve(x, solved)
            project(solved)
            self._engine.step(Step(out, x, solved, 0.0, b, c, -a))
            newer, older = out, x
        # A plain solve comes last. It removes the top of the spectrum, which dominates residuals.
        newer *= -1 / cut
        self._inverse.solve(newer, newer)
        return newer, older
