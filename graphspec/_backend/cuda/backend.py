"""The GPU backend. Every sparse operation is a sort or our own kernel, never cuSPARSE."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import pairwise
from typing import Any

import cupy
import numpy as np

from .. import pool
from ..arrays import Array, Csr, on_gpu
from ..engine import Step
from ..host import HOST, HostBackend
from ..policy import Policy
from ..seam import Backend, Matrix
from . import network
from .costs import RATES, GpuCosts
from .engine import CudaMatrix
from .launcher import LONG_ROW, MOST_COLUMNS, Launcher, reduce_rows, widest_pack

MEMORY_SHARE = 0.8  # of what is free; the rest is for fragmentation and library workspaces


class CudaBackend(Backend):
    name = "cuda"
    xp = cupy
    network = network
    piece = LONG_ROW
    rates, costs = RATES, GpuCosts

    def __init__(self, policy: Policy | None = None, data: Any = None) -> None:
        """On the GPU that holds the data, or else the current one."""
        super().__init__(policy)
        self._pool = pool.shared()  # which lasts as long as someone holds it
        if on_gpu(data):
            self._device = (data if isinstance(data, cupy.ndarray) else data.data).device
        else:
            self._device = cupy.cuda.Device()

    def __reduce__(self) -> tuple[Any, ...]:
        return CudaBackend, (self.policy,)  # CuPy unpickles arrays on the current device

    def active(self) -> AbstractContextManager[Any]:
        device: AbstractContextManager[Any] = cupy.cuda.Device(self._device.id)
        return device

    @property
    def host(self) -> Backend:
        return HOST if self.policy == HOST.policy else HostBackend(self.policy)

    def adopt(self, matrix: Matrix) -> Matrix:
        return CudaMatrix.copy_of(matrix, self)

    def upload(self, block: Array) -> Array:
        """`cupy.asarray` would first copy it to other memory on the host."""
        copy = cupy.empty(block.shape, block.dtype)
        copy.set(np.ascontiguousarray(block))
        return copy

    def download(self, block: Array) -> Array:
        """Into memory that has been used before: fresh pages take longer than the transfer."""
        return cupy.ascontiguousarray(block).get(out=self._pool.empty(block.shape, block.dtype))

    def has_any(self, mask: Array) -> bool:
        """CuPy takes seconds to compile its own `any`."""
        return bool(mask.size and float(self.column_peaks(mask.astype("f4").reshape(-1, 1))[0]))

    def read(self, matrix: Any) -> Csr:
        if not on_gpu(matrix):
            return Csr(*map(cupy.asarray, HOST.read(matrix)))
        rows, columns, data = self._triplets(matrix)
        height, width = matrix.shape
        if self.has_any((rows < 0) | (rows >= height) | (columns < 0) | (columns >= width)):
            raise ValueError(f"the matrix has an index outside its shape, {matrix.shape}")
        keys, values = _sum_by_key(_keys(rows, columns, width), data.astype(np.float64)[:, None])
        stored = values[:, 0] != 0
        return _from_keys(keys[stored], values[:, 0][stored], height, width)

    def _triplets(self, matrix: Any) -> tuple[Array, Array, Array]:
        if isinstance(matrix, cupy.ndarray):
            rows, columns = cupy.nonzero(matrix)
            return rows, columns, matrix[rows, columns]
        if matrix.format in ("csr", "csc"):
            major = self.rows(Csr(matrix.indptr, matrix.indices, matrix.data))
            ends = (major, matrix.indices) if matrix.format == "csr" else (matrix.indices, major)
            return *ends, matrix.data
        coo = matrix if matrix.format == "coo" else matrix.tocsr().tocoo()
        return coo.row, coo.col, coo.data

    def with_mirror(self, csr: Csr) -> tuple[Csr, Array]:
        n, rows = len(csr.indptr) - 1, self.rows(csr)
        if len(rows) == 0:
            return csr, csr.data
        keys, mirrored = _keys(rows, csr.indices, n), _keys(csr.indices, rows, n)
        order = cupy.argsort(mirrored)
        if not self.has_any(mirrored[order] != keys):
            return csr, csr.data[order]
        values = cupy.zeros((2 * len(keys), 2))
        values[: len(keys), 0] = values[len(keys) :, 1] = csr.data
        keys, values = _sum_by_key(cupy.concatenate([keys, mirrored]), values)
        return _from_keys(keys, values[:, 0].copy(), n, n), values[:, 1].copy()

    def rows(self, csr: Csr) -> Array:
        return network.rows_of(csr)

    def row_sums(self, csr: Csr) -> Array:
        return _run_sums(csr.indptr, csr.data)

    def matrix(self, diagonal: Array, off: Csr) -> Matrix:
        return CudaMatrix(self, diagonal, off)

    def column_peaks(self, block: Array) -> Array:
        return reduce_rows(cupy.ascontiguousarray(block), peak=True)

    def product(self, pattern: Csr, columns: int) -> Callable[[Array, Array], Array]:
        launch = Launcher(pattern, columns)

        def multiply(data: Array, x: Array) -> Array:
            out = cupy.empty((len(pattern.indptr) - 1, x.shape[1]), x.dtype)
            launch(data, None, Step(out, x))
            return out

        return multiply

    def row_products(self, matrix: Csr, cuts: list[int]) -> Callable[[Array], Callable[..., None]]:
        indptr, indices, data = map(cupy.asarray, matrix)
        launchers = [
            Launcher(Csr(indptr[a : b + 1], indices, None), cuts[-1], matrix.indptr[a : b + 1])
            for a, b in pairwise(cuts)
        ]
        cupy.cuda.get_current_stream().synchronize()  # later calls may come on other streams

        def for_blocks_like(model: Array) -> Callable[..., None]:
            form = model.dtype, model.shape[1], widest_pack(model, 0)  # new blocks are aligned
            runs = [launcher.bound(*form) for launcher in launchers]
            return lambda k, out, x, z, d: runs[k](data, None, out, x, z, 1.0, 0.0, 0.0, d)

        return for_blocks_like

    def memory(self) -> int:
        return int(cupy.cuda.runtime.memGetInfo()[1])

    def require_reachable(self, signal: Array) -> None:
        if on_gpu(signal) and signal.device.id != self._device.id:
            raise ValueError(
                f"the signal is on GPU {signal.device.id} and the operator on GPU "
                f"{self._device.id}; copy the signal over, or build the operator there"
            )

    def map_columns(self, function: Callable[[Array], Array], signal: Array, blocks: int) -> Array:
        if on_gpu(signal):
            return function(signal)
        free = cupy.cuda.runtime.memGetInfo()[0] + cupy.get_default_memory_pool().free_bytes()
        column_bytes = max(1, blocks) * signal.shape[-2] * 8  # in float64
        fitting = int(MEMORY_SHARE * free / column_bytes)
        size = min(MOST_COLUMNS, max(2, fitting // 2 * 2))  # a complex column is a pair
        width = signal.shape[-1]
        if width <= size or not blocks:
            return self.download(function(self.upload(signal)))
        result: Array = None
        for start in range(0, width, size):
            chunk = np.ascontiguousarray(signal[..., start : start + size])
            part = function(self.upload(chunk)).get()
            if result is None:
                result = np.empty((*part.shape[:-1], width), part.dtype)
            result[..., start : start + size] = part
        return result


def _keys(rows: Array, columns: Array, width: int) -> Array:
    return rows.astype(np.int64) * width + columns


def _from_keys(keys: Array, data: Array, height: int, width: int) -> Csr:
    if len(keys) == 0:
        return Csr(cupy.zeros(height + 1, np.int64), keys.astype(np.int32), data)
    indptr = cupy.searchsorted(keys, cupy.arange(height + 1) * width).astype(np.int64)
    return Csr(indptr, (keys % width).astype(np.int32), data)


def _sum_by_key(keys: Array, values: Array) -> tuple[Array, Array]:
    """The distinct keys in order, and for each the sum of its rows of values."""
    if len(keys) == 0:
        return keys, values
    order = cupy.argsort(keys)
    keys, values = keys[order], values[order]
    edge = cupy.ones(1, bool)
    runs = cupy.flatnonzero(cupy.concatenate([edge, keys[1:] != keys[:-1], edge]))
    if len(runs) > len(keys):
        return keys, values
    sums = [_run_sums(runs, values[:, k].copy()) for k in range(values.shape[1])]
    return keys[runs[:-1]], cupy.stack(sums, axis=1)


def _run_sums(starts: Array, data: Array) -> Array:
    """By the step kernel. CuPy's own ways use atomics or a running sum, and lose digits."""
    column = Csr(starts, cupy.zeros(len(data), np.int32), data)
    sums = cupy.empty((len(starts) - 1, 1))
    Launcher(column, 1)(data, None, Step(sums, cupy.ones((1, 1))))
    return sums[:, 0]
