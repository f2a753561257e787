"""A bound on the error of any positive definite system: ‖y − K⁻¹b‖ ≤ ‖b − K y‖ / λ_min(K).

Where nothing is known of λ_min, which is called the *gap*, inverse iteration finds it.
"""

import math
from typing import NamedTuple

import numpy as np

from .._backend import Array, Floats, Matrix, from_gpu
from .cg import OVERSTATEMENT, Iteration, State
from .differences import EPS
from .goals import Goal, Norm
from .lanczos import FAILURE_PROBABILITY
from .systems import Breakdown, System

PROBES = 4  # columns of noise, in the search for the gap
# Together they have at least this share of any direction, but for the chance of failure. Near 0, χ²
# with four degrees of freedom is under x with a probability of at most x² / 8.
SHARE = math.pow(8 * FAILURE_PROBABILITY, 0.25)
BLUR_MARGIN = 30  # an error that is measured on one column may be so much larger on another
_SEED = 0x1F83D9AB


class Gap(NamedTuple):
    """Around the least eigenvalue of K off the null space."""

    floor: float = 0.0
    estimate: float = 0.0
    is_close: bool = False  # whether the search took the passes to bring the two together


def noise(matrix: Matrix, columns: int) -> Array:
    """Gaussian columns, which are the same in every call."""
    return matrix.random_block(np.random.default_rng(_SEED).standard_normal, columns)


class GapBound:
    """Its measurements are kept. Each is true whichever thread made it."""

    def __init__(self, system: System, norm: Norm) -> None:
        self._system = system
        self._norm = norm
        self._gap = Gap()
        self._blur: float | None = None

    def solve(self, iteration: Iteration, right: Array, goal: Goal) -> Array:
        """To within half the goal, but for rounding."""
        system = self._system
        if system.is_negligible(system.floor) and (goal.relative or not system.floor):
            self.gap(iteration)
        floor = max(system.floor, self._gap.floor)

        def excess(state: State) -> float:
            error = system.lengths(state.residual) / floor
            if state.energy is not None:
                error = np.minimum(error, np.sqrt(from_gpu(state.energy)) / math.sqrt(floor))
            allowed = goal.absolute
            if goal.relative:
                solution = state.solution
                if state.energy is None:  # only the diagonal's steps stray into the null space
                    solution = solution.copy()
                    system.domain.projector.remove(solution)
                allowed = allowed + goal.relative * self._norm(solution)
            with np.errstate(all="ignore"):
                ratios = 2 * goal.margin * self._norm.stretch * error / allowed
            return float(np.where(error == 0, 0, ratios).max())

        if not iteration.preconditioner.is_exact:
            right = self._off_the_null_space(right)
        y = iteration.run(right, excess)
        system.domain.projector.remove(y)
        return y

    def _off_the_null_space(self, right: Array) -> Array:
        """A column that still lies mostly in the null space is the mere rounding of one."""
        system = self._system
        if not system.domain.null.size:
            return right
        rest = right.copy()
        system.domain.projector.remove(rest)
        is_real = system.lengths(rest) > system.lengths(right) / 2
        system.engine.combine(rest, rest, system.engine.xp.asarray(1.0 * is_real), 0.0)
        return rest

    def rounding(self, iteration: Iteration, right: Array, y: Array, aim: Floats) -> Floats:
        """A bound on what rounding has done to each column. It need be no tighter than `aim`."""
        system, preconditioner = self._system, iteration.preconditioner
        per_force = self._norm.stretch / max(system.floor, self._gap.floor, self._gap.estimate / 4)
        force = np.zeros(y.shape[1])
        if not preconditioner.is_exact:
            force = system.roundoff * system.lengths(y, system.diagonal**2)
        elif not preconditioner.is_direct:
            force = self._factors_blur(iteration) * system.lengths(right)
            if not (per_force * force <= aim).all():
                force = np.minimum(force, self._residuals(right, y))
        if system.domain.loses_weak_edges:
            force = force + EPS * system.lengths(y, system.diagonal**2)
        return per_force * force

    def _residuals(self, right: Array, y: Array) -> Floats:
        """A bound on each ‖b − K y‖, from one product."""
        system = self._system
        residual = system.engine.empty(y.shape, float)
        system.apply(y, residual)
        system.engine.combine(residual, right, 1.0, -1.0)
        return system.lengths(residual) + system.roundoff * system.lengths(y, system.diagonal**2)

    def sensitivity(self, iteration: Iteration, right: Array) -> Floats:
        """How far the rounding of the right side could move each column."""
        return 4 * EPS * self._system.lengths(right) / self.gap(iteration).estimate

    def doubt(self, iteration: Iteration, y: Array, terms: Array, allowed: Floats) -> Floats:
        """The error that refinement cannot see: that of a diagonal which has lost weak edges."""
        system = self._system
        if not system.domain.loses_weak_edges:
            return np.zeros(y.shape[1])
        force = EPS * system.diagonal * y
        gap = max(system.floor, self.gap(iteration).estimate)
        worst: Floats = self._norm.stretch * system.lengths(force) / gap
        if (worst <= allowed).all():
            return worst
        # The diagonal's rounding may have one sign, or random ones.
        effects = []
        for signed_force in force, force * system.engine.xp.sign(self._noise(1)):
            system.domain.project(signed_force)
            effects.append(self._norm(self.solve(iteration, signed_force, Goal(allowed / 4, 0.01))))
        return np.minimum(worst, np.maximum(*effects))

    def _factors_blur(self, iteration: Iteration) -> float:
        """The relative error of an exact factor in which sums can cancel, measured on noise."""
        if self._blur is None:
            system, right = self._system, self._noise(1)
            y = iteration.precondition(right)
            system.domain.projector.remove(y)
            correction = iteration.precondition(system.residual(right, y)[0])
            system.domain.projector.remove(correction)
            ratio = float(system.lengths(correction)[0] / max(system.lengths(y)[0], 1e-300))
            self._blur = BLUR_MARGIN * (ratio + EPS)
        return self._blur

    def gap(self, iteration: Iteration, closely: bool = False) -> Gap:
        gap = self._gap
        if not gap.estimate or (closely and not gap.is_close):
            gap = self._gap = self._inverse_iteration(iteration, closely)
        return gap

    def _inverse_iteration(self, iteration: Iteration, closely: bool) -> Gap:
        """Noise x has at least a known `SHARE` of the lowest eigenvector, but for a tiny chance.

        So ‖K⁻ᵖx‖ ≥ SHARE / λ_minᵖ gives a floor, and the last Rayleigh quotient is an estimate.
        """
        system, preconditioner = self._system, iteration.preconditioner
        engine = system.engine
        y = self._noise(PROBES)
        size = self._size(y)
        if system.domain.null.size == system.matrix.n or size == 0:  # there is no unknown
            return Gap(1.0, 1.0, True)
        # For a rough gap, an approximate factor stands in for the inverse.
        by_factor = preconditioner.is_exact or (preconditioner.factor is not None and not closely)
        passes = 4 if by_factor else 3 if closely else 1
        allowed_residual = SHARE / size / (2 * passes)  # so that half of the share is left

        def excess(state: State) -> float:
            if system.roundoff * self._size(state.solution, system.diagonal**2) > 1:
                raise Breakdown
            return self._size(state.residual) / allowed_residual

        x = y
        log_growth = math.log(size / SHARE)
        for _ in range(passes):
            engine.combine(x, y, 1 / size, 0.0)
            y = iteration.precondition(x) if by_factor else iteration.run(x, excess)
            system.domain.projector.remove(y)
            peak = float(self._norm.peaks(y).max())
            if not 0 < peak < math.inf:
                raise Breakdown
            engine.combine(y, y, 1 / peak, 0.0)  # so that its square does not overflow
            size = self._size(y)
            log_growth += math.log(size) + math.log(peak)

        energy = float(engine.dot(x, y).sum()) / peak
        is_above_rounding = system.roundoff * self._size(y, system.diagonal) ** 2 < 0.1 * energy
        if not (is_above_rounding or self._keeps_weak_edges(iteration)):
            raise Breakdown
        floor = math.exp(-log_growth / passes)
        if not by_factor:
            floor /= 2 ** (1 / passes)
        elif not preconditioner.is_exact:
            floor /= OVERSTATEMENT
        return Gap(floor, max(floor, energy / size**2), closely)

    def _keeps_weak_edges(self, iteration: Iteration) -> bool:
        """Whether the factor is that of the graph itself, and not of its rounded degrees."""
        preconditioner, system = iteration.preconditioner, self._system
        if preconditioner.error < math.inf:  # its own bound shows that no edge that matters is lost
            return True
        if not (preconditioner.is_exact and system.domain.facts.is_graph):
            return False
        return preconditioner.is_direct or system.on_host.ground.scaling is not None

    def _noise(self, columns: int) -> Array:
        system = self._system
        block = system.engine.enter(noise(system.matrix, columns), float)
        system.domain.project(block)
        return block

    def _size(self, block: Array, weights: Array = None) -> float:
        return math.hypot(*self._system.lengths(block, weights))
