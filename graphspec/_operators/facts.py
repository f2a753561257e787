"""What is known of an operator without computing. Code asks these, and never a kind's name."""

from typing import NamedTuple

from .._backend import Array

Ends = tuple[float | None, float | None]


class Facts(NamedTuple):
    ends: Ends = (None, None)  # that no eigenvalue passes
    stated: bool = False  # whether those are only the user's word
    reaches_top: bool = False  # whether the upper end is an eigenvalue
    # For a Laplacian: on each component, the square root of these is the matrix's null vector.
    null_weights: Array = None
    averages: bool = False  # whether each row of I − L holds the weights of a mean

    @property
    def is_laplacian(self) -> bool:
        return self.null_weights is not None

    @property
    def is_normalized(self) -> bool:
        """Whether it is a Laplacian whose spectrum lies in the same `ends` on every graph."""
        return self.is_laplacian and self.ends[1] is not None

    @property
    def stated_ends(self) -> Ends:
        return self.ends if self.stated else (None, None)
