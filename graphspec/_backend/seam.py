"""The seam: all that an algorithm may ask of the machine.

A `Backend` is a device. It builds a `Matrix`, which hands out an `Engine` suited to a job. Their
methods are what differs between devices. What does not is a function, at the end of this file.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from .arrays import Array, Csr, Floats, as_scipy, from_gpu, namespace, on_gpu
from .communicator import ALONE, Communicator
from .engine import PIECE, Engine
from .policy import Policy
from .rates import Rates
from .threads import loading_kernels

# `mpi/ranks.py` takes its arrays from here.
__all__ = ["Array", "Backend", "Csr", "Matrix", "from_gpu", "namespace"]


class Matrix(ABC):
    """An immutable symmetric matrix in the caller's node order, with its diagonal kept apart."""

    comm = ALONE

    def __init__(self, backend: "Backend", diagonal: Array, off: Csr) -> None:
        self.backend, self.policy = backend, backend.policy
        self.diagonal, self.off = diagonal, off
        self.n = self.rows = len(diagonal)  # in all, and in this process
        self.entries = len(off.data) + self.n
        self.longest_row = self._longest_row()
        self.work_so_far = 0.0  # in steps on one column
        # No locks, which a fork could inherit held: threads that race build equal engines.
        self._engines: dict[Any, Engine] = {}

    def _longest_row(self) -> int:
        return int(max(0, self.comm.largest(self.off.indptr[1:] - self.off.indptr[:-1])))

    @property
    def on_host(self) -> "Matrix":
        """The same matrix in the host's memory. A GPU's makes that copy once at most."""
        return self

    def engine(
        self, columns: int, steps: int | None = None, repeatable: bool = True, calls: int = 1
    ) -> Engine:
        """The best engine for so many steps on blocks so wide, or for an open-ended iteration.

        A step's bits never depend on the node order, but those of a sum over nodes do. A job with
        no such sum need not be `repeatable`, and then gets an order that earlier ones paid for.
        A job that is meant to be repeated gives the number of `calls` to expect.
        """
        steps = self.policy.usual_steps if steps is None else steps
        work = steps * (columns + 3) / 4  # each column after the first counts as a quarter
        self.work_so_far += work
        if self.n > self.policy.small_graph:  # a small one is not to load the kernels on a guess
            steps *= calls
        kind = self._choose(columns, steps, work if repeatable else self.work_so_far)
        if kind not in self._engines:
            self._engines[kind] = self._build(kind)
        return self._engines[kind]

    def _choose(self, columns: int, steps: int, work: float) -> Any:
        """Which engine to `_build`. `work` is what counts towards reordering."""
        return None

    @abstractmethod
    def _build(self, kind: Any) -> Engine: ...

    def like(self, diagonal: Array, data: Array) -> "Matrix":
        """A matrix with the same pattern, and other values."""
        return self.backend.matrix(diagonal, self.off._replace(data=data))

    @functools.cached_property
    def largest_entry(self) -> float:
        return largest_entry(self.backend, self.comm, self.diagonal, self.off)

    @functools.cached_property
    def total_entries(self) -> float:
        """In all the processes."""
        return float(self.comm.sum(np.array(float(self.entries))))

    def random_block(self, draw: Callable[[tuple[int, int]], NDArray[Any]], columns: int) -> Array:
        """Random rows that depend only on the caller's node numbers. `draw` takes a shape."""
        return self.backend.xp.asarray(draw((self.n, columns)))

    @property
    def numbers(self) -> Array:
        """The caller's number of each row in this process, on the host."""
        return np.arange(self.n)

    def whole(self, values: Array) -> Array:
        """From a value for each row in this process, one for every row."""
        return values

    def at_columns(self, values: Array) -> Array:
        """For each entry off the diagonal, the value of its column's node, where those are."""
        return values[self.off.indices if on_gpu(values) else from_gpu(self.off.indices)]

    @functools.cached_property
    def search(self) -> tuple[Array, Array]:
        """A breadth-first order, and for each place in it how far the search had reached."""
        with loading_kernels():
            from .cpu.ordering import search
        return search(Csr(*map(from_gpu, self.off)))

    @functools.cached_property
    def components(self) -> tuple[int, NDArray[Any]]:
        """How many components there are, and each row's, in order of first node, on the host."""
        # For a symmetric matrix strong components are the same, and need no transpose.
        edges = as_scipy(self.off)
        count, labels = connected_components(edges, connection="strong")
        first = np.full(count, self.n)
        np.minimum.at(first, labels, np.arange(self.n))
        return count, np.argsort(np.argsort(first))[labels]

    def to_scipy(self) -> sp.csr_array:
        edges = as_scipy(self.off)
        return edges + sp.diags_array(from_gpu(self.diagonal), format="csr")

    def to_dense(self) -> Array:
        """On its own device."""
        dense = self.backend.xp.diag(self.diagonal)
        dense[self.backend.rows(self.off), self.off.indices] = self.off.data
        return dense

    def __reduce__(self) -> tuple[Any, ...]:
        return self.backend.matrix, (self.diagonal, self.off)  # engines are rebuilt on demand


class Backend(ABC):
    """A device: its arrays, and the few sparse operations that building a matrix needs."""

    name: str
    xp: Any
    network: Any  # the kernels that only `nn` needs: see `network.py`
    rates = Rates()
    costs: Any = None  # a subclass of `Costs`, if the device needs formulas of its own
    piece = PIECE  # the most terms in a running float32 sum
    comm, first_row = ALONE, 0  # while a matrix is built from several processes' rows

    def __init__(self, policy: Policy | None = None) -> None:
        self.policy = policy or Policy()

    @property
    def host(self) -> "Backend":
        """Where a matrix is built from the host's data, to be given to `adopt`."""
        return self

    def adopt(self, matrix: Matrix) -> Matrix:
        return matrix

    def upload(self, block: Array) -> Array:
        """A block of the host's, on this device."""
        return block

    def download(self, block: Array) -> Array:
        return block

    @abstractmethod
    def read(self, matrix: Any) -> Csr:
        """A copy in float64 with sorted rows, duplicates summed and zeros dropped."""

    def read_tidy(self, matrix: Any, signed: bool) -> tuple[Csr, bool] | None:
        """`read`, and whether there are loops, if a quick look finds it valid and symmetric."""
        return None

    @abstractmethod
    def with_mirror(self, csr: Csr) -> tuple[Csr, Array]:
        """The matrix on the pattern of A + Aᵀ, and the value at (j, i) for each entry (i, j)."""

    @abstractmethod
    def rows(self, csr: Csr) -> Array:
        """The row of each entry."""

    @abstractmethod
    def row_sums(self, csr: Csr) -> Array:
        """The sum of each row's entries."""

    @abstractmethod
    def matrix(self, diagonal: Array, off: Csr) -> Matrix: ...

    @abstractmethod
    def require_reachable(self, signal: Array) -> None:
        """Raise unless this device can work on the signal where it lives."""

    def map_columns(self, function: Callable[[Array], Array], signal: Array, blocks: int) -> Array:
        """Apply a function that treats each column alone, and leave the result beside the signal.

        It needs so many `blocks` of memory. With 0, it gets all the columns at once.
        """
        return function(signal)

    @abstractmethod
    def product(self, pattern: Csr, columns: int) -> Callable[[Array, Array], Array]:
        """For a rectangular pattern, the function from its values and a block to their product."""

    def row_products(self, matrix: Csr, cuts: list[int]) -> Callable[[Array], Callable[..., None]]:
        """For the runs of rows Mₖ between the cuts of a square matrix that is on the host.

        Given a model of the float64 blocks, it gives a function of (k, out, x, z, d), which does
        out ← Mₖ x + d·z. Only a device that keeps factors in bands needs this.
        """
        raise NotImplementedError

    def has_any(self, mask: Array) -> bool:
        return bool(mask.any())

    @abstractmethod
    def column_peaks(self, block: Array) -> Array:
        """The largest magnitude in each column, left on the device. It is NaN if an entry is."""

    def sum_of_squares(self, array: Array) -> Array:
        """Of a real array, left on the device. It may overflow or underflow."""
        flat = array.reshape(-1)
        return flat @ flat

    def sums_of_squares(self, arrays: list[Array]) -> Floats:
        """Of each array, on the host. A GPU is waited for once."""
        on_device = self.xp.stack([self.sum_of_squares(array) for array in arrays])
        return np.asarray(from_gpu(on_device), np.float64)

    def times(self, u: Array, matrix: Array, out: Array = None, add: bool = False) -> Array:
        """A tall block times a small matrix, written or added to `out` if that is given."""
        if add:
            out += u @ matrix
            return out
        return self.xp.matmul(u, matrix, out=out)

    @abstractmethod
    def memory(self) -> int:
        """The bytes that this device has for the process in all."""

    def divided(self, csr: Csr, values: Array) -> Csr:
        """With each entry divided, in place, by the values of its row's and its column's node."""
        csr.data[...] /= values[self.rows(csr)] * values[csr.indices]
        return csr

    def active(self) -> AbstractContextManager[Any]:
        """A context in which new arrays go to this device."""
        return nullcontext()


def largest_magnitude(backend: Backend, array: Array) -> float:
    """In a real array that is not empty. It is not finite if an entry is not."""
    return float(backend.column_peaks(array.reshape(-1, 1))[0])


def largest_entry(backend: Backend, comm: Communicator, diagonal: Array, off: Csr) -> float:
    """The largest magnitude in a matrix, over all its processes."""
    peaks = [largest_magnitude(backend, part) for part in (diagonal, off.data) if len(part)]
    return comm.largest(np.array([0.0, *peaks]))


def terms_in_a_row(matrix: Matrix, single: bool = False) -> int:
    """For rounding bounds. A long row is summed in pieces, and the pieces in float64."""
    longest, piece = matrix.longest_row, matrix.backend.piece
    if single:  # beside float32's rounding, that of adding the pieces is nothing
        return min(longest, piece)
    return min(longest, piece) + longest // piece


def require_memory(matrix: Matrix, size: int, purpose: str) -> None:
    """If one of the matrix's processes lacks so many bytes, all raise, so none is left waiting."""

    def check() -> None:
        memory = matrix.backend.memory()
        if size > memory:
            raise MemoryError(
                f"{purpose} would take about {size / 1e9:,.1f} GB, and there are "
                f"{memory / 1e9:,.1f}. Ask for fewer, or use a Chebyshev filter"
            )

    matrix.comm.together(check)
