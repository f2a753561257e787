"""The CPU's engines that need no compiling. The one that does is in `cpu/engine.py`."""

import numpy as np

from . import tall, threads
from .arrays import Array, Csr, as_scipy
from .engine import Engine, Step
from .seam import Matrix

TINY_PRODUCT = 20_000  # multiplications: BLAS has finished these before SciPy has begun


class HostEngine(Engine):
    """Sums over nodes in fixed chunks, so that their bits do not depend on the threads."""

    def dot(self, u: Array, v: Array, rows: Array = None) -> Array:
        return self._sum_over_rows("ij,ij->j", u, v if rows is None else v * rows)

    def moments(self, stack: Array, block: Array) -> Array:
        return self._sum_over_rows("kij,ij->k", stack, block)

    def inner(self, u: Array, v: Array) -> Array:
        return tall.inner(u, v)

    def _sum_over_rows(self, formula: str, u: Array, v: Array) -> Array:
        # Not BLAS: its bits depend on its thread count, and its threads spin beside ours.
        if v.nbytes <= threads.CHUNK_BYTES:
            return np.einsum(formula, u, v)
        sums = {}

        def chunk(start: int, stop: int) -> None:
            sums[start] = np.einsum(formula, u[..., start:stop, :], v[start:stop])

        threads.for_chunks(chunk, len(v), 2 * v[0].nbytes)
        return np.sum([sums[start] for start in sorted(sums)], axis=0, dtype=float)


class ScipyEngine(HostEngine):
    """The plain statement of a step, which the kernels are tested against."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix = as_scipy(_with_diagonal(matrix))

    def step(self, step: Step) -> None:
        total = self._matrix @ step.x  # in float64, which long rows need
        _finish(step, total)


class DenseEngine(HostEngine):
    """For tiny graphs, and for connectomes and kernel matrices, which have few zeros."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrices = {8: matrix.to_dense()}  # by the bytes in a number

    def step(self, step: Step) -> None:
        out, x, z = step[:3]
        # Rounding the matrix to float32 would cost a tiny product digits, and save it no time.
        itemsize = 8 if len(x) * x.size <= TINY_PRODUCT else out.itemsize
        if itemsize not in self._matrices:
            self._matrices[itemsize] = self._matrices[8].astype(out.dtype)
        total = self._matrices[itemsize] @ x
        if out.nbytes <= threads.CHUNK_BYTES:
            return _finish(step, total)

        def finish_rows(start: int, stop: int) -> None:
            rows = slice(start, stop)
            blocks = out[rows], x[rows], None if z is None else z[rows]
            _finish(Step(*blocks, *step[3:]), total[rows])

        threads.for_chunks(finish_rows, len(out), 8 * out[0].nbytes)


def _finish(step: Step, product: Array) -> None:
    """The rest of a step, given M @ x, which it overwrites."""
    out, x, z, a, b, c, d = step
    if a != 1:
        product *= a
    if b:
        product += float(b) * x
    if c == -1:  # as in Chebyshev's recurrence
        product -= out
    elif c:
        product += float(c) * out
    if d:
        product += float(d) * z
    out[...] = product


def _with_diagonal(matrix: Matrix) -> Csr:
    """Each row ends with its diagonal entry."""
    indptr, indices, data = matrix.off
    starts = indptr + np.arange(len(indptr))
    is_off = np.ones(starts[-1], bool)
    is_off[starts[1:] - 1] = False
    whole = Csr(starts, np.empty(len(is_off), np.int32), np.empty(len(is_off)))
    whole.indices[is_off], whole.data[is_off] = indices, data
    whole.indices[~is_off], whole.data[~is_off] = np.arange(len(starts) - 1), matrix.diagonal
    return whole
