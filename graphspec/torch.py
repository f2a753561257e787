"""Our filters inside PyTorch models. Tensors cross by DLPack, with no copy."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ._backend import Array, Floats, choose_backend
from ._errors import optional_import
from ._filters import recurrences
from ._filters.base import Filter, Transposed
from ._filters.series import Interval
from ._filters.splines import spline_series, spline_start
from ._operators.core import Operator, require_symmetric
from ._operators.signals import read_signal

if TYPE_CHECKING:
    import torch
else:
    torch = optional_import("torch", "torch")

__all__ = ["SplineFilter", "apply_filter"]


def apply_filter(H: Filter | Transposed | Operator, x: "torch.Tensor") -> "torch.Tensor":
    """``H @ x``, differentiable in x to any order. Nothing is saved for the backward pass.

    Parameters
    ----------
    H : ChebyshevFilter, EigenFilter, the transpose of either, or Operator
    x : Tensor, shape (n, ...)
        For a CUDA tensor, build the operator with ``device="cuda"``.

    Returns
    -------
    Tensor, shape (n, ...) or (bands, n, ...)
    """
    if not isinstance(H, Filter | Transposed | Operator):
        raise TypeError(
            f"expected a prepared filter such as gs.ChebyshevFilter, not {type(H).__name__}"
        )
    return _Linear.apply(x, H, False)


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
        self._operator = require_symmetric(L)
        self.interval, self.domain, weight = spline_start(L, n_weights, degree, domain, start)
        self.weight = torch.nn.Parameter(torch.tensor(weight, dtype=torch.get_default_dtype()))
        self._series = spline_series(n_weights, self.domain, self.interval, degree)

    @property
    def response(self) -> np.polynomial.Chebyshev:
        """The polynomial that is applied, as a function of λ."""
        return np.polynomial.Chebyshev(self._coefficients().detach().numpy(), self.interval)

    def forward(self, x: "torch.Tensor") -> "torch.Tensor":
        if x.dtype not in (torch.float32, torch.float64):
            raise TypeError(f"SplineFilter takes float32 or float64, not {x.dtype}")
        return _Series.apply(x, self._coefficients(), self._operator, self.interval)

    def _coefficients(self) -> "torch.Tensor":
        return torch.tensor(self._series) @ self.weight.cpu().double()


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Any, H: Any, adjoint: bool) -> Any:
        context.arguments, context.real = (H, not adjoint), not x.is_complex()
        if not adjoint:
            return _tensor(H @ _array(x))
        if isinstance(H, Transposed):
            return _tensor(H._adjoint(_array(x)))
        return _tensor((H.T if isinstance(H, Operator) else H.H) @ _array(x))

    @staticmethod
    def backward(context: Any, dy: Any) -> Any:
        dx = _Linear.apply(dy, *context.arguments)
        return dx.real if context.real else dx, None, None


class _Series(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Any, coefficients: Any, L: Operator, interval: Interval) -> Any:
        context.save_for_backward(x, coefficients)
        context.operator, context.interval = L, interval
        with L._matrix.backend.active():
            block, c = _block(L, x), coefficients.detach().numpy()
            y = recurrences.clenshaw(_engine(L, block, c), interval, c, block, block.dtype)
            return _tensor(y, x.device).reshape(x.shape)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(context: Any, dy: Any) -> Any:
        (x, coefficients), L = context.saved_tensors, context.operator
        with L._matrix.backend.active():
            block, c = _block(L, x), coefficients.detach().numpy()
            dx, dc = recurrences.gradients(
                _engine(L, block, c), context.interval, c, block, _block(L, dy)
            )
            return (
                _tensor(dx, x.device).reshape(x.shape),
                _tensor(dc, coefficients.device).double(),
                None,
                None,
            )


def _engine(L: Operator, block: Array, c: Floats) -> Any:
    return L._matrix.engine(block.shape[1], recurrences.CALLS_IN_TRAINING * len(c), repeatable=True)


def _block(L: Operator, x: Any) -> Array:
    backend, signal = L._matrix.backend, read_signal(_array(x), L.shape[:1])
    backend.require_reachable(signal)
    return backend.xp.asarray(signal).reshape(len(signal), -1)


def _array(x: Any) -> Array:
    if not isinstance(x, torch.Tensor) or x.layout != torch.strided or x.dtype == torch.bfloat16:
        raise TypeError("the signal must be a dense tensor, and not bfloat16; try x.float()")
    xp = choose_backend("cuda").xp if x.is_cuda else np
    return xp.from_dlpack(x.detach().resolve_conj().resolve_neg())


def _tensor(array: Array, device: Any = None) -> Any:
    if device is not None and device.type == "cpu" and not isinstance(array, np.ndarray):
        array = array.get()
    return torch.from_dlpack(array)
