"""Filters as PyTorch operators, with their derivatives."""

import functools
import weakref
from typing import Any

import numpy as np

from .._backend import Array
from .._filters.derivatives import Derivative
from .._filters.derivatives.series import Variable, of_series
from .._filters.splines import Resolvent
from .._operators import Operator
from .._operators.core import require_symmetric
from .._operators.linear_map import LinearMap
from .._solvers import recurrences
from ._arrays import array_of, on_its_stream, tensor_of, torch

# They wait for the GPU, which a CUDA graph cannot record.
_operator = functools.partial(
    torch.library.custom_op, mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,)
)

# A PyTorch operator takes only tensors and numbers, so a map goes in as its id.
_MAPS: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
_COMPILED: list[LinearMap] = []  # compiled code may use a map after its caller has dropped it
_RESOLVENTS: weakref.WeakKeyDictionary[Operator, dict[Any, Resolvent]] = weakref.WeakKeyDictionary()


def linear(x: torch.Tensor, handle: int, adjoint: bool) -> torch.Tensor:
    return _call(_linear, _Linear, x, handle, adjoint)


def series(x: torch.Tensor, c: torch.Tensor, *rest: Any) -> torch.Tensor:
    return _call(_series, _Series, x, c, *rest)


def _call(operator: Any, function: Any, *inputs: Any) -> Any:
    """The compiler needs a bare operator, which would silently drop a forward derivative."""
    if not torch.compiler.is_compiling():
        return function.apply(*inputs)
    unpack = torch.autograd.forward_ad.unpack_dual
    if all(unpack(x).tangent is None for x in filter(torch.is_tensor, inputs)):
        return operator(*inputs)
    return torch.compiler.disable(function.apply)(*inputs)


def handle_of(H: LinearMap) -> int:
    _register(H, torch.compiler.is_compiling())
    return id(H)  # on which compiled code is guarded


@torch.compiler.assume_constant_result
def _register(H: LinearMap, for_good: bool) -> bool:
    _MAPS[id(H)] = H
    if for_good:
        _COMPILED.append(H)
    return True


@_operator("graphspec::linear")
def _linear(x: torch.Tensor, handle: int, adjoint: bool) -> torch.Tensor:
    H = _MAPS[handle]
    with on_its_stream(x):
        return tensor_of((H.H if adjoint else H) @ array_of(x)).contiguous()


@_linear.register_vmap
def _(info: Any, dims: Any, x: Any, *rest: Any) -> Any:
    """The batch becomes further columns."""
    y = _linear(x.movedim(dims[0], -1), *rest)
    return y, y.ndim - 1


@_linear.register_fake
def _(x: Any, handle: int, adjoint: bool) -> Any:
    H = _MAPS[handle]
    if not H._is_bank:
        shape = x.shape
    elif H._backward != adjoint:  # the bands are summed
        shape = x.shape[1:]
    else:
        shape = len(H._table), *x.shape
    dtype = x.dtype
    if H.dtype.kind == "c":
        dtype = torch.promote_types(dtype, torch.complex64)
    return x.new_empty(shape, dtype=dtype)


def _keep_map(ctx: Any, inputs: Any, output: Any) -> None:
    x, ctx.handle, ctx.adjoint = inputs
    ctx.map = _MAPS[ctx.handle]  # kept alive for the backward pass
    ctx.real = not x.is_complex()


def _linear_backward(context: Any, dy: Any) -> Any:
    dx = linear(dy, context.handle, not context.adjoint)
    return dx.real if context.real else dx, None, None


_linear.register_autograd(_linear_backward, setup_context=_keep_map)


class _Linear(torch.autograd.Function):
    generate_vmap_rule = True
    setup_context = staticmethod(_keep_map)
    backward = staticmethod(_linear_backward)

    @staticmethod
    def forward(*inputs: Any) -> Any:
        return _linear(*inputs)

    @staticmethod
    def jvp(context: Any, dx: Any, *_: Any) -> Any:
        return linear(dx, context.handle, context.adjoint)


@_operator("graphspec::series")
def _series(
    x: torch.Tensor,
    c: torch.Tensor,
    handle: int,
    lowest: float,
    highest: float,
    low: float,
    high: float,
    base: float,
    scale: float,
) -> torch.Tensor:
    """Σₖ cₖ Tₖ x, for eigenvalues from `lowest` to `highest`.

    The Tₖ are the Chebyshev polynomials on [low, high]. Their variable is λ itself if `scale` is 0,
    and otherwise scale / (λ − base + scale). PyTorch's transforms cannot pass a list of numbers.
    """
    L = require_symmetric(_MAPS[handle])
    _require_within(L, lowest, highest)
    with on_its_stream(x), L.backend.active():
        block = _block(L, x)
        table = c.detach().numpy()
        engine = _engine(L, block, c, base, scale)
        y = recurrences.clenshaw(engine, (low, high), table, block, block.dtype)
        return tensor_of(y, x.device).reshape(x.shape)


@_operator("graphspec::series_gradients")
def _series_gradients(
    x: torch.Tensor,
    dy: torch.Tensor,
    c: torch.Tensor,
    handle: int,
    lowest: float,
    highest: float,
    low: float,
    high: float,
    base: float,
    scale: float,
) -> tuple[torch.Tensor, torch.Tensor]:
    L = _MAPS[handle]
    with on_its_stream(x), L.backend.active():
        blocks = _block(L, x), _block(L, dy)
        table = c.detach().numpy()
        engine = _engine(L, blocks[0], c, base, scale)
        dx, dc = recurrences.gradients(engine, (low, high), table, *blocks)
        return tensor_of(dx, x.device).reshape(x.shape), tensor_of(dc, c.device).double()


def _one_by_one(operator: Any, info: Any, dims: Any, *inputs: Any) -> list[Any]:
    def sample(k: int) -> list[Any]:
        return [x if dim is None else x.select(dim, k) for x, dim in zip(inputs, dims)]

    return [operator(*sample(k)) for k in range(info.batch_size)]


@_series.register_vmap
def _(info: Any, dims: Any, x: Any, c: Any, *rest: Any) -> Any:
    if dims[1] is not None:  # each has a series of its own
        return torch.stack(_one_by_one(_series, info, dims, x, c, *rest)), 0
    return _series(x.movedim(dims[0], -1), c, *rest), x.ndim - 1


@_series_gradients.register_vmap
def _(info: Any, dims: Any, *inputs: Any) -> Any:
    """Each signal has its own gradient for the coefficients."""
    results = _one_by_one(_series_gradients, info, dims, *inputs)
    return tuple(map(torch.stack, zip(*results))), (0, 0)


def _keep_signal(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.rest = inputs[2:]
    ctx.map = _MAPS[inputs[2]]  # kept alive for the backward pass


def _series_backward(context: Any, dy: Any) -> Any:
    x, c = context.saved_tensors
    gradients = _call(_series_gradients, _SeriesGradients, x, dy, c, *context.rest)
    return *gradients, *[None] * len(context.rest)


_series.register_fake(lambda x, *_: x.new_empty(x.shape))
_series_gradients.register_fake(lambda x, dy, c, *_: (x.new_empty(x.shape), c.new_empty(c.shape)))
_series.register_autograd(_series_backward, setup_context=_keep_signal)


class _Series(torch.autograd.Function):
    generate_vmap_rule = True
    backward = staticmethod(_series_backward)

    @staticmethod
    def forward(*inputs: Any) -> Any:
        return _series(*inputs)

    @staticmethod
    def setup_context(context: Any, inputs: Any, output: Any) -> None:
        _keep_signal(context, inputs, output)
        context.save_for_forward(*inputs[:2])

    @staticmethod
    def jvp(context: Any, dx: Any, dc: Any, *_: Any) -> Any:
        x, c = context.saved_tensors
        return series(dx, c, *context.rest) + series(x, dc, *context.rest)


class _SeriesGradients(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(*inputs: Any) -> Any:
        return _series_gradients(*inputs)

    @staticmethod
    def setup_context(*_: Any) -> None:
        pass

    @staticmethod
    def backward(*_: Any) -> Any:
        raise RuntimeError("SplineFilter has first derivatives only; apply_filter has all orders")

    jvp = backward


def _require_within(L: Operator, low: float, high: float) -> None:
    """A polynomial of low degree is still right a little beyond its interval."""
    margin = 1e-3 * (high - low)
    for slack in np.inf, 0.05, 5e-4:  # from the cheapest enclosure to the tightest
        found = L.enclosure(slack)
        if low - margin <= found.low and found.high <= high + margin:
            return
    raise ValueError(
        f"this graph's spectrum reaches from {found.low:.4g} to {found.high:.4g}, and the filter "
        f"covers only [{low:.4g}, {high:.4g}]. Build it with a domain= that holds every graph's "
        "spectrum, such as (0, twice the largest degree), or use normalized Laplacians"
    )


def _engine(L: Operator, block: Array, c: Any, base: float, scale: float) -> Any:
    if not scale:
        return L.matrix.engine(block.shape[1], 2 * len(c))  # for the pass forward and the pass back
    # Each is built on a copy of the operator, or it would keep its own key alive.
    resolvents, key = _RESOLVENTS.setdefault(L, {}), (base, scale)
    if key not in resolvents:
        resolvents[key] = Resolvent(Operator(L.kind, L.matrix, L.facts, L.coordinates), *key)
    return resolvents[key]


def series_derivative(L: Operator, c: Any, variable: list[float]) -> Derivative:
    *_, low, high, base, scale = variable
    table = c.detach().numpy()[None].copy()

    def derivative(freedom: Any, u: Array, vs: Array) -> Any:
        X = Variable.of(L.matrix, u.shape[1], table.size)
        if scale:
            X = Variable(_engine(L, u, c, base, scale).times, scale)
        return of_series(X, (low, high), table, u, vs)

    return derivative


def _block(L: Operator, x: Any) -> Array:
    signal = L.read(array_of(x))[0]
    return L.backend.xp.asarray(signal.reshape(len(signal), -1))
