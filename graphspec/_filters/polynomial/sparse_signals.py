"""Applying a polynomial to a sparse signal, only where it can reach.

A polynomial of degree K sees only the K-hop ball around a column's entries. The balls are laid side
by side as one graph, on which all the columns are one dense signal.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp

from ..._backend import Array, Csr, Floats, Matrix, from_gpu
from ..._backend.threads import loading_kernels
from ..._operators.linear_map import LinearMap
from ..._operators.signals import Space
from ..series import Interval
from .recurrence import apply_series

LEAST_GROWTH = 10  # a ball of many hops holds at least so many nodes for each entry at its centre


def on_balls(
    matrix: Matrix, interval: Interval, view: LinearMap, x: sp.csc_array
) -> Iterator[list[sp.csc_array]]:
    """As `LinearMap._sparse_pieces`. It stops once the balls are a large share of the graph."""
    policy, degree = matrix.policy, view._table.shape[1] - 1
    if matrix.entries * x.shape[1] * degree < policy.long_job / 10:  # not worth the kernels
        return
    if x.nnz * min(degree + 1, LEAST_GROWTH) > policy.ball_share * matrix.n * x.shape[1]:
        return
    with loading_kernels():
        from .balls import balls
    off = Csr(*map(from_gpu, matrix.off))
    starts, centres = x.indptr.astype(np.int64), x.indices.astype(np.int64)
    done = 0
    while done < x.shape[1]:
        bounds, nodes, union = balls(off, starts[done:], centres, degree, policy.ball_budget)
        taken = len(bounds) - 1
        # Each ball begins with its column's own entries.
        own = starts[done : done + taken + 1]
        places = np.arange(own[0], own[-1]) + np.repeat(bounds[:-1] - own[:-1], np.diff(own))
        signal = np.zeros(len(nodes), x.dtype)
        signal[places] = x.data[own[0] : own[-1]]

        bands = _OnUnion(matrix, interval, view, nodes, union) @ signal
        pieces = [
            sp.csc_array((band, nodes, bounds), (matrix.n, taken), copy=True)
            for band in bands.reshape(len(view._table), -1)
        ]
        for piece in pieces:
            piece.eliminate_zeros()
        yield pieces
        done += taken
        if len(nodes) > policy.ball_share * matrix.n * taken:
            return


class _OnUnion(LinearMap):
    """The same map, on the graph that the balls make."""

    def __init__(
        self, whole: Matrix, interval: Interval, view: LinearMap, nodes: Array, off: Csr
    ) -> None:
        backend = whole.backend
        with backend.active():
            nodes, off = backend.xp.asarray(nodes), Csr(*map(backend.xp.asarray, off))
            self._matrix = backend.matrix(whole.diagonal[nodes], off)
            self._matrix.work_so_far = -math.inf  # it is used once, so no node order can pay
            space = Space.of(self._matrix, view._space.coordinates.map(lambda part: part[nodes]))
        self._interval = interval
        super().__init__(
            space, view._table, view._is_bank, view._single, view._backward, view._ceilings
        )

    def _on_blocks(self, table: Floats, columns: Array, dtype: Any, backward: bool) -> Array:
        return apply_series(self._matrix, self._interval, table, columns, dtype, backward)
