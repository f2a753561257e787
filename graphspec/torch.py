"""Our filters inside PyTorch models. Tensors cross by DLPack, with no copy."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ._backend import Array, choose_backend, from_gpu
from ._errors import optional_import
from ._filters.series import Interval
from ._operators import Operator
from ._operators.linear_map import LinearMap
from ._operators.signals import read_signal
from .nn import SplineConv

if TYPE_CHECKING:
    import torch
else:
    torch = optional_import("torch", "torch")

__all__ = ["SplineFilter", "apply_filter"]


def apply_filter(H: LinearMap, x: "torch.Tensor") -> "torch.Tensor":
    """``H @ x``, differentiable in x to any order. Nothing is saved for the backward pass.

    Parameters
    ----------
    H : a prepared filter, its transpose, or an Operator
    x : Tensor, shape (n, ...)
        For a CUDA tensor, build the operator with ``device="cuda"``.

    Returns
    -------
    Tensor, shape (n, ...) or (bands, n, ...)
    """
    if not isinstance(H, LinearMap):
        raise TypeError(
            f"expected a prepared filter from gs.prepare_filter, not {type(H).__name__}"
        )
    return _Linear.apply(x, H)


class SplineFilter(torch.nn.Module):
    """g(L) x with a learnable spline response, for x of shape (n, ...).

    It is `graphspec.nn.SplineConv` as a module, and takes the same arguments. The backward pass
    keeps only x, whatever the degree. It has first derivatives only.

    Attributes
    ----------
    weight : Parameter, shape (n_weights,)
    """

    def __init__(
        self,
        L: Operator,
        n_weights: int = 8,
        degree: int = 10,
        *,
        domain: Interval | None = None,
        start: Any = None,
    ) -> None:
        super().__init__()
        self._layer = layer = SplineConv(L, n_weights, degree, domain=domain, start=start)
        self.interval, self.domain = layer.interval, layer.domain
        weight = from_gpu(layer.params["weight"])
        self.weight = torch.nn.Parameter(torch.tensor(weight, dtype=torch.get_default_dtype()))

    @property
    def response(self) -> np.polynomial.Chebyshev:
        """The polynomial that is applied, as a function of λ."""
        return np.polynomial.Chebyshev(self._coefficients().detach().numpy(), self.interval)

    def forward(self, x: "torch.Tensor") -> "torch.Tensor":
        if x.dtype not in (torch.float32, torch.float64):
            raise TypeError(f"SplineFilter takes float32 or float64, not {x.dtype}")
        return _Series.apply(x, self._coefficients(), self._layer)

    def _coefficients(self) -> "torch.Tensor":
        return torch.tensor(self._layer.series) @ self.weight.cpu().double()


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Any, H: LinearMap) -> Any:
        context.map, context.real = H, not x.is_complex()
        return _tensor(H @ _array(x))

    @staticmethod
    def backward(context: Any, dy: Any) -> Any:
        dx = _Linear.apply(dy, context.map.H)
        return dx.real if context.real else dx, None


class _Series(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Any, coefficients: Any, layer: SplineConv) -> Any:
        context.save_for_backward(x, coefficients)
        context.layer = layer
        with layer.backend.active():
            y = layer._filter(coefficients.detach().numpy(), _signal(layer, x))
            return _tensor(y, x.device)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, dy: Any) -> Any:
        (x, c), layer = context.saved_tensors, context.layer
        with layer.backend.active():
            dx, dc = layer._gradients(c.detach().numpy(), _signal(layer, x), _signal(layer, dy))
            return _tensor(dx, x.device), _tensor(dc, c.device).double(), None


def _signal(layer: SplineConv, x: Any) -> Array:
    layer.backend.require_reachable(signal := read_signal(_array(x), layer._operator.shape[:1]))
    return layer.backend.xp.asarray(signal)


def _array(x: Any) -> Array:
    if not isinstance(x, torch.Tensor) or x.layout != torch.strided or x.dtype == torch.bfloat16:
        raise TypeError("the signal must be a dense tensor, and not bfloat16; try x.float()")
    xp = choose_backend("cuda").xp if x.is_cuda else np
    return xp.from_dlpack(x.detach().resolve_conj().resolve_neg())


def _tensor(array: Array, device: Any = None) -> Any:
    on_host = device is not None and device.type == "cpu"
    return torch.from_dlpack(from_gpu(array) if on_host else array)
