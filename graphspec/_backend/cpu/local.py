"""Kernels for a locally connected layer, on arrays of shape (nodes, channels, batch)."""

import functools
from typing import Any

import numpy as np
from numba import int64, types

from .. import threads
from ..arrays import Array, Csr
from .intrinsics import add_product, store, zeros
from .jit import compile_kernel, once, vector
from .panels import panels

# Between dense layers BLAS's threads are still spinning, so only large jobs gain from ours.
PRODUCTS_PER_TASK = 50_000_000


def product(pattern: Csr, weight: Array, x: Array) -> Array:
    """out[j] = Σ weight[e]ᵀ x[i] over the entries (j, i) of a pattern whose values are e."""
    out = np.empty((len(x), weight.shape[2], x.shape[2]), x.dtype)

    def task(start: int, stop: int) -> None:
        for lanes, vectors, first, last in panels(x.shape[2], x.itemsize):
            _product(x.itemsize, lanes, vectors)(*pattern, weight, x, out, first, last, start, stop)

    _over_nodes(task, len(x), weight.size * x.shape[2])
    return out


def gradient(pattern: Csr, x: Array, dy: Array) -> Array:
    """x[i] dy[j]ᵀ for each entry (j, i)."""
    out = np.empty((len(pattern.indices), x.shape[1], dy.shape[1]), x.dtype)
    task = functools.partial(_gradient(x.itemsize), *pattern[:2], x, dy, out)
    _over_nodes(task, len(x), out.size * x.shape[2])
    return out


def _over_nodes(task: Any, nodes: int, products: int) -> None:
    node_bytes = 1 + threads.CHUNK_BYTES * products // PRODUCTS_PER_TASK // nodes  # as it were
    threads.for_chunks(task, nodes, node_bytes)


def _stack(itemsize: int, layout: str = "C", writable: bool = False) -> Any:
    real = types.float32 if itemsize == 4 else types.float64
    return types.Array(real, 3, layout, readonly=not writable)


@once
def _product(itemsize: int, lanes: int, count: int) -> Any:
    def local_product(
        indptr: Any, indices: Any, entries: Any, weight: Any, x: Any, out: Any,
        first: int, last: int, start: int, stop: int,
    ) -> None:  # fmt: skip
        source, target = int64(x.ctypes.data) + first, int64(out.ctypes.data) + first
        inputs, outputs, stride = x.shape[1], out.shape[1], x.shape[2] * itemsize
        for node in range(start, stop):
            # Two output channels at a time, so that each load of x serves two products.
            for o in range(0, outputs, 2):
                other = min(o + 1, outputs - 1)
                one, two = zeros(itemsize, lanes, count), zeros(itemsize, lanes, count)
                for p in range(indptr[node], indptr[node + 1]):
                    for c in range(inputs):
                        at = source + (indices[p] * inputs + c) * stride
                        one = add_product(one, weight[entries[p], c, o], at, last)
                        two = add_product(two, weight[entries[p], c, other], at, last)
                store(one, target + (node * outputs + o) * stride, last)
                store(two, target + (node * outputs + other) * stride, last)

    pattern = vector(int64), vector(types.int32), vector(int64)
    arrays = _stack(itemsize, "A"), _stack(itemsize), _stack(itemsize, writable=True)
    return compile_kernel(local_product, (*pattern, *arrays, *[int64] * 4), itemsize, lanes, count)


@once
def _gradient(itemsize: int) -> Any:
    def local_gradient(
        indptr: Any, indices: Any, x: Any, dy: Any, out: Any, start: int, stop: int
    ) -> None:
        for node in range(start, stop):
            for p in range(indptr[node], indptr[node + 1]):
                for c in range(x.shape[1]):
                    for o in range(dy.shape[1]):
                        left, right, total = x[indices[p], c], dy[node, o], x.dtype.type(0)
                        for b in range(len(left)):
                            total += left[b] * right[b]
                        out[p, c, o] = total

    arrays = _stack(itemsize), _stack(itemsize), _stack(itemsize, writable=True)
    arguments = vector(int64), vector(types.int32), *arrays, int64, int64
    return compile_kernel(local_gradient, arguments, itemsize, reorder_sums=True)
