"""PyTorch Geometric's spectral layers, on our products."""

from __future__ import annotations

from typing import Any

from .._errors import integer, one_of, real
from ._arrays import torch, widened
from ._graphs import as_given, graph_of, propagator, scaled_laplacian
from ._pattern import Matrix

_DEFAULTS = {"aggr": ("add", "sum"), "flow": ("source_to_target",), "node_dim": (-2,)}


class _Linear(torch.nn.Linear):
    def reset_parameters(self) -> None:
        torch.nn.init.xavier_uniform_(self.weight)


class _LazyLinear(torch.nn.LazyLinear):
    cls_to_become = _Linear

    def reset_parameters(self) -> None:
        if not self.has_uninitialized_params() and self.weight.numel():
            torch.nn.init.xavier_uniform_(self.weight)


def _linear(inputs: int, outputs: int) -> Any:
    outputs = integer("out_channels", outputs, 1)
    if inputs == -1:
        return _LazyLinear(outputs, bias=False)
    return _Linear(integer("in_channels", inputs, 1), outputs, bias=False)


class _Layer(torch.nn.Module):
    def __init__(self, options: dict[str, Any], biases: int = 0) -> None:
        super().__init__()
        for name, value in options.items():
            if value not in _DEFAULTS.get(name, ()):
                raise TypeError(
                    f"graphspec's {type(self).__name__} does not support {name}={value!r}"
                )
        self.register_parameter("bias", torch.nn.Parameter(torch.zeros(biases)) if biases else None)

    def reset_parameters(self) -> None:
        """Draw the weights again, and set any bias to zero.

        Examples
        --------
        >>> from graphspec.torch import GCNConv
        >>> GCNConv(4, 2).reset_parameters()
        """
        for module in self.modules():
            if isinstance(module, torch.nn.Linear):
                module.reset_parameters()
        if self.bias is not None:
            torch.nn.init.zeros_(self.bias)

    def _finished(self, y: Any, like: Any) -> Any:
        """Products are at least in single precision, and a model in half precision stays so."""
        bias = self.bias
        y = y if bias is None else y + bias
        return y.to(like.dtype) if like.is_floating_point() else y


def _as_columns(x: Any) -> Any:
    """From (..., n, channels) to one block."""
    if not isinstance(x, torch.Tensor) or x.ndim < 2 or x.is_complex():
        raise TypeError("x must be one real tensor, with shape (nodes, channels)")
    return widened(x if x.ndim == 2 else x.movedim(-2, 0).flatten(1))


def _shaped(block: Any, like: Any) -> Any:
    if like.ndim == 2:
        return block
    return block.reshape(len(block), *like.shape[:-2], like.shape[-1]).movedim(0, -2)


def _is_narrowing(layer: Any, x: Any) -> bool:
    if not isinstance(x, torch.Tensor):
        raise TypeError("x must be one tensor, with shape (nodes, channels)")
    return bool(layer.out_channels < x.shape[-1] or x.layout != torch.strided)


def _propagation(layer: Any, loop: float) -> tuple[Any, ...]:
    """The function that gives a layer's values, and its options."""
    return (propagator, loop * layer.add_self_loops) if layer.normalize else (as_given,)


class GCNConv(_Layer):
    """Kipf and Welling's layer, with the arguments and the ``state_dict`` of PyTorch Geometric's.

    Parameters
    ----------
    in_channels, out_channels : int
        The numbers of features. With −1 for the first, the first call sets it.
    improved : bool
        Give the added loops the weight 2. As in PyTorch Geometric, this needs an `edge_weight`.
    cached : bool
        It changes nothing. A graph is always kept between calls, and a changed one is noticed.
    add_self_loops : bool, optional
        Give a loop to each node that has none. The default is `normalize`.
    normalize : bool
        Divide each weight by the roots of its two ends' incoming degrees.
    bias : bool
        Whether to learn one.
    **kwargs
        PyTorch Geometric's options for message passing. Any but their defaults is an error.

    Examples
    --------
    >>> import torch
    >>> from graphspec.torch import GCNConv
    >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
    >>> GCNConv(4, 2)(torch.ones(3, 4), edge_index).shape
    torch.Size([3, 2])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        improved: bool = False,
        cached: bool = False,
        add_self_loops: bool | None = None,
        normalize: bool = True,
        bias: bool = True,
        **kwargs: object,
    ) -> None:
        super().__init__(kwargs, out_channels if bias else 0)
        if add_self_loops and not normalize:
            raise ValueError("add_self_loops=True needs normalize=True")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.improved, self.cached, self.normalize = improved, cached, normalize
        self.add_self_loops = normalize if add_self_loops is None else add_self_loops
        self.lin = _linear(in_channels, out_channels)

    @torch.compiler.disable
    def forward(
        self, x: torch.Tensor, edge_index: torch.Tensor, edge_weight: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Apply the layer. Calling the module does this.

        Parameters
        ----------
        x : Tensor, shape (..., n, channels)
            The nodes' features.
        edge_index : Tensor of int, shape (2, edges)
            The source and the target of each edge.
        edge_weight : Tensor, shape (edges,), optional
            By default all are 1. They get a gradient if they require one.

        Returns
        -------
        Tensor, shape (..., n, channels)
            The new features.

        Examples
        --------
        >>> import torch
        >>> from graphspec.torch import GCNConv
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> GCNConv(4, 2)(torch.ones(3, 4), edge_index).shape
        torch.Size([3, 2])
        """
        # The product runs on whichever side of the weights has fewer channels.
        is_narrowing = _is_narrowing(self, x)
        x = self.lin(x) if is_narrowing else x
        block = _as_columns(x)
        make, *options = _propagation(
            self, 2.0 if self.improved and edge_weight is not None else 1.0
        )
        matrix = graph_of(edge_index, block).matrix(make, edge_weight, block, *options)
        y = _shaped(matrix @ block, x)
        return self._finished(y if is_narrowing else self.lin(y.to(x.dtype)), self.lin.weight)


class ChebConv(_Layer):
    """A Chebyshev layer, with the arguments and the ``state_dict`` of PyTorch Geometric's.

    Parameters
    ----------
    in_channels, out_channels : int
        The numbers of features. With −1 for the first, the first call sets it.
    K : int
        The number of terms, which is one more than the degree.
    normalization : {"sym", "rw", None}
        The normalized, the random-walk or the combinatorial Laplacian.
    bias : bool
        Whether to learn one.
    **kwargs
        PyTorch Geometric's options for message passing. Any but their defaults is an error.

    Examples
    --------
    >>> import torch
    >>> from graphspec.torch import ChebConv
    >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
    >>> ChebConv(4, 2, K=3)(torch.ones(3, 4), edge_index).shape
    torch.Size([3, 2])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        K: int,
        normalization: str | None = "sym",
        bias: bool = True,
        **kwargs: object,
    ) -> None:
        super().__init__(kwargs, out_channels if bias else 0)
        one_of("normalization", normalization, ("sym", "rw", None))
        self.in_channels, self.out_channels = in_channels, out_channels
        self.normalization = normalization
        terms = range(integer("K", K, 1))
        self.lins = torch.nn.ModuleList(_linear(in_channels, out_channels) for _ in terms)

    @torch.compiler.disable
    def forward(
        self,
        x: torch.Tensor,
        edge_index: torch.Tensor,
        edge_weight: torch.Tensor | None = None,
        batch: torch.Tensor | None = None,
        lambda_max: torch.Tensor | float | None = None,
    ) -> torch.Tensor:
        """Apply the layer. Calling the module does this.

        Parameters
        ----------
        x : Tensor, shape (..., n, channels)
            The nodes' features.
        edge_index : Tensor of int, shape (2, edges)
            The source and the target of each edge.
        edge_weight : Tensor, shape (edges,), optional
            By default all are 1. They get a gradient if they require one.
        batch : Tensor of int, shape (n,), optional
            Each node's graph, if `lambda_max` has a value for each graph.
        lambda_max : Tensor or float, optional
            The default is twice the Laplacian's largest entry.

        Returns
        -------
        Tensor, shape (..., n, channels)
            The new features.

        Examples
        --------
        >>> import torch
        >>> from graphspec.torch import ChebConv
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> ChebConv(4, 2, K=3)(torch.ones(3, 4), edge_index).shape
        torch.Size([3, 2])
        """
        for lin in self.lins:
            if isinstance(lin, _LazyLinear):
                lin(x)
        weights = [lin.weight for lin in self.lins]
        is_narrowing = _is_narrowing(self, x)
        if is_narrowing:
            parts = torch.nn.functional.linear(x, torch.cat(weights)).split(self.out_channels, -1)
        blocks = [*map(_as_columns, parts if is_narrowing else [x])]
        options = self.normalization, None if lambda_max is None else batch, lambda_max
        L = graph_of(edge_index, blocks[0]).matrix(
            scaled_laplacian, edge_weight, blocks[0], *options
        )
        if is_narrowing:
            return self._finished(_shaped(_clenshaw(L, blocks), parts[0]), weights[0])
        terms = torch.cat([_shaped(term, x) for term in _terms(L, blocks[0], len(weights))], -1)
        y = torch.nn.functional.linear(terms.to(weights[0].dtype), torch.cat(weights, 1))
        return self._finished(y, weights[0])


def _clenshaw(L: Matrix, blocks: list[Any]) -> Any:
    """Σₖ Tₖ(L) blocks[k]."""
    total, later = blocks[-1], None
    for k in reversed(range(len(blocks) - 1)):
        own = blocks[k] if later is None else blocks[k] - later
        total, later = own.add(L @ total, alpha=2 if k else 1), total
    return total


def _terms(L: Matrix, x: Any, count: int) -> list[Any]:
    terms = [x]
    for k in range(1, count):
        terms.append(L @ x if k == 1 else 2 * (L @ terms[-1]) - terms[-2])
    return terms


class APPNP(_Layer):
    """Steps towards personalised PageRank, with the arguments of PyTorch Geometric's layer.

    Parameters
    ----------
    K : int
        The number of steps.
    alpha : float
        The chance of a restart.
    dropout : float
        The chance that an edge is dropped from a step, in training.
    cached : bool
        It changes nothing. A graph is always kept between calls, and a changed one is noticed.
    add_self_loops : bool
        When normalizing, give a loop to each node that has none.
    normalize : bool
        Divide each weight by the roots of its two ends' incoming degrees.
    **kwargs
        PyTorch Geometric's options for message passing. Any but their defaults is an error.

    Examples
    --------
    >>> import torch
    >>> from graphspec.torch import APPNP
    >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
    >>> APPNP(K=10, alpha=0.1)(torch.ones(3, 4), edge_index).shape
    torch.Size([3, 4])
    """

    def __init__(
        self,
        K: int,
        alpha: float,
        dropout: float = 0.0,
        cached: bool = False,
        add_self_loops: bool = True,
        normalize: bool = True,
        **kwargs: object,
    ) -> None:
        super().__init__(kwargs)
        self.K, self.alpha, self.dropout = integer("K", K), alpha, real("dropout", dropout, 0, 1)
        self.cached, self.add_self_loops, self.normalize = cached, add_self_loops, normalize

    @torch.compiler.disable
    def forward(
        self, x: torch.Tensor, edge_index: torch.Tensor, edge_weight: torch.Tensor | None = None
    ) -> torch.Tensor:
        """Apply the layer. Calling the module does this.

        Parameters
        ----------
        x : Tensor, shape (..., n, channels)
            The nodes' features.
        edge_index : Tensor of int, shape (2, edges)
            The source and the target of each edge.
        edge_weight : Tensor, shape (edges,), optional
            By default all are 1. They get a gradient if they require one.

        Returns
        -------
        Tensor, shape (..., n, channels)
            The new features.

        Examples
        --------
        >>> import torch
        >>> from graphspec.torch import APPNP
        >>> edge_index = torch.tensor([[0, 1, 1, 2], [1, 0, 2, 1]])
        >>> APPNP(K=10, alpha=0.1)(torch.ones(3, 4), edge_index).shape
        torch.Size([3, 4])
        """
        start = block = _as_columns(x)
        graph, (make, *options) = graph_of(edge_index, start), _propagation(self, 1.0)
        drops = self.training and self.dropout > 0
        if drops:
            values = make(graph, graph.weights(edge_weight, start), *options)
        else:
            matrix = graph.matrix(make, edge_weight, start, *options)
        for _ in range(self.K):
            if (
                drops
            ):  # as in PyTorch Geometric, an edge that is dropped stays so for the later steps
                values = torch.nn.functional.dropout(values, self.dropout)
                matrix = Matrix(graph.pattern, graph.pattern.summed(values))
            block = torch.lerp(matrix @ block, start, self.alpha)
        return self._finished(_shaped(block, x), x)
