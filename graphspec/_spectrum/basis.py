"""The result of `eigenbasis`, and the graph Fourier transform."""

from typing import Any

import numpy as np

from .._backend import Array, Backend, Floats
from .._operators.signals import apply_real, read_signal


class Eigenbasis:
    """The lowest eigenpairs of an operator. Build one with `eigenbasis`.

    Attributes
    ----------
    values : ndarray, shape (k,)
        Ascending, on the host.
    vectors : array, shape (n, k)
        Orthonormal, on the operator's device. The first of each one's largest entries is > 0.
        For the random-walk Laplacian VᵀDV = I, and the transform is VᵀDx.
    residuals : ndarray, shape (k,)
        ‖Lv − λv‖ for each pair.
    cut : bool
        Whether the last eigenvalue repeats beyond the basis.
    """

    def __init__(
        self,
        backend: Backend,
        values: Floats,
        vectors: Array,
        residuals: Floats,
        ends: list[int],
        next_end: int | None,
        weights: Array = None,
    ) -> None:
        """`ends` are the k at which eigenspaces end, and `next_end` the one beyond, if known."""
        self._backend, self._ends, self._next_end = backend, ends, next_end
        self._weights = weights  # of the inner product in which the vectors are orthonormal
        self.values, self.vectors, self.residuals = values, vectors, residuals
        for array in values, vectors, residuals:
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    @property
    def cut(self) -> bool:
        return self._ends[-1] != len(self.values)

    def transform(self, x: Any) -> Array:
        """Vᵀx: a signal of shape (n, ...) to coefficients of shape (k, ...)."""
        return self._multiply(self.vectors.T, x, "nodes")

    def inverse_transform(self, coefficients: Any) -> Array:
        """V c: coefficients of shape (k, ...) to a signal of shape (n, ...)."""
        return self._multiply(self.vectors, coefficients, "eigenvectors")

    def __repr__(self) -> str:
        n, k = self.vectors.shape
        return f"<Eigenbasis: {k:,} of {n:,} pairs{', cut' * self.cut}>"

    def _multiply(self, matrix: Array, x: Any, axis: str) -> Array:
        def product(columns: Array, peak: float) -> Array:
            return (matrix @ (self._weighted(columns) if axis == "nodes" else columns)).astype(
                columns.dtype, copy=False
            )

        after, before = matrix.shape[:1], matrix.shape[1:]
        blocks = 3 + 3 * after[0] // max(1, before[0])
        return apply_real(
            self._backend, product, read_signal(x, before, axis), before, after, blocks
        )

    def _weighted(self, columns: Array) -> Array:
        return columns if self._weights is None else self._weights[:, None] * columns

    def _merged_values(self) -> Floats:
        """The values with each repeated one made exactly equal, so that no response splits it."""
        starts = np.unique([*self._ends, len(self.values)])
        return np.repeat(self.values[starts[:-1]], np.diff(starts))
