"""Which eigenpairs are wanted, and where one eigenspace ends and the next begins."""

from typing import NamedTuple

import numpy as np

from .._backend import Array, Floats

ROUNDING = 2e-14  # of the radius: how far rounding moves an eigenvalue


class Pairs(NamedTuple):
    values: Floats
    errors: Floats  # how far each value may be from its eigenvalue
    vectors: Array


def eigenspace_ends(values: Floats, errors: Floats) -> list[int]:
    """Each k such that the first k values are distinct from the rest; 0 is the first."""
    apart = np.diff(values) > errors[:-1] + errors[1:]
    return [0, *(np.flatnonzero(apart) + 1).tolist()]


class Request(NamedTuple):
    k: int | None
    cutoff: float | None
    whole: bool

    def size(self, values: Floats, errors: Floats) -> int:
        """How many of the lowest pairs to return. One more must be known, to see the gap."""
        if self.k is not None and not self.whole:
            return self.k
        least = self.k or int(np.count_nonzero(values - errors <= (self.cutoff or 0.0)))
        ends = eigenspace_ends(values, errors)
        return next((end for end in ends if end >= least), max(least, len(values)))
