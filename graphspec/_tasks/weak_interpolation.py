"""Interpolation across ties so weak that no residual can prove anything."""

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import dijkstra

from .._backend import Array, Floats, compiled, from_gpu
from .._operators.core import Operator
from .._operators.differences import EPS
from .._solvers.factors import may_factorise

LOST = 1e-15  # of a node's degree: a weaker edge is lost in its rounding
LAST_RESORT = 5  # times the usual size for a factor, since the call would otherwise raise


def is_stranded(L: Operator, known: Array, defined: Array) -> bool:
    """Whether some nodes reach known ones only by lost edges. Iterating is slow to show it."""
    matrix = L.matrix
    if L.comm.is_distributed or not L.facts.is_laplacian or not matrix.longest_row:
        return False
    if float(matrix.off.data.max()) < -LOST * matrix.largest_entry:
        return False
    W = _weights(L)[0]
    towards = (sp.diags_array(1 / np.maximum(W.sum(axis=1), 1e-300)) @ W > LOST).T
    hops = (dijkstra(towards, indices=np.flatnonzero(given), min_only=True) for given in known.T)
    return any(np.isinf(found[reached]).any() for found, reached in zip(hops, defined.T))


def _weights(L: Operator) -> tuple[sp.csr_array, Floats]:
    """W and the null vector, in whose units every Laplacian is its largest entry times D − W."""
    null = np.sqrt(from_gpu(L.facts.null_weights / L.facts.null_weights.max()))
    M, scaling = L.matrix.to_scipy() / L.matrix.largest_entry, sp.diags_array(null)
    return sp.csr_array(scaling @ (sp.diags_array(M.diagonal()) - M) @ scaling), null


def by_elimination(
    L: Operator, x: Floats, known: Array, defined: Array, tau: float, tol: float
) -> Floats | None:
    """For one mask, or one for each column. None if there is no factor, or `tol` is too small."""
    if not (L.facts.is_laplacian and may_factorise(L.matrix, LAST_RESORT)):
        return None
    (W, null), unit = _weights(L), L.matrix.largest_entry
    sizes = np.abs(x).max(axis=0)
    u = L.coordinates.into(x / np.where(sizes > 0, sizes, 1), float) / null[:, None]
    y, columns = np.where(defined, x, np.nan), np.array_split(np.arange(len(sizes)), known.shape[1])

    for given, reached, part in zip(known.T, defined.T, columns):
        if not (free := reached if tau else reached & ~given).any():
            continue
        ties = sp.diags_array(null**2 / (tau * unit), format="csr")[free] if tau else W[free]
        factor = compiled("elimination").eliminate(
            W[free][:, free], ties @ given.astype(float), L.matrix.policy.most_fill
        )
        if not factor:
            return None
        # Rounding is in proportion to the result for the magnitudes, in which nothing cancels.
        both = np.zeros((len(x), 2 * len(part)))
        factor.solve(
            solved := np.ascontiguousarray(ties @ np.hstack([u[:, part], abs(u[:, part])]))
        )
        both[free] = solved
        values, magnitudes = np.hsplit(L.coordinates.out_of(both * null[:, None]), 2)
        if not (len(x) + 8) * EPS * magnitudes.max() <= tol:
            return None
        y[np.ix_(free, part)] = values[free] * sizes[part]
    return y
