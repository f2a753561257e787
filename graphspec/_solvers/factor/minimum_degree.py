"""An elimination order by approximate minimum degree (Amestoy, Davis and Duff, 1996).

Eliminating a node joins its neighbours into a *clique*. That is kept as a list of members under the
node's number, and never as edges. Nodes with the same neighbours merge, and are eliminated as one.
"""

from typing import Any

import numpy as np
from numba import float64, int32, int64, uint32

from ..._backend.arrays import Array, Csr
from ..._backend.cpu.jit import inlined, kernel, vector

# The columns of the table of nodes, which keeps each node within a cache line. Node n is none.
START, LENGTH, CLIQUES, WEIGHT, DEGREE, MARK, OUTSIDE, PARENT = range(8)
BEFORE, AFTER, KEY, FOLLOWER, LAST, SIZE, TWIN_MARK = range(8, 15)
# START, LENGTH    its run of `lists`, whose first CLIQUES items are cliques
# WEIGHT           how many nodes it stands for; 0 once it is merged or eliminated
# DEGREE           a bound on its neighbours' weight; for a clique, its members' weight
# MARK, TWIN_MARK  the last pivot, and the last candidate twin, that met it
# OUTSIDE          a clique's weight outside the newest one
# PARENT           the clique that absorbed this one
# BEFORE, AFTER    its links among the nodes of one degree, or of one KEY: its list's checksum
# FOLLOWER, LAST   the chain of nodes that go with it
# SIZE             how many were eliminated with it


def minimum_degree(off: Csr, most_entries: float, most_work: float) -> tuple[Array, Array] | None:
    """The order, and the sizes of the groups in it whose columns of the factor share their rows.

    None as soon as the factor is sure to pass a limit on its entries or its multiplications.
    """
    n, lengths = len(off.indptr) - 1, np.diff(off.indptr)
    room = 3 * len(off.indices) + 2 * n + int(most_entries / 4)
    if len(off.indices) + n >= 2**30:  # places in the lists must fit in 32 bits as they grow
        return None
    nodes, lists = np.zeros((n + 1, 16), np.int32), np.empty(min(room, 2**31 - 1), np.uint32)
    lists[: len(off.indices)] = off.indices
    # A hub would be scanned once for each neighbour, and ends up last anyway.
    hub_length = int(max(16, 10 * np.sqrt(n)))
    hubs = np.flatnonzero(lengths > hub_length)
    pivots, order = np.empty(n, np.uint32), np.empty(n, np.uint32)
    heads = np.full((2, n + 1), n, np.int32)
    count = _eliminate(
        off.indptr, hub_length, nodes, lists, *heads, pivots, most_entries, most_work
    )
    if count < 0:
        return None
    sizes = np.zeros(n, np.int32)
    _place(nodes, pivots[:count], order, sizes)
    if len(hubs):
        order[-len(hubs) :], sizes[-len(hubs)] = hubs, len(hubs)
    return order, sizes[sizes > 0]


@kernel(
    vector(int64), int64, int32[:, ::1], uint32[::1], int32[::1], int32[::1], uint32[::1],
    float64, float64,
)  # fmt: skip
def _eliminate(
    indptr: Any, hub_length: int, nodes: Any, lists: Any, by_degree: Any, by_key: Any, pivots: Any,
    most_entries: float, most_work: float,
) -> int:  # fmt: skip
    """A node's list holds its cliques and then its neighbours. Gives the pivots' number, or −1."""
    n, left, count, least, entries, work = len(nodes) - 1, 0, 0, 0, 0.0, 0.0
    used = indptr[n]
    for i in range(n):
        length = indptr[i + 1] - indptr[i]
        nodes[i, START], nodes[i, LENGTH], nodes[i, DEGREE] = indptr[i], length, length
        nodes[i, MARK] = nodes[i, PARENT] = nodes[i, FOLLOWER] = nodes[i, TWIN_MARK] = n
        nodes[i, LAST] = i
        if length <= hub_length:
            nodes[i, WEIGHT] = 1
            left += 1
            _link(nodes, by_degree, uint32(i))
    while left:
        while by_degree[least] == n:
            least += 1
        pivot, begin = uint32(by_degree[least]), used
        if used + left > len(lists):
            return -1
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
            return -1
    return count


@inlined
def _link(nodes: Any, by_degree: Any, node: int) -> None:
    degree = uint32(nodes[node, DEGREE])
    nodes[node, BEFORE], nodes[node, AFTER] = len(nodes) - 1, by_degree[degree]
    nodes[uint32(by_degree[degree]), BEFORE], by_degree[degree] = node, node


@inlined
def _unlink(nodes: Any, by_degree: Any, node: int) -> None:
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
    n, start, degree, key = len(nodes) - 1, int64(nodes[member, START]), 0, 0
    kept, middle = start, start + nodes[member, CLIQUES]
    for q in range(start, middle):
        clique = lists[uint32(q)]
        if nodes[clique, PARENT] == n:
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
    nodes[member, DEGREE], key = min(nodes[member, DEGREE], degree), key & 4095
    key = uint32(key if key <= n else key % n)
    nodes[member, KEY], nodes[member, AFTER], by_key[key] = key, by_key[key], member


@inlined
def _merge_twins(nodes: Any, lists: Any, by_key: Any, key: int) -> None:
    """Among the members whose lists have one checksum, merge those whose lists are equal."""
    n, node = len(nodes) - 1, uint32(by_key[key])
    by_key[key] = n
    while node != n and nodes[node, AFTER] != n:
        if nodes[node, WEIGHT]:
            start, length = nodes[node, START], nodes[node, LENGTH]
            for q in range(start, start + length):
                nodes[lists[uint32(q)], TWIN_MARK] = node
            other = uint32(nodes[node, AFTER])
            while other != n:
                same, q = nodes[other, WEIGHT] > 0 and nodes[other, LENGTH] == length, 0
                while same and q < length:
                    same = nodes[lists[uint32(nodes[other, START] + q)], TWIN_MARK] == node
                    q += 1
                if same:
                    nodes[node, WEIGHT] += nodes[other, WEIGHT]
                    _absorb(nodes, node, other)
                other = uint32(nodes[other, AFTER])
        node = uint32(nodes[node, AFTER])


@kernel(int32[:, ::1], vector(uint32), uint32[::1], int32[::1])
def _place(nodes: Any, pivots: Any, order: Any, sizes: Any) -> None:
    """Each subtree of cliques gets a run of the order, so that its work stays in the cache."""
    n = len(nodes) - 1
    for pivot in pivots:
        nodes[pivot, OUTSIDE] = nodes[pivot, SIZE]
    nodes[n, OUTSIDE] = 0
    for pivot in pivots:
        nodes[uint32(nodes[pivot, PARENT]), OUTSIDE] += nodes[pivot, OUTSIDE]
    nodes[n, START] = nodes[n, OUTSIDE]
    for k in range(len(pivots) - 1, -1, -1):
        node = pivots[k]
        parent = uint32(nodes[node, PARENT])
        place = nodes[node, START] = nodes[parent, START] - nodes[node, SIZE]
        nodes[parent, START] -= nodes[node, OUTSIDE]
        sizes[place] = nodes[node, SIZE]
        while node != n:
            order[place], node, place = node, uint32(nodes[node, FOLLOWER]), place + 1
