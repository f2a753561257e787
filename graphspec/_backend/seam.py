"""The seam: all that an algorithm may ask of the machine.

A `Backend` is a device. It builds a `Matrix`, which hands out an `Engine` suited to a job.
An engine computes on *blocks*: row-major (nodes, columns) arrays in a node order of its own.
"""

import functools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from .communicator import ALONE, Communicator
from .policy import Policy
from .threads import compiled

Array: TypeAlias = Any  # a NumPy or a CuPy array
Floats: TypeAlias = NDArray[np.float64]

# Engines sum a longer row in pieces, and add the pieces in float64. A running float32 sum over a
# hub's million neighbours would be off by a percent.
PIECE = 64


def on_gpu(data: object) -> bool:
    """Whether this is a dense or sparse CuPy array, without importing CuPy."""
    cupy, sparse = sys.modules.get("cupy"), sys.modules.get("cupyx.scipy.sparse")
    return bool((cupy and isinstance(data, cupy.ndarray)) or (sparse and sparse.issparse(data)))


def namespace(array: Any) -> Any:
    """CuPy for a CuPy array, and NumPy for anything else."""
    return sys.modules["cupy"] if on_gpu(array) else np


def from_gpu(data: Any) -> Any:
    """A host copy of a dense or sparse CuPy array; anything else unchanged."""
    return data.get() if on_gpu(data) else data


class Csr(NamedTuple):
    """A sparse matrix as three plain arrays."""

    indptr: Array  # int64
    indices: Array  # int32
    data: Array


def as_scipy(csr: Csr, columns: int | None = None) -> sp.csr_array:
    """A SciPy array, which shares the entries if they are on the host. It is square by default."""
    csr = Csr(*map(from_gpu, csr))
    n = len(csr.indptr) - 1
    indptr = csr.indptr.astype(np.int32) if len(csr.data) < 2**31 else csr.indptr
    return sp.csr_array((csr.data, csr.indices, indptr), shape=(n, columns or n))


class Step(NamedTuple):
    """out ← a·(M @ x) + b·x + c·out + d·z, where `out` is not `x`.

    `out` is not read when c is 0, so it may be uninitialised.
    """

    out: Array
    x: Array
    z: Array = None
    a: float = 1.0
    b: float = 0.0
    c: float = 0.0
    d: float = 0.0


class Engine(ABC):
    """A matrix laid out for computing. It must supply `step`; the rest only make it faster."""

    xp: Any = np
    order: Array = None  # the caller's node at each row of a block; None if the orders agree
    position: Array = None  # the inverse of `order`

    @abstractmethod
    def step(self, step: Step) -> None: ...

    def sweep(self, steps: Sequence[Step]) -> None:
        """Run steps in turn. An engine may interleave them if the result is the same."""
        for step in steps:
            self.step(step)

    def tile_width(self, columns: int, dtype: Any, steps: int) -> int:
        """How many of these columns to take through so many steps at once: all, or at most half."""
        return columns

    def sweep_tiles(self, steps: Sequence[Step], source: Array, out: Array, inside: bool) -> None:
        """Take wide columns through steps on narrow blocks, from the first x to the last out.

        `source` and `out` may be the same. They are in the engine's node order if `inside`, and
        else in the caller's.
        """
        columns, width = source.shape[1], steps[0].x.shape[1]
        rows_in, rows_out = (None, None) if inside else (self.order, self.position)
        for first in range(0, columns, width):
            overlap = max(0, first + width - columns)  # the last tile repeats columns to be full
            self.take(source[:, first - overlap : first + width], rows_in, steps[0].x)
            self.sweep(steps)
            self.take(steps[-1].out[:, overlap:], rows_out, out[:, first : first + width])

    def dot(self, u: Array, v: Array, rows: Array = None) -> Array:
        """The inner product of each column of u with that of v, left on the device.

        `rows` weights them. It has one column, or as many as they have.
        """
        return (u * v if rows is None else u * rows * v).sum(axis=0)

    def combine(self, out: Array, x: Array, a: Any, c: Any = 1.0, rows: Array = None) -> None:
        """out ← a·rows·x + c·out, where a and c are numbers, or arrays of one for each column.

        x may be `out`, or have one row. `out` is not read when c is the number 0.
        """
        term = a * x if rows is None else a * x * rows
        if not isinstance(c, float) or c not in (0, 1):
            out *= c
        if isinstance(c, float) and c == 0:
            out[...] = term
        else:
            out += term

    def moments(self, stack: Array, block: Array) -> Array:
        """The inner product of a whole block with each block of a stack."""
        return stack.reshape(len(stack), -1) @ block.reshape(-1)

    def inner(self, u: Array, v: Array) -> Array:
        """uᵀv."""
        return u.T @ v

    def empty(self, shape: tuple[int, ...], dtype: Any) -> Array:
        return self.xp.empty(shape, dtype)

    def take(self, source: Array, rows: Array, out: Array) -> None:
        """out[i] ← source[rows[i]], cast to the dtype of `out`. Rows of None are all, in order."""
        out[...] = source if rows is None else source[rows]

    def block(self, signal: Array, dtype: Any) -> Array:
        """Room for a signal, or a stack of them. An engine may add rows of its own."""
        rows = signal.shape[-2] if self.order is None else len(self.order)
        return self.empty((*signal.shape[:-2], rows, signal.shape[-1]), dtype)

    def enter(self, signal: Array, dtype: Any, out: Array = None) -> Array:
        """A signal as a block. Without `out` this may be the signal itself: do not write to it."""
        if out is None:
            if self.order is None and signal.dtype == dtype:
                return signal
            out = self.block(signal, dtype)
        self.take(signal, self.order, out)
        return out

    def leave(self, block: Array, spare: Array = None) -> Array:
        """A block in the caller's order: the block itself, or `spare` overwritten."""
        if self.order is None:
            return block
        shape = len(self.position), block.shape[1]
        out = self.empty(shape, block.dtype) if spare is None else spare[: shape[0]]
        self.take(block, self.position, out)
        return out

    def mix(self, weights: Floats, sources: Array, targets: Array, add: bool = False) -> None:
        """targets[i] ← Σⱼ weights[i, j]·sources[j] over stacks of blocks, or += with `add`.

        The stacks may share blocks.
        """
        on_device = self.xp.asarray(weights, dtype=sources.dtype)
        sources, targets = sources.reshape(len(sources), -1), targets.reshape(len(targets), -1)
        size = max(1, (1 << 25) // (len(sources) + len(targets)))  # bounds the temporaries
        for start in range(0, sources.shape[1], size):
            mixed = on_device @ sources[:, start : start + size]
            if add:
                mixed += targets[:, start : start + size]
            targets[:, start : start + size] = mixed


class Matrix(ABC):
    """An immutable symmetric matrix in the caller's node order, with its diagonal kept apart."""

    comm = ALONE
    is_frugal = False  # whether only a very long job may load the kernels

    def __init__(self, backend: "Backend", diagonal: Array, off: Csr) -> None:
        self.backend, self.policy, self.diagonal, self.off = backend, backend.policy, diagonal, off
        self.n = self.rows = len(diagonal)  # in all, and in this process
        self.entries = len(off.data) + self.n
        self.longest_row = int(max(0, self.comm.largest(off.indptr[1:] - off.indptr[:-1])))
        self.work_so_far = 0.0  # in steps on one column
        # No locks, which a fork could inherit held: threads that race build equal engines.
        self._engines: dict[Any, Engine] = {}

    def engine(self, columns: int, steps: int | None = None, repeatable: bool = True) -> Engine:
        """The best engine for so many steps on blocks so wide, or for an open-ended iteration.

        A step's bits never depend on the node order, but those of a sum over nodes do. A job with
        no such sum need not be `repeatable`, and then gets an order that earlier ones paid for.
        """
        steps = self.policy.usual_steps if steps is None else steps
        work = steps * (columns + 3) / 4
        self.work_so_far += work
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

    def require_memory(self, size: int, purpose: str) -> None:
        """If one process lacks so many bytes, all raise, so that none is left waiting."""

        def check() -> None:
            if size > (memory := self.backend.memory()):
                raise MemoryError(
                    f"{purpose} would take about {size / 1e9:,.1f} GB, and there are "
                    f"{memory / 1e9:,.1f}. Ask for fewer, or use a Chebyshev filter"
                )

        self.comm.together(check)

    def terms_in_a_row(self, single: bool = False) -> int:
        """For rounding bounds. A long row is summed in pieces, and the pieces in float64."""
        longest, piece = self.longest_row, self.backend.piece
        return min(longest, piece) + (0 if single else longest // piece)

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
        found: tuple[Array, Array] = compiled("ordering").search(Csr(*map(from_gpu, self.off)))
        return found

    def components(self) -> tuple[int, NDArray[Any]]:
        """How many components there are, and each row's, in order of first node, on the host."""
        # For a symmetric matrix strong components are the same, and need no transpose.
        edges = as_scipy(self.off)
        count, labels = connected_components(edges, connection="strong")
        np.minimum.at(first := np.full(count, self.n), labels, np.arange(self.n))
        return count, np.argsort(np.argsort(first))[labels]

    def to_scipy(self) -> sp.csr_array:
        edges = as_scipy(self.off)
        return edges + sp.diags_array(from_gpu(self.diagonal), format="csr")

    def __reduce__(self) -> tuple[Any, ...]:
        return self.backend.matrix, (self.diagonal, self.off)  # engines are rebuilt on demand


def largest_entry(backend: "Backend", comm: Communicator, diagonal: Array, off: Csr) -> float:
    peaks = [backend.peak(part) for part in (diagonal, off.data) if len(part)]
    return comm.largest(np.array([0.0, *peaks]))


class Backend(ABC):
    """A device: its arrays, and the few sparse operations that building a matrix needs."""

    name: str
    xp: Any
    network: Any  # the kernels that only `nn` needs: see `network.py`
    piece = PIECE  # the most terms in a running float32 sum
    comm, first_row = ALONE, 0  # while a matrix is built from several processes' rows

    def __init__(self, policy: Policy | None = None) -> None:
        self.policy = policy or Policy()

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
    def row_sums(self, csr: Csr) -> Array: ...

    @abstractmethod
    def matrix(self, diagonal: Array, off: Csr) -> Matrix: ...

    def peak(self, array: Array) -> float:
        """The largest magnitude in a real array that is not empty; not finite if an entry isn't."""
        return float(self.column_peaks(array.reshape(-1, 1))[0])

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

    @abstractmethod
    def column_peaks(self, block: Array) -> Array:
        """The largest magnitude in each column, left on the device. It is NaN if an entry is."""

    def times(self, u: Array, matrix: Array, out: Array = None, add: bool = False) -> Array:
        """A tall block times a small matrix, written or added to `out` if that is given."""
        if add:
            out += u @ matrix
            return out
        return self.xp.matmul(u, matrix, out=out)

    @abstractmethod
    def memory(self) -> int:
        """The bytes that this device has for the process in all."""

    def at_columns(self, values: Array, csr: Csr) -> Array:
        """For each entry, the value of its column's node."""
        return values[csr.indices]

    def divided(self, csr: Csr, values: Array) -> Csr:
        """With each entry divided, in place, by the values of its row's and its column's node."""
        csr.data[...] /= values[self.rows(csr) - self.first_row] * self.at_columns(values, csr)
        return csr

    def active(self) -> AbstractContextManager[Any]:
        """A context in which new arrays go to this device."""
        return nullcontext()
