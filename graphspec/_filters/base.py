"""What all filters share: shapes, banks, complex responses and transposes."""

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from .._backend import Array, Backend, Floats
from .._operators.signals import apply_real, read_own_rows, read_sparse_signal, suits_single


class Filter(ABC):
    """A map that is linear in a table of weights, with one row for each band."""

    __array_ufunc__ = None
    _largest_entry = 1.0  # of the matrix that it multiplies by

    def __init__(self, backend: Backend, nodes: int, table: Array, is_bank: bool) -> None:
        self._backend, self._nodes, self._table, self._is_bank = backend, nodes, table, is_bank

    @abstractmethod
    def _analyse(self, table: Floats, columns: Array) -> Array:
        """(nodes, columns) to (bands, nodes, columns), all real."""

    @abstractmethod
    def _synthesise(self, table: Floats, columns: Array) -> Array:
        """(bands, nodes, columns) to (nodes, columns), all real."""

    def _sparse_pieces(self, x: sp.csc_array, apply: Any) -> Iterator[list[sp.csc_array]]:
        """Each band for the first columns, a run at a time, if that beats dense blocks."""
        return iter(())

    def _on_sparse(self, x: Any, apply: Any) -> Any:
        """`apply(filter, dense)` for a sparse signal. A bank gives a 3-D COO array."""
        x = read_sparse_signal(x, self._nodes)
        pieces = list(self._sparse_pieces(x, apply))
        for start in range(sum(bands[0].shape[1] for bands in pieces), x.shape[1] or 1, 16):
            dense = x[:, start : start + 16].toarray()
            pieces.append(
                [*map(sp.csc_array, apply(self, dense).reshape(len(self._table), *dense.shape))]
            )
        bands = [sp.hstack(parts, "csc") for parts in zip(*pieces)]
        for band in bands:
            band.eliminate_zeros()
        if not self._is_bank:
            return bands[0]
        stacked = sp.vstack(bands, "coo")
        coordinates = *np.divmod(stacked.row, self._nodes), stacked.col
        return sp.coo_array((stacked.data, coordinates), shape=(len(bands), *x.shape))

    def __matmul__(self, x: Any) -> Array:
        if sp.issparse(x) and not self._backend.is_distributed:
            return self._on_sparse(x, Filter.__matmul__)
        x, nodes = read_own_rows(self._backend, x, (self._nodes,)), (self._nodes,)

        def apply(table: Floats) -> Array:
            bands = len(table)
            return self._with(self._analyse, table, x, nodes, (bands, *nodes), 2 * bands + 10)

        if not np.iscomplexobj(self._table):
            y = apply(self._table)
        elif self._is_bank:  # one recurrence for all the parts
            parts = apply(np.concatenate([self._table.real, self._table.imag]))
            y = self._complex(parts[: len(self._table)], parts[len(self._table) :])
        else:  # two recurrences, in less memory
            y = self._complex(apply(self._table.real), apply(self._table.imag))
        return y if self._is_bank else y[0]

    def _transposed(self, y: Any, conjugate: bool) -> Array:
        shape = len(self._table), self._nodes
        if sp.issparse(y) and not (self._is_bank or self._backend.is_distributed):
            return self._on_sparse(y, lambda H, dense: H._transposed(dense, conjugate))
        y = read_own_rows(self._backend, y, shape if self._is_bank else shape[1:])
        y = y if self._is_bank else y[None]

        def apply(table: Floats) -> Array:
            return self._with(self._synthesise, table, y, shape, shape[1:], 3 * len(table) + 10)

        if not np.iscomplexobj(self._table):
            return apply(self._table)
        imaginary = -self._table.imag if conjugate else self._table.imag
        return self._complex(apply(self._table.real), apply(imaginary))

    def _with(
        self, method: Any, table: Floats, x: Array, before: Any, after: Any, blocks: int
    ) -> Array:
        """Apply a method with its weights, which are brought near to 1 if they are extreme."""
        size = float(np.abs(table).max(initial=0))
        exponent = 0 if suits_single(size) else math.frexp(size)[1]
        function = functools.partial(method, np.ldexp(table, -exponent))
        return apply_real(
            self._backend, function, x, before, after, blocks, self._largest_entry, exponent
        )

    def _complex(self, real: Array, imaginary: Array) -> Array:
        with self._backend.active():
            out = imaginary * 1j
            out += real
        return out

    @property
    def T(self) -> "Transposed":
        """The transpose. A bank's takes (bands, n, ...) to (n, ...), and is its synthesis."""
        return Transposed(self, conjugate=False)

    @property
    def H(self) -> "Transposed":
        """The conjugate transpose, which differs from `T` only for a complex response."""
        return Transposed(self, conjugate=True)

    def aslinearoperator(self) -> LinearOperator:
        """The filter for SciPy's solvers: shape (n, n), or (bands · n, n) for a bank."""
        if self._backend.is_distributed:
            raise TypeError("SciPy's solvers cannot work on a distributed operator")
        rows = len(self._table) * self._nodes
        leading = (len(self._table), self._nodes) if self._is_bank else (self._nodes,)

        def forward(x: Array) -> Array:
            return (self @ x).reshape(rows, *x.shape[1:])

        def backward(y: Array) -> Array:
            return self.H @ np.asarray(y).reshape(*leading, *y.shape[1:])

        return LinearOperator(
            (rows, self._nodes),
            matvec=forward,
            matmat=forward,
            rmatvec=backward,
            rmatmat=backward,
            dtype=self._table.dtype,
        )


class Transposed:
    """A filter's transpose, to be applied with ``@``."""

    __array_ufunc__ = None

    def __init__(self, original: Filter, conjugate: bool) -> None:
        self._original, self._conjugate = original, conjugate

    def __matmul__(self, y: Any) -> Array:
        return self._original._transposed(y, self._conjugate)

    def _adjoint(self, x: Array) -> Array:
        return self._original @ x if self._conjugate else (self._original @ x.conj()).conj()

    @property
    def T(self) -> Filter:
        if self._conjugate and np.iscomplexobj(self._original._table):
            raise ValueError("for the conjugate of a complex filter, use (H @ x.conj()).conj()")
        return self._original
