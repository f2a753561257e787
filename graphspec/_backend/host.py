"""The CPU backend: SciPy for small jobs, compiled kernels for large ones."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from . import machine, network, reading, tall, threads
from .arrays import Array, Csr, Floats, as_scipy, from_gpu, on_gpu
from .engine import Engine
from .host_engines import TINY_PRODUCT, DenseEngine, ScipyEngine
from .seam import Backend, Matrix
from .threads import loading_kernels

LARGE_PRODUCT = 3_000  # entries: rectangular products serve training, which repeats them
# On fewer columns BLAS waits for memory, so the matrix must be so many times denser to gain by it.
WIDE_FOR_BLAS, NARROW_HANDICAP = 8, 2.5
PRODUCTS_TO_FILL = 12  # columns times steps: fewer do not repay making the dense array
FEW_ENTRIES = 600  # Python has searched these before SciPy has checked its arguments
SHORT_DOT = 4096  # numbers: BLAS would share a longer one among threads that then spin beside ours
ROWS_END_TO_END = 256  # enough to hide what NumPy spends on starting each row


class ScipyProduct:
    """A small rectangular pattern's products."""

    def __init__(self, pattern: Csr, columns: int) -> None:
        self._pattern, self._columns = pattern, columns
        self._last: tuple[Array, Any] = None, None

    def __call__(self, data: Array, x: Array) -> Array:
        last = self._last  # building the array costs more than a small product
        if last[0] is not data:
            last = self._last = data, as_scipy(self._pattern._replace(data=data), self._columns)
        return last[1] @ x


class HostMatrix(Matrix):
    def _choose(self, columns: int, steps: int, work: float) -> str:
        policy = self.policy
        if self._suits_blas(columns, steps):
            return "dense"
        if self.entries * columns * steps < policy.least_job_to_compile(self.n, self.entries):
            return "dense" if self.n**2 * columns <= TINY_PRODUCT else "scipy"
        return "reordered" if work >= policy.steps_to_reorder else "compiled"

    def _suits_blas(self, columns: int, steps: int) -> bool:
        share = self.policy.dense_entries
        if columns < WIDE_FOR_BLAS:
            share *= NARROW_HANDICAP
        is_dense = self.entries >= max(share * self.n**2, self.policy.large_graph)
        return is_dense and columns * steps >= PRODUCTS_TO_FILL

    @functools.cached_property
    def components(self) -> tuple[int, Array]:
        if self.entries <= FEW_ENTRIES:
            return _components_in_python(self.off)
        if self.entries < self.policy.large_graph or self.n <= self.policy.small_graph:
            return super().components
        # A component ends where the search has visited every node that it has seen.
        order, reach = self.search
        labels = np.empty(self.n, np.int64)
        ends = np.flatnonzero(reach == np.arange(1, self.n + 1, dtype=np.uint32)) + 1
        labels[order] = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
        return len(ends), labels

    def _build(self, kind: str) -> Engine:
        if kind == "scipy":
            return ScipyEngine(self)
        if kind == "dense":
            return DenseEngine(self)
        with loading_kernels():
            from .cpu.engine import CompiledEngine
        return CompiledEngine(self, reorder=kind == "reordered")


class HostBackend(Backend):
    name = "cpu"
    xp = np
    network = network

    def read(self, matrix: Any) -> Csr:
        matrix = from_gpu(matrix)
        if not sp.issparse(matrix):
            return reading.from_dense(matrix)
        csr = reading.canonical_copy(matrix) if matrix.format == "csr" else None
        if csr is None or not csr.data.all():
            return reading.repaired(matrix)
        return csr

    def read_tidy(self, matrix: Any, signed: bool) -> tuple[Csr, bool] | None:
        if isinstance(matrix, np.ndarray):
            return reading.tidy_dense(matrix, signed)
        if sp.issparse(matrix) and matrix.format in ("csr", "csc"):
            return reading.tidy_compressed(matrix, signed, self.policy)
        return None

    def with_mirror(self, csr: Csr) -> tuple[Csr, Array]:
        is_quick_to_check = reading.suits_kernel(csr, self.policy)  # far quicker than a transpose
        if is_quick_to_check and reading.symmetry_and_loops(csr, self.policy)[0]:
            return csr, csr.data
        matrix = as_scipy(csr)
        mirror = matrix.tocsc()  # whose arrays are the transpose's rows
        if np.array_equal(csr.indptr, mirror.indptr) and (csr.indices == mirror.indices).all():
            return csr, mirror.data
        imaginary = as_scipy(Csr(mirror.indptr, mirror.indices, 1j * mirror.data))
        both = reading.from_scipy(matrix + imaginary)  # one merge that keeps the two values apart
        return both._replace(data=both.data.real.copy()), both.data.imag.copy()

    def rows(self, csr: Csr) -> Array:
        return reading.rows_of(csr)

    @np.errstate(over="ignore", invalid="ignore")  # callers check
    def row_sums(self, csr: Csr) -> Array:
        starts = csr.indptr[:-1]
        (filled,) = (csr.indptr[1:] > starts).nonzero()  # `reduceat` would misread an empty row
        sums = np.zeros(len(starts))
        sums[filled] = np.add.reduceat(csr.data, starts[filled])
        return sums

    def matrix(self, diagonal: Array, off: Csr) -> Matrix:
        return HostMatrix(self, diagonal, off)

    def product(self, pattern: Csr, columns: int) -> Callable[[Array, Array], Array]:
        if len(pattern.indices) < LARGE_PRODUCT:
            return ScipyProduct(pattern, columns)
        with loading_kernels():
            from .cpu.product import CompiledProduct
        return CompiledProduct(pattern)

    def transposed_product(self, matrix: Csr, rows: Array, steps: int) -> Callable[[Array], Array]:
        """From a float64 block x to Mᵀx, for any square matrix. `rows` holds each entry's row."""
        if len(rows) * steps < self.policy.least_job_to_compile(len(matrix.indptr) - 1, len(rows)):
            product: Callable[[Array], Array] = as_scipy(matrix).T.__matmul__
            return product
        with loading_kernels():
            from .cpu.product import CompiledTransposedProduct
        return CompiledTransposedProduct(matrix, rows)

    def column_peaks(self, block: Array) -> Array:
        n, width = block.shape
        if n <= ROWS_END_TO_END:
            return abs(block).max(axis=0, initial=0)
        if width == 1 and block.dtype.kind == "f":
            # With no copy, since every signal is checked by this.
            return np.maximum(block.max(axis=0), -block.min(axis=0))
        # NumPy reduces a tall block slowly, a short row at a time, so rows are laid end to end.
        sizes = np.abs(block)
        runs = n // ROWS_END_TO_END
        whole, rest = sizes[: runs * ROWS_END_TO_END], sizes[runs * ROWS_END_TO_END :]
        peaks = whole.reshape(runs, ROWS_END_TO_END * width).max(axis=0, initial=0)
        return np.vstack([peaks.reshape(ROWS_END_TO_END, width), rest]).max(axis=0)

    def sum_of_squares(self, array: Array) -> Array:
        if array.size <= SHORT_DOT:
            return np.vdot(array, array)  # which never warns of an overflow
        flat = array.reshape(-1)
        whole = len(flat) // SHORT_DOT * SHORT_DOT
        runs = flat[:whole].reshape(-1, SHORT_DOT)
        sums = np.empty(len(runs))

        def add(start: int, stop: int) -> None:
            with np.errstate(all="ignore"):
                sums[start:stop] = np.vecdot(runs[start:stop], runs[start:stop])

        threads.for_chunks(add, len(runs), SHORT_DOT * flat.itemsize)
        return np.einsum("i->", np.append(sums, self.sum_of_squares(flat[whole:])))

    def sums_of_squares(self, arrays: list[Array]) -> Floats:
        return np.array([self.sum_of_squares(array) for array in arrays], np.float64)

    def times(self, u: Array, matrix: Array, out: Array = None, add: bool = False) -> Array:
        if out is None:
            out = np.empty((u.shape[-2], matrix.shape[1]), np.result_type(u, matrix))
        tall.times(u, np.ascontiguousarray(matrix), out, add)
        return out

    def memory(self) -> int:
        return machine.memory()

    def require_reachable(self, signal: Array) -> None:
        if on_gpu(signal):
            raise TypeError(
                "the signal is on a GPU but the operator is on the CPU. Build the operator with "
                "device='cuda', or copy the signal over with .get()"
            )


def _components_in_python(off: Csr) -> tuple[int, Array]:
    """As `Matrix.components`, by breadth-first search."""
    starts, neighbours = off.indptr.tolist(), off.indices.tolist()
    labels = [-1] * (len(starts) - 1)
    count = 0
    for root, label in enumerate(labels):
        if label >= 0:
            continue
        labels[root] = count
        queue = [root]
        for node in queue:
            for neighbour in neighbours[starts[node] : starts[node + 1]]:
                if labels[neighbour] < 0:
                    labels[neighbour] = count
                    queue.append(neighbour)
        count += 1
    return count, np.array(labels, np.int64)


HOST = HostBackend()
