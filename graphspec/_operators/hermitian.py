"""Complex Hermitian operators, as real symmetric matrices with two rows for each node."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.special import cosdg, sindg

from .._backend import HOST, Array, Csr, as_scipy, choose_backend, from_gpu, threads
from .._backend.reading import from_scipy
from .._backend.seam import largest_entry
from .._errors import one_of, real
from .._types import GraphLike
from .adjacency import read_weights, require_moderate, split_diagonal, square
from .balance import balance
from .core import Operator
from .laplacians import Signs, laplacian_of
from .matching import names_of

SAME = 1e-12  # two directions' weights that are this near differ only by rounding
BLOCK_BYTES = 32  # of the four real numbers for a complex one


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
    loops, edges, steps = _weights_and_directions(A)

    # Rotating each balanced component makes its weights real, so that its null space is plain.
    angles, balanced = balance(edges, steps, q)
    steps[balanced.repeat(np.diff(edges.indptr))] = 0
    rotations = _turn(q * np.array([0, 1, -1]))  # the step −1 takes the last
    entries = rotations.take(steps)
    entries *= edges.data
    real_edges = _embedded(edges._replace(data=entries))
    phases = np.ones(len(angles), complex)
    phases[balanced] = _turn(angles[balanced])
    signs = Signs(HOST.row_sums(edges).repeat(2), balanced.repeat(2).astype(float), is_real=False)
    L = laplacian_of(kind, backend.host, loops.repeat(2), real_edges, signs=signs)
    coordinates = L.coordinates._replace(phases=phases)
    L = Operator(f"magnetic {kind}", L.matrix, L.facts, coordinates)
    return L.moved_to(backend).named(names_of(A))


def _weights_and_directions(A: GraphLike) -> tuple[Array, Csr, Array]:
    """The diagonal and the rest of (A + Aᵀ)/2, and the sign of A − Aᵀ at each of those edges."""
    arcs = read_weights(HOST, square(from_gpu(A)))
    half_loops, halves = split_diagonal(HOST, arcs._replace(data=arcs.data / 2))
    halves, backward = HOST.with_mirror(halves)
    forward = halves.data
    loops, edges = 2 * half_loops, halves._replace(data=forward + backward)
    require_moderate(largest_entry(HOST, HOST.comm, loops, edges))
    skew = forward - backward
    rounding = SAME * edges.data
    return loops, edges, (skew > rounding).view(np.int8) - (skew < -rounding).view(np.int8)


def _turn(turns: Array) -> Array:
    """exp(2πi · turns)."""
    return cosdg(360 * turns) + 1j * sindg(360 * turns)  # exact at quarter turns


def read_hermitian(matrix: Any, symmetrize: str | None) -> tuple[Array, Csr]:
    """The diagonal and the rest of the real matrix for a user's complex one, on the host."""
    one_of("symmetrize (for a complex matrix)", symmetrize, (None, "mean", "sum"))
    matrix = from_gpu(matrix)
    real_part = as_scipy(read_weights(HOST, matrix.real, signed=True))
    imaginary_part = as_scipy(read_weights(HOST, matrix.imag, signed=True))
    halves = (real_part + 1j * imaginary_part) * 0.5
    adjoint = halves.T.tocsr().conj(copy=False)
    if not symmetrize:
        _require_hermitian(halves, adjoint, matrix.dtype)
    hermitian = halves + adjoint
    if symmetrize == "sum":
        hermitian *= 2
    diagonal, off = split_diagonal(HOST, from_scipy(hermitian))
    diagonal, off = diagonal.real.repeat(2), _embedded(off)
    require_moderate(largest_entry(HOST, HOST.comm, diagonal, off))
    return diagonal, off


def _require_hermitian(halves: sp.csr_array, adjoint: sp.csr_array, dtype: Any) -> None:
    """`halves` is M/2, which may differ from its `adjoint` by rounding in the user's dtype."""
    misses = abs(halves - adjoint).tocoo()
    if not misses.nnz:
        return
    M = 2 * halves
    rounding = max(64 * np.finfo(dtype).eps, 1e-10)
    sizes = abs(M).sum(axis=1)
    wrong = misses.data > rounding * np.maximum(sizes[misses.row], sizes[misses.col])
    if wrong.any():
        i, j = misses.row[wrong.argmax()], misses.col[wrong.argmax()]
        raise ValueError(
            f"the matrix is not Hermitian: entry ({i}, {j}) is {M[i, j]} but ({j}, {i}) is "
            f"{M[j, i]}. Pass symmetrize='mean' to average it with its conjugate transpose"
        )


def _embedded(M: Csr) -> Csr:
    """Each entry a + ib becomes the block [[a, −b], [b, a]], without its zeros.

    So a part that is not 0 gives one entry to each of its node's two rows. That is done for a run
    of nodes at a time, whose temporary arrays stay in the cache.
    """
    n = len(M.indptr) - 1
    is_whole = (M.data.real != 0) & (M.data.imag != 0)
    parts = np.add(M.data != 0, is_whole, dtype=np.int8)
    lengths = HOST.row_sums(M._replace(data=parts)).astype(np.int64)
    indptr = np.append(0, lengths.repeat(2).cumsum())
    whole = Csr(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1]))

    def fill(start: int, stop: int) -> None:
        entries = slice(M.indptr[start], M.indptr[stop])
        numbers = M.data[entries].view(np.float64)  # a, b, a, b, …
        kept = (numbers != 0).nonzero()[0]
        values, entry = numbers.take(kept), kept >> 1
        is_imaginary = (kept & 1).astype(np.int32)
        signs = 1 - 2 * is_imaginary
        columns = 2 * M.indices[entries].take(entry) + is_imaginary

        own = lengths[start:stop]
        upper = np.arange(len(kept)) + (indptr[2 * start] + own.cumsum() - own).repeat(own)
        whole.indices[upper], whole.data[upper] = columns, signs * values
        # In the lower row b comes before a.
        lower = upper + own.repeat(own) + signs * is_whole[entries].take(entry)
        whole.indices[lower], whole.data[lower] = columns ^ 1, values

    threads.for_chunks(fill, n, BLOCK_BYTES * (1 + len(M.data) // n))
    return whole
