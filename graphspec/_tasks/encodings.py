"""The low eigenvectors of each graph in a batch."""

from typing import Any

import numpy as np

from .._backend import HOST, Array, Floats
from .._errors import integer
from .._operators import laplacian, operator
from .._spectrum import eigenbasis
from .._spectrum.pieces import Components


def positional_encodings(A: Any, graphs: Array, k: int) -> Floats:
    """`graphs` gives each node's graph, or is None for one graph."""
    L = laplacian(A, "normalized", device="cpu")
    k = integer("k", k, 1)
    n = L.shape[0]
    off = L.matrix.off
    if graphs is None:
        graphs = np.zeros(n, int)
    if graphs.shape != (n,):
        raise ValueError(f"batch must give a graph for each of the {n} nodes, not {graphs.shape}")
    labels, sizes = np.unique(graphs, return_inverse=True, return_counts=True)[1:]
    if (labels[HOST.rows(off)] != labels[off.indices]).any():
        raise ValueError("an edge joins two graphs of the batch; check the batch vector")
    blocks = Components(L, labels)
    encodings = np.zeros((n, k))
    for rows in blocks.batches(sizes > 1):
        size = rows.shape[1]
        count = min(k + 1, size)
        if size <= L.matrix.policy.dense_nodes:
            vectors = np.linalg.eigh(blocks.dense(rows, np.zeros(rows.shape)))[1][:, :, 1:count]
        else:
            whole = L.tocsr()
            parts = (operator(whole[own][:, own], (0, 2)) for own in rows)
            vectors = np.stack([eigenbasis(part, count).vectors[:, 1:] for part in parts])
        # The first of the nearly largest entries is made positive, so rounding breaks no tie.
        large = np.abs(vectors) >= 0.999 * np.abs(vectors).max(axis=1, keepdims=True)
        signs = np.sign(np.take_along_axis(vectors, large.argmax(axis=1)[:, None], axis=1))
        encodings[rows, : count - 1] = vectors * signs
    return encodings
