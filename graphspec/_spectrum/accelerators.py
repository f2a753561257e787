"""Two ways to bring a block nearer to the lowest eigenvectors."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._backend import Array, Backend, Engine, Floats, Step, from_gpu
from .._solvers.goals import Factor
from .._solvers.recurrences import forward, sweep_tiles
from .ritz import lowest_in_span

Projection = Callable[[Array], object]

# A block keeps its digits while no wanted direction outgrows another by more than this.
LOG_SPREAD = math.log(1e8)
# Rounding reintroduces directions that were projected out. They may grow by this much.
LOG_HIDDEN = math.log(1e18)
# An eigenvalue may lie as low as the spectrum's bound, unseen. Its square must not overflow.
LOG_UNSEEN = math.log(1e100)
# Small matrices are updated and not measured, until their rounding may have grown by this much.
MOST_DRIFT = 1e6


class Polynomial:
    """The Chebyshev polynomial that stays within ±1 from a cut up to `top`, and grows below it."""

    def __init__(self, engine: Engine, low: float, top: float) -> None:
        self._engine, self._low, self._top = engine, low, top

    def rate(self, value: float, cut: float) -> float:
        """The logarithm of the gain at an eigenvalue, for each degree."""
        return math.acosh(1 + 2 * max(0.0, cut - value) / (self._top - cut))

    def cut(self, wanted: float, last: float, degree: int) -> float:
        """The block's last value, unless a repeated eigenvalue puts that too near to gain."""
        room = self._top - wanted
        return min(max(last, wanted + room * min(0.5, 4 / degree**2)), self._top - 1e-3 * room)

    def safe_degree(self, active: float, locked: float, cut: float, has_null: bool) -> float:
        """The highest degree that is safe for the lowest active and locked eigenvalues."""
        return min(
            LOG_SPREAD / max(self.rate(min(active, locked), cut), 1e-30),
            (LOG_HIDDEN if has_null else LOG_UNSEEN) / max(self.rate(self._low, cut), 1e-30),
        )

    def apply(self, newer: Array, older: Array, cut: float, degree: int) -> tuple[Array, Array]:
        """Filter a block with the help of a spare one, and return the two in those roles."""
        engine, (nodes, columns) = self._engine, newer.shape
        interval, ks = (cut, self._top), range(1, degree + 1)
        width = engine.tile_width(columns, np.float64, degree)
        if width == columns:
            engine.sweep(steps := forward(interval, ks, (newer, older)))
            return steps[-1].out, steps[-1].x
        one, other = older.reshape(-1)[: 2 * nodes * width].reshape(2, nodes, width)
        sweep_tiles(engine, forward(interval, ks, (one, other)), newer, newer, inside=True)
        return newer, older


@dataclass(frozen=True)
class Preconditioned:
    """LOBPCG (Knyazev, 2001), scaled by the diagonal. Hubs widen a spectrum, and do not slow it."""

    engine: Engine
    backend: Backend
    diagonal: Array  # of M less a lower bound on its spectrum, over the radius, as a block
    radius: float
    factor: Factor | None = None  # in the place of the diagonal

    def apply(
        self,
        block: Array,
        values: Floats,
        low: float,
        goals: Floats,
        steps: int,
        project: Projection,
    ) -> int:
        """Improve Ritz vectors in place, until the first few residuals meet their goals.

        Each step takes the lowest Ritz pairs in the span of the vectors X, their last move P and
        their preconditioned residuals W. `gram` and `energies` are SᵀS and SᵀMS for S = [X, P, W].
        """
        engine, times, width = self.engine, self.backend.times, block.shape[1]
        xp, scale = engine.xp, 1 / self.radius
        values = values / self.radius
        weights = 1 / xp.maximum(self.diagonal, max(values[-1] - low * scale, 1e-300))
        X = block
        P, W, spare = (engine.empty(block.shape, float) for _ in range(3))
        P[...] = 0
        gram, energies = np.zeros((2, 3 * width, 3 * width))
        gram[:width, :width] = np.eye(width)
        energies[:width, :width] = np.diag(values)
        old, new = slice(2 * width), slice(2 * width, None)
        drift = 1.0
        for step in range(steps):
            engine.combine(W, X, xp.asarray(-values), 0.0)
            engine.step(Step(W, X, a=scale, c=1.0))
            residuals = np.sqrt(from_gpu(engine.dot(W, W)))[: len(goals)]
            if step and ((residuals <= scale * goals).all() or drift > MOST_DRIFT):
                break
            if self.factor:
                self.factor.solve(W, W)
            else:
                engine.combine(W, W, 1.0, 0.0, weights)
            project(W)

            engine.step(Step(spare, W, a=scale))
            for small, other in (gram, W), (energies, spare):
                small[:, new] = np.vstack([from_gpu(engine.inner(u, other)) for u in (X, P, W)])
                small[new, old] = small[old, new].T
            values, mixing, growth = lowest_in_span(gram, energies, width)
            drift *= growth

            of_X, of_P, of_W = map(xp.asarray, np.split(mixing, 3))
            move = times(W, of_W, times(P, of_P, spare), add=True)
            moved = times(X, of_X, P)
            engine.combine(moved, move, 1.0)
            X, P, spare = moved, move, X
            to_move = np.vstack([np.zeros((width, width)), mixing[width:]])
            to_both = np.hstack([mixing, to_move])
            for small in gram, energies:
                small[old, old] = to_both.T @ small @ to_both
        block[...] = X
        return step + 1
