"""The Lanczos process, and what it proves about the ends of a spectrum."""

import math

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack
from scipy.special import betaincinv

from .._backend import Array, Floats, Matrix, Step, from_gpu

FAILURE_PROBABILITY = 1e-10
BREAKDOWN = 1e-15  # of the radius: a shorter residual is rounding error
_SEED = 0x6A09E667


class Lanczos:
    """The three-term recurrence on M / radius, from a fixed Gaussian vector.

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
        if len(self.alphas) >= self._expected_steps:  # a longer job may repay a better engine
            self._expected_steps *= 4
            before = self._engine
            self._engine = after = self._matrix.engine(1, self._expected_steps)
            if after is not before:
                self._vector, self._previous = (
                    after.enter(before.leave(v), np.float64) for v in (self._vector, self._previous)
                )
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
        self.exhausted = bool((betas <= BREAKDOWN).any())
        valid = int(np.argmax(betas <= BREAKDOWN)) + 1 if self.exhausted else steps
        self.alphas = np.concatenate([self.alphas, alphas[:valid]])
        self.betas = np.concatenate([self.betas, betas[:valid]])

    def end(self, sign: int) -> tuple[float, float]:
        """The extreme Ritz value at the top (+1) or bottom (−1), and a bound beyond it.

        The next Lanczos vector is p(M) times the first, with p(t) = Π(t − θᵢ) / Πβᵢ, and has
        length 1. So no eigenvalue lies where p exceeds 1 / share (van Dorsselaer, Hochstenbach
        and van der Vorst, 1999). A small residual would prove no such thing.
        """
        alphas, betas, k = sign * self.alphas, self.betas[:-1], len(self.alphas)
        ritz = float(eigvalsh_tridiagonal(alphas, betas, "i", (k - 1, k - 1))[0])
        gap = 0.0
        if not self.exhausted:
            threshold = np.log(self.betas).sum() - self._log_share
            near, gap = 1e-16, 4.0  # the scaled spectrum lies in [−1, 1]
            while gap > 1.01 * near:
                middle = math.sqrt(near * gap)
                pivots, _, failed = lapack.dpttrf(ritz + middle - alphas, betas)
                if not failed and np.log(pivots).sum() >= threshold:
                    gap = middle
                else:
                    near = middle
        return sign * ritz * self._radius, sign * (ritz + gap) * self._radius
