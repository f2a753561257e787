"""Kernels that treat each column of a float64 block alone: the vector work of an iteration."""

from typing import Any

import numpy as np
from numba import float64, int64, uint64

from .. import threads
from ..arrays import Array
from .intrinsics import load, multiply_add, scale, store, zeros
from .jit import compile_kernel, once, vector

_DOUBLE = np.dtype(np.float64)
_NO_ROWS = np.empty(0)
COMPILED_WIDTHS = 1, 2, 4, 8


def suits(u: Array, v: Array, rows: Array) -> bool:
    if rows is not None and not (rows.shape[1] == 1 and _is_plain(rows)):
        return False
    return u.size > 0 and _is_plain(u) and _is_plain(v)


def _is_plain(block: Array) -> bool:
    return bool(block.dtype == _DOUBLE and block.flags.c_contiguous)


def dot(u: Array, v: Array, rows: Array) -> Array:
    """Σᵢ uᵢⱼ·rowsᵢ·vᵢⱼ for each j, in fixed chunks so that threads do not change the bits."""
    weights = _NO_ROWS if rows is None else rows[:, 0]
    kernel, sums = _dot(_known_width(u)), {}

    def chunk(start: int, stop: int) -> None:
        sums[start] = total = np.zeros(u.shape[1])
        kernel(u[start:stop].ravel(), v[start:stop].ravel(), weights[start:stop], total)

    threads.for_chunks(chunk, len(u), u[0].nbytes)
    return sum(sums[start] for start in sorted(sums))


def combine(out: Array, x: Array, a: Any, c: Any, rows: Array) -> None:
    """outᵢⱼ ← aⱼ·rowsᵢ·xᵢⱼ + cⱼ·outᵢⱼ."""
    weights = _NO_ROWS if rows is None else rows[:, 0]
    factors = np.empty((2, out.shape[1]))
    factors[0], factors[1] = a, c
    reading = not (isinstance(c, float) and c == 0)
    kernel = _combine(_known_width(out))

    def chunk(start: int, stop: int) -> None:
        source = x if len(x) == 1 else x[start:stop]
        kernel(out[start:stop].ravel(), source.ravel(), *factors, weights[start:stop], reading)

    threads.for_chunks(chunk, len(out), out[0].nbytes)


def _known_width(block: Array) -> int:
    """A short loop over the columns is slow unless its length is compiled in. 0 stands for any."""
    return block.shape[1] if block.shape[1] in COMPILED_WIDTHS else 0


@once
def _dot(known: int) -> Any:
    def dot(u: Any, v: Any, rows: Any, total: Any) -> None:
        if known == 1:
            one = 0.0
            for i in range(len(u)):
                one += u[i] * (rows[i] if len(rows) else 1.0) * v[i]
            total[0] = one
        elif known:
            sums = empty = zeros(8, lanes, 1)
            for i in range(len(u) // lanes):
                first = load(empty, int64(u.ctypes.data) + 8 * lanes * i)
                second = load(empty, int64(v.ctypes.data) + 8 * lanes * i)
                sums = multiply_add(sums, scale(first, rows[i] if len(rows) else 1.0), second)
            store(sums, int64(total.ctypes.data), 0)
        else:
            width = uint64(len(total))
            for i in range(uint64(len(u)) // width):
                weight = rows[i] if len(rows) else 1.0
                for j in range(width):
                    total[j] += u[i * width + j] * weight * v[i * width + j]

    lanes = known or 1
    return compile_kernel(dot, (*[vector(float64)] * 3, float64[::1]), known, reorder_sums=True)


@once
def _combine(known: int) -> Any:
    def combine(out: Any, x: Any, a: Any, c: Any, rows: Any, reading: bool) -> None:
        width = uint64(known if known else len(a))
        pitch = width if len(x) == len(out) else uint64(0)
        if known == 1:
            gain, kept = a[0], c[0]
            for i in range(len(out)):
                term = gain * (x[i] if pitch else x[0]) * (rows[i] if len(rows) else 1.0)
                out[i] = term + kept * out[i] if reading else term
        elif known:
            empty = zeros(8, lanes, 1)
            gains, keeps = load(empty, int64(a.ctypes.data)), load(empty, int64(c.ctypes.data))
            for i in range(len(out) // lanes):
                here = int64(out.ctypes.data) + 8 * lanes * i
                source = load(empty, int64(x.ctypes.data) + 8 * int64(pitch) * i)
                row = multiply_add(empty, keeps, load(empty, here)) if reading else empty
                store(
                    multiply_add(row, scale(gains, rows[i] if len(rows) else 1.0), source), here, 0
                )
        else:
            for i in range(uint64(len(out)) // width):
                weight = rows[i] if len(rows) else 1.0
                for j in range(width):
                    term = a[j] * x[i * pitch + j] * weight
                    out[i * width + j] = term + c[j] * out[i * width + j] if reading else term

    lanes = known or 1
    return compile_kernel(combine, (float64[::1], *[vector(float64)] * 4, int64), known)
