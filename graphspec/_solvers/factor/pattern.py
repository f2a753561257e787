"""A matrix's pattern as SuperLU takes it, in the order that SuperLU has found for it."""

import functools

import numpy as np
import scipy.sparse as sp

from ..._backend import Array, Csr, Matrix
from ..._backend.costs import FactorSize


class Pattern:
    """Before any factor is made, the order is the caller's and the factor's `size` is unknown."""

    def __init__(
        self, matrix: Matrix, position: Array = None, size: FactorSize | None = None
    ) -> None:
        self._matrix = matrix
        self._position = position
        self.size = size

    @property
    def position(self) -> Array:
        """Of each node."""
        return np.arange(self._matrix.n) if self._position is None else self._position

    @functools.cached_property
    def _sources(self) -> Csr:
        """Each entry is the place of its value, among those off the diagonal and then on it."""
        matrix, position = self._matrix, self.position
        rows = np.concatenate([position.take(matrix.backend.rows(matrix.off)), position])
        columns = np.concatenate([position.take(matrix.off.indices), position])
        places = np.argsort(rows.astype(np.int64) * matrix.n + columns)
        indptr = np.zeros(matrix.n + 1, np.int32)
        np.cumsum(np.bincount(rows), out=indptr[1:])
        return Csr(indptr, columns[places].astype(np.int32), places)

    def filled(self, diagonal: Array, unit: float) -> sp.csc_array:
        """With this diagonal, and the matrix's other entries over `unit`."""
        indptr, indices, places = self._sources
        values = np.concatenate([self._matrix.off.data / unit, diagonal])[places]
        # It is symmetric, so its rows serve as its columns.
        return sp.csc_array((values, indices, indptr), shape=(len(diagonal), len(diagonal)))
