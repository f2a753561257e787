"""Filtering a sparse signal, with work only where it can reach."""

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Csr
from .._backend.host import LONG_JOB, compiled
from .._operators.core import Operator

if TYPE_CHECKING:
    from .chebyshev import ChebyshevFilter

BUDGET = 1 << 21  # the nodes and entries filtered at once
DENSE_SHARE = 0.125  # of the nodes: for a wider reach, dense blocks are faster


def local_pieces(H: "ChebyshevFilter", x: sp.csc_array, apply: Any) -> Iterator[list[sp.csc_array]]:
    """Each band of the result, for a run of columns at a time, while that is the quicker way.

    A polynomial of degree K sees only the K-hop ball around a column's entries. The balls are laid
    side by side as one graph, on which all the columns are a single dense signal.
    """
    L, done = H._operator, 0
    matrix, backend = L._matrix, L._matrix.backend
    if matrix.entries * x.shape[1] * H.degree < LONG_JOB / 10:
        return
    off = [backend.to_host(part) for part in matrix.off]
    starts, seeds = x.indptr.astype(np.int64), x.indices.astype(np.int64)
    while done < x.shape[1]:
        bounds, nodes, *union = compiled("balls").balls(
            *off, starts[done:], seeds, H.degree, BUDGET
        )
        taken = len(bounds) - 1
        if len(nodes) == 0:
            bands = np.zeros(
                (len(H._table), 0), np.result_type(x.dtype, 1j if H._table.dtype.kind == "c" else 1)
            )
        else:
            own, signal = starts[done : done + taken + 1], np.zeros(len(nodes), x.dtype)
            places = np.arange(own[0], own[-1]) + np.repeat(bounds[:-1] - own[:-1], np.diff(own))
            signal[places] = x.data[own[0] : own[-1]]
            local = copy.copy(H)
            local._operator, local._nodes = _restricted(L, nodes, Csr(*union)), len(nodes)
            bands = apply(local, signal).reshape(-1, len(nodes))
        yield [sp.csc_array((band, nodes, bounds), shape=(matrix.n, taken)) for band in bands]
        done += taken
        if len(nodes) > DENSE_SHARE * matrix.n * taken:
            return


def _restricted(L: Operator, nodes: Array, off: Csr) -> Operator:
    backend = L._matrix.backend
    with backend.active():
        nodes = backend.xp.asarray(nodes)
        matrix = backend.matrix(L._matrix.diagonal[nodes], Csr(*map(backend.xp.asarray, off)))
        matrix.single_use = True
        scaling = L._scaling and L._scaling._replace(factors=L._scaling.factors[nodes])
        return Operator(matrix, "general", (None, None), scaling=scaling)
