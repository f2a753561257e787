"""The map between a user's signal and that of an operator's symmetric matrix."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._backend import Array


class Coordinates(NamedTuple):
    """A signal is multiplied by `before`, then by the matrix, and then divided by `after`.

    Both are diagonals with entries from `smallest` to 1, or None for the identity.
    """

    before: Array = None
    after: Array = None
    smallest: float = 1.0
    size: float = 1.0  # what both were divided by

    @property
    def is_plain(self) -> bool:
        return self.before is None and self.after is None

    @property
    def amplification(self) -> float:
        """The most by which they can magnify an error."""
        return 1 / self.smallest

    @property
    def weights(self) -> Array:
        """Of the inner product in which an operator with equal diagonals is self-adjoint."""
        return (self.size * self.before) ** 2

    def into(self, columns: Array, dtype: Any) -> Array:
        """For shape (..., nodes, columns). `dtype` is the least precision for the result."""
        return columns if self.before is None else columns * self.before[:, None].astype(dtype)

    def out_of(self, columns: Array) -> Array:
        """In place."""
        if self.after is not None:
            columns /= self.after[:, None]
        return columns

    def transposed(self) -> "Coordinates":
        after, before, *_ = self.map(lambda diagonal: self.smallest / diagonal)
        return Coordinates(before, after, self.smallest, self.amplification / self.size)

    def map(self, function: Callable[[Array], Array]) -> "Coordinates":
        """With a function, such as a choice of rows, applied to each diagonal."""
        before, after = (None if part is None else function(part) for part in self[:2])
        return self._replace(before=before, after=after)


PLAIN = Coordinates()
