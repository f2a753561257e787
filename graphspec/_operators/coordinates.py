"""The map between a user's signal and that of an operator's symmetric matrix."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._backend import Array, namespace


class Coordinates(NamedTuple):
    """A signal is multiplied by `before`, then by the matrix, and then divided by `after`.

    Both are diagonals with entries from `smallest` to 1, or None for the identity.

    A complex operator has `phases`. Its signals are first *folded*: divided by those, with the real
    and the imaginary part of each node as two rows of a real block.
    """

    before: Array = None
    after: Array = None
    smallest: float = 1.0
    size: float = 1.0  # what both were divided by
    phases: Array = None
    conjugates: bool = False  # whether signals and results are conjugated, as for a transpose

    @property
    def is_scaled(self) -> bool:
        return self.before is not None or self.after is not None

    @property
    def is_plain(self) -> bool:
        return not self.is_scaled and self.phases is None

    @property
    def width(self) -> int:
        """The matrix's rows for each node."""
        return 1 if self.phases is None else 2

    def rows_of(self, nodes: Array) -> Array:
        """The matrix's rows for these nodes."""
        return (self.width * nodes[:, None] + np.arange(self.width)).ravel()

    @property
    def amplification(self) -> float:
        """The most by which they can magnify an error."""
        return 1 / self.smallest

    @property
    def weights(self) -> Array:
        """Of the inner product in which an operator with equal diagonals is self-adjoint."""
        return (self.size * self.before) ** 2

    def fold(self, columns: Array) -> Array:
        """From (..., nodes, 2c), with the two parts side by side, to (..., 2 · nodes, c)."""
        if self.phases is None:
            return columns
        xp = namespace(columns)
        *leading, n, _ = columns.shape
        signal = xp.ascontiguousarray(columns).view(np.result_type(columns.dtype, np.complex64))
        if self.conjugates:
            signal = signal.conj()
        signal = signal * self.phases.conj()[:, None].astype(signal.dtype)
        parts = xp.stack([signal.real, signal.imag], axis=-2)
        return parts.reshape(*leading, 2 * n, signal.shape[-1])

    def unfold(self, rows: Array) -> Array:
        """The inverse of `fold`."""
        if self.phases is None:
            return rows
        signal = rows[..., 1::2, :] * 1j
        signal += rows[..., 0::2, :]
        signal *= self.phases[:, None]
        if self.conjugates:
            signal = signal.conj()
        return namespace(rows).ascontiguousarray(signal).view(rows.dtype)

    def into(self, columns: Array, dtype: Any) -> Array:
        """For shape (..., nodes, columns). `dtype` is the least precision for the result."""
        return columns if self.before is None else columns * self.before[:, None].astype(dtype)

    def out_of(self, columns: Array) -> Array:
        """In place."""
        if self.after is not None:
            columns /= self.after[:, None]
        return columns

    def adjoint(self) -> "Coordinates":
        """The adjoint of after⁻¹ · matrix · before is before · matrix · after⁻¹."""
        inverse = self.map(lambda diagonal: self.smallest / diagonal)
        size = self.amplification / self.size
        return self._replace(before=inverse.after, after=inverse.before, size=size)

    def conjugated(self) -> "Coordinates":
        return self if self.phases is None else self._replace(conjugates=not self.conjugates)

    def map(self, function: Callable[[Array], Array]) -> "Coordinates":
        """With a function, such as a choice of rows, applied to each diagonal."""
        before = None if self.before is None else function(self.before)
        after = None if self.after is None else function(self.after)
        return self._replace(before=before, after=after)

    def moved(self, move: Callable[[Array], Array]) -> "Coordinates":
        """With all its arrays on another device."""
        return self.map(move)._replace(phases=None if self.phases is None else move(self.phases))


PLAIN = Coordinates()
