"""All that a fit needs to know of its examples.

For orthonormal directions vᵢ with eigenvalues λᵢ, let x = Σ aᵢ vᵢ and bᵢ = ⟨vᵢ, y⟩. Then for any g

    ‖g(L) x − y‖² = Σ (g(λᵢ) aᵢ − bᵢ)² + leftover.

So once a method has found these few numbers, trying another scale costs next to nothing.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..._backend import Array, Floats
from ..._filters.sampling import Response


class Readings(NamedTuple):
    eigenvalues: Floats
    inputs: Floats  # the aᵢ
    outputs: Floats  # the bᵢ
    leftover: float  # the energy of y outside those directions, which no response can explain

    @classmethod
    def of(cls, eigenvalues: Floats, x: Array, y: Array) -> Readings:
        """From real coefficients on eigenvectors, with a row for each and a column for a signal."""
        inputs = np.sqrt(np.einsum("ij,ij->i", x, x))
        outputs = np.einsum("ij,ij->i", x, y) / np.where(inputs > 0, inputs, 1)
        return cls(eigenvalues, inputs, outputs, max(0.0, energy(y) - energy(outputs)))

    def misfit(self, g: Response) -> float:
        """The part of the squared error that another response could remove."""
        return energy(np.asarray(g(self.eigenvalues)) * self.inputs - self.outputs)

    def joined(self, other: Readings) -> Readings:
        arrays = (np.append(ours, theirs) for ours, theirs in zip(self[:3], other[:3]))
        eigenvalues, inputs, outputs = arrays
        return Readings(eigenvalues, inputs, outputs, self.leftover + other.leftover)


def energy(x: Array) -> float:
    return float(np.vdot(x, x))
