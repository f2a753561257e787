"""Filters through a full dense eigendecomposition."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from .._backend import Array, Floats
from .._operators.core import Operator
from .base import Filter
from .sampling import Responses, as_bank, require_finite, sample

MAX_EXACT_NODES = 10_000


class ExactFilter(Filter):
    def __init__(self, response: Responses, L: Operator) -> None:
        bank, is_bank = as_bank(response)
        if L.shape[0] > MAX_EXACT_NODES:
            raise ValueError(
                f"method='exact' is limited to {MAX_EXACT_NODES:,} nodes, and this graph has "
                f"{L.shape[0]:,}. Use the default method, or an eigenbasis"
            )
        backend, matrix = L._matrix.backend, L.tocsr()
        with backend.active():
            values, self._vectors = backend.xp.linalg.eigh(backend.xp.asarray(matrix.toarray()))
        values = backend.to_host(values)
        if L.kind in ("combinatorial", "normalized"):
            values[: connected_components(matrix, directed=False)[0]] = 0
        low, high = L._known
        values = values.clip(-np.inf if low is None else low, np.inf if high is None else high)
        table = np.stack([sample(g, values) for g in bank])
        for row in table:
            require_finite(row, values)
        super().__init__(backend, L.shape[0], table, is_bank)

    def _analyse(self, table: Floats, columns: Array, peak: float) -> Array:
        spectra = self._backend.xp.asarray(table)[:, :, None] * (self._vectors.T @ columns)
        return (self._vectors @ spectra).astype(columns.dtype, copy=False)

    def _synthesise(self, table: Floats, columns: Array, peak: float) -> Array:
        spectra = self._backend.xp.asarray(table)[:, :, None] * (self._vectors.T @ columns)
        return (self._vectors @ spectra.sum(axis=0)).astype(columns.dtype, copy=False)
