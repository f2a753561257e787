"""Tensors as our arrays, and back. They cross with no copy."""

from contextlib import AbstractContextManager, nullcontext
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from .._backend import Array, choose_backend, from_gpu
from .._errors import optional_import

if TYPE_CHECKING:
    import torch
else:
    torch = optional_import("torch", "torch")

__all__ = ["array_of", "on_its_stream", "tensor_of", "torch", "widened"]


def array_of(x: Any) -> Array:
    if x.is_cpu:
        return x.numpy(force=True)
    return choose_backend("cuda").xp.from_dlpack(x.detach().resolve_conj().resolve_neg())


def tensor_of(array: Array, device: Any = None) -> Any:
    if device is not None and device.type == "cpu":
        array = from_gpu(array)
    return torch.from_numpy(array) if isinstance(array, np.ndarray) else torch.from_dlpack(array)


def on_its_stream(x: Any) -> AbstractContextManager[Any]:
    """CuPy reuses a freed result in the order of its own stream, so that must be PyTorch's."""
    if not x.is_cuda:
        return nullcontext()
    handle = torch.cuda.current_stream(x.device).cuda_stream
    foreign = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
    stream: AbstractContextManager[Any] = choose_backend("cuda").xp.cuda.Stream.from_external(
        foreign
    )
    return stream


def widened(x: Any) -> Any:
    if not isinstance(x, torch.Tensor) or x.layout != torch.strided:
        raise TypeError("the signal must be a dense tensor")
    if x.dtype in (torch.float16, torch.bfloat16):
        return x.float()
    return x if x.is_floating_point() or x.is_complex() else x.double()
