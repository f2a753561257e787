"""Other libraries' arrays as signals. They come in by DLPack, and results go back in their kind."""

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from .._masked import unmasked
from .arrays import Array, from_gpu, on_gpu

F = TypeVar("F", bound=Callable[..., Any])

# DLPack's numbers for the kinds of memory that NumPy and CuPy can read.
IN_HOST_MEMORY, IN_CUDA_MEMORY = (1, 3), (2, 13)


def is_foreign(x: object) -> bool:
    """Whether it follows the array API standard, or is a tensor, and is not NumPy's or CuPy's."""
    if isinstance(x, np.ndarray) or not hasattr(x, "__dlpack__") or on_gpu(x):
        return False
    return bool(_compat().is_array_api_obj(x))


def as_ours(x: Any) -> Array:
    """A foreign or masked array as a plain one of NumPy or CuPy. Anything else is unchanged."""
    if not is_foreign(x):
        return unmasked(x)
    if getattr(x, "requires_grad", False):
        raise TypeError(
            "the tensor requires a gradient, which this call would lose. Use "
            "graphspec.torch.apply_filter, or pass it with .detach()"
        )
    if "sparse" in str(getattr(x, "layout", "")):
        raise TypeError("a sparse tensor serves only as a graph; pass .to_dense(), or SciPy's kind")
    xp = _compat().array_namespace(x)
    if xp.isdtype(x.dtype, "real floating") and xp.finfo(x.dtype).bits < 32:
        x = xp.astype(x, xp.float32)  # NumPy has no bfloat16
    else:
        x = xp.asarray(x, copy=True)  # DLPack loses the sign of a view that is negated lazily
    memory = x.__dlpack_device__()[0]
    if memory in IN_CUDA_MEMORY:
        return importlib.import_module("cupy").from_dlpack(x)
    return np.from_dlpack(x if memory in IN_HOST_MEMORY else _compat().to_device(x, "cpu"))


def to_host(x: Any) -> Any:
    """Any library's array, from any device, as NumPy's. Anything else is unchanged."""
    return from_gpu(as_ours(x))


def like(model: Any, result: Array) -> Any:
    """A dense result as the model's kind of array, on the model's device, if that is foreign."""
    if not is_foreign(model):
        return result
    xp = _compat().array_namespace(model)
    return _compat().to_device(xp.from_dlpack(result), _compat().device(model))


def returns_like(name: str) -> Callable[[F], F]:
    """For a function whose result is to be of the same kind as its argument of this name."""

    def decorate(function: F) -> F:
        place = list(inspect.signature(function).parameters).index(name)

        @functools.wraps(function)
        def converted(*arguments: Any, **options: Any) -> Any:
            model = arguments[place] if place < len(arguments) else options.get(name)
            return like(model, function(*arguments, **options))

        return cast(F, converted)

    return decorate


def _compat() -> Any:
    return importlib.import_module("array_api_compat")  # only those who need it wait for it
