"""Cutting a graph into parts with few edges between them."""

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Csr, compiled


def partition(matrix: sp.csr_array, parts: int) -> Array:
    """Each node's part. Halve a breadth-first order by entries, and repeat in each half.

    Cutting one order into many runs would give thin slabs, whose boundaries do not shrink.
    """
    owners = np.zeros(matrix.shape[0], np.int64)
    if parts > 1 and len(owners) > 1:
        pattern = Csr(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), None)
        order = compiled("ordering").search(pattern)[0]
        work, few = np.cumsum(np.diff(matrix.indptr)[order] + 1), parts // 2
        halves = np.split(order, [np.searchsorted(work, work[-1] * few / parts, "right")])
        for nodes, first, count in zip(halves, (0, few), (few, parts - few)):
            owners[nodes] = first + (partition(matrix[nodes][:, nodes], count) if count > 1 else 0)
    return owners
