"""Several steps for each exchange, through a halo that is several hops deep.

A rank keeps a copy of the rows within `depth` hops of its own, and sweeps them all as one matrix.
The outermost copies lack neighbours, so they go wrong at once. The error moves inwards by one hop
a step, and has not reached the rank's own rows when the copies are next refreshed.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from ..arrays import Array, Csr, as_scipy, from_gpu
from ..engine import Engine, Step, WrappedEngine
from ..seam import Matrix
from .halo import Halo
from .ranks import Ranks

LEAST_DEPTH = 4  # fewer hops do not repay the copies
ANY_DEPTH = 2**31 - 1  # where the copies hold whole components, and so never go wrong


class Overlap(NamedTuple):
    matrix: Matrix  # of the rank's own rows, and then those of `halo.nodes`
    halo: Halo
    depth: int


class _Ring(NamedTuple):
    """Other ranks' nodes at one distance from this rank's, ascending, and their entries."""

    nodes: Array
    rows: sp.csr_array
    diagonal: Array


def overlap(matrix: Matrix, ranks: Ranks, offsets: Array) -> Overlap | None:
    """As deep as keeps every rank's copies within a share of a mean rank's rows."""
    first, stop = offsets[ranks.rank : ranks.rank + 2]
    own = _Ring(np.arange(first, stop), as_scipy(matrix.off, matrix.n), from_gpu(matrix.diagonal))
    rings, depth = _fetch_rings(own, matrix, ranks, offsets)
    if depth < LEAST_DEPTH:
        return None
    copies = _merged(rings, own)
    upload = matrix.backend.xp.asarray
    diagonal = upload(np.append(own.diagonal, copies.diagonal))
    off = Csr(*map(upload, _square(own.rows, copies, first, stop)))
    return Overlap(matrix.backend.matrix(diagonal, off), Halo(ranks, offsets, copies.nodes), depth)


def _fetch_rings(
    own: _Ring, matrix: Matrix, ranks: Ranks, offsets: Array
) -> tuple[list[_Ring], int]:
    """The rings around a rank's rows, and how many steps they allow. All ranks stop together."""
    first, stop = offsets[ranks.rank : ranks.rank + 2]
    most_copies = matrix.policy.halo_share * matrix.n / ranks.size
    rings: list[_Ring] = []
    known = np.zeros(0, np.int64)
    while len(rings) < matrix.policy.deepest:
        columns = (rings[-1] if rings else own).rows.indices
        nodes = np.setdiff1d(columns[(columns < first) | (columns >= stop)], known)
        widest, copies = ranks.max(np.array([len(nodes), len(known) + len(nodes)]))
        if copies > most_copies:
            break
        if not widest:  # no rank can reach anything more
            return rings, ANY_DEPTH
        asked = ranks.comm.alltoall(np.split(nodes, np.searchsorted(nodes, offsets[1:-1])))
        answers = [(own.rows[k - first], own.diagonal[k - first]) for k in asked]
        rows, diagonals = zip(*ranks.comm.alltoall(answers))
        rings.append(_Ring(nodes, sp.vstack(rows, "csr"), np.concatenate(diagonals)))
        known = np.union1d(known, nodes)
    return rings, len(rings)


def _merged(rings: list[_Ring], own: _Ring) -> _Ring:
    """All the rings as one. There may be none."""
    empty = _Ring(own.nodes[:0], own.rows[:0], own.diagonal[:0])
    nodes, rows, diagonals = zip(empty, *rings)
    joined = np.concatenate(nodes)
    order = np.argsort(joined)
    return _Ring(joined[order], sp.vstack(rows, "csr")[order], np.concatenate(diagonals)[order])


def _square(own: sp.csr_array, copies: _Ring, first: int, stop: int) -> Csr:
    """The own rows and then the copies, numbered from 0, less the entries that lead elsewhere."""
    later_ends = own.nnz + copies.rows.indptr[1:].astype(np.int64)
    indptr = np.append(own.indptr.astype(np.int64), later_ends)
    columns = np.append(own.indices, copies.rows.indices)
    data = np.append(own.data, copies.rows.data)
    remote = np.flatnonzero((columns < first) | (columns >= stop))
    places = columns - first
    places[remote] = stop - first + np.searchsorted(copies.nodes, columns[remote])
    kept = np.ones(len(columns), bool)
    kept[remote] = np.isin(columns[remote], copies.nodes)
    return Csr(np.append(0, np.cumsum(kept))[indptr], places[kept].astype(np.int32), data[kept])


class DeepEngine(WrappedEngine):
    """Its blocks are taller than a signal, by the copies. So it cannot sum over nodes."""

    def __init__(self, overlap: Overlap, local: Engine, ranks: Ranks) -> None:
        super().__init__(local)
        self._ranks = ranks
        matrix, self._halo, self._depth = overlap
        xp = local.xp
        rows = matrix.n - len(self._halo.nodes)
        places = xp.arange(matrix.n, dtype=np.uint32) if local.order is None else local.position
        self._sent = places[xp.asarray(self._halo.sent)]
        self._copies = places[rows:]
        if rows < matrix.n:  # a copy enters as any own row, until it is refreshed
            order = places if local.order is None else local.order
            self.order = xp.where(order < rows, order, 0)
            self.position = places[:rows]
        self._widths: dict[Any, int] = {}

    def tile_width(self, columns: int, dtype: Any, steps: int) -> int:
        """The narrowest that any rank wants, since all must exchange the same tiles."""
        job = columns, dtype, steps
        if job not in self._widths:
            wanted = self._local.tile_width(*job)
            self._widths[job] = -int(self._ranks.max(np.array(-wanted)))
        return self._widths[job]

    def step(self, step: Step) -> None:
        self.sweep([step])

    def sweep(self, steps: Sequence[Step]) -> None:
        fresh: set[int] = set()  # blocks whose copies are right
        rounds = -(-len(steps) // self._depth)
        size = -(-len(steps) // rounds)  # so that they are of equal length
        for start in range(0, len(steps), size):
            run = steps[start : start + size]
            stale = {key: block for key, block in _inputs(run).items() if key not in fresh}
            self._refresh([*stale.values()])
            self._local.sweep(run)
            fresh |= stale.keys()
            fresh -= {id(step.out) for step in run}

    def _refresh(self, blocks: list[Array]) -> None:
        """All in one message for each neighbour."""
        if len(self._sent) or len(self._copies):
            outgoing = np.stack([from_gpu(block[self._sent]) for block in blocks], axis=1)
            incoming = self.xp.asarray(self._halo.start(outgoing)())
            for k, block in enumerate(blocks):
                block[self._copies] = incoming[:, k]


def _inputs(steps: Sequence[Step]) -> dict[int, Array]:
    """The blocks that steps read before they write them, by `id` and in the order of reading."""
    inputs, written = {}, set()
    for step in steps:
        for weight, block in (1.0, step.x), (step.c, step.out), (step.d, step.z):
            if weight and id(block) not in written:
                inputs[id(block)] = block
        written.add(id(step.out))
    return inputs
