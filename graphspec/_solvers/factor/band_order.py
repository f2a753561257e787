"""An order of the nodes that keeps a matrix's entries near its diagonal."""

import functools

import numpy as np
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ..._backend import Array, Matrix, as_scipy

SHORT_FACTOR = 30_000  # rows × width²: the factor is made before a better order could be found


class Band:
    """The caller's order, or reverse Cuthill–McKee if that is narrower and worth finding."""

    def __init__(self, matrix: Matrix) -> None:
        self._off = matrix.off
        self.order: Array = None  # the node at each row, or None for the caller's order
        self._rows, self._columns = matrix.backend.rows(matrix.off), matrix.off.indices
        self.width = _width(self._rows, self._columns)  # the most entries under a diagonal one
        if matrix.n * self.width**2 > SHORT_FACTOR:
            self._reorder(reverse_cuthill_mckee(as_scipy(matrix.off), symmetric_mode=True))

    def _reorder(self, order: Array) -> None:
        position = np.empty_like(order)
        position[order] = np.arange(len(order))
        rows, columns = position.take(self._rows), position.take(self._columns)
        width = _width(rows, columns)
        if width < self.width:
            self.order, self.width = order.astype(np.intp), width
            self._rows, self._columns = rows, columns

    @functools.cached_property
    def _places(self) -> Array:
        """Of each entry in the packed band. An entry and its mirror image share one."""
        first = np.minimum(self._rows, self._columns, dtype=np.intp)
        return first * (self.width + 1) + abs(self._rows - self._columns)

    def packed(self, diagonal: Array, unit: float) -> Array:
        """In LAPACK's lower form: this diagonal, and the matrix's other entries over `unit`."""
        columns = np.zeros((len(diagonal), self.width + 1))
        columns.reshape(-1)[self._places] = self._off.data / unit
        columns[:, 0] = diagonal if self.order is None else diagonal[self.order]
        return columns.T


def _width(rows: Array, columns: Array) -> int:
    return int((rows - columns).max(initial=0))
