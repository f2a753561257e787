"""Interpolation where there is no proof by positivity: on meshes and with phases, say."""

import math

import numpy as np

from .._backend import Array, Step, from_gpu
from .._operators.core import Operator
from .._solvers.differences import Differences, loses_weak_edges
from .._solvers.facts import Facts
from .._solvers.shifted import MOST_REFINEMENTS, Goal, Singular, Solver, Solvers
from .harmonic import too_weak


class Restricted:
    """The system of `Harmonic`, as a positive definite matrix of its own for each mask."""

    def __init__(self, L: Operator, known: Array, defined: Array, tau: float, columns: int) -> None:
        self._L, self._known, self._defined, self._tau = L, known, defined, tau
        self._columns = min(columns, 32) if known.shape[1] == 1 else 1
        self._last: tuple[int, Solver] | None = None

    def interpolate(self, x: Array, tol: float) -> Array:
        if self._known.shape[1] == 1:
            return self._with_mask(0, x, tol)
        columns = [self._with_mask(k, x[:, k : k + 1], tol) for k in range(x.shape[1])]
        return self._L.backend.xp.concatenate(columns, axis=1)

    def _with_mask(self, mask: int, given: Array, tol: float) -> Array:
        L, tau, matrix, xp = self._L, self._tau, self._L.matrix, self._L.backend.xp
        known, defined = (xp.asarray(1.0 * m[:, mask]) for m in (self._known, self._defined))
        free = defined if tau else defined * (1 - known)
        sizes = L.comm.max(L.backend.column_peaks(given))
        sizes = xp.where(sizes > 0, sizes, 1.0)
        x = xp.ascontiguousarray(L.coordinates.into(given / sizes, np.float64))
        try:
            solver = self._solver(mask, known, free)
            if tau:
                right = x * (known / tau / solver.unit)[:, None]
            else:
                whole = matrix.engine(x.shape[1], 1)
                whole.step(
                    Step(right := xp.empty_like(x), whole.enter(x, float), a=-1 / solver.unit)
                )
                right = whole.leave(right) * free[:, None]
            goal = Goal(tol / L.coordinates.amplification)
            solution = solver.solve(solver.engine.enter(right, float), goal)
            y = solver.engine.leave(solution)
            # The solver's matrix has a rounded diagonal, which has lost any very weak edges.
            force = solver.rounding_force(solution)
            size = math.sqrt(float(solver.engine.dot(force, force).max()))
            if size > goal.absolute * solver.gap().estimate:
                if loses_weak_edges(matrix, L.facts):
                    self._require_determined(solver, force, tol)
                else:
                    y = self._refined(solver, x, y, known, free, tol)
        except Singular:
            if L.facts.is_positive:
                raise too_weak(tau=tau) from None
            raise Singular(
                "interpolate needs a Laplacian, or another operator that is positive definite on "
                "the unknown nodes. This one is not, or is too nearly singular there for float64"
            ) from None
        y = L.coordinates.out_of(y * free[:, None]) * sizes
        return xp.where(defined[:, None] > 0, y if tau else y + given, np.nan)

    def _refined(
        self, solver: Solver, x: Array, y: Array, known: Array, free: Array, tol: float
    ) -> Array:
        """By residuals from differences along the edges, which keep the weak ones."""
        L, tau, xp = self._L, self._tau, self._L.backend.xp
        form = Differences(L.matrix, L.facts, L.backend)
        for _ in range(MOST_REFINEMENTS):
            whole = y if tau else x + y
            residual = -form.unit * xp.stack([form.product(v)[0] for v in whole.T], axis=1)
            if tau:
                residual += known[:, None] * (x - y) / tau
            block = solver.engine.enter(residual * (free / solver.unit)[:, None], float)
            correction, size = self._effect(solver, block, tol)
            y = y + correction
            if size <= tol / 2:
                return y
        raise too_weak(tau=tau)

    def _require_determined(self, solver: Solver, force: Array, tol: float) -> None:
        """Where the rounded diagonal is all there is, its rounding must not matter to any entry."""
        doubt = self._effect(solver, force, tol)[1]
        if not doubt <= tol:
            raise too_weak(2 * doubt)

    def _effect(self, solver: Solver, block: Array, tol: float) -> tuple[Array, float]:
        """A rough solution for a small block, and its largest entry in the user's coordinates."""
        L = self._L
        unit = L.comm.largest(abs(block)) or 1.0
        goal = Goal(tol / 10 / L.coordinates.amplification / unit, 0.01)
        y = unit * solver.engine.leave(solver.solve(block / unit, goal))
        return y, L.comm.largest(abs(L.coordinates.out_of(y.copy())))

    def _solver(self, mask: int, known: Array, free: Array) -> Solver:
        if not self._last or self._last[0] != mask:
            matrix, xp = self._L.matrix, self._L.backend.xp
            diagonal = matrix.diagonal + known / self._tau if self._tau else matrix.diagonal
            diagonal = xp.where(free > 0, diagonal, matrix.largest_entry or 1.0)
            inside = matrix.backend.xp.asarray(
                from_gpu(free).repeat(np.diff(from_gpu(matrix.off.indptr)))
            )
            inner = matrix.like(diagonal, matrix.off.data * inside * matrix.at_columns(free))
            self._last = mask, Solvers(inner, Facts(), self._columns).at(0.0, 0.0, 1)
        return self._last[1]
