"""Our filters inside PyTorch models. Tensors cross by DLPack, with no copy."""

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ._backend import Array, choose_backend, from_gpu
from ._errors import integer, optional_import
from ._filters.series import Interval
from ._filters.splines import spline_series, spline_start, with_width
from ._operators import Operator
from ._operators.core import require_symmetric
from ._operators.linear_map import LinearMap
from ._solvers import recurrences
from ._splines import read_domain
from ._tasks.encodings import positional_encodings
from ._types import GraphLike

if TYPE_CHECKING:
    import torch
else:
    torch = optional_import("torch", "torch")

__all__ = ["SplineFilter", "apply_filter", "laplacian_encodings"]

# A PyTorch operator takes only tensors and numbers, so a map goes in as its id.
_MAPS: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_COMPILED: list[LinearMap] = []  # compiled code may use a map after its caller has dropped it


def apply_filter(H: LinearMap, x: "torch.Tensor") -> "torch.Tensor":
    """``H @ x``, differentiable in x to any order. Nothing is saved for the backward pass.

    Parameters
    ----------
    H : a prepared filter, its transpose, or an Operator
        What to multiply by.
    x : Tensor, shape (n, ...)
        The signal. For a CUDA tensor, build the operator with ``device="cuda"``.

    Returns
    -------
    Tensor, shape (n, ...) or (bands, n, ...)
        In float32 if `x` is narrower, as under autocast.

    Examples
    --------
    >>> import torch
    >>> import graphspec as gs
    >>> from graphspec.torch import apply_filter
    >>> apply_filter(gs.laplacian(gs.graphs.path(3)), torch.tensor([1.0, 0, 0]))
    tensor([ 1., -1.,  0.])
    """
    if not isinstance(H, LinearMap):
        raise TypeError(
            f"expected a prepared filter from gs.prepare_filter, not {type(H).__name__}"
        )
    return _linear(_widened(x), _handle(H), False)


def laplacian_encodings(A: "GraphLike", k: int, batch: "ArrayLike | None" = None) -> "torch.Tensor":
    """Each node's entries in the k lowest eigenvectors of its own graph, after the first.

    They are those of the normalized Laplacian, with their largest entries positive. Signs and the
    bases of repeated eigenvalues mean nothing, so flip the signs at random in training.

    Parameters
    ----------
    A : PyTorch Geometric ``Batch`` or ``Data``, or any adjacency
        All the graphs, side by side.
    k : int
        How many eigenvectors. A graph of k nodes or fewer gets zeros for those that it lacks.
    batch : Tensor or array of int, shape (n,), optional
        Each node's graph. The default is ``A.batch``, or else one graph.

    Returns
    -------
    Tensor, shape (n, k)
        On the CPU, in PyTorch's default precision.

    References
    ----------
    Dwivedi and others (2020). Benchmarking graph neural networks. arXiv:2003.00982.

    Examples
    --------
    >>> from graphspec.torch import laplacian_encodings
    >>> laplacian_encodings([[0, 1], [1, 0]], k=2)
    tensor([[ 0.7071,  0.0000],
            [-0.7071,  0.0000]])
    """
    batch = getattr(A, "batch", None) if batch is None else batch
    graphs = None if batch is None else torch.as_tensor(batch).cpu().numpy()
    return torch.tensor(positional_encodings(A, graphs, k), dtype=torch.get_default_dtype())


class SplineFilter(torch.nn.Module):
    """g(L) x with a learnable spline response, for x of shape (n, ...).

    The spline's Chebyshev series on a fixed interval is the model, so the weights mean the same
    response on every graph. The backward pass keeps only x. It has first derivatives only.

    Parameters
    ----------
    L : Operator, optional
        The operator for calls that give none, as ``module(x)`` does and ``module(x, L)`` does not.
    n_weights : int
        How many numbers describe the response; at least 4.
    degree : int
        The number of sparse products in one application.
    domain : (float, float), optional
        The range of eigenvalues that the spline covers. The default is (0, 2), which suits every
        normalized Laplacian, or else the bounds of `L`. It must hold every later graph's spectrum.
    start : callable, optional
        A response to start near. The default is 1.

    Attributes
    ----------
    weight : Parameter, shape (n_weights,)
        The numbers that are learned.
    response : numpy.polynomial.Chebyshev
        The polynomial that is applied, as a function of λ.

    Examples
    --------
    >>> import torch
    >>> import graphspec as gs
    >>> from graphspec.torch import SplineFilter
    >>> L = gs.laplacian(gs.graphs.ring(5), "normalized")
    >>> SplineFilter()(torch.ones(5, 3), L).shape
    torch.Size([5, 3])
    """

    def __init__(
        self,
        L: Operator | None = None,
        n_weights: int = 8,
        degree: int = 10,
        *,
        domain: Interval | None = None,
        start: "Callable[[np.ndarray], ArrayLike] | None" = None,
    ) -> None:
        super().__init__()
        self._operator, self.degree = L, integer("degree", degree, 1)
        usual = L is None or require_symmetric(L).facts.is_normalized
        self._bounds = low, high = (0.0, 2.0) if usual or L is None else with_width(L.bounds)
        self.domain = self._bounds if domain is None else read_domain(domain)
        covers = L is None or (self.domain[0] <= low and high <= self.domain[1])
        weight = spline_start(n_weights, self.domain, start)
        self.weight = torch.nn.Parameter(torch.tensor(weight, dtype=torch.get_default_dtype()))
        self._set_ranges(self.domain, self.domain if covers else self._bounds)

    def _set_ranges(self, domain: Any, interval: Any) -> None:
        self.domain, self.interval = ((float(low), float(high)) for low, high in (domain, interval))
        series = spline_series(len(self.weight), self.domain, self.interval, self.degree)
        self._series = torch.tensor(series)

    def _save_to_state_dict(self, state: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(state, prefix, keep_vars)
        state[prefix + "ranges"] = torch.tensor([self.domain, self.interval], dtype=torch.float64)

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        """Weights that were saved with no ranges belong to a series on the operator's bounds."""
        self._set_ranges(*state.pop(prefix + "ranges", (self.domain, self._bounds)))
        super()._load_from_state_dict(state, prefix, *rest)

    @property
    def response(self) -> np.polynomial.Chebyshev:
        """The polynomial that is applied, as a function of λ."""
        return np.polynomial.Chebyshev(self._coefficients().detach().numpy(), self.interval)

    def forward(self, x: "torch.Tensor", L: Operator | None = None) -> "torch.Tensor":
        """Filter a signal. Calling the module does this.

        Parameters
        ----------
        x : Tensor, shape (n, ...)
            The signal, with nodes first.
        L : Operator, optional
            The graph's operator. The default is the module's own.

        Returns
        -------
        Tensor, shape (n, ...)
            The filtered signal.

        Examples
        --------
        >>> import torch
        >>> import graphspec as gs
        >>> from graphspec.torch import SplineFilter
        >>> module = SplineFilter(gs.laplacian(gs.graphs.ring(5), "normalized"))
        >>> module(torch.ones(5, 3)).sum().backward()
        >>> module.weight.grad.shape
        torch.Size([8])
        """
        L, x = self._operator if L is None else L, _widened(x)
        if not isinstance(L, Operator):
            raise TypeError("give the module an operator from gs.laplacian, as in module(x, L)")
        if x.dtype not in (torch.float32, torch.float64):
            raise TypeError(f"SplineFilter takes real floating-point tensors, not {x.dtype}")
        return _series(x, self._coefficients(), _handle(L), *self.interval)

    def _coefficients(self) -> "torch.Tensor":
        return self._series @ self.weight.cpu().double()


def _widened(x: Any) -> Any:
    if not isinstance(x, torch.Tensor) or x.layout != torch.strided:
        raise TypeError("the signal must be a dense tensor")
    if x.dtype in (torch.float16, torch.bfloat16):
        return x.float()
    return x if x.is_floating_point() or x.is_complex() else x.double()


def _handle(H: LinearMap) -> int:
    _register(H, torch.compiler.is_compiling())
    return id(H)  # on which compiled code is guarded


@torch.compiler.assume_constant_result
def _register(H: LinearMap, for_good: bool) -> bool:
    _MAPS[id(H)] = H
    _COMPILED.extend([H] * for_good)
    return True


@torch.library.custom_op("graphspec::linear", mutates_args=())
def _linear(x: torch.Tensor, handle: int, adjoint: bool) -> torch.Tensor:
    H = _MAPS[handle]
    return _tensor((H.H if adjoint else H) @ _array(x)).contiguous()


@_linear.register_fake
def _(x: Any, handle: int, adjoint: bool) -> Any:
    H = _MAPS[handle]
    sums = H._is_bank and H._backward != adjoint
    shape = x.shape[1:] if sums else (len(H._table), *x.shape) if H._is_bank else x.shape
    is_complex = H.dtype.kind == "c"
    return x.new_empty(
        shape, dtype=torch.promote_types(x.dtype, torch.complex64) if is_complex else x.dtype
    )


def _keep_map(ctx: Any, inputs: Any, output: Any) -> None:
    x, ctx.handle, ctx.adjoint = inputs
    ctx.map, ctx.real = _MAPS[ctx.handle], not x.is_complex()


def _linear_backward(context: Any, dy: Any) -> Any:
    dx = _linear(dy, context.handle, not context.adjoint)
    return dx.real if context.real else dx, None, None


_linear.register_autograd(_linear_backward, setup_context=_keep_map)


@torch.library.custom_op("graphspec::series", mutates_args=())
def _series(x: torch.Tensor, c: torch.Tensor, handle: int, low: float, high: float) -> torch.Tensor:
    _require_within(L := require_symmetric(_MAPS[handle]), low, high)
    with L.backend.active():
        block, table = _block(L, x), c.detach().numpy()
        y = recurrences.clenshaw(_engine(L, block, c), (low, high), table, block, block.dtype)
        return _tensor(y, x.device).reshape(x.shape)


@torch.library.custom_op("graphspec::series_gradients", mutates_args=())
def _series_gradients(
    x: torch.Tensor, dy: torch.Tensor, c: torch.Tensor, handle: int, low: float, high: float
) -> tuple[torch.Tensor, torch.Tensor]:
    with (L := _MAPS[handle]).backend.active():
        blocks, table = (_block(L, x), _block(L, dy)), c.detach().numpy()
        dx, dc = recurrences.gradients(_engine(L, blocks[0], c), (low, high), table, *blocks)
        return _tensor(dx, x.device).reshape(x.shape), _tensor(dc, c.device).double()


def _keep_signal(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.rest, ctx.map = inputs[2:], _MAPS[inputs[2]]


def _series_backward(context: Any, dy: Any) -> Any:
    x, c = context.saved_tensors
    return *_series_gradients(x, dy, c, *context.rest), None, None, None


_series.register_fake(lambda x, *_: x.new_empty(x.shape))
_series_gradients.register_fake(lambda x, dy, c, *_: (x.new_empty(x.shape), c.new_empty(c.shape)))
_series.register_autograd(_series_backward, setup_context=_keep_signal)


def _require_within(L: Operator, low: float, high: float) -> None:
    """A polynomial of low degree is still right a little beyond its interval."""
    margin = 1e-3 * (high - low)
    for slack in np.inf, 0.05, 5e-4:
        found = L.enclosure(slack)
        if low - margin <= found.low and found.high <= high + margin:
            return
    raise ValueError(
        f"this graph's spectrum reaches from {found.low:.4g} to {found.high:.4g}, and the filter "
        f"covers only [{low:.4g}, {high:.4g}]. Build it with a domain= that holds every graph's "
        "spectrum, such as (0, twice the largest degree), or use normalized Laplacians"
    )


def _engine(L: Operator, block: Array, c: Any) -> Any:
    return L.matrix.engine(block.shape[1], 2 * len(c))  # for the pass forward and the pass back


def _block(L: Operator, x: Any) -> Array:
    signal = L.read(_array(x))[0]
    return L.backend.xp.asarray(signal.reshape(len(signal), -1))


def _array(x: Any) -> Array:
    xp = choose_backend("cuda").xp if x.is_cuda else np
    return xp.from_dlpack(x.detach().resolve_conj().resolve_neg())


def _tensor(array: Array, device: Any = None) -> Any:
    on_host = device is not None and device.type == "cpu"
    return torch.from_dlpack(from_gpu(array) if on_host else array)
