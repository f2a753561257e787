"""Dividing a run of steps into tasks for threads.

Steps are taken in rounds of `depth`. Rows are cut into *levels*. A task covers the levels from
`low` to `high` at a round's first step, and at each later step both ends move inwards by `slope`,
except at the ends of the matrix.

With depth 1, a task is any run of rows. With more, levels must touch only their two neighbours.
Then a task can take each step one level behind the step before, so rows are read from memory once
a round and not once a step (level blocking: Alappat, Hager, Schenk and Wellein, 2023):

    step 2   0 0 0 0 2 2 2 2 1 1 1 1        Tasks 0 and 1 shrink, and need nothing from each
    step 1   0 0 0 0 0 2 2 1 1 1 1 1        other. Task 2 grows, and fills the gap after them.
    step 0   0 0 0 0 0 0 1 1 1 1 1 1
             levels →
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..seam import Array
from .slices import SLICE

SMALLEST_TASK = 16_000  # entries × cache lines in a row: less is not worth a hand-over
SMALLEST_JOB = 400_000  # the same, times steps: less is done before another thread wakes
LARGEST_TASK = 50_000_000  # short enough to answer Ctrl-C
TASKS_PER_THREAD = 4  # so that a thread that falls behind holds nobody up for long
DEEPEST = 16
CACHE_SHARE = 0.5


class Schedule(NamedTuple):
    levels: Array  # the first row of each level, and the number of rows
    tasks: Array  # rows of (low, high, slope, how many of the round's tasks must finish first)
    depth: int


def plan(
    work: Array, levels: Array, row_bytes: int, steps: int, threads: int, cache: int
) -> Schedule:
    """Choose a schedule. `work[i]` counts the entries before row i, diagonal ones included."""
    lines = -(-row_bytes // 64)
    total = int(work[-1]) * lines
    parts = threads * TASKS_PER_THREAD if threads > 1 and total * steps >= SMALLEST_JOB else 1
    parts = max(1, min(parts, total // SMALLEST_TASK))

    # Three blocks, and an index and a value for each entry.
    level_bytes = 3 * row_bytes * np.diff(levels) + 12 * np.diff(work[levels])
    if level_bytes.sum() > cache * CACHE_SHARE:
        typical = np.average(level_bytes, weights=level_bytes)
        depth = int(min(DEEPEST, steps, cache * CACHE_SHARE / typical - 2))
        while depth > 1:
            depth = -(-steps // -(-steps // depth))  # rounds of equal length
            # Each cut costs about `depth` levels of blocking, so many threads get one part each.
            wanted = parts if len(levels) > 8 * depth * parts else min(parts, threads)
            cuts = _cut(work[levels], max(wanted, total * depth // LARGEST_TASK))
            if np.diff(cuts).min() >= 2 * depth:
                shrinking = [(low, high, 1, 0) for low, high in pairwise(cuts)]
                growing = [(cut, cut, -1, len(shrinking)) for cut in cuts[1:-1]]
                return Schedule(levels, np.array(shrinking + growing, np.int64), depth)
            depth = min(depth - 1, int(np.diff(cuts).min()) // 2)

    # These tasks cost nothing to cut, and each step waits for the last of them.
    parts = max(1, min(4 * parts, total // SMALLEST_TASK)) if parts > 1 else 1
    cuts = _cut(work, max(parts, total // LARGEST_TASK))
    cuts = np.unique(np.minimum(-(-cuts // SLICE) * SLICE, cuts[-1]))
    tasks = [(k, k + 1, 0, 0) for k in range(len(cuts) - 1)]
    return Schedule(cuts, np.array(tasks, np.int64), 1)


def _cut(cumulative: Array, parts: int) -> Array:
    """The boundaries of so many parts of about equal work."""
    return np.searchsorted(cumulative, np.arange(parts + 1) * cumulative[-1] // parts)
