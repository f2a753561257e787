"""A solve with an exact factor as a few dozen sparse products, which is what a GPU needs.

Substitution is a chain as long as the elimination tree is high. So the nodes are put in *bands* by
their height in that tree: 0, then 1 to 2, then 3 to 6, and so on. Each band's own triangle is
inverted beforehand (Alvarado, Pothen and Schreiber, 1993). That ties a node only to its ancestors
in its band, and takes no subtraction if no edge repels.

For the factor of substitution.py, let G be the inverse of I − W P⁻¹ within each band B. Then

    forwards:   y_B = P⁻¹ G (b_B + W y),       over the lower bands
    backwards:  x_B = Gᵀ (y_B + P⁻¹ Wᵀ x),     over the higher ones.
"""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp
from numba import float64, int32, int64, uint8

from ..._backend import Array, Backend, Engine
from ..._backend.cpu.jit import kernel, vector
from ..._backend.reading import from_scipy
from .layout import LAYOUT_TYPES, Layout
from .substitution import Factor

PRODUCTS_FOR_A_BAND = 4


class Bands:
    """Their size is known at once, and may be huge: a path's tree is one long chain."""

    def __init__(self, factor: Factor) -> None:
        self._factor, n = factor, len(factor.order)
        self._layout: Layout = factor.sweeps.layout
        self._parents, self._bands = np.empty(n, np.int64), np.empty(n, np.uint8)
        self._lengths, self._reaches = np.empty(n, np.int64), np.empty(n, np.int64)
        _measure(*self._layout, self._parents, self._bands, self._lengths, self._reaches)
        self.products = PRODUCTS_FOR_A_BAND * (1 + int(self._bands.max()))
        self.entries = int(self._lengths.sum() + self._reaches.sum())

    def on(self, backend: Backend, engine: Engine, nodes: Array) -> "BandedFactor":
        """For that engine's blocks. `nodes` holds the caller's node for each column."""
        factor, n = self._factor, len(self._bands)
        order = np.argsort(self._bands, kind="stable")
        position = np.empty(n, np.int32)
        position[order] = np.arange(n)

        # Gᵀ and the rest of Wᵀ have a row for each column of the factor, in the bands' order.
        transposes = []
        for counts in self._lengths, self._reaches:
            indptr = np.append(0, np.cumsum(counts[order]))
            transposes.append((np.zeros(indptr[-1]), np.empty(indptr[-1], np.int32), indptr))
        arrays = *self._layout, factor.values, factor.inverses, self._parents, self._bands, position
        _fill(*arrays, *transposes[0], *transposes[1])
        inverse, later = (sp.csr_array(parts, shape=(n, n)) for parts in transposes)

        shares = factor.inverses[order]
        matrices = later.T.tocsr(), _scaled(inverse.T.tocsr(), shares), _scaled(later, shares)
        cuts = [0, *np.cumsum(np.bincount(self._bands)).tolist()]
        products = [backend.row_products(from_scipy(M), cuts) for M in (*matrices, inverse)]
        return BandedFactor(factor, self.entries, engine, nodes[order], cuts, products)


def _scaled(matrix: sp.csr_array, rows: Array) -> sp.csr_array:
    matrix.data *= np.repeat(rows, np.diff(matrix.indptr))
    return matrix


class BandedFactor:
    def __init__(
        self,
        factor: Factor,
        entries: int,
        engine: Engine,
        nodes: Array,
        cuts: list[int],
        products: list[Any],
    ) -> None:
        """`nodes` is the caller's node at each row of the bands."""
        self.pivots, self.negatives, self.entries = factor.pivots, factor.negatives, entries
        self._engine = engine
        self._bands = [slice(*ends) for ends in pairwise(cuts)]
        self._products = products
        rows = engine.xp.asarray(nodes.astype(np.int32))
        self._rows = rows if engine.position is None else engine.position[rows]
        places = engine.xp.asarray(np.argsort(nodes).astype(np.int32))
        self._places = places if engine.order is None else places[engine.order]

    def solve(self, right: Array, out: Array, gain: float = 1.0) -> None:
        engine = self._engine
        y, sums = engine.empty(right.shape, float), engine.empty(right.shape, float)
        lower, own, higher, own_transposed = (each(y) for each in self._products)
        bands = [(k, y[rows], sums[rows]) for k, rows in enumerate(self._bands)]
        engine.take(right, self._rows, sums)
        for k, y_band, sums_band in bands:
            lower(k, sums_band, y, sums_band, gain)
            own(k, y_band, sums, None, 0.0)
        for k, y_band, sums_band in reversed(bands):
            higher(k, sums_band, y, y_band, 1.0)
            own_transposed(k, y_band, sums, None, 0.0)
        engine.take(y, self._places, out)


@kernel(*LAYOUT_TYPES, int64[::1], uint8[::1], int64[::1], int64[::1])
def _measure(
    firsts: Any, starts: Any, offsets: Any, rows: Any,
    parents: Any, bands: Any, lengths: Any, reaches: Any,
) -> None:  # fmt: skip
    """For each column: its path's length within its band, and its entries in higher bands."""
    heights = lengths
    for k in range(len(heights)):
        heights[k] = 0
    for panel in range(len(firsts) - 1):
        for k in range(firsts[panel], firsts[panel + 1]):
            below = starts[panel] + k - firsts[panel] + 1
            parents[k] = int64(rows[below]) if below < starts[panel + 1] else -1
            if parents[k] >= 0:
                heights[parents[k]] = max(heights[parents[k]], heights[k] + 1)
            bands[k] = 0
            while (heights[k] + 1) >> (bands[k] + 1):
                bands[k] += 1
    for panel in range(len(firsts) - 2, -1, -1):
        for k in range(firsts[panel + 1] - 1, firsts[panel] - 1, -1):
            has_more = parents[k] >= 0 and bands[parents[k]] == bands[k]
            lengths[k] = 1 + lengths[parents[k]] if has_more else 1
            q = starts[panel] + k - firsts[panel] + 1
            while q < starts[panel + 1] and bands[rows[q]] == bands[k]:
                q += 1
            reaches[k] = starts[panel + 1] - q


@kernel(
    *LAYOUT_TYPES, vector(float64), vector(float64), vector(int64), vector(uint8), vector(int32),
    *[float64[::1], int32[::1], vector(int64)] * 2,
)  # fmt: skip
def _fill(
    firsts: Any, starts: Any, offsets: Any, rows: Any, values: Any, inverses: Any,
    parents: Any, bands: Any, position: Any,
    G: Any, G_indices: Any, G_indptr: Any, W: Any, W_indices: Any, W_indptr: Any,
) -> None:  # fmt: skip
    """Column k of G is eₖ + Σᵢ (Wᵢₖ / Pₖ) Gᵢ. An ancestor's path is the end of k's own."""
    for panel in range(len(firsts) - 2, -1, -1):
        first, width = firsts[panel], firsts[panel + 1] - firsts[panel]
        for k in range(first + width - 1, first - 1, -1):
            begin, end, node = G_indptr[position[k]], G_indptr[position[k] + 1], k
            for p in range(begin, end):
                G_indices[p], node = position[node], parents[node]
            G[begin], free = 1, W_indptr[position[k]]
            for i in range(k - first + 1, starts[panel + 1] - starts[panel]):
                row, weight = (
                    rows[starts[panel] + i],
                    values[offsets[panel] + i * width + k - first],
                )
                if bands[row] != bands[k]:
                    W[free], W_indices[free], free = weight, position[row], free + 1
                    continue
                theirs = G[G_indptr[position[row]] : G_indptr[position[row] + 1]]
                ours, share = G[end - len(theirs) : end], weight * inverses[k]
                for p in range(len(theirs)):
                    ours[p] += share * theirs[p]
