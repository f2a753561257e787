"""A Laplacian's null space, read off its connected components."""

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Floats
from .._operators.core import Operator


class NullSpace:
    """One vector for each component, the largest component first. Empty for other operators."""

    def __init__(self, L: Operator) -> None:
        self._n, self._backend, self.size = L._matrix.rows, L._matrix.backend, 0
        if L._null_weights is None:
            return
        with self._backend.active():
            self.size, labels = L._matrix.components()
            weights = self._backend.to_host(L._null_weights)
        sizes, totals = (
            self._backend.allsum(np.bincount(labels, each, self.size).astype(float))
            for each in (None, weights)
        )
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
        coefficients = self._backend.allsum(vectors.T @ x)
        return coefficients, x - vectors @ coefficients

    def vectors(self, count: int) -> Floats:
        vectors = np.zeros((self._n, count))
        if count:
            nodes = np.flatnonzero(self._column < count)
            vectors[nodes, self._column[nodes]] = self._entries[nodes]
        return vectors
