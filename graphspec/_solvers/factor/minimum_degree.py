"""An elimination order by approximate minimum degree (Amestoy, Davis and Duff, 1996).

Eliminating a node joins its neighbours into a *clique*. That is kept as a list of members under the
node's number, and never as edges. Nodes with the same neighbours merge, and are eliminated as one.

A large flat graph is first cut into *regions*, in which threads eliminate the nodes of low degree
side by side. A node with a neighbour in another region is *frozen* until they have finished.
"""

from typing import Any

import numpy as np
from numba import float64, int32, int64, uint8, uint32, uint64

from ..._backend import threads
from ..._backend.arrays import Array, Csr
from ..._backend.cpu.intrinsics import AHEAD, prefetch
from ..._backend.cpu.jit import inlined, kernel, vector
from ..._backend.pool import aligned
from .tree import Tree

REGIONS = 4  # whatever the threads, so that the order does not depend on them
REGIONAL_DEGREE = 24  # beyond this, leaving out the frozen nodes would spoil the order
KEYS = 4096  # checksums of lists
NONE = -1
# Each region's linked lists end at a spare row of its own, so far from the next one's.
SPARE_ROWS = 4
USED, ENTRIES, WORK, LEFT = range(4)  # the tally of a run of eliminations

# The columns of the table of nodes, which keeps each node within a cache line.
START, LENGTH, CLIQUES, WEIGHT, DEGREE, MARK, OUTSIDE, PARENT = range(8)
BEFORE, AFTER, KEY, FOLLOWER, LAST, SIZE, TWIN_MARK, FROZEN = range(8, 16)
# START, LENGTH    its run of `lists`, whose first CLIQUES items are cliques
# WEIGHT           how many nodes it stands for; 0 once it is merged or eliminated
# DEGREE           a bound on its neighbours' weight; for a clique, its members' weight
# MARK, TWIN_MARK  the last pivot, and the last candidate twin, that met it
# OUTSIDE          a clique's weight outside the newest one
# PARENT           the clique that absorbed this one
# BEFORE, AFTER    its links among the nodes of one degree, or of one KEY: its list's checksum
# FOLLOWER, LAST   the chain of nodes that go with it
# SIZE             how many were eliminated with it


def minimum_degree(
    off: Csr, most_entries: float, most_work: float, levels: Array = None
) -> Tree | None:
    """None as soon as the factor is sure to pass a limit on its entries or its multiplications.

    `levels` lists the nodes in a breadth-first order, if the graph is to be cut into regions.
    """
    n, stored = len(off.indptr) - 1, len(off.indices)
    if stored + n >= 2**30:  # places in the lists must fit in 32 bits as they grow
        return None
    members = [] if levels is None else np.array_split(levels, REGIONS)
    regions = np.zeros(n, np.uint8)
    for region, own in enumerate(members):
        regions[own] = region
    # A hub would be scanned once for each neighbour, and ends up last anyway.
    hub_length = int(max(16, 10 * np.sqrt(n)))
    hubs = np.flatnonzero(np.diff(off.indptr) > hub_length)

    nodes = aligned(64 * (n + SPARE_ROWS * REGIONS)).view(np.int32).reshape(-1, 16)
    lists = np.empty(min(5 * stored + 2 * n + int(most_entries / 4), 2**31 - 1), np.uint32)
    graph = off.indptr, off.indices.view(np.uint32), regions, hub_length
    threads.for_chunks(lambda start, stop: _fill(*graph, nodes, lists, start, stop), n, 64)
    limits = most_entries, most_work

    def eliminate(region: int, candidates: Array, room: int, most_degree: int) -> Array:
        end = n + SPARE_ROWS * region
        by_degree, by_key = np.full(n + 1, end, np.int32), np.full(KEYS, end, np.int32)
        pivots = np.empty(len(candidates), np.uint32)
        count = _eliminate(
            candidates, nodes[: end + 1], lists[:room], by_degree, by_key, pivots,
            tallies[region], most_degree, *limits,
        )  # fmt: skip
        return pivots[:count]

    # Each region gets its own stretch of the lists for its cliques.
    cuts = np.linspace(stored, min(3 * stored, len(lists)), len(members) + 1).astype(int)
    tallies = np.zeros((len(cuts), 4))
    tallies[:, USED], tallies[:, LEFT] = cuts, n - len(hubs)
    found: list[Array] = [None] * len(members)

    def in_region(region: int, _: int) -> None:
        own = np.flatnonzero(regions == region).astype(np.uint32)
        found[region] = eliminate(region, own, cuts[region + 1], REGIONAL_DEGREE)

    if members:
        threads.for_chunks(in_region, len(members), threads.CHUNK_BYTES)
    (rest,) = nodes[:n, WEIGHT].nonzero()
    nodes[rest, FROZEN] = 0
    tallies[0] = cuts[-1], *tallies[:, ENTRIES:LEFT].sum(axis=0), nodes[rest, WEIGHT].sum()
    found.append(eliminate(0, rest.astype(np.uint32), len(lists), n))
    return None if tallies[0, LEFT] else _tree(nodes[:n], np.concatenate(found), hubs)


def _tree(nodes: Array, pivots: Array, hubs: Array) -> Tree:
    """Each clique hangs from the one that absorbed it. Any hubs are one more group, at the root."""
    n, count = len(nodes), len(pivots)
    groups = count + bool(len(hubs))
    order, (sizes, heights) = np.empty(n, np.uint32), np.full((2, groups), len(hubs))
    parents = np.full(groups, groups, np.uint32)
    _list_groups(nodes, pivots, order, sizes, heights, parents)
    order[n - len(hubs) :] = hubs
    group_of = np.full(n + 1, count, np.uint32)  # the last is for NONE
    group_of[pivots] = np.arange(count, dtype=np.uint32)
    parents[:count] = group_of.take(parents[:count].view(np.int32))
    return Tree(order, sizes, heights, parents)


@kernel(
    vector(int64), vector(uint32), vector(uint8), int64, int32[:, ::1], uint32[::1], int64, int64
)
def _fill(
    indptr: Any, indices: Any, regions: Any, hub_length: int, nodes: Any, lists: Any,
    start: int, stop: int,
) -> None:  # fmt: skip
    for i in range(uint64(start), uint64(stop)):
        for column in range(16):
            nodes[i, column] = 0
        length = indptr[i + 1] - indptr[i]
        nodes[i, START], nodes[i, LENGTH], nodes[i, DEGREE] = indptr[i], length, length
        nodes[i, MARK] = nodes[i, PARENT] = nodes[i, FOLLOWER] = nodes[i, TWIN_MARK] = NONE
        nodes[i, LAST], nodes[i, WEIGHT] = i, length <= hub_length
        for p in range(uint64(indptr[i]), uint64(indptr[i + 1])):
            lists[p] = indices[p]
            nodes[i, FROZEN] |= regions[indices[p]] != regions[i]


@kernel(
    vector(uint32), int32[:, ::1], uint32[::1], int32[::1], int32[::1], uint32[::1],
    float64[::1], int64, float64, float64,
)  # fmt: skip
def _eliminate(
    candidates: Any, nodes: Any, lists: Any, by_degree: Any, by_key: Any, pivots: Any,
    tally: Any, most_degree: int, most_entries: float, most_work: float,
) -> int:  # fmt: skip
    """A node's list holds its cliques and then its neighbours. Gives the number of pivots."""
    spare, count, least = len(nodes) - 1, 0, 0
    used, left, entries, work = int64(tally[USED]), int64(tally[LEFT]), tally[ENTRIES], tally[WORK]
    for node in candidates:
        if nodes[node, WEIGHT]:
            _link(nodes, by_degree, node)
    while left:
        while least < most_degree and by_degree[least] == spare:
            least += 1
        pivot, begin = uint32(by_degree[least]), used
        if pivot == spare or used + nodes[pivot, DEGREE] > len(lists):
            break
        _unlink(nodes, by_degree, pivot)
        nodes[pivot, SIZE], nodes[pivot, WEIGHT] = nodes[pivot, WEIGHT], 0
        used = _gather(nodes, lists, by_degree, pivot, used)
        for q in range(begin, used):
            _measure_overlaps(nodes, lists, pivot, lists[uint32(q)])
        for q in range(begin, used):
            _update(nodes, lists, by_key, pivot, lists[uint32(q)])
        reach, end, used = 0, used, begin
        for q in range(begin, end):
            reach += nodes[lists[uint32(q)], WEIGHT]
        for q in range(begin, end):
            if nodes[lists[uint32(q)], WEIGHT]:
                _merge_twins(nodes, lists, by_key, uint32(nodes[lists[uint32(q)], KEY]))
        size = nodes[pivot, SIZE]
        left -= size
        for q in range(begin, end):
            member = lists[uint32(q)]
            weight = nodes[member, WEIGHT]
            if weight:
                nodes[member, DEGREE] = min(nodes[member, DEGREE] + reach, left) - weight
                least = min(least, nodes[member, DEGREE])
                _link(nodes, by_degree, member)
                lists[uint32(used)] = member
                used += 1
        nodes[pivot, START], nodes[pivot, LENGTH], nodes[pivot, DEGREE] = begin, used - begin, reach
        pivots[count], count = pivot, count + 1
        height, clique = reach + size / 2, reach * reach / 2
        entries += size * height
        work += size * height * height / 2
        if entries + clique > most_entries or work + clique * reach / 3 > most_work:
            left += 1  # so that even the last pivot leaves it unfinished
            break
    tally[ENTRIES], tally[WORK], tally[LEFT] = entries, work, left
    return count


@inlined
def _link(nodes: Any, by_degree: Any, node: int) -> None:
    if nodes[node, FROZEN]:
        return
    degree = uint32(nodes[node, DEGREE])
    nodes[node, BEFORE], nodes[node, AFTER] = len(nodes) - 1, by_degree[degree]
    nodes[uint32(by_degree[degree]), BEFORE], by_degree[degree] = node, node


@inlined
def _unlink(nodes: Any, by_degree: Any, node: int) -> None:
    if nodes[node, FROZEN]:
        return
    before, after = uint32(nodes[node, BEFORE]), uint32(nodes[node, AFTER])
    nodes[after, BEFORE], nodes[before, AFTER] = before, after
    if before == len(nodes) - 1:
        by_degree[uint32(nodes[node, DEGREE])] = after


@inlined
def _absorb(nodes: Any, leader: int, node: int) -> None:
    """From now on the node goes wherever its leader goes."""
    nodes[uint32(nodes[leader, LAST]), FOLLOWER], nodes[leader, LAST] = node, nodes[node, LAST]
    nodes[node, WEIGHT] = 0


@inlined
def _gather(nodes: Any, lists: Any, by_degree: Any, pivot: int, used: int) -> int:
    """Append the pivot's clique: its neighbours, and the members of the cliques that it was in."""
    start, cliques = nodes[pivot, START], nodes[pivot, CLIQUES]
    for k in range(cliques + 1):
        first, stop = start + cliques, start + nodes[pivot, LENGTH]
        if k < cliques:
            clique = lists[uint32(start + k)]
            first, stop = nodes[clique, START], nodes[clique, START] + nodes[clique, LENGTH]
            nodes[clique, PARENT] = pivot
        for q in range(first, stop):
            member = lists[uint32(q)]
            if nodes[member, WEIGHT] and nodes[member, MARK] != pivot:
                nodes[member, MARK], lists[uint32(used)] = pivot, member
                used += 1
                _unlink(nodes, by_degree, member)
    return used


@inlined
def _measure_overlaps(nodes: Any, lists: Any, pivot: int, member: int) -> None:
    """Leave with each older clique the weight of its members outside the new one."""
    for q in range(nodes[member, START], nodes[member, START] + nodes[member, CLIQUES]):
        clique = lists[uint32(q)]
        fresh = nodes[clique, MARK] != pivot
        outside = nodes[clique, DEGREE] if fresh else nodes[clique, OUTSIDE]
        nodes[clique, MARK], nodes[clique, OUTSIDE] = pivot, outside - nodes[member, WEIGHT]


@inlined
def _update(nodes: Any, lists: Any, by_key: Any, pivot: int, member: int) -> None:
    """Drop from a member's list what the new clique covers, and bound its degree beyond that."""
    start, degree, key = int64(nodes[member, START]), 0, 0
    kept, middle = start, start + nodes[member, CLIQUES]
    for q in range(start, middle):
        clique = lists[uint32(q)]
        if nodes[clique, PARENT] == NONE:
            if nodes[clique, OUTSIDE] == 0:
                nodes[clique, PARENT] = pivot
            else:
                lists[uint32(kept)], kept = clique, kept + 1
                degree, key = degree + nodes[clique, OUTSIDE], key + clique
    cliques = kept - start
    for q in range(middle, start + nodes[member, LENGTH]):
        other = lists[uint32(q)]
        if nodes[other, WEIGHT] and nodes[other, MARK] != pivot:
            lists[uint32(kept)], kept = other, kept + 1
            degree, key = degree + nodes[other, WEIGHT], key + other
    if degree == 0:  # it costs nothing to eliminate with the pivot
        nodes[pivot, SIZE] += nodes[member, WEIGHT]
        _absorb(nodes, pivot, member)
        return
    lists[uint32(kept)] = lists[uint32(start + cliques)]
    lists[uint32(start + cliques)] = pivot
    nodes[member, CLIQUES], nodes[member, LENGTH] = cliques + 1, kept + 1 - start
    nodes[member, DEGREE] = min(nodes[member, DEGREE], degree)
    if not nodes[member, FROZEN]:  # another region may be reading its weight
        key = uint32(key & (KEYS - 1))
        nodes[member, KEY], nodes[member, AFTER], by_key[key] = key, by_key[key], member


@inlined
def _merge_twins(nodes: Any, lists: Any, by_key: Any, key: int) -> None:
    """Among the members whose lists have one checksum, merge those whose lists are equal."""
    end, node = len(nodes) - 1, uint32(by_key[key])
    by_key[key] = end
    while node != end and nodes[node, AFTER] != end:
        if nodes[node, WEIGHT]:
            start, length = nodes[node, START], nodes[node, LENGTH]
            for q in range(start, start + length):
                nodes[lists[uint32(q)], TWIN_MARK] = node
            other = uint32(nodes[node, AFTER])
            while other != end:
                same, q = nodes[other, WEIGHT] > 0 and nodes[other, LENGTH] == length, 0
                while same and q < length:
                    same = nodes[lists[uint32(nodes[other, START] + q)], TWIN_MARK] == node
                    q += 1
                if same:
                    nodes[node, WEIGHT] += nodes[other, WEIGHT]
                    _absorb(nodes, node, other)
                other = uint32(nodes[other, AFTER])
        node = uint32(nodes[node, AFTER])


@kernel(int32[:, ::1], vector(uint32), uint32[::1], int64[::1], int64[::1], uint32[::1])
def _list_groups(
    nodes: Any, pivots: Any, order: Any, sizes: Any, heights: Any, parents: Any
) -> None:
    place = 0
    for group, node in enumerate(pivots):
        prefetch(int64(nodes.ctypes.data) + 64 * pivots[min(group + AHEAD, len(pivots) - 1)])
        sizes[group], parents[group] = nodes[node, SIZE], nodes[node, PARENT]
        heights[group] = nodes[node, SIZE] + nodes[node, DEGREE]
        follower = int64(node)
        while follower != NONE:
            order[place], follower, place = follower, nodes[follower, FOLLOWER], place + 1
