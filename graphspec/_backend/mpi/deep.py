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


class Overlap(NamedTuple):
    matrix: Matrix  # of the rank's own rows, and then those of `halo.nodes`
    halo: Halo
    depth: int


def overlap(matrix: Matrix, ranks: Ranks, offsets: Array) -> Overlap | None:
    """As deep as keeps every rank's copies within a share of a mean rank's rows."""
    n, (first, stop), policy = matrix.n, offsets[ranks.rank : ranks.rank + 2], matrix.policy
    own, diagonal = as_scipy(matrix.off, n), from_gpu(matrix.diagonal)
    rings: list[tuple[Array, sp.csr_array, Array]] = []
    latest, known, depth = own, np.zeros(0, np.int64), 0
    while depth < policy.deepest:
        columns = latest.indices[(latest.indices < first) | (latest.indices >= stop)]
        ring = np.setdiff1d(columns, known)
        widest, most = ranks.max(np.array([len(ring), len(known) + len(ring)]))
        if most > policy.halo_share * n / ranks.size:
            break
        if not widest:  # no rank can reach anything more
            depth = np.iinfo(np.int32).max
            break
        asked = ranks.comm.alltoall(np.split(ring, np.searchsorted(ring, offsets[1:-1])))
        answers = ranks.comm.alltoall([(own[k - first], diagonal[k - first]) for k in asked])
        latest, known = sp.vstack([rows for rows, _ in answers], "csr"), np.union1d(known, ring)
        rings.append((ring, latest, np.concatenate([values for _, values in answers])))
        depth += 1
    if depth < LEAST_DEPTH:
        return None

    order = np.argsort(np.concatenate([known[:0], *(ring for ring, _, _ in rings)]))
    copies = sp.vstack([own[:0], *(rows for _, rows, _ in rings)], "csr")[order]
    diagonal = np.append(diagonal, np.concatenate([diagonal[:0], *(d for *_, d in rings)])[order])
    indptr = np.append(own.indptr.astype(np.int64), own.nnz + copies.indptr[1:].astype(np.int64))
    columns, data = np.append(own.indices, copies.indices), np.append(own.data, copies.data)
    places, remote = columns - first, np.flatnonzero((columns < first) | (columns >= stop))
    places[remote] = stop - first + np.searchsorted(known, columns[remote])
    kept = np.ones(len(columns), bool)
    kept[remote] = np.isin(columns[remote], known)
    off = Csr(np.append(0, np.cumsum(kept))[indptr], places[kept].astype(np.int32), data[kept])
    upload = matrix.backend.xp.asarray
    whole = matrix.backend.matrix(upload(diagonal), Csr(*map(upload, off)))
    return Overlap(whole, Halo(ranks, offsets, known), depth)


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
            self.order, self.position = order * (order < rows), places[:rows]
        self._widths: dict[Any, int] = {}

    def tile_width(self, columns: int, dtype: Any, steps: int) -> int:
        if (job := (columns, dtype, steps)) not in self._widths:  # all must exchange the same tiles
            self._widths[job] = -int(self._ranks.max(np.array(-self._local.tile_width(*job))))
        return self._widths[job]

    def step(self, step: Step) -> None:
        self.sweep([step])

    def sweep(self, steps: Sequence[Step]) -> None:
        fresh: set[int] = set()  # blocks whose copies are right
        size = -(-len(steps) // -(-len(steps) // self._depth))  # rounds of equal length
        for start in range(0, len(steps), size):
            run, stale, written = steps[start : start + size], dict[int, Array](), set[int]()
            for out, x, z, _, _, c, d in run:
                for block in [x] + [out] * bool(c) + [z] * bool(d):
                    if id(block) not in written | fresh:
                        stale[id(block)] = block
                written.add(id(out))
            self._refresh([*stale.values()])
            self._local.sweep(run)
            fresh = (fresh | {*stale}) - written

    def _refresh(self, blocks: list[Array]) -> None:
        """All in one message for each neighbour."""
        if len(self._sent) or len(self._copies):
            outgoing = np.stack([from_gpu(block[self._sent]) for block in blocks], axis=1)
            incoming = self.xp.asarray(self._halo.start(outgoing)())
            for k, block in enumerate(blocks):
                block[self._copies] = incoming[:, k]
