"""Interpolation on a signed graph, as interpolation on an unsigned one of twice the size.

The *double cover* has two copies of each node. A positive edge joins like copies, and a negative
edge joins opposite ones. Its Laplacian acts on (x, −x) as the signed Laplacian acts on x, so the
proofs for weak edges in `Harmonic` serve signed graphs too.
"""

import numpy as np
import scipy.sparse as sp

from .._backend import Array, as_scipy
from .._operators.core import Operator
from .._solvers.facts import Facts
from .harmonic import Harmonic


class Signed:
    """The system of `Harmonic`, for an operator that has a `signed_scaling`."""

    def __init__(self, L: Operator, known: Array, defined: Array, tau: float, columns: int) -> None:
        self._xp = L.backend.xp
        known, defined = (np.concatenate([mask, mask]) for mask in (known, defined))
        self._cover = Harmonic(double_cover(L), known, defined, tau, columns)

    def interpolate(self, x: Array, tol: float) -> Array:
        return self._cover.interpolate(self._xp.concatenate([x, -x]), tol)[: len(x)]


def double_cover(L: Operator) -> Operator:
    def twice(values: Array) -> Array:
        return L.backend.xp.concatenate([values, values])

    entries = as_scipy(L.matrix.off)
    alike, opposite = entries.minimum(0), -entries.maximum(0)
    off = L.backend.read(sp.block_array([[alike, opposite], [opposite, alike]], format="csr"))
    facts = Facts(L.facts.ends, null_vector=twice(L.facts.signed_scaling), attracts=True)
    matrix = L.backend.matrix(twice(L.matrix.diagonal), off)
    return Operator(L.kind, matrix, facts, L.coordinates.map(twice))
