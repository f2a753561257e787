"""The one place that launches kernels. CuPy hands them raw pointers, so it checks everything."""

import functools
from importlib.resources import files
from typing import Any, NamedTuple

import cupy

from ..arrays import Array, Csr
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
_C_TYPES = {"float32": "float", "float64": "double"}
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
    )
    for real in _C_TYPES.values()
]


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


def _lanes_for(blocks: list[Array], entries: int) -> _Lanes:
    """For a step on these blocks, of which the first is its output."""
    rows, width = blocks[0].shape
    itemsize = blocks[0].itemsize
    addresses = [block.data.ptr for block in blocks]
    pack = WIDEST_LOAD // itemsize
    while width % pack or any(address % (pack * itemsize) for address in addresses):
        pack //= 2
    column_bits = min(WARP_BITS, (width // pack - 1).bit_length())
    sharers = entries // (ENTRIES_TO_A_LANE * rows)
    entry_bits = max(0, min(SHARING_BITS - column_bits, sharers.bit_length() - 1))
    return _Lanes(pack, column_bits, entry_bits, panels=-(-width // (pack << column_bits)))


class Launcher:
    """Steps with one sparsity pattern, on the current stream of the device that holds it."""

    def __init__(self, pattern: Csr, n_columns: int) -> None:
        self._indptr, self._indices = pattern.indptr, pattern.indices
        self._shape = len(pattern.indptr) - 1, n_columns
        self._device = pattern.indptr.device
        self._check(self._indptr, (self._shape[0] + 1,), "int64")
        self._check(self._indices, (len(self._indices),), "int32")
        lengths = self._indptr[1:] - self._indptr[:-1]
        pieces = cupy.where(lengths > LONG_ROW, (lengths + PIECE_ENTRIES - 1) // PIECE_ENTRIES, 0)
        self._first_piece = offsets(pieces)
        piece = cupy.arange(int(self._first_piece[-1]))
        row = cupy.searchsorted(self._first_piece, piece, side="right") - 1
        self._starts = self._indptr[row] + (piece - self._first_piece[row]) * PIECE_ENTRIES
        self._stops = cupy.minimum(self._starts + PIECE_ENTRIES, self._indptr[row + 1])

    def __call__(self, data: Array, diagonal: Array, step: Step) -> None:
        """Take a step. With None for the diagonal, the matrix may be rectangular."""
        self._check_step(data, diagonal, step)
        out, x = step.out, step.x
        if out.size == 0:
            return
        z = step.z if step.d else None
        rows, width = out.shape
        blocks = [block for block in (out, x, z) if block is not None]
        pack, column_bits, entry_bits, panels = _lanes_for(blocks, len(data))
        variant = f"<{_C_TYPES[out.dtype.name]}, {pack}>"

        with self._device:
            partial = None
            if pieces := len(self._starts):
                partial = cupy.empty((pieces, width), "float64")
                runs = self._starts, self._stops, self._indices, data
                _kernel("sum_pieces" + variant, self._device.id)(
                    (pieces, panels), (THREADS,), (width, column_bits, *runs, x, partial)
                )
            sizes = rows, width, column_bits, entry_bits, LONG_ROW
            matrix = self._indptr, self._indices, data, diagonal, self._first_piece, partial
            _kernel("step" + variant, self._device.id)(
                (-(-(rows << (column_bits + entry_bits)) // THREADS), panels),
                (THREADS,),
                (*sizes, *matrix, out, x, z, *map(float, step[3:])),
            )

    def _check_step(self, data: Array, diagonal: Array, step: Step) -> None:
        out, x, z = step.out, step.x, step.z
        rows, width, dtype = self._shape[0], out.shape[1], out.dtype.name
        if dtype not in _C_TYPES:
            raise ValueError(f"blocks must be float32 or float64, not {dtype}")
        _require_narrow(width)
        self._check(data, self._indices.shape, dtype)
        self._check(out, (rows, width), dtype)
        self._check(x, (self._shape[1], width), dtype)
        if diagonal is not None or step.b:
            self._check(diagonal, (rows,), dtype)
        if step.d:
            self._check(z, (rows, width), dtype)
        if _overlap(out, x) or (step.d and z is not out and _overlap(out, z)):
            raise ValueError("the output block overlaps an input block")

    def _check(self, array: Array, shape: tuple[int, ...], dtype: str) -> None:
        if not (
            isinstance(array, cupy.ndarray)
            and (array.shape, array.dtype) == (shape, dtype)
            and array.flags.c_contiguous
            and array.data.ptr % array.itemsize == 0
            and (array.size == 0 or array.device.id == self._device.id)
        ):
            raise ValueError(
                f"the kernel needs an aligned row-major {dtype} CuPy array of shape {shape} "
                f"on GPU {self._device.id}"
            )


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
            _kernel(f"reduce_rows<{_C_TYPES[u.dtype.name]}, {str(peak).lower()}>", u.device.id)(
                (count, panels), (THREADS,), (len(u), width, column_bits, count, u, v, partial)
            )
            u, v = partial, None
    return u[0]


def launch_local(
    name: str, lanes: int, sizes: tuple[int, ...], indices: list[Array], blocks: list[Array]
) -> None:
    """A locally connected layer's kernel, with so many lanes for each entry of the last block."""
    out = blocks[-1]
    for array in indices + blocks:
        if not array.flags.c_contiguous or array.device.id != out.device.id:
            raise ValueError("the kernel needs row-major arrays on one GPU")
    if any(block.dtype != out.dtype for block in blocks):
        raise ValueError("the kernel needs blocks of one precision")
    with out.device:
        _kernel(f"local_{name}<{_C_TYPES[out.dtype.name]}>", out.device.id)(
            (-(-out.size * lanes // THREADS),), (THREADS,), (out.size, *sizes, *indices, *blocks)
        )


def offsets(counts: Array) -> Array:
    """Where each of a row of runs starts, and where the last one ends."""
    return cupy.concatenate([cupy.zeros(1, "int64"), cupy.cumsum(counts, dtype="int64")])


def _require_alike(block: Array, model: Array) -> None:
    if not (
        isinstance(block, cupy.ndarray)
        and block.ndim == 2
        and block.dtype.name in _C_TYPES
        and (block.shape, block.dtype) == (model.shape, model.dtype)
        and block.device.id == model.device.id
        and block.flags.c_contiguous
    ):
        raise ValueError("the kernel needs like row-major float32 or float64 blocks on one GPU")


def _require_narrow(width: int) -> None:
    if width > MOST_COLUMNS:
        raise ValueError(f"a GPU signal has at most {MOST_COLUMNS:,} columns; split it up")


def _overlap(a: Array, b: Array) -> bool:
    return bool(max(a.data.ptr, b.data.ptr) < min(a.data.ptr + a.nbytes, b.data.ptr + b.nbytes))
