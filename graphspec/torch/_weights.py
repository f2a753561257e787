"""Gradients to the edge weights that a Laplacian was built from.

The Laplacian's entries are written once more, as a function of the weights that PyTorch can
differentiate. A filter gives its gradient for those entries, and PyTorch does the rest.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from .._backend import Array
from .._filters import Filter
from .._filters.derivatives import Derivative, Freedom
from .._filters.derivatives.method import of_polynomial
from .._operators import Operator
from .._operators.learned import Learned, entries_of
from .._operators.linear_map import LinearMap
from ._arrays import array_of, on_its_stream, tensor_of, torch
from ._pattern import Pattern

_SYMMETRIZE = {"max": torch.maximum, "sum": torch.add}


class _Chain(NamedTuple):
    """The operator is R⁻¹ M R."""

    pattern: Pattern
    entries: Any  # of M
    log_roots: Any  # of R's diagonal, or None if that is not learned
    freedom: Freedom


def _chain(learned: Learned) -> _Chain:
    stored = entries_of(learned.weights)
    if not torch.equal(stored.values().detach(), learned.values):
        raise RuntimeError(
            "the edge weights have changed since the operator was built. Call gs.laplacian, and "
            "prepare the filter, again after each step"
        )
    n, values = len(stored), stored.values().double()
    i, j = stored.indices().cpu().numpy()
    pattern = Pattern(np.append(i, j), np.append(j, i), n, values.device)
    rows, columns = pattern.ends
    there, back, diagonal = pattern.slots.split([len(i), len(i), n])
    zeros = values.new_zeros(len(pattern))
    if learned.symmetrize == "max" and not learned.signed:  # a stored zero beats none at all
        own, mirror = (torch.full_like(zeros, -1).index_put((at,), values) for at in (there, back))
        weights = torch.maximum(own, mirror).clamp(min=0)
    else:
        own, mirror = zeros.index_put((there,), values), zeros.index_put((back,), values)
        weights = _SYMMETRIZE.get(learned.symmetrize or "", lambda a, b: (a + b) / 2)(own, mirror)

    loops, edges = weights[diagonal], weights.index_fill(0, diagonal, 0)
    strength = zeros[:n].index_add(0, rows, edges.abs() if learned.signed else edges)
    if learned.signed:
        strength = strength + loops.abs() - loops
    entries, log_roots = (-edges).index_put((diagonal,), strength), None
    is_normalized = learned.kind != "combinatorial"
    if is_normalized or learned.mass is not None:
        mass = strength + loops if is_normalized else torch.as_tensor(learned.mass).to(values)
        _require_mass(mass, i, j)
        roots = mass.masked_fill(mass == 0, 1).sqrt()
        entries = entries / (roots[rows] * roots[columns])
        log_roots = roots.log() if learned.kind == "random_walk" else None
    is_zero = (weights[there] == 0).cpu().numpy()
    shrinks = bool(is_zero.any()) and (learned.signed or _joins_components(n, i, j, is_zero))
    return _Chain(pattern, entries, log_roots, Freedom(is_normalized, shrinks))


def _require_mass(mass: Any, i: Array, j: Array) -> None:
    ends = np.append(i, j)
    massless = ends[(mass == 0).cpu().numpy()[ends]]
    if len(massless):
        raise ValueError(
            "the result has no derivative with respect to the edge weights, since node "
            f"{massless[0]} has only weights of zero, and the Laplacian divides by its degree or "
            "mass. Keep its weights positive, or give it a self-loop"
        )


def _joins_components(n: int, i: Array, j: Array, is_zero: Array) -> bool:
    edges = sp.csr_array((np.ones((~is_zero).sum()), (i[~is_zero], j[~is_zero])), (n, n))
    labels = connected_components(edges, directed=False)[1]
    return bool((labels[i] != labels[j]).any())


def through_map(y: Any, x: Any, H: LinearMap, adjoint: Callable[[Any], Any]) -> Any:
    """y = H x again, with a gradient for the weights too."""
    root = H._original
    L = root._operator if isinstance(root, Filter) else root
    if not isinstance(L, Operator):
        raise TypeError(
            "a filter on an eigenbasis gives the edge weights no gradient. Use gs.prepare_filter, "
            "or build the Laplacian from the weights with .detach()"
        )
    derivative: Derivative = _of_the_matrix
    if isinstance(root, Filter):
        derivative = root._form.derivative or of_polynomial(root._form)  # which the user gave
    # A view's table is its filter's, or the conjugate.
    unit = (
        0 if root._table.dtype.kind != "c" else 1j if np.array_equal(H._table, root._table) else -1j
    )
    return tapped(y, x, H, derivative, adjoint, unit)


def _of_the_matrix(freedom: Freedom, u: Array, vs: Array) -> Iterator[tuple[Array, Array]]:
    yield vs[0], u


@torch.compiler.disable
def tapped(
    y: Any, x: Any, H: LinearMap, derivative: Derivative, adjoint: Any = None, unit: complex = 0
) -> Any:
    """`unit` is ±i for a complex response, which is its real part plus that times the rest."""
    learned = H._space.learned
    if not (learned and torch.is_grad_enabled()):
        return y
    if not learned.is_whole:
        raise TypeError(
            "a restricted operator gives the edge weights no gradient; build it from the weights "
            "with .detach()"
        )
    chain = _chain(learned)
    job = _Job(H, chain.pattern, chain.freedom, derivative, adjoint, unit)
    return _Tap.apply(y, x, chain.entries, chain.log_roots, job)


class _Job(NamedTuple):
    H: LinearMap
    pattern: Pattern
    freedom: Freedom
    derivative: Derivative
    adjoint: Callable[[Any], Any]
    unit: complex

    def for_entries(self, x: Any, dy: Any) -> Any:
        """Each band is symmetric, so a bank's transpose only swaps the roles of x and dy."""
        H, space = self.H, self.H._space
        sums_bands = H._is_bank and H._backward
        single, stack = (dy, x) if sums_bands else (x, dy)
        stack = stack if H._is_bank else stack[None]
        is_complex = dy.is_complex()
        if self.unit:
            stack = torch.cat([stack, stack * (self.unit if sums_bands else -self.unit)])
        total = 0.0
        with on_its_stream(x), space.backend.active():
            xp, coordinates = space.backend.xp, space.coordinates
            u = xp.asarray(array_of(_real_blocks(single[None], is_complex)))[0].copy()
            vs = xp.asarray(array_of(_real_blocks(stack, is_complex))).copy()
            if sums_bands:
                u, vs = coordinates.out_of(u), coordinates.into(vs, float)
            else:
                u, vs = coordinates.into(u, float), coordinates.out_of(vs)
            device = self.pattern.device
            for pair in self.derivative(self.freedom, u, vs):
                blocks = (tensor_of(block.copy(), device).to(device) for block in pair)
                total = total + self.pattern.gather(*blocks)
        return total + torch.zeros(len(self.pattern), dtype=torch.float64, device=device)

    def for_log_roots(self, x: Any, y: Any, dy: Any) -> Any:
        H = self.H
        stacked_in, stacked_out = H._is_bank and H._backward, H._is_bank and not H._backward
        change = _by_node(x, self.adjoint(dy), stacked_in) - _by_node(y, dy, stacked_out)
        assert H._space.learned
        return (-change if H._space.learned.is_transposed else change).to(self.pattern.device)


def _real_blocks(stack: Any, is_complex: bool) -> Any:
    stack = torch.view_as_real(stack.cdouble().resolve_conj()) if is_complex else stack.double()
    return stack.reshape(*stack.shape[:2], -1).contiguous()


def _by_node(a: Any, b: Any, is_stack: bool) -> Any:
    """Each node's share of the real inner product."""
    products = (a.conj() * b).real.double()
    products = products.sum(0) if is_stack else products
    return products.reshape(len(products), -1).sum(1)


class _Tap(torch.autograd.Function):
    """It passes y and its gradient through, and gives the operator its own."""

    @staticmethod
    def forward(context: Any, y: Any, x: Any, entries: Any, log_roots: Any, job: _Job) -> Any:
        context.job = job
        context.save_for_backward(x, None if log_roots is None else y, entries)
        return y.clone()

    @staticmethod
    def backward(context: Any, dy: Any) -> Any:
        (x, y, entries), job = context.saved_tensors, context.job
        with torch.no_grad(), torch.autocast(x.device.type, enabled=False):
            d_entries = job.for_entries(x, dy)
            d_roots = None if y is None else job.for_log_roots(x, y, dy)
        if torch.is_grad_enabled():  # which a second derivative needs
            dy, d_entries = _First.apply(dy, entries), _First.apply(d_entries, entries, x, dy)
        return dy, None, d_entries, d_roots, None


class _First(torch.autograd.Function):
    """A gradient that depends on the other arguments, in a way that is not known."""

    @staticmethod
    def forward(context: Any, gradient: Any, *others: Any) -> Any:
        return gradient.clone()

    @staticmethod
    def backward(*_: Any) -> Any:
        raise RuntimeError("a filter has first derivatives only, while edge weights are learned")
