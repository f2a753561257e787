"""A graph's components as separate matrices: small ones in dense batches, and the rest as one."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, Floats, as_scipy, from_gpu
from .._operators.coordinates import PLAIN, Coordinates
from .._operators.core import Operator
from .request import ROUNDING, TINY

NUMBERS_AT_ONCE = 1 << 22


class Spectra(NamedTuple):
    """Of a batch of components of one size. A component's null pair, if it has one, comes last."""

    values: Floats  # (components, size)
    errors: Floats  # which are 0 for null pairs alone
    vectors: Floats | None = None  # (components, size, size), in columns


class Components:
    """Those of the real matrix, on the host. A *batch* is an array of shape (components, size) that
    holds the rows of each."""

    def __init__(self, L: Operator, labels: Array = None) -> None:
        """`labels` may number groups of components, each of which is then taken as one."""
        self._L = L
        self.labels = L.matrix.components[1] if labels is None else labels
        self.sizes = np.bincount(self.labels)
        self.count = len(self.sizes)

    def batches(self, chosen: Array) -> Iterator[Array]:
        """For a mask of components. Each batch is small enough to hold as dense matrices."""
        rows = np.argsort(self.labels, kind="stable")
        starts = np.cumsum(self.sizes) - self.sizes
        for size in np.unique(self.sizes[chosen]).tolist():
            firsts = starts[chosen & (self.sizes == size)]
            at_once = max(1, NUMBERS_AT_ONCE // size**2)
            for k in range(0, len(firsts), at_once):
                yield rows[firsts[k : k + at_once, None] + np.arange(size)]

    def spectra(self, batch: Array, with_vectors: bool) -> Spectra:
        stack = self.dense(batch)
        radii = np.abs(stack).sum(axis=2).max(axis=1)
        null = self._null_vectors(batch)
        has_null = null.any(axis=1)
        # Lifting a null vector above the rest keeps nearly null ones from mixing with it.
        stack += 1.5 * radii[:, None, None] * null[:, :, None] * null[:, None, :]
        vectors = None
        if with_vectors:
            values, vectors = np.linalg.eigh(stack)
            vectors[has_null, :, -1] = null[has_null]
        else:
            values = np.linalg.eigvalsh(stack)
        values[has_null, -1] = 0
        errors = np.full_like(values, TINY)  # an isolated node's value has no rounding
        if batch.shape[1] > 1:
            errors += ROUNDING * np.abs(values).max(axis=1, keepdims=True)
        errors[has_null, -1] = 0
        return Spectra(values, errors, vectors)

    def dense(self, batch: Array) -> Floats:
        """The matrix of each component."""
        count, size = batch.shape
        rows = batch.ravel()
        entries = self._off[rows].tocoo()
        # Only the rows' own columns occur, so the rest of this array is never touched.
        places = np.empty(len(self.labels), np.int64)
        places[batch] = np.arange(size)
        stack = np.zeros((count * size, size))
        stack[entries.row, places[entries.col]] = entries.data
        stack[np.arange(len(rows)), places[rows]] = self._diagonal[rows]
        return stack.reshape(count, size, size)

    def _null_vectors(self, batch: Array) -> Floats:
        """Of length 1, or 0 for a component that has none."""
        if self._null is None:
            return np.zeros(batch.shape)
        vectors = self._null[batch]
        vectors /= np.maximum(np.abs(vectors).max(axis=1, keepdims=True), 1e-300)
        unit: Floats = vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1)
        return unit

    @functools.cached_property
    def _off(self) -> Any:
        return as_scipy(self._L.matrix.off)

    @functools.cached_property
    def _diagonal(self) -> Array:
        return from_gpu(self._L.matrix.diagonal)

    @functools.cached_property
    def _null(self) -> Array:
        return from_gpu(self._L.facts.whole_null)

    def operator_on(self, rows: Array) -> Operator:
        """The real matrix on the rows of some whole components, with their masses."""
        L, backend = self._L, self._L.backend
        on_device = backend.xp.asarray(rows)
        off = backend.read(self._off[rows][:, rows])
        matrix = backend.matrix(L.matrix.diagonal[on_device], off)
        facts = L.facts.map(lambda vector: vector[on_device])._replace(reaches_top=False)
        if facts.null_vector is not None and not from_gpu(facts.null_vector).any():
            facts = facts._replace(null_vector=None)
        coordinates = PLAIN
        if L.coordinates.is_scaled:
            roots = L.backend.xp.sqrt(L.coordinates.weights[on_device])
            size = float(roots.max())
            factors = roots / size
            coordinates = Coordinates(factors, factors, float(factors.min()), size)
        return Operator(L.kind, matrix, facts, coordinates)


def all_values(L: Operator, most_nodes: int) -> Floats | None:
    """Every eigenvalue, if that takes no more work than for one component of so many nodes."""
    most_rows = most_nodes * L.coordinates.width
    if L.comm.is_distributed or L.matrix.entries > most_rows**2:
        return None
    components = Components(L)
    if (components.sizes.astype(float) ** 3).sum() > most_rows**3:
        return None
    batches = components.batches(np.ones(components.count, bool))
    return np.concatenate([components.spectra(batch, False).values.ravel() for batch in batches])
