"""A Laplacian's null space, read off its connected components."""

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Floats, from_gpu
from .._operators.core import Operator


class NullSpace:
    """One vector for each component, the largest component first. Empty for other operators."""

    def __init__(self, L: Operator) -> None:
        self._n, self._comm, self.size = L.matrix.rows, L.comm, 0
        if not L.facts.is_laplacian:
            return
        (self.size, labels), weights = L.matrix.components(), from_gpu(L.facts.null_weights)
        sizes = self._comm.sum(np.bincount(labels, None, self.size).astype(float))
        totals = self._comm.sum(np.bincount(labels, weights, self.size).astype(float))
        rank = np.empty(self.size, np.int64)
        rank[np.argsort(-sizes, kind="stable")] = np.arange(self.size)
        self._column = rank[labels]
        self._entries = np.sqrt(weights) / np.sqrt(totals[labels])

    def split(self, x: Array) -> tuple[Array, Array]:
        """A host block's coefficients in the null space, and the rest of it."""
        if not self.size:
            return x[:0], x
        parts = self._entries, self._column, np.arange(self._n + 1)
        vectors = sp.csr_array(parts, shape=(self._n, self.size))
        coefficients = self._comm.sum(vectors.T @ x)
        return coefficients, x - vectors @ coefficients

    def vectors(self, count: int) -> Floats:
        vectors = np.zeros((self._n, count))
        if count:
            nodes = np.flatnonzero(self._column < count)
            vectors[nodes, self._column[nodes]] = self._entries[nodes]
        return vectors
