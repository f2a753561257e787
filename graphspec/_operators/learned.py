"""What an operator remembers of edge weights that PyTorch is learning."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast

from .._backend import Array

F = TypeVar("F", bound=Callable[..., Any])


class Learned(NamedTuple):
    weights: Any  # the tensor, dense or sparse
    values: Any  # a copy of its entries, which shows if it has changed since
    kind: str
    symmetrize: str | None
    signed: bool
    mass: Array
    is_transposed: bool = False
    is_whole: bool = True  # or else the operator is restricted

    def is_wanted(self) -> bool:
        return bool(sys.modules["torch"].is_grad_enabled())

    def transposed(self) -> "Learned":
        return self._replace(is_transposed=not self.is_transposed)


def outside_compiled_code(function: F) -> F:
    """For what a training step calls. `torch.compile` would take our NumPy for its own."""

    @functools.wraps(function)
    def called(*arguments: Any, **options: Any) -> Any:
        # Even where it runs a caller as it is, it goes on to compile what that calls.
        if hasattr(sys.modules.get("torch._dynamo"), "disable"):
            return sys.modules["torch"].compiler.disable(function)(*arguments, **options)
        return function(*arguments, **options)

    return cast(F, called)


def entries_of(weights: Any) -> Any:
    """As a sparse tensor with each entry once. Every entry of a dense one counts as stored."""
    torch = sys.modules["torch"]
    if weights.layout != torch.strided and not weights.dense_dim():
        return weights.to_sparse_coo().coalesce()
    dense = weights.to_dense()
    ends = torch.ones(dense.shape, dtype=torch.bool, device=dense.device).nonzero().T
    return torch.sparse_coo_tensor(
        ends, dense.flatten(), dense.shape, check_invariants=False
    ).coalesce()


def require_no_lost_gradient(learned: Learned | None, x: Any) -> None:
    if learned and (torch := sys.modules["torch"]).is_tensor(x) and torch.is_grad_enabled():
        raise TypeError(
            "the edge weights require a gradient, which this call would lose. Use "
            "graphspec.torch.apply_filter, or make the call under torch.no_grad()"
        )


def require_no_shared_gradient(learned: Learned | None) -> None:
    """PyTorch too refuses to copy what is computed from a parameter."""
    if learned:
        raise TypeError(
            "a copy of this would send its gradients to the original's edge weights. Build the "
            "Laplacian inside forward(), or from the weights with .detach()"
        )
