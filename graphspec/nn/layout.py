"""Batches of signals have shape (nodes, batch, channels), but lie in memory with the batch last.

There, a few channels still make long rows for the kernels. Elementwise layers keep that layout, so
going back and forth costs nothing. They must write into arrays made for them, because CuPy's
elementwise results are always row-major.
"""

from typing import Any

from .._backend import Array, namespace


def batch_last(x: Array) -> Array:
    """Any (nodes, ..., channels) array as a row-major (nodes, channels, batch) one."""
    return namespace(x).ascontiguousarray(x.reshape(len(x), -1, x.shape[-1]).swapaxes(1, 2))


def channels_last(x: Array, like: tuple[int, ...]) -> Array:
    """The way back, with the middle axes of the shape `like`."""
    return x.swapaxes(1, 2).reshape(len(x), *like[1:-1], x.shape[1])


def elementwise(name: str, x: Array, other: Any, dtype: Any = None) -> Array:
    """A binary ufunc's result, in the memory layout of x."""
    xp = namespace(x)
    dtype = dtype or xp.result_type(x, other)
    return getattr(xp, name)(x, other, out=xp.empty_like(x, dtype=dtype))
