"""Opening the pickles that release 0.2.0 made of operators, filters and bases.

A pickle names the private classes of its release. Operators and bases still have those. A filter's
state is read into plain records, from which today's form is built with the same coefficients.
"""

from __future__ import annotations

import os
import pickle
from typing import Any, NamedTuple

import numpy as np

from ._backend import Array, Backend
from ._filters import ChebyshevFilter, EigenFilter, Filter, RationalFilter
from ._filters.basis.form import Beyond, Projection
from ._filters.basis.given import symmetric_space
from ._filters.form import Form
from ._filters.job import USUAL_COLUMNS
from ._filters.polynomial.fitting import Fit
from ._filters.polynomial.form import SINGLE_TOL, Series
from ._filters.rational.design import Design, Part, must_measure
from ._filters.rational.fitting import Fraction
from ._filters.rational.form import Resolvents
from ._operators.linear_map import LinearMap, View
from ._planning import Plan
from ._solvers.solver import EXACT_METHODS, METHODS
from ._solvers.systems import Domain
from ._spectrum import Eigenbasis


def load(path: str | os.PathLike[str]) -> LinearMap | Eigenbasis | Any:
    """Open a pickle that graphspec 0.2.0 made of operators, filters or eigenbases.

    ``pickle.load`` cannot open that release's filters. Open them with this, and pickle them again.
    It admits only the names that such files hold, and so imports nothing else.

    Parameters
    ----------
    path : str or Path
        The file. It may hold one such object, or lists, tuples and dictionaries of them and of
        NumPy arrays.

    Returns
    -------
    object
        What was stored. A filter gives the results that it gave before.

    Raises
    ------
    ValueError
        If the file is damaged, or holds anything else.

    Examples
    --------
    >>> import pathlib, pickle, tempfile
    >>> import graphspec as gs
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "operator.pickle")
    ...     size = path.write_bytes(pickle.dumps(gs.laplacian(gs.graphs.path(3))))
    ...     gs.load(path)
    <Operator: combinatorial, 3 nodes, on cpu>
    """
    with open(path, "rb") as file:
        try:
            return _Unpickler(file).load()
        except (pickle.UnpicklingError, EOFError) as error:
            raise ValueError(
                f"{os.fspath(path)} is not a whole pickle of operators, filters or bases from "
                f"graphspec 0.2.0: {error}. Open a newer pickle with pickle.load"
            ) from None


class _Dropped:
    """For a filter's solvers, which are made again."""

    def __new__(cls, *fields: Any) -> _Dropped:
        return super().__new__(cls)


class _StoredFit(NamedTuple):
    coefficients: Array
    interval: tuple[float, float]
    scales: Array
    errors: Array  # in the user's coordinates
    growth: Array
    powers: Array = None


def _become(stored: Filter, kind: type[Filter], form: Form, is_bank: bool, on: Any) -> None:
    """In place, since whatever else the file holds already refers to this object."""
    stored.__class__ = kind
    Filter.__init__(stored, form, Plan(form.method, on.backend.name), is_bank, on)


class _StoredChebyshev(Filter):
    def __setstate__(self, state: dict[str, Any]) -> None:
        L, old = state["_operator"], state["_fit"]
        relative = old.errors / np.where(old.scales > 0, old.scales, 1)
        ceilings = np.full(len(old.scales), np.inf)  # since its interval may have been the user's
        fit = Fit(old.coefficients, old.interval, old.scales, ceilings, old.errors, old.growth)
        fit = fit._replace(own_errors=relative, powers=old.powers)
        form = Series(L, fit, SINGLE_TOL, is_promised=False)
        form.suits_single = state["_single"]
        _become(self, ChebyshevFilter, form, state["_is_bank"], L)


class _StoredRational(Filter):
    def __setstate__(self, state: dict[str, Any]) -> None:
        L, design = state["_operator"], state["_design"]
        methods, measured = METHODS, None
        if must_measure(L, state["_tol"]):
            methods = EXACT_METHODS
            measured = np.full(len(design.scales), state["_measured"] or state["_tol"])
        with L.backend.active():
            domain = Domain(L.matrix, L.facts, USUAL_COLUMNS)
            form = Resolvents(L, domain, design, {}, methods, measured)
        _become(self, RationalFilter, form, state["_is_bank"], L)


class _StoredEigen(Filter):
    def __setstate__(self, state: dict[str, Any]) -> None:
        values, table = state["_basis_values"], state["_table"]
        beyond = None
        if state["_has_rest"]:
            beyond = Beyond(table[:, -1], values.min(initial=np.inf), values.max(initial=-np.inf))
        with state["_space"].backend.active():
            space, scaling = symmetric_space(state["_space"], state["_weights"])
        errors, found_by = np.full(len(table), state["error_bound"]), Plan("unknown", "cpu")
        parts = values, state["_vectors"], table[:, : len(values)], errors, found_by
        _become(
            self, EigenFilter, Projection(space, *parts, beyond, scaling), state["_is_bank"], space
        )
        self._operator = state["_operator"]


class _StoredView(View):
    def __setstate__(self, state: dict[str, Any]) -> None:
        """A transpose has the adjoint of its filter's coordinates, and those may have changed."""
        root = state["_of"]
        while isinstance(root, View):
            root = root._of
        space, coordinates = root._space, root._space.coordinates
        if state["_backward"]:
            with space.backend.active():
                coordinates = coordinates.adjoint()
        coordinates = coordinates._replace(conjugates=state["_space"].coordinates.conjugates)
        self.__class__ = View  # type: ignore[assignment]
        space = space._replace(coordinates=coordinates)
        View.__init__(
            self, state["_of"], space, state["_table"], state["_backward"], root._ceilings
        )


def _matrix_builder(owner: object, name: str) -> Any:
    """All that these files use `getattr` for."""
    if not (isinstance(owner, Backend) and name == "matrix"):
        raise pickle.UnpicklingError(f"it asks for the attribute {name!r}")
    return owner.matrix


_REPLACED: dict[str, Any] = {
    "builtins.getattr": _matrix_builder,
    "__builtin__.getattr": _matrix_builder,
    "graphspec._filters.chebyshev.ChebyshevFilter": _StoredChebyshev,
    "graphspec._filters.eigen.EigenFilter": _StoredEigen,
    "graphspec._filters.fitting.Fit": _StoredFit,
    "graphspec._filters.rational.RationalFilter": _StoredRational,
    "graphspec._filters.rational_design.Design": Design,
    "graphspec._filters.rational_design.Part": Part,
    "graphspec._filters.rational_fitting.Fraction": Fraction,
    "graphspec._operators.linear_map.View": _StoredView,
    "graphspec._solvers.costs.Costs": _Dropped,
    "graphspec._solvers.factors.Factors": _Dropped,
    "graphspec._solvers.shifted.Solvers": _Dropped,
}
_UNCHANGED = {
    "_codecs.encode",
    "__builtin__.bytes",
    "__builtin__.complex",
    "builtins.bytes",
    "builtins.complex",
    "cupy._core.core.array",
    "graphspec._backend.arrays.Csr",
    "graphspec._backend.communicator.Communicator",
    "graphspec._backend.cuda.backend.CudaBackend",
    "graphspec._backend.host.HostBackend",
    "graphspec._backend.policy.Policy",
    "graphspec._backend.seam.Csr",
    "graphspec._operators.bounds.Enclosure",
    "graphspec._operators.coordinates.Coordinates",
    "graphspec._operators.core.Operator",
    "graphspec._operators.signals.Space",
    "graphspec._solvers.facts.Facts",
    "graphspec._solvers.recurrences.Disc",
    "graphspec._spectrum.basis.Context",
    "graphspec._spectrum.basis.Eigenbasis",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
    "numpy._core.numeric._frombuffer",
    "numpy.dtype",
    "numpy.ndarray",
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module}.{name}"
        if full_name in _REPLACED:
            return _REPLACED[full_name]
        if full_name in _UNCHANGED:
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it holds a {full_name}")
