"""Our filters inside PyTorch models. Tensors cross by DLPack, with no copy."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._errors import integer
from .._filters.series import Interval
from .._filters.splines import SplineSeries, spline_start, with_width
from .._operators import Operator
from .._operators.core import require_symmetric
from .._operators.linear_map import LinearMap
from .._operators.matching import Matcher
from .._operators.named import is_named, receive
from .._splines import read_domain, read_scale
from .._tasks.encodings import positional_encodings
from .._types import GraphLike
from ._arrays import torch, widened
from ._layers import APPNP, ChebConv, GCNConv
from ._operators import handle_of, linear, series, series_derivative
from ._weights import tapped, through_map

__all__ = ["APPNP", "ChebConv", "GCNConv", "SplineFilter", "apply_filter", "laplacian_encodings"]


def apply_filter(H: LinearMap, x: torch.Tensor) -> torch.Tensor:
    """``H @ x``, differentiable in x to any order.

    If H's Laplacian was built from a tensor that requires a gradient, its edge weights get one too.
    There are then first derivatives only.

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
    if H._space.learned:
        return _with_learned_weights(H, widened(x))
    return linear(widened(x), handle_of(H), False)


@torch.compiler.disable  # since each step has a new filter
def _with_learned_weights(H: LinearMap, x: torch.Tensor) -> torch.Tensor:
    handle = handle_of(H)
    y = linear(x, handle, False)
    if torch.is_grad_enabled():
        return through_map(y, x, H, lambda dy: linear(dy, handle, True))
    return y


def laplacian_encodings(A: GraphLike, k: int, batch: ArrayLike | None = None) -> torch.Tensor:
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
    if is_named(batch):
        batch = receive(Matcher(A, len(batch)), "batch", batch).array.copy()
    graphs = None if batch is None else torch.as_tensor(batch, device="cpu").numpy()
    return torch.from_numpy(positional_encodings(A, graphs, k)).to(torch.get_default_dtype())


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
    scale : float, optional
        As in `responses.spline`. The series is then in a resolvent, and takes `degree` solves.

    Attributes
    ----------
    weight : Parameter, shape (n_weights,)
        The numbers that are learned.
    response : numpy.polynomial.Chebyshev
        The polynomial that is applied, as a function of λ. With a scale it is a `Response`.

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
        start: Callable[[np.ndarray], ArrayLike] | None = None,
        scale: float | None = None,
    ) -> None:
        super().__init__()
        self._operator = L
        self.degree = integer("degree", degree, 1)
        if L is None or require_symmetric(L).facts.is_normalized:
            self._bounds = 0.0, 2.0
        else:
            self._bounds = with_width(L.bounds)
        self.domain = self._bounds if domain is None else read_domain(domain)
        self.scale = read_scale(scale)
        self._start = spline_start(n_weights, self.domain, self.scale, start)
        self.weight = torch.nn.Parameter(torch.tensor(self._start, dtype=torch.get_default_dtype()))
        low, high = self._bounds
        covers = L is None or (self.domain[0] <= low and high <= self.domain[1])
        self._set_ranges(self.domain, self.domain if covers else self._bounds)

    def reset_parameters(self) -> None:
        """Give the weights their first values, as is needed after ``to_empty``.

        Examples
        --------
        >>> from graphspec.torch import SplineFilter
        >>> SplineFilter().to_empty(device="cpu").reset_parameters()
        """
        with torch.no_grad():
            self.weight.copy_(torch.from_numpy(self._start))

    def _set_ranges(self, domain: Any, interval: Any) -> None:
        """The spline's domain, and the interval of its Chebyshev series."""
        self.domain = float(domain[0]), float(domain[1])
        self.interval = float(interval[0]), float(interval[1])
        model = SplineSeries(len(self.weight), self.domain, self.scale, self.interval, self.degree)
        self._model, self._series = model, torch.tensor(model.matrix, device="cpu")
        # As plain numbers, for a PyTorch operator. A scale of 0 stands for none.
        self._variable = [*self.interval, *model.range, model.base, self.scale or 0.0]

    def _save_to_state_dict(self, state: Any, prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(state, prefix, keep_vars)
        ranges = [self.domain, self.interval]
        state[prefix + "ranges"] = torch.tensor(ranges, dtype=torch.float64, device="cpu")
        state[prefix + "degree"] = torch.tensor(self.degree, device="cpu")
        if self.scale:
            state[prefix + "scale"] = torch.tensor(self.scale, dtype=torch.float64, device="cpu")

    def _load_from_state_dict(self, state: Any, prefix: str, *rest: Any) -> None:
        """Weights that were saved with no ranges belong to a series on the operator's bounds."""
        self.degree = int(state.pop(prefix + "degree", self.degree))
        if prefix + "weight" in state:
            self.scale = float(state.pop(prefix + "scale", 0)) or None
        self._set_ranges(*state.pop(prefix + "ranges", (self.domain, self._bounds)))
        super()._load_from_state_dict(state, prefix, *rest)

    @property
    def response(self) -> Any:
        return self._model.response(self._coefficients().detach().numpy())

    def forward(self, x: torch.Tensor, L: Operator | None = None) -> torch.Tensor:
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
        # Compiled code is tied to one operator, so a new one for each batch stays outside it.
        return self._filter(x, self._operator) if L is None else self._filter_eagerly(x, L)

    def _filter(self, x: torch.Tensor, L: Operator | None) -> torch.Tensor:
        x = widened(x)
        if not isinstance(L, Operator):
            raise TypeError("give the module an operator from gs.laplacian, as in module(x, L)")
        if x.dtype not in (torch.float32, torch.float64):
            raise TypeError(f"SplineFilter takes real floating-point tensors, not {x.dtype}")
        c = self._coefficients()
        y = series(x, c, handle_of(L), *self._variable)
        return tapped(y, x, L, series_derivative(L, c, self._variable)) if L.learned else y

    _filter_eagerly = torch.compiler.disable(_filter)

    def _coefficients(self) -> torch.Tensor:
        weight = self.weight if self.weight.is_meta else self.weight.cpu()
        return self._series.to(weight.device) @ weight.double()
