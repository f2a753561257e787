"""Blocking in a second dimension, for levels that outgrow the cache, as a 3-D grid's planes do.

Each level is cut into strips, and a task takes one strip through all its levels and steps before
the next. A row can take a step only when its neighbours have taken the one before. So with each
step, a cut moves back to the first row that touches one beyond the cuts.
"""

from typing import Any

import numpy as np
from numba import int64, uint32

from ..arrays import Array
from ..policy import Policy
from .jit import kernel, vector

MOST_DRIFT = 0.35  # of a level: cuts that move further have left most rows to the last strip


class Strips:
    """The cuts of one matrix, whose pattern is symmetric."""

    def __init__(self, indptr: Array, indices: Array, policy: Policy) -> None:
        self._pattern, self._deepest = (indptr, indices), policy.deepest
        self._cuts: dict[int, Array] = {}
        # These begin where a grid's planes do, so that no edge leads from an end to a start.
        n, least = len(indptr) - 1, policy.smallest_level
        levels = [0, min(n, max(least, int(indices[: indptr[1]].max(initial=0))))]
        while levels[-1] < n:
            reach = int(indices[indptr[levels[-2]] : indptr[levels[-1]]].max(initial=0)) + 1
            levels.append(min(n, max(reach, levels[-1] + least)))
        self.levels = np.array(levels, np.int64)

    def cuts(self, count: int, depth: int) -> Array | None:
        """Where each strip begins and the last ends, by step and level. None if they are no use."""
        levels = self.levels
        if count not in self._cuts:
            cuts = np.empty((count + 1, self._deepest, len(levels) - 1), np.int64)
            shares = np.arange(count + 1)[:, None, None]
            cuts[:] = levels[:-1] + shares * np.diff(levels) // count
            for k in range(count - 1, 0, -1):
                _move_back(*self._pattern, levels, cuts[k + 1], cuts[k])
            self._cuts[count] = cuts
        cuts = self._cuts[count][:, :depth]
        return cuts if (cuts[-2, 0] - cuts[-2, -1]).sum() <= MOST_DRIFT * levels[-1] else None


@kernel(vector(int64), vector(uint32), vector(int64), int64[:, ::1], int64[:, ::1])
def _move_back(indptr: Any, indices: Any, levels: Any, after: Any, cuts: Any) -> None:
    """`after` is the next cut. What lies beyond it, or beyond an earlier step's, has been seen."""
    for step in range(1, len(cuts)):
        for level in range(len(levels) - 1):
            cuts[step, level] = min(cuts[step - 1, level], after[step, level])
        for level in range(len(levels) - 1):
            stop = after[0, level] if step == 1 else cuts[step - 2, level]
            for p in range(indptr[cuts[step - 1, level]], indptr[stop]):
                row = int64(indices[p])
                its = level + (row >= levels[level + 1]) - (row < levels[level])
                cuts[step, its] = min(cuts[step, its], row)
