"""An elimination tree, cut into tasks that threads can take side by side.

Any order that puts each node before its parent gives the same factor. Of those, this finds one in
which each task is a run of columns, and each stretch of a task fits in the cache.

The cuts depend on the tree alone, and never on the number of threads. So neither do the results.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numba import float64, int64, uint8, uint32

from ..._backend.arrays import Array
from ..._backend.cpu.jit import kernel, vector

# A round holds the subtrees with up to this share of the entries, less those of earlier rounds.
ROUND_SHARES = 1 / 12, 1 / 2
SMALLEST_TASK = 60_000  # entries: less is not worth handing to another thread
NODE_ENTRIES = 8  # a column takes as long as so many more entries
WINDOW_BITS = 11  # so many groups keep the order of their elimination, and stay in the cache


class Tree(NamedTuple):
    """*Groups* of nodes whose columns of the factor share their rows, each before its parent."""

    order: Array  # the nodes of each group in turn
    sizes: Array
    heights: Array  # about the number of those rows
    parents: Array  # for a root, the number of groups


class Schedule(NamedTuple):
    """The tasks of one round do not depend on each other."""

    order: Array
    sizes: Array
    rounds: list[list[int]]  # the groups at which each round's tasks begin, and the last one's end


def schedule(tree: Tree) -> Schedule:
    count = len(tree.sizes)
    entries = tree.sizes * (tree.heights - tree.sizes / 2 + NODE_ENTRIES)
    totals, descendants = np.append(entries, 0), np.ones(count + 1, np.uint32)
    _sum_subtrees(tree.parents, totals, descendants)

    rounds = np.zeros(count + 1, np.uint8)
    for share in ROUND_SHARES:
        rounds += totals > share * totals[-1]
    rounds[-1] = len(ROUND_SHARES) + 1  # so that each root heads a piece
    places, heads = np.empty((2, count + 1), np.uint32)
    _descend(tree.parents, rounds, descendants, places, heads)
    tasks, task_rounds = _tasks(entries, rounds[:-1], places[:-1], heads[:-1])

    # Minimum degree eliminates like columns in a row, and the CPU predicts their loops well.
    keys = (tasks << 24 | places[:-1] >> WINDOW_BITS) << 32 | np.arange(count)
    groups = np.sort(keys) & (2**32 - 1)
    sizes = tree.sizes[groups]
    moves = np.cumsum(tree.sizes)[groups] - np.cumsum(sizes)
    order = tree.order[np.arange(len(tree.order)) + np.repeat(moves, sizes)]

    cuts = [0, *np.cumsum(np.bincount(tasks)).tolist()]
    firsts = [*np.unique(task_rounds, return_index=True)[1].tolist(), len(task_rounds)]
    return Schedule(order, sizes, [cuts[a : b + 1] for a, b in pairwise(firsts)])


def _tasks(entries: Array, rounds: Array, places: Array, heads: Array) -> tuple[Array, Array]:
    """Each group's task, and each task's round. A task is a bundle of whole pieces."""
    pieces = np.bincount(heads, entries, len(heads))
    size = max(SMALLEST_TASK, ROUND_SHARES[0] * pieces.sum())
    is_head = pieces > 0
    tasks = np.empty(len(heads), np.int64)
    task_rounds: list[int] = []
    for round_ in range(len(ROUND_SHARES) + 1):
        own = np.flatnonzero(is_head & (rounds == round_))
        own = own[places[own].argsort()]
        middles = np.cumsum(pieces[own]) - pieces[own] / 2
        bundles, members = np.unique(middles // size, return_inverse=True)
        tasks[own] = len(task_rounds) + members
        task_rounds += [round_] * len(bundles)
    return tasks[heads], np.array(task_rounds)


@kernel(vector(uint32), float64[::1], uint32[::1])
def _sum_subtrees(parents: Any, totals: Any, descendants: Any) -> None:
    for group in range(len(parents)):
        totals[parents[group]] += totals[group]
        descendants[parents[group]] += descendants[group]


@kernel(vector(uint32), vector(uint8), uint32[::1], uint32[::1], uint32[::1])
def _descend(parents: Any, rounds: Any, descendants: Any, places: Any, heads: Any) -> None:
    """Each group's place in a postorder, and the head of its *piece*: its subtree within a round.

    Once a group is placed, its count of `descendants` gives way to the end of their free places.
    """
    descendants[len(parents)] = len(parents)
    for group in range(len(parents) - 1, -1, -1):
        parent = parents[group]
        places[group] = int64(descendants[parent]) - 1
        descendants[parent] -= descendants[group]
        descendants[group] = places[group]
        heads[group] = heads[parent] if rounds[parent] == rounds[group] else group
