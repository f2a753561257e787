"""Matrices on a GPU."""

import cupy
import numpy as np

from ..host import compiled
from ..seam import Array, Backend, Csr, Engine, Matrix, Step
from .launcher import Launcher

# The order is found on the host, so it costs a GPU more steps than a CPU. It gains nothing while
# a block fits in the card's cache.
STEPS_TO_REORDER, LARGE_GRAPH = 100, 1_000_000


class CudaEngine(Engine):
    xp = cupy

    def __init__(self, diagonal: Array, off: Csr, reorder: bool) -> None:
        if reorder:
            ordering = compiled("ordering")
            on_host = Csr(*(part.get() for part in off))
            order = ordering.locality_order(on_host)[0]
            if order is not None:
                position = ordering.invert(order)
                off = Csr(*map(cupy.asarray, ordering.renumber(on_host, order, position)))
                self.order, self.position = (
                    cupy.asarray(rows.astype(np.int32)) for rows in (order, position)
                )
                diagonal = diagonal[self.order]
        self._launch = Launcher(off, len(diagonal))
        with np.errstate(over="ignore"):  # entries beyond float32's range are used in float64 only
            single = off.data.astype(np.float32), diagonal.astype(np.float32)
        self._values = {8: (off.data, diagonal), 4: single}
        cupy.cuda.get_current_stream().synchronize()  # later calls may come on other streams

    def step(self, step: Step) -> None:
        self._launch(*self._values[step.out.itemsize], step)

    def take(self, source: Array, rows: Array, out: Array) -> None:
        if rows is not None and source.dtype == out.dtype:
            cupy.take(source, rows, axis=0, out=out)
        else:
            super().take(source, rows, out)


class CudaMatrix(Matrix):
    def __init__(self, backend: Backend, diagonal: Array, off: Csr) -> None:
        super().__init__(backend, diagonal, off)
        self._engines: dict[bool, Engine] = {}

    def engine(self, columns: int, steps: int, repeatable: bool = False) -> Engine:
        # A filter is likely to be applied again; a solver's job must repay the order by itself.
        enough = STEPS_TO_REORDER * (20 if repeatable else 1)
        reorder = self._record(columns, steps, repeatable) >= enough and self.entries >= LARGE_GRAPH
        if reorder not in self._engines:
            self._engines[reorder] = CudaEngine(self.diagonal, self.off, reorder)
        return self._engines[reorder]
