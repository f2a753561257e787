"""Conjugate gradients on each column of a block."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

from .._backend import Array, Engine, Matrix, from_gpu
from .._progress import Progress
from .factors import Breakdown
from .preconditioner import Choice, Preconditioner

STEPS_BETWEEN_CHECKS = 4
MOST_STEPS, MOST_STEPS_WITH_A_FACTOR = 1_000_000, 2000
# An approximate factor overstates a signal's energy by up to about 5 times. Far more is allowed
# for, and more still if the steps' lengths suggest it.
OVERSTATEMENT, LENGTH_MARGIN = 100, 30


class System(Protocol):
    """A positive definite matrix, on an engine's float64 blocks."""

    matrix: Matrix
    engine: Engine
    solves: float  # how many are expected

    @property
    def reciprocal(self) -> Array:
        """Of its diagonal."""

    @property
    def choice(self) -> Choice | None:
        """Of a preconditioner, if the system can have any but its diagonal."""

    def apply(self, block: Array, out: Array) -> None: ...

    def confine(self, block: Array) -> None:
        """Remove what rounding has put where the matrix is singular."""


class State(NamedTuple):
    solution: Array
    residual: Array  # by the recurrence, so it falls even below the rounding of the true one
    energy: Array  # with a factor, a bound on eᵀKe for each column's error e


class Superseded(Exception):
    """A better preconditioner is ready. Starting over with it gives what a later call would."""


def conjugate_gradients(
    system: System, preconditioner: Preconditioner, right: Array, excess: Callable[[State], float]
) -> Array:
    """A solution with an `excess` of at most 1. It raises `Breakdown` if it can find none."""
    with Progress("solving") as bar:
        return _iterate(system, preconditioner, right, excess, bar)


def _iterate(
    system: System,
    preconditioner: Preconditioner,
    right: Array,
    excess: Callable[[State], float],
    bar: Progress,
) -> Array:
    engine, xp, choice = system.engine, system.engine.xp, system.choice
    factor, history = preconditioner.factor, []
    y, residual, direction, image = (engine.empty(right.shape, float) for _ in range(4))
    y[...], residual[...], direction[...] = 0, right, 0
    weights, z = (None, image) if factor else (system.reciprocal, residual)
    before, longest, curved = xp.ones(1), xp.zeros(1), xp.ones(1, bool)
    most = min(MOST_STEPS, 5000 + 100 * system.matrix.n)  # n would do, but for rounding
    for step in range(MOST_STEPS_WITH_A_FACTOR if factor else most):
        checking = step % max(STEPS_BETWEEN_CHECKS, 1 << max(0, step.bit_length() - 5)) == 0
        if checking:
            system.confine(residual)
        if factor:
            factor.solve(residual, z)
            system.confine(z)
        size = engine.dot(residual, z, weights)
        if checking:
            noise = 1e-26 * size  # what falls below this before the next check is rounding
        if checking or factor:
            energy = (
                abs(size) * xp.maximum(OVERSTATEMENT, LENGTH_MARGIN * longest) if factor else None
            )
            now = excess(State(y, residual, energy))
            if math.isnan(now) or not from_gpu(curved).all():
                raise Breakdown
            if now <= 1:
                return y
            history.append((step, math.log(min(now, 1e300))))
            bar.show(1 - history[-1][1] / history[min(1, len(history) - 1)][1], f"step {step:,}")
            if choice and step >= 16:
                choice.reconsider(_foreseen(history, system.solves), right.shape[1], system.solves)
                if choice.current is not preconditioner:
                    raise Superseded
        engine.combine(direction, z, 1.0, _ratio(engine, size, before), weights)
        system.apply(direction, image)
        curvature = engine.dot(direction, image)
        before = xp.where(size > noise, size, 0.0)
        length = _ratio(engine, before, curvature)
        longest, curved = xp.maximum(longest, length), curved & ((curvature > 0) | (size <= noise))
        engine.combine(y, direction, length)
        engine.combine(residual, image, -length)
    raise Breakdown


def _foreseen(history: list[tuple[int, float]], solves: float) -> float:
    """The steps still to come for each solve, at the pace of the later half of those so far."""
    (earlier, then), (step, now) = history[len(history) // 2], history[-1]
    left = min(now * (step - earlier) / max(then - now, 1e-9), 2 * step)
    return max(left, step / 2) + step * (1 - 1 / solves)


def _ratio(engine: Engine, top: Array, bottom: Array) -> Array:
    """0 for a column that has already converged exactly."""
    return engine.xp.where(bottom > 0, top, 0.0) / engine.xp.where(bottom > 0, bottom, 1.0)
