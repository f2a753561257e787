"""Matrices on a GPU."""

import math

import cupy
import numpy as np

from ..arrays import Array, Csr
from ..engine import Engine, Step
from ..seam import Matrix
from ..threads import loading_kernels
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

    def __init__(self, matrix: Matrix, reorder: bool) -> None:
        diagonal, off = matrix.diagonal, matrix.off
        if reorder:
            with loading_kernels():
                from ..cpu import ordering
            on_host = Csr(*(part.get() for part in off))
            order = ordering.locality_order(
                on_host, lambda: matrix.search, matrix.policy.smallest_level
            )[0]
            if order is not None:
                position = ordering.invert(order)
                off = Csr(*map(cupy.asarray, ordering.renumber(on_host, order, position)))
                self.order = cupy.asarray(order.astype(np.int32))
                self.position = cupy.asarray(position.astype(np.int32))
                diagonal = diagonal[self.order]
        self.pattern = off
        self._launch = Launcher(off, len(diagonal))
        with np.errstate(over="ignore"):  # entries beyond float32's range are used in float64 only
            single = off.data.astype(np.float32), diagonal.astype(np.float32)
        self.values = {8: (off.data, diagonal), 4: single}
        cupy.cuda.get_current_stream().synchronize()  # later calls may come on other streams

    def step(self, step: Step) -> None:
        self._launch(*self.values[step.out.itemsize], step)

    def dot(self, u: Array, v: Array, rows: Array = None) -> Array:
        v = v if rows is None else v * rows
        return reduce_rows(cupy.ascontiguousarray(u), cupy.ascontiguousarray(v))

    def take(self, source: Array, rows: Array, out: Array) -> None:
        if rows is not None and source.dtype == out.dtype:
            cupy.take(source, rows, axis=0, out=out)
        else:
            super().take(source, rows, out)


class CudaMatrix(Matrix):
    def _choose(self, columns: int, steps: int, work: float) -> bool:
        """Whether to reorder."""
        return work >= (self.policy.gpu_steps_to_reorder or work_to_reorder(self.entries))

    def _build(self, kind: bool) -> Engine:
        return CudaEngine(self, reorder=kind)
