"""Matrices on a GPU."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import cupy
import numpy as np

from ..arrays import Array, Csr
from ..engine import Engine, Step
from ..seam import Backend, Matrix
from ..threads import loading_kernels
from . import columns
from .launcher import Launcher, reduce_rows

# A model, in seconds. The order is found on the host, which takes a start-up and a time for each
# entry. In return a step on one column saves, for each entry, 16 bytes of traffic at 2 TB/s.
ORDER_START, ORDER_PER_ENTRY, SAVED_PER_ENTRY = 1.0, 40e-9, 8e-12
LARGE_GRAPH = 1_000_000  # entries: below this, the card's cache holds the rows in any order


def work_to_reorder(entries: int) -> float:
    """The steps on one column that would have repaid a locality order."""
    if entries < LARGE_GRAPH:
        return math.inf
    return (ORDER_START / entries + ORDER_PER_ENTRY) / SAVED_PER_ENTRY


class CudaEngine(Engine):
    xp = cupy

    def __init__(self, matrix: "CudaMatrix", reorder: bool) -> None:
        diagonal, off, indptr = matrix.diagonal, matrix.off, matrix.host_indptr
        if reorder:
            with loading_kernels():
                from ..cpu import ordering
            on_host = matrix.on_host.off
            order = ordering.locality_order(
                on_host, lambda: matrix.search, matrix.policy.smallest_level
            )[0]
            if order is not None:
                position = ordering.invert(order)
                renumbered = ordering.renumber(on_host, order, position)
                off, indptr = Csr(*map(cupy.asarray, renumbered)), renumbered.indptr
                self.order = cupy.asarray(order.astype(np.int32))
                self.position = cupy.asarray(position.astype(np.int32))
                diagonal = diagonal[self.order]
        self.pattern = off
        self._launch = Launcher(off, len(diagonal), indptr)
        with np.errstate(over="ignore"):  # entries beyond float32's range are used in float64 only
            single = off.data.astype(np.float32), diagonal.astype(np.float32)
        self.values = {8: (off.data, diagonal), 4: single}
        cupy.cuda.get_current_stream().synchronize()  # later calls may come on other streams

    def step(self, step: Step) -> None:
        self._launch(*self.values[step.out.itemsize], step)

    def sweep(self, steps: Sequence[Step]) -> None:
        self._launch.sweep(*self.values[steps[0].out.itemsize], steps)

    def combine(self, out: Array, x: Array, a: Any, c: Any = 1.0, rows: Array = None) -> None:
        if columns.suits(out, x, rows) and x.shape[1:] == out.shape[1:]:
            columns.combine(out, x, a, c, rows)
        else:
            super().combine(out, x, a, c, rows)

    def partial_dots(self, u: Array, v: Array, rows: Array = None) -> Array:
        return columns.partial_dots(u, v, rows)

    def total(self, partial: Array) -> Array:
        return reduce_rows(partial)

    turn = staticmethod(columns.turn)
    descend = staticmethod(columns.descend)

    def dot(self, u: Array, v: Array, rows: Array = None) -> Array:
        if rows is not None and columns.suits(u, v, rows):
            return reduce_rows(columns.partial_dots(u, v, rows))
        v = v if rows is None else v * rows
        return reduce_rows(cupy.ascontiguousarray(u), cupy.ascontiguousarray(v))

    def take(self, source: Array, rows: Array, out: Array) -> None:
        if rows is not None and source.dtype == out.dtype:
            cupy.take(source, rows, axis=0, out=out)
        else:
            super().take(source, rows, out)


class CudaMatrix(Matrix):
    """Whatever the host finds of a matrix, such as its components, comes from the copy there."""

    def __init__(
        self, backend: Backend, diagonal: Array, off: Csr, host_indptr: Array = None
    ) -> None:
        self.host_indptr = off.indptr.get() if host_indptr is None else host_indptr
        self._on_host: Matrix | None = None
        super().__init__(backend, diagonal, off)

    @classmethod
    def copy_of(cls, matrix: Matrix, backend: Backend) -> "CudaMatrix":
        off = Csr(*map(cupy.asarray, matrix.off))
        copy = cls(backend, cupy.asarray(matrix.diagonal), off, matrix.off.indptr)
        copy._on_host, copy.largest_entry = matrix, matrix.largest_entry
        return copy

    @property
    def on_host(self) -> Matrix:
        if self._on_host is None:
            off = Csr(self.host_indptr, self.off.indices.get(), self.off.data.get())
            self._on_host = self.backend.host.matrix(self.diagonal.get(), off)
        return self._on_host

    @functools.cached_property
    def components(self) -> tuple[int, Array]:
        return self.on_host.components

    @functools.cached_property
    def search(self) -> tuple[Array, Array]:
        return self.on_host.search

    def to_scipy(self) -> Any:
        return self.on_host.to_scipy()

    def like(self, diagonal: Array, data: Array) -> Matrix:
        return CudaMatrix(self.backend, diagonal, self.off._replace(data=data), self.host_indptr)

    def _longest_row(self) -> int:
        return int(np.diff(self.host_indptr).max(initial=0))

    def _choose(self, columns: int, steps: int, work: float) -> bool:
        """Whether to reorder."""
        return work >= (self.policy.gpu_steps_to_reorder or work_to_reorder(self.entries))

    def _build(self, kind: bool) -> Engine:
        return CudaEngine(self, reorder=kind)
