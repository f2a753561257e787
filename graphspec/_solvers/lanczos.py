"""The Lanczos process, and what it proves about the ends of a spectrum."""

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy.linalg import lapack

from .._backend import Array, Floats, Matrix, Step, from_gpu
from .._backend.threads import loading_kernels

if TYPE_CHECKING:
    from .lanczos_kernel import FusedSteps

FAILURE_PROBABILITY = 1e-10  # that a bound is wrong, over the draw of the first vector
BREAKDOWN = 1e-15  # of the radius: a shorter residual is rounding error
_SEED = 0x6A09E667  # any fixed number, so that every call gives the same bounds
# A bound's distance from its Ritz value is sought between rounding error and twice the width of the
# scaled spectrum, [−1, 1], until it is known within this ratio.
_LEAST_GAP, _MOST_GAP, _GAP_RATIO = 1e-16, 4.0, 1.01
_BY_INDEX = 2  # how LAPACK is told which eigenvalues to find


class Lanczos:
    """βₖ vₖ₊₁ = (M / radius) vₖ − αₖ vₖ − βₖ₋₁ vₖ₋₁, from a fixed Gaussian vector v₁.

    `alphas` and `betas` are the diagonal and the off-diagonal of the tridiagonal matrix T.
    It is not reorthogonalised. That only repeats eigenvalues, which does no harm at the ends.
    """

    def __init__(self, matrix: Matrix, radius: float, expected_steps: int) -> None:
        self._radius = radius
        start = matrix.random_block(np.random.default_rng(_SEED).standard_normal, 1)
        self._steps: _EngineSteps | FusedSteps
        if _suits_fusing(matrix, expected_steps):
            with loading_kernels():
                from . import lanczos_kernel
            parts = matrix.diagonal, matrix.off, start
            self._steps = lanczos_kernel.FusedSteps(*parts, 1 / radius, BREAKDOWN)
        else:
            self._steps = _EngineSteps(matrix, start, 1 / radius, expected_steps)
        self.alphas: Floats = np.empty(0)
        self.betas: Floats = np.empty(0)
        self.exhausted = False
        # An eigenvector's share in the start has a density of at most √(2n / π). So it is under
        # this with at most the probability of failure.
        self._log_share = math.log(FAILURE_PROBABILITY / math.sqrt(2 * matrix.n / math.pi))

    def advance(self, steps: int) -> None:
        """Take so many more steps, or stop at a breakdown."""
        alphas, betas = self._steps.take(steps)
        breakdowns = np.flatnonzero(betas <= BREAKDOWN)
        self.exhausted = len(breakdowns) > 0
        valid = breakdowns[0] + 1 if self.exhausted else steps
        self.alphas = np.concatenate([self.alphas, alphas[:valid]])
        self.betas = np.concatenate([self.betas, betas[:valid]])

    def end(self, sign: int) -> tuple[float, float]:
        """The extreme Ritz value at the top (+1) or bottom (−1), and a bound beyond it.

        The next Lanczos vector is p(M) times the first, with p(t) = Π(t − θᵢ) / Πβᵢ, and has
        length 1. So no eigenvalue lies where p exceeds 1 / share (van Dorsselaer, Hochstenbach
        and van der Vorst, 1999). A small residual would prove no such thing.
        """
        alphas = sign * self.alphas
        ritz = _highest_value(alphas, self.betas[:-1])
        gap = 0.0 if self.exhausted else self._gap_above(ritz, alphas)
        return sign * ritz * self._radius, sign * (ritz + gap) * self._radius

    def _gap_above(self, ritz: float, alphas: Floats) -> float:
        """The least g with p(ritz + g) ≥ 1 / share, by bisecting log g.

        Π(t − θᵢ) is the determinant of t·I − T, and so the product of its pivots.
        """
        threshold = np.log(self.betas).sum() - self._log_share
        near, far = _LEAST_GAP, _MOST_GAP
        lowered, beside = ritz - alphas, self.betas[:-1]
        while far > _GAP_RATIO * near:
            middle = math.sqrt(near * far)
            pivots, _, failed = lapack.dpttrf(lowered + middle, beside, overwrite_d=True)
            if not failed and np.log(pivots).sum() >= threshold:
                far = middle
            else:
                near = middle
        return far


def _highest_value(diagonal: Floats, beside: Floats) -> float:
    """Of a tridiagonal matrix. SciPy's own wrapper takes longer than the bisection."""
    size = len(diagonal)
    if size == 1:
        return float(diagonal[0])
    _, values, _, _, failed = lapack.dstebz(diagonal, beside, _BY_INDEX, 0, 0, size, size, 0, "E")
    if failed:
        raise np.linalg.LinAlgError("the bisection for a Ritz value failed")
    return float(values[0])


def _suits_fusing(matrix: Matrix, steps: int) -> bool:
    if matrix.backend.name != "cpu" or matrix.comm.is_distributed:
        return False
    policy, entries = matrix.policy, matrix.entries
    is_worth_compiling = entries * steps >= policy.least_job_to_compile(matrix.n, entries)
    return is_worth_compiling and entries < policy.fused_entries


class _EngineSteps:
    """The steps on any engine. The matrix is multiplied by `scale`."""

    def __init__(self, matrix: Matrix, start: Array, scale: float, expected_steps: int) -> None:
        self._matrix, self._scale = matrix, scale
        self._expected, self._taken = expected_steps, 0
        self._engine = engine = matrix.engine(1, expected_steps)
        self._vector = engine.enter(start, np.float64)
        self._vector /= engine.xp.sqrt(engine.dot(self._vector, self._vector))
        self._previous = engine.xp.zeros_like(self._vector)
        self._beta: Array = 0.0

    def take(self, steps: int) -> tuple[Floats, Floats]:
        """So many more α and β. They stay on the device until the last one."""
        if self._taken >= self._expected:
            self._expect_more()
        self._taken += steps
        engine, xp = self._engine, self._engine.xp
        scalars = []
        for _ in range(steps):
            v, w = self._vector, self._previous
            w *= self._beta
            engine.step(Step(w, v, a=self._scale, c=-1.0))
            alpha = engine.dot(v, w)
            w -= alpha * v
            self._beta = xp.sqrt(engine.dot(w, w))
            w *= 1 / xp.maximum(self._beta, BREAKDOWN)
            self._vector, self._previous = w, v
            scalars += [alpha, self._beta]
        alphas, betas = from_gpu(xp.concatenate(scalars)).reshape(-1, 2).T
        return alphas, betas

    def _expect_more(self) -> None:
        """A longer job may repay a better engine. The vectors then move to its node order."""
        self._expected *= 4  # so that it asks only a few times
        old = self._engine
        self._engine = new = self._matrix.engine(1, self._expected)
        if new is not old:
            self._vector = new.enter(old.leave(self._vector), np.float64)
            self._previous = new.enter(old.leave(self._previous), np.float64)
