"""The operator class, and its largest eigenvalue."""

import copy
import math
from typing import Any

import numpy as np
import scipy.sparse as sp

from .._backend import Array, Matrix, Step, namespace
from .._errors import ConvergenceError, real
from .adjacency import largest_entry
from .bounds import MOST_STEPS, Enclosure, Known, enclose
from .scaling import Scaling, scale_in, scale_out
from .signals import apply_real, read_own_rows, read_sparse_signal

USUAL_SLACK = 0.05  # costs 2.5% in degree


class Operator:
    """An immutable sparse matrix that knows an interval holding its spectrum.

    Build one with `laplacian`, `propagator` or `operator`. ``L @ x`` multiplies a signal of
    shape (n, ...), and keeps its shape and precision. Only "random_walk" is not symmetric.

    Attributes
    ----------
    shape : (int, int)
    kind : str
        A Laplacian's kind, "propagator" or "general".
    device : {"cpu", "cuda"}
    bounds : (float, float)
        An interval that holds every eigenvalue. It is computed once, on first use.
    """

    __array_ufunc__ = None  # so that `x @ L` comes to us

    def __init__(
        self,
        matrix: Matrix,
        kind: str,
        known: Known,
        null_weights: Array = None,
        scaling: Scaling | None = None,
    ) -> None:
        """On each component, a Laplacian's null vector is the square root of `null_weights`."""
        self._null_weights, self._scaling = null_weights, scaling
        self._matrix, self._kind, self._known = matrix, kind, known
        self._enclosures: dict[float, Enclosure] = {}
        with matrix.backend.active():
            self._largest_entry = largest_entry(matrix.backend, matrix.diagonal, matrix.off)

    @property
    def shape(self) -> tuple[int, int]:
        return self._matrix.n, self._matrix.n

    @property
    def kind(self) -> str:
        return self._kind

    @property
    def device(self) -> str:
        return self._matrix.backend.name

    @property
    def T(self) -> "Operator":
        if not self._scaling:
            return self
        transposed = copy.copy(self)
        with self._matrix.backend.active():
            transposed._scaling = self._scaling.inverse()
        return transposed

    @property
    def bounds(self) -> tuple[float, float]:
        enclosure = self._enclosure()
        low, high = self._stated
        return enclosure.low if low is None else low, enclosure.high if high is None else high

    def tocsr(self) -> sp.csr_array:
        """A float64 SciPy copy, on the host."""
        matrix = self._matrix.to_scipy()
        if self._scaling:
            factors = self._matrix.backend.to_host(self._scaling.factors)
            matrix.data *= factors[matrix.indices] / np.repeat(factors, np.diff(matrix.indptr))
        return matrix

    def __matmul__(self, x: Any) -> Array:
        if sp.issparse(x) and not self._matrix.backend.is_distributed:
            return self.tocsr() @ read_sparse_signal(x, self.shape[0])

        def product(columns: Array) -> Array:
            engine = self._matrix.engine(columns.shape[1], 1)
            dtype = np.float64 if self._scaling else columns.dtype
            out = engine.empty(columns.shape, dtype)
            engine.step(Step(out, engine.enter(scale_in(self._scaling, columns, dtype), dtype)))
            return scale_out(self._scaling, engine.leave(out))

        backend, nodes = self._matrix.backend, (self._matrix.rows,)
        x = read_own_rows(backend, x, nodes)
        return apply_real(backend, product, x, nodes, nodes, 4, self._largest_entry)

    def __rmatmul__(self, x: Any) -> Array:
        xp = namespace(x)
        with self._matrix.backend.collectively():
            x = xp.moveaxis(x, -1, 0)
        return xp.moveaxis(self.T @ x, 0, -1)

    def __repr__(self) -> str:
        return f"<Operator: {self.kind}, {self._matrix.n:,} nodes, on {self.device}>"

    @property
    def _amplification(self) -> float:
        """The most by which the user's coordinates can magnify an error."""
        return 1 / self._scaling.smallest if self._scaling else 1.0

    @property
    def _stated(self) -> Known:
        return self._known if self.kind == "general" else (None, None)

    def _enclosure(self, slack: float = USUAL_SLACK) -> Enclosure:
        """An enclosure whose ends are uncertain by at most this fraction of its width."""
        if slack not in self._enclosures:
            low, high = self._stated
            low, high = -math.inf if low is None else low, math.inf if high is None else high

            def enough(found: Enclosure) -> bool:
                # A stated end that is a little too tight would be ruinous, so look more closely.
                confirmed = low <= found.low and found.high <= high
                return found.within(slack if confirmed else min(slack, 1e-3))

            found = enclose(self._matrix, self.kind, self._known, enough, _steps_for(slack) // 4)
            rounding = 1e-12 * found.radius
            if found.inner_low < low - rounding or found.inner_high > high + rounding:
                raise ValueError(
                    f"bounds={self._stated} does not hold the spectrum, which reaches at least "
                    f"from {found.inner_low:.9g} to {found.inner_high:.9g}. "
                    "Widen bounds=, or leave an end as None to have it computed"
                )
            self._enclosures[slack] = Enclosure(*np.clip(found, low, high).tolist())
        return self._enclosures[slack]


def require_operator(L: object) -> Operator:
    if not isinstance(L, Operator):
        raise TypeError(
            f"expected an operator, not {type(L).__name__}: use gs.laplacian(A) for an adjacency, "
            "or gs.operator(M) for a Laplacian or other symmetric matrix that is already built"
        )
    return L


def require_local(L: object) -> Operator:
    operator = require_operator(L)
    if operator._matrix.backend.is_distributed:
        raise TypeError(
            "this does not work on a distributed operator. Chebyshev filters, lambda_max, "
            "interpolate and spectral_density do; the eigenbasis and training need one machine"
        )
    return operator


def require_symmetric(L: object) -> Operator:
    operator = require_local(L)
    if operator._scaling:
        raise ValueError(
            "this needs a symmetric operator, which the random-walk Laplacian is not; "
            "the normalized one has the same eigenvalues"
        )
    return operator


def lambda_max(L: Operator, tol: float = 1e-3) -> float:
    """The largest eigenvalue, by Lanczos.

    Parameters
    ----------
    L : Operator, shape (n, n)
    tol : float
        The error allowed, relative to the spectral radius (which is λ_max for a Laplacian).

    Returns
    -------
    float
        At most λ_max, and within `tol` of it, with a failure probability of 10⁻¹⁰. It is the same
        on every call. For a value that is never too low, use ``L.bounds[1]``.

    Raises
    ------
    ConvergenceError
        If 200,000 steps do not reach `tol`.

    Examples
    --------
    >>> from graphspec import laplacian
    >>> round(lambda_max(laplacian([[0, 1], [1, 0]])), 9)
    2.0
    """
    backend = require_operator(L)._matrix.backend
    with backend.collectively():
        tol = real("tol", tol, 1e-12, 1)
    backend.require_same("tol", tol)

    def enough(found: Enclosure) -> bool:
        return found.high - found.inner_high <= tol * found.radius

    found = enclose(L._matrix, L.kind, L._known, enough, _steps_for(tol))
    if not enough(found):
        raise ConvergenceError(
            f"after {MOST_STEPS:,} Lanczos steps λ_max is only known to lie between "
            f"{found.inner_high!r} and {found.high!r}; "
            f"ask for a larger tol, from {2 * (found.high - found.inner_high) / found.radius:.1e}"
        )
    return found.inner_high


def _steps_for(tol: float) -> int:
    """About how many Lanczos steps certify an end when nothing else helps."""
    return math.ceil(14 / math.sqrt(tol))
