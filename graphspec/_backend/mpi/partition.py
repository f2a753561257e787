"""Cutting a graph into parts with few edges between them."""

import numpy as np
import scipy.sparse as sp

from ..._errors import optional_import
from ..arrays import Array

FEWEST_NODES = 32  # for each part: METIS complains aloud when it cannot fill them all


def partition(edges: sp.csr_array, parts: int) -> Array:
    """Each node's part, by METIS, with about as many entries in each. The diagonal is empty."""
    n = edges.shape[0]
    if parts == 1 or n < FEWEST_NODES * parts:
        return np.arange(n) * parts // n
    pymetis = optional_import("pymetis", "mpi")
    starts, neighbours = edges.indptr.astype(np.int64), edges.indices.astype(np.int64)
    graph = pymetis.CSRAdjacency(starts, neighbours)
    return np.asarray(pymetis.part_graph(parts, graph, vweights=np.diff(starts) + 1)[1], np.int64)
