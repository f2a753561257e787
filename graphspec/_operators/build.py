"""Operators from adjacencies and from other symmetric matrices."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from .._backend import Array, Backend, Csr, choose_backend
from .._errors import one_of, real
from .adjacency import read_symmetric
from .coordinates import PLAIN, Coordinates
from .core import Operator
from .facts import Facts

KINDS = "combinatorial", "normalized", "random_walk"
Builder = Callable[[Backend, Array, Csr], Operator]  # from a matrix's diagonal and other entries


def build(
    builder: Builder, A: Any, symmetrize: str | None, device: Any, signed: bool = False
) -> Operator:
    """Run a builder on a user's matrix. A new kind of operator needs only a builder."""
    backend = choose_backend(device, A)
    with backend.active():
        return builder(backend, *read_symmetric(backend, A, symmetrize, signed))


def laplacian(
    A: Any, kind: str = "combinatorial", *, symmetrize: str | None = None, device: str | None = None
) -> Operator:
    """The Laplacian of a graph.

    Parameters
    ----------
    A : sparse or dense array, shape (n, n)
        Non-negative weights. It is copied, never changed. A NetworkX or PyGSP graph, or a
        PyTorch Geometric ``Data``, serves wherever an adjacency does.
    kind : {"combinatorial", "normalized", "random_walk"}
        D − A, I − D^-1/2 A D^-1/2, or I − D⁻¹A. An isolated node's row is zero in each.
        A self-loop counts in the degree.
    symmetrize : {"max", "mean", "sum"}, optional
        How to combine A[i, j] with A[j, i]. Without it, a directed graph is an error.
    device : {"cpu", "cuda"}, optional
        Where to compute. The default is where `A` lives.

    Returns
    -------
    Operator, shape (n, n)

    Examples
    --------
    >>> laplacian([[0, 2], [2, 0]]).tocsr().toarray()
    array([[ 2., -2.],
           [-2.,  2.]])
    """
    one_of("kind", kind, KINDS)
    return build(partial(laplacian_of, kind), A, symmetrize, device)


def laplacian_of(kind: str, backend: Backend, loops: Array, edges: Csr) -> Operator:
    # Loops stay out of this sum: in D − A they cancel exactly, however large they are.
    strength = backend.row_sums(edges)
    if kind == "combinatorial":
        backend.xp.negative(edges.data, out=edges.data)  # they are our own copy
        matrix = backend.matrix(strength, edges)
        return Operator(kind, matrix, Facts((0.0, None), null_weights=backend.xp.ones(matrix.rows)))
    degree = strength + loops
    # An isolated node may have any degree, so it takes one that does not widen their range.
    most = backend.comm.largest(degree) or 1.0
    degree = backend.xp.where(degree > 0, degree, most)
    off, coordinates = edges._replace(data=-_normalized(backend, edges, degree)), PLAIN
    if kind == "random_walk":
        factors = backend.xp.sqrt(degree) / math.sqrt(most)
        smallest = -backend.comm.largest(-factors)
        coordinates = Coordinates(factors, factors, smallest, math.sqrt(most))
    facts = Facts((0.0, 2.0), null_weights=degree, averages=kind == "random_walk")
    return Operator(kind, backend.matrix(strength / degree, off), facts, coordinates)


def propagator(
    A: Any,
    kind: str = "renormalization",
    *,
    symmetrize: str | None = None,
    device: str | None = None,
) -> Operator:
    """Kipf and Welling's D̃^-1/2 (A + I) D̃^-1/2, where D̃ holds the degrees of A + I.

    Parameters
    ----------
    A : sparse or dense array, shape (n, n)
    kind : {"renormalization", "first_order_term", "single_parameter"}
        The other two are their S = D^-1/2 A D^-1/2, and I + S.
    symmetrize, device : optional
        As in `laplacian`.

    Returns
    -------
    Operator, shape (n, n)
    """
    one_of("kind", kind, ("renormalization", "first_order_term", "single_parameter"))

    def builder(backend: Backend, loops: Array, edges: Csr) -> Operator:
        loops += kind == "renormalization"
        degree = backend.row_sums(edges) + loops
        degree = backend.xp.where(degree > 0, degree, 1.0)
        off = edges._replace(data=_normalized(backend, edges, degree))
        shift = float(kind == "single_parameter")
        matrix = backend.matrix(loops / degree + shift, off)
        return Operator("propagator", matrix, Facts((shift - 1, shift + 1), reaches_top=True))

    return build(builder, A, symmetrize, device)


def operator(
    matrix: Any,
    bounds: tuple[float | None, float | None] | None = None,
    *,
    symmetrize: str | None = None,
    device: str | None = None,
) -> Operator:
    """Any real symmetric matrix, as an operator.

    Parameters
    ----------
    matrix : sparse or dense array, shape (n, n)
    bounds : (float or None, float or None), optional
        Ends of the spectrum that you know, such as ``(0, None)`` for a positive semidefinite
        matrix. The first use of the bounds raises if Lanczos finds an eigenvalue beyond them.
    symmetrize, device : optional
        As in `laplacian`.

    Returns
    -------
    Operator, shape (n, n)
    """
    try:
        low, high = (None, None) if bounds is None else bounds
    except (TypeError, ValueError):
        raise TypeError(f"bounds must be a pair such as (0, None), not {bounds!r}") from None
    low, high = (None if end is None else real("each bound", end) for end in (low, high))
    if low is not None and high is not None and low > high:
        raise ValueError(f"bounds must be (lower, upper), not {bounds}")

    def builder(backend: Backend, diagonal: Array, off: Csr) -> Operator:
        return Operator("general", backend.matrix(diagonal, off), Facts((low, high), stated=True))

    return build(builder, matrix, symmetrize, device, signed=True)


def _normalized(backend: Backend, edges: Csr, degree: Array) -> Array:
    root = backend.xp.sqrt(degree)
    at_rows = root[backend.rows(edges) - backend.first_row]
    return edges.data / (at_rows * backend.at_columns(root, edges))
