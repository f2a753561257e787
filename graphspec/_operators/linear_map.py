"""The one way in: what operators, filters and their transposes do with a signal."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from .._backend import Array, Floats, namespace
from .._backend.exchange import as_ours, returns_like
from .._errors import real
from .._progress import Progress
from .._stored import Storable, Tree
from .._types import DenseOrSparse, MatrixLike
from . import stored
from .columns import Columns
from .learned import require_no_lost_gradient, require_no_shared_gradient
from .lengths import require_short
from .named import is_named, receive, receive_bands
from .signals import Space, apply_real, narrowed, read_sparse_signal, ready_length, suits_single

SPARSE_NUMBERS_AT_ONCE = 1 << 22


class LinearMap(Storable, ABC):
    """A map that is also linear in a table of weights, with one row for each band.

    ``@`` checks the signal, agrees across processes, selects the device, splits complex parts and
    changes coordinates. A subclass sees only real blocks in its matrix's coordinates.
    """

    __array_ufunc__ = None  # so that `x @ H` comes to us

    _ceilings: Floats | None = None

    def __init__(
        self,
        space: Space,
        table: Array,
        is_bank: bool,
        single: bool = True,
        backward: bool = False,
        ceilings: Floats | None = None,
    ) -> None:
        self._space = space
        self._table = table
        self._is_bank = is_bank
        self._single = single  # whether float32 is enough for a float32 signal
        self._backward = backward  # whether it sums bands, as a bank's transpose does
        self._ceilings = ceilings  # on each band's norm. If they are known, every call is checked.

    @property
    def _original(self) -> LinearMap:
        """The operator or filter that this is, or is a view of."""
        return self

    def __deepcopy__(self, memo: Any) -> Self:
        require_no_shared_gradient(self._space.learned)
        return self

    @abstractmethod
    def _on_blocks(self, table: Floats, columns: Array, dtype: Any, backward: bool) -> Array:
        """(rows, columns) to (bands, rows, columns) in `dtype`, or backward."""

    def _sparse_pieces(self, view: LinearMap, x: sp.csc_array) -> Iterator[list[sp.csc_array]]:
        """Each band of `view @ x` for the first columns, a run at a time, if that beats blocks."""
        return iter(())

    def _mark(self) -> str:
        """It differs between filters, but not with the rounding of different machines."""
        return f"{np.abs(self._table).ravel() @ np.arange(1, self._table.size + 1):.5g}"

    @property
    def shape(self) -> tuple[int, int]:
        """(n, n). For a bank it is (bands · n, n), as if the bands were stacked."""
        n, stacked = self._space.n, len(self._table) * self._space.n
        return (n, stacked) if self._backward else (stacked, n)

    @property
    def dtype(self) -> np.dtype[np.inexact]:
        """float64, or complex128 for a complex response or operator."""
        return np.dtype(self._table.dtype if self._space.coordinates.phases is None else complex)

    @property
    def T(self) -> LinearMap:
        """The transpose. A bank's takes (bands, n, ...) to (n, ...), and is its synthesis."""
        return self._turned(self._table, conjugated=True)

    @property
    def H(self) -> LinearMap:
        """The conjugate transpose, which differs from `T` only if `dtype` is complex."""
        return self._turned(self._table.conj() if self._table.dtype.kind == "c" else self._table)

    def _turned(self, table: Array, conjugated: bool = False) -> LinearMap:
        with self._space.backend.active():
            adjoint = self._space.coordinates.adjoint()
        space = self._space._replace(coordinates=adjoint.conjugated() if conjugated else adjoint)
        space = space._replace(learned=space.learned and space.learned.transposed())
        return View(self, space, table, not self._backward, self._ceilings)

    def __matmul__(self, x: MatrixLike) -> DenseOrSparse:
        length = ready_length(x, self._space.rows, self._ready_dtypes)
        if length is None:
            sums_bands = self._is_bank and self._backward
            given = (receive_bands if sums_bands else receive)(self._space.matcher(), "x", x)
            y = self._on_any(given.array)
            return given.give_bands(y) if self._is_bank and not sums_bands else given.give_back(y)
        signal: Array = x
        y = self._on_columns(self._table, self._ceilings, signal.reshape(len(signal), -1), length)
        y = narrowed(self._space, y, signal.dtype)
        return y.reshape((len(y), *signal.shape) if self._is_bank else signal.shape)

    @functools.cached_property
    def _ready_dtypes(self) -> tuple[Any, ...]:
        """In which a signal needs no transfer, no splitting into parts and no scaling."""
        space = self._space
        is_local = space.backend.name == "cpu" and not space.comm.is_distributed
        if not is_local or self._backward or self.dtype.kind == "c":
            return ()
        is_moderate = suits_single(float(np.abs(self._table).max(initial=0)), space.entry)
        return (np.dtype(np.float64), np.dtype(np.float32)) if is_moderate else ()

    def _on_any(self, x: MatrixLike) -> DenseOrSparse:
        table, rows = self._table, self._space.rows
        sums_bands = self._is_bank and self._backward
        if sp.issparse(x) and not (sums_bands or self._space.comm.is_distributed):
            return self._on_sparse(read_sparse_signal(x, rows))
        mark = self._mark() if self._space.comm.is_distributed else ""
        x = self._space.read(x, (len(table), rows) if sums_bands else (rows,), mark=mark)
        x = x[None] if self._backward and not sums_bands else x
        y = self._with_complex(table, x) if table.dtype.kind == "c" else self._with_real(table, x)
        return y if self._is_bank or self._backward else y[0]

    def _with_complex(self, table: Array, x: Array) -> Array:
        if self._is_bank and not self._backward:  # one recurrence for all the parts
            y = self._with_real(np.concatenate([table.real, table.imag]), x)
            plain, imaginary = y[: len(table)], y[len(table) :]
        else:  # two recurrences, in less memory
            plain, imaginary = self._with_real(table.real, x), self._with_real(table.imag, x)
        with self._space.backend.active():
            y = imaginary * 1j
            y += plain
        return y

    @returns_like("x")
    def __rmatmul__(self, x: MatrixLike) -> DenseOrSparse:
        if self._is_bank:
            raise TypeError("x @ W is not defined for a bank; use W @ x or W.T @ bands")
        if sp.issparse(x):
            return (self.T @ sp.coo_array(x).T).T
        require_no_lost_gradient(self._space.learned, x)
        x = as_ours(x)
        xp = namespace(x)
        return xp.moveaxis(self.T @ self._space.comm.together(lambda: xp.moveaxis(x, -1, 0)), 0, -1)

    def _with_real(self, table: Floats, x: Array) -> Array:
        """The weights are brought near to 1 if they are extreme."""
        space, size = self._space, float(np.abs(table).max(initial=0))
        exponent = 0 if suits_single(size) else math.frexp(size)[1]

        ceilings = self._ceilings
        if ceilings is not None:  # a band's ceiling holds for its real and its imaginary part
            ceilings = np.ldexp(ceilings.tolist() * (len(table) // len(ceilings)), -exponent)

        function = functools.partial(
            self._on_columns, np.ldexp(table, -exponent) if exponent else table, ceilings
        )
        signal, bands = (space.rows,), (len(table), space.rows)
        before, after = (bands, signal) if self._backward else (signal, bands)
        blocks = 3 * len(table) + 10  # of memory, at most
        return apply_real(space, function, x, before, after, blocks, exponent)

    def _on_columns(
        self, table: Floats, ceilings: Floats | None, columns: Array, length: float | None
    ) -> Array:
        """For real columns of moderate size, in the user's coordinates."""
        coordinates = self._space.coordinates
        dtype = columns.dtype if self._single else np.float64
        columns = coordinates.into(coordinates.fold(columns), dtype)
        y = self._on_blocks(table, columns, dtype, self._backward)
        if ceilings is not None:
            require_short(self._space, ceilings, columns, length, y, self._backward)
        return coordinates.unfold(coordinates.out_of(y))

    def _on_sparse(self, x: sp.csc_array, threshold: float = 0.0) -> Any:
        """A bank gives a 3-D COO array. Entries under the threshold go as soon as they are made."""
        runs = self._sparse_pieces(self, x) if self._space.coordinates.width == 1 else ()
        pieces = [[without_small(band, threshold) for band in bands] for bands in runs]
        done = sum(bands[0].shape[1] for bands in pieces)
        if done < x.shape[1] or not pieces:
            pieces.append(self._on_wide_sparse(x[:, done:] if done else x, threshold))
        bands = [sp.hstack(parts, "csc") if len(parts) > 1 else parts[0] for parts in zip(*pieces)]
        if not self._is_bank:
            return bands[0]
        stacked = sp.vstack(bands, "coo")
        coordinates = *np.divmod(stacked.row, x.shape[0]), stacked.col
        return sp.coo_array((stacked.data, coordinates), shape=(len(bands), *x.shape))

    def _on_wide_sparse(self, x: sp.csc_array, threshold: float) -> list[sp.csc_array]:
        """As dense blocks, a few columns at a time."""
        (n, columns), count = x.shape, len(self._table)
        width, bands = max(16, SPARSE_NUMBERS_AT_ONCE // (n * count) // 16 * 16), list[Columns]()
        for start in range(0, columns or 1, width):
            dense = x[:, start : start + width].toarray("C")
            results = (self @ dense).reshape(count, *dense.shape)
            if threshold:
                results[abs(results) < threshold] = 0
            bands = bands or [Columns(n, columns, results.dtype) for _ in results]
            for band, result in zip(bands, results):
                band.append(result)
        return [band.finish() for band in bands]

    def tocsr(self, threshold: float = 0.0) -> sp.csr_array:
        """The map as a sparse matrix, without its small entries. A bank's bands are stacked.

        It filters impulses a few at a time, so memory grows only with what is kept.

        Parameters
        ----------
        threshold : float
            Entries of a smaller magnitude are left out.

        Returns
        -------
        csr_array, with the map's `shape`
            The entries that were kept.

        References
        ----------
        Gasteiger, Weißenberger and Günnemann (2019). Diffusion improves graph learning.
        arXiv:1911.05485.

        Examples
        --------
        >>> import graphspec as gs
        >>> H = gs.prepare_filter(gs.responses.heat(0.1), gs.laplacian(gs.graphs.ring(100)))
        >>> H.tocsr(threshold=1e-3).nnz
        500
        """
        threshold, n = real("threshold", threshold, 0), self._space.n
        if self._space.comm.is_distributed:
            raise TypeError("tocsr needs one machine, and this filter is distributed")
        if self._is_bank and self._backward:
            return sp.csr_array(self.T.tocsr(threshold).T)
        pieces, start, width = [], 0, 16
        with Progress("filtering impulses") as bar:
            while start < n:
                width = min(width, n - start)
                impulses = sp.eye_array(n, width, k=-start, format="csc")
                image = sp.csc_array(self._on_sparse(impulses, threshold).reshape(-1, width))
                start += width
                # The next run takes as many columns as would fit, if they are like these.
                width = min(8 * width, 1 + width * SPARSE_NUMBERS_AT_ONCE // (image.nnz + 1))
                pieces.append(image.copy())
                bar.show(start / n)
        return sp.hstack(pieces, "csc").tocsr()

    @returns_like("x")
    def matvec(self, x: MatrixLike) -> DenseOrSparse:
        """The product with a signal, with a bank's bands stacked. SciPy's solvers call this.

        Parameters
        ----------
        x : array, shape (shape[1],) or (shape[1], columns)
            The signal.

        Returns
        -------
        array, shape (shape[0],) or (shape[0], columns)
            The product.

        Examples
        --------
        >>> import graphspec as gs
        >>> gs.laplacian(gs.graphs.path(3)).matvec([1, 0, 0])
        array([ 1., -1.,  0.])
        """
        if self._space.comm.is_distributed:
            raise TypeError("SciPy's solvers cannot work on a distributed operator")
        if is_named(x) and not (self._is_bank and self._backward):
            y = self @ receive(self._space.matcher(), "x", x).array if self._is_bank else self @ x
            return y.reshape(self.shape[0], *y.shape[2:]) if self._is_bank else y
        require_no_lost_gradient(self._space.learned, x)
        signal: Any = x if sp.issparse(x) else np.asarray(as_ours(x))
        columns = signal.shape[1:]
        if self._is_bank and self._backward:
            signal = signal.reshape(len(self._table), self._space.n, *columns)
        return (self @ signal).reshape(self.shape[0], *columns)

    def rmatvec(self, y: MatrixLike) -> DenseOrSparse:
        """The product of the conjugate transpose with a signal. SciPy's solvers call this.

        Parameters
        ----------
        y : array, shape (shape[0],) or (shape[0], columns)
            The signal, with a bank's bands stacked.

        Returns
        -------
        array, shape (shape[1],) or (shape[1], columns)
            The product.

        Examples
        --------
        >>> import graphspec as gs
        >>> gs.laplacian(gs.graphs.path(3), "random_walk").rmatvec([1, 0, 0])
        array([ 1., -1.,  0.])
        """
        return self.H.matvec(y)

    def aslinearoperator(self) -> LinearOperator:
        """The same map as a SciPy ``LinearOperator``, which can also be added and composed.

        Returns
        -------
        scipy.sparse.linalg.LinearOperator
            It multiplies by `matvec` and `rmatvec`.

        Examples
        --------
        >>> import numpy as np
        >>> import graphspec as gs
        >>> S = gs.laplacian(gs.graphs.path(3)).aslinearoperator()
        >>> (S @ S + S) @ np.array([1, 0, 0])
        array([ 3., -4.,  1.])
        """
        return LinearOperator(
            self.shape, self.matvec, self.rmatvec, self.matvec, self.dtype, self.rmatvec
        )


def without_small(matrix: Any, threshold: float) -> Any:
    """It takes over the sparse matrix, and gives one that holds no room for what was dropped."""
    if not threshold:
        return matrix
    matrix.data[abs(matrix.data) < threshold] = 0
    matrix.eliminate_zeros()
    return matrix.copy()


class View(LinearMap):
    """Another map's blocks, with its own coordinates, weights or direction: a transpose, say."""

    def __init__(
        self, of: LinearMap, space: Space, table: Array, backward: bool, ceilings: Floats | None
    ) -> None:
        super().__init__(space, table, of._is_bank, of._single, backward, ceilings)
        self._of = of

    @property
    def _original(self) -> LinearMap:
        return self._of._original

    def _on_blocks(self, table: Floats, columns: Array, dtype: Any, backward: bool) -> Array:
        return self._of._on_blocks(table, columns, dtype, backward)

    def _stored(self) -> Tree:
        of = self._original
        tree = {"class": "Filter", "device": self._space.backend.name, "view of": of}
        table = None if self._table is of._table else self._table
        space = stored.of_space(self._space._replace(names=None))
        return tree | {"space": space, "table": table, "backward": self._backward}

    @classmethod
    def _restored(cls, tree: Tree, device: Any) -> View:
        of = tree["view of"]
        space = stored.space(tree["space"], of._space.backend)._replace(names=of._space.names)
        table = of._table if tree["table"] is None else tree["table"]
        return cls(of, space, table, tree["backward"], of._ceilings)

    def _sparse_pieces(self, view: LinearMap, x: sp.csc_array) -> Iterator[list[sp.csc_array]]:
        return self._of._sparse_pieces(view, x)

    def _mark(self) -> str:
        return f"{self._of._mark()} transposed" if self._backward else self._of._mark()

    def _turned(self, table: Array, conjugated: bool = False) -> LinearMap:
        undone = table is self._of._table and self._space.coordinates.phases is None
        return self._of if undone else super()._turned(table, conjugated)
