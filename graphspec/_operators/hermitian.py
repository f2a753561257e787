"""Complex Hermitian operators, as real symmetric matrices with two rows for each node."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import cosdg, sindg

from .._backend import HOST, Array, as_scipy, choose_backend, from_gpu
from .._errors import one_of, real
from .._types import GraphLike
from .adjacency import read_symmetric, read_weights, square
from .balance import balance
from .core import Operator
from .laplacians import Signs, laplacian_of

SAME = 1e-12  # two directions' weights that are this near differ only by rounding


def magnetic_laplacian(
    A: GraphLike, q: float = 0.25, kind: str = "combinatorial", *, device: str | None = None
) -> Operator:
    """The Laplacian of a directed graph, in which each edge's direction is a complex phase.

    It is D − W∘exp(2πiq·sign(A − Aᵀ)), where W = (A + Aᵀ)/2 and D holds its degrees. It is
    Hermitian, so its eigenvalues are real. Its eigenvectors and filtered signals are complex.

    Parameters
    ----------
    A : sparse or dense array, shape (n, n)
        A[i, j] is the non-negative weight of the edge from i to j.
    q : float
        The share of a whole turn by which an edge rotates a signal. With 0, directions are ignored.
    kind : {"combinatorial", "normalized"}
        The second is the first with D^-1/2 on both sides.
    device : {"cpu", "cuda"}, optional
        Where to compute. The default is where `A` lives.

    Returns
    -------
    Operator, shape (n, n)
        The complex Laplacian.

    References
    ----------
    Fanuel, Alaíz and Suykens (2017). Magnetic eigenmaps for community detection in directed
    networks. Physical Review E 95, 022302.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.magnetic_laplacian([[0, 2], [0, 0]]).tocsr().toarray().imag
    array([[ 0., -1.],
           [ 1.,  0.]])
    """
    one_of("kind", kind, ("combinatorial", "normalized"))
    q = real("q", q, -1, 1)
    backend = choose_backend(device, A)
    arcs = as_scipy(read_weights(HOST, square(from_gpu(A))))
    loops, edges = read_symmetric(HOST, arcs, "mean")
    rows = HOST.rows(edges)
    # (A − Aᵀ)/2 = A − W on each edge, whose sign is the edge's direction.
    skew = arcs[rows, edges.indices] - edges.data if len(rows) else edges.data
    steps = np.sign(skew) * (np.abs(skew) > SAME * edges.data)

    # Rotating each balanced component makes its weights real, so that its null space is plain.
    angles, balanced = balance(edges, steps, q)
    entries = edges._replace(data=edges.data * _turn(np.where(balanced[rows], 0, q * steps)))
    with backend.active():
        upload = backend.xp.asarray
        loops = upload(loops.repeat(2))
        signs = Signs(
            strength=upload(HOST.row_sums(edges).repeat(2)),
            null=upload(balanced.repeat(2)).astype(float),
            is_real=False,
        )
        real_edges = backend.read(_embedded(as_scipy(entries)))
        L = laplacian_of(kind, backend, loops, real_edges, signs=signs)
        coordinates = L.coordinates._replace(phases=upload(_turn(angles)))
        return Operator(f"magnetic {kind}", L.matrix, L.facts, coordinates)


def _turn(turns: Array) -> Array:
    """exp(2πi · turns)."""
    return cosdg(360 * turns) + 1j * sindg(360 * turns)  # exact at quarter turns


def as_real(matrix: Any, symmetrize: str | None) -> sp.csr_array:
    """The real matrix for a user's complex one, once that is checked."""
    one_of("symmetrize (for a complex matrix)", symmetrize, (None, "mean", "sum"))
    matrix = from_gpu(matrix)
    real_part = as_scipy(read_weights(HOST, matrix.real, signed=True))
    imaginary_part = as_scipy(read_weights(HOST, matrix.imag, signed=True))
    M = real_part + 1j * imaginary_part
    hermitian = M / 2 + M.conj().T / 2
    if not symmetrize:
        rounding = max(64 * np.finfo(matrix.dtype).eps, 1e-10)
        misses = abs(M - hermitian).tocoo()
        sizes = abs(M).sum(axis=1)
        wrong = misses.data > rounding * np.maximum(sizes[misses.row], sizes[misses.col])
        if wrong.any():
            i, j = misses.row[wrong.argmax()], misses.col[wrong.argmax()]
            raise ValueError(
                f"the matrix is not Hermitian: entry ({i}, {j}) is {M[i, j]} but ({j}, {i}) is "
                f"{M[j, i]}. Pass symmetrize='mean' to average it with its conjugate transpose"
            )
    factor = 2 if symmetrize == "sum" else 1
    return _embedded(hermitian * factor)


def _embedded(M: sp.csr_array) -> sp.csr_array:
    """Each entry a + ib becomes the block [[a, −b], [b, a]]."""
    return sp.csr_array(sp.kron(M.real, np.eye(2)) + sp.kron(M.imag, [[0, -1.0], [1, 0]]))
