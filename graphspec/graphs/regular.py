"""Regular graphs, and products of graphs."""

from __future__ import annotations

from functools import reduce

import scipy.sparse as sp

from .._backend import HOST, as_scipy
from .._errors import integer
from .._operators.adjacency import MAX_NODES, read_weights, square
from .._types import GraphLike


def path(n: int) -> sp.csr_array:
    """A line of nodes, each joined to the next with weight 1.

    Parameters
    ----------
    n : int
        The number of nodes.

    Returns
    -------
    csr_array, shape (n, n)
        The adjacency matrix.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.graphs.path(3).toarray()
    array([[0., 1., 0.],
           [1., 0., 1.],
           [0., 1., 0.]])
    """
    half = sp.eye_array(integer("n", n, 1), k=1, format="csr")
    return half + half.T


def ring(n: int) -> sp.csr_array:
    """A circle of nodes, each joined to the next with weight 1.

    Parameters
    ----------
    n : int
        The number of nodes, which is at least 3.

    Returns
    -------
    csr_array, shape (n, n)
        The adjacency matrix.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.graphs.ring(5).sum(axis=1)
    array([2., 2., 2., 2., 2.])
    """
    n = integer("n", n, 3)
    return path(n) + sp.eye_array(n, k=n - 1) + sp.eye_array(n, k=1 - n)


def grid(*sides: int, periodic: bool = False) -> sp.csr_array:
    """A grid with unit weights, numbered as ``image.ravel()`` numbers pixels.

    Parameters
    ----------
    *sides : int
        One for each dimension, as in ``grid(rows, columns)``. Give at least two.
    periodic : bool
        Wrap around, to make a torus.

    Returns
    -------
    csr_array, shape (n, n)
        The adjacency matrix, where n is the product of the sides.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.graphs.grid(2, 3).sum(axis=1)
    array([2., 3., 2., 2., 3., 2.])
    """
    if len(sides) < 2:
        raise ValueError("give a side for each dimension, as in grid(30, 30); a line is path(n)")
    lines = map(ring if periodic else path, sides)
    return reduce(product, lines)


def product(A: GraphLike, B: GraphLike) -> sp.csr_array:
    """The Cartesian product: a copy of B at each node of A, joined as A's nodes are.

    With sensors as A and a path of times as B, it is the graph of a signal of shape
    (sensors, times), in the order of ``x.ravel()``. Scale one graph to weigh it against the other.

    Parameters
    ----------
    A, B : sparse or dense arrays, shapes (m, m) and (n, n)
        The two adjacencies. They may be directed or signed.

    Returns
    -------
    csr_array, shape (m · n, m · n)
        Node (i, j) is i · n + j.

    Examples
    --------
    >>> import graphspec as gs
    >>> (gs.graphs.product(gs.graphs.path(2), gs.graphs.path(3)) != gs.graphs.grid(2, 3)).nnz
    0
    """
    first, second = (as_scipy(read_weights(HOST, square(part), signed=True)) for part in (A, B))
    n = first.shape[0] * second.shape[0]
    if n > MAX_NODES:
        raise ValueError(f"the product would have {n:,} nodes, and the limit is {MAX_NODES:,}")
    both = sp.csr_array(sp.kronsum(second, first, "csr"))
    both.eliminate_zeros()
    return both
