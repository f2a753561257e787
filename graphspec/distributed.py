"""The same filters on a graph that is spread over MPI ranks. Every call here is collective."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ._backend import HOST, Array, Backend, Csr, choose_backend, from_gpu
from ._backend.host import as_scipy
from ._backend.mpi.backend import DistributedBackend
from ._backend.mpi.ranks import Ranks
from ._errors import one_of
from ._operators import Operator
from ._operators.adjacency import MAX_NODES, SYMMETRIZE, real_matrix, symmetric_parts
from ._operators.build import KINDS, laplacian_of
from ._operators.core import require_local
from ._operators.partition import partition as cut

__all__ = ["DistributedOperator", "distribute", "laplacian_from_rows"]


class DistributedOperator(Operator):
    """An operator of which each rank holds some rows. Signals have those rows only.

    Attributes
    ----------
    nodes : ndarray, shape (rows,)
        The caller's number of each row on this rank, ascending.
    """

    @property
    def nodes(self) -> Array:
        return self._backend.nodes.copy()

    def scatter(self, x: Any, axis: int = 0) -> Array:
        """Each rank's rows of a signal that rank 0 holds. The other ranks' `x` is ignored.

        Parameters
        ----------
        x : array, shape (n, ...)
        axis : int
            Where the nodes are: 1 for a bank's bands.
        """
        ranks, parts = self._backend.ranks, None
        everyones = ranks.comm.gather(self._backend.nodes)
        with ranks.collectively():
            if ranks.rank == 0:
                x = _with_nodes("x", x, axis, self.shape[0])
                parts = [x.take(nodes, axis) for nodes in everyones]
        return ranks.comm.scatter(parts)

    def gather(self, y: Any, axis: int = 0) -> Array:
        """The whole signal on rank 0, in the caller's node order, and None elsewhere.

        Parameters
        ----------
        y : array, shape (rows, ...)
        axis : int
            Where the nodes are: 1 for a bank's bands.
        """
        ranks = self._backend.ranks
        with ranks.collectively():
            y = np.moveaxis(_with_nodes("y", y, axis, len(self._backend.nodes)), axis, 0)
        ranks.require_same("the signal's other axes", (axis, y.shape[1:], y.dtype))
        parts = ranks.comm.gather((self._backend.nodes, y))
        if ranks.rank:
            return None
        whole = np.empty((self.shape[0], *y.shape[1:]), y.dtype)
        for nodes, part in parts:
            whole[nodes] = part
        return np.moveaxis(whole, 0, axis)

    def tocsr(self) -> Any:
        raise TypeError("a distributed operator is never gathered; use the one given to distribute")

    @property
    def _backend(self) -> Any:
        return self._matrix.backend


def distribute(
    L: Operator | None, comm: Any = None, *, partition: Any = None, device: str | None = None
) -> DistributedOperator:
    """Spread an operator that rank 0 holds over all ranks.

    Parameters
    ----------
    L : Operator of shape (n, n) on rank 0, and None elsewhere
    comm : mpi4py communicator, optional
        The default is ``MPI.COMM_WORLD``.
    partition : array of int, shape (n,), optional
        On rank 0, each node's rank. The default follows a locality order, balanced by entries.
    device : {"cpu", "cuda"}, optional
        With "cuda" the ranks on a machine take its GPUs in turn. The default is that of `L`.

    Returns
    -------
    DistributedOperator
    """
    ranks, pieces = Ranks.of(comm), None
    with ranks.collectively():
        if ranks.rank == 0:
            L = require_local(L)
            pieces = [*_pieces(L, _owners(L, partition, ranks.size), ranks.size)]
    return _assemble(ranks, ranks.comm.scatter(pieces), device)


def laplacian_from_rows(
    rows: Any,
    comm: Any = None,
    kind: str = "combinatorial",
    *,
    symmetrize: str | None = None,
    device: str | None = None,
) -> DistributedOperator:
    """A Laplacian from each rank's own rows of the adjacency. No rank ever holds the whole graph.

    Parameters
    ----------
    rows : sparse or dense array, shape (rows on this rank, n)
        Rank 0 has the first rows, rank 1 the next, and so on. A rank may have none.
    comm, device : optional
        As in `distribute`.
    kind, symmetrize : optional
        As in `laplacian`.

    Returns
    -------
    DistributedOperator
    """
    ranks = Ranks.of(comm)
    with ranks.collectively():
        one_of("kind", kind, KINDS)
        one_of("symmetrize", symmetrize, tuple(SYMMETRIZE))
        if len((rows := real_matrix(rows)).shape) != 2:
            raise ValueError(f"rows must have shape (rows on this rank, nodes), not {rows.shape}")
    ranks.require_same(
        "the number of columns, kind or symmetrize", (rows.shape[1], kind, symmetrize)
    )
    counts = ranks.comm.allgather(rows.shape[0])
    if not 1 <= sum(counts) == rows.shape[1] <= MAX_NODES:
        raise ValueError(
            f"the ranks hold {sum(counts):,} rows in all, of {rows.shape[1]:,} columns; "
            f"an adjacency is square, with 1 to {MAX_NODES:,} nodes"
        )
    nodes = sum(counts[: ranks.rank]) + np.arange(rows.shape[0])
    backend = DistributedBackend(ranks, nodes, HOST)
    L = laplacian_of(backend, *symmetric_parts(backend, rows, symmetrize), kind)
    return _assemble(ranks, _piece(L, nodes, slice(None), L._matrix.off), device)


def _owners(L: Operator, given: Any, size: int) -> Array:
    if given is None:
        return cut(L._matrix.to_scipy(), size)
    owners = np.asarray(given)
    if (
        owners.shape != L.shape[:1]
        or owners.dtype.kind not in "iu"
        or not 0 <= owners.min() <= owners.max() < size
    ):
        raise ValueError(
            f"partition must give each of the {L.shape[0]:,} nodes a rank from 0 to {size - 1}"
        )
    return owners


def _pieces(L: Operator, owners: Array, size: int) -> Iterator[dict[str, Any]]:
    off = as_scipy(Csr(*map(L._matrix.backend.to_host, L._matrix.off)))
    order = np.argsort(owners, kind="stable")
    position = np.argsort(order).astype(np.int32)
    for nodes in np.split(order, np.searchsorted(owners[order], np.arange(1, size))):
        rows = off[nodes]
        yield _piece(
            L, nodes, nodes, Csr(rows.indptr.astype(np.int64), position[rows.indices], rows.data)
        )


def _piece(L: Operator, nodes: Array, rows: Any, off: Csr) -> dict[str, Any]:
    """All that one rank needs, on the host."""

    def own(values: Array) -> Array:
        return None if values is None else L._matrix.backend.to_host(values[rows])

    scaling = L._scaling and L._scaling._replace(factors=own(L._scaling.factors))
    return {
        "nodes": nodes, "diagonal": own(L._matrix.diagonal), "off": off, "device": L.device,
        "kind": L.kind, "known": L._known, "weights": own(L._null_weights), "scaling": scaling,
    }  # fmt: skip


def _assemble(ranks: Ranks, piece: dict[str, Any], device: str | None) -> DistributedOperator:
    with ranks.collectively():
        local = _own_device(ranks, piece["device"] if device is None else device)
    with local.active():
        upload, scaling = local.xp.asarray, piece["scaling"]
        backend = DistributedBackend(ranks, piece["nodes"], local)
        matrix = backend.matrix(upload(piece["diagonal"]), Csr(*map(upload, piece["off"])))
        scaling = scaling and scaling._replace(factors=upload(scaling.factors))
        return DistributedOperator(matrix, piece["kind"], piece["known"], piece["weights"], scaling)


def _own_device(ranks: Ranks, device: str) -> Backend:
    backend = choose_backend(device)
    if backend is HOST:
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
