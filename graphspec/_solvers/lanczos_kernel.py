"""Many steps of Lanczos in one call, for a matrix whose product is quicker than a call."""

from typing import Any

import numpy as np
from numba import float64, int64, uint32, uint64

from .._backend.arrays import Array, Csr, Floats
from .._backend.cpu.jit import kernel, vector

ENTRIES_AT_ONCE = 50_000_000  # times steps: short enough to answer Ctrl-C


class FusedSteps:
    """The steps of `Lanczos` on one thread, in the caller's node order."""

    def __init__(
        self, diagonal: Floats, off: Csr, start: Array, scale: float, least: float
    ) -> None:
        """The matrix is multiplied by `scale`. No vector is divided by less than `least`."""
        self._matrix = off.indptr, off.indices.view(np.uint32), off.data, diagonal
        self._constants = scale, least
        self._at_once = 1 + ENTRIES_AT_ONCE // (len(off.data) + len(diagonal))
        self._vector = start[:, 0] / np.sqrt(np.einsum("ij,ij", start, start))
        self._previous = np.zeros(len(start))  # times the last β

    def take(self, steps: int) -> tuple[Floats, Floats]:
        """So many more α and β."""
        alphas, betas = np.empty((2, steps))
        for first in range(0, steps, self._at_once):
            part = slice(first, first + self._at_once)
            vectors = self._vector, self._previous
            _steps(*self._matrix, *self._constants, *vectors, alphas[part], betas[part])
        return alphas, betas


@kernel(
    vector(int64), vector(uint32), vector(float64), vector(float64), float64, float64,
    *[float64[::1]] * 4,
)  # fmt: skip
def _steps(
    indptr: Any, indices: Any, data: Any, diagonal: Any, scale: float, least: float,
    v: Any, w: Any, alphas: Any, betas: Any,
) -> None:  # fmt: skip
    for step in range(len(alphas)):
        alpha = 0.0
        for i in range(len(v)):
            total = diagonal[i] * v[i]
            for p in range(uint64(indptr[i]), uint64(indptr[i + 1])):
                total += data[p] * v[indices[p]]
            w[i] = scale * total - w[i]
            alpha += v[i] * w[i]
        square = 0.0
        for i in range(len(v)):
            w[i] -= alpha * v[i]
            square += w[i] * w[i]
        beta = np.sqrt(square)
        gain = 1 / (beta if beta > least else least)
        for i in range(len(v)):
            v[i], w[i] = gain * w[i], beta * v[i]
        alphas[step], betas[step] = alpha, beta
