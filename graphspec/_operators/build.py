"""Operators from adjacencies and from other symmetric matrices."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .._backend import HOST, Array, Backend, Csr, choose_backend, on_gpu
from .._errors import one_of, real
from .._solvers.differences import EPS
from .._solvers.facts import Ends, Facts
from .._types import GraphLike, MatrixLike
from .adjacency import read_symmetric, square
from .core import Operator
from .foreign import learned_weights, own_kind
from .hermitian import read_hermitian
from .laplacians import laplacian_of, read_mass, signs_of, with_mass
from .learned import Learned, entries_of, outside_compiled_code
from .matching import Matcher, names_of
from .named import receive
from .row_sums import sum_to_zero

KINDS = "combinatorial", "normalized", "random_walk"
Builder = Callable[[Backend, Array, Csr], Operator]  # from a matrix's diagonal and other entries


def build(
    builder: Builder, A: Any, symmetrize: str | None, device: Any, signed: bool = False
) -> Operator:
    """Run a builder on a user's matrix. A new kind of operator needs only a builder."""
    backend = choose_backend(device, A)
    if on_gpu(A):
        with backend.active():
            return builder(backend, *read_symmetric(backend, A, symmetrize, signed))
    host = backend.host
    L = builder(host, *read_symmetric(host, A, symmetrize, signed))
    return L.moved_to(backend).named(names_of(A))


@outside_compiled_code
def laplacian(
    A: GraphLike,
    kind: str | None = None,
    *,
    mass: MatrixLike | None = None,
    signed: bool = False,
    symmetrize: str | None = None,
    device: str | None = None,
) -> Operator:
    """The Laplacian of a graph.

    Parameters
    ----------
    A : sparse or dense array, shape (n, n)
        The adjacency matrix, whose entries are the edges' non-negative weights. It is copied, never
        changed. A NetworkX or PyGSP graph, or a PyTorch Geometric ``Data``, serves wherever an
        adjacency does.
    kind : {"combinatorial", "normalized", "random_walk"}, optional
        D − A, I − D^-1/2 A D^-1/2, or I − D⁻¹A, where D holds the degrees: each node's sum of
        weights. An isolated node's row is zero in each. A self-loop counts in the degree.
        The default is the first, or a PyGSP graph's own ``lap_type``.
    mass : array, shape (n,), optional
        Positive weights M of the nodes, for the operator M⁻¹(D − A). With the degrees as masses,
        that is the random-walk Laplacian.
    signed : bool
        Allow negative weights. Each degree is then the sum of the weights' magnitudes.
    symmetrize : {"max", "mean", "sum"}, optional
        How to combine A[i, j] with A[j, i]. Without it, a directed graph is an error.
    device : {"cpu", "cuda"}, optional
        Where to compute. The default is where `A` lives.

    Returns
    -------
    Operator, shape (n, n)
        The Laplacian, for `apply_filter`, `eigenbasis` and the rest.

    References
    ----------
    Kunegis, Schmidt, Lommatzsch, Lerner, De Luca and Albayrak (2010). Spectral analysis of signed
    graphs for clustering, prediction and visualization. SDM, 559–570.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.laplacian([[0, 2], [2, 0]]).tocsr().toarray()
    array([[ 2., -2.],
           [-2.,  2.]])
    """
    chosen = kind if kind is not None else own_kind(A)
    one_of("kind", chosen, KINDS)
    if mass is not None and chosen != "combinatorial":
        raise ValueError(
            f"the kind {chosen!r} has the degrees as its masses; leave out kind or mass"
        )

    def builder(backend: Backend, loops: Array, edges: Csr) -> Operator:
        signs = signs_of(backend, loops, edges) if signed else None
        masses = None
        if mass is not None:
            is_empty = (edges.indptr[1:] == edges.indptr[:-1]) & (loops >= 0)
            masses = read_mass(backend, _in_order(A, mass, len(loops)), is_empty)
        return laplacian_of(chosen, backend, loops, edges, masses, signs)

    weights = learned_weights(A)
    if weights is None:
        return build(builder, A, symmetrize, device, signed)
    L = build(builder, weights.detach(), symmetrize, device, signed)
    values = entries_of(weights.detach()).values().clone()
    masses = None if mass is None else read_mass(HOST, mass, np.ones(L.shape[0], bool))
    return L.learning(Learned(weights, values, chosen, symmetrize, signed, masses))


def propagator(
    A: GraphLike,
    kind: str = "renormalization",
    *,
    symmetrize: str | None = None,
    device: str | None = None,
) -> Operator:
    """Kipf and Welling's D̃^-1/2 (A + I) D̃^-1/2, where D̃ holds the degrees of A + I.

    Parameters
    ----------
    A : sparse or dense array, shape (n, n)
        The graph's adjacency matrix: entry (i, j) is the weight of the edge between i and j.
    kind : {"renormalization", "first_order_term", "single_parameter"}
        The default is the matrix above. The other two are their S = D^-1/2 A D^-1/2, and I + S.
    symmetrize, device : optional
        How to combine the two directions of an edge, and where to compute, as in `laplacian`.

    Returns
    -------
    Operator, shape (n, n)
        The matrix that `nn.GraphConv` multiplies by.

    References
    ----------
    Kipf and Welling (2017). Semi-supervised classification with graph convolutional networks.
    arXiv:1609.02907.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.propagator(gs.graphs.path(2)).tocsr().toarray().round(6)
    array([[0.5, 0.5],
           [0.5, 0.5]])
    """
    one_of("kind", kind, ("renormalization", "first_order_term", "single_parameter"))

    def builder(backend: Backend, loops: Array, edges: Csr) -> Operator:
        if kind == "renormalization":
            loops += 1
        degree = backend.row_sums(edges) + loops
        degree = backend.xp.where(degree > 0, degree, 1.0)
        off = backend.divided(edges, backend.xp.sqrt(degree))
        shift = 1.0 if kind == "single_parameter" else 0.0
        matrix = backend.matrix(loops / degree + shift, off)
        return Operator("propagator", matrix, Facts((shift - 1, shift + 1), reaches_top=True))

    return build(builder, A, symmetrize, device)


def operator(
    matrix: MatrixLike,
    bounds: tuple[float | None, float | None] | None = None,
    *,
    mass: MatrixLike | None = None,
    symmetrize: str | None = None,
    device: str | None = None,
) -> Operator:
    """Any real symmetric or complex Hermitian matrix, as an operator.

    If its rows sum to zero, the constant on each component is known to be in its null space.

    Parameters
    ----------
    matrix : sparse or dense array, shape (n, n)
        The entries. They are copied, never changed.
    bounds : (float or None, float or None), optional
        Ends of the spectrum that you know, such as ``(0, None)`` for a positive semidefinite
        matrix. The first use of the bounds raises if Lanczos finds an eigenvalue beyond them.
    mass : array or diagonal matrix, shape (n,) or (n, n), optional
        With a stiffness matrix S as `matrix`, this M gives the operator M⁻¹S.
    symmetrize, device : optional
        How to combine the two directions of an edge, and where to compute, as in `laplacian`.

    Returns
    -------
    Operator, shape (n, n)
        The matrix, for `apply_filter`, `eigenbasis` and the rest.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.operator([[2, -2], [-2, 2]], mass=[1, 4]) @ [1, 0]
    array([ 2. , -0.5])
    """
    ends = _read_bounds(bounds)
    checked = square(matrix, "biufc")
    backend = choose_backend(device, matrix)
    precision = checked.dtype
    is_complex = precision.kind == "c"
    rows_per_node = 2 if is_complex else 1

    def builder(backend: Backend, diagonal: Array, off: Csr) -> Operator:
        is_empty = (off.indptr[1:] == off.indptr[:-1]) & (diagonal == 0)
        given = _in_order(matrix, mass, len(diagonal) // rows_per_node)
        masses = read_mass(backend, given, is_empty[::rows_per_node])
        if masses is not None:
            if float(diagonal.max()) <= 0 and float(diagonal.min()) < 0:
                raise ValueError(
                    "the stiffness matrix has a negative diagonal, as libigl's cotmatrix does; "
                    "pass its negative, as in gs.operator(-S, mass=M)"
                )
            masses = masses.repeat(rows_per_node)
        facts = _facts_of(backend, diagonal, off, ends, precision)
        L = with_mass("general", backend, diagonal, off, facts, masses)
        if not is_complex:
            return L
        phases = backend.xp.ones(len(diagonal) // 2, complex)
        return Operator(L.kind, L.matrix, L.facts, L.coordinates._replace(phases=phases))

    if not is_complex:
        return build(builder, checked, symmetrize, backend, signed=True).named(names_of(matrix))
    L = builder(backend.host, *read_hermitian(checked, symmetrize))
    return L.moved_to(backend).named(names_of(matrix))


def _in_order(A: Any, mass: Any, n: int) -> Any:
    return receive(Matcher(A, n), "mass", mass).array


def _read_bounds(bounds: tuple[float | None, float | None] | None) -> Ends:
    if bounds is None:
        return None, None
    try:
        low, high = bounds
    except (TypeError, ValueError):
        raise TypeError(f"bounds must be a pair such as (0, None), not {bounds!r}") from None
    low, high = (None if end is None else real("each bound", end) for end in (low, high))
    if low is not None and high is not None and low > high:
        raise ValueError(f"bounds must be (lower, upper), not {bounds}")
    return low, high


def _facts_of(backend: Backend, diagonal: Array, off: Csr, ends: Ends, given: Any) -> Facts:
    """A diagonal that was rounded to a narrow dtype, from a sum of the others, is made that sum."""
    general = Facts(ends, stated=True)
    if not sum_to_zero(backend, diagonal, off, given):
        return general
    if given.kind in "fc" and np.finfo(given).eps > EPS:
        diagonal[...] = -backend.row_sums(off)
    constant = backend.xp.ones(len(diagonal))
    if ends in ((None, None), (0, None)) and not backend.has_any(off.data > 0):
        return Facts((0.0, None), null_vector=constant, attracts=True)
    return general._replace(null_vector=constant)
