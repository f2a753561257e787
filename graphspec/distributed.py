"""The same filters on a graph that is spread over MPI ranks. Every call here is collective."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from ._backend import Array, Backend, Csr, as_scipy, choose_backend, from_gpu
from ._backend.mpi.building import RowsOfRanks
from ._backend.mpi.matrix import DistributedMatrix
from ._backend.mpi.partition import partition as cut
from ._backend.mpi.ranks import Ranks
from ._errors import one_of
from ._operators import Operator
from ._operators.adjacency import MAX_NODES, SYMMETRIZE, real_matrix, symmetric_parts
from ._operators.build import KINDS
from ._operators.coordinates import Coordinates
from ._operators.core import require_local
from ._operators.laplacians import laplacian_of
from ._operators.matching import Matcher, names_of
from ._operators.named import receive
from ._solvers.facts import Facts
from ._types import MatrixLike

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

__all__ = ["DistributedOperator", "distribute", "laplacian_from_rows"]


class _Piece(NamedTuple):
    """All that one rank needs of an operator, on the host."""

    kind: str
    device: str
    nodes: Array  # the number of each of its rows in the whole matrix
    diagonal: Array
    off: Csr
    facts: Facts
    coordinates: Coordinates
    names: list[Any] | None  # of its own nodes


class DistributedOperator(Operator):
    """An operator of which each rank holds some rows. Signals have those rows only.

    Build one with `distribute` or `laplacian_from_rows`. It also has the attributes of `Operator`.

    Attributes
    ----------
    nodes : ndarray, shape (rows,)
        The caller's number of each row on this rank, ascending.

    Examples
    --------
    >>> import graphspec as gs
    >>> from graphspec.distributed import distribute
    >>> L = distribute(gs.laplacian(gs.graphs.path(3)))
    >>> L.nodes  # one process holds them all
    array([0, 1, 2])
    """

    matrix: DistributedMatrix
    _all_names: list[Any] | None = None  # on rank 0

    @property
    def nodes(self) -> np.ndarray:
        return np.asarray(self.matrix.nodes[:: self.coordinates.width] // self.coordinates.width)

    def scatter(self, x: ArrayLike | None, axis: int = 0) -> np.ndarray:
        """Each rank's rows of a signal that rank 0 holds. The other ranks' `x` is ignored.

        Parameters
        ----------
        x : array, shape (n, ...)
            The whole signal on rank 0.
        axis : int
            Where the nodes are: 1 for a bank's bands.

        Returns
        -------
        ndarray
            This rank's rows.

        Examples
        --------
        >>> import graphspec as gs
        >>> from graphspec.distributed import distribute
        >>> L = distribute(gs.laplacian(gs.graphs.path(3)))
        >>> L.scatter([1.0, 2.0, 3.0])  # one process holds them all
        array([1., 2., 3.])
        """
        ranks = self.matrix.comm
        nodes_by_rank = ranks.comm.gather(self.nodes)

        def checked() -> Any:
            if ranks.rank:
                return None
            matcher = Matcher(None, self.shape[0], self._all_names)
            signal = receive(matcher, "x", x).array if axis == 0 else x
            return _with_nodes("x", signal, axis, self.shape[0])

        whole = ranks.together(checked)
        parts = None
        if ranks.rank == 0:
            parts = [whole.take(nodes, axis) for nodes in nodes_by_rank]
        return np.asarray(ranks.comm.scatter(parts))

    def gather(self, y: ArrayLike, axis: int = 0) -> np.ndarray | None:
        """The whole signal on rank 0, in the caller's node order, and None elsewhere.

        Parameters
        ----------
        y : array, shape (rows, ...)
            This rank's rows.
        axis : int
            Where the nodes are: 1 for a bank's bands.

        Returns
        -------
        ndarray or None
            The whole signal on rank 0, and None elsewhere.

        Examples
        --------
        >>> import graphspec as gs
        >>> from graphspec.distributed import distribute
        >>> L = distribute(gs.laplacian(gs.graphs.path(3)))
        >>> L.gather(L @ L.scatter([1.0, 0.0, 0.0]))
        array([ 1., -1.,  0.])
        """
        ranks = self.matrix.comm

        def in_order() -> Any:
            return receive(self.matcher(), "y", y).array if axis == 0 else y

        y = ranks.agree(
            "the signal's other axes",
            lambda: np.moveaxis(_with_nodes("y", in_order(), axis, len(self.nodes)), axis, 0),
            lambda y: (axis, y.shape[1:], y.dtype),
        )
        parts = ranks.comm.gather((self.nodes, y))
        if ranks.rank != 0:
            return None
        whole = np.empty((self.shape[0], *y.shape[1:]), y.dtype)
        for nodes, part in parts:
            whole[nodes] = part
        return np.moveaxis(whole, 0, axis)

    def tocsr(self, threshold: float = 0.0) -> NoReturn:
        """:meta private:"""
        raise TypeError("a distributed operator is never gathered; use the one given to distribute")


def distribute(
    L: Operator | None,
    comm: Intracomm | None = None,
    *,
    partition: ArrayLike | None = None,
    device: str | None = None,
) -> DistributedOperator:
    """Spread an operator that rank 0 holds over all ranks.

    Parameters
    ----------
    L : Operator of shape (n, n) on rank 0, and None elsewhere
        The operator to spread.
    comm : mpi4py communicator, optional
        The ranks to use. The default is ``MPI.COMM_WORLD``.
    partition : array of int, shape (n,), optional
        On rank 0, each node's rank. By default METIS cuts the graph, balanced by entries.
    device : {"cpu", "cuda"}, optional
        With "cuda" the ranks on a machine take its GPUs in turn. The default is that of `L`.

    Returns
    -------
    DistributedOperator
        This rank's part.

    Examples
    --------
    >>> import graphspec as gs
    >>> from graphspec.distributed import distribute
    >>> distribute(gs.laplacian(gs.graphs.grid(10, 10))).shape
    (100, 100)
    """
    ranks = Ranks.of(comm)
    pieces = ranks.together(
        lambda: [*_pieces(require_local(L), partition, ranks.size)] if ranks.rank == 0 else None
    )
    spread = _assemble(ranks, ranks.comm.scatter(pieces), device)
    spread._all_names = names_of(L) if ranks.rank == 0 else None
    return spread


def laplacian_from_rows(
    rows: MatrixLike,
    comm: Intracomm | None = None,
    kind: str = "combinatorial",
    *,
    symmetrize: str | None = None,
    device: str | None = None,
) -> DistributedOperator:
    """A Laplacian from each rank's own rows of the adjacency. No rank ever holds the whole graph.

    Parameters
    ----------
    rows : sparse or dense array, shape (rows on this rank, n)
        Rank 0 has the first rows, rank 1 the next, and so on. A rank may have none. The rows stay
        where they are, so nodes that are joined should have nearby numbers. In a random order,
        every step sends most of the signal to every rank.
    comm, device : optional
        The ranks to use, and where they compute, as in `distribute`.
    kind, symmetrize : optional
        Which Laplacian, and how to combine the two directions of an edge, as in `laplacian`.

    Returns
    -------
    DistributedOperator
        This rank's part.

    Examples
    --------
    >>> from mpi4py import MPI
    >>> import numpy as np
    >>> import graphspec as gs
    >>> from graphspec.distributed import laplacian_from_rows
    >>> comm, A = MPI.COMM_WORLD, gs.graphs.ring(100)
    >>> mine = np.array_split(np.arange(100), comm.size)[comm.rank]
    >>> laplacian_from_rows(A[mine], comm).shape
    (100, 100)
    """
    ranks = Ranks.of(comm)

    def checked() -> Any:
        one_of("kind", kind, KINDS)
        one_of("symmetrize", symmetrize, tuple(SYMMETRIZE))
        matrix = real_matrix(rows)
        if len(matrix.shape) != 2:
            raise ValueError(f"rows must have shape (rows on this rank, nodes), not {matrix.shape}")
        return matrix

    what = "the number of columns, kind or symmetrize"
    rows = ranks.agree(what, checked, lambda rows: (rows.shape[1], kind, symmetrize))
    counts = ranks.comm.allgather(rows.shape[0])
    if not 1 <= sum(counts) == rows.shape[1] <= MAX_NODES:
        raise ValueError(
            f"the ranks hold {sum(counts):,} rows in all, of {rows.shape[1]:,} columns; "
            f"an adjacency is square, with 1 to {MAX_NODES:,} nodes"
        )
    backend = RowsOfRanks(ranks, np.cumsum([0, *counts]))
    L = laplacian_of(kind, backend, *symmetric_parts(backend, rows, symmetrize))
    nodes = backend.first_row + np.arange(rows.shape[0])
    return _assemble(ranks, _piece(L, nodes, slice(None), L.matrix.off), device)


def _owners(L: Operator, given: Any, size: int) -> Array:
    if given is None:
        edges = abs(as_scipy(L.matrix.off))
        if L.coordinates.width == 2:  # a complex node's two rows stay together
            edges = edges[0::2, 0::2] + edges[1::2, 0::2]
            edges = sp.csr_array(edges + edges.T)
        return cut(edges, size)
    owners = np.asarray(receive(L.matcher(), "partition", given).array)
    if (
        owners.shape != L.shape[:1]
        or owners.dtype.kind not in "iu"
        or not 0 <= owners.min() <= owners.max() < size
    ):
        raise ValueError(
            f"partition must give each of the {L.shape[0]:,} nodes a rank from 0 to {size - 1}"
        )
    return owners


def _pieces(L: Operator, partition: Any, size: int) -> Iterator[_Piece]:
    owners = _owners(L, partition, size).repeat(L.coordinates.width)
    off = as_scipy(L.matrix.off)
    order = np.argsort(owners, kind="stable")
    position = np.argsort(order).astype(np.int32)
    for nodes in np.split(order, np.searchsorted(owners[order], np.arange(1, size))):
        rows = off[nodes]
        own = Csr(rows.indptr.astype(np.int64), position[rows.indices], rows.data)
        yield _piece(L, nodes, nodes, own)


def _piece(L: Operator, nodes: Array, rows: Any, off: Csr) -> _Piece:
    def own(values: Array) -> Array:
        return from_gpu(values)[rows]

    facts = L.facts.map(own)
    coordinates = L.coordinates.map(own)
    if coordinates.phases is not None:  # one for each pair of rows
        coordinates = coordinates._replace(phases=from_gpu(coordinates.phases)[nodes[::2] // 2])
    width = coordinates.width
    names = None if L.nodes is None else L.nodes[nodes[::width] // width].tolist()
    return _Piece(L.kind, L.device, nodes, own(L.matrix.diagonal), off, facts, coordinates, names)


def _assemble(ranks: Ranks, piece: _Piece, device: str | None) -> DistributedOperator:
    backend = ranks.together(lambda: _own_device(ranks, piece.device if device is None else device))
    with backend.active():
        upload = backend.xp.asarray
        off = Csr(*map(upload, piece.off))
        matrix = DistributedMatrix(backend, ranks, piece.nodes, upload(piece.diagonal), off)
        facts = piece.facts.map(upload)
        spread = DistributedOperator(piece.kind, matrix, facts, piece.coordinates.moved(upload))
    spread.named(piece.names)
    return spread


def _own_device(ranks: Ranks, device: str) -> Backend:
    backend = choose_backend(device)
    if backend.name == "cpu":
        return backend
    cuda = backend.xp.cuda
    with cuda.Device(ranks.place_on_machine % cuda.runtime.getDeviceCount()):
        return choose_backend(device)


def _with_nodes(name: str, array: Any, axis: int, count: int) -> Array:
    array = np.asarray(from_gpu(array))
    if not 0 <= axis < array.ndim or array.shape[axis] != count:
        raise ValueError(
            f"{name} has shape {array.shape}, but must have {count:,} nodes on axis {axis}; "
            "for a bank's bands, pass axis=1"
        )
    return array
