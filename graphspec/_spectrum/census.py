"""About how many eigenvalues lie below a value, for estimates and to refuse a hopeless job at once.

A run of Lanczos from one Gaussian vector gives a Gauss quadrature for the spectrum's distribution.
The true distribution passes between the sums of its weights up to, and just short of, each node.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal

from .._backend import Floats
from .._operators.core import Operator
from .._solvers.lanczos import Lanczos

MOST_STEPS = 200
SCATTER = 8  # standard deviations: a count scatters about as χ² does


class _Quadrature(NamedTuple):
    nodes: Floats  # ascending
    weights: Floats  # which sum to the number of eigenvalues
    is_settled: Floats  # whether each node is itself an eigenvalue


class Census:
    def __init__(self, L: Operator, most_steps: int = MOST_STEPS) -> None:
        self._L = L
        self.steps = min(most_steps, 8 + L.matrix.n // 50)

    def at_least(self, low: float, high: float) -> int:
        """No fewer lie between these two values."""
        nodes, weights, is_settled = self._quadrature
        rounding = 1e-13 * self._L.enclosure().radius
        is_inside = (low - rounding <= nodes) & (nodes <= high + rounding)
        is_sure = is_inside.copy()
        # The weight of a node at an edge may lie on either side of it.
        if (inside := np.flatnonzero(is_inside)).size:
            is_sure[inside[-1]] = is_settled[inside[-1]]
            if low > self._L.enclosure().low:
                is_sure[inside[0]] = is_settled[inside[0]]
        count = weights[is_sure].sum()
        return int(max(0, count - SCATTER * np.sqrt(count)))

    def about(self, low: float, high: float) -> float:
        """A guess at how many lie between these two values."""
        nodes, weights, _ = self._quadrature
        bounds = self._L.enclosure()
        places = np.concatenate([[bounds.low], nodes, [bounds.high]])
        counts = np.concatenate([[0], np.cumsum(weights) - weights / 2, [weights.sum()]])
        under_low, under_high = np.interp([low, high], places, counts)
        return max(float(under_high - under_low), self.at_least(low, high))

    @functools.cached_property
    def _quadrature(self) -> _Quadrature:
        radius = self._L.enclosure().radius
        lanczos = Lanczos(self._L.matrix, radius, self.steps)
        lanczos.advance(self.steps)
        nodes, vectors = eigh_tridiagonal(lanczos.alphas, lanczos.betas[:-1], lapack_driver="stev")
        is_settled = np.abs(lanczos.betas[-1] * vectors[-1]) < 1e-9
        return _Quadrature(radius * nodes, self._L.matrix.n * vectors[0] ** 2, is_settled)
