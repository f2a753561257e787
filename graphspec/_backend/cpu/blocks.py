"""Dense kernels on blocks: moving rows, and mixing a stack."""

from typing import Any

from numba import int64, njit, types, uint32, uint64

from ..arrays import Array
from ..machine import LINE
from ..pool import aligned
from .intrinsics import AHEAD, add_product, load, prefetch, store, zeros
from .jit import compile_kernel, kernel, once, vector

STRIP = 4 * LINE  # the bytes of each block that are mixed together


def take(source: Array, rows: Array, out: Array) -> None:
    """out[i] ← source[rows[i]]. Each row is contiguous, but may be part of a wider array's."""
    size = out.shape[1] * out.itemsize
    _take(source.ctypes.data, source.strides[0], rows, out.ctypes.data, out.strides[0], size)


@kernel(int64, int64, vector(uint32), int64, int64, int64)
def _take(source: int, pitch: int, rows: Any, out: int, out_pitch: int, size: int) -> None:
    word, two_words, line = zeros(4, 1, 1), zeros(4, 2, 1), zeros(4, 16, 1)
    for i in range(len(rows)):
        here, there = source + rows[i] * pitch, out + i * out_pitch
        coming = source + rows[min(i + AHEAD, len(rows) - 1)] * pitch
        prefetch(coming + size - 1)
        if size == 4:
            store(load(word, here), there, 0)
        elif size < LINE:
            for offset in range(0, size, 8):
                at = min(offset, size - 8)
                store(load(two_words, here + at), there + at, 0)
        else:
            for offset in range(0, size, LINE):
                at = min(offset, size - LINE)
                prefetch(coming + at)
                store(load(line, here + at), there + at, 0)


def mix(weights: Array, sources: Array, targets: Array, start: int, stop: int, add: bool) -> None:
    """Mix a range of flat blocks. `weights` has a row for each source, padded to whole fours."""
    # Not in the kernel: Numba would free an array that is used only through its address.
    scratch = aligned((4 + len(sources)) * STRIP)
    _mix_kernel(sources.itemsize)(weights, sources, targets, start, stop, add, scratch.ctypes.data)


@once
def _mix_kernel(itemsize: int) -> Any:
    """Each strip of the sources is copied first, so the targets may be the same memory."""

    def mix(
        weights: Any, sources: Any, targets: Any, start: int, stop: int, adding: bool, scratch: int
    ) -> None:
        total, copy = scratch, scratch + 4 * STRIP
        empty, pitch = zeros(itemsize, lanes, 1), sources.shape[1] * itemsize
        for at in range(start, stop, span):
            size = min(span, stop - at) * itemsize
            for j in range(len(sources)):
                here = int64(sources.ctypes.data) + j * pitch + at * itemsize
                _move(itemsize, lanes, here, copy + j * STRIP, size, False)
            # Four targets at a time, so that each load serves four products.
            for i in range(0, len(targets), 4):
                for line in range(0, size, LINE):
                    one = two = three = four = empty
                    for j in range(len(sources)):
                        here = copy + j * STRIP + line
                        one = add_product(one, weights[j, uint64(i)], here, 0)
                        two = add_product(two, weights[j, uint64(i + 1)], here, 0)
                        three = add_product(three, weights[j, uint64(i + 2)], here, 0)
                        four = add_product(four, weights[j, uint64(i + 3)], here, 0)
                    store(one, total + line, 0)
                    store(two, total + STRIP + line, 0)
                    store(three, total + 2 * STRIP + line, 0)
                    store(four, total + 3 * STRIP + line, 0)
                for k in range(min(4, len(targets) - i)):
                    there = int64(targets.ctypes.data) + (i + k) * pitch + at * itemsize
                    _move(itemsize, lanes, total + k * STRIP, there, size, adding)

    lanes, span = LINE // itemsize, STRIP // itemsize
    real = types.float32 if itemsize == 4 else types.float64
    return compile_kernel(mix, (*[real[:, ::1]] * 3, int64, int64, types.boolean, int64), itemsize)


@njit(inline="always")
def _move(itemsize: int, lanes: int, source: int, target: int, size: int, adding: bool) -> None:
    """Copy or add so many bytes, and ask for the next strip."""
    line, number = zeros(itemsize, lanes, 1), zeros(itemsize, 1, 1)
    whole = size - size % LINE
    for at in range(0, whole, LINE):
        prefetch(source + at + STRIP)
        prefetch(target + at + STRIP)
        row = load(line, source + at)
        if adding:
            row = add_product(row, 1, target + at, 0)
        store(row, target + at, 0)
    for at in range(whole, size, itemsize):
        value = load(number, source + at)
        if adding:
            value = add_product(value, 1, target + at, 0)
        store(value, target + at, 0)
