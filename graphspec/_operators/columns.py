"""A sparse result, gathered from dense blocks of columns."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from .._backend import Array, threads

ROWS_AT_ONCE = 256  # so that a transposition stays in the cache


class Columns:
    """SciPy's own conversion and stacking take several times as long when most entries are kept."""

    def __init__(self, rows: int, columns: int, dtype: Any) -> None:
        index = np.int32 if rows * columns < 2**31 else np.int64
        self._shape = rows, columns
        self._counts = [np.zeros(1, index)]  # a zero, then each column's number of entries
        self._data = np.empty(0, dtype)
        self._indices = np.empty(0, index)
        self._used = 0

    def append(self, block: Array) -> None:
        rows, width = block.shape
        size = int(np.count_nonzero(block != 0))
        self._reserve(size, width)
        data = self._data[self._used : self._used + size]
        indices = self._indices[self._used : self._used + size]
        self._used += size
        if size < block.size:
            sparse = sp.csc_array(block)
            data[:] = sparse.data
            indices[:] = sparse.indices
            self._counts.append(np.diff(sparse.indptr))
            return

        def transpose(first: int, last: int) -> None:
            indices.reshape(width, rows)[first:last] = np.arange(rows, dtype=indices.dtype)
            for start in range(0, rows, ROWS_AT_ONCE):
                run = slice(start, start + ROWS_AT_ONCE)
                data.reshape(width, rows)[first:last, run] = block[run, first:last].T

        threads.for_chunks(transpose, width, threads.CHUNK_BYTES // 32)
        self._counts.append(np.full(width, rows))

    def _reserve(self, size: int, width: int) -> None:
        """Room for all the columns, if those to come are like these, and an eighth to spare."""
        if self._used + size <= len(self._data):
            return
        rows, columns = self._shape
        columns_left = columns + 1 - sum(map(len, self._counts))
        expected = size * columns_left // width
        total = min(self._used + expected * 9 // 8, rows * columns)
        self._data = self._grown(self._data, total)
        self._indices = self._grown(self._indices, total)

    def _grown(self, array: Array, size: int) -> Array:
        grown = np.empty(size, array.dtype)
        grown[: self._used] = array[: self._used]
        return grown

    def finish(self) -> sp.csc_array:
        indptr = np.cumsum(np.concatenate(self._counts), dtype=self._indices.dtype)
        parts = self._data[: self._used], self._indices[: self._used], indptr
        return sp.csc_array(parts, shape=self._shape)
