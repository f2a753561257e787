"""Filters that amplify the low end of a block: polynomials in M, or in its inverse."""

import math
from collections.abc import Callable

import numpy as np

from .._backend import Array, Engine, Inverse, Step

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
        width = engine.tile_width(columns, np.float64, degree)
        if width == columns:
            engine.sweep(steps := self._steps(newer, older, cut, degree))
            return steps[-1].out, steps[-1].x
        one, other = older.reshape(-1)[: 2 * nodes * width].reshape(2, nodes, width)
        engine.sweep_tiles(self._steps(one, other, cut, degree), newer, newer, inside=True)
        return newer, older

    def _steps(self, newer: Array, older: Array, cut: float, degree: int) -> list[Step]:
        (a, b), steps = self._shift(cut), []
        for k in range(degree):
            weights = (2 * a, 2 * b, -1.0) if k else (a, b, 0.0)
            steps.append(Step(older, newer, None, *weights))
            newer, older = older, newer
        return steps

    def _shift(self, cut: float) -> tuple[float, float]:
        return 2 / (self._top - cut), -(self._top + cut) / (self._top - cut)


class Rational(Polynomial):
    """The same in −(M − shift·I)⁻¹, which pulls apart the eigenvalues just above the shift."""

    def __init__(self, engine: Engine, inverse: Inverse, shift: float) -> None:
        super().__init__(engine, shift, 0.0)
        self._inverse, self.cost = inverse, inverse.cost

    def variable(self, value: float) -> float:
        return -1 / max(value - self._low, 1e-300)

    def safe_degree(self, active: float, locked: float, cut: float) -> float:
        return LOG_SPREAD / max(self.rate(active, cut), 1e-30)  # each solve is projected

    def apply(
        self, newer: Array, older: Array, cut: float, degree: int, project: Projection
    ) -> tuple[Array, Array]:
        engine, (a, b) = self._engine, self._shift(cut)
        solved = engine.empty(newer.shape, np.float64)
        for k in range(degree - 1):
            solved[...] = newer
            self._inverse.solve(solved)
            project(solved)
            weights = (2 * b, -1.0, -2 * a) if k else (b, 0.0, -a)
            engine.step(Step(older, newer, solved, 0.0, *weights))
            newer, older = older, newer
        # A plain solve comes last. It removes the top of the spectrum, which dominates residuals.
        newer *= -1 / cut
        self._inverse.solve(newer)
        return newer, older
