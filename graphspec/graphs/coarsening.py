"""Bruna's spatial construction: neighbourhoods, and a multiscale clustering."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from .._backend import HOST, as_scipy
from .._backend.threads import loading_kernels
from .._errors import integer, real
from .._operators.adjacency import read_symmetric, read_weights, square
from .._types import GraphLike
from . import _matching

PYTHON_STEPS = 150  # pairing nodes in Python takes as long as so many sparse products


class Level(NamedTuple):
    """One level of a clustering.

    Attributes
    ----------
    adjacency : csr_array, shape (clusters, clusters)
        Sums of the weights between members. Weight inside a cluster is on the diagonal.
    parent : ndarray, shape (nodes of the level before,)
        Each node's cluster. Clusters are numbered in the order of their first nodes.

    Examples
    --------
    >>> import graphspec as gs
    >>> (level,) = gs.graphs.coarsen(gs.graphs.path(4))
    >>> level.parent
    array([0, 0, 1, 1])
    """

    adjacency: sp.csr_array
    parent: NDArray[np.int64]

    def neighbourhoods(self, delta: float = 0.0) -> sp.csr_array:
        """The clusters' neighbourhoods, from the row-normalised weights.

        Parameters
        ----------
        delta : float
            A cluster is a neighbour if it has more than this share of the other's weight.

        Returns
        -------
        csr_array of bool, shape (clusters, clusters)
            Row j holds the neighbours of cluster j, and j itself.

        Examples
        --------
        >>> import graphspec as gs
        >>> (level,) = gs.graphs.coarsen(gs.graphs.path(6))
        >>> level.neighbourhoods().sum(axis=1)
        array([2, 3, 2])
        """
        return neighbourhoods(self.adjacency, delta, normalize=True)


def neighbourhoods(A: GraphLike, delta: float = 0.0, *, normalize: bool = False) -> sp.csr_array:
    """Each node's neighbourhood: itself, and the nodes to which its weight exceeds `delta`.

    Parameters
    ----------
    A : sparse or dense array, shape (n, n)
        The adjacency matrix. It need not be symmetric, and row j decides the neighbourhood of j.
    delta : float
        The weight that an edge must exceed.
    normalize : bool
        Compare each weight's share of j's degree with `delta`, as suits coarsened graphs.

    Returns
    -------
    csr_array of bool, shape (n, n)
        Row j holds the neighbourhood of j.

    References
    ----------
    Bruna, Zaremba, Szlam and LeCun (2013). Spectral networks and locally connected networks on
    graphs. arXiv:1312.6203.

    Examples
    --------
    >>> import graphspec as gs
    >>> gs.graphs.neighbourhoods([[0, 1], [5, 0]], delta=2).toarray()
    array([[ True, False],
           [ True,  True]])
    """
    edges = read_weights(HOST, square(A))
    if normalize:
        edges = edges._replace(data=edges.data / HOST.row_sums(edges)[HOST.rows(edges)])
    strong = as_scipy(edges) > real("delta", delta, 0)
    return strong + sp.eye_array(strong.shape[0], dtype=bool)


def coarsen(
    A: GraphLike, levels: int | Sequence[int] = 1, *, symmetrize: str | None = None
) -> list[Level]:
    """Cluster a graph again and again, deterministically, in time linear in its edges.

    Strongly tied neighbours merge first. Only if that is not enough do nodes with a neighbour in
    common merge, as a star's leaves must, and then nodes with no tie at all.

    Parameters
    ----------
    A : sparse or dense array, shape (n, n)
        The graph's adjacency matrix: entry (i, j) is the weight of the edge between i and j.
    levels : int or list of int
        The number of levels, each with half the nodes of the last, rounded up; or their sizes.
    symmetrize : optional
        How to combine the two directions of an edge, as in `laplacian`.

    Returns
    -------
    list of Level
        From fine to coarse, without the original graph.

    References
    ----------
    Bruna, Zaremba, Szlam and LeCun (2013). Spectral networks and locally connected networks on
    graphs. arXiv:1312.6203.

    Examples
    --------
    >>> import graphspec as gs
    >>> (level,) = gs.graphs.coarsen([[0, 5, 0], [5, 0, 1], [0, 1, 0]])
    >>> level.parent, level.adjacency.toarray().tolist()
    (array([0, 0, 1]), [[10.0, 1.0], [1.0, 0.0]])
    """
    loops, edges = read_symmetric(HOST, A, symmetrize)
    graph = as_scipy(edges) + sp.diags_array(loops)
    match = _matcher(len(loops), graph.nnz + len(loops))
    found = []
    for size in _sizes(levels, len(loops)):
        parent = np.arange(graph.shape[0])
        while graph.shape[0] > size:
            step = _merge(graph, max(size, math.ceil(graph.shape[0] / 2)), match)
            graph = _contract(graph, step)
            parent = step[parent]
        found.append(Level(graph, parent))
    return found


def _sizes(levels: Any, n: int) -> list[int]:
    if np.ndim(levels) == 0:
        count = integer("levels", levels, 1, 64)
        return [math.ceil(n / 2**k) for k in range(1, count + 1)]
    sizes = [integer("each size", size, 1) for size in levels]
    if not sizes or (np.diff([n, *sizes]) > 0).any():
        raise ValueError(f"the levels' sizes must fall from the graph's {n} nodes, not {sizes}")
    return sizes


def _matcher(n: int, entries: int) -> Callable[..., None]:
    if PYTHON_STEPS * entries < HOST.policy.least_job_to_compile(n, entries):
        # A memoryview gives Python's own numbers, which are several times quicker than NumPy's.
        return lambda *arrays: _matching.match(*(array.data for array in arrays))
    with loading_kernels():
        from ._compiled_matching import match
    return match


def _merge(graph: sp.csr_array, size: int, match: Callable[..., None]) -> Any:
    """Each node's cluster after one round of the best merges, leaving at least `size`."""
    n = graph.shape[0]
    off = graph - sp.diags_array(graph.diagonal())
    # Nodes with few neighbours choose first, so that fewer are left alone.
    # NumPy sorts 16-bit integers in linear time.
    order = np.argsort(np.diff(off.indptr).clip(0, 2**15).astype(np.uint16), kind="stable")
    pattern = off.indptr.astype(np.int64), off.indices.astype(np.int32)
    leader, kind, strength = np.full(n, -1), np.zeros(n, np.int64), np.zeros(n)
    room = np.ones(n, np.int64), np.full(n + 1, -1)
    match(*pattern, off.data, graph.sum(axis=1), order, leader, kind, strength, *room)
    joining = np.flatnonzero(leader >= 0)
    allowed = n - size
    if len(joining) > allowed:
        rank = (4 * kind - strength)[joining]  # by kind first, since strengths are at most 2
        last = np.partition(rank, allowed - 1)[allowed - 1]
        joining = np.concatenate([joining[rank < last], joining[rank == last]])[:allowed]
    nodes = np.arange(n)
    group = nodes.copy()
    group[joining] = leader[joining]

    # Clusters are numbered in the order of their first nodes.
    first_of_group = nodes.copy()
    np.minimum.at(first_of_group, group, nodes)
    first = first_of_group[group]
    return (np.cumsum(first == nodes) - 1)[first]


def _contract(graph: sp.csr_array, parent: NDArray[np.int64]) -> sp.csr_array:
    """PᵀAP, where P[i, c] is 1 if node i is in cluster c."""
    members = sp.csr_array((np.ones(len(parent)), parent, np.arange(len(parent) + 1)))
    summed = members.T.tocsr() @ graph @ members
    return summed.maximum(summed.T)  # the two halves were summed in different orders
