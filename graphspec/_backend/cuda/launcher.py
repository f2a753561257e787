"""The one place that launches kernels. CuPy hands them raw pointers, so it checks everything."""

import functools
from collections.abc import Callable, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

import cupy
import numpy as np

from ..arrays import Array, Csr, from_gpu
from ..engine import Step

SOURCE = files(__package__).joinpath("kernels.cu").read_text(encoding="utf-8")
THREADS, WARP_BITS = 256, 5  # a block's threads, as in kernels.cu; and log₂ of a warp's
# A longer row would hold up its warp, so it is first summed in pieces of so many entries.
LONG_ROW, PIECE_ENTRIES = 256, 1024
# Narrow blocks would leave lanes idle, so up to 2^this share out a row, about so many entries each.
SHARING_BITS, ENTRIES_TO_A_LANE = 3, 4
# A reduction has enough blocks to fill any card. The number must not depend on the card, since it
# sets the order of the sum.
REDUCING_BLOCKS, ROWS_TO_A_THREAD = 1024, 16
MOST_COLUMNS = 65_535 << WARP_BITS  # the grid's second dimension, at one column a lane
DOUBLE = np.dtype(np.float64)
_C_TYPES = {np.dtype(np.float32): "float", DOUBLE: "double"}
WIDEST_LOAD = 16  # bytes: the most that a thread can fetch in one instruction
VARIANTS = [
    f"{name}<{real}, {pack}>"
    for name in ("step", "sum_pieces")
    for real, packs in (("float", (1, 2, 4)), ("double", (1, 2)))
    for pack in packs
] + [
    name.format(real)
    for name in (
        "local_product<{}>",
        "local_gradient<{}>",
        "reduce_rows<{}, false>",
        "reduce_rows<{}, true>",
        "dropout<{}>",
        "adam<{}>",
        "cross_entropy<{}>",
    )
    for real in _C_TYPES.values()
]
VARIANTS += ["combine", "partial_dots", "turn", "descend"]


@functools.cache
def _kernel(name: str, device: int) -> Any:
    return _module(device).get_function(name)


@functools.cache
def _module(device: int) -> Any:
    return cupy.RawModule(code=SOURCE, name_expressions=VARIANTS)


class _Lanes(NamedTuple):
    """How the threads of a step share out a row."""

    pack: int  # the adjacent columns that one lane loads
    column_bits: int  # log₂ of the lanes that take different columns
    entry_bits: int  # log₂ of those that take different entries, for the same columns
    panels: int  # how many times that many columns make up the width


def _lanes_for(rows: int, entries: int, width: int, pack: int) -> _Lanes:
    column_bits = min(WARP_BITS, (width // pack - 1).bit_length())
    sharers = entries // (ENTRIES_TO_A_LANE * rows)
    entry_bits = max(0, min(SHARING_BITS - column_bits, sharers.bit_length() - 1))
    return _Lanes(pack, column_bits, entry_bits, panels=-(-width // (pack << column_bits)))


def widest_pack(model: Array, addresses: int) -> int:
    """For blocks like this one. `addresses` has every bit that is set in one of theirs."""
    pack, width = WIDEST_LOAD // model.itemsize, model.shape[1]
    while width % pack or addresses % (pack * model.itemsize):
        pack //= 2
    return int(pack)


class Launcher:
    """Steps with one sparsity pattern, on the current stream of the device that holds it."""

    def __init__(self, pattern: Csr, n_columns: int, host_indptr: Array = None) -> None:
        self._indptr, self._indices = pattern.indptr, pattern.indices
        self._shape = len(pattern.indptr) - 1, n_columns
        self._device = pattern.indptr.device
        self._check(self._indptr, (self._shape[0] + 1,), np.dtype(np.int64))
        self._check(self._indices, (len(self._indices),), np.dtype(np.int32))
        self._bound: dict[tuple[Any, ...], Callable[..., None]] = {}

        indptr = from_gpu(self._indptr) if host_indptr is None else host_indptr
        self._entries, lengths = int(indptr[-1] - indptr[0]), np.diff(indptr)
        self._pieces: tuple[Array, ...] = ()
        if (lengths > LONG_ROW).any():
            counts = np.where(lengths > LONG_ROW, -(-lengths // PIECE_ENTRIES), 0)
            first_piece = np.append(0, np.cumsum(counts))
            rows = np.repeat(np.arange(len(counts)), counts)
            starts = indptr[rows] + (np.arange(len(rows)) - first_piece[rows]) * PIECE_ENTRIES
            stops = np.minimum(starts + PIECE_ENTRIES, indptr[rows + 1])
            self._pieces = tuple(map(cupy.asarray, (first_piece, starts, stops)))

    def __call__(self, data: Array, diagonal: Array, step: Step) -> None:
        """Take a step. With None for the diagonal, the matrix may be rectangular."""
        self.sweep(data, diagonal, [step])

    def sweep(self, data: Array, diagonal: Array, steps: Sequence[Step]) -> None:
        """Each block is checked once, however many steps use it."""
        model = steps[0].out
        addresses = self._check_steps(data, diagonal, steps)
        if model.size == 0:
            return
        with self._device:
            run = self.bound(model.dtype, model.shape[1], widest_pack(model, addresses))
            for out, x, z, a, b, c, d in steps:
                run(
                    data, diagonal, out, x, z if d else None, float(a), float(b), float(c), float(d)
                )

    def bound(self, dtype: Any, width: int, pack: int) -> Callable[..., None]:
        """A step for such blocks, with nothing left to check or to work out."""
        if (dtype, width, pack) in self._bound:
            return self._bound[dtype, width, pack]
        rows, indptr, indices, pieces = self._shape[0], self._indptr, self._indices, self._pieces
        _, column_bits, entry_bits, panels = _lanes_for(rows, self._entries, width, pack)
        step, sum_pieces = (
            _kernel(f"{name}<{_C_TYPES[dtype]}, {pack}>", self._device.id)
            for name in ("step", "sum_pieces")
        )
        grid, block = (-(-(rows << (column_bits + entry_bits)) // THREADS), panels), (THREADS,)
        leading = rows, width, column_bits, entry_bits, LONG_ROW, indptr, indices

        def run(
            data: Array, diagonal: Array, out: Array, x: Array, z: Array, *weights: float
        ) -> None:
            first_piece = partial = None
            if pieces:
                first_piece, starts, stops = pieces
                partial = cupy.empty((len(starts), width))
                runs = starts, stops, indices, data
                sum_pieces((len(starts), panels), block, (width, column_bits, *runs, x, partial))
            step(grid, block, (*leading, data, diagonal, first_piece, partial, out, x, z, *weights))

        self._bound[dtype, width, pack] = run
        return run

    def _check_steps(self, data: Array, diagonal: Array, steps: Sequence[Step]) -> int:
        """It gives every bit that is set in a block's address."""
        (rows, columns), width, dtype = self._shape, steps[0].out.shape[1], steps[0].out.dtype
        if dtype not in _C_TYPES:
            raise ValueError(f"blocks must be float32 or float64, not {dtype}")
        _require_narrow(width)
        self._check(data, self._indices.shape, dtype)
        if diagonal is not None or any(step.b for step in steps):
            self._check(diagonal, (rows,), dtype)

        addresses, row_bytes = 0, width * dtype.itemsize
        for out, x, z in {
            (id(s.out), id(s.x), s.d and id(s.z)): _blocks(s) for s in steps
        }.values():
            here = self._check(out, (rows, width), dtype)
            source = self._check(x, (columns, width), dtype)
            extra = here if z is out else self._check(z, (rows, width), dtype)
            is_overlapping = source - rows * row_bytes < here < source + columns * row_bytes
            if is_overlapping or (z is not out and abs(extra - here) < rows * row_bytes):
                raise ValueError("the output block overlaps an input block")
            addresses |= here | source | extra
        return addresses

    def _check(self, array: Array, shape: tuple[int, ...], dtype: Any) -> int:
        """It gives the array's address."""
        if not (
            isinstance(array, cupy.ndarray)
            and array.shape == shape
            and array.dtype == dtype
            and array.flags.c_contiguous
            and (address := array.data.ptr) % dtype.itemsize == 0
            and (array.device.id == self._device.id or array.size == 0)
        ):
            raise ValueError(
                f"the kernel needs an aligned row-major {dtype} CuPy array of shape {shape} "
                f"on GPU {self._device.id}"
            )
        return int(address)


def _blocks(step: Step) -> tuple[Array, Array, Array]:
    """With `out` in the place of a z that is not read."""
    return step.out, step.x, step.z if step.d else step.out


def launch(name: str, grid: tuple[int, ...], *arguments: Any) -> None:
    """Any other kernel. Its last argument is an array, and its caller has checked the shapes."""
    device = arguments[-1].device
    for array in arguments:
        if type(array) is cupy.ndarray and not (
            array.flags.c_contiguous and array.device.id == device.id
        ):
            raise ValueError("the kernel needs row-major arrays on one GPU")
    with device:
        _kernel(name, device.id)(grid, (THREADS,), arguments)


def launch_each(name: str, threads: int, model: Array, *arguments: Any) -> None:
    """With so many threads, and in the precision of the model."""
    if threads:
        launch(f"{name}<{_C_TYPES[model.dtype]}>", (-(-threads // THREADS),), *arguments)


def reduce_rows(u: Array, v: Array = None, peak: bool = False) -> Array:
    """For each column, in float64: the sum of u·v, or of u, or with `peak` u's largest magnitude.

    CuPy's own `sum(axis=0)` gives a tall block to a single multiprocessor.
    """
    _require_alike(u, u)
    if v is not None:
        _require_alike(v, u)
    rows, width = u.shape
    _require_narrow(width)
    with u.device:
        if u.size == 0:
            return cupy.zeros(width)
        column_bits = min(WARP_BITS, (width - 1).bit_length())
        panels = -(-width >> column_bits)
        blocks = (rows << column_bits) // (THREADS * ROWS_TO_A_THREAD)
        blocks = max(1, min(blocks, REDUCING_BLOCKS // panels))
        stages = (blocks, 1) if blocks > 1 else (1,)  # the second reduces the first's results
        for count in stages:
            partial = cupy.empty((count, width))
            _kernel(f"reduce_rows<{_C_TYPES[u.dtype]}, {str(peak).lower()}>", u.device.id)(
                (count, panels), (THREADS,), (len(u), width, column_bits, count, u, v, partial)
            )
            u, v = partial, None
    return u[0]


def _require_alike(block: Array, model: Array) -> None:
    if not (
        isinstance(block, cupy.ndarray)
        and block.ndim == 2
        and block.dtype in _C_TYPES
        and (block.shape, block.dtype) == (model.shape, model.dtype)
        and block.device.id == model.device.id
        and block.flags.c_contiguous
    ):
        raise ValueError("the kernel needs like row-major float32 or float64 blocks on one GPU")


def _require_narrow(width: int) -> None:
    if width > MOST_COLUMNS:
        raise ValueError(f"a GPU signal has at most {MOST_COLUMNS:,} columns; split it up")
