"""The functions of `_backend/network.py`, on a GPU."""

import cupy
import numpy as np

from ..arrays import Array, Csr
from .launcher import launch_local, reduce_rows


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
    launch_local("product", 1, sizes, list(pattern), [cupy.ascontiguousarray(weight), x, out])
    return out


def local_gradient(pattern: Csr, x: Array, dy: Array) -> Array:
    out = cupy.empty((len(pattern.indices), x.shape[1], dy.shape[1]), x.dtype)
    sizes = *out.shape[1:], x.shape[2]
    launch_local("gradient", 8, sizes, [rows_of(pattern), pattern.indices], [x, dy, out])
    return out


def random_bits(rng: np.random.Generator, count: int) -> Array:
    # SplitMix64 on a counter. A CuPy generator for each call would cost more to seed.
    bits = cupy.arange(-(-count // 4), dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits += rng.integers(0, 2**64, dtype=np.uint64)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        bits ^= bits >> np.uint64(shift)
        bits *= np.uint64(factor)
    return bits.view(np.uint16)[:count]
