"""Products of tall float64 blocks with few columns. BLAS would copy each block before it began.

The tall operand is a *stack* of shape (depth, rows, width), which stands for its blocks side by
side. Every row is contiguous, but may be part of a wider array's.
"""

from typing import Any

import numpy as np
from numba import int64

from .. import threads
from ..arrays import Array
from ..machine import LINE
from .intrinsics import TILE_VECTORS, add_product, number_at, prefetch, store, zeros
from .jit import compile_kernel, once
from .panels import panels

ROWS = 64  # at once, so that they stay in the first cache


def inner(stack: Array, v: Array) -> Array:
    """Uᵀv, where U is the stack's blocks side by side."""
    depth, _, width = stack.shape
    sums = {}

    def chunk(start: int, stop: int) -> None:
        sums[start] = total = np.zeros((depth * width, v.shape[1]))
        _run(_inner, stack[:, start:stop], v[start:stop], total, False)

    threads.for_chunks(chunk, len(v), 4 * (depth * width + v.shape[1]))
    return sum(sums[start] for start in sorted(sums))


def times(stack: Array, matrix: Array, out: Array, add: bool) -> None:
    """out ← U @ matrix, or += with `add`."""

    def chunk(start: int, stop: int) -> None:
        _run(_times, stack[:, start:stop], out[start:stop], matrix, add)

    threads.for_chunks(chunk, len(out), 4 * (len(matrix) + out.shape[1]))


def _run(kernel: Any, stack: Array, tall: Array, small: Array, add: bool) -> None:
    for lanes, vectors, first, last in panels(tall.shape[1], 8, most=TILE_VECTORS):
        kernel(lanes, vectors)(
            stack.ctypes.data, *stack.shape, *stack.strides[:2], tall.ctypes.data + first,
            tall.strides[0], small.ctypes.data + first, 8 * small.shape[1], last, add,
        )  # fmt: skip


@once
def _inner(lanes: int, count: int) -> Any:
    """Four of the stack's columns at a time."""

    def inner(
        stack: int, depth: int, rows: int, width: int, plane: int, pitch: int,
        v: int, v_pitch: int, total: int, total_pitch: int, last: int, add: bool,
    ) -> None:  # fmt: skip
        for top in range(0, rows, ROWS):
            for block in range(depth):
                for k in range(0, width, 4):
                    one = two = three = four = zeros(8, lanes, count)
                    b, c, d = (
                        8 * min(1, width - k - 1),
                        8 * min(2, width - k - 1),
                        8 * min(3, width - k - 1),
                    )
                    for i in range(top, min(rows, top + ROWS)):
                        here, there = stack + block * plane + i * pitch + 8 * k, v + i * v_pitch
                        prefetch(here + ROWS * pitch)
                        one = add_product(one, number_at(here), there, last)
                        two = add_product(two, number_at(here + b), there, last)
                        three = add_product(three, number_at(here + c), there, last)
                        four = add_product(four, number_at(here + d), there, last)
                    for j, row in enumerate((one, two, three, four)):
                        if k + j < width:
                            at = total + (block * width + k + j) * total_pitch
                            store(add_product(row, 1, at, last), at, last)

    return compile_kernel(inner, (int64,) * 12, lanes, count)


@once
def _times(lanes: int, count: int) -> Any:
    """Four rows at a time."""

    def times(
        stack: int, depth: int, rows: int, width: int, plane: int, pitch: int,
        out: int, out_pitch: int, matrix: int, matrix_pitch: int, last: int, add: bool,
    ) -> None:  # fmt: skip
        for i in range(0, rows, 4):
            one = two = three = four = zeros(8, lanes, count)
            b, c, d = (
                pitch * min(1, rows - i - 1),
                pitch * min(2, rows - i - 1),
                pitch * min(3, rows - i - 1),
            )
            for block in range(depth):
                start = stack + block * plane + i * pitch
                for line in range(0, 4 * pitch if depth > 1 else 0, LINE):
                    prefetch(start + 16 * pitch + line)
                for k in range(width):
                    here, there = start + 8 * k, matrix + (block * width + k) * matrix_pitch
                    one = add_product(one, number_at(here), there, last)
                    two = add_product(two, number_at(here + b), there, last)
                    three = add_product(three, number_at(here + c), there, last)
                    four = add_product(four, number_at(here + d), there, last)
            for j, row in enumerate((one, two, three, four)):
                if i + j < rows:
                    at = out + (i + j) * out_pitch
                    store(add_product(row, 1, at, last) if add else row, at, last)

    return compile_kernel(times, (int64,) * 12, lanes, count)
