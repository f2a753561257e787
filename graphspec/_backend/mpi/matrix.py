"""A rank's rows: a square part for the tuned kernels, and the few entries that cross to others."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from ..host import HOST, as_scipy
from ..seam import Array, Csr, Engine, Floats, Matrix, Step
from .halo import Halo

if TYPE_CHECKING:
    from .backend import DistributedBackend

_NODES_AT_ONCE = 1 << 16


class DistributedMatrix(Matrix):
    """`diagonal` and `off` hold this rank's rows. Columns are numbered over all ranks."""

    backend: "DistributedBackend"

    def __init__(self, backend: "DistributedBackend", diagonal: Array, off: Csr) -> None:
        super().__init__(backend, diagonal, off)
        self.n = int(backend.offsets[-1])
        self.longest_row = int(backend.allmax(np.array(self.longest_row)))
        off, upload = Csr(*map(backend.to_host, off)), backend.xp.asarray
        self.halo = Halo(backend.ranks, backend.offsets, off.indices)
        remote = self.halo.is_remote
        crossed = np.append(0, np.cumsum(remote))[off.indptr]

        columns = (off.indices[~remote] - backend.first_row).astype(np.int32)
        own = Csr(*map(upload, (off.indptr - crossed, columns, off.data[~remote])))
        self.own = backend.local.matrix(diagonal, own) if self.rows else None

        self.boundary = np.flatnonzero(np.diff(crossed))
        columns = np.searchsorted(self.halo.nodes, off.indices[remote]).astype(np.int32)
        self.crossing = Csr(
            np.append(crossed[self.boundary], crossed[-1]), columns, off.data[remote]
        )
        self._engines: dict[Engine | None, Engine] = {}

    def engine(self, columns: int, steps: int, repeatable: bool = False) -> Engine:
        local = self.own.engine(columns, steps, repeatable) if self.own else None
        if local not in self._engines:
            self._engines[local] = DistributedEngine(self, local or _Idle(self.backend.xp))
        return self._engines[local]

    def random_block(self, draw: Callable[[tuple[int, int]], NDArray[Any]], columns: int) -> Array:
        """Every rank draws the whole stream, a part at a time, and keeps its own nodes."""
        nodes, parts = self.backend.nodes, []
        for start in range(0, self.n, _NODES_AT_ONCE):
            drawn = draw((min(_NODES_AT_ONCE, self.n - start), columns))
            parts.append(
                drawn[nodes[slice(*np.searchsorted(nodes, [start, start + len(drawn)]))] - start]
            )
        return self.backend.xp.asarray(np.concatenate(parts))

    def components(self) -> tuple[int, NDArray[Any]]:
        """Each rank's own components, joined where entries cross."""
        comm = self.backend.ranks.comm
        count, labels = self.own.components() if self.own else (0, np.zeros(0, np.int64))
        counts = comm.allgather(count)
        labels = labels + sum(counts[: self.backend.ranks.rank])
        across = self.halo.start(labels[self.halo.sent])()[self.crossing.indices]
        links = np.stack([labels[self.boundary][HOST.rows(self.crossing)], across])
        links = np.concatenate(comm.allgather(np.unique(links, axis=1)), axis=1)
        graph = sp.coo_array((np.ones(links.shape[1]), tuple(links)), shape=(sum(counts),) * 2)
        count, joined = connected_components(graph, directed=False)
        return count, joined[labels]

    def to_scipy(self) -> sp.csr_array:
        """The whole matrix on every rank, which only a tiny one is asked for."""
        backend = self.backend
        rows = as_scipy(Csr(*map(backend.to_host, self.off)), self.n)
        parts = backend.ranks.comm.allgather((backend.nodes, backend.to_host(self.diagonal), rows))
        nodes, diagonal = (np.concatenate([part[k] for part in parts]) for k in (0, 1))
        whole = sp.vstack([part[2] for part in parts], "csr") + sp.diags_array(diagonal)
        return whole[np.argsort(nodes)][:, np.argsort(nodes)]


class DistributedEngine(Engine):
    def __init__(self, matrix: DistributedMatrix, local: Engine) -> None:
        self._local, self._backend, self._halo = local, matrix.backend, matrix.halo
        self.xp, self.order, self.position = local.xp, local.order, local.position
        self._sent, self._boundary = (
            self.xp.asarray(rows) if self.position is None else self.position[self.xp.asarray(rows)]
            for rows in (matrix.halo.sent, matrix.boundary)
        )
        crossing = Csr(*map(self.xp.asarray, matrix.crossing))
        self._weights = crossing.data
        if len(crossing.data):
            self._across = self._backend.local.product(crossing, len(matrix.halo.nodes))

    def step(self, step: Step) -> None:
        finish = self._halo.start(self._backend.to_host(step.x[self._sent]))
        self._local.step(step)  # while the halo is on its way
        if len(received := finish()):
            # In float64, since a hub may have most of its neighbours on other ranks.
            across = self._across(self._weights, self.xp.asarray(received, np.float64))
            step.out[self._boundary] += step.a * across

    def allsum(self, partial: Array) -> Array:
        return self.xp.asarray(self._backend.allsum(self._backend.to_host(partial)))

    def dot(self, u: Array, v: Array) -> Array:
        return self.allsum(self._local.dot(u, v).astype(np.float64))

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return self._local.empty(shape, dtype)

    def take(self, source: Array, rows: Array, out: Array) -> None:
        self._local.take(source, rows, out)

    def mix(self, weights: Floats, sources: Array, targets: Array, add: bool = False) -> None:
        self._local.mix(weights, sources, targets, add)


class _Idle(Engine):
    """For a rank with no rows."""

    def __init__(self, xp: Any) -> None:
        self.xp = xp

    def step(self, step: Step) -> None:
        """There is nothing to compute."""

    def dot(self, u: Array, v: Array) -> Array:
        return self.xp.zeros(u.shape[1])

    def mix(self, weights: Floats, sources: Array, targets: Array, add: bool = False) -> None:
        """Nor to mix."""
