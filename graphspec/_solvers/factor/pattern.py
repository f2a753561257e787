"""A matrix's pattern as SuperLU takes it, in the order that SuperLU has found for it."""

import functools

import numpy as np
import scipy.sparse as sp

from ..._backend import Array, Matrix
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
    def _sources(self) -> sp.csc_array:
        """Each entry is the place of its value, among those off the diagonal and then on it."""
        matrix, position = self._matrix, self.position.astype(np.int32)
        rows = np.append(position[matrix.backend.rows(matrix.off)], position)
        columns = np.append(position[matrix.off.indices], position)
        return sp.csc_array((np.arange(len(rows)), (rows, columns)), shape=(matrix.n, matrix.n))

    def filled(self, diagonal: Array, unit: float) -> sp.csc_array:
        """With this diagonal, and the matrix's other entries over `unit`."""
        sources = self._sources
        values = np.append(self._matrix.off.data / unit, diagonal)[sources.data]
        return sp.csc_array((values, sources.indices, sources.indptr), shape=sources.shape)
