"""Kernels that treat each column of a float64 block alone: the vector work of an iteration."""

from typing import Any

import numpy as np
from numba import float64, int64, types

from .. import threads
from ..arrays import Array
from .jit import compile_kernel, kernel, once, vector

_DOUBLE = np.dtype(np.float64)
_BLOCK = types.Array(float64, 2, "C", readonly=True)
_NO_ROWS = np.empty(0)


def suits(u: Array, v: Array, rows: Array) -> bool:
    if rows is not None and not (rows.shape[1] == 1 and _is_plain(rows)):
        return False
    return u.size > 0 and _is_plain(u) and _is_plain(v)


def _is_plain(block: Array) -> bool:
    return bool(block.dtype == _DOUBLE and block.flags.c_contiguous)


def dot(u: Array, v: Array, rows: Array) -> Array:
    """Σᵢ uᵢⱼ·rowsᵢ·vᵢⱼ for each j, in fixed chunks so that threads do not change the bits."""
    weights = _NO_ROWS if rows is None else rows[:, 0]
    sums = {}

    def chunk(start: int, stop: int) -> None:
        sums[start] = total = np.zeros(u.shape[1])
        _dot()(u[start:stop], v[start:stop], weights[start:stop], total)

    threads.for_chunks(chunk, len(u), u[0].nbytes)
    return sum(sums[start] for start in sorted(sums))


@once
def _dot() -> Any:
    def dot(u: Any, v: Any, rows: Any, total: Any) -> None:
        if u.shape[1] == 1:
            one = 0.0
            for i in range(len(u)):
                one += u.flat[i] * (rows[i] if len(rows) else 1.0) * v.flat[i]
            total[0] = one
            return
        for i in range(len(u)):
            weight = rows[i] if len(rows) else 1.0
            for j in range(u.shape[1]):
                total[j] += u[i, j] * weight * v[i, j]

    return compile_kernel(dot, (_BLOCK, _BLOCK, vector(float64), float64[::1]), reorder_sums=True)


def combine(out: Array, x: Array, a: Any, c: Any, rows: Array) -> None:
    """outᵢⱼ ← aⱼ·rowsᵢ·xᵢⱼ + cⱼ·outᵢⱼ."""
    weights = _NO_ROWS if rows is None else rows[:, 0]
    factors = np.empty((2, out.shape[1]))
    factors[0], factors[1] = a, c
    reading = not (isinstance(c, float) and c == 0)

    def chunk(start: int, stop: int) -> None:
        target, source = out[start:stop], x if len(x) == 1 else x[start:stop]
        if out.shape[1] == 1:
            _combine_one(target[:, 0], source[:, 0], *factors[:, 0], weights[start:stop], reading)
        else:
            _combine(target, source, *factors, weights[start:stop], reading)

    threads.for_chunks(chunk, len(out), out[0].nbytes)


@kernel(float64[::1], vector(float64), float64, float64, vector(float64), int64)
def _combine_one(out: Any, x: Any, a: float, c: float, rows: Any, reading: bool) -> None:
    for i in range(len(out)):
        term = a * (x[i] if len(x) > 1 else x[0]) * (rows[i] if len(rows) else 1.0)
        out[i] = term + c * out[i] if reading else term


@kernel(float64[:, ::1], _BLOCK, vector(float64), vector(float64), vector(float64), int64)
def _combine(out: Any, x: Any, a: Any, c: Any, rows: Any, reading: bool) -> None:
    for i in range(len(out)):
        weight, source = rows[i] if len(rows) else 1.0, min(i, len(x) - 1)
        for j in range(out.shape[1]):
            term = a[j] * x[source, j] * weight
            out[i, j] = term + c[j] * out[i, j] if reading else term
