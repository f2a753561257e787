"""The matrices of PyTorch Geometric's layers, from its `edge_index` and `edge_weight`."""

from collections.abc import Callable
from typing import Any

from torch.utils.weak import WeakIdKeyDictionary

from ._arrays import torch
from ._pattern import Matrix, Pattern


class Graph:
    """Each edge carries a message from its source to its target."""

    def __init__(self, edge_index: Any, n: int) -> None:
        self.n = n
        with torch.inference_mode(False):  # it may serve for training later
            self.edge_index = edge_index.long().clone()
            self.sources, self.targets = self.edge_index
            self.is_loop = self.sources == self.targets
        ends = self.edge_index.cpu().numpy()
        if ends.size and not 0 <= ends.min() <= ends.max() < n:
            raise IndexError(
                f"edge_index names the nodes {ends.min()} to {ends.max()}, but x has {n} rows"
            )
        self.has_loops = bool((ends[0] == ends[1]).any())
        self.pattern = Pattern(ends[1], ends[0], n, edge_index.device)
        self._last: tuple[Any, Any, Matrix] | None = None

    def weights(self, edge_weight: Any, x: Any) -> Any:
        if edge_weight is None:
            return x.new_ones(len(self.sources))
        if edge_weight.numel() != len(self.sources):
            raise ValueError(
                f"edge_weight must hold one number for each of the {len(self.sources)} edges, and "
                f"has shape {tuple(edge_weight.shape)}"
            )
        return edge_weight.reshape(-1).to(x.dtype)

    def matrix(self, make: Callable[..., Any], edge_weight: Any, x: Any, *options: Any) -> Matrix:
        """From `make(self, weights, *options)`. The last is kept, if nothing in it is learned."""
        is_learned = edge_weight is not None and _has_a_derivative(edge_weight)
        if is_learned or any(map(torch.is_tensor, options)):
            values = make(self, self.weights(edge_weight, x), *options)
            return Matrix(self.pattern, self.pattern.summed(values))
        key, last = (make, x.dtype, edge_weight is None, *options), self._last
        if last and last[0] == key and (edge_weight is None or _same(edge_weight, last[1])):
            return last[2]
        with torch.inference_mode(False):
            copy = None if edge_weight is None else edge_weight.clone()
            values = make(self, self.weights(copy, x), *options)
            self._last = last = key, copy, Matrix(self.pattern, self.pattern.summed(values))
        return last[2]

    def degrees(self, ends: Any, weights: Any) -> Any:
        return weights.new_zeros(self.n).index_add(0, ends, weights)

    def without_loops(self, weights: Any) -> Any:
        return weights.masked_fill(self.is_loop, 0) if self.has_loops else weights


# A graph lives as long as its tensor does, and all the layers share it.
_KNOWN = WeakIdKeyDictionary()


def graph_of(edge_index: Any, x: Any) -> Graph:
    is_dense = isinstance(edge_index, torch.Tensor) and edge_index.layout == torch.strided
    if not is_dense or edge_index.is_floating_point() or edge_index.shape[:-1] != (2,):
        raise TypeError(
            "edge_index must be a tensor of whole numbers with shape (2, edges). For a sparse "
            "adj_t, pass its indices with the two rows swapped, and its values as edge_weight"
        )
    if edge_index.device != x.device:
        raise ValueError(f"edge_index is on {edge_index.device}, but x is on {x.device}")
    plain = edge_index.as_tensor() if hasattr(edge_index, "as_tensor") else edge_index
    graph: Graph | None = _KNOWN.get(edge_index)
    if graph is None or graph.n != len(x) or not _same(plain, graph.edge_index):
        graph = _KNOWN[edge_index] = Graph(plain, len(x))
    return graph


def _has_a_derivative(tensor: Any) -> bool:
    return tensor.requires_grad or torch.autograd.forward_ad.unpack_dual(tensor).tangent is not None


def _same(tensor: Any, copy: Any) -> bool:
    """By content, since a change through NumPy or `.data` leaves no other trace."""
    return bool(torch.equal(tensor, copy))


def _inverse(degrees: Any, power: float) -> Any:
    """0 for a node of no degree."""
    return degrees.pow(-power).masked_fill(degrees == 0, 0)


# Each of these gives a value for every edge, and then perhaps one for every node's own loop.


def as_given(graph: Graph, weights: Any) -> Any:
    return weights


def propagator(graph: Graph, weights: Any, loop: float) -> Any:
    """D^-1/2 A D^-1/2, by the incoming degrees, where each node that has no loop is given one."""
    loops = weights.new_full((graph.n,), loop)
    if loop and graph.has_loops:  # of several loops at one node, the last counts
        loops = loops.index_put((graph.sources[graph.is_loop],), weights[graph.is_loop])
        weights = graph.without_loops(weights)
    scale = _inverse(graph.degrees(graph.targets, weights) + loops, 0.5)
    edges = scale.index_select(0, graph.sources) * weights * scale.index_select(0, graph.targets)
    return torch.cat([edges, loops * scale * scale])


def scaled_laplacian(
    graph: Graph, weights: Any, normalization: str | None, batch: Any, lambda_max: Any
) -> Any:
    """2 L / λ_max − I, by the outgoing degrees, with no loops."""
    weights = graph.without_loops(weights)
    degrees = graph.degrees(graph.sources, weights)
    diagonal = degrees if normalization is None else torch.ones_like(degrees)
    if normalization == "sym":
        scale = _inverse(degrees, 0.5)
        weights = scale[graph.sources] * weights * scale[graph.targets]
    elif normalization == "rw":
        weights = _inverse(degrees, 1.0)[graph.sources] * weights
    edges = graph.without_loops(-weights)

    if lambda_max is None:
        lambda_max = 2 * torch.cat([edges[~graph.is_loop], diagonal]).max()
    top = torch.as_tensor(lambda_max, dtype=weights.dtype, device=weights.device).reshape(-1)
    if len(top) > 1 and batch is None:
        raise ValueError("lambda_max has several values, so batch must give each node's graph")
    top = top[batch] if len(top) > 1 else top.expand(graph.n)
    return torch.cat([2 * edges / top[graph.sources], 2 * diagonal / top - 1])
