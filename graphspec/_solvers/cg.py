"""Conjugate gradients on each column of a block."""

import math
from collections.abc import Callable
from typing import Protocol

import scipy.sparse as sp

from .._backend import Array, Engine
from .factors import LateFactor

STEPS_BETWEEN_CHECKS = 10
STEPS_WITH_A_FACTOR = 100  # one would do, but for rounding


class System(Protocol):
    """A positive definite matrix, on an engine's float64 blocks."""

    engine: Engine
    reciprocal: Array  # of its diagonal
    factor: LateFactor | None  # the preconditioner once that proves too weak

    def apply(self, block: Array) -> Array: ...

    def to_scipy(self) -> sp.csr_array: ...


def conjugate_gradients(
    system: System, right: Array, excess: Callable[[Array], float], most_steps: int
) -> Array | None:
    """A solution whose true residual has an `excess` of at most 1, or None if there is none."""
    engine, xp, factor = system.engine, system.engine.xp, system.factor
    y, residual, best, steps = xp.zeros_like(right), right.copy(), math.inf, 0
    # The recurrence's residual drifts from the true one, so restart from that until it agrees.
    while not (now := excess(residual)) <= 1:
        if not now < best / 2 or steps >= most_steps:
            return None
        best, before = now, xp.ones(1)
        correction, direction = xp.zeros_like(y), xp.zeros_like(y)
        while steps < most_steps:
            if factor and factor.arrives(steps, system.to_scipy):
                direction[...], most_steps = 0, steps + STEPS_WITH_A_FACTOR
            if factor and factor.is_singular:
                return None
            inverse = factor.inverse if factor else None
            for _ in range(1 if inverse else STEPS_BETWEEN_CHECKS):
                z = residual.copy() if inverse else residual * system.reciprocal
                if inverse:
                    inverse.solve(z)
                size = engine.dot(residual, z)
                direction *= _ratio(engine, size, before)
                direction += z
                image = system.apply(direction)
                length, before = _ratio(engine, size, engine.dot(direction, image)), size
                correction += length * direction
                image *= length
                residual -= image
                steps += 1
            if not excess(residual) > 0.3:
                break
        y += correction
        residual = right - system.apply(y)
    return y


def _ratio(engine: Engine, top: Array, bottom: Array) -> Array:
    """0 for a column that has already converged exactly."""
    return engine.xp.where(bottom > 0, top, 0.0) / engine.xp.where(bottom > 0, bottom, 1.0)
