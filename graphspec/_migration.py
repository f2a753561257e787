"""Opening the pickles that releases 0.1 and 0.2 made of operators, filters and bases.

A pickle names the private classes of its release. Each is read into a stand-in, which turns into
today's object with the same numbers.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from ._backend import Array, Backend, Csr, Matrix, from_gpu
from ._backend.communicator import ALONE
from ._files import PathLike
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
from ._operators import Operator, stored
from ._operators.coordinates import PLAIN, Coordinates
from ._operators.linear_map import View
from ._operators.signals import Space
from ._planning import Plan
from ._solvers.facts import Facts
from ._solvers.solver import EXACT_METHODS, METHODS
from ._solvers.systems import Domain
from ._spectrum import Eigenbasis
from ._spectrum.basis import USUAL_TOL, Context


def load(path: PathLike, backend: Backend) -> Any:
    with open(path, "rb") as file, backend.active():
        try:
            return _Unpickler(file, backend).load()
        except _DAMAGE as error:
            raise ValueError(
                f"{path} is not a file of gs.save, nor a whole pickle of operators, filters or "
                f"bases from graphspec 0.1 or 0.2: {error}. Open a newer pickle with pickle.load"
            ) from None


class _Dropped:
    """For solvers, bounds and thresholds, which are made again."""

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


class _StoredScaling(NamedTuple):
    """Of the random-walk Laplacian, in 0.1."""

    factors: Array
    smallest: float
    size: float


class _StoredBackend:
    """Whichever device it was, everything opens on the one that `load` was asked for."""

    target: Backend

    def __new__(cls, *arguments: Any) -> _StoredBackend:
        return super().__new__(cls)

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass

    def matrix(self, diagonal: Array, off: Csr) -> Matrix:
        indptr, indices, data = map(from_gpu, off)
        arrays = {"indptr": indptr.astype(np.int64), "indices": indices.astype(np.int32)}
        return stored.matrix(arrays | {"data": data, "diagonal": from_gpu(diagonal)}, self.target)


def _on(backend: Backend) -> Callable[[Array], Array]:
    return lambda array: stored.uploaded(backend, from_gpu(array))


def _moved(space: Space) -> Space:
    backend = cast(_StoredBackend, space.backend).target
    return space._replace(
        backend=backend, comm=ALONE, coordinates=space.coordinates.moved(_on(backend))
    )


class _StoredOperator(Operator):
    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_matrix" in state:
            state = state | _operator_of_0_1(state)
        move = _on(state["matrix"].backend)
        self.__class__ = Operator  # type: ignore[assignment]
        parts = state["matrix"], state["facts"].map(move), state["coordinates"].moved(move)
        Operator.__init__(self, state["_kind"], *parts)
        self.surface = state.get("surface")


def _operator_of_0_1(state: dict[str, Any]) -> dict[str, Any]:
    kind, weights, scaling = state["_kind"], state["_null_weights"], state["_scaling"]
    facts = Facts(state["_known"], stated=kind == "general", reaches_top=kind == "propagator")
    if weights is not None:
        null_vector = np.sqrt(from_gpu(weights))
        facts = facts._replace(null_vector=null_vector, attracts=True, averages=bool(scaling))
    coordinates = Coordinates(scaling.factors, *scaling) if scaling else PLAIN
    return {"matrix": state["_matrix"], "facts": facts, "coordinates": coordinates}


class _StoredBasis(Eigenbasis):
    def __setstate__(self, state: dict[str, Any]) -> None:
        backend, values, ends = state["_backend"].target, state["values"], state["_ends"]
        context = state.get("_context")
        if context is None:  # in 0.1
            uncut = [k for k in (ends[-1], state["_next_end"]) if k]
            context = Context(uncut, weights=state["_weights"])
            if len(values) == len(state["vectors"]):
                context = context._replace(left_out=())
        context = context._replace(weights=_on(backend)(context.weights))
        residuals = state["residuals"]
        parts = values, _on(backend)(state["vectors"]), residuals, state.get("errors", residuals)
        self.__class__ = Eigenbasis  # type: ignore[assignment]
        Eigenbasis.__init__(self, backend, *parts, ends, context)


class _StoredChebyshev(Filter):
    def __setstate__(self, state: dict[str, Any]) -> None:
        L, old = state["_operator"], state["_fit"]
        relative = old.errors / np.where(old.scales > 0, old.scales, 1)
        ceilings = np.full(len(old.scales), np.inf)  # since its interval may have been the user's
        fit = Fit(old.coefficients, old.interval, old.scales, ceilings, old.errors, old.growth)
        fit = fit._replace(own_errors=relative, powers=old.powers)
        form = Series(L, fit, SINGLE_TOL, is_promised=False)
        form.suits_single = state["_single" if "_single" in state else "_single_is_enough"]
        _become(self, ChebyshevFilter, form, state["_is_bank"], L)


class _StoredRational(Filter):
    def __setstate__(self, state: dict[str, Any]) -> None:
        L, design = state["_operator"], state["_design"]
        methods, measured = METHODS, None
        if must_measure(L, state["_tol"]):
            methods = EXACT_METHODS
            measured = np.full(len(design.scales), state["_measured"] or state["_tol"])
        domain = Domain(L.matrix, L.facts, USUAL_COLUMNS)
        form = Resolvents(L, domain, design, {}, methods, measured)
        _become(self, RationalFilter, form, state["_is_bank"], L)


class _StoredEigen(Filter):
    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_weighted" in state:
            state = state | _eigen_filter_of_0_1(state["_weighted"])
        else:
            state["_space"] = _moved(state["_space"])
        values, table, beyond = state["_basis_values"], state["_table"], None
        if state["_has_rest"]:
            beyond = Beyond(table[:, -1], values.min(initial=np.inf), values.max(initial=-np.inf))
        move = _on(state["_space"].backend)
        space, scaling = symmetric_space(state["_space"], move(state["_weights"]))
        errors, found_by = np.full(len(table), state["error_bound"]), Plan("unknown", "cpu")
        parts = values, move(state["_vectors"]), table[:, : len(values)], errors, found_by
        form = Projection(space, *parts, beyond, scaling)
        _become(self, EigenFilter, form, state["_is_bank"], space)
        self._operator = state["_operator"]


def _eigen_filter_of_0_1(basis: Eigenbasis) -> dict[str, Any]:
    """It stated no error, so that of a truncated basis may be anything."""
    is_whole = len(basis.values) == len(basis.vectors)
    return {
        "_space": basis._space,
        "_basis_values": basis.values,
        "_weights": basis._weights(),
        "_has_rest": False,
        "_operator": None,
        "error_bound": USUAL_TOL if is_whole else 1.0,
    }


class _StoredView(View):
    def __setstate__(self, state: dict[str, Any]) -> None:
        """A transpose has the adjoint of its filter's coordinates, and those may have changed."""
        if "_original" in state:  # in 0.1
            root, backward, conjugates = state["_original"], True, False
            table = root._table.conj() if state["_conjugate"] else root._table
        else:
            root, backward, table = state["_of"], state["_backward"], state["_table"]
            conjugates = state["_space"].coordinates.conjugates
        root = root._original
        coordinates = root._space.coordinates.adjoint() if backward else root._space.coordinates
        space = root._space._replace(coordinates=coordinates._replace(conjugates=conjugates))
        self.__class__ = View  # type: ignore[assignment]
        View.__init__(self, root, space, table, backward, root._ceilings)


def _attribute(owner: object, name: str) -> Any:
    """All that these files use `getattr` for."""
    if isinstance(owner, _StoredBackend) and name == "matrix":
        return owner.matrix
    if isinstance(owner, Eigenbasis) and name == "_weighted":
        return owner
    raise pickle.UnpicklingError(f"it asks for the attribute {name!r}")


_BACKENDS = "graphspec._backend.cuda.backend.CudaBackend", "graphspec._backend.host.HostBackend"
_REPLACED: dict[str, Any] = {
    "builtins.getattr": _attribute,
    "__builtin__.getattr": _attribute,
    "cupy._core.core.array": np.asarray,
    "graphspec._backend.arrays.Csr": Csr,
    "graphspec._backend.communicator.Communicator": _Dropped,
    "graphspec._backend.policy.Policy": _Dropped,
    "graphspec._backend.seam.Csr": Csr,
    "graphspec._filters.base.Transposed": _StoredView,
    "graphspec._filters.chebyshev.ChebyshevFilter": _StoredChebyshev,
    "graphspec._filters.eigen.EigenFilter": _StoredEigen,
    "graphspec._filters.fitting.Fit": _StoredFit,
    "graphspec._filters.rational.RationalFilter": _StoredRational,
    "graphspec._filters.rational_design.Design": Design,
    "graphspec._filters.rational_design.Part": Part,
    "graphspec._filters.rational_fitting.Fraction": Fraction,
    "graphspec._operators.bounds.Enclosure": _Dropped,
    "graphspec._operators.coordinates.Coordinates": Coordinates,
    "graphspec._operators.core.Operator": _StoredOperator,
    "graphspec._operators.linear_map.View": _StoredView,
    "graphspec._operators.scaling.Scaling": _StoredScaling,
    "graphspec._operators.signals.Space": Space,
    "graphspec._solvers.costs.Costs": _Dropped,
    "graphspec._solvers.factors.Factors": _Dropped,
    "graphspec._solvers.facts.Facts": Facts,
    "graphspec._solvers.recurrences.Disc": _Dropped,
    "graphspec._solvers.shifted.Solvers": _Dropped,
    "graphspec._spectrum.basis.Context": Context,
    "graphspec._spectrum.basis.Eigenbasis": _StoredBasis,
}
_UNCHANGED = {
    "_codecs.encode",
    "__builtin__.bytes",
    "__builtin__.complex",
    "builtins.bytes",
    "builtins.complex",
    "numpy._core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
    "numpy._core.numeric._frombuffer",
    "numpy.dtype",
    "numpy.ndarray",
}
_DAMAGE = pickle.UnpicklingError, EOFError, LookupError, AttributeError, UnicodeError


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: Any, backend: Backend) -> None:
        super().__init__(file)
        self._backend = type("_Backend", (_StoredBackend,), {"target": backend})

    def find_class(self, module: str, name: str) -> Any:
        full_name = f"{module}.{name}"
        if full_name in _BACKENDS:
            return self._backend
        if full_name in _REPLACED:
            return _REPLACED[full_name]
        if full_name in _UNCHANGED:
            return super().find_class(module, name)
        raise pickle.UnpicklingError(f"it holds a {full_name}")
