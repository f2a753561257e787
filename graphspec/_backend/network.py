"""The kernels that only networks need, on the CPU. `cuda/network.py` has the same functions."""

import numpy as np

from .arrays import Array, Csr
from .tall import inner
from .threads import loading_kernels

__all__ = ["channel_sums", "inner", "local_gradient", "local_product", "random_bits"]


def local_product(pattern: Csr, weight: Array, x: Array) -> Array:
    """out[j] = Σ weight[e]ᵀ x[i] over the entries (j, i) of a pattern whose values are e.

    x is row-major with shape (nodes, channels, batch), and so is the result.
    """
    with loading_kernels():
        from .cpu import local
    return local.product(pattern, weight, x)


def local_gradient(pattern: Csr, x: Array, dy: Array) -> Array:
    """x[i] dy[j]ᵀ for each entry (j, i)."""
    with loading_kernels():
        from .cpu import local
    return local.gradient(pattern, x, dy)


def random_bits(rng: np.random.Generator, count: int) -> Array:
    """Uniform uint16 numbers."""
    return rng.integers(0, 2**64, -(-count // 4), np.uint64).view(np.uint16)[:count]


def channel_sums(array: Array) -> Array:
    """The sum over every axis but the last. If that is short, `sum` is several times slower."""
    return np.einsum(array, range(array.ndim), [array.ndim - 1])
