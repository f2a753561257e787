"""The kernels that only networks need, on the CPU. `cuda/network.py` has the same functions."""

import numpy as np

from .arrays import Array, Csr, namespace
from .tall import inner
from .threads import loading_kernels

__all__ = ["inner"]

DROPOUT_LEVELS = 2**16  # dropout draws 16 random bits for each entry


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


def dropout(values: Array, rate: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """What is left, and a mask of it. Both have the values' layout, or later work would stride."""
    bits = rng.integers(0, 2**64, -(-values.size // 4), np.uint64).view(np.uint16)[: values.size]
    axes = slowest_first(values)
    bits = bits.reshape([values.shape[axis] for axis in axes]).transpose(np.argsort(axes))
    kept = bits >= round(rate * DROPOUT_LEVELS)
    return masked(values, kept, rate), kept


def masked(values: Array, kept: Array, rate: float) -> Array:
    out = kept.astype(values.dtype)
    out *= values
    out *= 1 / (1 - rate)
    return out


def slowest_first(array: Array) -> list[int]:
    """Its axes, as they lie in memory."""
    return sorted(range(array.ndim), key=array.strides.__getitem__)[::-1]


def adam(
    value: Array,
    gradient: Array,
    sums: Array,
    squares: Array,
    decay: float,
    beta1: float,
    beta2: float,
    eps: float,
    rate: float,
) -> None:
    """value −= rate · sums / (√squares + eps), once both have decayed and taken the gradient."""
    xp = namespace(value)
    slope = xp.multiply(value, decay, out=xp.empty_like(value))  # an array, even of no axes
    slope += gradient
    sums *= beta1
    sums += slope
    squares *= beta2
    squares += xp.square(slope, out=slope)
    update = xp.sqrt(squares, out=slope)
    update += eps
    xp.divide(sums, update, out=update)
    update *= rate
    value -= update


def log_softmax(logits: Array) -> Array:
    """With shape (classes, n), since NumPy reduces a short last axis slowly."""
    xp = namespace(logits)
    logs = logits.T.copy()
    logs -= logs.max(axis=0)
    logs -= xp.log(xp.exp(logs).sum(axis=0))
    return logs


def cross_entropy(logits: Array, targets: Array, weights: Array) -> tuple[Array, Array]:
    """The weighted mean loss, and its gradient. Targets and weights have the rows last."""
    logs = log_softmax(logits)
    gradient = np.exp(logs)
    gradient -= targets
    gradient *= weights
    gradient *= 1 / len(logits)
    return (-targets * logs * weights).sum() / len(logits), gradient.T


def channel_sums(array: Array) -> Array:
    """The sum over every axis but the last. If that is short, `sum` is several times slower."""
    return np.einsum(array, range(array.ndim), [array.ndim - 1])
