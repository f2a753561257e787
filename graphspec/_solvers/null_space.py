"""A Laplacian's null space, read off its connected components."""

import math

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Csr, Engine, Floats, Matrix, from_gpu


class NullSpace:
    """One vector for each component that has one, the largest component first."""

    def __init__(self, matrix: Matrix, vector: Array) -> None:
        """`vector` is as in `Facts`, or None."""
        self._n = matrix.rows
        self._comm = matrix.comm
        self._backend = matrix.backend
        self.size = 0
        if vector is None:
            return
        count, labels = matrix.components
        vector = from_gpu(vector)
        sizes = self._comm.sum(np.bincount(labels, vector != 0, count).astype(float))
        totals = self._comm.sum(np.bincount(labels, vector**2, count).astype(float))
        self.size = int(np.count_nonzero(sizes))
        if count == 1 and self.size:  # the usual case, which is worth doing quickly
            self._column = np.zeros(self._n, np.int64)
            self._entries = vector / math.sqrt(totals[0])
            return
        rank = np.empty(count, np.int64)
        rank[np.argsort(-sizes, kind="stable")] = np.arange(count)
        # Each row has one entry, which is 0 in a component that has no null vector.
        self._column = np.where(vector != 0, rank[labels], 0)
        self._entries = vector / np.sqrt(np.where(sizes > 0, totals, 1))[labels]

    def split(self, x: Array) -> tuple[Array, Array]:
        """A host block's coefficients in the null space, and the rest of it."""
        if not self.size:
            return x[:0], x
        if self.size == 1:  # the usual case, which a sparse product would take far longer over
            coefficients = self._comm.sum(np.einsum("i,i...->...", self._entries, x)[None])
            rest = np.multiply.outer(self._entries, -coefficients[0])
            rest += x
            return coefficients, rest
        vectors = self.sparse_vectors()
        coefficients = self._comm.sum(vectors.T @ x)
        return coefficients, x - vectors @ coefficients

    def sparse_vectors(self) -> sp.csr_array:
        """There must be at least one."""
        parts = self._entries, self._column, np.arange(self._n + 1)
        return sp.csr_array(parts, shape=(self._n, self.size))

    def vectors(self, count: int) -> Floats:
        vectors = np.zeros((self._n, count))
        if count:
            nodes = np.flatnonzero(self._column < count)
            vectors[nodes, self._column[nodes]] = self._entries[nodes]
        return vectors

    def diagonal(self) -> Floats:
        """Of the projection onto it."""
        return self._entries**2 if self.size else np.zeros(self._n)

    def heaviest(self, diagonal: Floats) -> Array:
        """The node of each component that its edges hold most firmly."""
        degrees = np.where(self._entries != 0, diagonal * self._entries**2, -np.inf)
        most = np.full(self.size, -np.inf)
        np.maximum.at(most, self._column, degrees)
        nodes, ties = np.empty(self.size, np.int64), np.flatnonzero(degrees == most[self._column])
        nodes[self._column[ties]] = ties
        return nodes


class Projector:
    """The projection onto a null space, for an engine's float64 blocks."""

    def __init__(self, null: NullSpace, engine: Engine) -> None:
        self._engine, self._comm, self._size = engine, null._comm, null.size
        if not null.size:
            return
        upload = engine.xp.asarray
        order = slice(None) if engine.order is None else engine.order
        columns, entries = (part[from_gpu(order)] for part in (null._column, null._entries))
        self._entries = upload(entries[:, None])
        if null.size == 1 or not null._n:
            return
        by_column = np.argsort(columns, kind="stable").astype(np.int32)
        starts = np.append(0, np.cumsum(np.bincount(columns, minlength=null.size)))
        pattern = Csr(*map(upload, (starts, by_column, entries[by_column])))
        self._sums = null._backend.product(pattern, null._n), pattern.data
        self._columns = upload(columns)

    def move(self, source: Array, target: Array, weight: float) -> None:
        """Add a multiple of the source's null part to the target, which may be the same block."""
        if not self._size:
            return
        if self._size == 1:
            spread = self._engine.inner(self._entries, source)
        elif len(source):
            product, entries = self._sums
            spread = self._comm.sum(product(entries, source))[self._columns]
        else:  # a process with no rows still takes part in the sum
            self._comm.sum(self._engine.xp.zeros((self._size, source.shape[1])))
            return
        self._engine.combine(target, spread, weight, rows=self._entries)

    def remove(self, block: Array) -> None:
        self.move(block, block, -1.0)
