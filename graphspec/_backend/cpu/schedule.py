"""Dividing a run of steps into tasks for threads.

Steps are taken in rounds of `depth`, and a round has one or two phases of independent tasks. Rows
are cut into *levels*. A task covers the levels from `low` to `high` at a round's first step. At
each later step its ends move by one level, except at the ends of the matrix: inwards in the first
phase, and outwards in the second.

With depth 1, a task is any run of rows. With more, levels must touch only their two neighbours.
Then a task can take each step one level behind the step before, so rows are read from memory once
a round and not once a step (level blocking: Alappat, Hager, Schenk and Wellein, 2023):

    step 2   0 0 0 2 2 2 2 2 2 1 1 3 3 3 3 3        Tasks 0 and 1 shrink, and need nothing from
    step 1   0 0 0 0 2 2 2 2 1 1 1 1 3 3 3 3        each other. Then 2 and 3 grow into the gaps.
    step 0   0 0 0 0 0 2 2 1 1 1 1 1 1 3 3 3        All have the same work, so no thread idles.
             levels →
"""

import math
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..machine import LINE
from ..policy import Policy
from ..threads import get_num_threads
from .panels import MOST_VECTORS
from .slices import SLICE

ENTRY_BYTES = 12  # an index and a value
DEEP_ENOUGH = 8  # beyond this, depth gains less than wide rows do
MOST_STRIPS = 16  # each needs a table of cuts, and thinner ones are soon crossed by their drift
CACHE_SHARE = 0.75  # too deep a round loses little, and too shallow a one up to half the speed


class Schedule(NamedTuple):
    levels: Array  # the first row of each level, and the number of rows
    tasks: Array  # (low, high) by phase, by the thread that they are meant for, and in order
    depth: int
    strips: Array  # where each strip begins and the last ends, by step of a round and by level

    @classmethod
    def whole(cls, levels: Array, tasks: Array, depth: int) -> "Schedule":
        """Each level is one strip."""
        shape = 2, depth, len(levels) - 1
        return cls(levels, tasks, depth, np.lib.stride_tricks.as_strided(levels, shape, (8, 0, 8)))


def strips_wanted(work: Array, levels: Array, row_bytes: int, threads: int, policy: Policy) -> int:
    """Into how many strips to cut each level, so that a deep round fits in the cache."""
    fits = _depth_that_fits(work, levels, row_bytes, policy.cache_per_thread(threads))
    if fits >= DEEP_ENOUGH or len(levels) < 2 * DEEP_ENOUGH:
        return 1
    return min(math.ceil(2 * DEEP_ENOUGH / (fits + 1)), MOST_STRIPS)


def plan(
    work: Array, levels: Array, row_bytes: int, steps: int, threads: int, policy: Policy,
    strips: int = 1,
) -> Schedule:  # fmt: skip
    """Choose a schedule. `work[i]` counts the entries before row i, diagonal ones included."""
    total = int(work[-1]) * -(-row_bytes // LINE)
    is_worth_sharing = total * steps >= policy.smallest_job
    most = total // policy.smallest_task if is_worth_sharing else 1
    team = max(1, min(threads, most))

    def tasks_each(wanted: int, depth: int) -> int:
        for_balance = min(wanted, most // team) if team > 1 else 1
        return max(for_balance, -(-total * depth // (team * policy.largest_task)))

    fits = _depth_that_fits(work, levels, row_bytes, policy.cache_per_thread(threads))
    depth = 1  # enough if the whole graph stays in the cache
    if fits < math.inf:
        depth = int(min(policy.deepest, steps, strips * (fits + 1) - 1))
    while depth > 1:
        depth = -(-steps // -(-steps // depth))  # rounds of equal length
        # Each cut costs about `depth` levels of blocking, so only long graphs get spare ones.
        is_long = len(levels) > 32 * depth * team
        parts = team * tasks_each(4 if is_long else 1, depth // 2)
        phases = 2 if parts > 1 else 1
        cuts = _cut(work[levels], phases * parts)
        if np.diff(cuts).min() >= depth:
            cuts[1:-1] += depth // 2 * (-1) ** np.arange(len(cuts) - 2)  # where a round starts
            return Schedule.whole(levels, _deal(cuts, phases, team), depth)
        depth = int(np.diff(cuts).min())

    # These tasks cost nothing to cut, and each step waits for the last of them.
    cuts = _cut(work, team * tasks_each(16, 1))
    whole = SLICE if row_bytes <= 8 else 1  # one column may go by slices
    cuts = np.minimum(-(-cuts // whole) * whole, cuts[-1])
    return Schedule.whole(cuts, _deal(np.arange(len(cuts)), 1, team), 1)


def lines_to_a_tile(work: Array, levels: Array, policy: Policy) -> int:
    """How many cache lines of each row to sweep at once.

    Wide rows spread the cost of each entry, but narrow ones let more rows stay in the cache.
    """
    if policy.tile_lines:
        return policy.tile_lines
    cache = policy.cache_per_thread(get_num_threads())
    for lines in MOST_VECTORS, 2:
        if _depth_that_fits(work, levels, lines * LINE, cache) >= DEEP_ENOUGH:
            return lines
    # Even without blocking, it pays to keep the block that is read at random.
    block_fits = levels[-1] * LINE <= policy.cache_per_thread(1)
    return 1 if block_fits or _depth_that_fits(work, levels, LINE, cache) >= 2 else MOST_VECTORS


def _depth_that_fits(work: Array, levels: Array, row_bytes: int, cache: int) -> float:
    """Infinite if the whole graph fits."""
    # A filter sweeps three blocks.
    level_bytes = 3 * row_bytes * np.diff(levels) + ENTRY_BYTES * np.diff(work[levels])
    if level_bytes.sum() <= cache * CACHE_SHARE:
        return math.inf
    return float(cache * CACHE_SHARE / np.average(level_bytes, weights=level_bytes) - 1)


def _deal(cuts: Array, phases: int, team: int) -> Array:
    """Each thread gets neighbouring tasks, which belong to the phases by turns."""
    tasks = np.column_stack([cuts[:-1], cuts[1:]]).reshape(team, -1, phases, 2)
    return np.ascontiguousarray(tasks.transpose(2, 0, 1, 3), np.int64)


def _cut(cumulative: Array, parts: int) -> Array:
    """The boundaries of so many parts of about equal work."""
    return np.searchsorted(cumulative, np.arange(parts + 1) * cumulative[-1] // parts)
