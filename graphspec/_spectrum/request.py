"""Which eigenpairs are wanted, and where one eigenspace ends and the next begins."""

from typing import NamedTuple

import numpy as np

from .._backend import Array, Floats

ROUNDING = 2e-14  # of the radius: how far rounding moves an eigenvalue
TINY = float(np.finfo(np.float64).tiny)


class Pairs(NamedTuple):
    values: Floats
    errors: Floats  # how far each value may be from its eigenvalue
    vectors: Array


def eigenspace_ends(values: Floats, errors: Floats) -> list[int]:
    """Each k such that the first k values are distinct from the rest; 0 is the first.

    Values are one eigenvalue only if a single number is within the error of each. A longer run of
    close values is cut at its widest gaps, so that closeness never chains.
    """
    gaps, exact = np.diff(values), errors == 0
    apart = (gaps > errors[:-1] + errors[1:]) | (exact[:-1] != exact[1:])
    ends, lows, highs = [0, *(np.flatnonzero(apart) + 1).tolist()], values - errors, values + errors
    runs = [(a, b) for a, b in zip(ends, [*ends[1:], len(values)]) if b - a > 2]
    while runs:
        start, stop = runs.pop()
        if lows[start:stop].max() > highs[start:stop].min():
            ends.append(cut := start + 1 + int(gaps[start : stop - 1].argmax()))
            runs += [(start, cut), (cut, stop)]
    return sorted(ends)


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
