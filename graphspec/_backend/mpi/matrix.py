"""A rank's rows: a square part for the tuned kernels, and the few entries that cross to others."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from ..arrays import Array, Csr, Floats, as_scipy, from_gpu, namespace
from ..engine import Engine, Step, WrappedEngine
from ..host import HOST
from ..seam import Backend, Matrix
from .deep import LEAST_DEPTH, DeepEngine, Overlap, overlap
from .halo import Halo
from .ranks import Ranks

_NODES_AT_ONCE = 1 << 16  # bounds what a rank holds of the random rows of others


class DistributedMatrix(Matrix):
    """`diagonal` and `off` hold this rank's rows, and `nodes` the caller's numbers for them.

    Inside, each rank owns a consecutive run of nodes, and columns are numbered over all ranks.
    """

    comm: Ranks

    def __init__(
        self, backend: Backend, ranks: Ranks, nodes: Array, diagonal: Array, off: Csr
    ) -> None:
        self.comm, self.nodes = ranks, nodes
        super().__init__(backend, diagonal, off)
        offsets = np.cumsum([0, *ranks.comm.allgather(len(nodes))])
        self.n = int(offsets[-1])
        self._offsets = offsets
        off = Csr(*map(from_gpu, off))
        self.halo = Halo(ranks, offsets, off.indices)
        remote = self.halo.is_remote
        crossed = np.append(0, np.cumsum(remote))[off.indptr]  # the remote entries before a row

        self.boundary = np.flatnonzero(np.diff(crossed))
        columns = np.searchsorted(self.halo.nodes, off.indices[remote]).astype(np.int32)
        self.crossing = Csr(
            np.append(crossed[self.boundary], crossed[-1]), columns, off.data[remote]
        )

    @functools.cached_property
    def own(self) -> Matrix | None:
        """The square part."""
        off, local = Csr(*map(from_gpu, self.off)), ~self.halo.is_remote
        columns = (off.indices[local] - self._offsets[self.comm.rank]).astype(np.int32)
        parts = np.append(0, np.cumsum(local))[off.indptr], columns, off.data[local]
        square = Csr(*map(self.backend.xp.asarray, parts))
        return self.backend.matrix(self.diagonal, square) if self.rows else None

    def engine(
        self, columns: int, steps: int | None = None, repeatable: bool = True, calls: int = 1
    ) -> Engine:
        may_go_deep = not repeatable and (steps or 0) >= LEAST_DEPTH  # it cannot sum over nodes
        deep = self._overlap if may_go_deep else None
        if deep is None:
            return super().engine(columns, steps, repeatable, calls)
        local = deep.matrix.engine(columns, steps, repeatable, calls) if self.rows else self._idle
        if local not in self._engines:
            self._engines[local] = DeepEngine(deep, local, self.comm)
        return self._engines[local]

    @functools.cached_property
    def _overlap(self) -> Overlap | None:
        return overlap(self, self.comm, self._offsets)

    @functools.cached_property
    def _idle(self) -> Engine:
        return _Idle(self.backend.xp)

    @property
    def numbers(self) -> Array:
        return self.nodes

    def _choose(self, columns: int, steps: int, work: float) -> Any:
        return self.own and self.own._choose(columns, steps, work)

    def _build(self, kind: Any) -> Engine:
        local = self.own._build(kind) if self.own else self._idle
        return DistributedEngine(self, local)

    def like(self, diagonal: Array, data: Array) -> Matrix:
        off = self.off._replace(data=data)
        return DistributedMatrix(self.backend, self.comm, self.nodes, diagonal, off)

    def __reduce__(self) -> Any:
        raise TypeError("a distributed operator cannot be pickled; distribute it again instead")

    def random_block(self, draw: Callable[[tuple[int, int]], NDArray[Any]], columns: int) -> Array:
        """Every rank draws the whole stream, a part at a time, and keeps its own nodes."""
        nodes, parts = self.nodes, []
        for start in range(0, self.n, _NODES_AT_ONCE):
            drawn = draw((min(_NODES_AT_ONCE, self.n - start), columns))
            low, high = np.searchsorted(nodes, [start, start + len(drawn)])
            parts.append(drawn[nodes[low:high] - start])
        return self.backend.xp.asarray(np.concatenate(parts))

    def at_columns(self, values: Array) -> Array:
        on_host = self.halo.at_columns(from_gpu(values), from_gpu(self.off.indices))
        return namespace(values).asarray(on_host)

    def whole(self, values: Array) -> Array:
        parts = self.comm.comm.allgather((self.nodes, from_gpu(values)))
        nodes, values = map(np.concatenate, zip(*parts))
        return self.backend.xp.asarray(values[np.argsort(nodes)])

    @functools.cached_property
    def components(self) -> tuple[int, NDArray[Any]]:
        """Each rank's own components, joined where entries cross."""
        comm = self.comm.comm
        count, labels = self.own.components if self.own else (0, np.zeros(0, np.int64))
        counts = comm.allgather(count)
        labels = labels + sum(counts[: self.comm.rank])
        across = self.halo.start(labels[self.halo.sent])()[self.crossing.indices]
        links = np.stack([labels[self.boundary][HOST.rows(self.crossing)], across])
        links = np.concatenate(comm.allgather(np.unique(links, axis=1)), axis=1)
        graph = sp.coo_array((np.ones(links.shape[1]), tuple(links)), shape=(sum(counts),) * 2)
        count, joined = connected_components(graph, directed=False)
        return count, joined[labels]

    def to_scipy(self) -> sp.csr_array:
        """The whole matrix on every rank, which only a tiny one is asked for."""
        rows = as_scipy(self.off, self.n)
        parts = self.comm.comm.allgather((self.nodes, from_gpu(self.diagonal), rows))
        nodes, diagonal = (np.concatenate([part[k] for part in parts]) for k in (0, 1))
        whole = sp.vstack([part[2] for part in parts], "csr") + sp.diags_array(diagonal)
        order = np.argsort(nodes)
        return whole[order][:, order]


class DistributedEngine(WrappedEngine):
    """A step is the square part's, plus the crossing entries times the halo's values."""

    def __init__(self, matrix: DistributedMatrix, local: Engine) -> None:
        super().__init__(local)
        self._comm = matrix.comm
        self._halo = matrix.halo
        self._sent = self._places(matrix.halo.sent)
        self._boundary = self._places(matrix.boundary)
        crossing = Csr(*map(self.xp.asarray, matrix.crossing))
        self._weights = crossing.data
        if len(crossing.data):
            self._across = matrix.backend.product(crossing, len(matrix.halo.nodes))

    def _places(self, rows: Array) -> Array:
        """Where these rows are in a block."""
        rows = self.xp.asarray(rows)
        return rows if self.position is None else self.position[rows]

    def step(self, step: Step) -> None:
        finish = self._halo.start(from_gpu(step.x[self._sent]))
        self._local.step(step)  # while the halo is on its way
        received = finish()
        if len(received):
            # In float64, since a hub may have most of its neighbours on other ranks.
            across = self._across(self._weights, self.xp.asarray(received, np.float64))
            step.out[self._boundary] += step.a * across

    def dot(self, u: Array, v: Array, rows: Array = None) -> Array:
        return self._comm.sum(self._local.dot(u, v, rows).astype(np.float64))

    def moments(self, stack: Array, block: Array) -> Array:
        return self._comm.sum(self._local.moments(stack, block))

    def inner(self, u: Array, v: Array) -> Array:
        return self._comm.sum(self._local.inner(u, v))


class _Idle(Engine):
    """For a rank with no rows."""

    def __init__(self, xp: Any) -> None:
        self.xp = xp

    def step(self, step: Step) -> None:
        """There is nothing to compute."""

    def mix(self, weights: Floats, sources: Array, targets: Array, add: bool = False) -> None:
        """Nor to mix."""
