"""The functions of `_backend/network.py`, on a GPU."""

import cupy
import numpy as np

from .. import network as on_host
from ..arrays import Array, Csr
from .launcher import launch_each, reduce_rows


def rows_of(csr: Csr) -> Array:
    entries = cupy.arange(len(csr.data), dtype=csr.indptr.dtype)
    return (cupy.searchsorted(csr.indptr, entries, side="right") - 1).astype(np.int32)


def inner(u: Array, v: Array) -> Array:
    return u.T @ v


def channel_sums(array: Array) -> Array:
    if array.ndim > 2 and not array.flags.c_contiguous:  # sum over nodes where the batch lies
        channels_first = cupy.ascontiguousarray(cupy.moveaxis(array, -1, 1))
        sums = reduce_rows(channels_first.reshape(len(array), -1))
        return sums.reshape(array.shape[-1], -1).sum(axis=1).astype(array.dtype)
    block = cupy.ascontiguousarray(array).reshape(-1, array.shape[-1])
    return reduce_rows(block).astype(array.dtype, copy=False)


def local_product(pattern: Csr, weight: Array, x: Array) -> Array:
    out = cupy.empty((len(x), weight.shape[2], x.shape[2]), x.dtype)
    sizes = *weight.shape[1:], x.shape[2]
    blocks = cupy.ascontiguousarray(weight, x.dtype), x, out
    launch_each("local_product", out.size, out, out.size, *sizes, *pattern, *blocks)
    return out


def local_gradient(pattern: Csr, x: Array, dy: Array) -> Array:
    out = cupy.empty((len(pattern.indices), x.shape[1], dy.shape[1]), x.dtype)
    sizes = *out.shape[1:], x.shape[2]
    arrays = rows_of(pattern), pattern.indices, x, dy.astype(x.dtype, copy=False), out
    launch_each("local_gradient", 8 * out.size, out, out.size, *sizes, *arrays)
    return out


def dropout(values: Array, rate: float, rng: np.random.Generator) -> tuple[Array, Array]:
    kept = cupy.empty_like(values, dtype=np.uint8)
    seed, threshold = int(rng.integers(2**63)), round(rate * on_host.DROPOUT_LEVELS)
    return _masked(values, kept, rate, seed, threshold), kept


def masked(values: Array, kept: Array, rate: float) -> Array:
    return _masked(values, kept, rate, 0, -1)


def _masked(values: Array, kept: Array, rate: float, seed: int, threshold: int) -> Array:
    """The kernel runs through memory, so all three arrays take the layout of the mask."""
    if values.shape != kept.shape:
        raise ValueError(f"dropout's mask has shape {kept.shape}, and the values {values.shape}")
    out = cupy.empty_like(kept, dtype=values.dtype)
    arrays = kept, values, out
    if not kept.flags.c_contiguous:
        axes = on_host.slowest_first(kept)
        arrays = kept.transpose(axes), values.transpose(axes), out.transpose(axes)
    blocks = arrays[0], cupy.ascontiguousarray(arrays[1]), arrays[2]
    launch_each("dropout", out.size, out, out.size, seed, threshold, 1 / (1 - rate), *blocks)
    return out


def adam(value: Array, gradient: Array, sums: Array, squares: Array, *numbers: float) -> None:
    if not (value.flags.c_contiguous and gradient.shape == value.shape):
        return on_host.adam(value, gradient, sums, squares, *numbers)
    arrays = cupy.ascontiguousarray(gradient, value.dtype), sums, squares, value
    launch_each("adam", value.size, value, value.size, *map(float, numbers), *arrays)


def cross_entropy(logits: Array, targets: Array, weights: Array) -> tuple[Array, Array]:
    rows, classes = logits.shape
    if targets.shape != (classes, rows) or weights.shape not in ((1, rows), (classes, rows)):
        raise ValueError(f"the targets do not fit logits of shape {logits.shape}")
    logits = cupy.ascontiguousarray(logits, logits.dtype if logits.dtype.char == "f" else float)
    gradient, losses = cupy.empty_like(logits), cupy.empty((rows, 1))
    known = (part.astype(np.float32, copy=False) for part in (targets, weights))
    arguments = rows, classes, len(weights), *known, logits, gradient, losses
    launch_each("cross_entropy", rows, logits, *arguments)
    return reduce_rows(losses)[0], gradient
