"""Conjugate gradients on each column of a block (Hestenes and Stiefel, 1952)."""

import math
from collections.abc import Callable
from typing import NamedTuple

from .._backend import Array, from_gpu
from .._backend.engine import FLAT, LONGEST_STEP, NOISE, RECORD
from .._progress import Progress
from .forecast import Forecast
from .goals import Preconditioner
from .systems import Breakdown, System

FIRST_CHECK = 4  # steps
STEPS_TO_SHOW_PACE = 16
MOST_STEPS = 1_000_000
MOST_STEPS_WITH_A_FACTOR = 2000
# An approximate factor overstates a signal's energy by up to about 5 times. Far more is allowed
# for, and more still if the steps' lengths suggest it.
OVERSTATEMENT = 100
LENGTH_MARGIN = 30
LEAST_FALL = 1e-26  # of rᵀz at the last check: what falls below this before the next is rounding


class State(NamedTuple):
    solution: Array
    residual: Array  # by the recurrence, so it falls even below the rounding of the true one
    energy: Array  # with a factor, a bound on eᵀKe for each column's error e


class Pace(NamedTuple):
    """How far a solve has come."""

    columns: int
    steps_taken: int
    steps_to_come: float


Excess = Callable[[State], float]  # how many times too large the error may still be


class Iteration(NamedTuple):
    """One preconditioner at work on a system. `watch` is told the pace, and may raise."""

    system: System
    preconditioner: Preconditioner
    watch: Callable[[Pace], None]

    def run(self, right: Array, excess: Excess) -> Array:
        """A new block, with an `excess` of at most 1 but for rounding. It may raise `Breakdown`."""
        if self.preconditioner.is_exact:
            return self.precondition(right)
        with Progress("solving") as bar:
            return self._conjugate_gradients(right, excess, bar)

    def precondition(self, right: Array) -> Array:
        assert self.preconditioner.factor is not None
        y = self.system.engine.empty(right.shape, float)
        self.preconditioner.factor.solve(right, y)
        return y

    def _conjugate_gradients(self, right: Array, excess: Excess, bar: Progress) -> Array:
        """With z = P⁻¹r:  p ← z + (rᵀz / last rᵀz) p,  α = rᵀz / pᵀKp,  y += αp,  r −= αKp.

        The scalars are arrays of one for each column, and stay on the device between checks.
        """
        system, factor = self.system, self.preconditioner.factor
        engine, xp = system.engine, system.engine.xp
        y, r, p, Kp = (engine.empty(right.shape, float) for _ in range(4))
        y[...] = 0
        p[...] = 0
        r[...] = right
        # With the diagonal, z is never stored: the operations on r take its weights.
        z = Kp if factor else r
        weights = None if factor else system.reciprocal
        record = xp.zeros((len(RECORD), right.shape[1]))
        forecast = Forecast(most_share=2)

        for step in range(self._most_steps):
            is_check = self._is_check(step)
            if is_check:
                system.confine(r)
            if factor:
                factor.solve(r, z)
                system.confine(z)
            rz = engine.partial_dots(r, z, weights)
            if is_check:
                record[NOISE] = LEAST_FALL * engine.total(rz)
            if is_check or factor:
                energy = None
                if factor:
                    lengths = LENGTH_MARGIN * record[LONGEST_STEP]
                    energy = abs(engine.total(rz)) * xp.maximum(OVERSTATEMENT, lengths)
                now = excess(State(y, r, energy))
                if math.isnan(now) or from_gpu(record[FLAT]).any():
                    raise Breakdown
                if now <= 1:
                    return y
                forecast.note(step, now)
                bar.show(forecast.share_done(), f"step {step:,}")
                if step >= STEPS_TO_SHOW_PACE:
                    self.watch(Pace(right.shape[1], step, forecast.work_to_come()))

            engine.turn(p, z, weights, rz, record)
            system.apply(p, Kp)
            engine.descend(y, r, p, Kp, rz, engine.partial_dots(p, Kp), record)
        raise Breakdown

    def _is_check(self, step: int) -> bool:
        """The gaps double up to the device's own. Later they are about a sixteenth of the steps."""
        power = 1 << step.bit_length()  # of two, above the step
        usual = self.system.matrix.backend.rates.steps_between_checks
        return step % max(FIRST_CHECK, min(usual, power // 2), power // 32) == 0

    @property
    def _most_steps(self) -> int:
        if self.preconditioner.factor:
            return MOST_STEPS_WITH_A_FACTOR
        return min(MOST_STEPS, 5000 + 100 * self.system.matrix.n)  # n would do, but for rounding
