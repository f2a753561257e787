"""The CPU's engines that need no compiling. The one that does is in `cpu/engine.py`."""

import numpy as np

from . import tall, threads
from .arrays import Array, as_scipy
from .engine import Engine, Step
from .seam import Matrix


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
        self._diagonal, self._off = matrix.diagonal[:, None], as_scipy(matrix.off)

    def step(self, step: Step) -> None:
        out, x, z, a, b, c, d = step
        total = self._off @ x  # in float64, which long rows need
        total += self._diagonal * x
        total *= a
        for weight, block in (b, x), (c, out), (d, z):
            if weight:
                total += weight * block
        out[...] = total


class DenseEngine(HostEngine):
    """For connectomes and kernel matrices, which have few zeros."""

    def __init__(self, matrix: Matrix) -> None:
        full = as_scipy(matrix.off).toarray()
        np.fill_diagonal(full, matrix.diagonal)
        self._matrices = {8: full}  # by the bytes in a number

    def step(self, step: Step) -> None:
        out, x, z, a, b, c, d = step
        if out.itemsize not in self._matrices:
            self._matrices[out.itemsize] = self._matrices[8].astype(out.dtype)
        total = self._matrices[out.itemsize] @ x

        def finish(start: int, stop: int) -> None:
            part = total[start:stop]
            part *= a
            for weight, block in (b, x), (c, out), (d, z):
                if weight:
                    part += out.dtype.type(weight) * block[start:stop]
            out[start:stop] = part

        threads.for_chunks(finish, len(out), 8 * out[0].nbytes)
