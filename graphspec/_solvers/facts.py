"""What is known of an operator without computing. Code asks these, and never a kind's name."""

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

    @property
    def is_laplacian(self) -> bool:
        """Whether the spectrum starts at 0, and the null vector gives all of the null space."""
        return self.null_vector is not None and not self.stated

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
