"""Where a factor's entries lie, which is the same for every matrix with one pattern and order."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import int32, int64, uint32, uint64

from ..._backend import threads
from ..._backend.arrays import Array, Csr
from ..._backend.cpu.intrinsics import AHEAD, TILE_VECTORS, prefetch
from ..._backend.cpu.jit import kernel, vector
from ..._backend.cpu.ordering import invert
from .tree import Schedule

WIDTH = 16  # the most columns in a panel: two cache lines of float64
PART_VECTORS = min(2, TILE_VECTORS)  # of such a row, that are summed at once
PART = 8 * PART_VECTORS  # columns
NARROW = 4  # a panel with fewer columns is not worth vector instructions
SHORTEST_RUN = 100_000  # multiplications: less is not worth a wait for another thread

GRAPH_TYPES = vector(int64), vector(uint32), vector(uint32), vector(uint32)
LAYOUT_TYPES = vector(int64), vector(int64), vector(int64), vector(uint32)

Rounds = list[list[int]]  # the panels at which each round's tasks begin, and the last one's end


class Layout(NamedTuple):
    """A triangle in *panels*: row-major blocks of adjacent columns with entries in the same rows.

    A panel's first rows are those of its own columns.
    """

    firsts: Array  # each panel's first column
    starts: Array  # where its part of `rows` starts
    offsets: Array  # and where its values do
    rows: Array


class Sources(NamedTuple):
    """For each panel, the earlier ones that have rows in its columns."""

    starts: Array
    items: Array  # 2³² · the source + the first of its rows that lies in those columns


def for_tasks(cuts: list[int], work: Callable[[int, int], None]) -> None:
    """Call `work(first, stop)` on the panels of each task in a round, in parallel."""
    threads.for_chunks(lambda k, _: work(cuts[k], cuts[k + 1]), len(cuts) - 1, threads.CHUNK_BYTES)


class Structure:
    """Its size is counted at once. The rows themselves are listed when they are first needed."""

    def __init__(self, off: Csr, schedule: Schedule) -> None:
        order, sizes, rounds = schedule
        pieces = (sizes + WIDTH - 1) // WIDTH
        ends = np.cumsum(pieces)
        self.widths = np.full(ends[-1], WIDTH)
        self.widths[ends - 1] = sizes - WIDTH * (pieces - 1)
        self.rounds = [[int(ends[k - 1]) if k else 0 for k in cuts] for cuts in rounds]
        self.order, self.position = order, invert(order)
        self.graph = off.indptr, off.indices.view(np.uint32), order, self.position
        self.owners = np.repeat(np.arange(ends[-1], dtype=np.uint32), self.widths)
        self._firsts = _starts(self.widths)

        self.heights, self._source_counts = np.zeros((2, ends[-1]), np.int64)
        self.parents = np.full(ends[-1], -1, np.int32)  # a root keeps its −1
        self._walk(self.heights, np.empty(0, np.uint32), self._source_counts, np.empty(0, np.int64))
        self.works = self.widths * (self.heights - self.widths / 2) ** 2 / 2  # multiplications
        self.entries, self.work = int(self.widths @ self.heights), float(self.works.sum())

        # A factorisation's threads claim the first round's tasks, and then large panels singly.
        top = self.rounds[0][-1]
        works = np.cumsum(self.works[top:]) // SHORTEST_RUN
        self._large = top + np.flatnonzero(np.diff(works, prepend=0))
        self.runs = np.unique(np.concatenate([self.rounds[0], self._large, ends[-1:]]))
        self._listed: tuple[Layout, Sources] | None = None

    def listed(self) -> tuple[Layout, Sources]:
        if self._listed is None:
            # Vectors run over the end of a narrower panel, and must not reach another thread's.
            padding = (self.widths >= NARROW) * (WIDTH - self.widths)
            starts, offsets = _starts(self.heights), _starts(self.heights * self.widths + padding)
            layout = Layout(self._firsts, starts, offsets, np.empty(starts[-1], np.uint32))
            places = _starts(self._source_counts)
            sources = Sources(places, np.empty(places[-1], np.int64))
            self._walk(starts[:-1].copy(), layout.rows, places[:-1].copy(), sources.items)
            for panel in self._large.tolist():  # so that it waits for the latest sources last
                sources.items[places[panel] : places[panel + 1]].sort()
            self._listed = layout, sources  # only now, since other threads may be reading it
        return self._listed

    def _walk(self, places: Array, rows: Array, source_places: Array, sources: Array) -> None:
        visited = np.full(len(places), -1, np.int32)
        starts = places.copy() if len(rows) else places
        walk = functools.partial(
            _find_rows, *self.graph, self._firsts, self.owners, self.parents, visited,
            starts, places, rows, source_places, sources,
        )  # fmt: skip
        for cuts in self.rounds:
            for_tasks(cuts, walk)


def _starts(counts: Array) -> Array:
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


@kernel(
    *GRAPH_TYPES, vector(int64), vector(uint32), int32[::1], int32[::1],
    vector(int64), int64[::1], uint32[::1], int64[::1], int64[::1], int64, int64,
)  # fmt: skip
def _find_rows(
    indptr: Any, indices: Any, order: Any, position: Any, firsts: Any, owners: Any,
    parents: Any, visited: Any, starts: Any, places: Any, rows: Any,
    source_places: Any, sources: Any, begin: int, end: int,
) -> None:  # fmt: skip
    """A row lies in each panel on the tree's paths from its neighbours. With no `rows`, count."""
    last = len(order) - 1
    for row in range(firsts[begin], firsts[end]):
        prefetch(int64(indptr.ctypes.data) + 8 * order[min(row + 2 * AHEAD, last)])
        prefetch(int64(indices.ctypes.data) + 4 * indptr[order[min(row + AHEAD, last)]])
        own, node = owners[uint64(row)], order[uint64(row)]
        if len(rows):
            rows[uint64(places[own])] = row
        places[own] += 1
        first, count = firsts[own], source_places[own]
        for p in range(uint64(indptr[node]), uint64(indptr[node + 1])):
            panel = owners[position[indices[p]]]
            while panel < own and visited[panel] != row:
                is_new_source = visited[panel] < first
                if len(rows):
                    rows[uint64(places[panel])] = row
                    if is_new_source:
                        sources[uint64(count)] = (
                            (int64(panel) << 32) + places[panel] - starts[panel]
                        )
                count += is_new_source
                places[panel] += 1
                visited[panel] = row
                if parents[panel] < 0:
                    parents[panel] = own
                panel = uint32(parents[panel])
        source_places[own] = count
