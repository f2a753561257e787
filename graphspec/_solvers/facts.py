"""What is known of an operator without computing. Code asks these, and never a kind's name."""

from collections.abc import Callable
from typing import NamedTuple

from .._backend import Array

Ends = tuple[float | None, float | None]


class Facts(NamedTuple):
    ends: Ends = (None, None)  # that no eigenvalue passes
    stated: bool = False  # whether those are only the user's word
    reaches_top: bool = False  # whether the upper end is an eigenvalue
    null_vector: Array = None  # its part on each component is a null vector of the matrix, or 0
    attracts: bool = False  # whether, in that vector's units, it is D − W for weights W ≥ 0
    averages: bool = False  # whether each row of I − L holds the weights of a mean
    # For a signed Laplacian without negative loops: the positive s for which each diagonal entry is
    # exactly Σⱼ |mᵢⱼ| sⱼ / sᵢ. The stored entry has lost any very weak edges; this sum has not.
    signed_scaling: Array = None
    # Whether the rounding of its diagonal has lost the weak ties that keep it from being singular.
    has_lost_ties: bool = False

    def map(self, function: Callable[[Array], Array]) -> "Facts":
        """With a function, such as a choice of rows, applied to each array."""
        arrays = self.null_vector, self.signed_scaling
        null_vector, scaling = (None if array is None else function(array) for array in arrays)
        return self._replace(null_vector=null_vector, signed_scaling=scaling)

    @property
    def is_laplacian(self) -> bool:
        """Whether the spectrum starts at 0, and the null vector gives all of the null space."""
        return self.null_vector is not None and not self.stated

    @property
    def is_graph(self) -> bool:
        """Whether it is a Laplacian, signed or not, whose edges alone say what is singular."""
        return self.is_laplacian or self.attracts or self.signed_scaling is not None

    @property
    def whole_null(self) -> Array:
        return self.null_vector if self.is_laplacian else None

    @property
    def is_positive(self) -> bool:
        """Whether it is proven to have no negative eigenvalue."""
        return self.ends[0] == 0 and not self.stated

    @property
    def is_normalized(self) -> bool:
        """Whether it is a Laplacian whose spectrum lies in the same `ends` on every graph."""
        return self.is_laplacian and self.ends[1] is not None

    @property
    def stated_ends(self) -> Ends:
        return self.ends if self.stated else (None, None)
