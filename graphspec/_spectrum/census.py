"""About how many eigenvalues lie below a value, so that a hopeless request is refused at once."""

import functools

import numpy as np
from scipy.linalg import eigh_tridiagonal

from .._backend import Floats
from .._operators.core import Operator
from .._solvers.lanczos import Lanczos

MOST_STEPS = 200


class Census:
    """Gauss quadrature, by Lanczos from one Gaussian vector."""

    def __init__(self, L: Operator) -> None:
        self._L = L

    def at_least(self, value: float) -> int:
        nodes, weights, settled = self._quadrature
        below = int(np.searchsorted(nodes, value / self._L.enclosure().radius + 1e-13, "right"))
        # The last node's weight may lie on either side of it, unless it is itself an eigenvalue.
        below -= bool(below and not settled[below - 1])
        count = self._L.matrix.n * weights[:below].sum()
        return int(max(0, count - 8 * np.sqrt(count)))  # it scatters as χ² does

    @functools.cached_property
    def _quadrature(self) -> tuple[Floats, Floats, Floats]:
        steps = min(MOST_STEPS, 8 + self._L.matrix.n // 50)
        lanczos = Lanczos(self._L.matrix, self._L.enclosure().radius, steps)
        lanczos.advance(steps)
        nodes, vectors = eigh_tridiagonal(lanczos.alphas, lanczos.betas[:-1], lapack_driver="stev")
        return nodes, vectors[0] ** 2, np.abs(lanczos.betas[-1] * vectors[-1]) < 1e-9
