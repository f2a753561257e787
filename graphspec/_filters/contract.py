"""The one filter contract: what a user can do with a form, whichever method built it."""

from __future__ import annotations

import dataclasses
import inspect
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from .._backend import Array, Floats, choose_backend
from .._errors import positive
from .._operators import stored as operator_forms
from .._operators.core import Operator
from .._operators.linear_map import LinearMap, View
from .._operators.named import receive, receive_bands
from .._operators.signals import Space
from .._planning import Plan
from .._stored import Tree
from .._types import DeviceArray
from . import stored
from .form import Form
from .inverses import Inverse, inverse_of
from .series import Interval


class Filter(LinearMap):
    """A response, or a bank of them, prepared for an operator. Build one with `prepare_filter`.

    ``H @ x`` filters a signal of shape (n, ...), and a bank returns (bands, n, ...). Every filter
    has all the attributes below, whatever its method. It never changes, so threads may share it.

    Attributes
    ----------
    method : {"chebyshev", "rational", "exact", "mixed"}
        A polynomial, a rational function, eigenvectors, or different ones for different parts.
    plan : Plan
        What was chosen, and why the other methods lost. Print it to read it.
    error_bound : float
        The error in float64, in the units of `tol`. For a bank, that of its worst band.
    degree : int
        The number of sparse products that polynomials take in one application.
    solves : int
        The number of linear solves in one application.
    shifts : ndarray
        The σ of each system L + σI that is solved.
    coefficients : ndarray of shape (degree + 1,) or (bands, degree + 1), or None
        If it is one polynomial, as `numpy.polynomial.Chebyshev` takes them, on `interval`.
    interval : (float, float) or None
        The range of eigenvalues on which that polynomial was fitted.
    multipliers : ndarray of shape (k,) or (bands, k), or None
        If it goes through one set of eigenvectors, the response's value for each, from the lowest.
    frame_bounds : (float, float)
        The least and the greatest sum of the bands' squares, over the spectrum's range.
    shape, dtype, T, H
        As for a matrix. A bank has shape (bands · n, n).

    Examples
    --------
    >>> import graphspec as gs
    >>> H = gs.prepare_filter(gs.responses.heat(1), gs.laplacian(gs.graphs.path(3)))
    >>> isinstance(H, gs.Filter), H.method, H.solves
    (True, 'chebyshev', 0)
    """

    __signature__: inspect.Signature | None = (
        inspect.Signature()
    )  # users never call the constructor

    def __init__(self, form: Form, plan: Plan, is_bank: bool, on: Operator | Space) -> None:
        """A filter on a user's basis has a space of signals, and no operator."""
        self._operator = on if isinstance(on, Operator) else None
        space = on._space if isinstance(on, Operator) else on
        ceilings = form.certificate.ceilings
        super().__init__(space, form.table, is_bank, form.suits_single, ceilings=ceilings)
        self._form = form
        self._plan = plan
        self._inverses: dict[float, Inverse] = {}

    @classmethod
    def _of(cls, form: Form, plan: Plan, is_bank: bool, on: Operator | Space) -> Self:
        """For a form that is built already, which a subclass's own constructor would build."""
        prepared = object.__new__(cls)
        Filter.__init__(prepared, form, plan, is_bank, on)
        return prepared

    @property
    def method(self) -> str:
        return self._form.method

    @property
    def plan(self) -> Plan:
        return self._form.described(self._plan)

    @property
    def error_bound(self) -> float:
        return float(self._form.certificate.errors.max())

    @property
    def degree(self) -> int:
        return self._form.degree

    @property
    def solves(self) -> int:
        return self._form.solves

    @property
    def shifts(self) -> np.ndarray:
        return self._form.shifts.copy()

    @property
    def coefficients(self) -> np.ndarray | Any:
        return self._for_each_band(self._form.coefficients)

    @property
    def interval(self) -> Interval | Any:
        return self._form.interval

    @property
    def multipliers(self) -> np.ndarray | Any:
        return self._for_each_band(self._form.multipliers)

    @property
    def frame_bounds(self) -> tuple[float, float]:
        with self._space.backend.active():
            return self._form.squares().extremes(self._operator)

    def solve(self, bands: ArrayLike, *, tol: float = 1e-6) -> DeviceArray:
        """The signal whose bands are nearest to these, by least squares: the inverse of ``@``.

        Parameters
        ----------
        bands : array, shape (bands, n, ...), or (n, ...) for a single filter
            What ``@`` gave, perhaps changed since.
        tol : float
            The error allowed, relative to the signal's norm. "Nearest" weights each node by its
            mass if the operator has masses, which for the random walk are the degrees.

        Returns
        -------
        array, shape (n, ...)
            The signal. For an `EigenFilter` on a truncated basis, it lies within that basis.

        Raises
        ------
        ValueError
            If the bank is not a frame: together its bands miss some part of the spectrum.

        Examples
        --------
        >>> import graphspec as gs
        >>> W = gs.ChebyshevFilter(gs.responses.mexican_hat(4, 3), gs.laplacian(gs.graphs.path(3)))
        >>> W.solve(W @ [1, 2, 4]).round(4)
        array([1., 2., 4.])
        """
        space = self._space
        tol = space.comm.agree("tol", lambda: positive("tol", tol, 1))
        with space.backend.active():
            if tol not in self._inverses:
                self._inverses[tol] = inverse_of(self._form, self._operator, tol)
            table, reciprocal = self._inverses[tol]
            given = (receive_bands if self._is_bank else receive)(space.matcher(), "bands", bands)
            y = space.read(
                given.array, (len(table), space.rows) if self._is_bank else (space.rows,)
            )
            # The adjoint in the operator's own inner product keeps its coordinates. The inverse
            # amplifies its rounding, so it is taken in double precision.
            adjoint = View(self, space, table, backward=True, ceilings=None)
            x = adjoint @ y.astype(np.result_type(y.dtype, float), copy=False)
            if reciprocal:
                x = Filter(reciprocal, self._plan, False, space) @ x
            x = x.astype(np.result_type(y.dtype, 1j if x.dtype.kind == "c" else 1), copy=False)
            return given.give_back(x)

    def _stored(self) -> Tree:
        is_shared = self._operator is not None and self._space is self._operator._space
        space = None if is_shared else operator_forms.of_space(self._space)
        return {
            "class": "Filter",
            "device": self._space.backend.name,
            "kind": type(self).__name__,
            "operator": self._operator,
            "space": space,
            "is_bank": self._is_bank,
            "form": stored.of_form(self._form, self._operator),
            "plan": self._plan.as_tree(),
        }

    @staticmethod
    def _restored(tree: Tree, device: Any) -> LinearMap:
        if "view of" in tree:
            return View._restored(tree, device)
        L = tree["operator"]
        backend = L.backend if L else choose_backend(device)
        with backend.active():
            own_space = tree["space"] and operator_forms.space(tree["space"], backend)
            space = own_space or Space.of(L.matrix, L.coordinates)
            form = stored.form(tree["form"], L, space)
        plan = dataclasses.replace(Plan.from_tree(tree["plan"]), device=backend.name)
        kind = {each.__name__: each for each in Filter.__subclasses__()}.get(tree["kind"], Filter)
        restored = kind._of(form, plan, tree["is_bank"], own_space or L)
        restored._operator = L
        return restored

    def __repr__(self) -> str:
        bands = f"{len(self._table)} bands, " if self._is_bank else ""
        name = type(self).__name__
        return f"<{name}: {bands}{self._form.summary()}, error {self.error_bound:.1e}>"

    def _for_each_band(self, table: Array) -> Array:
        if table is None:
            return None
        return np.array(table if self._is_bank else table[0])

    def _on_blocks(self, table: Floats, columns: Array, dtype: Any, backward: bool) -> Array:
        return self._form.apply(table, columns, dtype, backward)

    def _sparse_pieces(self, view: LinearMap, x: sp.csc_array) -> Iterator[list[sp.csc_array]]:
        return self._form.sparse_pieces(view, x)

    def _mark(self) -> str:
        return f"{super()._mark()} at {self._form.shifts.sum():.5g}"
