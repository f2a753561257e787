"""The derivative of a filter with respect to its matrix.

For a block u, and a block vⱼ for each band, the gradient of Σⱼ ⟨vⱼ, gⱼ(M) u⟩ with respect to the
symmetric M is a sum of outer products. Each method yields them one at a time, as pairs (a, b) that
stand for a bᵀ, so that a caller can keep just the entries that it needs.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..._backend import Array


class Freedom(NamedTuple):
    """What the changes of the matrix that matter can do to its null space."""

    turn: bool
    shrink: bool  # as an edge does that joins two components


Pairs = Iterator[tuple[Array, Array]]
Derivative = Callable[[Freedom, Array, Array], Pairs]  # from u and the stack of the vⱼ
