"""A square pattern of entries whose values are a tensor. It need not be symmetric."""

import functools
import warnings
from typing import Any

import numpy as np

from .._backend import Array, Csr, choose_backend
from ..nn.sparse import Pattern as Products
from ._arrays import array_of, on_its_stream, tensor_of, torch

DENSE_SHARE = 0.03  # of all entries: from so many, a dense product is the quicker way to gather


class Pattern:
    """The given entries and the whole diagonal, each once, row by row."""

    def __init__(self, rows: Array, columns: Array, n: int, device: Any) -> None:
        self.n, self.device = n, device
        keys = np.concatenate([rows * n + columns, np.arange(n) * (n + 1)])
        keys, slots = np.unique(keys, return_inverse=True)
        self._rows = keys // max(n, 1)
        self._columns = keys - n * self._rows
        self._starts = self._starts_of(self._rows)
        self.slots = self._tensor(slots)  # of the given entries, and then of the diagonal's

    def _tensor(self, array: Array) -> Any:
        with torch.inference_mode(False):  # it may serve for training later
            return torch.from_numpy(array).to(self.device)

    def __len__(self) -> int:
        return len(self._rows)

    @functools.cached_property
    def ends(self) -> Any:
        return self._tensor(np.stack([self._rows, self._columns]))

    def summed(self, values: Any) -> Any:
        """From values for the first so many `slots`, one for each entry."""
        return values.new_zeros(len(self)).index_add(0, self.slots[: len(values)], values)

    def gather(self, left: Any, right: Any) -> Any:
        """The entries of left · rightᵀ, with no memory for edges × columns."""
        if len(self) >= DENSE_SHARE * self.n**2:
            return (left @ right.T)[self.ends[0], self.ends[1]]
        parts = self._tensor(self._starts), self.ends[1], left.new_zeros(len(self))
        with warnings.catch_warnings(action="ignore"):  # that PyTorch's CSR tensors are in beta
            zeros = torch.sparse_csr_tensor(*parts, (self.n, self.n), check_invariants=False)
        return torch.sparse.sampled_addmm(zeros, left, right.T).values()

    def _laid_out(self, starts: Array, columns: Array) -> Products:
        backend = choose_backend("cuda" if self.device.type == "cuda" else "cpu")
        return Products(backend, Csr(starts, columns.astype(np.int32), None), self.n)

    @functools.cached_property
    def _products(self) -> Products:
        return self._laid_out(self._starts, self._columns)

    @functools.cached_property
    def _transposed(self) -> tuple[Products, Array]:
        """With the place here of each of its entries."""
        sources = np.argsort(self._columns * self.n + self._rows)
        products = self._laid_out(self._starts_of(self._columns), self._rows[sources])
        return products, products.backend.xp.asarray(sources)

    def _starts_of(self, rows: Array) -> Array:
        return np.bincount(rows + 1, minlength=self.n + 1).cumsum()

    def products(self, values: Array, transposed: bool) -> tuple[Products, Array]:
        if not transposed:
            return self._products, values
        products, sources = self._transposed
        return products, values.take(sources)


class Matrix:
    """A pattern with values. Products have derivatives of every order, for the values too."""

    def __init__(self, pattern: Pattern, values: Any) -> None:
        self.pattern = pattern
        self.values = values
        self._laid_out: dict[bool, tuple[Products, Array]] = {}

    def __matmul__(self, x: Any) -> Any:
        return _Product.apply(self.values, x, self, False)

    def times(self, x: Any, transposed: bool) -> Any:
        if not x.numel():
            return torch.zeros_like(x)
        with on_its_stream(x):
            if transposed not in self._laid_out:
                values = array_of(self.values.contiguous())
                self._laid_out[transposed] = self.pattern.products(values, transposed)
            products, values = self._laid_out[transposed]
            block = array_of(x.contiguous())
            return tensor_of(products.product_for(block)(values, block))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Any, x: Any, matrix: Matrix, transposed: bool) -> Any:
        context.matrix, context.transposed = matrix, transposed
        context.save_for_backward(values, x if context.needs_input_grad[0] else None)
        return matrix.times(x, transposed)

    @staticmethod
    def backward(context: Any, dy: Any) -> Any:
        (values, x), matrix, transposed = context.saved_tensors, context.matrix, context.transposed
        d_values = dx = None
        if context.needs_input_grad[0]:
            d_values = _Gather.apply(*((x, dy) if transposed else (dy, x)), matrix.pattern)
        if context.needs_input_grad[1]:
            dx = _Product.apply(values, dy, matrix, not transposed)
        return d_values, dx, None, None


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, left: Any, right: Any, pattern: Pattern) -> Any:
        context.pattern = pattern
        context.save_for_backward(left, right)
        with torch.autocast(left.device.type, enabled=False):
            return pattern.gather(left, right).clone()

    @staticmethod
    def backward(context: Any, values: Any) -> Any:
        (left, right), matrix = context.saved_tensors, Matrix(context.pattern, values)
        return matrix @ right, _Product.apply(values, left, matrix, True), None
