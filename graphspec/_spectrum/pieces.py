"""A graph's components as separate matrices: small ones in dense batches, and the rest as one."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._backend import Array, Csr, Floats, as_scipy, from_gpu, threads
from .._operators.coordinates import PLAIN, Coordinates
from .._operators.core import Operator
from .request import TINY, dense_rounding

NUMBERS_AT_ONCE = 1 << 18
LIFT = 1.5  # times the top of the spectrum
UNTHREADED_ROWS, UNTHREADED_WITH_VECTORS = 100, 25
BYTES_WORTH = 200  # of a plain pass: what diagonalising takes for each number of a small matrix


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
        self._diagonal = from_gpu(L.matrix.diagonal)
        self._null = from_gpu(L.facts.whole_null)

    @functools.cached_property
    def _off(self) -> Csr:
        return Csr(*map(from_gpu, self._L.matrix.off))

    def batches(self, chosen: Array) -> Iterator[Array]:
        """For a mask of components. Each batch is small enough to hold as dense matrices."""
        rows = self.labels.argsort(kind="stable")
        starts = self.sizes.cumsum() - self.sizes
        for size in sorted(set(self.sizes[chosen].tolist())):
            firsts = starts[chosen & (self.sizes == size)]
            at_once = max(1, NUMBERS_AT_ONCE // size**2)
            for k in range(0, len(firsts), at_once):
                yield rows[firsts[k : k + at_once, None] + np.arange(size)]

    def all_spectra(self, chosen: Array, with_vectors: bool) -> list[tuple[Array, Spectra]]:
        """Each batch of the chosen components, with its spectra."""
        batches = list(self.batches(chosen))
        if len(batches) == 1:
            return [(batches[0], self.spectra(batches[0], with_vectors))]
        found: dict[int, Spectra] = {}

        def solve(start: int, stop: int) -> None:
            for k in range(start, stop):
                found[k] = self.spectra(batches[k], with_vectors)

        # Our threads take only the matrices on which LAPACK would not use its own.
        unthreaded = UNTHREADED_WITH_VECTORS if with_vectors else UNTHREADED_ROWS
        small = sum(batch.shape[1] <= unthreaded for batch in batches)
        numbers = sum(batch.size * batch.shape[1] for batch in batches[:small])
        threads.for_chunks(solve, small, 1 + BYTES_WORTH * numbers // max(1, small))
        solve(small, len(batches))
        return [(batch, found[k]) for k, batch in enumerate(batches)]

    def spectra(self, batch: Array, with_vectors: bool) -> Spectra:
        null = self._null_vectors(batch)
        has_null: Array = null.any(axis=1)
        stack = self.dense(batch, null)
        vectors = None
        if with_vectors:
            values, vectors = np.linalg.eigh(stack)
            np.copyto(vectors[:, :, -1], null, where=has_null[:, None])
        else:
            values = np.linalg.eigvalsh(stack)
        values[:, -1][has_null] = 0
        errors = np.full(values.shape, TINY)  # an isolated node's value has no rounding
        if batch.shape[1] > 1:
            errors += dense_rounding(batch.shape[1]) * abs(values).max(axis=1, keepdims=True)
        errors[:, -1][has_null] = 0
        return Spectra(values, errors, vectors)

    def dense(self, batch: Array, null: Floats) -> Floats:
        """The matrix of each component, with its null vector lifted above the other eigenvalues.

        That keeps nearly null vectors from mixing with it. A `null` of zeros lifts nothing.
        """
        count, size = batch.shape
        rows = batch.ravel()
        indptr, indices, data = self._off
        starts = indptr[rows]
        lengths = indptr[rows + 1] - starts
        # For each entry of these rows, its row in the batch and its place in the whole matrix.
        owners = np.arange(len(rows)).repeat(lengths)
        entries = np.arange(len(owners)) + (starts + lengths - lengths.cumsum())[owners]
        # Only the rows' own columns occur, so the rest of this array is never touched.
        places = np.empty(len(self.labels), np.int64)
        places[batch] = np.arange(size)
        values, diagonals = data[entries], self._diagonal[batch]

        discs = abs(diagonals) + np.bincount(owners, abs(values), len(rows)).reshape(count, size)
        lifted = LIFT * discs.max(axis=1, keepdims=True) * null  # by Gershgorin's bound
        stack: Floats = lifted[:, :, None] * null[:, None, :]
        stack.reshape(-1)[size * owners + places[indices[entries]]] += values
        stack.reshape(count, -1)[:, :: size + 1] += diagonals
        return stack

    def _null_vectors(self, batch: Array) -> Floats:
        """Of length 1, or 0 for a component that has none."""
        if self._null is None:
            return np.zeros(batch.shape)
        vectors = self._null[batch]
        lengths = np.hypot.reduce(vectors, axis=1, keepdims=True, initial=0)  # with no overflow
        unit: Floats = vectors / np.maximum(lengths, TINY)
        return unit

    def operator_on(self, rows: Array) -> Operator:
        """The real matrix on the rows of some whole components, with their masses."""
        L, backend = self._L, self._L.backend
        on_device = backend.xp.asarray(rows)
        off = backend.read(as_scipy(self._off)[rows][:, rows])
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
    found = components.all_spectra(np.ones(components.count, bool), with_vectors=False)
    return np.concatenate([spectra.values.ravel() for _, spectra in found])
