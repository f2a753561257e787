"""An approximate factor of a Laplacian (Kyng and Sachdeva, 2016; Gao, Kyng and Spielman, 2023).

Eliminating a node would join all its neighbours. A random tree on them, which is right on average,
stands in for those edges. So the factor stays about as sparse as the graph, whatever the graph.

For a node with pivot p, whose edges weigh w₁ ≤ … ≤ wₘ, the exact edges would weigh wᵢ·wⱼ / p. In
their place each neighbour i < m gets one edge of wᵢ·(wᵢ₊₁ + … + wₘ) / p, to a j > i that is drawn
in proportion to wⱼ.
"""

from typing import Any

import numpy as np
from numba import float64, int32, int64, uint32, uint64

from ..._backend.arrays import Array, Csr
from ..._backend.cpu.jit import inlined, kernel, vector
from ..._backend.cpu.ordering import invert
from .layout import Layout
from .substitution import Factor, Sweeps

NONE = 2**32 - 1
HEAD, DEGREE, ROUND, SLOT = range(4)  # the columns of the table of nodes
TO, NEXT = range(2)  # and of half edges, of which 2e and 2e + 1 make up edge e
_SEED = 0x9B05688C  # any fixed number, so that every call gives the same factor
SAMPLE = 1000  # nodes: enough to find the median degree roughly


def sparsified(off: Csr, unit: float, excess: Array, level: Array, visits: Array) -> Factor:
    """It takes the arguments of `Elimination.factorise`, and an order with neighbours near."""
    n, edges = len(level), len(off.data) // 2
    place = invert(visits)
    nodes, halves = np.zeros((n, 4), np.uint32), np.empty((2 * edges, 2), np.uint32)
    nodes[:, HEAD] = nodes[:, SLOT] = NONE
    weights = np.empty(edges)
    level = level[visits]
    graph = off.indptr, off.indices.view(np.uint32), off.data
    _link(*graph, -1 / unit, visits, place, level, nodes, halves, weights)

    pivots = excess[visits] * level
    order, starts = np.empty(n, np.uint32), np.zeros(n + 1, np.int64)
    # A first guess at the factor's size. The arrays grow when a round might not fit.
    rows, values = np.empty(3 * edges + 2 * n, np.uint32), np.empty(3 * edges + 2 * n)
    left = np.arange(n, dtype=np.uint32)
    done = rounds = 0
    star, sums = np.empty(n, np.uint32), np.empty((2, n + 1))
    while done < n:
        # Each round takes nodes of low degree, no two of them neighbours, in the order of memory.
        rounds += 1
        sample = nodes[left[:: 1 + len(left) // SAMPLE], DEGREE]
        middle = len(sample) // 2
        most = int(np.partition(sample, middle)[middle])
        if starts[done] + len(left) > len(rows):
            rows.resize(len(rows) * 5 // 4 + n, refcheck=False)
            values.resize(len(rows), refcheck=False)
        before = done
        state = nodes, halves, weights, pivots, level, star, *sums
        done = _round(left, most, rounds, *state, order, starts, rows, values, done)
        left = left[: len(left) - (done - before)]

    del nodes, halves, weights, state
    rows.resize(starts[-1], refcheck=False)
    values.resize(starts[-1], refcheck=False)
    layout = Layout(np.arange(n + 1), starts, starts, invert(order)[rows])
    return Factor(
        visits[order], Sweeps(layout, [[0, n]]), values, pivots[order] / level[order] ** 2
    )


@kernel(
    vector(int64), vector(uint32), vector(float64), float64, vector(uint32), vector(uint32),
    vector(float64), uint32[:, ::1], uint32[:, ::1], float64[::1],
)  # fmt: skip
def _link(
    indptr: Any, indices: Any, data: Any, gain: float, visits: Any, place: Any, level: Any,
    nodes: Any, halves: Any, weights: Any,
) -> None:  # fmt: skip
    """Each node gets a list of its half edges, in the units in which the null vector is 1."""
    half = uint64(0)
    for i in range(len(visits)):
        for p in range(uint64(indptr[visits[i]]), uint64(indptr[visits[i] + 1])):
            j = place[indices[p]]
            if j > i:
                weights[half >> uint64(1)] = gain * data[p] * level[i] * level[j]
                for own, other in (uint32(i), j), (j, uint32(i)):
                    halves[half, TO], halves[half, NEXT] = other, nodes[own, HEAD]
                    nodes[own, HEAD], half = half, half + uint64(1)
                    nodes[own, DEGREE] += 1


@kernel(
    uint32[::1], int64, int32, uint32[:, ::1], uint32[:, ::1], float64[::1], float64[::1],
    vector(float64), uint32[::1], float64[::1], float64[::1],
    uint32[::1], int64[::1], uint32[::1], float64[::1], int64,
)  # fmt: skip
def _round(
    left: Any, most: int, number: int, nodes: Any, halves: Any, weights: Any, pivots: Any,
    level: Any, star: Any, sizes: Any, rests: Any,
    order: Any, starts: Any, rows: Any, values: Any, done: int,
) -> int:  # fmt: skip
    """Eliminate nodes of degree up to `most`, and give how many are done in all.

    Until a node is eliminated, `pivots` holds its tie to the ground. `star`, `sizes` and `rests`
    are room for a node's half edges, their weights, and the sums of those from each one on.
    """
    kept, random = 0, uint64(_SEED) * uint64(number)
    for node in left:
        start, degree = starts[done], nodes[node, DEGREE]
        if (
            degree > most
            or nodes[node, ROUND] == number
            or start + min(degree, len(left)) >= len(rows)
        ):
            left[kept], kept = node, kept + 1
            continue
        count = _collect(node, nodes, halves, weights, star)
        _sort(star, sizes, count, weights)
        rests[count] = 0
        for a in range(count - 1, -1, -1):
            rests[a] = rests[a + 1] + sizes[a]
        ground, pivot = pivots[node], pivots[node] + rests[0]
        rows[start], values[start] = node, 0
        for a in range(count):
            half, share = star[a], sizes[a] / pivot
            other = halves[half, TO]
            nodes[other, SLOT], nodes[other, ROUND] = NONE, number
            rows[uint64(start + 1 + a)] = other
            values[uint64(start + 1 + a)] = sizes[a] / level[other] / level[node]
            pivots[other] += share * ground
            if count == 3:  # the three edges can hold the exact triangle
                b = (a + 1) % 3
                weights[half >> 1] = share * sizes[b]
            elif a == count - 1:
                weights[half >> 1] = 0
                nodes[other, DEGREE] -= 1
                break
            else:  # the edge now leads to a heavier neighbour, drawn by weight
                random = random * uint64(6364136223846793005) + uint64(1442695040888963407)
                b = _draw(rests, a + 1, count, (random >> uint64(11)) * 2.0**-53)
                weights[half >> 1] = share * rests[a + 1]
            end = halves[star[uint64(b)], TO]
            halves[half ^ 1, TO], halves[half, NEXT] = end, nodes[end, HEAD]
            nodes[end, HEAD] = half
            nodes[end, DEGREE] += 1
        pivots[node], order[done], starts[done + 1], done = pivot, node, start + 1 + count, done + 1
    return done


@inlined
def _draw(rests: Any, first: int, stop: int, uniform: float) -> int:
    """An edge from `first` on, in proportion to its weight, by bisecting the sums of the rest."""
    drawn, span = rests[first] * uniform, stop - first
    while span > 1:
        first += span // 2 if rests[uint64(first + span // 2)] > drawn else 0
        span -= span // 2
    return first


@inlined
def _collect(node: int, nodes: Any, halves: Any, weights: Any, star: Any) -> int:
    """List a node's edges, with parallel ones joined. A weight of 0 marks an edge that is gone."""
    count, half = 0, nodes[node, HEAD]
    while half != NONE:
        other, weight = halves[half, TO], weights[half >> 1]
        if weight > 0:
            if nodes[other, SLOT] == NONE:
                nodes[other, SLOT], star[uint64(count)], count = half >> 1, half, count + 1
            else:
                weights[nodes[other, SLOT]] += weight
                weights[half >> 1] = 0
                nodes[other, DEGREE] -= 1
        half = halves[half, NEXT]
    return count


@inlined
def _sort(star: Any, sizes: Any, count: int, weights: Any) -> None:
    """By weight, with Shell's method: most stars are tiny, and a few are huge."""
    for a in range(count):
        sizes[a] = weights[star[a] >> 1]
    gap = 1
    while gap < count // 9:
        gap = 3 * gap + 1
    while gap:
        for a in range(gap, count):
            half, size, b = star[uint64(a)], sizes[uint64(a)], a
            while b >= gap and sizes[uint64(b - gap)] > size:
                star[uint64(b)], sizes[uint64(b)] = star[uint64(b - gap)], sizes[uint64(b - gap)]
                b -= gap
            star[uint64(b)], sizes[uint64(b)] = half, size
        gap //= 3
