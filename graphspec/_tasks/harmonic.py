"""The linear system behind `interpolate`.

With the known values held, it is L y = 0 on the other nodes. With τ, it is (L + P / τ) y = P x / τ,
where P is the mask of the known nodes.
"""

import functools

import numpy as np

from .._backend import Array, Step
from .._errors import ConvergenceError
from .._operators.core import Operator
from .._solvers.factor.orders import Orders
from .._solvers.gap_bound import PROBES
from .._solvers.goals import Goal
from .._solvers.solver import Singular, Solver, TooWeak, job_for
from .._solvers.systems import Domain, System

USEFUL_TOL = 0.1


class Harmonic:
    """The masks are on the host, with one column or with one for each of the signal's.

    A node is `defined` if its component has a known one.
    """

    def __init__(self, L: Operator, known: Array, defined: Array, tau: float, columns: int) -> None:
        self._L = L
        self._known = known
        self._defined = defined
        self._tau = tau
        free = defined if tau else defined & ~known
        self._domain = Domain(L.matrix, L.facts, columns, free)

    def interpolate(self, x: Array, tol: float) -> Array:
        """x is 0 where it is not known. `tol` is for each entry, beside its column's peak."""
        if self._domain.has_one_mask:
            return self._solve(x, tol)
        # Columns with different masks can share an iteration, but not a factor or a gap.
        if self._domain.has_walk:
            try:
                return self._solve(x, tol)
            except ConvergenceError:
                if not Orders.are_possible(self._domain.on_host.matrix):
                    raise
        columns = [self._alone(k).interpolate(x[:, k : k + 1], tol) for k in range(x.shape[1])]
        return self._L.backend.xp.concatenate(columns, axis=1)

    def _alone(self, column: int) -> "Harmonic":
        known, defined = self._known[:, [column]], self._defined[:, [column]]
        return Harmonic(self._L, known, defined, self._tau, 1)

    @functools.cached_property
    def _scales(self) -> Array:
        """What a signal of ones is in the matrix's coordinates, as a block."""
        ones = self._L.backend.xp.ones((self._L.matrix.rows, 1))
        return self._domain.block(self._L.coordinates.into(ones, np.float64))

    @functools.cached_property
    def _solver(self) -> Solver:
        domain = self._domain
        system = System(domain, pull=self._known / self._tau if self._tau else None)
        # A walk meets a known node once in so many steps, which is about the condition number.
        known = float(self._L.comm.sum(np.array(self._known.sum() / self._known.shape[1])))
        degree = domain.mean_diagonal
        lowest = degree * known / self._L.matrix.n / (1 + self._tau * degree)
        # The bound on the error takes a solve too: on one column, or on the probes for the gap.
        solves = 1 + (1 if domain.has_walk else 1 + PROBES) / domain.columns
        return Solver(job_for(system, solves, lowest=lowest), scales=self._scales)

    def _solve(self, given: Array, tol: float) -> Array:
        L, domain, tau = self._L, self._domain, self._tau
        engine, xp = domain.engine, L.backend.xp
        sizes = L.comm.max(L.backend.column_peaks(given))
        sizes = xp.where(sizes > 0, sizes, 1.0)
        x = domain.block(given / sizes) * self._scales

        unit = L.matrix.largest_entry or 1.0
        if tau:
            right = x / (tau * unit)
        else:
            right = engine.empty(x.shape, np.float64)
            engine.step(Step(right, x, a=-1 / unit))
            domain.hold(right)
        try:
            y = self._solver.solve(right, Goal(tol))
        except (TooWeak, Singular) as error:
            raise self._refusal(error, tol) from None

        y = L.coordinates.out_of(engine.leave(y)) * sizes
        return xp.where(xp.asarray(self._defined), y if tau else y + given, np.nan)

    def _refusal(self, error: TooWeak | Singular, tol: float) -> Exception:
        if isinstance(error, Singular):
            return Singular(
                "interpolate needs a Laplacian, or another operator that is positive definite on "
                "the unknown nodes. This one is not, or is too nearly singular there for float64"
            )
        if error.excess * tol < USEFUL_TOL:
            way = f"Ask for tol={error.excess * tol:.1e}"
        else:
            way = "Remove the weakest edges, which leaves such nodes as NaN"
            if self._tau:
                way += ", or use a smaller tau"
        return ConvergenceError(
            "the interpolation's error cannot be proved under tol: some nodes are tied to the "
            f"known ones too weakly for float64. {way}"
        )
