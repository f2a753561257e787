"""Banks as multipliers on eigenvectors: g(M) = V g(Λ) Vᵀ.

V is orthogonal only to rounding, so a signal's offset leaks from the null vectors into the others.
Masses magnify that leak, so with them the null part is taken out before the rest is projected.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..._backend import Array, Floats, from_gpu
from ..._operators.core import Operator
from ..._operators.linear_map import LinearMap
from ..._operators.signals import Space
from ..._planning import Plan
from ..form import Certificate, Form
from ..frames import ListedSquares, Squares


class Diagonalised(Form):
    """A form whose table lists its values on the whole spectrum that it covers."""

    method = "exact"

    def _certify(self, errors: Floats) -> None:
        self.certificate = Certificate(errors, np.abs(self.table).max(axis=1, initial=0))

    def _nearest(self, lam: Floats) -> Array:
        """The multipliers of the nearest eigenvalues."""
        middles = (self.eigenvalues[:-1] + self.eigenvalues[1:]) / 2
        return self.multipliers[:, np.searchsorted(middles, lam)]

    def squares(self) -> Squares:
        return ListedSquares(self.values, self.table)


class Beyond(NamedTuple):
    """Each band's one value, at all the eigenvalues outside an interval."""

    values: Array
    low: float
    high: float


class Projection(Diagonalised):
    """c·I + V (g(Λ) − c) Vᵀ, where c is the value `beyond` the basis, or 0.

    V is real, and is `scaling` times `vectors` if that is given. A complex operator has two such
    vectors for each eigenvalue. The table has a column for each eigenvalue, and then one for c.
    """

    def __init__(
        self,
        space: Space,
        eigenvalues: Floats,
        vectors: Array,
        multipliers: Array,
        errors: Floats,
        found_by: Plan,
        beyond: Beyond | None = None,
        scaling: Array = None,
    ) -> None:
        self._backend, self._comm = space.backend, space.comm
        self._has_masses = space.coordinates.is_scaled
        self.vectors = vectors
        self.scaling = None if scaling is None else scaling[:, None]
        self.found_by = found_by
        self.beyond = beyond
        self.eigenvalues = eigenvalues
        self.multipliers = multipliers
        self.table = (
            multipliers if beyond is None else np.column_stack([multipliers, beyond.values])
        )
        self._certify(errors)

    def apply(self, table: Floats, columns: Array, dtype: Any, backward: bool) -> Array:
        xp, vectors = self._backend.xp, self.vectors
        constants, weights = self._constants_and_weights(table)

        if self._has_masses and (zeros := int(self._for_each_vector(self.eigenvalues == 0).sum())):
            null_part = self._analyse(vectors[:, :zeros], columns)
            rest = columns - self._synthesise(vectors[:, :zeros], null_part)
            spectra = self._analyse(vectors, rest)
            spectra[..., :zeros, :] += null_part
        else:
            spectra = self._analyse(vectors, columns)
        spectra = xp.asarray(weights)[:, :, None] * spectra
        y = self._synthesise(vectors, spectra.sum(axis=0) if backward else spectra)
        if constants.any():
            whole = xp.asarray(constants)[:, :, None] * columns
            y += whole.sum(axis=0) if backward else whole
        return y

    def diagonal(self) -> Array:
        """Of each band's matrix, on the host. Entry i is c + Σₖ (g(λₖ) − c) vᵢₖ²."""
        constants, weights = self._constants_and_weights(self.table)
        vectors = from_gpu(self.vectors if self.scaling is None else self.scaling * self.vectors)
        return constants + weights @ (vectors**2).T

    def _constants_and_weights(self, table: Array) -> tuple[Array, Array]:
        """c, and g(λ) − c."""
        count = len(self.eigenvalues)
        constants = np.zeros((len(table), 1)) if self.beyond is None else table[:, count:]
        return constants, self._for_each_vector(table[:, :count] - constants)

    def _for_each_vector(self, values: Array) -> Array:
        return values.repeat(self.vectors.shape[1] // max(1, len(self.eigenvalues)), axis=-1)

    def _analyse(self, vectors: Array, columns: Array) -> Array:
        scaled = columns if self.scaling is None else columns * self.scaling
        return self._comm.sum(vectors.T @ scaled)

    def _synthesise(self, vectors: Array, spectra: Array) -> Array:
        y = vectors @ spectra
        if self.scaling is not None:
            y *= self.scaling
        return y

    def values(self, lam: Floats) -> Array:
        values = np.zeros((len(self.table), len(lam)), self.table.dtype)
        if len(self.eigenvalues):
            values[:] = self._nearest(lam)
        if self.beyond is not None:
            is_beyond = (lam < self.beyond.low) | (lam > self.beyond.high)
            values[:, is_beyond | (not len(self.eigenvalues))] = self.beyond.values[:, None]
        return values

    def summary(self) -> str:
        return f"{len(self.eigenvalues):,} eigenvalues"

    def parts(self) -> tuple[Plan, ...]:
        return (self.found_by,)


class Batch(NamedTuple):
    """Components of one size."""

    rows: Array  # (components, size), on the device
    vectors: Array  # (components, size, size), on the device
    places: Array  # (components, size), on the host: where each value stands among all of them


class Blockwise(Diagonalised):
    """V g(Λ) Vᵀ on each of many components. It gives 0 on any others."""

    def __init__(
        self,
        L: Operator,
        eigenvalues: Floats,
        batches: Sequence[Batch],
        multipliers: Array,
        errors: Floats,
    ) -> None:
        self._backend = L.backend
        self._has_masses = L.coordinates.is_scaled
        self.batches = batches
        self.table = multipliers
        width = L.coordinates.width  # a complex operator's real matrix has each value twice
        self.eigenvalues, self.multipliers = eigenvalues[::width], multipliers[:, ::width]
        self._certify(errors)

    def apply(self, table: Floats, columns: Array, dtype: Any, backward: bool) -> Array:
        xp = self._backend.xp
        signals = columns if backward else columns[None]
        out = xp.zeros((1 if backward else len(table), *columns.shape[-2:]))
        for rows, vectors, places in self.batches:
            parts, null = signals.take(rows, axis=1), vectors[:, :, -1:]  # if it has one
            if self._has_masses:
                null_part = null.swapaxes(1, 2) @ parts
                spectra = vectors.swapaxes(1, 2) @ (parts - null * null_part)
                spectra[:, :, -1:] += null_part
            else:
                spectra = vectors.swapaxes(1, 2) @ parts
            spectra = xp.asarray(table.take(places, axis=1))[..., None] * spectra
            if backward:
                spectra = spectra.sum(axis=0)[None]
            out[:, rows] = vectors @ spectra
        return out[0] if backward else out

    def values(self, lam: Floats) -> Array:
        return self._nearest(lam)

    def sparse_pieces(self, view: LinearMap, x: sp.csc_array) -> Iterator[list[sp.csc_array]]:
        """Entries in different components never meet, so they can share a dense column.

        Each component packs the columns that touch it into its own first few *slots*.
        """
        labels, count = np.empty(x.shape[0], np.int64), 0
        for batch in self.batches:
            labels[from_gpu(batch.rows)] = count + np.arange(len(batch.rows))[:, None]
            count += len(batch.rows)
        entries = x.tocoo()
        pairs, pair_of = np.unique(
            labels[entries.row] * x.shape[1] + entries.col, return_inverse=True
        )
        if not len(pairs):
            return
        components, columns = np.divmod(pairs, x.shape[1])
        firsts = np.searchsorted(components, np.arange(count))
        slots = np.arange(len(pairs)) - firsts[components]
        shape = x.shape[0], slots.max() + 1
        packed = sp.csc_array((entries.data, (entries.row, slots[pair_of])), shape=shape)

        bands = [band.tocoo() for band in view._on_wide_sparse(packed, 0.0)]
        places = [(band.row, columns[firsts[labels[band.row]] + band.col]) for band in bands]
        yield [sp.csc_array((band.data, at), shape=x.shape) for band, at in zip(bands, places)]

    def summary(self) -> str:
        count = sum(len(batch.rows) for batch in self.batches)
        return f"{len(self.eigenvalues):,} eigenvalues" if count == 1 else f"{count:,} components"
