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
        self._shape, self._counts = (rows, columns), [np.zeros(1, index)]
        self._data, self._indices, self._used = np.empty(0, dtype), np.empty(0, index), 0

    def append(self, block: Array) -> None:
        (rows, width), size = block.shape, int(np.count_nonzero(block != 0))
        self._reserve(size, width)
        data, indices = (part[self._used :][:size] for part in (self._data, self._indices))
        self._used += size
        if size < block.size:
            sparse = sp.csc_array(block)
            data[:], indices[:] = sparse.data, sparse.indices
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
        """Room for all the columns, if those to come are like these."""
        if self._used + size > len(self._data):
            left = self._shape[1] + 1 - sum(map(len, self._counts))
            total = min(self._used + size * left // width * 9 // 8, self._shape[0] * self._shape[1])
            self._data, self._indices = (
                self._grown(part, total) for part in (self._data, self._indices)
            )

    def _grown(self, array: Array, size: int) -> Array:
        (grown := np.empty(size, array.dtype))[: self._used] = array[: self._used]
        return grown

    def finish(self) -> sp.csc_array:
        indptr = np.cumsum(np.concatenate(self._counts), dtype=self._indices.dtype)
        parts = self._data[: self._used], self._indices[: self._used], indptr
        return sp.csc_array(parts, shape=self._shape)
