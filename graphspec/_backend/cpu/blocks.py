"""Dense kernels on blocks: moving rows, and mixing a stack."""

import functools
from typing import Any

import numpy as np
from numba import int64, types, uint32

from .intrinsics import AHEAD, add_product, filled, load, multiply_add, prefetch, store, zeros
from .jit import compile_kernel, vector
from .panels import LINE

TILE = 4 * LINE  # the bytes of each block that are mixed together


@functools.cache
def take_kernel(itemsize: int) -> Any:
    """Rows are contiguous, but may be parts of a wider array's."""

    def take(source: Any, rows: Any, out: Any) -> None:
        base, pitch, size = int64(source.ctypes.data), source.strides[0], out.shape[1] * itemsize
        number, line = zeros(itemsize, 1, 1), zeros(itemsize, lanes, 1)
        for i in range(len(rows)):
            here, there = base + rows[i] * pitch, int64(out.ctypes.data) + i * out.strides[0]
            coming = base + rows[min(i + AHEAD, len(rows) - 1)] * pitch
            prefetch(coming + size - 1)
            if size == itemsize:
                store(load(number, here), there, 0)
            elif size < LINE:
                for at in range(0, size, itemsize):
                    store(load(number, here + at), there + at, 0)
            else:
                for offset in range(0, size, LINE):
                    at = min(offset, size - LINE)
                    prefetch(coming + at)
                    store(load(line, here + at), there + at, 0)

    lanes, real = LINE // itemsize, types.float32 if itemsize == 4 else types.float64
    source = types.Array(real, 2, "A", readonly=True)
    return compile_kernel(take, (source, vector(uint32), real[:, :]), itemsize)


@functools.cache
def mix_kernel(itemsize: int) -> Any:
    """Each tile of the sources is copied first, so the targets may be the same memory."""

    def mix(weights: Any, sources: Any, targets: Any, start: int, stop: int, adding: bool) -> None:
        span, pitch, count = TILE // itemsize, sources.shape[1] * itemsize, len(targets)
        copies, sums = (
            np.zeros((len(sources), span), sources.dtype),
            np.zeros((1, span), sources.dtype),
        )
        copy, empty, last = int64(copies.ctypes.data), zeros(itemsize, lanes, 4), 3 * LINE
        source, target, total = (
            int64(sources.ctypes.data),
            int64(targets.ctypes.data),
            int64(sums.ctypes.data),
        )
        for at in range(start, stop, span):
            size = min(span, stop - at)
            for j in range(len(sources)):
                here = source + j * pitch + at * itemsize
                for line in range(4):
                    prefetch(here + 2 * TILE + line * LINE)
                if size == span:
                    store(load(empty, here), copy + j * TILE, last)
                else:
                    for t in range(size):
                        copies[j, t] = sources[j, at + t]
            # Four targets at a time, so that each load serves four products.
            for i in range(0, count, 4):
                one = two = three = four = empty
                for j in range(len(sources)):
                    tile = load(empty, copy + j * TILE)
                    one = multiply_add(one, filled(empty, weights[i, j]), tile)
                    if i + 1 < count:
                        two = multiply_add(two, filled(empty, weights[i + 1, j]), tile)
                        three = multiply_add(
                            three, filled(empty, weights[min(i + 2, count - 1), j]), tile
                        )
                        four = multiply_add(
                            four, filled(empty, weights[min(i + 3, count - 1), j]), tile
                        )
                for k, row in enumerate((one, two, three, four)):
                    here = target + (i + k) * pitch + at * itemsize
                    if i + k < count and size == span:
                        store(add_product(row, 1, here, last) if adding else row, here, last)
                    elif i + k < count:
                        store(row, total, last)
                        for t in range(size):
                            targets[i + k, at + t] = sums[0, t] + (
                                targets[i + k, at + t] if adding else 0
                            )

    lanes, table = LINE // itemsize, (types.float32 if itemsize == 4 else types.float64)[:, ::1]
    return compile_kernel(mix, (table, table, table, int64, int64, types.boolean), itemsize)
