"""The Lanczos process, and what it proves about the ends of a spectrum."""

import math

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack
from scipy.special import betaincinv

from .._backend import Array, Floats, Matrix, Step, from_gpu

FAILURE_PROBABILITY = 1e-10  # that a bound is wrong, over the draw of the first vector
BREAKDOWN = 1e-15  # of the radius: a shorter residual is rounding error
_SEED = 0x6A09E667  # any fixed number, so that every call gives the same bounds
# A bound's distance from its Ritz value is sought between rounding error and twice the width of the
# scaled spectrum, [−1, 1], until it is known within this ratio.
_LEAST_GAP, _MOST_GAP, _GAP_RATIO = 1e-16, 4.0, 1.01


class Lanczos:
    """βₖ vₖ₊₁ = (M / radius) vₖ − αₖ vₖ − βₖ₋₁ vₖ₋₁, from a fixed Gaussian vector v₁.

    `alphas` and `betas` are the diagonal and the off-diagonal of the tridiagonal matrix T.
    It is not reorthogonalised. That only repeats eigenvalues, which does no harm at the ends.
    """

    def __init__(self, matrix: Matrix, radius: float, expected_steps: int) -> None:
        self._engine = engine = matrix.engine(1, expected_steps)
        self._matrix, self._radius = matrix, radius
        self._expected_steps = expected_steps
        start = matrix.random_block(np.random.default_rng(_SEED).standard_normal, 1)
        self._vector = engine.enter(start, np.float64)
        self._vector /= engine.xp.sqrt(engine.dot(self._vector, self._vector))
        self._previous = engine.xp.zeros_like(self._vector)
        self._beta: Array = 0.0
        self.alphas: Floats = np.empty(0)
        self.betas: Floats = np.empty(0)
        self.exhausted = False
        # With that probability of failure, an eigenvector has at least this share in the start.
        self._log_share = math.log(betaincinv(0.5, (matrix.n - 1) / 2, FAILURE_PROBABILITY)) / 2

    def advance(self, steps: int) -> None:
        """Take more steps. The scalars stay on the device until the last one."""
        if len(self.alphas) >= self._expected_steps:
            self._expect_more()
        engine, xp = self._engine, self._engine.xp
        scalars = []
        for _ in range(steps):
            v, w = self._vector, self._previous
            w *= self._beta
            engine.step(Step(w, v, a=1 / self._radius, c=-1.0))
            alpha = engine.dot(v, w)
            w -= alpha * v
            self._beta = xp.sqrt(engine.dot(w, w))
            w *= 1 / xp.maximum(self._beta, BREAKDOWN)
            self._vector, self._previous = w, v
            scalars += [alpha, self._beta]
        alphas, betas = from_gpu(xp.stack(scalars)).reshape(-1, 2).T
        breakdowns = np.flatnonzero(betas <= BREAKDOWN)
        self.exhausted = len(breakdowns) > 0
        valid = breakdowns[0] + 1 if self.exhausted else steps
        self.alphas = np.concatenate([self.alphas, alphas[:valid]])
        self.betas = np.concatenate([self.betas, betas[:valid]])

    def _expect_more(self) -> None:
        """A longer job may repay a better engine. The vectors then move to its node order."""
        self._expected_steps *= 4  # so that it asks only a few times
        old = self._engine
        self._engine = new = self._matrix.engine(1, self._expected_steps)
        if new is not old:
            self._vector = new.enter(old.leave(self._vector), np.float64)
            self._previous = new.enter(old.leave(self._previous), np.float64)

    def end(self, sign: int) -> tuple[float, float]:
        """The extreme Ritz value at the top (+1) or bottom (−1), and a bound beyond it.

        The next Lanczos vector is p(M) times the first, with p(t) = Π(t − θᵢ) / Πβᵢ, and has
        length 1. So no eigenvalue lies where p exceeds 1 / share (van Dorsselaer, Hochstenbach
        and van der Vorst, 1999). A small residual would prove no such thing.
        """
        alphas = sign * self.alphas
        top = len(alphas) - 1
        ritz = float(eigvalsh_tridiagonal(alphas, self.betas[:-1], "i", (top, top))[0])
        gap = 0.0 if self.exhausted else self._gap_above(ritz, alphas)
        return sign * ritz * self._radius, sign * (ritz + gap) * self._radius

    def _gap_above(self, ritz: float, alphas: Floats) -> float:
        """The least g with p(ritz + g) ≥ 1 / share, by bisecting log g.

        Π(t − θᵢ) is the determinant of t·I − T, and so the product of its pivots.
        """
        threshold = np.log(self.betas).sum() - self._log_share
        near, far = _LEAST_GAP, _MOST_GAP
        while far > _GAP_RATIO * near:
            middle = math.sqrt(near * far)
            pivots, _, failed = lapack.dpttrf(ritz + middle - alphas, self.betas[:-1])
            if not failed and np.log(pivots).sum() >= threshold:
                far = middle
            else:
                near = middle
        return far
